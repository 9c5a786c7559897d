#include "tests/support/estimate.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::testing {
namespace {

using Complex = std::complex<double>;
using ir::as_complex;
using ir::Number;
using ir::Op;

struct Format {
  double roundoff;  ///< Half the gap above 1.
  double tiny;      ///< What underflow may lose.
  double huge;      ///< Safely short of overflow.
};

Format format_of(DType dtype) {
  switch (ir::real_type(dtype)) {
    case DType::f16: return {0x1p-11, 0x1p-24, 0x1p15};
    case DType::bf16: return {0x1p-8, 0x1p-126, 0x1p126};
    case DType::f32: return {0x1p-24, 0x1p-126, 0x1p126};
    default: return {0x1p-53, 0x1p-1022, 0x1p1022};
  }
}

double magnitude(const Number& value) {
  return std::abs(as_complex(value).real()) + std::abs(as_complex(value).imag());
}
bool is_finite(const Estimate& x) { return std::isfinite(magnitude(x.value)); }
bool may_be_zero(const Estimate& x) { return magnitude(x.value) <= 4 * x.error; }

double grain_of(double x) {
  if (x == 0 || !std::isfinite(x)) return 0x1p500;
  int exponent = 0;
  const auto significand = static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(x), &exponent), 53));
  return std::ldexp(1.0, exponent - 53 + std::countr_zero(significand));
}

Estimate within(const Number& value, double error) {
  Estimate x = exactly(value);
  x.error = is_finite(x) || error == unbounded ? error : 0;
  return x;
}

Estimate unknown(const Number& value) { return within(value, unbounded); }

/// Adds what `roundings` roundings to `dtype` may do. The reference rounds too, so each counts twice.
Estimate rounded(Estimate x, DType dtype, double roundings) {
  const Format format = format_of(dtype);
  if (!(x.size + x.error < format.huge)) return unknown(x.value);
  if (!is_finite(x)) return {x.value, 0, x.size, x.grain};
  const bool fits = x.size == 0 || (x.size * format.roundoff <= x.grain && x.grain >= format.tiny);
  if (x.error > 0 || !fits) x.error += 2 * roundings * (format.roundoff * (x.size + x.error) + format.tiny);
  return x;
}

Estimate sum_of(const Number& value, const Estimate& a, const Estimate& b) {
  return {value, a.error + b.error, a.size + b.size, std::min(a.grain, b.grain)};
}

Estimate product_of(const Number& value, const Estimate& a, const Estimate& b) {
  const double size = a.size * b.size;
  const bool underflows = size == 0 && a.size > 0 && b.size > 0;
  const double error = a.error * b.size + b.error * a.size + a.error * b.error + (underflows ? 0x1p-1022 : 0);
  return {value, error, size, std::min(a.grain * b.grain, 0x1p500)};
}

/// A product or quotient that meets inf or NaN.
Estimate irregular_product(const Number& value, const Estimate& a, const Estimate& b, const Options& options) {
  const auto is_doubtful = [&](const Estimate& x) {
    if (options.strict) return x.error > 0 && may_be_zero(x);
    return may_be_zero(x) || std::isinf(magnitude(x.value));  // It may be skipped, or regrouped into inf - inf.
  };
  return is_doubtful(a) || is_doubtful(b) ? unknown(value) : exactly(value);
}

Estimate quotient_of(const Number& value, DType dtype, const Estimate& a, const Estimate& b) {
  const double divisor = std::abs(as_complex(b.value));
  if (b.error == 0 && divisor == b.grain && ir::is_float(dtype)) {
    return rounded({value, a.error / divisor, a.size / divisor, a.grain / divisor}, dtype, 1);
  }
  const double size = 2 * a.size / divisor;
  return rounded({value, 4 * (a.error + size * b.error) / divisor, size, 0}, dtype, ir::is_complex(dtype) ? 4 : 1);
}

/// Whether the op has a pole or a branch cut within reach of `x`. The sign of a zero is not tracked, so reaches both
/// sides.
bool is_singular(Op op, const Estimate& x, const Number& result, bool is_complex) {
  const Complex z = as_complex(x.value) + (op == Op::log1p ? 1.0 : 0.0);
  const bool near_zero = std::abs(z) <= 4 * x.error;
  const bool near_cut = is_complex && z.real() <= x.error && std::abs(z.imag()) <= x.error;
  switch (op) {
    case Op::sqrt:
    case Op::log:
    case Op::log1p: return near_cut || (near_zero && x.error > 0);
    case Op::rsqrt:
    case Op::pow: return near_cut || near_zero;
    case Op::sign: return near_zero && x.error > 0;
    case Op::tanh: return is_complex && magnitude(result) > 4;
    default: return false;
  }
}

