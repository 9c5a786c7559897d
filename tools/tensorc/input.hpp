#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tensorc/block_sparse.hpp"
#include "tools/tensorc/files/table_options.hpp"

namespace tensorc::cli {

/// A tensor whose elements are read or made only when they are needed, so that a faulty program is refused at once.
struct Input {
  Descriptor descriptor;
  std::function<Tensor()> load;         ///< Gives the tensor on the host. Call it at most once.
  std::optional<BlockSparse> blocks{};  ///< These are read at once, since plans depend on their pattern.
  /// Of a sparse matrix, and to be called in the place of `load`: the values, indices and indptr that `csr` takes.
  std::function<std::array<Tensor, 3>()> load_compressed{};
};

inline Input ready_input(const Tensor& tensor) {
  return {tensor.descriptor(), [tensor] { return Tensor(tensor); }};
}

/// Reads any form of INPUT: a file, a literal, or a type and shape to be filled at random from `seed`.
Input open_input(const std::string& text, const std::string& seed, const TableOptions& tables);

/// An archive that is given alone, perhaps with a type in front, and so gives each input that it has a key for.
class ArchiveOfInputs {
 public:
  /// Nothing if `text` names no archive.
  static std::optional<ArchiveOfInputs> open(const std::string& text);

  /// The INPUT for this name, if it holds one.
  std::optional<std::string> input_named(const std::string& name) const;
  /// Says what it holds.
  std::string description() const;

 private:
  std::string prefix_;
  std::string path_;
  std::vector<std::string> keys_;
};

}  // namespace tensorc::cli
