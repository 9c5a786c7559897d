#include "runtime/function/symbolic_signature.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

namespace tensorc::runtime {
namespace {

/// Extents 0 and 1 get plans of their own, since they are empty or broadcast.
constexpr std::int64_t least_symbolic = 2;
/// One plan serves all extents up to this, where planning takes longer than many calls.
constexpr std::int64_t most_short = 512;
/// It is tuned for at least this, since lengths that start small tend to grow.
constexpr std::int64_t least_tuned = 32;
/// A plan for longer extents serves those within this factor of the one that it is tuned for.
constexpr std::int64_t reach = 4;
constexpr std::int64_t stride_reach = most_short / least_symbolic;

/// The axes that have several elements, from the least stride to the greatest.
std::vector<int> axes_by_stride(const Descriptor& layout) {
  std::vector<int> order(layout.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  std::erase_if(order, [&](int axis) { return layout.shape()[axis] < least_symbolic; });
  std::ranges::stable_sort(order, {}, [&](int axis) { return std::abs(layout.strides()[axis]); });
  return order;
}

ir::Bounds usual_bounds(std::int64_t value, bool is_stride) {
  if (is_stride) return {1, ir::saturate(ir::Wide{value} * stride_reach)};
  if (value <= most_short) return {least_symbolic, std::max(most_short, reach * value)};
  return {value / reach, ir::saturate(ir::Wide{value} * reach)};
}

}  // namespace

SymbolicSignature::SymbolicSignature(std::vector<Descriptor> example, std::span<const TensorVariation> variations,
                                     bool are_declared)
    : example_(std::move(example)), are_declared_(are_declared) {
  for (std::size_t tensor = 0; tensor < example_.size(); ++tensor) axes_.push_back(axes_of(tensor, variations[tensor]));
  make_symbols();
}

std::int64_t SymbolicSignature::value_in(const Descriptor& layout, const Source& source) {
  return (source.is_stride ? layout.strides() : layout.shape())[source.axis] / source.scale;
}

std::size_t SymbolicSignature::source_for(Source source) {
  const auto is_same = [&](const Source& other) {
    return other.variation.name == source.variation.name && other.scale == source.scale &&
           value_in(example_[other.tensor], other) == value_in(example_[source.tensor], source);
  };
  const auto position = static_cast<std::size_t>(std::ranges::find_if(sources_, is_same) - sources_.begin());
  if (position == sources_.size()) sources_.push_back(std::move(source));
  return position;
}

std::vector<SymbolicSignature::Axis> SymbolicSignature::axes_of(std::size_t tensor, const TensorVariation& variation) {
  const Descriptor& layout = example_[tensor];
  std::vector<Axis> axes(layout.rank());
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (!variation.shape[axis].name.empty() && layout.shape()[axis] >= least_symbolic)
      axes[axis].extent = source_for({variation.shape[axis], tensor, axis, false});
  }
  if (layout.size() == 0) return axes;
  const std::vector<int> order = axes_by_stride(layout);
  bool passes_symbolic = false;
  for (auto axis = order.begin(); axis != order.end(); ++axis) {
    const std::int64_t stride = layout.strides()[*axis];
    if (stride == 0) continue;
    const auto reaches = [&](int inner) { return layout.strides()[inner] * layout.shape()[inner] == stride; };
    if (const auto inner = std::find_if(order.begin(), axis, reaches); inner != axis) {
      axes[*axis].continues = *inner;
    } else if (std::abs(stride) > 1 && (passes_symbolic || !variation.strides[*axis].name.empty())) {
      const std::int64_t scale = std::gcd(stride, aligned_extent) * (stride < 0 ? -1 : 1);
      axes[*axis].stride = source_for({{"stride"}, tensor, *axis, true, scale});
    }
    passes_symbolic = passes_symbolic || axes[*axis].extent;
  }
  return axes;
}

void SymbolicSignature::make_symbols() {
  symbols_ = std::make_shared<ir::Symbols>(are_declared_);
  std::vector<Size> symbols;
  std::set<std::string> names;
  for (const Source& source : sources_) {
    const std::int64_t value = value_in(example_[source.tensor], source);
    const std::int64_t unit = source.is_stride ? 1 : source.scale;
    const ir::Bounds bounds = source.variation.bounds.value_or(usual_bounds(value * unit, source.is_stride));
    const bool is_tuned_as_given = source.is_stride || source.variation.bounds;
    ir::Symbols::Symbol symbol{source.variation.name,
                               value,
                               is_tuned_as_given ? value : std::max(value, least_tuned / unit),
                               {ir::ceil_div(bounds.least, unit), bounds.most / unit}};
    if (source.solution) symbol.bounds = {0, std::numeric_limits<std::int64_t>::max()};
    if (unit > 1) symbol.name = fmt::format("({} // {})", symbol.name, unit);
    if (!names.insert(symbol.name).second) symbol.name += fmt::format("_{}", symbols.size());
    symbols.push_back(symbols_->add(symbol));
  }

  const std::function<Size(std::size_t)> size_of = [&](std::size_t number) -> Size {
    const Source& source = sources_[number];
    if (!source.solution) return symbols[number] * source.scale;
    Size sum = source.solution->constant();
    for (const auto& [factors, coefficient] : source.solution->terms()) {
      Size term = coefficient;
      for (const int factor : factors)
        term *= size_of(factor) / (sources_[factor].is_stride ? sources_[factor].scale : 1);
      sum += term;
    }
    return sum * source.scale;
  };
  layouts_.clear();
  for (std::size_t tensor = 0; tensor < example_.size(); ++tensor) {
    const Descriptor& given = example_[tensor];
    const std::vector<Axis>& axes = axes_[tensor];
    Sizes shape = given.shape();
    for (int axis = 0; axis < given.rank(); ++axis) {
      if (const auto source = axes[axis].extent) shape[axis] = size_of(*source);
    }
    Sizes strides = ir::row_major_strides(shape);
    for (const int axis : given.size() == 0 ? std::vector<int>() : axes_by_stride(given)) {
      strides[axis] = given.strides()[axis];
      if (const auto source = axes[axis].stride) strides[axis] = size_of(*source);
      if (const auto inner = axes[axis].continues) strides[axis] = strides[*inner] * shape[*inner];
    }
    layouts_.emplace_back(given.dtype(), std::move(shape), std::move(strides), given.alignment());
  }
}

bool SymbolicSignature::take_solutions() {
  std::set<int> solved;
  std::set<int> used;
  for (int symbol = symbols_->count(); symbol-- > 0;) {
    const std::optional<ir::Polynomial> solution = symbols_->solution(symbol);
    if (!solution || sources_[symbol].solution || used.contains(symbol)) continue;
    std::set<int> parts;
    for (const ir::Polynomial::Term& term : solution->terms()) parts.insert(term.factors.begin(), term.factors.end());
    if (parts.contains(symbol) || std::ranges::any_of(parts, [&](int part) { return solved.contains(part); })) continue;
    sources_[symbol].solution = solution;
    solved.insert(symbol);
    used.merge(parts);
  }
  return !solved.empty();
}

bool SymbolicSignature::take_alignment() {
  is_final_ = true;
  bool has_changed = false;
  for (Source& source : sources_) {
    if (source.solution || !source.variation.is_aligned) continue;
    source.scale = aligned_extent;
    has_changed = true;
  }
  return has_changed;
}

bool SymbolicSignature::refine() {
  if (is_final_ || !(take_solutions() || take_alignment())) return false;
  make_symbols();
  return true;
}

std::vector<std::int64_t> SymbolicSignature::values_in(std::span<const Descriptor* const> call) const {
  std::vector<std::int64_t> values;
  values.reserve(sources_.size());
  for (const Source& source : sources_) values.push_back(value_in(*call[source.tensor], source));
  return values;
}

bool SymbolicSignature::describes(std::span<const Descriptor* const> call, ir::Symbols::Valuation& values) const {
  for (std::size_t tensor = 0; tensor < layouts_.size(); ++tensor) {
    const Descriptor& given = *call[tensor];
    const TensorLayout& own = layouts_[tensor];
    const bool is_empty = std::ranges::count(given.shape(), 0) > 0;
    for (int axis = 0; axis < given.rank(); ++axis) {
      if (values(own.shape()[axis]) != given.shape()[axis]) return false;
      if (!is_empty && given.shape()[axis] > 1 && values(own.strides()[axis]) != given.strides()[axis]) return false;
    }
  }
  return true;
}

bool SymbolicSignature::is_pinned() const {
  for (int symbol = 0; symbol < symbols_->count(); ++symbol) {
    const ir::Bounds bounds = symbols_->bounds(ir::Polynomial::unknown(symbol));
    if (!sources_[symbol].solution && bounds.least < bounds.most) return false;
  }
  return true;
}

}  // namespace tensorc::runtime
