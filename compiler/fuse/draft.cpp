#include "compiler/fuse/draft.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/match.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;
namespace tile = ir::tile;

/// These bound the time to plan.
constexpr std::size_t most_readers_tried = 32;
constexpr std::size_t most_results = 24;
/// A dot's sum is plain, so one that is longer than this is left to the library's blocks.
constexpr std::int64_t widest_dot = 1 << 15;

/// Whether there is a matrix that the other kernels would store. They nest a reduction that is no product in its
/// reader, if it has only one.
bool saves_a_matrix(const Candidate& candidate, const tile::Extents& extents, const ReaderGraph& graph) {
  const auto& [read, term, right, coverage, components] = candidate.member;
  if (tile::reads_tiles(term)) return true;
  const bool is_from_vectors = std::ranges::none_of(ir::nodes_of(term), is_matrix_read);
  const auto is_shared = [&](const Scalar& load) { return graph.readers_of(load.tensor()).size() > 1; };
  if (!right && components.empty()) return is_from_vectors && std::ranges::any_of(candidate.absorbed, is_shared);
  if (is_from_vectors) return true;
  // The library would pack the left factor, which counts for little beside a larger result.
  return (!candidate.absorbed.empty() || !is_scaling(term)) &&
         points_in(extents.domain(1), term.variables()) >= points_in(read.tensor().shape());
}

void sort_by_position(std::vector<Scalar>& loads, const ReaderGraph& graph) {
  std::ranges::sort(loads, {},
                    [&](const Scalar& load) { return std::pair(graph.position_of(load.tensor()), load.digest()); });
}

/// The loads of the maps and the reductions that read some matrices at the same point, maybe through other maps, in an
/// order in which they can be computed. `root` is among them.
std::vector<Scalar> reads_around(const Candidate& root, const ir::NodeSet<Scalar>& matrices, const DraftRules& rules,
                                 const tile::Extents& extents) {
  std::vector<Scalar> waiting(matrices.begin(), matrices.end());
  sort_by_position(waiting, rules.graph);
  std::vector<Scalar> known = waiting;
  std::ranges::copy_if(ir::nodes_of(root.member.term), std::back_inserter(known),
                       [](const Scalar& node) { return node.op() == ir::Op::load && !tile::is_tile(node); });

  std::vector<Scalar> found{root.member.read};
  ir::NodeSet<Definition> placed{root.member.read.tensor()};
  for (std::size_t tried = 0; !waiting.empty() && tried < most_readers_tried;) {
    const Scalar matrix = waiting.back();
    waiting.pop_back();
    for (const Definition& reader : rules.graph.readers_of(matrix.tensor())) {
      const bool is_map = reader.kind() == Definition::Kind::map && !ir::is_complex(reader.dtype());
      if (placed.contains(reader) || !rules.is_free(reader) ||
          !(is_map || (can_be_swept(reader) && reader.reduced()[0] == extents.columns)))
        continue;
      ++tried;
      const auto given = std::ranges::find_if(
          known, [&](const Scalar& load) { return !is_map && load.tensor() == reader && !load.uses(tile::column); });
      const std::optional<Scalar> read = given != known.end() && point_of_element(*given, extents)
                                             ? *given
                                             : read_beside(reader, matrix, known, extents);
      if (!read) continue;
      placed.insert(reader);
      found.push_back(*read);
      if (is_map && !matrices.contains(*read)) waiting.push_back(*read);
    }
  }
  sort_by_position(found, rules.graph);
  return found;
}

bool try_adding(Draft& draft, const Candidate& candidate, const DraftRules& rules) {
  Draft larger = draft;
  if (draft.reads.size() >= most_results || !larger.sweep.add(candidate.member)) return false;
  larger.reads.push_back(candidate.member.read);
  for (const Scalar& load : candidate.absorbed) {
    if (!larger.sweep.gives(load)) larger.absorbed.insert(load.tensor());
  }
  if (!rules.settle(larger) || (candidate.member.right && rules.is_crowded(larger, draft))) return false;
  draft = std::move(larger);
  return true;
}