/// How far the op's result moves when one operand at a time moves by its error.
double sensitivity(Op op, DType dtype, std::span<const Estimate> operands, const Number& value) {
  double total = 0;
  for (std::size_t n = 0; n < operands.size(); ++n) {
    if (operands[n].error == 0) continue;
    double most = 0;
    for (const Complex direction : {Complex(1), Complex(-1), Complex(0, 1), Complex(0, -1)}) {
      std::array moved{operands.front().value, operands.back().value};
      moved[n] = ir::convert(as_complex(moved[n]) + direction * operands[n].error,
                             ir::is_complex(dtype) ? DType::c128 : DType::f64);
      const Number result = ir::evaluate(op, dtype, std::span(moved).first(operands.size()));
      const double distance = std::abs(as_complex(result) - as_complex(value));
      if (std::isnan(distance)) return unbounded;
      most = std::max(most, distance);
    }
    total += most;
  }
  return total;
}

/// A function of the math library, which is right to within a few ulp.
Estimate smooth(Op op, DType dtype, std::span<const Estimate> operands, const Number& value) {
  const Estimate& x = operands.front();
  const bool is_complex = ir::is_complex(dtype);
  if (is_singular(op, x, value, is_complex) || x.error > 0.25 || operands.back().error > 0.25) return unknown(value);
  Estimate result = exactly(value);
  if (!is_finite(result)) {
    const bool is_overflow = is_complex || op == Op::pow || (is_finite(x) && (op == Op::exp || op == Op::expm1));
    return is_overflow || x.error > 0 ? unknown(value) : result;
  }
  double roundings = ir::is_half(dtype) ? 1 : 8;
  if (op == Op::pow && is_complex) {
    roundings *= 1 + magnitude(operands.back().value) * (std::abs(std::log(magnitude(x.value))) + std::numbers::pi);
  }
  if (is_complex || op == Op::sin || op == Op::cos) result.size += 1;  // Near their zeros only this much is promised.
  result.error = 2 * sensitivity(op, dtype, operands, value) + format_of(dtype).tiny;
  return rounded(result, dtype, roundings);
}

/// A monotonic step function, which is certain where it is flat.
template <typename Step>
Estimate stepped(const Estimate& x, const Step& step) {
  const Number value = step(x.value);
  const double real = as_complex(x.value).real();
  return x.error == 0 || step(real - x.error) == step(real + x.error) ? exactly(value) : unknown(value);
}

Estimate inexact_op(Op op, DType dtype, std::span<const Estimate> operands, const Number& value,
                    const Options& options) {
  const Estimate& a = operands.front();
  const Estimate& b = operands.back();
  const bool is_complex = ir::is_complex(dtype);
  const bool is_regular = is_finite(a) && is_finite(b);
  const double errors = a.error + b.error;
  if (is_complex && !is_regular) return unknown(value);
  const bool is_close_call = errors > 0 && std::abs(as_complex(a.value).real() - as_complex(b.value).real()) <= errors;
  if (ir::is_comparison(op)) return is_close_call ? unknown(value) : exactly(value);

  switch (op) {
    case Op::isnan: return exactly(value);
    case Op::ordinal: return a.error == 0 ? exactly(value) : unknown(value);
    case Op::abs:
      if (is_complex) return smooth(op, dtype, operands, value);
      [[fallthrough]];
    case Op::neg:
    case Op::conj:
    case Op::real:
    case Op::imag: return {value, a.error, a.size, a.grain};
    case Op::sign:
      if (is_complex) return smooth(op, dtype, operands, value);
      [[fallthrough]];
    case Op::floor:
    case Op::ceil: return stepped(a, [&](const Number& x) { return ir::evaluate(op, dtype, {&x, 1}); });
    case Op::minimum:
    case Op::maximum: return is_complex && is_close_call ? unknown(value) : within(value, std::max(a.error, b.error));
    case Op::add:
    case Op::sub: return rounded(sum_of(value, a, b), dtype, 1);
    case Op::mul:
      return is_regular ? rounded(product_of(value, a, b), dtype, is_complex ? 2 : 1)
                        : irregular_product(value, a, b, options);
    case Op::div:
      if (may_be_zero(b)) return unknown(value);
      return is_regular ? quotient_of(value, dtype, a, b) : irregular_product(value, a, b, options);
    case Op::floor_div:
    case Op::mod: {
      const bool is_exact = is_regular && !may_be_zero(b) && rounded(sum_of(value, a, b), dtype, 1).error == 0;
      return is_exact ? exactly(value) : unknown(value);
    }
    case Op::pow: return is_regular ? smooth(op, dtype, operands, value) : unknown(value);
    default: return smooth(op, dtype, operands, value);
  }
}

}  // namespace

