#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensorc/function.hpp"

namespace tensorc {

inline constexpr int max_block_rank = 8;

/// A tensor whose axes are cut into sections, and of which only some blocks are stored. The rest is zero.
///
/// It converts to a `Tensor`, and as such is an input or an output of any `Function`. That tensor has the whole shape,
/// and can be copied and moved, but has no `data` or strided views. Copies are cheap, and see the same memory.
class TENSORC_API BlockSparse {
 public:
  /// For each axis, the extents of its sections.
  using Sections = std::vector<std::vector<std::int64_t>>;
  /// For each axis, the number of a section.
  using Coordinates = std::vector<std::int64_t>;

  struct Block {
    Coordinates coordinates;
    Tensor values;  ///< With any strides.
  };

  /// Views at least one block, in any order. They must share a type and a device.
  BlockSparse(const Sections& sections, const std::vector<Block>& blocks);
  /// Views `values`, a vector with stride 1 of the blocks in that order, each row-major.
  BlockSparse(const Sections& sections, const std::vector<Coordinates>& coordinates, const Tensor& values);

  /// Copies the blocks of `dense` that are not all zero. It waits for `stream`.
  static BlockSparse from_dense(const Tensor& dense, const Sections& sections, Stream stream = {});
  /// Nothing if the tensor is dense. A result that is written `to_blocks(X)` is not.
  static std::optional<BlockSparse> of(const Tensor& tensor);

  Sections sections() const;
  std::size_t block_count() const;
  Block block(std::size_t n) const;

  /// The blocks as the second constructor takes them: a view if they lie so, and otherwise a copy.
  Tensor values(Stream stream = {}) const;
  /// The same pattern over other values, at a cost that does not depend on the number of blocks.
  BlockSparse with_values(const Tensor& values) const;
  Tensor to_dense(Stream stream = {}) const;

  const Tensor& tensor() const { return tensor_; }
  operator const Tensor&() const { return tensor_; }  // NOLINT(*-explicit-*): it is a tensor

 private:
  explicit BlockSparse(Tensor tensor);

  Tensor tensor_;
};

/// An input to plan for. Of a block-sparse tensor, only the pattern and the layout count.
using InputExample = std::variant<Descriptor, BlockSparse>;

/// The members of `Function` with these names, for inputs of both kinds.
TENSORC_API std::string dump(const Function& function, const std::vector<InputExample>& inputs,
                             Stage stage = Stage::source, std::string_view target = "cpu");
TENSORC_API PlanInfo plan(const Function& function, const std::vector<InputExample>& inputs,
                          std::string_view target = "cpu");
TENSORC_API std::string explain(const Function& function, const std::vector<InputExample>& inputs,
                                std::string_view target = "cpu");

}  // namespace tensorc