bool shares_any(const Candidate& candidate, const ir::NodeSet<Scalar>& matrices) {
  const auto is_shared = [&](const Scalar& load) { return matrices.contains(load); };
  return std::ranges::any_of(candidate.absorbed, is_shared) ||
         std::ranges::any_of(ir::nodes_of(candidate.member.term), is_shared);
}

/// Whether a map reads a reduction of the draft, so that it has to read its matrix again after the sweep.
bool waits_for(const Candidate& candidate, const Draft& draft) {
  return std::ranges::any_of(ir::nodes_of(candidate.member.term),
                             [&](const Scalar& node) { return !node.uses(tile::column) && draft.sweep.gives(node); });
}

std::optional<Draft> matrices_around(const Placement& root, const DraftRules& rules, bool with_folds) {
  Draft draft{SweepBuilder(
      std::make_shared<Expander>(root.extents, rules.kept, DotLimits{widest_dot, rules.takes_masked_terms}))};
  Expander& expander = draft.sweep.expander();
  std::optional<Candidate> first = candidate_at(root.read, expander);
  if (!first || !tile::reads_tiles(first->member.term)) return std::nullopt;
  first->member.coverage = coverage_of(root.read, first->member.term, expander, rules.symmetries);
  if (!try_adding(draft, *first, rules)) return std::nullopt;
  if (first->member.coverage) return draft;
  ir::NodeSet<Scalar> matrices = first->absorbed;
  matrices.insert(root.read);
  for (const Scalar& read : reads_around(*first, matrices, rules, root.extents)) {
    const bool is_matrix = read.uses(tile::column);
    if (matrices.contains(read) || read.uses(tile::inner) || !(is_matrix || with_folds)) continue;
    const std::optional<Candidate> candidate = candidate_at(read, expander);
    // The kernel that reads the matrix again does the folds on its way.
    if (candidate && is_matrix && waits_for(*candidate, draft)) return matrices_around(root, rules, false);
    if (!candidate || !shares_any(*candidate, matrices) || !try_adding(draft, *candidate, rules))
      expander.read_if_kept(read);
  }
  return draft;
}

/// Whether a kernel could store a map of one of its results beside that.
bool may_follow(const Draft& draft, const Definition& map, const Scalar& result, const DraftRules& rules) {
  return map.kind() == Definition::Kind::map && !ir::is_complex(map.dtype()) && !draft.gives(map) &&
         rules.is_free(map) && ir::element_count(map.shape()) == ir::element_count(result.tensor().shape());
}

void add_consumer(Draft& draft, const Definition& map, const Scalar& result, const DraftRules& rules) {
  if (!may_follow(draft, map, result, rules)) return;
  Expander& expander = draft.sweep.expander();
  const std::optional<Scalar> read = read_beside(map, result, {}, expander.extents());
  if (!read) return;
  if (const auto expansion = expander.expand(ir::substitute(map.body(), read->subscripts())))
    try_adding(draft, {{*read, expansion->value}, {}}, rules);
}

void add_map_of_item_sum(Draft& draft, const Definition& map, Size items, const DraftRules& rules) {
  if (!may_follow(draft, map, draft.reads.front(), rules)) return;
  const tile::Extents& extents = draft.sweep.expander().extents();
  const tile::Extents runs{extents.batch / items, extents.rows, extents.columns};
  const auto at = [&](const Scalar& load, const ir::Index& item) {
    return ir::substitute(load, std::array{item, extents.row(), extents.column()});
  };
  const std::optional<Scalar> in_runs = read_beside(map, at(draft.reads.front(), runs.item() * items), {}, runs);
  if (!in_runs) return;
  const Scalar read = at(*in_runs, floor_div(extents.item(), items));
  try_adding(draft, {{read, ir::substitute(map.body(), read.subscripts())}, {}}, rules);
}

}  // namespace

