#include "kernels/subscripts.hpp"

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "kernels/indexing.hpp"

namespace tensorc {
namespace kernels {
namespace {

bool picks_elements(const AdvancedSubscript& subscript) {
  return is_a<Expr>(subscript) || is_a<std::int64_t>(subscript);
}

}  // namespace

Run run_of(const Slice& slice, Size extent) {
  if (slice.step == 0) fail("subscript: a slice's step must not be 0");
  const bool forward = slice.step > 0;
  const Size lowest = forward ? 0 : -1;
  const Size highest = forward ? extent : extent - 1;
  const auto position = [&](std::optional<Size> given, Size otherwise) {
    if (!given) return otherwise;
    // No extent comes near this, so the meaning stays.
    constexpr std::int64_t far = std::int64_t{1} << 62;
    const Size near = given->is_symbolic() ? *given : clamp_to(*given, -far, far);
    return Size(std::clamp(near < 0 ? near + extent : near, lowest, highest));
  };
  const Size start = position(slice.start, forward ? lowest : highest);
  const Size stop = position(slice.stop, forward ? highest : lowest);
  const std::int64_t step = std::clamp(slice.step, -upper_bound(extent) - 1, upper_bound(extent) + 1);
  const Size count = forward ? ir::ceil_div(stop - start, step) : ir::ceil_div(start - stop, -step);
  return {start, step, max_of(count, 0)};
}

Subscripts spelled_out(Subscripts subscripts, const Expr& a) {
  const auto ellipsis = std::ranges::find_if(subscripts, is_a<Ellipsis>) - subscripts.begin();
  if (std::erase_if(subscripts, is_a<Ellipsis>) > 1) fail("subscript: only one '...' is allowed");
  const auto used = std::ssize(subscripts) - std::ranges::count_if(subscripts, is_a<NewAxis>);
  if (used > a.rank()) fail("subscript: got {} subscripts for {}, which has rank {}", used, describe(a), a.rank());
  subscripts.insert(subscripts.begin() + ellipsis, a.rank() - used, Slice{});
  return subscripts;
}

bool picks_together(const Subscripts& subscripts) {
  const auto first = std::ranges::find_if(subscripts, picks_elements);
  return std::none_of(std::find_if_not(first, subscripts.end(), picks_elements), subscripts.end(), picks_elements);
}

std::vector<Expr> tensors_among(const Subscripts& subscripts) {
  std::vector<Expr> tensors;
  for (const AdvancedSubscript& subscript : subscripts) {
    const Expr* tensor = std::get_if<Expr>(&subscript);
    if (tensor == nullptr) continue;
    if (tensor->dtype() == DType::boolean)
      fail("subscript: the shape that a mask {} picks would depend on its values; use where", describe(*tensor));
    tensors.push_back(*tensor);
  }
  return tensors;
}

}  // namespace kernels

using namespace kernels;

Expr Expr::operator[](const std::vector<Subscript>& subscripts) const {
  Subscripts all;
  for (const Subscript& subscript : subscripts)
    std::visit([&](const auto& given) { all.emplace_back(given); }, subscript);
  return (*this)[all];
}

Expr Expr::operator[](const Subscripts& subscripts) const {
  const std::vector<Expr> tensors = tensors_among(subscripts);
  const Sizes joint = joint_shape("subscript", tensors);
  check_shape("subscript", joint);
  Sizes result;
  std::optional<Indices> picked;
  const auto add_joint_axes = [&] {
    picked = ir::axes_of(joint, static_cast<int>(result.size()));
    result.insert(result.end(), joint.begin(), joint.end());
  };
  if (!picks_together(subscripts)) add_joint_axes();

  std::vector<std::variant<ir::Index, ir::Scalar>> source;
  for (const AdvancedSubscript& subscript : spelled_out(subscripts, *this)) {
    if (!picked && picks_elements(subscript)) add_joint_axes();
    const auto axis = static_cast<int>(source.size());
    if (is_a<NewAxis>(subscript)) {
      result.push_back(1);
    } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
      const Run run = run_of(*slice, extents()[axis]);
      source.emplace_back(ir::Index::axis(static_cast<int>(result.size()), run.count) * run.step + run.start);
      result.push_back(run.count);
    } else if (const auto* indices = std::get_if<Expr>(&subscript)) {
      require_indices("subscript", *this, axis, *indices, TakeMode::raise, ir::element_count(joint) > 0);
      source.emplace_back(at(*indices, broadcast_subscripts(indices->extents(), picked.value())));
    } else {
      const std::int64_t position = std::get<std::int64_t>(subscript);
      if (position < -extents()[axis] || position >= extents()[axis])
        fail("subscript: {} is out of range for axis {} of {}", position, axis, describe(*this));
      source.emplace_back(ir::Index(position < 0 ? position + extents()[axis] : Size(position)));
    }
  }
  if (!tensors.empty())
    return define("subscript", result, [&](const Indices&) { return indexed_element(*this, source, TakeMode::raise); });
  Indices plain;
  for (const auto& subscript : source) plain.push_back(std::get<ir::Index>(subscript));
  return define("slice", result, [&](const Indices&) { return at(*this, plain); });
}

}  // namespace tensorc
