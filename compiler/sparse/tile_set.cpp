#include "compiler/sparse/tile_set.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/lower.hpp"
#include "compiler/sparse/tabled_kernel.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/overloaded.hpp"
#include "ir/size/symbols.hpp"

namespace tensorc::compiler::sparse {
namespace {

using Column = TileSet::Column;
using Tiles = std::vector<std::int64_t>;

std::int64_t power_above(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 2))));
}

/// The quantities of some tiles as sizes, with the first tile as their example.
class TileSymbols {
 public:
  /// With a `widest_unit`, they are fitted to the tiles.
  TileSymbols(const std::vector<TileSet::Values>& quantities, const Tiles& tiles,
              std::optional<std::int64_t> widest_unit)
      : tiles_(tiles) {
    std::vector<Multiple> multiples;
    for (const TileSet::Values& values : quantities) {
      multiples.push_back(std::visit(
          Overloaded{[](std::int64_t constant) { return Multiple{constant}; },
                     [&](const Column& column) { return widest_unit ? fitted(column, *widest_unit) : general(column); },
                     [&](const TileSet::Lookup&) { return unknown(); }},
          values));
    }
    table_->end_trace();
    for (const auto& [symbol, unit] : multiples) sizes_.push_back(symbol * unit);
  }

  const Sizes& sizes() const { return sizes_; }

  ir::Symbols::Valuation values_in(std::int64_t tile, std::int64_t lookups = unknown_example) {
    for (std::size_t n = 0; n < symbols_.size(); ++n)
      values_[n] = symbols_[n].column != nullptr ? (*symbols_[n].column)[tile] / symbols_[n].unit : lookups;
    return {*table_, values_};
  }

  /// Divides `size` by the symbol of a lookup, leaves the remainder in it, and returns the quotient.
  Size take_multiple(Size& size, const Size& lookup) {
    if (!size.is_symbolic()) return 0;
    const auto [quotient, remainder] = size.form()->polynomial.divided_by(lookup.form()->polynomial);
    size = table_->size_of(remainder);
    return table_->size_of(quotient);
  }

 private:
  static constexpr std::int64_t unknown_example = 1 << 20;
  static constexpr std::int64_t most_unknown = std::int64_t{1} << 47;

  struct Symbol {
    const Column* column;
    std::int64_t unit;
    Size size;
  };

  struct Multiple {
    Size symbol;
    std::int64_t unit = 1;
  };

  Multiple general(const Column& column) {
    constexpr std::int64_t usual_bound = 1 << 20;
    const ir::Bounds bounds{0, std::max(power_above(std::ranges::max(column)), usual_bound)};
    if (std::ranges::min(column) < 0) return fitted(column, 1);
    return {add(&column, 1, {"tile", column[tiles_.front()], Indexer::largest_fixed, bounds})};
  }

  /// What is the same for all tiles is a constant, and equal columns share a symbol, which counts in the largest unit
  /// that divides all its values. Its range is rounded, so that similar patterns get the same kernel.
  Multiple fitted(const Column& column, std::int64_t unit) {
    const std::int64_t example = column[tiles_.front()];
    std::int64_t least = example;
    std::int64_t most = example;
    double sum = 0;
    for (const std::int64_t tile : tiles_) {
      least = std::min(least, column[tile]);
      most = std::max(most, column[tile]);
      unit = std::gcd(unit, column[tile]);
      sum += static_cast<double>(column[tile]);
    }
    if (least == most) return {example, 1};
    for (const Symbol& known : symbols_) {
      const auto agrees = [&](std::int64_t tile) { return (*known.column)[tile] == column[tile]; };
      if (known.column != nullptr && std::ranges::all_of(tiles_, agrees)) return {known.size, known.unit};
    }
    const ir::Bounds bounds{least < 0 ? -power_above(-least / unit) : std::min<std::int64_t>(least / unit, 2),
                            most == 1 ? 1 : power_above(most / unit)};
    const auto mean = static_cast<std::int64_t>(sum / static_cast<double>(tiles_.size())) / unit;
    return {add(&column, unit, {"tile", example / unit, std::min(power_above(mean), bounds.most), bounds}), unit};
  }

  Multiple unknown() { return {add(nullptr, 1, {"lookup", unknown_example, unknown_example, {2, most_unknown}})}; }

