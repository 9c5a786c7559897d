#include "ir/facts.hpp"

#include <algorithm>

namespace tensorc::ir {

void Facts::assume(const Index& index) {
  if (proves(-index - 1)) {
    zone_ = Zone::nothing(zone_.extents());
  } else if (!proves(index) && !zone_.constrain(index)) {
    others_.push_back(index);
  }
  // A narrower zone may leave no room for an earlier fact.
  const auto fails = [&](const Index& fact) { return surely(zone_.bounds(fact).hi < 0); };
  if (!impossible() && std::ranges::any_of(others_, fails)) zone_ = Zone::nothing(zone_.extents());
}

bool Facts::proves(const Index& index) const {
  if (impossible() || surely(zone_.bounds(index).lo >= 0)) return true;
  // If f >= 0 is a fact, so is any multiple of it, and index - m * f >= 0 is proof enough.
  return std::ranges::any_of(others_, [&](const Index& fact) {
    return std::ranges::any_of(index.terms(), [&](const Index::Term& term) {
      const auto match = std::ranges::find(fact.terms(), term.atom->digest, [](auto& t) { return t.atom->digest; });
      if (match == fact.terms().end()) return false;
      const std::int64_t multiple = typical(term.coefficient) / typical(match->coefficient);
      return multiple > 0 && surely(zone_.bounds(index - fact * multiple).lo >= 0);
    });
  });
}

std::optional<bool> Facts::decide(const Index& index) const {
  if (proves(index)) return true;
  if (proves(-index - 1)) return false;
  return std::nullopt;
}

}  // namespace tensorc::ir
