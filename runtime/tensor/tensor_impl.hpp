#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "runtime/context.hpp"
#include "runtime/tensor/buffer.hpp"
#include "runtime/tensor/overlap.hpp"
#include "tensorc/tensor.hpp"

namespace tensorc {
namespace runtime {
class Blocks;
}  // namespace runtime

struct __attribute__((visibility("hidden"))) Tensor::Impl {
  /// What all views of some memory share.
  struct Storage {
    runtime::Context* context;
    runtime::ByteRange bounds;
    std::shared_ptr<const void> owner;
    runtime::Buffer* buffer;  ///< The owner, if the memory is not the caller's.
    bool is_read_only = false;
  };

  Descriptor descriptor;
  std::byte* data;
  runtime::ByteRange range;
  Storage storage;
  std::shared_ptr<const runtime::Blocks> blocks{};  ///< Of a block-sparse tensor, which has no `data` or `range`.

  static const Impl& of(const Tensor& tensor) {
    if (!tensor.impl_) fail("this tensor holds nothing: it was default-constructed or moved from");
    return *tensor.impl_;
  }

  static const Impl& of_dense(const Tensor& tensor) {
    if (of(tensor).blocks) fail("a block-sparse tensor has no strides or single address: take its blocks, or to_dense");
    return of(tensor);
  }

  /// `role` names the tensor in the message.
  static void check_writable(const Tensor& tensor, std::string_view role) {
    if (of(tensor).storage.is_read_only) fail("{} views const data, and cannot be written", role);
  }

  /// What only this handle holds, and so may change. Null if there is nothing, or another handle.
  static Impl* unshared(Tensor& tensor) {
    return tensor.impl_.use_count() == 1 ? const_cast<Impl*>(tensor.impl_.get()) : nullptr;
  }

  static Tensor make(Impl impl);
  /// Takes the alignment from `data`, and checks nothing.
  static Tensor make(const Descriptor& layout, std::byte* data, Storage storage);

  runtime::Context& context() const { return *storage.context; }

  /// For two tensors on one device.
  bool may_overlap(const Impl& other) const {
    return range.meets(other.range) && runtime::may_overlap(descriptor, range, other.descriptor, other.range);
  }
};

namespace runtime {

/// The type that has all of a number's digits.
inline DType widest_type_of(const detail::Number& number) {
  constexpr std::array types{DType::boolean, DType::i64, DType::u64, DType::f64, DType::c128};
  return types[number.index()];
}

/// What the address of an element must be a multiple of.
inline std::int64_t element_alignment(DType dtype) { return size_of(ir::real_type(dtype)); }

}  // namespace runtime
}  // namespace tensorc
