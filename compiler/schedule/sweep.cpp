#include "compiler/schedule/sweep.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <ranges>

#include "compiler/schedule/indexer.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/wide.hpp"

namespace tensorc::compiler {
namespace {

/// Whether a step along `outer` moves an index just as far as all of `inner` does.
bool continues(const ir::Index& index, const Dimension& outer, const Dimension& inner) {
  const int a = outer.variables.back();
  const int b = inner.variables.back();
  return index.is_linear_in(a) && index.is_linear_in(b) &&
         surely(index.coefficient(a) == index.coefficient(b) * inner.extent);
}

bool merges_freely(const Dimension& outer, const Dimension& inner, const Survey& survey) {
  const auto is_continuous = [&](const ir::Index& index) { return continues(index, outer, inner); };
  return std::ranges::all_of(survey.indices, is_continuous) &&
         std::ranges::all_of(survey.touches, is_continuous, &Touch::offset);
}

/// The heaviest touch that moves with any of these variables; a store counts for more.
const Touch* leading_touch(const std::vector<int>& variables, const Survey& survey) {
  const auto weight = [](const Touch& touch) { return touch.footprint * (touch.is_store ? 4 : 1); };
  const Touch* leader = nullptr;
  for (const Touch& touch : survey.touches) {
    if (!touch.moves_with(variables)) continue;
    if (leader == nullptr || weight(touch) > weight(*leader)) leader = &touch;
  }
  return leader;
}

void absorb(Dimension& inner, const Dimension& outer) {
  inner.variables.insert(inner.variables.begin(), outer.variables.begin(), outer.variables.end());
  inner.extent *= outer.extent;
}

}  // namespace

Size Dimension::steps() const { return ir::ceil_div(extent + (aligned ? lanes - 1 : 0), span()); }

std::int64_t Dimension::usual_steps() const { return ir::ceil_div(usual_extent() + (aligned ? lanes - 1 : 0), span()); }

ir::Interval Dimension::step_range() const {
  const std::int64_t last = upper_bound(steps()) - 1;
  return {0, is_fixed() || is_one_step ? last : std::max(last, Indexer::largest_fixed)};
}

bool Dimension::is_fixed() const { return Indexer::is_fixed(extent); }

int Sweep::points() const {
  int count = 1;
  for (const Dimension& dimension : dimensions) count *= dimension.unroll;
  return count;
}

std::vector<int> reduced_variables(const ir::Definition& reduction) {
  if (reduction.kind() == ir::Definition::Kind::scan) return {reduction.scan_axis()};
  std::vector<int> variables(reduction.reduced().size());
  std::iota(variables.begin(), variables.end(), reduction.rank());
  return variables;
}

Sweep serial_sweep(const ir::Definition& reduction) {
  Sweep sweep;
  for (const int variable : reduced_variables(reduction))
    sweep.dimensions.push_back({{variable}, reduction.domain()[variable]});
  const auto is_computed = [](const ir::Definition& operand) { return !operand.reduced().empty(); };
  Dimension& inner = sweep.dimensions.back();
  if (inner.usual_extent() <= 8 && std::ranges::none_of(ir::operands_of(reduction), is_computed))
    inner.unroll = static_cast<int>(inner.extent);
  return sweep;
}

std::vector<Dimension> dimensions_of(const std::vector<int>& variables, const Survey& survey) {
  std::vector<int> order = variables;
  std::erase_if(order, [&](int variable) { return surely(survey.extents[variable] == 1); });
  if (const Touch* leader = leading_touch(order, survey)) {
    std::ranges::stable_sort(order, std::greater(), [&](int variable) {
      return leader->offset.uses(variable) ? std::abs(typical(leader->step(variable)))
                                           : std::numeric_limits<std::int64_t>::max();
    });
  }
  std::vector<Dimension> dimensions;
  for (const int variable : order) {
    Dimension inner{{variable}, survey.extents[variable]};
    if (!dimensions.empty() && merges_freely(dimensions.back(), inner, survey)) {
      absorb(inner, dimensions.back());
      dimensions.pop_back();
    }
    dimensions.push_back(std::move(inner));
  }
  return dimensions;
}

void vectorize(std::vector<Dimension>& dimensions, int chosen, int lanes, const Survey& survey, int shortest) {
  Dimension inner = std::move(dimensions[chosen]);
  dimensions.erase(dimensions.begin() + chosen);

  const auto wastes_lanes = [&](int count) {
    return !divides(count, inner.extent) && inner.usual_extent() < std::int64_t{4} * count;
  };
  const int fewest = std::max(lanes / 2, std::min(lanes, 4));
  for (int next = chosen - 1; next >= 0 && wastes_lanes(fewest); --next) {
    const auto stays_whole = [&](const Touch& touch) {
      return !survey.is_heavy(touch) || continues(touch.offset, dimensions[next], inner);
    };
    if (inner.usual_extent() >= shortest && !std::ranges::all_of(survey.touches, stays_whole)) break;
    absorb(inner, dimensions[next]);
    dimensions.erase(dimensions.begin() + next);
  }
  inner.lanes = wastes_lanes(lanes) ? fewest : lanes;
  inner.lanes =
      static_cast<int>(std::min<std::uint64_t>(inner.lanes, std::bit_ceil<std::uint64_t>(inner.usual_extent())));
  dimensions.push_back(std::move(inner));
}

bool is_evenly_strided(const Dimension& dimension, const Survey& survey) {
  return std::ranges::all_of(survey.touches, [&](const Touch& touch) {
    Size stride = touch.step(dimension.variables.back());
    for (const int variable : std::views::reverse(dimension.variables)) {
      if (!touch.offset.is_linear_in(variable) || !surely(touch.step(variable) == stride)) return false;
      stride *= survey.extents[variable];
    }
    return true;
  });
}

void widen_transposition(std::vector<Dimension>& dimensions, int lanes, const Survey& survey) {
  if (dimensions.size() < 3 || !survey.indices.empty()) return;
  const auto next = dimensions.end() - 3;
  const Dimension& across = next[1];
  Dimension& inner = next[2];
  const auto stays_whole = [&](const Touch& touch) {
    return continues(touch.offset, *next, inner) ||
           (!touch.is_store && surely(touch.step(across.variables.back()) == 1));
  };
  if (divides(lanes, inner.extent) || !divides(lanes, inner.extent * next->extent) ||
      !std::ranges::all_of(survey.touches, stays_whole))
    return;
  absorb(inner, *next);
  inner.lanes = lanes;
  dimensions.erase(next);
}

std::int64_t stride_along(const Dimension& dimension, const Touch& touch) {
  return std::abs(typical(touch.step(dimension.variables.back())));
}

ir::Index start_of(const Dimension& dimension, const Touch& touch) {
  ir::Index start = touch.offset;
  for (const int variable : dimension.variables) start = start.substitute(variable, 0);
  return start;
}

void align(Dimension& dimension, const Survey& survey) {
  if (dimension.usual_extent() < std::int64_t{4} * dimension.lanes) return;
  std::optional<ir::Index> common;
  for (const Touch& touch : survey.touches) {
    if (!touch.offset.uses(dimension.variables.back()) || (!touch.is_store && !survey.is_heavy(touch))) continue;
    const ir::Index start = start_of(dimension, touch);
    const bool is_run = touch.offset.is_linear() && surely(touch.step(dimension.variables.back()) == 1);
    const bool is_known = start.terms().empty() || start.terms().back().atom->id < survey.given;
    if (!is_run || !is_known || !touch.is_aligned || (common && start != *common)) return;
    common = start;
    if (touch.is_store) break;
  }
  if (common && common->common_factor() % dimension.lanes != 0) dimension.aligned = common;
}

std::optional<int> transposed_dimension(const std::vector<Dimension>& dimensions, const Survey& survey) {
  for (const Touch& touch : survey.touches) {
    if (!survey.is_heavy(touch) || stride_along(dimensions.back(), touch) <= 1) continue;
    for (int n = 0; n + 1 < std::ssize(dimensions); ++n) {
      if (surely(touch.step(dimensions[n].variables.back()) == 1)) return n;
    }
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler
