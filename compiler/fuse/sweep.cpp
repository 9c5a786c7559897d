#include "compiler/fuse/sweep.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/separate.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

constexpr double infinite = std::numeric_limits<double>::infinity();
/// Up to this length, the roundings of a sum's steps come to a few units in the last place.
constexpr std::int64_t longest_plain_sum = 512;
/// The sums of a product are plain, here as in a library, so beside one there is less to gain.
constexpr std::int64_t longest_plain_sum_beside_product = 8192;

/// Takes a constant factor out of a term, unless that would move its range much, and returns it.
double take_scale(Scalar& term) {
  constexpr double most_moved = 1 << 16;
  double scale = 1;
  while (const std::optional<ConstantMultiple> multiple = as_multiple(term)) {
    const double size = std::abs(scale * multiple->factor);
    if (size > most_moved || size * most_moved < 1) break;
    scale *= multiple->factor;
    term = unrounded(multiple->rest);
  }
  return scale;
}

/// Whether they are known to hold together somewhere in each row: at one of its ends, or on a diagonal.
bool hold_in_every_row(const Literals& literals, const tile::Extents& extents) {
  const Size spare = extents.columns - extents.rows;
  std::vector<ir::Index> columns{0, extents.columns - 1};
  if (surely(spare >= 0)) columns.insert(columns.end(), {extents.row(), extents.row() + spare});
  const ir::Facts facts((ir::Zone(extents.domain(1))));
  return std::ranges::any_of(columns, [&](const ir::Index& column) {
    return std::ranges::all_of(literals, [&](const tile::Literal& literal) {
      return std::ranges::none_of(ir::nodes_of(literal.condition), ir::is_read) &&
             is_true(
                 simplify(ir::substitute(literal.holds(), std::array{extents.item(), extents.row(), column}), facts));
    });
  });
}

}  // namespace

tile::Tile SweepBuilder::new_tile(std::string_view name, DType dtype, const std::optional<ir::Index>& across) {
  return expander_->tiles().make(name, dtype, across);
}

tile::Tile SweepBuilder::mapped(std::string_view name, const Scalar& value, tile::Statements& statements) {
  if (const auto known = maps_.find(value); known != maps_.end()) return known->second;
  const bool is_pass = &statements == &first_pass_ || &statements == &second_pass_;
  const tile::Tile made = new_tile(name, value.dtype(), is_pass ? std::optional(extents_.column()) : std::nullopt);
  statements.emplace_back(tile::Map{made, value, &statements == &second_pass_});
  return maps_.emplace(value, made).first->second;
}

tile::Tile SweepBuilder::folded(std::string_view name, Op combiner, const Scalar& value,
                                const std::optional<Base>& base) {
  const ir::Digest key = (ir::Hasher() << combiner << value.digest()).digest();
  if (const auto known = folds_.find(key); known != folds_.end()) return known->second;
  const tile::Tile made = new_tile(name, value.dtype());
  carry(made, combiner, base);
  if (base) between_.emplace_back(tile::Map{made, ir::binary(Op::mul, made, base->correction)});
  if (base) corrections_.emplace(made, base->correction);
  (base ? second_pass_ : first_pass_).emplace_back(tile::Fold{made, combiner, value});
  return folds_.emplace(key, made).first->second;
}

tile::Tile SweepBuilder::folded_in_step(std::string_view name, Op combiner, const Scalar& value,
                                        tile::Statements& pass) {
  const tile::Tile made = new_tile(name, value.dtype());
  const tile::Map reset{made, ir::constant(ir::identity_of(combiner, value.dtype()), value.dtype())};
  before_.emplace_back(reset);
  on_entry_.emplace_back(reset);
  pass.emplace_back(tile::Fold{made, combiner, value});
  return made;
}

void SweepBuilder::carry(const tile::Tile& tile, Op combiner, const std::optional<Base>& base) {
  before_.emplace_back(tile::Map{tile, ir::constant(ir::identity_of(combiner, tile.dtype()), tile.dtype())});
  if (base) {
    merge_rules_.emplace(tile, RelativeSum{base->mark, base->rate});
  } else {
    merge_rules_.emplace(tile, combiner);
  }
}

