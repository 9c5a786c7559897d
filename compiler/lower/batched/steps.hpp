#pragma once

// The loops that one thread runs in a kernel over a batch, and the folds that it takes in them.

#include <functional>
#include <vector>

#include "compiler/lower/batched/storage.hpp"
#include "compiler/schedule/evaluator.hpp"

namespace tensorc::compiler {

class CountedLoops {
 public:
  using Body = std::function<void(const ir::Index& counter)>;

  CountedLoops(ir::loop::Builder& builder, Indexer& indexer, int lanes)
      : builder_(builder), indexer_(indexer), lanes_(lanes) {}

  ir::loop::Builder& builder() const { return builder_; }
  Indexer& indexer() const { return indexer_; }
  Ref number(const ir::Index& index) const { return indexer_.evaluate(index); }

  /// A loop whose counter is known to stay in `range`. A single pass is no loop.
  void run(const ir::Index& begin, const ir::Index& end, int step, const ir::Interval& range, const Body& body) const;
  /// One whose body changes `state`. That returns the counter's next value.
  void carry(std::vector<Element>& state, Ref begin, Ref end, const ir::Interval& range,
             const std::function<Ref(Ref, const ir::Index&)>& body) const;

 private:
  ir::loop::Builder& builder_;
  Indexer& indexer_;
  int lanes_;
};

struct FoldRequest {
  const batched::Map& map;
  int batch_rank;
  std::int64_t run;  ///< The terms to take at once, where the range is aligned to that.
  bool is_unrolled;
};

/// The totals and the positions of a map's folds, by their loads, at each point of a square.
ir::NodeMap<ir::Scalar, std::vector<Element>> take_folds(const FoldRequest& request, const Tile& square,
                                                         const CountedLoops& loops, Evaluator& evaluator,
                                                         const Evaluator::Reducer& read_tiles);

}  // namespace tensorc::compiler
