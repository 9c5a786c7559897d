#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/zone.hpp"

namespace tensorc::ir {

/// What is known of index variables at some place: a zone, and the inequalities that no zone expresses.
class Facts {
 public:
  explicit Facts(Zone zone) : zone_(std::move(zone)) {}

  /// Holds every point that fits the facts.
  const Zone& zone() const { return zone_; }
  bool impossible() const { return zone_.empty(); }

  /// Adds the fact `index >= 0`.
  void assume(const Index& index);

  /// Whether `index >= 0` follows. False may also mean that no proof was found.
  bool proves(const Index& index) const;

  /// The truth of `index >= 0`, if the facts settle it.
  std::optional<bool> decide(const Index& index) const;

 private:
  Zone zone_;
  std::vector<Index> others_;
};

}  // namespace tensorc::ir
