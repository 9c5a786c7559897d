#include "runtime/sparse/table.hpp"

#include <span>

#include "runtime/system/locks.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc::runtime {
namespace {

constexpr std::size_t most_copies = 16;

std::size_t bytes_in(const Tensor& words) { return static_cast<std::size_t>(words.size()) * sizeof(std::int64_t); }

}  // namespace

Table::Table(const std::vector<std::int64_t>& words, Context& context)
    : context_(&context), on_host_(std::make_shared<const Tensor>(upload(words, Device::cpu()))) {}

void* Table::bind(Submission& submission) const {
  if (!context_->is_gpu() || on_host_->size() == 0) return on_host_->data();
  if (Recording* const recording = submission.recording()) {
    return recording->constant({on_host_, on_host_->data()}, bytes_in(*on_host_));
  }
  // OpenCL's uploads wait for their queue, so one on tensorc's own serves all.
  const bool is_ordered = context_->device().kind() == Device::Kind::cuda;
  const Tensor copy = is_ordered ? copy_for(submission.stream(), submission.queue()) : copy_for({}, 0);
  submission.note_use(Tensor::Impl::of(copy).storage.buffer);
  submission.hold(copy);
  return copy.data();
}

Tensor Table::copy_for(Stream stream, std::uint64_t queue) const {
  {
    const auto lock = lock_of(this);
    for (const auto& [owner, copy] : copies_) {
      if (owner == queue) return copy;
    }
  }
  Tensor copy = Tensor::empty(on_host_->descriptor(), context_->device(), stream);
  context_->backend().upload(copy.data(), on_host_->data(), bytes_in(copy), stream.handle());
  Tensor oldest;  // It is freed after the lock.
  const auto lock = lock_of(this);
  if (copies_.size() == most_copies) {
    oldest = std::move(copies_.front().second);
    copies_.erase(copies_.begin());
  }
  copies_.emplace_back(queue, copy);
  return copy;
}

Tensor upload(const std::vector<std::int64_t>& words, Device device) {
  return Tensor::from_bytes(std::as_bytes(std::span(words)), DType::i64, {std::ssize(words)}, device);
}

}  // namespace tensorc::runtime
