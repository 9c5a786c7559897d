#include "compiler/schedule/indexer.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "ir/fail.hpp"
#include "ir/wide.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::Opcode;
using Kind = Index::Atom::Kind;

constexpr std::int64_t most_i32 = std::numeric_limits<std::int32_t>::max();

/// A bound on the size of every partial sum and dividend in the index.
std::int64_t magnitude_of(const Index& index) {
  const auto most_of = [](const Size& size) { return std::max(upper_bound(size), upper_bound(-size)); };
  ir::Wide sum = most_of(index.constant());
  std::int64_t inner = 0;
  for (const auto& [coefficient, atom] : index.terms()) {
    sum += ir::Wide{most_of(coefficient)} * std::max(most_of(atom->range.hi), most_of(atom->range.lo));
    inner = std::max(inner, magnitude_of(atom->dividend));
  }
  return std::max(ir::saturate(sum), inner);
}

DType unsigned_type(DType type) { return type == DType::i32 ? DType::u32 : DType::u64; }

/// The index at lane 0 if its sign is the same in all lanes, as when an aligned vector meets an aligned edge.
Index without_idle_lanes(const Index& index) {
  if (!index.is_linear_in(Indexer::lane)) return index;
  const Index first = index.substitute(Indexer::lane, 0);
  const std::int64_t step = (first - first.constant()).common_factor();
  const ir::Interval within = (index - first + first.constant()).bounds();
  return step > 0 && surely(ir::floor_div(within.lo, step) == ir::floor_div(within.hi, step)) ? first : index;
}

}  // namespace

bool is_certain(const Index& index) {
  const auto is_long = [](const Index::Term& term) { return !Indexer::is_fixed(term.atom->range.size()); };
  const auto is_rising = [](const Index::Term& term) { return term.coefficient > 0; };
  return surely(index.bounds().lo >= 0) &&
         (std::ranges::none_of(index.terms(), is_long) || std::ranges::all_of(index.terms(), is_rising));
}

int lanes_of(const Index& index) {
  int lanes = 1;
  for (const Index::Term& term : index.terms()) {
    const bool is_lane = term.atom->kind == Kind::variable && term.atom->id == Indexer::lane;
    lanes = std::max(lanes, is_lane ? static_cast<int>(term.atom->range.size()) : lanes_of(term.atom->dividend));
  }
  return lanes;
}

Index Indexer::variable(const ir::Interval& range) {
  bound_.emplace_back();
  return Index::variable(static_cast<int>(bound_.size()) - 1, range);
}

void Indexer::bind(const Index& variable, Ref value) {
  if (!variable.is_constant()) bound_[variable.as_variable()] = value;
}

Index Indexer::variable_for(Ref value, const ir::Interval& range) {
  Index index = variable(range);
  bind(index, value);
  return index;
}

Index Indexer::extent_variable(const Size& extent, int lanes, int axis) {
  const int unit = is_gpu_ && divides(lanes, extent) ? lanes : 1;
  const auto [known, is_new] = shared_variables_.try_emplace((ir::Hasher() << extent << unit << axis).digest());
  if (is_new) known->second = variable_for(builder_.size(extent / unit, scalar_type(extent)), {0, upper_bound(extent)});
  return known->second * unit;
}

Index Indexer::quotient_variable(const Index& dividend, int divisor) {
  const auto [known, is_new] = shared_variables_.try_emplace((ir::Hasher() << dividend.digest() << divisor).digest());
  if (is_new) {
    known->second =
        variable({ir::floor_div(dividend.bounds().lo, divisor), ir::floor_div(dividend.bounds().hi, divisor)});
    quotients_.emplace(known->second.as_variable(), std::pair(dividend, divisor));
  }
  return known->second;
}

