#include "ir/tile/batched/writer.hpp"

#include <cmath>
#include <complex>
#include <limits>

#include <fmt/core.h>

#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::tile::batched {
namespace {

Scalar promoted(Op op, const Scalar& a, const Scalar& b) {
  const DType dtype = is_complex(a.dtype()) ? a.dtype() : b.dtype();
  return binary(op, cast(a, dtype), cast(b, dtype));
}

}  // namespace

Array Writer::array(const std::string& name, DType dtype, Sizes shape) {
  const int earlier = names_[name]++;
  return {make_tile(earlier == 0 ? name : fmt::format("{}{}", name, earlier + 1), tiles_++, dtype, std::move(shape))};
}

Scalar Writer::variable(const std::string& name, const Scalar& value) {
  Scalar place = array(name, value.dtype(), {})();
  set(place, value);
  return place;
}

void Writer::add(Map map) { kernel_.body.emplace_back(std::move(map)); }

void Writer::add_loop(const Span& span, const std::optional<Scalar>& condition, const Body& body) {
  const Range range{next_variable_, span.begin, span.end};
  if (range.longest() == 0) return;
  Statements outer = std::exchange(kernel_.body, {});
  ++next_variable_;
  body(range.variable());
  --next_variable_;
  outer.emplace_back(Loop{range, std::move(kernel_.body), condition});
  kernel_.body = std::move(outer);
}

void Writer::loop(const Span& span, const Body& body) { add_loop(span, std::nullopt, body); }

void Writer::loop_while(const Scalar& condition, std::int64_t most_passes, const std::function<void()>& body) {
  add_loop({0, most_passes}, condition, [&](const Index& /*pass*/) { body(); });
}

void Writer::open_map(std::initializer_list<Span> spans, const std::function<void(std::span<const Range>)>& body) {
  const int first = next_variable_;
  std::vector<Range> over;
  for (const auto& [begin, end] : spans) over.push_back({next_variable_++, begin, end});
  if (std::ranges::count(over, 0, &Range::longest) == 0) {
    is_in_map_ = true;
    map_.over = over;
    body(over);
    close_map();
  }
  next_variable_ = first;
}

void Writer::close_map() {
  map_.contracts = true;
  if (!map_.assignments.empty()) add(std::move(map_));
  map_ = {};
  is_in_map_ = false;
}

void Writer::at_once(const std::function<void()>& body) {
  open_map({}, [&](std::span<const Range> /*over*/) { body(); });
}

void Writer::each(const Span& span, const Body& body) {
  open_map({span}, [&](std::span<const Range> over) { body(over[0].variable()); });
}

void Writer::each(const Span& rows, const Span& columns, const std::function<void(const Index&, const Index&)>& body) {
  open_map({rows, columns}, [&](std::span<const Range> over) { body(over[0].variable(), over[1].variable()); });
}

void Writer::set(const Scalar& place, const Scalar& value) {
  map_.assignments.push_back({place, cast(value, place.dtype())});
  if (!is_in_map_) close_map();
}

void Writer::swap(const Scalar& first, const Scalar& second) {
  set(first, second);
  set(second, first);
}

Index Writer::choose(const Span& span, const Scalar& value) {
  return map_.choice.emplace(Choice{{next_variable_++, span.begin, span.end}, value}).range.variable();
}

Scalar Writer::fold(Op combiner, const Span& span, const Term& term) {
  const Range range{next_variable_, span.begin, span.end};
  const Scalar value = term(range.variable());
  if (range.longest() == 0) return constant(identity_of(combiner, value.dtype()), value.dtype());
  if (!map_.along.empty() && !(map_.along[0].begin == span.begin && map_.along[0].end == span.end))
    bug("tile IR: the folds of a map have different ranges");
  map_.along = {range};
  return map_.folds.emplace_back(Fold{array("total", value.dtype(), {})(), combiner, value}).total;
}

Scalar Writer::argmax(const Span& span, const Term& term) {
  fold(Op::maximum, span, term);
  return map_.folds.back().position.emplace(array("position", DType::i32, {})());
}

Kernel Writer::finish() && { return without_dead_code(std::move(kernel_)); }

Scalar operator+(const Scalar& a, const Scalar& b) { return promoted(Op::add, a, b); }
Scalar operator*(const Scalar& a, const Scalar& b) { return promoted(Op::mul, a, b); }
Scalar operator/(const Scalar& a, const Scalar& b) { return promoted(Op::div, a, b); }
Scalar operator-(const Scalar& a) { return unary(Op::neg, a); }
Scalar operator&(const Scalar& a, const Scalar& b) { return binary(Op::bit_and, a, b); }
Scalar operator|(const Scalar& a, const Scalar& b) { return binary(Op::bit_or, a, b); }

// Only a sum is contracted.
Scalar operator-(const Scalar& a, const Scalar& b) {
  return b.op() == Op::mul && !is_complex(b.dtype()) ? -b.operand(0) * b.operand(1) + a : promoted(Op::sub, a, b);
}

Scalar below(const Scalar& a, const Scalar& b) { return binary(Op::less, a, b); }
Scalar larger(const Scalar& a, const Scalar& b) { return select(below(a, b), b, a); }

Scalar like(const Scalar& like, double number) {
  return constant(std::complex(number, std::isnan(number) ? number : 0), like.dtype());
}

Scalar is_nought(const Scalar& a) { return binary(Op::equal, a, zero(a.dtype())); }
Scalar is_negative(const Scalar& a) { return below(a, zero(a.dtype())); }
Scalar conjugate(const Scalar& a) { return is_complex(a.dtype()) ? unary(Op::conj, a) : a; }
Scalar real_part(const Scalar& a) { return is_complex(a.dtype()) ? unary(Op::real, a) : a; }
Scalar imaginary_part(const Scalar& a) { return is_complex(a.dtype()) ? unary(Op::imag, a) : zero(a.dtype()); }

Scalar squared_modulus(const Scalar& a) {
  const Scalar square = real_part(a) * real_part(a);
  return is_complex(a.dtype()) ? square + imaginary_part(a) * imaginary_part(a) : square;
}

Scalar size_by(Op combiner, const Scalar& a) {
  const Scalar size = unary(Op::abs, real_part(a));
  return is_complex(a.dtype()) ? binary(combiner, size, unary(Op::abs, imaginary_part(a))) : size;
}

Scalar nan_unless(const Scalar& condition, const Scalar& value) {
  return select(condition, value, like(value, std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace tensorc::ir::tile::batched