void SweepBuilder::compensate_totals() {
  tile::Statements additions;
  for (tile::Statements* pass : {&first_pass_, &second_pass_}) {
    for (tile::Statement& statement : *pass) {
      auto* fold = std::get_if<tile::Fold>(&statement);
      if (fold == nullptr || fold->combiner != Op::add || !ir::is_float(fold->tile.dtype()) ||
          !merge_rules_.contains(fold->tile))
        continue;
      const DType dtype = fold->tile.dtype();
      const tile::Tile part = new_tile("part", dtype);
      const tile::Tile lost = new_tile("lost", dtype);
      const tile::Tile total = std::exchange(fold->tile, part);
      before_.insert(before_.end(), {tile::Map{part, ir::zero(dtype)}, tile::Map{lost, ir::zero(dtype)}});
      if (const auto correction = corrections_.find(total); correction != corrections_.end())
        between_.emplace_back(tile::Map{lost, ir::binary(Op::mul, lost, correction->second)});
      const tile::Tile addend = mapped("addend", ir::binary(Op::add, part, lost), additions);
      const tile::Tile next = mapped("next", ir::binary(Op::add, total, addend), additions);
      const Scalar error = ir::binary(Op::sub, addend, ir::binary(Op::sub, next, total));
      const Scalar is_finite = ir::binary(Op::less, ir::unary(Op::abs, next), ir::constant(infinite, dtype));
      additions.insert(additions.end(), {tile::Map{lost, ir::select(is_finite, error, ir::zero(dtype))},
                                         tile::Map{total, next}, tile::Map{part, ir::zero(dtype)}});
    }
  }
  second_pass_.insert(second_pass_.end(), additions.begin(), additions.end());
}

SweepBuilder::Peak SweepBuilder::peak_of(const Peeled& peeled, Op combiner) {
  const Scalar value = where_all(peeled.masks, peeled.core, combiner == Op::maximum ? -infinite : infinite);
  const tile::Tile exponent = mapped("score", value, first_pass_);
  Literals support = peeled.masks;
  add_literals(support, peeled.implied);
  note_support(support);
  return {exponent, folded("peak", combiner, exponent, std::nullopt)};
}

SweepBuilder::Base SweepBuilder::base_of(const Peak& peak, double rate) {
  const ir::Digest key = (ir::Hasher() << peak.greatest.digest() << std::bit_cast<std::uint64_t>(rate)).digest();
  const auto [entry, is_new] = folds_.try_emplace(key, peak.greatest);
  if (is_new) {
    // It follows the peak at a distance, so that most steps leave the sums as they are.
    constexpr double most_behind = 3;
    const DType dtype = peak.greatest.dtype();
    const tile::Tile mark = entry->second = new_tile("mark", dtype);
    const Scalar is_near =
        ir::binary(Op::less_equal, ir::binary(Op::sub, peak.greatest, mark), ir::constant(most_behind / rate, dtype));
    carry(mark, Op::maximum, std::nullopt);
    between_.emplace_back(tile::Map{mark, ir::select(is_near, mark, peak.greatest)});
  }
  const tile::Tile mark = entry->second;
  const tile::Tile base = mapped("base", base_for(mark), between_);
  return {mark, base, mapped("correction", decayed(mapped("former", mark, on_entry_), base, rate), between_), rate};
}

Scalar SweepBuilder::add_extreme(const Member& reduction) {
  const Op combiner = reduction.read.tensor().combiner();
  const Peeled peeled = peel(reduction.term, combiner == Op::maximum ? -infinite : infinite);
  return times_constant(peak_of(peeled, combiner).greatest, peeled.scale);
}

Scalar SweepBuilder::add_exact(const Member& reduction) {
  const Op combiner = reduction.read.tensor().combiner();
  const DType dtype = reduction.term.dtype();
  const Scalar term = ir::cast(reduction.term, size_of(dtype) < size_of(DType::i32) ? DType::i32 : dtype);
  Literals masks;
  if (combiner == Op::add) under_mask(reduction.term, 0, masks);
  note_support(masks);
  return ir::cast(folded("total", combiner, term, std::nullopt), dtype);
}

std::vector<Scalar> SweepBuilder::extremum_in_step(Op combiner, const Scalar& value, const Scalar& place) {
  const tile::Tile score = mapped("score", value, first_pass_);
  // The copy parts the two passes.
  const tile::Tile best = mapped("best", folded_in_step("extreme", combiner, score, first_pass_), between_);
  const Scalar is_best = disjoin(ir::binary(Op::equal, score, best), ir::unary(Op::isnan, score));
  const Scalar nowhere = ir::constant(ir::identity_of(Op::minimum, place.dtype()), place.dtype());
  return {best, folded_in_step("place", Op::minimum, ir::select(is_best, place, nowhere), second_pass_)};
}

