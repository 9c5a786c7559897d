#include "compiler/schedule/evaluator.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numbers>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/separate.hpp"
#include "compiler/schedule/lanes.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

std::vector<Place> places_in(const View& view, const Tile& tile) {
  std::vector<Place> places;
  for (const Point& point : tile) places.push_back({view.offset_of(point.at), point.mask});
  return places;
}

/// 1 / (1 + exp(x)), whose divisor is never tiny.
bool is_sigmoid(const Scalar& node) {
  const auto is_one = [](const Scalar& operand) { return is_constant(operand, 1); };
  return node.op() == Op::div && is_one(node.operand(0)) && node.operand(1).op() == Op::add &&
         std::ranges::any_of(node.operand(1).operands(), is_one) &&
         std::ranges::count(node.operand(1).operands(), Op::exp, &Scalar::op) == 1;
}

/// A quotient to within 2 ulp, of which most is done once for each divisor. Scaling keeps the reciprocal normal.
Ref by_reciprocal(Ref dividend, Ref divisor) {
  const Ref size = apply(ir::loop::Opcode::abs, divisor);
  const Ref scale = select(size < size.like(0x1p-126), size.like(0x1p24),
                           select(size.like(0x1p126) < size, size.like(0.25), size.like(1.0)));
  return dividend * scale * apply(ir::loop::Opcode::reciprocal_approximate, divisor * scale);
}

/// To within a relative 2^-13, as is 1 - erf(x) up to 2.5. The polynomial is a minimax fit of log2(erfc(x)) / x.
Ref rough_erf(Ref x) {
  constexpr std::array coefficients{0.028447974, -0.14744523, -0.91884424, -1.6278877};
  const Ref size = apply(ir::loop::Opcode::abs, x);
  Ref slope = x.like(-0.0026397219);
  for (const double coefficient : coefficients) slope = mul_add(slope, size, x.like(coefficient));
  const Ref far = x.like(1.0) - apply(ir::loop::Opcode::exp2_approximate, slope * size);
  return select(size < x.like(0x1p-6), x * x.like(2 * std::numbers::inv_sqrtpi),
                apply(ir::loop::Opcode::copysign, far, x));
}

/// The lanes in which a condition on indices holds, if that is the same whenever the kernel is at this point.
std::optional<std::vector<bool>> lanes_where(const Scalar& condition, const Point& point, int lanes) {
  std::vector<bool> holds;
  for (int n = 0; n < lanes; ++n) {
    std::vector<ir::Index> at;
    for (const ir::Index& subscript : point.at) at.push_back(subscript.substitute(Indexer::lane, n));
    bool is_known = true;
    const Scalar settled = ir::rewrite(condition, [&](const Scalar& node) {
      if (node.op() == Op::inequality) {
        const ir::Index index = node.index().substitute(at);
        is_known = is_known && index.is_constant() && !index.constant().is_symbolic();
        return truth(is_known && index.constant() >= 0);
      }
      if (node.op() == Op::bit_and) return conjoin(node.operand(0), node.operand(1));
      return node.op() == Op::bit_or ? disjoin(node.operand(0), node.operand(1)) : node;
    });
    if (!is_known || settled.op() != Op::constant) return std::nullopt;
    holds.push_back(is_true(settled));
  }
  return holds;
}

/// The tile without its masks, if all that `values` read there is inside its tensors anyway. Its points then share
/// the loads that they have in common.
Tile without_idle_masks(std::span<const Scalar> values, Tile tile) {
  for (const Scalar& node : ir::nodes_of(ir::tuple({values.begin(), values.end()}))) {
    if (node.op() == Op::gather) return tile;
    if (node.op() != Op::load) continue;
    for (const Point& point : points_read(node, tile)) {
      for (int axis = 0; axis < node.tensor().rank(); ++axis) {
        if (!ir::Interval{0, node.tensor().shape()[axis] - 1}.contains(point.at[axis].bounds())) return tile;
      }
    }
  }
  for (Point& point : tile) point.mask = {};
  return tile;
}

}  // namespace

Tile points_read(const Scalar& load, const Tile& tile) {
  Tile read;
  for (const Point& point : tile) {
    read.push_back({{}, point.mask, point.limits});
    for (const ir::Index& subscript : load.subscripts()) read.back().at.push_back(subscript.substitute(point.at));
  }
  return read;
}

void Evaluator::restrict(Tile& tile, const Scalar& condition) {
  if (is_true(condition)) return;
  const std::vector<Element> holds = evaluate(condition, tile, {});
  for (std::size_t n = 0; n < tile.size(); ++n) {
    const ir::loop::Value& value = builder_.value(holds[n].real);
    const bool always = value.opcode == ir::loop::Opcode::constant && std::get<bool>(value.constant);
    if (!always) tile[n].mask = both(tile[n].mask, holds[n].real);
  }
}