Index Indexer::capped(const Index& index, const Size& most, bool fixed) {
  if (fixed && index.is_constant()) return min_of(index.constant(), most);
  if (fixed && surely(index.bounds().hi <= most)) return index;
  const auto [known, is_new] = shared_variables_.try_emplace((ir::Hasher() << most << index.digest()).digest());
  if (is_new) {
    known->second = variable({0, std::max<std::int64_t>(upper_bound(most), 1)});
    caps_.emplace(known->second.as_variable(), std::pair(index, number(most, type_for(index), fixed)));
  }
  return known->second;
}

bool Indexer::has_quotient_variable(const Index& index) const {
  return std::ranges::any_of(quotients_, [&](const auto& quotient) { return index.uses(quotient.first); });
}

bool Indexer::is_linear_in(const Index& index, int variable) const {
  const auto hides_it = [&](const auto& quotient) {
    return index.uses(quotient.first) && quotient.second.first.uses(variable);
  };
  return index.is_linear_in(variable) && std::ranges::none_of(quotients_, hides_it);
}

DType Indexer::scalar_type(const Size& reach) const {
  const std::int64_t magnitude = upper_bound(reach);
  if (magnitude > most_i32 && !has_i64_)
    fail(
        "an index may reach {}, and the target lacks the type i64; convert indices with astype(i, i32) or astype(i, "
        "u32) before computing with them",
        magnitude);
  return is_gpu_ && magnitude <= most_i32 ? DType::i32 : DType::i64;
}

DType Indexer::type_for(const Index& index) const {
  const std::int64_t magnitude = magnitude_of(index);
  return index.uses(lane) && magnitude <= most_i32 ? DType::i32 : scalar_type(magnitude);
}

Ref Indexer::number(const Size& value, DType type, bool fixed) {
  return fixed && !value.is_symbolic() ? builder_.constant(value.example(), type) : builder_.size(value, type);
}

Ref Indexer::occurrence(const Size& value, DType type, const ir::Digest& place) {
  // Offsets within a tile stay in the code; a long extent less such an offset is still above this.
  const std::int64_t distance = std::abs(value.example());
  if (!value.is_symbolic() && (distance <= fixed_up_to_ || distance == largest_fixed))
    return builder_.constant(value.example(), type);
  Ref& parameter = parameters_[(ir::Hasher() << value << type << place).digest()];
  if (!parameter) parameter = builder_.size(value, type);
  return parameter;
}

// With m = (2^w - 1) // d and n < 2^w, n * m >> w is n // d or one less.
Ref Indexer::divide_by_symbolic(Ref dividend, const Size& divisor) {
  const DType type = dividend.element();
  const DType bits = unsigned_type(type);
  const int spare_bits = type == DType::i32 ? 1 : 2;
  const std::int64_t most = (std::int64_t{1} << (8 * size_of(type) - spare_bits)) - 1;
  const Ref multiplier = cast(occurrence(ir::floor_div(most, divisor), type, {}), bits);
  const Ref guess = cast(apply(Opcode::mul_high, cast(dividend, bits) * (1 << spare_bits), multiplier), type);
  const Ref step = occurrence(divisor, type, {});
  return select(dividend - guess * step < step, guess, guess + 1);
}

Ref Indexer::divide(Ref dividend, const Size& by, bool fixed) {
  if (by.is_symbolic()) return divide_by_symbolic(dividend, by);
  const std::int64_t divisor = by;
  const DType type = dividend.element();
  const auto shift = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(divisor - 1)));
  if (fixed && divisor == std::int64_t{1} << shift) return dividend >> shift;
  const Ref bits = cast(dividend, unsigned_type(type));
  if (fixed) return cast(bits / bits.like(divisor), type);

  // For n < 2^w and m = ceil(2^(w + shift) / d), n // d is n * m >> (w + shift), and m fits in w + 1 bits.
  const int width = 8 * size_of(type) - 1;
  const ir::Wide multiplier = ((ir::Wide{1} << (width + shift)) + divisor - 1) / divisor;
  const ir::Digest place = (ir::Hasher() << divisor << type).digest();
  const auto parameter = [&](int which, ir::Wide value) {
    Ref& known = parameters_[(ir::Hasher() << place << dividend.id << which).digest()];
    if (!known)
      known = builder_.size(std::get<std::int64_t>(ir::convert(static_cast<std::uint64_t>(value), type)), type);
    return cast(known, unsigned_type(type));
  };
  return cast(apply(Opcode::mul_high, bits + bits, parameter(0, multiplier)) >> parameter(1, shift), type);
}

