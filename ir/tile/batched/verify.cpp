#include <algorithm>

#include "ir/fail.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/tile/batched/kernel.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// A set of variables, as in `Scalar::variables`.
using Bound = std::uint64_t;

class BatchVerifier {
 public:
  explicit BatchVerifier(const Kernel& kernel) : batch_((Bound{1} << kernel.rank()) - 1) { check(kernel.body, batch_); }

 private:
  static void require(bool holds, const Scalar& subject, std::string_view fault) {
    if (!holds) bug("tile IR: {} {}", ir::to_string(subject), fault);
  }

  /// `bound`, with the variables of some ranges that may use only the `counters`.
  static Bound with(Bound bound, std::span<const Range> ranges, Bound counters) {
    for (const auto& [id, begin, end] : ranges) {
      require((bound >> id & 1U) == 0, index_value(Index::axis(id, 2)), "is bound twice");
      for (const Scalar& limit : {index_value(begin), index_value(end)})
        require((limit.variables() & ~counters) == 0, limit, "limits a range, and is not made of loops' counters");
      bound |= Bound{1} << id;
    }
    return bound;
  }

  void check(const Statements& statements, Bound bound) {
    for (const Statement& statement : statements) {
      const auto* loop = std::get_if<Loop>(&statement);
      if (loop == nullptr) {
        check(std::get<Map>(statement), bound);
        continue;
      }
      check(loop->body, with(bound, {&loop->range, 1}, bound & ~batch_));
      if (!loop->condition) continue;
      check(*loop->condition, 0);
      require(loop->condition->dtype() == DType::boolean && loop->condition->op() == Op::load &&
                  is_tile(loop->condition->tensor()),
              *loop->condition, "cannot be a loop's condition");
    }
  }

  void check(const Scalar& value, Bound bound) const {
    require((value.variables() & ~bound) == 0, value, "uses a variable that is not bound");
    for (const Definition& tensor : tensors_in(value))
      require(!is_tile(tensor) || written_.contains(tensor), value, "reads a tile before it is written");
  }

  void check(const Map& map, Bound outside) {
    if (map.assignments.empty()) bug("tile IR: a map assigns nothing");
    const Scalar& subject = map.assignments.front().place;
    require(!touches_memory(map) || (outside == batch_ && map.folds.empty() && !map.choice), subject,
            "touches memory in a loop, or beside a fold or a choice");
    require(map.folds.empty() == map.along.empty(), subject, "has folds or their ranges, but not both");

    const Bound counters = outside & ~batch_;
    Bound bound = with(outside, map.over, counters);
    if (const auto& choice = map.choice) {
      check(choice->value, outside);
      require(choice->value.dtype() == DType::i32, choice->value, "is chosen, and is no i32");
      bound = with(bound, {&choice->range, 1}, counters);
    }
    for (const Fold& fold : map.folds) {
      check(fold.term, with(bound, map.along, counters));
      require(fold.total.dtype() == fold.term.dtype(), fold.total, "gets a value of another type");
      require(!fold.position || (fold.combiner == Op::maximum && map.along.size() == 1), fold.total, "has no position");
    }

    std::vector<Tile> totals;
    for (const Fold& fold : map.folds)
      totals.insert(totals.end(), {fold.total.tensor(), fold.position.value_or(fold.total).tensor()});
    written_.insert(totals.begin(), totals.end());
    for (const auto& [place, value] : map.assignments) {
      check(value, bound);
      require(place.op() == Op::load && (place.variables() & ~bound) == 0, place, "is no place that can be written");
      require(place.dtype() == value.dtype(), place, "gets a value of another type");
    }
    for (const Tile& total : totals) written_.erase(total);
    for (const Assignment& assignment : map.assignments) written_.insert(assignment.place.tensor());
  }

  Bound batch_;
  NodeSet<Definition> written_;
};

}  // namespace

void verify(const Kernel& kernel) { BatchVerifier{kernel}; }

}  // namespace tensorc::ir::tile::batched
