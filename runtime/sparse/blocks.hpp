#pragma once

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/sparse/plan.hpp"
#include "runtime/sparse/table.hpp"
#include "runtime/tensor/tensor_impl.hpp"
#include "tensorc/function.hpp"

namespace tensorc::runtime {

/// Where the blocks of a block-sparse tensor are. All that a call needs of them is worked out once.
class Blocks {
 public:
  using Pattern = std::shared_ptr<const ir::Pattern>;

  /// These check nothing: `values` is packed, and each of `blocks` has its block's shape.
  static Tensor packed(Pattern pattern, const Tensor& values);
  static Tensor scattered(Pattern pattern, std::vector<Tensor> blocks);
  /// New packed blocks.
  static Tensor empty(Pattern pattern, DType dtype, Device device, const CallOptions& options);

  /// Null if the tensor is dense.
  static const Blocks* of(const Tensor& tensor) { return Tensor::Impl::of(tensor).blocks.get(); }

  Blocks(compiler::sparse::Format format, std::vector<Tensor> parts, bool is_one_vector);

  const compiler::sparse::Format& format() const { return format_; }
  const ir::Pattern& pattern() const { return *format_.pattern; }
  Tensor block(std::int64_t n) const;
  /// Nothing unless the blocks were given as one vector.
  std::optional<Tensor> values() const { return is_one_vector_ ? std::optional(parts_.front()) : std::nullopt; }

  /// What the blocks' offsets count from, for work that is about to be queued.
  void* bind(Submission& submission) const;
  /// A directory counts whole elements, and complex blocks may be half of one apart. No kernel can reach those.
  bool has_directory() const { return has_directory_; }
  /// The same as `bind` for the directory of blocks that are not packed. The first call makes it.
  void* bind_directory(Submission& submission) const;

  /// The tensors that hold the elements, in the order of their lowest addresses.
  const std::vector<const Tensor::Impl*>& pieces() const { return pieces_; }
  /// The numbers of two blocks that may share memory, or twice that of one whose elements may.
  std::optional<std::pair<std::int64_t, std::int64_t>> overlapping_blocks() const;

 private:
  compiler::sparse::Format format_;
  std::vector<Tensor> parts_;
  bool is_one_vector_;
  bool has_directory_ = true;
  std::byte* data_ = nullptr;
  std::vector<const Tensor::Impl*> pieces_;
  std::vector<Buffer*> buffers_;

  mutable std::once_flag made_directory_;
  mutable std::unique_ptr<const Table> directory_;
  mutable std::once_flag has_overlap_;
  mutable std::optional<std::pair<std::int64_t, std::int64_t>> overlap_;
};

/// Whether two tensors on one device, of either kind, may share memory. For dense ones it allocates nothing.
bool may_share_memory(const Tensor& a, const Tensor& b);

/// How a tensor of either kind is stored.
compiler::sparse::Format format_of(const Tensor& tensor);

}  // namespace tensorc::runtime
