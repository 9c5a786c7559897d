#include "compiler/sparse/products.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/sparse/boxes.hpp"
#include "compiler/sparse/pair_tiles.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Scalar;
using Group = std::vector<int>;

/// result[batch, rows, columns] = sum[inner](left * right)
struct Factors {
  Scalar left;
  Scalar right;
  Scalar mask;  ///< Of the result.
  Group batch{};
  Group rows{};
  Group columns{};
  Group inner{};
};

bool is_within(const Scalar& part, const Scalar& whole) { return (part.variables() & ~whole.variables()) == 0; }

/// The two factors that have the most variables, with the other factors and the masks on whichever they fit.
std::optional<Factors> two_sides(Contraction contraction) {
  std::vector<Scalar> sides;
  std::vector<Scalar>& factors = contraction.factors;
  std::ranges::stable_sort(factors, std::greater(),
                           [](const Scalar& factor) { return std::popcount(factor.variables()); });
  for (const Scalar& factor : factors) {
    const auto side = std::ranges::find_if(sides, [&](const Scalar& known) { return is_within(factor, known); });
    if (side == sides.end()) {
      sides.push_back(factor);
    } else {
      *side = ir::binary(ir::Op::mul, *side, factor);
    }
  }
  if (sides.size() != 2) return std::nullopt;
  Scalar mask = truth(true);
  for (const Scalar& condition : contraction.conditions) {
    if (!is_within(condition, sides[0]) && !is_within(condition, sides[1])) mask = conjoin(mask, condition);
    for (Scalar& side : sides) side = is_within(condition, side) ? masked(condition, side) : side;
  }
  if ((mask.variables() & ~first_variables(contraction.rank)) != 0 || !is_on_indices(mask)) return std::nullopt;
  return Factors{sides[0], sides[1], mask};
}

std::optional<Factors> factors_of(const ir::Definition& definition) {
  if (definition.reduced().empty() || !ir::is_inexact(definition.dtype())) return std::nullopt;
  const std::optional<Contraction> contraction = as_contraction(definition);
  const std::optional<Factors> sides = contraction ? two_sides(*contraction) : std::nullopt;
  if (!sides) return std::nullopt;
  Factors factors = *sides;
  for (int axis = 0; axis < definition.rank(); ++axis) {
    const bool in_left = factors.left.uses(axis);
    (in_left == factors.right.uses(axis) ? factors.batch : in_left ? factors.rows : factors.columns).push_back(axis);
  }
  if (factors.rows.empty() || factors.columns.empty()) return std::nullopt;
  if (factors.rows.back() > factors.columns.back()) {
    std::swap(factors.left, factors.right);
    std::swap(factors.rows, factors.columns);
  }
  factors.inner = variables_from(definition.rank(), static_cast<int>(definition.domain().size()));
  return factors;
}

/// One of the three tensors of a product, as matrices in memory.
class Matrices {
 public:
  Matrices(Source source, const Group& rows, const Group& columns, const Relation& cells, const Mesh& mesh)
      : source_(std::move(source)), locator_(source_, cells, mesh) {
    for (const ir::Index& subscript : source_.read.subscripts()) variables_.push_back(shifted_variable(subscript));
    is_transposed_ = variables_[source_.store.unit_axis()] != columns.back();
    leading_axis_ = std::ranges::find(variables_, (is_transposed_ ? columns : rows).back()) - variables_.begin();
  }

  const Store& store() const { return source_.store; }
  bool is_transposed() const { return is_transposed_; }

  /// The offset and the leading dimension of the matrix in `cell` whose first element is at `point`.
  std::pair<std::int64_t, std::int64_t> at(Row cell, const Shape& point) {
    const std::span<const std::int64_t> entry = source_.store.entry(locator_(cell));
    std::int64_t offset = entry[0];
    for (std::size_t axis = 0; axis < variables_.size(); ++axis) {
      const std::int64_t variable = variables_[axis] < 0 ? 0 : point[variables_[axis]];
      offset += (variable + source_.read.subscripts()[axis].constant().example()) * entry[1 + axis];
    }
    return {offset, entry[1 + leading_axis_]};
  }

