#include "kernels/promote.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/trace.hpp"

namespace tensorc::kernels {
namespace {

enum class Kind : std::uint8_t { boolean, integer, real, complex };

Kind kind_of(DType dtype) {
  if (ir::is_complex(dtype)) return Kind::complex;
  if (ir::is_float(dtype)) return Kind::real;
  return ir::is_integer(dtype) ? Kind::integer : Kind::boolean;
}

/// Whether NumPy counts the cast as safe.
bool holds(DType wide, DType narrow) {
  if (wide == narrow || narrow == DType::boolean) return true;
  if (kind_of(wide) < kind_of(narrow)) return false;
  const int wide_size = size_of(ir::real_type(wide));
  const int narrow_size = size_of(ir::real_type(narrow));
  if (ir::is_integer(wide)) return wide_size > narrow_size && (ir::is_signed(wide) || ir::is_unsigned(narrow));
  return wide_size > narrow_size || ir::real_type(wide) == narrow || ir::real_type(wide) == DType::f64;
}

/// The least type that holds all of `types`. Promoting in pairs would not find it: i8, u8 and f16 fit in f16.
DType least_holding(const std::vector<DType>& types) {
  using enum DType;
  const bool has_bf16 = std::ranges::find(types, bf16) != types.end();
  const std::array candidates{boolean, i8,  u8,  i16, u16, i32, u32, i64, u64, has_bf16 ? bf16 : f16,
                              f32,     f64, c64, c128};
  return *std::ranges::find_if(candidates,
                               [&](DType wide) { return std::ranges::all_of(types, std::bind_front(holds, wide)); });
}

}  // namespace

DType promote(DType a, DType b) { return least_holding({a, b}); }

DType common_type(const std::vector<Expr>& operands) {
  std::vector<DType> strong_types;
  DType weak = DType::boolean;
  for (const Expr& operand : operands) {
    if (is_weak(operand)) {
      weak = std::max(weak, operand.dtype());
    } else {
      strong_types.push_back(operand.dtype());
    }
  }
  const DType strong = least_holding(strong_types);
  if (kind_of(weak) <= kind_of(strong)) return strong;
  return ir::is_float(strong) ? promote(strong, DType::c64) : weak;
}

DType inexact_type(DType dtype) { return ir::is_inexact(dtype) ? dtype : promote(dtype, DType::f16); }

DType inexact_type(const Expr& a, const Expr& b) {
  const DType common = common_type({a, b});
  if (ir::is_inexact(common) || is_weak(a) || is_weak(b)) return inexact_type(common);
  return promote(inexact_type(a.dtype()), inexact_type(b.dtype()));
}

DType sum_type(DType dtype) {
  if (ir::is_inexact(dtype)) return dtype;
  return ir::is_unsigned(dtype) ? DType::u64 : DType::i64;
}

bool fits(const Element& element, DType dtype) {
  const std::optional<ir::Wide> value = integer_constant(element.scalar);
  return !element.weak || !value || !ir::is_integer(dtype) || range_of(dtype).contains(*value);
}

bool is_integer_argument(const Element& element) {
  const ir::Scalar& value = element.scalar;
  return element.weak && ir::is_integer(value.dtype()) && value.variables() == 0 && value.depth() > 0;
}

void assume_within(const Element& element, WideRange range) {
  const ir::Scalar& value = element.scalar;
  const auto limit = [&](ir::Wide n) { return ir::constant(static_cast<std::int64_t>(n), value.dtype()); };
  const WideRange possible = range_of(value.dtype());
  if (range.lo > possible.lo) assume(ir::binary(ir::Op::less_equal, limit(range.lo), value));
  if (range.hi < possible.hi) assume(ir::binary(ir::Op::less_equal, value, limit(range.hi)));
}

ir::Scalar promoted(std::string_view op, const Element& element, DType dtype) {
  if (!fits(element, dtype)) {
    fail("{}: the literal {} does not fit in {}", op, ir::to_string(element.scalar.value(), element.scalar.dtype()),
         name_of(dtype));
  }
  if (is_integer_argument(element) && ir::is_integer(dtype)) assume_within(element, range_of(dtype));
  return folded_cast(element.scalar, dtype);
}

ir::Op binary_op_for(ir::Op op, DType dtype) {
  if (dtype == DType::boolean && op == ir::Op::add) return ir::Op::bit_or;
  if (dtype == DType::boolean && op == ir::Op::mul) return ir::Op::bit_and;
  return op;
}

ir::Op combiner_for(ir::Op op, DType dtype) {
  if (dtype == DType::boolean && op == ir::Op::add) return ir::Op::maximum;
  if (dtype == DType::boolean && op == ir::Op::mul) return ir::Op::minimum;
  return op;
}

}  // namespace tensorc::kernels
