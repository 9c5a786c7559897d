// The tile IR's form for a batch of small matrices. Each tile is a whole tensor of one item, and all items run the same
// statements, which may update their tiles in place:
//
//     for items i < 4096
//       each j < 8, k < 8: L[j, k] = A[i, j, k]
//       for j < 8
//         at once:
//           total[] = fold add[k < j](L[j, k] * L[j, k])
//           L[j, j] = sqrt(L[j, j] - total[])
//         each j + 1 <= k < 8:
//           total[] = fold add[l < j](L[k, l] * L[j, l])
//           L[k, j] = (L[k, j] - total[]) / L[j, j]
//       each j < 8, k < 8: store R[i, j, k] = where(k <= j, L[j, k], 0)
//
// Values are the tensor IR's, and their first variables are the axes of the batch. Nothing here says whether a tile is
// in registers or in memory, or how many threads or lanes share the work.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor/interpret.hpp"
#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::ir::tile::batched {

/// Values read it as they would an input. It has no axes for the batch, and its elements start undefined.
using Tile = Definition;

/// `number` tells it from the kernel's other tiles.
Tile make_tile(std::string name, int number, DType dtype, Sizes shape);
bool is_tile(const Definition& tensor);

/// Variable `id` takes the values from `begin` up to `end`. Those may use the counters of the loops around it.
struct Range {
  int id;
  Index begin;
  Index end;

  Interval bounds() const { return {begin.bounds().lo, end.bounds().hi - 1}; }
  Index variable() const { return Index::variable(id, bounds()); }
  bool is_constant() const { return begin.is_constant() && end.is_constant(); }
  /// The most values that it takes.
  std::int64_t longest() const { return std::max<std::int64_t>((end - begin).bounds().hi, 0); }
};

struct Assignment {
  Scalar place;  ///< A load of a tile, or of a tensor in memory.
  Scalar value;
};

/// A sum of products is a dot, whose steps may be fused.
struct Fold {
  Scalar total;  ///< How assignments read the result: the load of a tile with no axes, which only this statement has.
  Op combiner;
  Scalar term;  ///< It reads no memory.
  /// Likewise, the i32 at which a maximum along one range is first reached. If a term is NaN, it is any in the range.
  std::optional<Scalar> position{};
};

/// A variable whose value comes from the data, as the row of a pivot does.
struct Choice {
  Range range;
  Scalar value;  ///< An i32 in the range, which is the same at all points of the statement.
};

/// At each point of `over` it takes the folds, computes all values, and then assigns them. The points may go in any
/// order, so none reads or writes what another one writes.
struct Map {
  std::vector<Range> over{};
  std::vector<Assignment> assignments{};
  std::vector<Range> along{};  ///< Of all its folds.
  std::vector<Fold> folds{};
  std::optional<Choice> choice{};
  /// If set, it fills a tile at its own axes from other tiles, and nothing outside this zone has any effect.
  std::optional<Zone> demand{};
  bool contracts = false;  ///< Whether a product that is added to something need not be rounded first.
};

struct Loop;
using Statement = std::variant<Map, Loop>;
using Statements = std::vector<Statement>;

struct Loop {
  Range range;
  Statements body;
  /// If set, the load of a bool tile with no axes. Once a pass leaves that false, further passes change nothing that
  /// has any effect, so the loop may end. Items that share a vector or a block go on until all of them are done.
  std::optional<Scalar> condition{};
};

struct Kernel {
  Sizes batch;
  Statements body{};

  int rank() const { return static_cast<int>(batch.size()); }
};

/// Visits the maps in order. `is_in_loop` says whether a loop among the statements holds it.
void for_each_map(std::span<const Statement> statements, const std::function<void(const Map&, bool is_in_loop)>& visit);

/// All that a map computes.
std::vector<Scalar> values_of(const Map& map);
/// Its loads and gathers, but for those of its own folds.
std::vector<Scalar> reads_of(const Map& map);
/// Whether it loads from memory or stores there. Only a map outside all loops may, whose ranges are constant.
bool touches_memory(const Map& map);

/// The tensors that a kernel loads and those that it stores, in order of first use.
std::vector<Definition> operands_of(const Kernel& kernel);
std::vector<Definition> results_of(const Kernel& kernel);

/// Leaves out the assignments to tiles that no store depends on.
Kernel without_dead_code(Kernel kernel);

std::string to_string(const Kernel& kernel);

/// Throws an internal error unless each tile is written before it is read, each variable is bound where it is used, and
/// each statement has the types and the form that its place allows.
void verify(const Kernel& kernel);

/// The reference for what a kernel means. It rounds at each assignment, and throws an internal error if the points of a
/// map depend on each other. The views are for `operands_of` and `results_of`.
void interpret(const Kernel& kernel, std::span<const HostView> operands, std::span<const HostView> results);

}  // namespace tensorc::ir::tile::batched
