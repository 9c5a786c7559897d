#pragma once

#include <vector>

#include "ir/loop/kernel.hpp"

namespace tensorc::compiler::c {

/// How one value is used, and so how it can be printed.
struct ValueUsage {
  /// Whether a store or the flow of control depends on it.
  bool live = false;
  /// Whether its expression can stand where it is used, with the same meaning and no more work.
  bool inlinable = false;
  /// Whether it comes from memory, an i64 or a bool's value, or goes into a stored value, other than by a test of
  /// 32-bit positions. Any other integer is index arithmetic, which the schedule keeps from overflowing.
  bool is_data = false;
  /// Of a loop's counter: the fixed amount by which it grows, if there is one.
  ir::loop::ValueId step = ir::loop::no_value;
};

struct Usage {
  std::vector<ValueUsage> values;
  std::vector<bool> live_variables;
};

/// An access whose offset is a value plus a constant, as one without the constant. Inline assembly has to be given the
/// two apart, since a compiler would keep each such sum in a register.
struct DisplacedAccess {
  ir::loop::Access access;
  std::int64_t displacement = 0;
};

DisplacedAccess split_displacement(const ir::loop::Kernel& kernel, ir::loop::Access access);

/// `kernel` must come from `split_lanes`.
Usage analyze_usage(const ir::loop::Kernel& kernel);

}  // namespace tensorc::compiler::c
