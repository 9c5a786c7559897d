#include "ir/fail.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/tile/kernel.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::tile {
namespace {

class TileVerifier {
 public:
  explicit TileVerifier(const Kernel& kernel) : sweeps_items_(kernel.sweeps_items()) {}

  void check(const Statements& statements, bool in_sweep) {
    const NodeSet<Scalar> outside = written_;
    bool is_past_products = false;
    for (const Statement& statement : statements) {
      const Scalar& target = target_of(statement);
      for (const Scalar& source : sources_of(statement)) {
        require(in_sweep || sweeps_items_ || !source.uses(column), target, "uses the column outside the sweep");
        for (const Scalar& node : nodes_of(source))
          require(!is_tile(node) || written_.contains(node), node, "is read before it is written");
      }
      const bool is_to_memory = std::holds_alternative<Store>(statement) || std::holds_alternative<RowSum>(statement);
      require(is_tile(target) != is_to_memory, target, "cannot be written in this way");
      std::visit([&](const auto& node) { check(node, in_sweep); }, statement);
      const auto* dot = std::get_if<Dot>(&statement);
      const bool makes_columns = dot != nullptr && !dot->sums_columns();
      require(!makes_columns || !is_past_products, target, "is not among the first of the sweep");
      is_past_products = !makes_columns;
      written_.insert(target);
    }
    // The sweep may have no steps.
    if (in_sweep) written_ = outside;
  }

 private:
  static void require(bool holds, const Scalar& subject, std::string_view fault) {
    if (!holds) bug("tile IR: {} {}", ir::to_string(subject), fault);
  }

  static void check_elementwise(const Scalar& target, const Scalar& value) {
    require(target.dtype() == value.dtype(), target, "gets a value of another type");
    for (const int variable : {column, inner})
      require(target.uses(variable) || !value.uses(variable), target, "lacks a variable of its value");
  }

  static void check(const Map& map, bool /*in_sweep*/) { check_elementwise(map.tile, map.value); }

  void check(const Store& store, bool in_sweep) const {
    require((in_sweep != sweeps_items_) == store.place.uses(column), store.place,
            "must use the column just where a block has a tile of it");
    require(!in_sweep || !store.place.uses(part), store.place, "uses the part during the sweep");
    check_elementwise(store.place, store.value);
  }

  static void check(const Fold& fold, bool in_sweep) {
    require(in_sweep && !fold.tile.uses(column) && !fold.tile.uses(inner) && !fold.value.uses(inner), fold.tile,
            "is no fold of a row over its columns");
    require(fold.tile.dtype() == fold.value.dtype(), fold.tile, "gets a value of another type");
  }

  static void check(const RowSum& sum, bool in_sweep) {
    require(in_sweep && is_tile(sum.left) && sum.left.uses(column) && !reads_tiles(sum.right) &&
                !sum.right.uses(column) && !sum.place.uses(row),
            sum.place, "is no product that sums over the rows");
    require(sum.left.dtype() == sum.place.dtype() && sum.right.dtype() == sum.place.dtype(), sum.place,
            "gets a value of another type");
  }

  static void check(const Dot& dot, bool in_sweep) {
    const bool sums_columns = dot.sums_columns();
    const bool has_left = sums_columns
                              ? is_tile(dot.left) && dot.left.uses(column) && dot.tile.uses(inner) && !dot.terms
                              : !reads_tiles(dot.left) && dot.left.uses(inner) && !dot.left.uses(column) && !dot.scale;
    require(in_sweep && has_left && !reads_tiles(dot.right) && !dot.right.uses(row), dot.tile,
            "is no product of two matrices");
    require(dot.tile.dtype() == compute_type(dot.factors) && dot.left.dtype() == dot.tile.dtype(), dot.tile,
            "is not in the type that its factors are computed in");
  }

  bool sweeps_items_;
  NodeSet<Scalar> written_;
};

}  // namespace

void verify(const Kernel& kernel) {
  TileVerifier verifier(kernel);
  verifier.check(kernel.before, false);
  verifier.check(kernel.sweep, true);
  verifier.check(kernel.after, false);
}

}  // namespace tensorc::ir::tile
