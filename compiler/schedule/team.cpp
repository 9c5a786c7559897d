#include "compiler/schedule/team.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tensorc::compiler {

using ir::Index;
using ir::loop::subgroup_size;

namespace {

Carried combine_all(const Monoid& monoid, std::span<const Carried> parts) {
  Carried value = parts.front();
  for (const Carried& part : parts.subspan(1)) value = monoid.combine(value, part);
  return value;
}

}  // namespace

Team::Team(ir::loop::Builder& builder, Indexer& indexer, const Schedule& schedule, const Grid& grid,
           const Target& target)
    : builder_(builder),
      indexer_(indexer),
      thread_(grid.thread),
      member_(grid.member),
      threads_(schedule.threads),
      size_(schedule.team),
      stride_(schedule.along_rows ? 1 : schedule.threads / schedule.team),
      subgroup_(target.has_subgroups ? subgroup_size : 1),
      fan_in_(target.has_subgroups ? subgroup_size : 8),
      is_small_(schedule.is_small) {}

Carried Team::from_thread(const Carried& value, Ref thread) {
  return map_parts(value, [&](Ref part) { return builder_.exchange(part, thread); });
}

std::vector<Element> Team::collect(const Element& value, const Index& first, int stride, int count) {
  const int lanes = value.real.lanes();
  const DType type = value.real.element() == DType::boolean ? DType::u8 : value.real.element();
  const auto access = [&](int buffer, const Index& thread) {
    return ir::loop::Access{buffer, indexer_.evaluate(thread * lanes).id, ir::loop::no_value,
                            std::min(lanes * size_of(type), 16)};
  };

  // One buffer serves all exchanges of its type: shared memory is scarce, and the second barrier frees it.
  std::vector<Element> collected(count);
  for (Ref Element::* part : {&Element::real, &Element::imag}) {
    if (!(value.*part)) continue;
    const auto [found, is_new] = buffers_.try_emplace({type, lanes});
    if (is_new) {
      found->second = builder_.add_buffer({fmt::format("team{}", buffers_.size() - 1), type,
                                           ir::loop::Buffer::Space::shared, std::int64_t{threads_} * lanes});
    }
    builder_.store(access(found->second, thread_), cast(value.*part, type));
    builder_.barrier();
    for (int n = 0; n < count; ++n) {
      const Ref loaded = builder_.load(access(found->second, first + std::int64_t{n} * stride), lanes);
      collected[n].*part = cast(loaded, value.real.element());
    }
    builder_.barrier();
  }
  return collected;
}

std::vector<Carried> Team::collect(const Carried& value, const Index& first, int stride, int count) {
  std::vector<Carried> collected(count);
  for (const Element& component : value) {
    const std::vector<Element> each = collect(component, first, stride, count);
    for (int n = 0; n < count; ++n) collected[n].push_back(each[n]);
  }
  return collected;
}

Carried Team::combine_in_subgroup(const Monoid& monoid, Carried value, int span) {
  for (int distance = stride_; distance < span; distance *= 2) {
    const Ref own = indexer_.evaluate(floor_mod(thread_, subgroup_size));
    value = monoid.combine(value, from_thread(value, own ^ own.like(std::int64_t{distance})));
  }
  return value;
}

Carried Team::combine(const Monoid& monoid, Carried value) {
  const int span = stride_ * size_;
  int distance = std::max(stride_, std::min(span, subgroup_));
  value = combine_in_subgroup(monoid, value, distance);
  // The members in a subgroup now agree, so they share out the other subgroups' values and exchange once more.
  if (const int subgroups = span / distance; is_small_ && subgroup_ > stride_ && subgroups > 2) {
    const int sharing = std::min(subgroups, subgroup_ / stride_);
    const Index lane = floor_mod(thread_, subgroup_size);
    const Index first =
        floor_div(thread_, span) * span + floor_mod(floor_div(lane, stride_), sharing) * subgroup_size + lane;
    value = combine_all(monoid, collect(value, first, sharing * subgroup_size, subgroups / sharing));
    return combine_in_subgroup(monoid, value, stride_ * sharing);
  }
  while (distance < span) {
    const int reach = std::min(distance * fan_in_, span);
    const Index first = floor_div(thread_, reach) * reach + floor_mod(thread_, distance);
    value = combine_all(monoid, collect(value, first, distance, reach / distance));
    distance = reach;
  }
  return value;
}

Team::Prefixes Team::scan(const Monoid& monoid, Carried own, int lanes) {
  Carried last = lanes > 1 ? map_parts(own, [&](Ref part) { return slice(part, lanes - 1, 1); }) : own;
  const Carried identity = monoid.identity_like(last);
  // Each round joins runs of members into longer ones, and leaves every member with the last total of its run.
  int run = 1;
  for (; run < std::min(size_, subgroup_); run *= 2) {
    const Ref place = indexer_.evaluate(floor_mod(thread_, subgroup_size));
    const Carried other = from_thread(last, place ^ place.like(std::int64_t{run}));
    const Ref is_later = indexer_.test(floor_mod(thread_, 2 * run) - run);
    own = monoid.combine(select(is_later, other, identity), own);
    if (monoid.commutes) {
      last = monoid.combine(last, other);
    } else {
      const Carried first = select(is_later, other, last);
      last = monoid.combine(first, select(is_later, last, other));
    }
  }
  while (run < size_) {
    const int reach = std::min(run * fan_in_, size_);
    const std::vector<Carried> lasts = collect(last, floor_div(thread_, reach) * reach, run, reach / run);
    Carried earlier = identity;
    last = identity;
    for (int n = 0; n < std::ssize(lasts); ++n) {
      earlier = select(indexer_.test(floor_mod(member_, reach) - std::int64_t{n} * run), last, earlier);
      last = monoid.combine(last, lasts[n]);
    }
    own = monoid.combine(earlier, own);
    run = reach;
  }
  return {own, last};
}

}  // namespace tensorc::compiler
