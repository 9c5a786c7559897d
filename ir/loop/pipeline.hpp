// The statements of a kernel whose threads have different jobs: producers fill shared memory, while groups of consumers
// multiply what has arrived. All threads of a subgroup take each of these statements together.
//
// They meet at phase barriers (see `Buffer::arrivals`), which an `Access` names. A phase ends when its barrier has had
// all its arrivals, and the copies of boxes that hold it have finished. The next phase then starts. What a thread did
// before it arrived comes before what another does once it has awaited that phase.
//
// Factors lie in panels, whose lines have 32, 64 or 128 bytes. They are swizzled: within each 128 bytes, the 1, 2 or 3
// bits that number a line's pieces of 16 bytes are flipped by the bits of the address from bit 7 up.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "ir/loop/access.hpp"

namespace tensorc::ir::loop {

/// Each thread whose mask holds arrives once, after all that its subgroup has read.
struct Arrive {
  Access barrier;
};

/// Waits until the number of the phase under way differs from `parity`, an i32, in its last bit. The first has number
/// 0.
struct AwaitPhase {
  Access barrier;
  ValueId parity;
};

/// One more arrival for each thread, which comes when the `AsyncCopy`s that it has started have finished.
struct ArriveAfterCopies {
  Access barrier;
};

/// A strided view of an argument, which a launch hands to the kernel as one more parameter, after the sizes. Its
/// numbers are i64 constants or sizes, in elements. Axis 0 has stride 1, and the others are multiples of 16 bytes.
struct TensorMap {
  BufferId buffer;
  ValueId offset;
  std::vector<ValueId> extents;
  std::vector<ValueId> strides;  ///< From axis 1 on.
  int line;  ///< A box has so many elements along axis 0, so many `lines` along axis 1, and no more.
  int lines;
};

/// A box is a panel, or else a single line, which has no swizzle.
constexpr bool is_panel_line(int bytes) { return bytes == 32 || bytes == 64 || bytes == 128; }
constexpr bool is_box(int line, int lines, int element_bytes) {
  return line <= 256 && lines <= 256 &&
         (lines > 1 ? is_panel_line(line * element_bytes) : line * element_bytes % 16 == 0);
}
constexpr int box_alignment(int line_bytes, int lines) { return lines > 1 ? 8 * line_bytes : 128; }

/// Each thread whose barrier's mask holds starts to copy a box into a panel, with zeros for what lies outside the map.
/// The copy holds the phase, and the thread must then arrive.
struct BoxCopy {
  int map;                      ///< In `Kernel::tensor_maps`.
  std::vector<ValueId> corner;  ///< An i32 for each axis.
  Access to;
  Access barrier;
};

/// Lets the products after it see the stores and `AsyncCopy`s that this thread has awaited. A `BoxCopy` needs none.
struct ProxyFence {};

/// 16 terms of a factor of f16 or bf16 in shared memory, from where its first element would be without the swizzle.
struct PanelOperand {
  Access start;
  int line_bytes;
  /// If not 0, lines run across the sum, and the panels for further rows or columns are this many bytes apart.
  int panel_bytes = 0;
};

/// A product of 64 x 16 and 16 x n, by the threads of a group. Each of its subgroups has 16 rows, and for each 8
/// columns the four lanes of `Opcode::matrix_f16`.
struct GroupProduct {
  std::vector<VariableId> sums;  ///< Their lanes of f32, end to end, are those n / 2.
  /// In registers it is the four words of `Opcode::matrix_f16`, end to end.
  std::variant<PanelOperand, std::vector<VariableId>> left;
  PanelOperand right;
  bool adds;  ///< To what the sums hold.
};

/// Starts a batch of products. Only other products may touch their variables, and nothing may write their factors,
/// until `WaitProducts` has given them back.
struct StartProducts {
  std::vector<GroupProduct> products;
};

/// Waits for all of this group's batches but the newest `pending_batches`, and gives back some of their variables.
struct WaitProducts {
  int pending_batches;
  std::vector<VariableId> variables;
};

/// A group gives up registers until each thread has `count`, or waits until others have given up enough for that.
struct SetRegisters {
  int count;
  bool grows;
};

/// Those that each thread starts with: an even share of a processor's, rounded down to eights.
constexpr int starting_registers(int threads) { return 65536 / threads / 8 * 8; }

using PipelineStatement =
    std::variant<Arrive, AwaitPhase, ArriveAfterCopies, BoxCopy, ProxyFence, StartProducts, WaitProducts, SetRegisters>;

/// All that a statement or a map names, for the passes that only count or renumber it.
struct References {
  std::vector<ValueId*> values{};
  std::vector<Access*> accesses{};
  std::vector<std::vector<VariableId>*> variables{};
};

References references_of(PipelineStatement& statement);
References references_of(TensorMap& map);
/// The values among those, with the offsets and masks of the accesses.
std::vector<ValueId*> values_in(const References& references);

/// Where the swizzle of lines this long puts a byte.
constexpr std::int64_t swizzled(std::int64_t address, int line_bytes) {
  return address ^ (address >> 7 & (line_bytes / 16 - 1)) << 4;
}

}  // namespace tensorc::ir::loop
