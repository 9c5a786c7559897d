// Copies between tensors. Backends move only consecutive bytes; strides are left to a generated kernel.

#include "ir/layout.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/tensor/submission.hpp"
#include "runtime/tensor/tensor_impl.hpp"
#include "tensorc/block_sparse.hpp"
#include "tensorc/jit.hpp"

namespace tensorc {
namespace {

using Impl = Tensor::Impl;

void copy_bytes(runtime::Context& context, const Tensor& from, const Tensor& to, Stream stream) {
  const auto bytes = static_cast<std::size_t>(from.size() * size_of(from.dtype()));
  context.backend().copy(to.data(), from.data(), bytes, stream.handle());
}

void copy_within_device(const Tensor& from, const Tensor& to, Stream stream) {
  const Impl& source = Impl::of(from);
  const Impl& destination = Impl::of(to);
  const auto is_one_run = [](const Impl& tensor) { return !tensor.blocks && tensor.descriptor.is_row_major(); };
  if (is_one_run(source) && is_one_run(destination) && !source.may_overlap(destination)) {
    runtime::Submission submission(source.context(), stream);
    submission.note_use(source.storage.buffer);
    submission.note_use(destination.storage.buffer);
    copy_bytes(source.context(), from, to, stream);
    return;
  }
  const Function& identity = runtime::lasting([] { return jit([](const Expr& x) { return x; }); });
  identity.call_into({from}, {to}, {.stream = stream});
}

/// One side is the host, and the other is `gpu`.
void copy_across(runtime::Context& gpu, const Tensor& from, const Tensor& to, Stream stream) {
  const Tensor packed = from.to(from.device(), stream);
  const bool is_direct = !Impl::of(to).blocks && to.descriptor().is_row_major();
  const Tensor landing = is_direct ? to : Tensor::empty({to.dtype(), to.shape()}, to.device(), stream);
  copy_bytes(gpu, packed, landing, stream);
  if (is_direct) return;
  copy_within_device(landing, to, stream);
  synchronize(to.device(), stream);
}

}  // namespace

void Tensor::copy_to(const Tensor& destination, Stream stream) const {
  if (dtype() != destination.dtype() || shape() != destination.shape()) {
    fail("cannot copy a tensor of {} to one of {}", ir::to_string(dtype(), shape()),
         ir::to_string(destination.dtype(), destination.shape()));
  }
  Impl::check_writable(destination, "the destination of the copy");
  if (size() == 0) return;
  runtime::Context& from = Impl::of(*this).context();
  runtime::Context& into = Impl::of(destination).context();
  if (&from == &into) {
    copy_within_device(*this, destination, stream);
  } else if (Impl::of(*this).blocks) {
    const Stream arrival = from.is_gpu() ? Stream() : stream;
    to(into.device(), stream).copy_to(destination, arrival);
    synchronize(into.device(), arrival);
  } else if (from.is_gpu() && into.is_gpu()) {
    to(Device::cpu(), stream).copy_to(destination);
  } else {
    copy_across(from.is_gpu() ? from : into, *this, destination, stream);
  }
}

Tensor Tensor::to(Device device, Stream stream) const {
  const bool stays = device == this->device();
  if (stays && descriptor().is_row_major()) return *this;
  if (const std::optional<BlockSparse> blocks = BlockSparse::of(*this)) {
    return blocks->with_values(blocks->values(stream).to(device, stream));
  }
  const bool stream_is_destinations = stays || this->device() == Device::cpu();
  Tensor copy = empty({dtype(), shape()}, device, stream_is_destinations ? stream : Stream());
  copy_to(copy, stream);
  return copy;
}

}  // namespace tensorc