  Size add(const Column* column, std::int64_t unit, const ir::Symbols::Symbol& symbol) {
    values_.push_back(symbol.example);
    return symbols_.emplace_back(column, unit, table_->add(symbol)).size;
  }

  const Tiles& tiles_;
  std::shared_ptr<ir::Symbols> table_ = std::make_shared<ir::Symbols>(false);
  std::vector<Symbol> symbols_;
  std::vector<std::int64_t> values_;
  Sizes sizes_;
};

/// On a GPU, each of many small tiles gets few threads.
Target for_tiles(Target target, const Nest& nest) {
  constexpr std::int64_t fewest_threads = 2 * ir::loop::subgroup_size;  // A schedule may take half.
  constexpr std::int64_t points_per_thread = 4;
  if (!target.is_gpu() || nest.copies < target.processors) return target;
  const bool is_reduction = nest.value.op() == ir::Op::load && !nest.stored.contains(nest.value.tensor());
  const std::int64_t points = typical(ir::element_count(is_reduction ? nest.value.tensor().domain() : nest.shape));
  const std::int64_t threads = std::max(power_above(points / points_per_thread), fewest_threads);
  target.most_threads = static_cast<int>(std::min<std::int64_t>(threads, target.most_threads));
  return target;
}

}  // namespace

Quantity TileSet::add(Values values) {
  quantities_.push_back(std::move(values));
  return static_cast<Quantity>(quantities_.size()) - 1;
}

void TileSet::launch(Draft& draft, const std::function<Nest(const Sizes&)>& nest_for,
                     const std::vector<Slot>& arguments, const Step& step) const {
  constexpr std::int64_t widest_vector = 16;
  Tiles waiting(count_);
  std::iota(waiting.begin(), waiting.end(), 0);
  while (!waiting.empty()) {
    const Tiles tiles = std::exchange(waiting, {});
    TileSymbols symbols(quantities_, tiles,
                        fits_kernel_ ? std::optional(draft.target().is_gpu() ? widest_vector : 1) : std::nullopt);
    Nest nest = nest_for(symbols.sizes());
    if (fits_kernel_) nest.copies = std::ssize(tiles);
    TabledKernel tabled(static_cast<int>(nest.arguments.size()));
    nest.arguments.resize(nest.arguments.size() + own_arguments, {DType::i64, size_of(DType::i64), {0, 0}});
    const auto [code, blocks] = lower(nest, for_tiles(draft.target(), nest));

    const auto parameter_for = [&](Size size) {
      TabledKernel::Parameter parameter;
      for (std::size_t n = 0; n < quantities_.size(); ++n) {
        const auto* lookup = std::get_if<Lookup>(&quantities_[n]);
        const Size factor = lookup != nullptr ? symbols.take_multiple(size, symbols.sizes()[n]) : 0;
        if (!is_zero(factor))
          parameter.lookups.push_back({factor, lookup->argument, symbols.sizes()[lookup->start], lookup->word});
      }
      parameter.known = size;
      return parameter;
    };
    ir::loop::SizedKernel kernel = tabled.rewrite(code, parameter_for);

    for (const Size& word : tabled.words()) {
      if (symbols.values_in(tiles.front(), 0)(word) != word.example())
        bug("a tile's parameter is not linear in its lookups");
    }

    std::vector<std::int64_t> rows;
    std::vector<std::int64_t> places;
    std::int64_t taken = 0;
    for (const std::int64_t tile : tiles) {
      ir::Symbols::Valuation values = symbols.values_in(tile);
      if (!values.passes_guards()) {
        waiting.push_back(tile);
        continue;
      }
      for (const Size& word : tabled.words()) rows.push_back(values(word));
      const std::int64_t own_blocks = values(blocks);
      if (std::ssize(places) + own_blocks >= most_rows) refuse_rows();
      for (std::int64_t block = 0; block < own_blocks; ++block) places.push_back(TabledKernel::place_of(taken, block));
      ++taken;
    }
    if (taken == 0) bug("a tile fails the guards of its own kernel");

    std::vector<Slot> all = arguments;
    all.insert(all.end(), {draft.add_table(places), draft.add_table(rows)});
    Step own = step;
    own.flops = step.flops * static_cast<double>(taken) / static_cast<double>(count_);
    own.bytes = step.bytes * static_cast<double>(taken) / static_cast<double>(count_);
    draft.launch(std::move(kernel), std::ssize(places), all, std::move(own));
  }
}

}  // namespace tensorc::compiler::sparse
