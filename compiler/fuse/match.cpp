#include "compiler/fuse/match.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

/// Takes each pattern as a number whose digits are its terms. The guess has to be checked.
class DigitSolver {
 public:
  explicit DigitSolver(std::size_t variables) : point_(variables) {}

  void equate(const Index& pattern, const Index& value) {
    std::vector<Index::Term> terms = pattern.terms();
    std::ranges::sort(terms, std::greater(), [](const Index::Term& term) { return magnitude(term.coefficient); });
    Index rest = value - pattern.bounds().lo;
    for (const auto& [coefficient, atom] : terms) {
      const Index digit = floor_div(rest, magnitude(coefficient));
      rest = floor_mod(rest, magnitude(coefficient));
      add_to(*atom, coefficient > 0 ? digit + atom->range.lo : atom->range.hi - digit);
    }
  }

  PartialPoint finish() && {
    while (!dividends_.empty()) {
      for (const auto& [pattern, value] : std::exchange(dividends_, {})) equate(pattern, value);
    }
    return std::move(point_);
  }

 private:
  void add_to(const Index::Atom& atom, const Index& value) {
    if (atom.kind == Index::Atom::Kind::variable) {
      point_[atom.id] = point_[atom.id].value_or(0) + value;
      return;
    }
    const Index share = atom.kind == Index::Atom::Kind::quotient ? value * atom.divisor : value;
    const std::vector<Index::Term>& terms = atom.dividend.terms();
    if (terms.size() == 1 && terms[0].coefficient == 1 && atom.dividend.constant() == 0)
      return add_to(*terms[0].atom, share);
    const auto known = std::ranges::find(dividends_, atom.dividend, &std::pair<Index, Index>::first);
    if (known == dividends_.end()) {
      dividends_.emplace_back(atom.dividend, share);
    } else {
      known->second = known->second + share;
    }
  }

  PartialPoint point_;
  std::vector<std::pair<Index, Index>> dividends_;  ///< Sums that can be taken apart once all their digits are in.
};

std::vector<Index> with_zeros(const PartialPoint& partial) {
  std::vector<Index> point;
  for (const std::optional<Index>& value : partial) point.push_back(value.value_or(0));
  return point;
}

}  // namespace

std::optional<PartialPoint> match(std::span<const Index> patterns, std::span<const Index> subscripts,
                                  std::size_t variables) {
  DigitSolver solver(variables);
  for (std::size_t n = 0; n < patterns.size(); ++n) solver.equate(patterns[n], subscripts[n]);
  PartialPoint partial = std::move(solver).finish();
  const std::vector<Index> point = with_zeros(partial);
  for (std::size_t n = 0; n < patterns.size(); ++n) {
    if (patterns[n].substitute(point) != subscripts[n]) return std::nullopt;
  }
  return partial;
}

std::optional<std::vector<Index>> point_of_element(const ir::Scalar& read, const ir::tile::Extents& extents) {
  Sizes domain = extents.domain(ir::tile::width_of(read));
  if (!read.uses(ir::tile::column)) domain[ir::tile::column] = 1;
  const Sizes& shape = read.tensor().shape();
  if (ir::element_count(domain) != ir::element_count(shape)) return std::nullopt;
  const std::optional<PartialPoint> partial = match(read.subscripts(), ir::axes_of(shape), domain.size());
  if (!partial) return std::nullopt;
  std::vector<Index> point = with_zeros(*partial);
  for (std::size_t n = 0; n < point.size(); ++n) {
    if (point[n].bounds().lo < 0 || point[n].bounds().hi >= domain[n]) return std::nullopt;
  }
  return point;
}

std::optional<std::vector<Index>> point_of_result(const ir::Scalar& read, const ir::tile::Extents& extents,
                                                  Size summed_items) {
  const ir::tile::Extents runs{extents.batch / summed_items, extents.rows, extents.columns};
  std::vector<Index> first = ir::axes_of(runs.domain(ir::tile::width_of(read)));
  first[ir::tile::batch] = runs.item() * summed_items;
  std::optional<std::vector<Index>> point = point_of_element(ir::substitute(read, first), runs);
  if (point) point->front() = point->front() * summed_items;
  return point;
}

}  // namespace tensorc::compiler