  bool has(Row cell) { return locator_(cell) >= 0; }

 private:
  Source source_;
  Locator locator_;
  std::vector<int> variables_;
  bool is_transposed_;
  std::ptrdiff_t leading_axis_;
};

/// Whether a load is a matrix with one stride of 1, and another that is no shorter than a row.
bool is_matrix(const Source& source, const Group& rows, const Group& columns) {
  const auto& [read, store] = source;
  if (!keeps_boxes(read) || !store.is_fixed() || rows.size() != 1 || columns.size() != 1) return false;
  const Descriptor& whole = store.format.descriptor;
  std::vector<int> axes;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const ir::Index& subscript = read.subscripts()[axis];
    if (!ir::Interval{0, read.tensor().shape()[axis] - 1}.contains(subscript.bounds())) return false;
    if (subscript.uses(rows[0]) || subscript.uses(columns[0])) axes.push_back(axis);
  }
  if (axes.size() != 2 || !read.uses(rows[0]) || !read.uses(columns[0])) return false;
  if (axes[0] == store.unit_axis()) std::swap(axes[0], axes[1]);
  if (axes[1] != store.unit_axis()) return false;
  const ir::Interval leading{whole.shape()[axes[1]], std::numeric_limits<int>::max()};
  return !store.is_dense() || leading.contains({whole.strides()[axes[0]], whole.strides()[axes[0]]});
}

Group joined(Group a, const Group& b, const Group& c) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

class ProductPlanner {
 public:
  ProductPlanner(Draft& draft, const Vertex& vertex, const Formula& formula, Factors factors)
      : draft_(draft),
        vertex_(vertex),
        formula_(formula),
        factors_(std::move(factors)),
        zone_(working_zone(vertex.definition)),
        edges_(zone_.constraints()),
        dtype_(draft.target().is_gpu() ? formula.body.dtype() : ir::compute_type(formula.body.dtype())) {}

  void plan() {
    Matrices a = operand(factors_.left, factors_.rows, factors_.inner);
    Matrices b = operand(factors_.right, factors_.inner, factors_.columns);
    const Source own{stand_in(dtype_, formula_.axes), formula_.result};
    const bool is_direct = formula_.result.dtype() == dtype_ && is_matrix(own, factors_.rows, factors_.columns);
    const Source result = is_direct ? own : temporary(project(vertex_.boxes, order(factors_.rows, factors_.columns)));
    Matrices c(result, factors_.rows, factors_.columns, vertex_.boxes, vertex_.mesh);
    multiply(list_pairs(a, b, c), {a.store(), b.store(), c.store()});
    const Relation written = is_direct ? boxes_at_edge(factors_.mask) : vertex_.boxes;
    add_map(draft_, {masked(factors_.mask, result.read), {result}, formula_.result, formula_.axes}, written, written,
            vertex_.mesh, name());
  }

 private:
  /// Tiles of this side follow a mask closely enough, and still suit a library or tensor cores.
  std::int64_t edge_tile() const { return draft_.target().is_gpu() ? 256 : 128; }

  bool is_inside(std::span<const ir::Index> edges, const Relation& cells, std::int64_t row) const {
    return std::ranges::all_of(
        edges, [&](const ir::Index& edge) { return greatest_in(-edge, cells, cells.row(row), vertex_.mesh) <= 0; });
  }

  /// Those in which a mask may fail.
  Relation boxes_at_edge(const Scalar& mask) const {
    std::vector<ir::Index> edges;
    for (const Scalar& condition : conjuncts_of(mask)) {
      if (condition.op() != ir::Op::inequality || !condition.index().is_linear()) return vertex_.boxes;
      edges.push_back(condition.index());
    }
    Relation found{vertex_.boxes.variables};
    for (std::int64_t n = 0; n < vertex_.boxes.count; ++n) {
      if (!is_inside(edges, vertex_.boxes, n)) found.add(vertex_.boxes.row(n));
    }
    return found;
  }