Ref Indexer::evaluate(const Index::Atom& atom, DType type) {
  if (atom.kind != Kind::variable) {
    const Ref dividend = evaluate(atom.dividend);
    const std::int64_t divisor = atom.divisor.example();
    const bool is_power = !atom.divisor.is_symbolic() && std::has_single_bit(static_cast<std::uint64_t>(divisor));
    const bool fixed = divisor <= std::max(largest_fixed, fixed_up_to_) || is_power;
    if (atom.kind == Kind::remainder && is_power) return cast(dividend & (divisor - 1), type);
    const Ref quotient = divide(dividend, atom.divisor, fixed);
    if (atom.kind == Kind::quotient) return cast(quotient, type);
    return cast(dividend - quotient * occurrence(atom.divisor, dividend.element(), atom.digest), type);
  }
  if (const auto quotient = quotients_.find(atom.id); quotient != quotients_.end()) {
    return cast(divide(evaluate(quotient->second.first), quotient->second.second, true), type);
  }
  if (const auto cap = caps_.find(atom.id); cap != caps_.end())
    return cast(apply(Opcode::min, evaluate(cap->second.first), cap->second.second), type);
  if (atom.id != lane) return cast(bound_[atom.id], type);
  std::vector<Ref> lanes;
  for (std::int64_t n = 0; n < atom.range.size(); ++n) lanes.push_back(builder_.constant(n, type));
  return concat(lanes);
}

Ref Indexer::evaluate(const Index& index, DType type) {
  struct Addend {
    Ref magnitude;
    bool negative;
  };
  std::vector<Addend> addends;
  for (const auto& [coefficient, atom] : index.terms()) {
    addends.push_back(
        {evaluate(*atom, type) * occurrence(magnitude(coefficient), type, atom->digest), coefficient < 0});
  }
  // Outer terms first, so that their sum leaves the inner loops; vectors last, so that most of the work is scalar.
  std::ranges::stable_sort(addends, {}, [&](const Addend& addend) {
    return std::tuple(addend.magnitude.lanes(), builder_.loop_depth(addend.magnitude), addend.negative);
  });
  const Ref constant = occurrence(index.constant(), type, (index - index.constant()).digest());
  Ref sum;
  for (const auto& [magnitude, negative] : addends) {
    if (!sum) {
      sum = negative ? -magnitude : magnitude;
    } else {
      sum = negative ? sum - magnitude : sum + magnitude;
    }
  }
  return sum ? sum + constant : constant;
}

Ref Indexer::evaluate(const Index& index) { return evaluate(index, type_for(index)); }

Ref Indexer::evaluate_fixed(const Index& index) {
  const std::int64_t usual = std::exchange(fixed_up_to_, most_i32);
  const Ref value = evaluate(index);
  fixed_up_to_ = usual;
  return value;
}

Ref Indexer::test(const Index& index) {
  if (is_certain(index)) return {};
  if (is_certain(-index - 1)) return builder_.constant(false, DType::boolean);

  // Compared as people would write it, with the lanes alone on their side.
  const Index tested = without_idle_lanes(index);
  Index falling;
  for (const Index::Term& term : tested.terms()) {
    const bool has_lanes = Index(term).uses(lane);
    if (tested.uses(lane) ? has_lanes : term.coefficient < 0) falling = falling - Index(term);
  }
  const DType type = type_for(tested);
  return evaluate(falling, type) <= evaluate(tested + falling, type);
}

}  // namespace tensorc::compiler