std::vector<Scalar> SweepBuilder::moments_in_step(std::span<const Scalar> terms) {
  const Scalar& weight = terms[0];
  const auto weighted = [&](const Scalar& x) { return is_constant(weight, 1) ? x : ir::binary(Op::mul, weight, x); };
  const tile::Tile value = mapped("value", terms[1], first_pass_);
  const tile::Tile count = folded_in_step("count", Op::add, weight, first_pass_);
  const tile::Tile sum = folded_in_step("sum", Op::add, weighted(value), first_pass_);
  const Scalar is_empty = ir::binary(Op::equal, count, ir::zero(count.dtype()));
  const tile::Tile mean = mapped("mean", ir::select(is_empty, count, ir::binary(Op::div, sum, count)), between_);
  const Scalar gap = ir::binary(Op::sub, value, mean);
  const Scalar own = ir::rewrite(terms[2], [&](const Scalar& node) { return node == terms[1] ? value : node; });
  const Scalar squares = ir::binary(Op::add, own, weighted(ir::binary(Op::mul, gap, gap)));
  return {count, mean, folded_in_step("squares", Op::add, squares, second_pass_)};
}

Scalar SweepBuilder::add_tuple(const Member& fold) {
  const ir::Definition& tensor = fold.read.tensor();
  const ir::Combiner& combiner = tensor.tuple_combiner();
  const TileFold kind = tile_fold_of(combiner).value();
  const Op extremum = kind == TileFold::place_of_maximum ? Op::maximum : Op::minimum;
  const std::vector<Scalar> terms = ir::components_of(fold.term);
  // Where a mask hides all of a row, its first place wins, though that tile may be absent.
  const bool may_skip =
      kind != TileFold::moments && terms[1] == ir::cast(ir::index_value(extents_.column()), terms[1].dtype());
  const auto [entry, is_new] = tuples_.try_emplace(ir::load(tensor.with_component(0), fold.read.subscripts()));
  std::vector<tile::Tile>& carried = entry->second;
  if (is_new) {
    note_support(may_skip ? peel(terms[0], extremum == Op::maximum ? -infinite : infinite).masks : Literals{});
    const std::vector<Scalar> step =
        kind == TileFold::moments ? moments_in_step(terms) : extremum_in_step(extremum, terms[0], terms[1]);
    for (const Scalar& identity : combiner.identity)
      before_.emplace_back(tile::Map{carried.emplace_back(new_tile("carried", identity.dtype())), identity});
    std::vector<Scalar> joined = combiner(carried, step);
    for (Scalar& component : joined) component = mapped("joined", component, on_exit_);
    for (int n = 0; n < combiner.size(); ++n) {
      on_exit_.emplace_back(tile::Map{carried[n], joined[n]});
      merge_rules_.emplace(carried[n], TupleComponent{combiner, carried});
    }
  }
  const Scalar& value = carried[tensor.component()];
  if (!may_skip || tensor.component() == 0) return value;
  return ir::select(ir::binary(Op::equal, carried[0], combiner.identity[0]), ir::zero(value.dtype()), value);
}

Scalar SweepBuilder::accumulated(const Member& reduction, const Scalar& term, const std::optional<Base>& base) {
  const tile::Tile weights = mapped("term", term, base ? second_pass_ : first_pass_);
  if (const std::vector<Scalar>& components = reduction.components; !components.empty()) {
    const ir::Index inner = ir::Index::axis(tile::inner, std::ssize(components));
    std::optional<Scalar> chosen;
    for (std::int64_t n = 0; n < std::ssize(components); ++n) {
      const tile::Tile total = folded("total", Op::add, ir::binary(Op::mul, weights, components[n]), base);
      chosen = chosen ? ir::select(ir::at_most(n, inner), total, *chosen) : total;
    }
    return chosen.value();
  }
  if (!reduction.right) return folded("total", Op::add, weights, base);
  const ir::Digest key = (ir::Hasher() << weights.digest() << reduction.right->digest()).digest();
  if (const auto known = folds_.find(key); known != folds_.end()) return known->second;
  const tile::Tile sums = new_tile("sums", term.dtype(), ir::Index::axis(tile::inner, tile::width_of(reduction.read)));
  folds_.emplace(key, sums);
  carry(sums, Op::add, base);
  on_exit_.emplace_back(tile::Dot{sums, weights, *reduction.right, reduction.right->dtype(),
                                  base ? std::optional(base->correction) : std::nullopt});
  return sums;
}