  const std::string& name() const { return vertex_.definition.name(); }
  Group order(const Group& rows, const Group& columns) const { return joined(factors_.batch, rows, columns); }

  Source temporary(const Relation& blocks) {
    return {stand_in(dtype_, blocks.variables),
            draft_.new_store(packed_format(dtype_, blocks, vertex_.mesh), Slot::Base::scratch)};
  }

  Matrices operand(const Scalar& factor, const Group& rows, const Group& columns) {
    std::vector<Source> sources = formula_.sources;
    const std::vector<Scalar> nodes = ir::nodes_of(factor);
    std::erase_if(sources, [&](const Source& source) { return std::ranges::count(nodes, source.read) == 0; });
    // Under `strict` even an absent block takes part, and a copy has zeros for it.
    const bool is_direct = factor.op() == ir::Op::load && factor.dtype() == dtype_ &&
                           is_matrix(sources.front(), rows, columns) &&
                           (!draft_.options().strict || sources.front().store.is_dense());
    if (is_direct) return {sources.front(), rows, columns, vertex_.cells, vertex_.mesh};

    const Relation blocks = project(vertex_.cells, order(rows, columns));
    const Source copy = temporary(blocks);
    add_map(draft_, {factor, sources, copy.store, blocks.variables}, blocks, blocks, vertex_.mesh,
            "a factor of " + name());
    return {copy, rows, columns, vertex_.cells, vertex_.mesh};
  }

  std::int64_t extent(const Group& group, Row cell) const {
    std::int64_t count = 1;
    for (const int variable : group) count *= range_of(vertex_.mesh[variable], cell[variable]).size().example();
    if (count > std::numeric_limits<int>::max()) fail("'{}' multiplies a block with a side of 2^31 or more", name());
    return count;
  }

  /// Moves `point` to the first element of a cell or box, but to member `n` of its batch.
  void move_to(Shape& point, Row cell, std::int64_t n) const {
    for (std::size_t variable = 0; variable < cell.size(); ++variable) {
      point[variable] = vertex_.mesh[variable][cell[variable]];
    }
    for (const int variable : factors_.batch) {
      const std::int64_t count = range_of(vertex_.mesh[variable], cell[variable]).size().example();
      point[variable] += n % count;
      n /= count;
    }
  }

  /// The part of a sum that starts so far into its box.
  struct Part {
    std::int64_t row;
    std::int64_t column;
    std::int64_t m;
    std::int64_t n;
  };

  /// A box through whose cells a mask runs is cut into tiles, each of which then has fewer terms, or none.
  std::vector<Part> parts_of(Row box, std::int64_t begin, std::int64_t end) const {
    const Part whole{0, 0, extent(factors_.rows, box), extent(factors_.columns, box)};
    while (begin < end && is_inside(edges_, vertex_.cells, begin)) ++begin;
    if (begin == end || factors_.rows.size() > 1 || factors_.columns.size() > 1) return {whole};
    const auto side_along = [&](int variable, std::int64_t all) {
      return std::ranges::any_of(edges_, [&](const ir::Index& edge) { return edge.uses(variable); }) ? edge_tile()
                                                                                                     : all;
    };
    const std::int64_t rows = side_along(factors_.rows[0], whole.m);
    const std::int64_t columns = side_along(factors_.columns[0], whole.n);
    std::vector<Part> parts;
    for (std::int64_t row = 0; row < whole.m; row += rows) {
      for (std::int64_t column = 0; column < whole.n; column += columns)
        parts.push_back({row, column, std::min(rows, whole.m - row), std::min(columns, whole.n - column)});
    }
    return parts;
  }

