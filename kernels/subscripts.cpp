#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// The positions `start`, `start + step`, ... along one axis.
struct Run {
  std::int64_t start;
  std::int64_t step;
  std::int64_t count;
};

Run run_of(const Slice& slice, std::int64_t extent) {
  if (slice.step == 0) fail("subscript: a slice's step must not be 0");
  const bool forward = slice.step > 0;
  const std::int64_t lowest = forward ? 0 : -1;
  const std::int64_t highest = forward ? extent : extent - 1;
  const auto position = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, lowest, highest) : otherwise;
  };
  const std::int64_t start = position(slice.start, forward ? lowest : highest);
  const std::int64_t stop = position(slice.stop, forward ? highest : lowest);
  const std::int64_t step = std::clamp(slice.step, -extent - 1, extent + 1);
  const std::int64_t count = forward ? ir::ceil_div(stop - start, step) : ir::ceil_div(start - stop, -step);
  return {start, step, std::max<std::int64_t>(count, 0)};
}

/// `subscripts` with whole slices for the ellipsis, or for the axes that are left.
std::vector<Subscript> spelled_out(std::vector<Subscript> subscripts, const Expr& a) {
  const auto is_ellipsis = [](const Subscript& s) { return std::holds_alternative<Ellipsis>(s); };
  const auto is_new_axis = [](const Subscript& s) { return std::holds_alternative<NewAxis>(s); };
  const auto ellipsis = std::ranges::find_if(subscripts, is_ellipsis) - subscripts.begin();
  if (std::erase_if(subscripts, is_ellipsis) > 1) fail("subscript: only one '...' is allowed");
  const auto used = std::ssize(subscripts) - std::ranges::count_if(subscripts, is_new_axis);
  if (used > a.rank()) fail("subscript: got {} subscripts for {}, which has rank {}", used, describe(a), a.rank());
  subscripts.insert(subscripts.begin() + ellipsis, a.rank() - used, Slice{});
  return subscripts;
}

}  // namespace

Expr Expr::operator[](const std::vector<Subscript>& subscripts) const {
  Shape result;
  Indices source;
  for (const Subscript& subscript : spelled_out(subscripts, *this)) {
    if (std::holds_alternative<NewAxis>(subscript)) {
      result.push_back(1);
      continue;
    }
    const std::int64_t extent = shape()[source.size()];
    if (const auto* slice = std::get_if<Slice>(&subscript)) {
      const Run run = run_of(*slice, extent);
      source.push_back(ir::Index::axis(static_cast<int>(result.size()), run.count) * run.step + run.start);
      result.push_back(run.count);
      continue;
    }
    const std::int64_t position = std::get<std::int64_t>(subscript);
    if (position < -extent || position >= extent) {
      fail("subscript: {} is out of range for axis {} of {}", position, source.size(), describe(*this));
    }
    source.emplace_back(position < 0 ? position + extent : position);
  }
  return define("slice", result, [&](const Indices&) { return at(*this, source); });
}

}  // namespace tensorc