Scalar SweepBuilder::add_plain_sum(const Member& reduction) {
  Literals masks;
  Scalar core = inside_masks(reduction.term, masks, extents_);
  Literals support = masks;
  for (const NearMask& near : near_masks_of(core, extents_)) {
    if (std::ranges::count(masks, near.literal) > 0) continue;
    add_literals(support, {near.literal});
    near_masks_.push_back(near);
  }
  note_support(support);
  // Without its scale, a term may not fit in f16.
  const bool may_unscale = reduction.right && reduction.right->dtype() != DType::f16;
  const double scale = may_unscale ? take_scale(core) : 1;
  return times_constant(accumulated(reduction, where_all(masks, core, 0), std::nullopt), scale);
}

Scalar SweepBuilder::add_sum_over_items(const Member& reduction) {
  Literals masks;
  const Scalar core = inside_masks(reduction.term, masks, extents_);
  const Scalar term = where_all(masks, core, 0);
  const ir::Index run = floor_div(extents_.item(), summed_items_);
  const auto is_same_in_run = [&](const Scalar& value) {
    return ir::substitute(value, std::array{run * summed_items_, extents_.row(), extents_.column()}) == value;
  };
  std::erase_if(masks, [&](const tile::Literal& mask) {
    return mask.condition.op() != Op::inequality || !is_same_in_run(mask.condition);
  });
  note_support(masks);
  // A matrix that all items share, such as a bias, is read once.
  const Scalar on_tiles = ir::rewrite(term, [&](const Scalar& node) {
    if (!is_matrix_read(node) || !is_same_in_run(node) || !reads_stay_inside(node, extents_.domain(1))) return node;
    const tile::Tile given = new_tile("given", node.dtype(), extents_.column());
    before_.emplace_back(tile::Map{given, node});
    return given;
  });
  const tile::Tile sums = new_tile("sums", term.dtype(), extents_.column());
  carry(sums, Op::add, std::nullopt);
  first_pass_.emplace_back(tile::Map{sums, ir::binary(Op::add, sums, on_tiles)});
  return sums;
}

std::optional<Scalar> SweepBuilder::add_sum(const Member& reduction) {
  if (summed_items_ > 1) return add_sum_over_items(reduction);
  if (std::ranges::any_of(reduction.components, std::bind_front(&SweepBuilder::is_late, this))) return std::nullopt;
  if (!is_late(reduction.term)) return add_plain_sum(reduction);
  std::optional<Scalar> total;
  for (const Factored& term : factor_term(reduction.term, std::bind_front(&SweepBuilder::is_late, this),
                                          std::bind_front(&SweepBuilder::is_coarse, this))) {
    const std::optional<Scalar> sum = add_factored(reduction, term);
    if (!sum) return std::nullopt;
    total = total ? ir::binary(Op::add, *total, *sum) : *sum;
  }
  return total;
}