Element Evaluator::compute(const Scalar& node, const Point& point, std::size_t n, const Values& values) {
  const bool is_approximable = approximable_.contains(node);
  if (node.op() == Op::exp && (is_approximable || (is_rough_ && node.dtype() == DType::f32))) {
    const Scalar& given = node.operand(0);
    const bool is_scaled = given.op() == Op::mul && given.operand(1).op() == Op::constant;
    const double scale = is_scaled ? std::get<double>(given.operand(1).value()) : 1;
    const Ref exponent = widened(values.at(is_scaled ? given.operand(0) : given)[n]).real;
    return {apply(ir::loop::Opcode::exp2_approximate, exponent * exponent.like(scale * std::numbers::log2e))};
  }
  if (rounds_in_pairs_ && unrounded(node) != node && node.dtype() == DType::f32 &&
      node.operand(0).dtype() == DType::bf16) {
    // Beside a zero, a bf16 is already the f32 that has its value.
    const Ref exact = values.at(unrounded(node))[n].real;
    const Ref pairs = interleaved({broadcast(exact.like(0.0), exact.lanes()), exact});
    return {bitcast(bitcast(cast(pairs, DType::bf16), DType::u32), DType::f32)};
  }
  if (is_approximable || (is_for_halves_ && node.dtype() == DType::f32)) {
    const auto operand = [&](int which) { return widened(values.at(node.operand(which))[n]).real; };
    // A difference is left as it is written, since it may have to cancel a maximum exactly.
    for (int side = 0; side < 2 && node.op() == Op::add; ++side) {
      const Scalar& product = node.operand(side);
      const auto factor = [&](int which) { return widened(values.at(product.operand(which))[n]).real; };
      if (product.op() == Op::mul) return {mul_add(factor(0), factor(1), operand(1 - side))};
    }
    if (node.op() == Op::erf) return {rough_erf(operand(0))};
    if (node.op() == Op::tanh) return {apply(ir::loop::Opcode::tanh_approximate, operand(0))};
    if (is_sigmoid(node)) return {apply(ir::loop::Opcode::reciprocal_approximate, operand(1))};
    if (is_approximable && node.op() == Op::div && node.operand(1).variables() != node.variables())
      return {by_reciprocal(operand(0), operand(1))};
    if (node.op() == Op::div) return {apply(ir::loop::Opcode::div_approximate, operand(0), operand(1))};
  }
  switch (node.op()) {
    case Op::constant: return constant_element(builder_, node.value(), node.dtype());
    case Op::index: return {cast(indexer_.evaluate(node.index().substitute(point.at)), DType::i64)};
    case Op::inequality: {
      const Ref holds = indexer_.test(node.index().substitute(point.at));
      return {holds ? holds : builder_.constant(true, DType::boolean)};
    }
    default: return apply(node, [&](const Scalar& operand) { return values.at(operand)[n]; });
  }
}

Tile Evaluator::points_gathered(const Scalar& gather, const Tile& tile, const Values& values) {
  Tile points(tile.size());
  for (std::size_t n = 0; n < tile.size(); ++n) {
    points[n].mask = tile[n].mask;
    for (int axis = 0; axis < gather.tensor().rank(); ++axis) {
      // Where a point is masked off, its subscripts may be anything.
      const std::int64_t last = gather.tensor().shape()[axis] - 1;
      const Ref given = values.at(gather.operand(axis))[n].real;
      const Ref inside =
          apply(ir::loop::Opcode::min, apply(ir::loop::Opcode::max, given, given.like(false)), given.like(last));
      points[n].at.push_back(indexer_.variable_for(inside, {0, last}));
    }
  }
  return points;
}

std::vector<Element> Evaluator::read(const Scalar& node, const Tile& tile, const Values& values) {
  if (node.op() == Op::gather) return gather(node, tile, values);
  const View& view = stored_.at(node.tensor());
  return memory_.load(view.argument, places_in(view, points_read(node, tile)));
}

std::vector<Element> Evaluator::read_interleaved(const Scalar& node, const Scalar& guard, const Tile& tile) {
  if (node.op() != Op::load || guard.op() == Op::constant || !stored_.contains(node.tensor()) || !memory_.picks_lanes())
    return {};
  const View& view = stored_.at(node.tensor());
  const std::vector<Place> places = places_in(view, points_read(node, tile));
  std::vector<Element> elements;
  for (std::size_t n = 0; n < tile.size(); ++n) {
    const ir::Index& offset = places[n].offset;
    if (tile[n].mask || offset.is_linear_in(Indexer::lane)) return {};
    const std::optional<std::vector<bool>> wanted = lanes_where(guard, tile[n], compiler::lanes_of(offset));
    const std::optional<Element> picked = wanted ? memory_.load_and_pick(view.argument, offset, *wanted) : std::nullopt;
    if (!picked) return {};
    elements.push_back(*picked);
  }
  return elements;
}

void Evaluator::store(const View& view, const Tile& tile, std::span<const Element> elements, bool streaming) {
  memory_.store(view.argument, places_in(view, tile), elements, streaming);
}

