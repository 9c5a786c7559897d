// Tensors that are made of numbers alone.

#include <cmath>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// The value of an integer that is known when the program is compiled.
std::optional<Size> known_integer(const Expr& x) {
  const Element* element = as_element(x);
  const std::optional<ir::Wide> value = element != nullptr ? integer_constant(element->scalar) : std::nullopt;
  if (!value) return as_size(x);
  if (*value != ir::saturate(*value))
    fail("arange: {} is not below 2**63 in magnitude", ir::to_string(element->scalar.value(), x.dtype()));
  return ir::saturate(*value);
}

double known_real(std::string_view parameter, const Expr& x) {
  if (const std::optional<Size> integer = known_integer(x))
    return static_cast<double>(static_cast<std::int64_t>(*integer));
  const Element* element = as_element(x);
  if (element == nullptr || element->scalar.op() != ir::Op::constant || ir::is_complex(x.dtype()))
    fail("arange: {} must be a real literal, since the length depends on it, but is {}", parameter, describe(x));
  return ir::as_complex(element->scalar.value()).real();
}

/// Each element is its index, so that comparisons of it are masks that the compiler understands.
Expr counted(const Size& count) {
  return define("arange", {count}, [](const Indices& i) { return ir::index_value(i[0]); });
}

Expr whole_range(const Size& start, const Size& stop, std::int64_t step) {
  const auto span = static_cast<ir::Wide>(stop.example()) - start.example();
  if (span != ir::saturate(span)) fail("arange: the distance from {} to {} does not fit in 64 bits", start, stop);
  const Size count = max_of(step > 0 ? ir::ceil_div(stop - start, step) : ir::ceil_div(start - stop, -step), 0);
  return step == 1 && surely(start == 0) ? counted(count) : counted(count) * step + start;
}

}  // namespace

Expr zeros(const Sizes& shape, DType dtype) {
  return define("zeros", shape, [&](const Indices&) { return ir::zero(dtype); });
}

Expr ones(const Sizes& shape, DType dtype) {
  return define("ones", shape, [&](const Indices&) { return ir::constant(true, dtype); });
}

Expr full(const Sizes& shape, const Expr& fill_value, std::optional<DType> dtype) {
  check_shape("full", shape);
  if (broadcast(fill_value.extents(), shape) != shape)
    fail("full: {} does not broadcast to {}", describe(fill_value), ir::to_string(shape));
  return define("full", shape, [&](const Indices& i) {
    return promoted("full", element_at(fill_value, broadcast_subscripts(fill_value.extents(), i)),
                    dtype.value_or(fill_value.dtype()));
  });
}

Expr arange(const Expr& start, const std::optional<Expr>& stop, const Expr& step, std::optional<DType> dtype) {
  if (!stop) return arange(0, start, step, dtype);
  const double stride = known_real("step", step);
  if (stride == 0) fail("arange: step must not be 0");
  const std::optional<Size> first = known_integer(start);
  const std::optional<Size> last = known_integer(*stop);
  const std::optional<Size> whole_stride = known_integer(step);
  if (first && last && whole_stride)
    return astype(whole_range(*first, *last, *whole_stride), dtype.value_or(DType::i64));

  const double from = known_real("start", start);
  const double count = std::ceil((known_real("stop", *stop) - from) / stride);
  if (!(count < 0x1p62)) fail("arange: the length would be {}", count);
  // NumPy steps by the distance between its first two elements.
  const Expr values = counted(static_cast<std::int64_t>(std::max(count, 0.0))) * (from + stride - from) + from;
  return astype(values, dtype.value_or(DType::f64));
}

Expr linspace(const Expr& start, const Expr& stop, Size num, bool endpoint) {
  if (num < 0) fail("linspace: num must not be negative, but is {}", num);
  const DType dtype = common_type({start, stop, 0.0});
  const Expr from = astype(start, ir::compute_type(dtype));
  const Expr distance = astype(stop, from.dtype()) - from;
  Sizes along_first(distance.rank() + 1, 1);
  along_first[0] = num;
  const Expr position = reshape(counted(num), along_first);
  const Expr values = astype(position, from.dtype()) * (distance / max_of(endpoint ? num - 1 : num, 1)) + from;
  return astype(endpoint && num > 1 ? where(position >= num - 1, stop, values) : values, dtype);
}

}  // namespace tensorc