std::optional<Scalar> SweepBuilder::add_factored(const Member& reduction, Factored factored) {
  auto& [masks, early, exponential, late, exposed, deviation] = factored;
  const bool has_precise_product = reduction.right && !ir::is_half(reduction.right->dtype());
  if (deviation && !(has_precise_product && exponential && early.empty() && exposed.empty())) return std::nullopt;
  const DType dtype = reduction.term.dtype();
  // What is left of a term without its late factors may not fit in f16, unless the exponential keeps it small.
  if (reduction.right && reduction.right->dtype() == DType::f16 && !late.empty() && !exponential) return std::nullopt;

  std::optional<Base> base;
  const bool needs_select = !exponential || !early.empty();
  if (exponential) {
    Peeled& exponent = exponential->exponent;
    add_literals(exponent.masks, std::exchange(exponent.masks, masks));
    const Peak peak = peak_of(exponent, Op::maximum);
    const double rate = exponential->rate * exponent.scale;
    base = base_of(peak, rate);
    early.push_back(decayed(peak.exponent, base->base, rate));
    const Scalar moved = times_constant(times_constant(base->mark, exponent.scale), exponential->rate);
    late.push_back({ir::unary(Op::exp, ir::binary(Op::add, moved, exponential->shift)), exponential->hidden_by});
  } else {
    note_support(masks);
  }
  Scalar term = where_all(needs_select ? masks : Literals{}, product_of(early, dtype), 0);
  for (const auto& [value, hidden_by] : exposed) {
    term = ir::binary(Op::mul, term, where_all(hidden_by, value, 0));
    // The vector of a product is skipped with its tile, as a matrix is.
    if (value.uses(tile::column) && (value.uses(tile::row) || reduction.right)) note_support(hidden_by);
  }
  Scalar sum =
      deviation && base ? about_mean(reduction, term, masks, *deviation, *base) : accumulated(reduction, term, base);
  if (late.empty()) return sum;

  std::vector<Scalar> factors;
  for (const MaskedFactor& factor : late) factors.push_back(unless_hidden(factor));
  return ir::binary(Op::mul, sum, mapped("factor", product_of(factors, dtype), after_));
}

Scalar SweepBuilder::about_mean(const Member& product, const Scalar& weights, const Literals& masks,
                                const Deviation& deviation, const Base& base) {
  const DType dtype = weights.dtype();
  const tile::Tile plain_sums = accumulated(product, weights, base);
  const tile::Tile weight = mapped("term", weights, second_pass_);
  const auto weighted = [&](const Scalar& value) { return where_all(masks, ir::binary(Op::mul, weight, value), 0); };
  const Scalar mean = ir::binary(Op::div, folded("moment", Op::add, weighted(deviation.early), base),
                                 folded("total", Op::add, weight, base));
  const tile::Tile centre = new_tile("centre", dtype);
  const tile::Tile next = new_tile("mean", dtype);
  const tile::Tile terms = new_tile("term", dtype, extents_.column());
  const tile::Tile sums = new_tile("sums", dtype, plain_sums.subscripts().back());
  const Scalar is_finite = ir::binary(Op::less, ir::unary(Op::abs, mean), ir::constant(infinite, dtype));
  const Scalar moved = ir::binary(Op::mul, ir::binary(Op::sub, centre, next), plain_sums);
  before_.insert(before_.end(), {tile::Map{centre, ir::zero(dtype)}, tile::Map{sums, ir::zero(dtype)}});
  third_pass_.insert(third_pass_.end(), {tile::Map{next, ir::select(is_finite, mean, centre)},
                                         tile::Map{sums, ir::binary(Op::add, sums, moved)}, tile::Map{centre, next},
                                         tile::Map{terms, weighted(ir::binary(Op::sub, deviation.early, centre))}});
  on_exit_.emplace_back(tile::Dot{sums, terms, product.right.value(), dtype, base.correction});
  const Scalar rest = ir::binary(Op::add, centre, unless_hidden(deviation.late));
  return ir::binary(Op::add, sums, ir::binary(Op::mul, plain_sums, mapped("rest", rest, after_)));
}

Scalar SweepBuilder::unless_hidden(const MaskedFactor& factor) {
  Scalar value = with_finals(factor.value);
  if (hold_in_every_row(factor.hidden_by, extents_)) return value;
  const Scalar one = ir::constant(1.0, value.dtype());
  note_support(factor.hidden_by);
  const tile::Tile choice = mapped("choice", where_all(factor.hidden_by, one, -infinite), first_pass_);
  return ir::select(ir::binary(Op::equal, folded("chosen", Op::maximum, choice, std::nullopt), one), value, one);
}

bool SweepBuilder::add(const Member& member) {
  const ir::Definition& tensor = member.read.tensor();
  if (member.read.uses(tile::column) && summed_items_ == 1) {
    coverage_ = member.coverage;
    Literals support;
    for (const Scalar& condition : conjuncts_of(coverage_ ? coverage_->condition : truth(true)))
      support.push_back({condition});
    note_support(support);
    matrices_.emplace(member.read, coverage_ ? coverage_->value : member.term);
    return !is_late(member.term);
  }
  std::optional<Scalar> value;
  if (tensor.kind() == ir::Definition::Kind::map) {
    value = member.term;
  } else if (tensor.combiner() == Op::add && ir::is_float(tensor.dtype())) {
    value = add_sum(member);
  } else if (is_late(member.term)) {
    return false;
  } else if (tensor.carries_tuple()) {
    value = ir::cast(add_tuple(member), ir::compute_type(tensor.dtype()));
  } else {
    value = ir::is_float(tensor.dtype()) ? add_extreme(member) : add_exact(member);
  }
  if (value) finals_.emplace(member.read, with_finals(*value));
  return value.has_value();
}

