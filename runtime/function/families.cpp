#include "runtime/function/families.hpp"

#include <algorithm>
#include <utility>

#include "compiler/plan/instantiate.hpp"
#include "ir/fail.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime {
namespace {

constexpr std::size_t most_families = 64;
/// An extent that nobody has declared becomes a symbol at its eighth value. Until then, exact plans are worth their
/// time, since they unroll short axes and need no masks.
constexpr std::size_t values_to_vary = 8;
/// After this many failures in a row, each further one doubles the wait for the next try.
constexpr int free_failures = 3;
constexpr int most_doublings = 10;

bool is_aligned(std::int64_t extent) { return extent % aligned_extent == 0 && extent >= 4 * aligned_extent; }

}  // namespace

Family::Family(SymbolicPlan planned, Backend& backend)
    : kernels_(Executable::load(std::exchange(planned.plan.kernels, {}), backend)),
      planned_(std::move(planned)),
      symbols_(planned_.signature.symbols()),
      backend_(&backend) {}

std::shared_ptr<const Executable> Family::member_for(CallLayouts call, const FallbackSource& fallback) const {
  ir::Symbols::Valuation values(symbols_, planned_.signature.values_in(call));
  if (!values.passes_guards() || !planned_.signature.describes(call, values)) return nullptr;
  return std::make_shared<const Executable>(compiler::instantiate(planned_.plan, values), kernels_, *backend_,
                                            planned_.plan.may_fall_back() ? fallback() : nullptr);
}

std::vector<TensorVariation> declared_variations(CallLayouts call, const DynamicAxes& declared) {
  std::vector<TensorVariation> variations;
  for (const Descriptor* layout : call) {
    const std::size_t tensor = variations.size();
    const std::size_t rank = layout->shape().size();
    TensorVariation& variation = variations.emplace_back(std::vector<Variation>(rank), std::vector<Variation>(rank));
    if (tensor >= declared.size() || declared[tensor].empty()) continue;
    if (declared[tensor].size() != rank)
      fail("the dynamic axes of input {} are for rank {}, but it has rank {}", tensor, declared[tensor].size(), rank);
    for (std::size_t axis = 0; axis < rank; ++axis)
      variation.shape[axis] = {declared[tensor][axis], is_aligned(layout->shape()[axis])};
  }
  return variations;
}

std::shared_ptr<const Executable> Families::find(CallLayouts call, const FallbackSource& fallback) const {
  const auto known = [&] {
    const auto lock = lock_of(this);
    return families_;
  };
  for (const std::shared_ptr<const Family>& family : known()) {
    if (auto member = family->member_for(call, fallback)) return member;
  }
  return nullptr;
}

std::vector<TensorVariation> Families::note_miss(CallLayouts call, const DynamicAxes& declared, bool may_guess) {
  std::vector<TensorVariation> variations = declared_variations(call, declared);
  const auto lock = lock_of(this);
  const bool is_symbolic = !declared.empty() || !families_.empty();
  bool has_symbols = false;
  std::size_t next = 0;
  for (std::size_t tensor = 0; tensor < call.size(); ++tensor) {
    for (int axis = 0; axis < call[tensor]->rank(); ++axis) {
      if (next == seen_.size()) seen_.emplace_back();
      auto& [extents, strides, are_aligned] = seen_[next++];
      const std::int64_t extent = call[tensor]->shape()[axis];
      are_aligned = are_aligned && is_aligned(extent);
      if (extents.size() < values_to_vary) extents.insert(extent);
      if (strides.size() < values_to_vary) strides.insert(call[tensor]->strides()[axis]);

      Variation& along = variations[tensor].shape[axis];
      if (along.name.empty() && may_guess && extents.size() >= values_to_vary) along.name = "n";
      along.is_aligned = are_aligned;
      const bool moves = strides.size() >= (is_symbolic ? 2 : values_to_vary) && (may_guess || is_symbolic);
      if (moves) variations[tensor].strides[axis].name = "stride";
      has_symbols = has_symbols || !along.name.empty() || moves;
    }
  }
  if (!has_symbols || misses_to_skip_ > 0) variations.clear();
  misses_to_skip_ = std::max<std::int64_t>(misses_to_skip_ - 1, 0);
  return variations;
}

void Families::add(std::shared_ptr<const Family> family) {
  std::shared_ptr<const Family> oldest;  // It is destroyed after the lock is released.
  const auto lock = lock_of(this);
  families_.push_back(std::move(family));
  failures_ = 0;
  if (families_.size() <= most_families) return;
  oldest = std::move(families_.front());
  families_.erase(families_.begin());
}

void Families::note_failure() {
  const auto lock = lock_of(this);
  if (++failures_ > free_failures) misses_to_skip_ = std::int64_t{1} << std::min(failures_, most_doublings);
}

}  // namespace tensorc::runtime
