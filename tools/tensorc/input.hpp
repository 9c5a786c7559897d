#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tensorc/block_sparse.hpp"

namespace tensorc::cli {

/// A tensor whose elements are read or made only when they are needed, so that a faulty program is refused at once.
struct Input {
  Descriptor descriptor;
  std::function<Tensor()> load;         ///< Gives the tensor on the host. Call it at most once.
  std::optional<BlockSparse> blocks{};  ///< These are read at once, since plans depend on their pattern.
};

/// Reads any form of INPUT: a file, a literal, or a type and shape to be filled at random from `seed`.
Input open_input(const std::string& text, const std::string& seed);

}  // namespace tensorc::cli
