// Transposes and subscripts of tensors. They are views wherever strides can express them.

#include <algorithm>
#include <numeric>

#include "ir/layout.hpp"
#include "runtime/tensor/tensor_impl.hpp"
#include "tensorc/eager.hpp"

namespace tensorc {
namespace {

struct SubscriptOp {
  using Signature = Expr(const Expr&, const std::vector<AdvancedSubscript>&);
  static Expr build(const Expr& a, const std::vector<AdvancedSubscript>& subscripts) { return a[subscripts]; }
};

Tensor gathered(const Tensor& tensor, std::span<const Tensor::Subscript> subscripts) {
  detail::Given<std::vector<AdvancedSubscript>> given;
  for (const Tensor::Subscript& subscript : subscripts)
    std::visit([&](const auto& each) { given.emplace_back(each); }, subscript);
  return detail::Eager<SubscriptOp>::run(CallInput(tensor), given);
}

/// The first position and the number of positions, by Python's rules.
std::pair<std::int64_t, std::int64_t> positions_in(const Slice& slice, std::int64_t extent) {
  if (slice.step == 0) fail("subscript: a slice's step must not be 0");
  const bool forward = slice.step > 0;
  const std::int64_t lowest = forward ? 0 : -1;
  const std::int64_t highest = lowest + extent;
  const auto position = [&](const std::optional<Size>& given, std::int64_t otherwise) {
    const std::int64_t at = given.value_or(0);
    return given ? std::clamp(at < 0 ? at + extent : at, lowest, highest) : otherwise;
  };
  const std::int64_t start = position(slice.start, forward ? lowest : highest);
  const std::int64_t length = position(slice.stop, forward ? highest : lowest) - start;
  if (forward ? length <= 0 : length >= 0) return {0, 0};
  return {start, (length - (forward ? 1 : -1)) / slice.step + 1};
}

template <typename Kind>
bool holds(const Tensor::Subscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

}  // namespace

Tensor Tensor::T() const {
  if (Impl::of(*this).blocks) return transpose(*this);
  return strided({shape().rbegin(), shape().rend()}, {strides().rbegin(), strides().rend()});
}

Tensor Tensor::mT() const {
  if (rank() < 2) fail("mT: needs a rank of at least 2, but got {}", ir::to_string(dtype(), shape()));
  const auto swapped = [](auto values) {
    std::iter_swap(values.end() - 2, values.end() - 1);
    return values;
  };
  if (!Impl::of(*this).blocks) return strided(swapped(shape()), swapped(strides()));
  std::vector<int> axes(rank());
  std::iota(axes.begin(), axes.end(), 0);
  return transpose(*this, swapped(axes));
}

Tensor Tensor::mH() const { return conj(mT()); }

Tensor Tensor::operator[](std::span<const Subscript> subscripts) const {
  if (Impl::of(*this).blocks || std::ranges::any_of(subscripts, holds<Tensor>)) return gathered(*this, subscripts);
  const auto name = [&] { return ir::to_string(dtype(), shape()); };
  const auto ellipses = std::ranges::count_if(subscripts, holds<Ellipsis>);
  const auto used = std::ssize(subscripts) - ellipses - std::ranges::count_if(subscripts, holds<NewAxis>);
  if (ellipses > 1) fail("subscript: only one '...' is allowed");
  if (used > rank()) fail("subscript: got {} subscripts for {}, which has rank {}", used, name(), rank());

  Shape new_shape;
  Strides new_strides;
  std::int64_t offset = 0;
  int axis = 0;
  const auto add_axis = [&](std::int64_t extent, std::int64_t stride) {
    new_shape.push_back(extent);
    new_strides.push_back(stride);
  };
  const auto keep_axes = [&](std::int64_t count) {
    for (; count > 0; --count, ++axis) add_axis(shape()[axis], strides()[axis]);
  };
  for (const Subscript& subscript : subscripts) {
    if (holds<NewAxis>(subscript)) {
      add_axis(1, 1);
    } else if (holds<Ellipsis>(subscript)) {
      keep_axes(rank() - used);
    } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
      const auto [start, count] = positions_in(*slice, shape()[axis]);
      add_axis(count, strides()[axis] * (count > 1 ? slice->step : 1));
      offset += start * strides()[axis++];
    } else {
      const std::int64_t index = std::get<std::int64_t>(subscript);
      const std::int64_t extent = shape()[axis];
      if (index < -extent || index >= extent)
        fail("subscript: {} is out of range for axis {} of {}", index, axis, name());
      offset += (index < 0 ? index + extent : index) * strides()[axis++];
    }
  }
  keep_axes(rank() - axis);
  return strided(new_shape, new_strides, offset);
}

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const { return (*this)[std::span(subscripts)]; }

Tensor Tensor::operator[](const Subscript& subscript) const { return (*this)[std::span(&subscript, 1)]; }

Tensor Tensor::operator[](std::int64_t index) const { return (*this)[Subscript(index)]; }

}  // namespace tensorc