// Where all lanes agree on what is computed, that becomes a variable, and the gather is a load like any other.
std::vector<Evaluator::Reached> Evaluator::reached_by(const Scalar& read, const Tile& tile, const Values& values) {
  const View& view = stored_.at(read.tensor());
  std::vector<Reached> reached;
  if (read.op() == Op::load) {
    for (const Place& place : places_in(view, points_read(read, tile))) reached.push_back({place});
    return reached;
  }
  const auto [affine, computed] = split_subscripts(read);
  const ir::Index known = view.offset_of(affine);
  std::int64_t grain = 0;
  for (const auto& [axis, term] : computed) grain = std::gcd(grain, constant_divisor(view.strides[axis]));
  grain = std::max<std::int64_t>(grain, 1);
  const std::int64_t farthest = upper_bound(memory_.reach_of(view.argument).size()) +
                                std::max(upper_bound(known.bounds().hi), upper_bound(-known.bounds().lo)) + grain;
  const DType type = farthest < (1 << 29) ? DType::i32 : DType::i64;
  const auto number = [&](const ir::Index& index) { return cast(indexer_.evaluate(index), type); };

  std::map<ir::loop::ValueId, ir::Index> variables;
  for (std::size_t n = 0; n < tile.size(); ++n) {
    Ref steps = number(0);
    for (const auto& [axis, term] : computed)
      steps = steps + cast(values.at(term)[n].real, type) * number(view.strides[axis] / grain);
    const ir::Index offset = known.substitute(tile[n].at);
    if (steps.lanes() > 1) {
      reached.push_back({{{}, tile[n].mask}, steps * number(grain) + number(offset)});
      continue;
    }
    const auto [variable, is_new] = variables.try_emplace(steps.id);
    if (is_new) variable->second = indexer_.variable_for(steps, {-farthest / grain, farthest / grain});
    reached.push_back({{offset + variable->second * grain, tile[n].mask}});
  }
  return reached;
}

std::vector<Element> Evaluator::gather(const Scalar& node, const Tile& tile, const Values& values) {
  const int argument = stored_.at(node.tensor()).argument;
  std::vector<Element> elements;
  for (const auto& [place, offsets] : reached_by(node, tile, values)) {
    elements.push_back(offsets ? memory_.gather_or_load(argument, offsets, place.mask)
                               : memory_.load(argument, {&place, 1}).front());
  }
  return elements;
}

Evaluator::Values Evaluator::subscripts_of(const Scalar& read, const Tile& tile) {
  return read.op() == Op::gather ? values_of(ir::tuple(read.operands()), without_idle_masks(read.operands(), tile), {})
                                 : Values{};
}

void Evaluator::store(const Scalar& place, const Tile& tile, std::span<const Element> elements) {
  std::vector<Place> places;
  for (const Reached& reached : reached_by(place, tile, subscripts_of(place, tile))) {
    if (reached.offsets) bug("the lanes of a store compute different subscripts");
    places.push_back(reached.place);
  }
  memory_.store(stored_.at(place.tensor()).argument, places, elements, false);
}

std::optional<ir::loop::Access> Evaluator::whole_vector(const Scalar& value, const Point& point, int lanes) {
  const Tile tile{point};
  if (!ir::is_read(value)) return std::nullopt;
  const auto [place, offsets] = reached_by(value, tile, subscripts_of(value, tile)).front();
  if (offsets || lanes_of(place.offset) != lanes) return std::nullopt;
  return memory_.whole_vector(stored_.at(value.tensor()).argument, place);
}

std::vector<Element> Evaluator::evaluate(const Scalar& value, const Tile& tile, const Reducer& reduce) {
  return values_of(value, tile, reduce).at(value);
}

std::vector<std::vector<Element>> Evaluator::evaluate_tuple(const Scalar& body, const Tile& tile,
                                                            const Reducer& reduce) {
  const std::vector<Scalar> components = ir::components_of(body);
  const Values values = values_of(ir::tuple(components), tile, reduce);
  std::vector<std::vector<Element>> tuples(tile.size());
  for (std::size_t n = 0; n < tile.size(); ++n) {
    for (const Scalar& component : components) tuples[n].push_back(values.at(component)[n]);
  }
  return tuples;
}

Evaluator::Values Evaluator::values_of(const Scalar& value, const Tile& tile, const Reducer& reduce) {
  const ir::NodeMap<Scalar, Scalar> guards = guards_of_reads(value);
  Values values;
  for (const Scalar& node : ir::nodes_of(value)) {
    std::vector<Element> elements;
    if (const auto guard = guards.find(node); guard != guards.end()) {
      elements = read_interleaved(node, guard->second, tile);
      if (elements.empty()) {
        Tile chosen = tile;
        restrict(chosen, guard->second);
        if (stored_.contains(node.tensor())) {
          elements = read(node, chosen, values);
        } else {
          const Tile points = node.op() == Op::load ? points_read(node, chosen) : points_gathered(node, chosen, values);
          elements = reduce(node, points);
        }
      }
    } else if (node.op() != Op::tuple) {
      for (std::size_t n = 0; n < tile.size(); ++n) elements.push_back(compute(node, tile[n], n, values));
    }
    values.emplace(node, std::move(elements));
  }
  return values;
}

}  // namespace tensorc::compiler