bool Draft::gives(const Definition& tensor) const { return std::ranges::count(reads, tensor, &Scalar::tensor) > 0; }

ir::NodeSet<Definition> Draft::members() const {
  ir::NodeSet<Definition> members = absorbed;
  for (const Scalar& read : reads) members.insert(read.tensor());
  return members;
}

std::optional<Draft> draft_reductions(const Placement& root, const DraftRules& rules) {
  // The left factor of a wider dot is itself the matrix to do without, as the weights are in softmax(S) @ V @ W.
  const std::int64_t widest = std::min(4 * typical(root.extents.columns), widest_dot);
  Draft draft{SweepBuilder(std::make_shared<Expander>(root.extents, rules.kept, DotLimits{widest}))};
  const std::optional<Candidate> first = candidate_at(root.read, draft.sweep.expander());
  if (!first || !saves_a_matrix(*first, root.extents, rules.graph)) return std::nullopt;
  ir::NodeSet<Scalar> matrices = first->absorbed;
  // Beside a product, a matrix in memory is a mask or a bias, and its other readers have nothing else in common.
  for (const Scalar& node : ir::nodes_of(first->member.term)) {
    if (node.op() == ir::Op::load && is_matrix_read(node) && !tile::reads_tiles(first->member.term))
      matrices.insert(node);
  }
  for (const Scalar& read : reads_around(*first, matrices, rules, root.extents)) {
    if (read.uses(tile::column)) continue;
    const std::optional<Candidate> candidate = read == root.read ? first : candidate_at(read, draft.sweep.expander());
    if (candidate && (read == root.read || shares_any(*candidate, matrices))) try_adding(draft, *candidate, rules);
  }
  // Without its product, a sweep over a matrix in memory spares nothing.
  const bool has_lost_product = first->member.right && !draft.gives(root.read.tensor()) &&
                                !tile::reads_tiles(first->member.term) &&
                                std::ranges::any_of(ir::nodes_of(first->member.term), is_matrix_read);
  if (draft.reads.empty() || has_lost_product) return std::nullopt;
  return draft;
}

std::optional<Draft> draft_matrices(const Placement& root, const DraftRules& rules) {
  return matrices_around(root, rules, true);
}

std::optional<Draft> draft_item_sum(const Definition& sum, const Placement& terms, const DraftRules& rules) {
  const std::vector<ir::Index>& point = terms.read.subscripts();
  const Size items = ir::element_count(sum.reduced());
  // A product with a longer sum is smaller than a factor, which may be the matrix to do without.
  const DotLimits limits{.widest = std::min({typical(terms.extents.rows), typical(terms.extents.columns), widest_dot}),
                         .may_overhang = true};
  Draft draft{SweepBuilder(std::make_shared<Expander>(terms.extents, rules.kept, limits), items)};
  const std::optional<Expander::Expansion> term = draft.sweep.expander().expand(ir::substitute(sum.body(), point));
  const Scalar read = ir::load(sum, {point.begin(), point.begin() + sum.rank()});
  if (!term || !tile::reads_tiles(term->value) || !point_of_result(read, terms.extents, items) ||
      !try_adding(draft, {{read, term->value}, term->absorbed}, rules))
    return std::nullopt;
  for (const Definition& reader : rules.graph.readers_of(sum)) add_map_of_item_sum(draft, reader, items, rules);
  return draft;
}

void add_consumers(Draft& draft, const DraftRules& rules) {
  for (std::size_t n = 0; n < draft.reads.size(); ++n) {
    const Scalar read = draft.reads[n];
    if (read.uses(tile::column)) continue;
    for (const Definition& reader : rules.graph.readers_of(read.tensor())) add_consumer(draft, reader, read, rules);
  }
}

}  // namespace tensorc::compiler