Estimate exactly(const Number& value) {
  const Complex z = as_complex(value);
  const double size = magnitude(value);
  return {value, 0, std::isfinite(size) ? size : 0, std::min(grain_of(z.real()), grain_of(z.imag()))};
}

Estimate estimate_cast(const Estimate& operand, DType to) {
  const Number value = ir::convert(operand.value, to);
  if (operand.error == unbounded) return unknown(value);
  if (to == DType::boolean) return operand.error > 0 && may_be_zero(operand) ? unknown(value) : exactly(value);
  if (!ir::is_inexact(to)) return stepped(operand, [&](const Number& x) { return ir::convert(x, to); });

  const bool may_round_twice =
      ir::is_half(to) && as_complex(ir::convert(operand.value, DType::f32)) != as_complex(operand.value);
  if (operand.error == 0 && !may_round_twice) return exactly(value);
  return rounded({value, operand.error, std::max(operand.size, exactly(operand.value).size), 0}, to, 1);
}

Estimate estimate_op(Op op, DType operand, std::span<const Estimate> operands, const Options& options) {
  const std::array values{operands.front().value, operands.back().value};
  const Number value = ir::evaluate(op, operand, std::span(values).first(operands.size()));
  if (operands.front().error == unbounded || operands.back().error == unbounded) return unknown(value);
  return ir::is_inexact(operand) ? inexact_op(op, operand, operands, value, options) : Estimate{value};
}

Estimate estimate_select(const Estimate& condition, const Estimate& chosen) {
  return {chosen.value, chosen.error + condition.error, chosen.size, chosen.grain};
}

ReductionEstimate::ReductionEstimate(Op combiner, DType dtype, const Options& options)
    : combiner_(combiner), dtype_(dtype), options_(options), running_(exactly(ir::identity_of(combiner, dtype))) {}

void ReductionEstimate::include(const Estimate& term) {
  greatest_product_ *= std::max(term.size + term.error, 1.0);
  if (terms_++ == 0) {
    running_ = term;
  } else if (combiner_ == Op::add && ir::is_inexact(dtype_)) {
    running_ = sum_of(ir::evaluate(Op::add, dtype_, std::array{running_.value, term.value}), running_, term);
  } else {
    running_ = estimate_op(combiner_, dtype_, std::array{running_, term}, options_);
  }
}

Estimate ReductionEstimate::total() const {
  if (!ir::is_inexact(dtype_) || running_.error == unbounded) return running_;
  if (combiner_ == Op::add) {
    const Estimate sum = rounded(running_, ir::compute_type(dtype_), terms_);
    return ir::is_half(dtype_) ? rounded(sum, dtype_, 1) : sum;
  }
  if (combiner_ != Op::mul) return running_;
  // In another order a partial product may overflow, or underflow before the large terms come.
  if (greatest_product_ >= format_of(dtype_).huge) return unknown(running_.value);
  Estimate product = running_;
  if (product.error > 0) product.error += greatest_product_ * format_of(dtype_).tiny;
  return product;
}

TupleEstimate::TupleEstimate(const ir::Definition& tensor, const Options& options)
    : tensor_(tensor), options_(options), nodes_(ir::nodes_of(ir::tuple(tensor.tuple_combiner().combined))) {
  for (const ir::Scalar& identity : tensor.tuple_combiner().identity) running_.push_back(exactly(identity.value()));
}

void TupleEstimate::include(std::span<const Estimate> term) {
  ir::NodeMap<ir::Scalar, Estimate> known;
  const auto estimate_of = [&](const ir::Scalar& node) {
    const auto operand = [&](int n) { return known.at(node.operand(n)); };
    if (const std::optional<int> n = ir::parameter_number(node))
      return *n < std::ssize(running_) ? running_[*n] : term[*n - running_.size()];
    if (node.op() == Op::constant) return exactly(node.value());
    if (node.op() == Op::cast) return estimate_cast(operand(0), node.dtype());
    if (node.op() == Op::select) return estimate_select(operand(0), operand(std::get<bool>(operand(0).value) ? 1 : 2));
    std::vector<Estimate> operands{operand(0)};
    if (ir::is_binary(node.op())) operands.push_back(operand(1));
    return estimate_op(node.op(), node.operand(0).dtype(), operands, options_);
  };
  for (const ir::Scalar& node : std::span(nodes_).first(nodes_.size() - 1)) known.emplace(node, estimate_of(node));
  for (std::size_t n = 0; n < running_.size(); ++n) running_[n] = known.at(nodes_.back().operand(static_cast<int>(n)));
}

Estimate TupleEstimate::total() const {
  Estimate result = running_[tensor_.component()];
  const bool is_converted = tensor_.tuple_combiner().identity[tensor_.component()].dtype() != tensor_.dtype();
  return is_converted ? estimate_cast(result, tensor_.dtype()) : result;
}

}  // namespace tensorc::testing
