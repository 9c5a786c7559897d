#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/schedule/memory.hpp"
#include "compiler/schedule/tile.hpp"

namespace tensorc::compiler {

/// Computes expressions on a tile, with no control flow: both sides of a select are computed, and each load is masked
/// to the lanes that choose it.
class Evaluator {
 public:
  /// Gives what a load or gather reads of a tensor that is not stored, at these points of that tensor.
  using Reducer = std::function<std::vector<Element>(const ir::Scalar& read, const Tile&)>;

  Evaluator(ir::loop::Builder& builder, Indexer& indexer, const Memory& memory,
            const ir::NodeMap<ir::Definition, View>& stored)
      : builder_(builder), indexer_(indexer), memory_(memory), stored_(stored) {}

  /// Whether an exponential in f32 may round its argument once more, and give 0 for what is subnormal.
  void allow_rough_exponentials(bool is_allowed) { is_rough_ = is_allowed; }

  /// Whether values in f32 end up in f16 or bf16, on a target with tensor cores, which has quick functions for that.
  void allow_half_precision(bool is_allowed) { is_for_halves_ = is_allowed; }

  /// Whether the target narrows a pair of floats to bf16 sooner than it does one.
  void round_in_pairs(bool does) { rounds_in_pairs_ = does; }

  /// Lets CUDA's quick instructions compute these nodes. Returns those that they might before.
  ir::NodeSet<ir::Scalar> approximate(ir::NodeSet<ir::Scalar> nodes) {
    return std::exchange(approximable_, std::move(nodes));
  }

  Memory& memory() { return memory_; }

  /// One element for each point.
  std::vector<Element> evaluate(const ir::Scalar& value, const Tile& tile, const Reducer& reduce);

  /// One tuple for each point, where `body` is that of a definition that carries one.
  std::vector<std::vector<Element>> evaluate_tuple(const ir::Scalar& body, const Tile& tile, const Reducer& reduce);

  /// Puts each point's element at that point of `view`.
  void store(const View& view, const Tile& tile, std::span<const Element> elements, bool streaming = false);

  /// Likewise, but where a load or gather would read. The lanes of a point must agree on what a gather computes.
  void store(const ir::Scalar& place, const Tile& tile, std::span<const Element> elements);

  /// The one access that gives the `lanes` of a value at a point, if it is a read and `Memory::whole_vector` allows.
  std::optional<ir::loop::Access> whole_vector(const ir::Scalar& value, const Point& point, int lanes);

  /// Masks off the lanes where a condition on what is in memory does not hold.
  void restrict(Tile& tile, const ir::Scalar& condition);

 private:
  using Values = ir::NodeMap<ir::Scalar, std::vector<Element>>;

  Values values_of(const ir::Scalar& value, const Tile& tile, const Reducer& reduce);
  Element compute(const ir::Scalar& node, const Point& point, std::size_t n, const Values& values);
  Tile points_gathered(const ir::Scalar& gather, const Tile& tile, const Values& values);
  std::vector<Element> read(const ir::Scalar& node, const Tile& tile, const Values& values);
  /// A load under a guard that chooses always the same lanes, as where tensors are interleaved. Otherwise nothing.
  std::vector<Element> read_interleaved(const ir::Scalar& node, const ir::Scalar& guard, const Tile& tile);
  /// The places that a read reaches on a tile. One whose lanes disagree on what is computed has its `offsets` instead.
  struct Reached {
    Place place;
    Ref offsets{};
  };
  std::vector<Reached> reached_by(const ir::Scalar& read, const Tile& tile, const Values& values);
  Values subscripts_of(const ir::Scalar& read, const Tile& tile);
  std::vector<Element> gather(const ir::Scalar& node, const Tile& tile, const Values& values);

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  Memory memory_;
  const ir::NodeMap<ir::Definition, View>& stored_;
  ir::NodeSet<ir::Scalar> approximable_;
  bool is_rough_ = false;
  bool is_for_halves_ = false;
  bool rounds_in_pairs_ = false;
};

/// The points of the loaded tensor that a load reads on a tile.
Tile points_read(const ir::Scalar& load, const Tile& tile);

}  // namespace tensorc::compiler