  /// Moves `point`, the corner of a part in a cell, to its first term that the masks may leave, and counts those terms.
  std::int64_t terms_from(Shape& point, Row cell, const Part& part) const {
    constexpr std::int64_t whole_vectors = 16;
    const std::int64_t all = extent(factors_.inner, cell);
    ir::Zone zone = zone_;
    zone.restrict(factors_.rows[0], {point[factors_.rows[0]], point[factors_.rows[0]] + part.m - 1});
    zone.restrict(factors_.columns[0], {point[factors_.columns[0]], point[factors_.columns[0]] + part.n - 1});
    for (const int variable : factors_.inner) zone.restrict(variable, range_of(vertex_.mesh[variable], cell[variable]));
    if (zone.empty() || factors_.inner.size() > 1) return zone.empty() ? 0 : all;
    std::int64_t& first = point[factors_.inner[0]];
    const ir::Interval terms = zone.range(factors_.inner[0]);
    const std::int64_t skipped = (terms.lo.example() - first) / whole_vectors * whole_vectors;
    const std::int64_t end = std::min(ir::round_up(terms.hi.example() + 1 - first, whole_vectors), all);
    first += skipped;
    return end - skipped;
  }

  PairList list_pairs(Matrices& a, Matrices& b, Matrices& c) const {
    PairList list{dtype_, a.is_transposed(), b.is_transposed()};
    list.pairs.reserve(vertex_.cells.count);
    Shape point(vertex_.mesh.size());
    std::int64_t end = 0;
    for (std::int64_t n = 0; n < vertex_.boxes.count; ++n) {
      const Row box = vertex_.boxes.row(n);
      const std::int64_t begin = end;
      skip_cells_in(box, vertex_.cells, end);
      const std::vector<Part> parts = parts_of(box, begin, end);
      for (std::int64_t member = 0; member < extent(factors_.batch, box); ++member) {
        for (const Part& part : parts) {
          const auto move_to_part = [&](Row cell) {
            move_to(point, cell, member);
            point[factors_.rows[0]] += part.row;
            point[factors_.columns[0]] += part.column;
          };
          const std::int64_t first = std::ssize(list.pairs);
          for (std::int64_t row = begin; row < end; ++row) {
            const Row cell = vertex_.cells.row(row);
            if (!a.has(cell) || !b.has(cell)) continue;
            move_to_part(cell);
            const std::int64_t terms = parts.size() > 1 ? terms_from(point, cell, part) : extent(factors_.inner, cell);
            if (terms == 0) continue;
            const auto [left, left_leading] = a.at(cell, point);
            const auto [right, right_leading] = b.at(cell, point);
            list.pairs.push_back({left, left_leading, right, right_leading, terms});
          }
          move_to_part(box);
          const auto [offset, leading] = c.at(box, point);
          list.sums.push_back({offset, leading, part.m, part.n, first, std::ssize(list.pairs)});
        }
      }
    }
    return list;
  }

  void multiply(PairList list, const std::array<Store, 3>& stores) {
    if (draft_.target().is_gpu()) return add_pair_kernels(draft_, list, stores, name());
    Phase phase{.plan = {}, .inputs = {stores[0].data, stores[1].data}, .outputs = {stores[2].data}};
    Step& step = phase.plan.steps.emplace_back(describe_sums(list, list.sums, stores));
    step.name = name();
    step.reason += ", by BLAS on tiles";
    phase.pairs = std::make_shared<const PairList>(std::move(list));
    draft_.plan().phases.push_back(std::move(phase));
  }

  Draft& draft_;
  const Vertex& vertex_;
  const Formula& formula_;
  Factors factors_;
  ir::Zone zone_;
  std::vector<ir::Index> edges_;
  DType dtype_;
};

}  // namespace

bool add_product(Draft& draft, const Vertex& vertex, const Formula& formula) {
  std::optional<Factors> factors = factors_of(vertex.definition);
  if (!factors || (!draft.target().is_gpu() && !draft.target().has_blas)) return false;
  ProductPlanner(draft, vertex, formula, std::move(*factors)).plan();
  return true;
}

}  // namespace tensorc::compiler::sparse
