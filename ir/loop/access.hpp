#pragma once

namespace tensorc::ir::loop {

/// Positions in `Kernel::values`, `Kernel::buffers` and `Kernel::variables`.
using ValueId = int;
using BufferId = int;
using VariableId = int;
inline constexpr ValueId no_value = -1;

/// Where a load or store goes.
struct Access {
  BufferId buffer = 0;
  /// In elements, i32 or i64, and possibly negative. A scalar is the first of consecutive lanes; a vector gives each
  /// lane its own.
  ValueId offset = no_value;
  /// A bool scalar for the whole access, a bool for each lane, or none. Memory under a false mask is not touched.
  ValueId mask = no_value;
  /// Bytes, a power of two, that divide the address of the first lane; or of each lane, if they have own offsets.
  int alignment = 1;
  /// A hint: if not 0, the memory this many bytes further on will soon be read, and hardware would not guess it.
  int prefetch = 0;
};

}  // namespace tensorc::ir::loop