void SweepBuilder::note_support(const Literals& literals) {
  if (!support_) support_ = literals;
  std::erase_if(*support_, [&](const tile::Literal& literal) {
    return std::ranges::find(literals, literal) == literals.end() || tile::reads_tiles(literal.condition);
  });
}

bool SweepBuilder::is_late(const Scalar& value) const {
  return std::ranges::any_of(ir::nodes_of(value), [&](const Scalar& node) { return finals_.contains(node); });
}

bool SweepBuilder::is_coarse(const Scalar& value) const {
  return tile::reads_tiles(value) && std::ranges::all_of(ir::nodes_of(value), [&](const Scalar& node) {
           return !ir::is_read(node) || (tile::is_tile(node) && expander_->sides_of(node).written == DType::bf16);
         });
}

Scalar SweepBuilder::with_finals(const Scalar& value) const {
  // A result in f16 or bf16 is read through a cast, and need not be rounded on the way.
  return ir::rewrite(value, [&](const Scalar& node) {
    if (node.op() == Op::cast && finals_.contains(node.operand(0)))
      return ir::cast(finals_.at(node.operand(0)), node.dtype());
    return finals_.contains(node) && finals_.at(node).dtype() == node.dtype() ? finals_.at(node) : node;
  });
}

tile::Kernel SweepBuilder::finish(std::span<const Scalar> stored) const {
  std::int64_t longest = longest_plain_sum;
  for (const tile::Statement& statement : on_exit_) {
    const auto* dot = std::get_if<tile::Dot>(&statement);
    if (dot != nullptr && ir::is_half(dot->factors)) return assembled(stored);
    if (dot != nullptr) longest = longest_plain_sum_beside_product;
  }
  if (upper_bound(extents_.columns) <= longest) return assembled(stored);
  SweepBuilder compensated = *this;
  compensated.compensate_totals();
  return compensated.assembled(stored);
}

tile::Kernel SweepBuilder::assembled(std::span<const Scalar> stored) const {
  tile::Kernel kernel{extents_, before_, {support_.value_or(Literals{})}, {}, after_};
  kernel.summed_items = summed_items_;
  for (const auto& [literal, exception] : near_masks_) {
    std::vector<Scalar>& exceptions = kernel.tiles.exceptions;
    if (std::ranges::count(kernel.tiles.literals, literal) > 0 && !is_false(exception) &&
        std::ranges::count(exceptions, exception) == 0)
      exceptions.push_back(exception);
  }
  tile::Statements rest;
  for (const Scalar& read : stored) {
    const bool is_matrix = matrices_.contains(read);
    const Scalar& value = (is_matrix ? matrices_ : finals_).at(read);
    const std::optional<Scalar> condition = coverage_ ? std::optional(coverage_->condition) : std::nullopt;
    (is_matrix ? rest : kernel.after).emplace_back(tile::Store{read, ir::cast(value, read.dtype()), condition});
    if (coverage_ && coverage_->mirror) rest.emplace_back(*coverage_->mirror);
  }
  for (const tile::Statements* part : {&on_entry_, &first_pass_, &between_, &second_pass_, &third_pass_, &on_exit_})
    rest.insert(rest.end(), part->begin(), part->end());

  ir::NodeSet<Scalar> known;
  for (const tile::Statement& statement : before_) known.insert(target_of(statement));
  for (const tile::Statement& statement : rest) {
    for (const Scalar& node : ir::nodes_of(sources_of(statement).back())) {
      if (!tile::is_tile(node) || !known.insert(node).second) continue;
      const DotSides& sides = expander_->sides_of(node);
      kernel.sweep.emplace_back(tile::Dot{node, sides.left, sides.right, sides.right.dtype()});
    }
    known.insert(target_of(statement));
  }
  kernel.sweep.insert(kernel.sweep.end(), rest.begin(), rest.end());
  return kernel;
}

}  // namespace tensorc::compiler
