#include "compiler/plan/gemm.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;
using Variables = std::vector<int>;

constexpr std::int64_t most_i32 = std::numeric_limits<std::int32_t>::max();

Variables joined(std::initializer_list<Variables> groups) {
  Variables all;
  for (const Variables& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

/// A factor as it lies in memory.
struct Source {
  Scalar load;
  TensorLayout layout;
  Index offset;
  bool conjugated = false;
  std::complex<double> scale = 1;
};

enum class Packing : std::uint8_t { none, as_it_lies, transposed };

/// The library takes a complex number only where it is aligned as a whole.
bool is_aligned(const TensorLayout& layout) { return layout.alignment() >= size_of(layout.dtype()); }

class Fitter {
 public:
  Fitter(const LibraryRoute& route, const TensorLayout& result, const Layouts& layouts, const CostModel& cost)
      : route_(route),
        domain_(route.product.definition.domain()),
        result_(ir::offset_of(ir::axes_of(result.shape()), result.strides())),
        layouts_(layouts),
        cost_(cost.of(route.product.definition)),
        covered_(Zone::nothing(domain_)) {
    for (const BoxRun& run : route.cover.runs) covered_ = hull(covered_, in_domain(run));
  }

  std::optional<GemmCalls> fit(Packing left_packing, Packing right_packing) const {
    const Product& product = route_.product;
    const bool packs_left = left_packing != Packing::none;
    const bool packs_right = right_packing != Packing::none;
    std::optional<Source> left = packs_left ? std::nullopt : in_place(product.left, product.rows);
    std::optional<Source> right = packs_right ? std::nullopt : in_place(product.right, product.columns);
    if (packs_left == left.has_value() || packs_right == right.has_value()) return std::nullopt;

    // Packed operands take their order from what is already in memory.
    const Variables rows = by_stride(product.rows, result_);
    const Variables columns = by_stride(product.columns, result_);
    const Variables inner = by_stride(product.inner, left ? left->offset : right ? right->offset : Index());
    if (packs_left) left = packed(product.left, rows, inner, left_packing);
    if (packs_right) right = packed(product.right, columns, inner, right_packing);

    const std::array groups{matrix_axis(rows, 0, left->offset, result_),
                            matrix_axis(columns, 1, right->offset, result_),
                            matrix_axis(inner, 2, left->offset, right->offset)};
    if (groups[2].size() != inner.size()) return std::nullopt;

    GemmCalls fitted{operand(*left), operand(*right), {}, 0};
    for (const BoxRun& run : route_.cover.runs) {
      const std::optional<symbolic::Gemm> call = call_for(run, groups, *left, *right);
      if (!call) return std::nullopt;
      fitted.calls.push_back(*call);
      fitted.seconds += seconds_of(*call);
    }
    fitted.calling_seconds = fitted.seconds;
    // A copy also takes memory, so it has to win clearly.
    for (const auto& [packing, side] : {std::pair{left_packing, &fitted.left}, {right_packing, &fitted.right}}) {
      const double weight = packing == Packing::none ? 0 : packing == Packing::as_it_lies ? 2 : 2.5;
      const double copying = cost_.kernel(0, 2 * side->demand.volume() * size_of(side->tensor.dtype()), DType::f32);
      fitted.seconds += weight * copying;
      if (packing != Packing::none) fitted.copying_seconds += copying;
    }
    // The library writes rows, so a result that lies by columns is the transposed product.
    if (writes_columns(groups)) std::swap(fitted.left, fitted.right);
    return fitted;
  }

 private:
  Zone in_domain(const BoxRun& run) const {
    Sizes extents(3, most_i32);
    std::vector<Index> variables(3);
    for (int axis = 0; axis < 3; ++axis) {
      if (const auto cut = route_.cut_variables[axis])
        variables[axis] = Index::axis(*cut, extents[axis] = domain_[*cut]);
    }
    Zone zone(domain_);
    for (int a = 0; a < 3; ++a) {
      if (!route_.cut_variables[a]) continue;
      const Zone boxes = run.hull_in(extents);
      zone.restrict(*route_.cut_variables[a], boxes.range(a));
      for (int b = 0; b < 3; ++b) {
        if (route_.cut_variables[b]) zone.constrain(boxes.difference(a, b).hi - variables[a] + variables[b]);
      }
    }
    return zone;
  }

  /// A factor must be zero wherever it meets no point of the zone, since boxes reach beyond it.
  Scalar mask_of(const Variables& own) const {
    const Variables variables = joined({route_.product.batch, own, route_.product.inner});
    const Zone zone = projection(route_.product.zone, variables);
    return simplify(lies_in(zone, ChosenAxes(variables, domain_).subscripts), ir::Facts(covered_));
  }

  /// Whether what a load reads is zero in any case wherever `mask` does not hold.
  bool is_zero_outside(const Scalar& load, const Scalar& mask) const {
    if (is_true(mask)) return true;
    if (load.tensor().kind() != Definition::Kind::map || !is_true(within_bounds(load))) return false;
    const Scalar support = ir::substitute(split_guard(load.tensor().body(), false).condition, load.subscripts());
    return ir::cases_where(conjoin(support, negate(mask)), true, ir::Facts(covered_)).empty();
  }

  std::optional<Source> in_place(const Scalar& factor, const Variables& own) const {
    auto [scale, load] = cost_.options().strict ? Scaled{1, factor} : split_scale(factor);
    const bool conjugated = load.op() == Op::conj;
    if (conjugated) load = Scalar(load.operand(0));
    if (load.op() != Op::load || !is_zero_outside(load, mask_of(own))) return std::nullopt;
    Source source{load, layouts_.of(load.tensor()), layouts_.offset_of(load), conjugated, scale};
    return source.offset.is_linear() && is_aligned(source.layout) ? std::optional(source) : std::nullopt;
  }

  Source packed(const Scalar& factor, const Variables& own, const Variables& inner, Packing packing) const {
    const Scalar value = masked(mask_of(own), factor);
    Variables batch = route_.product.batch;
    std::erase_if(batch, [&](int variable) { return !value.uses(variable); });
    const bool own_is_fast = layouts_.lies_along(factor, domain_, own.back());
    const ChosenAxes axes(
        own_is_fast == (packing == Packing::as_it_lies) ? joined({batch, inner, own}) : joined({batch, own, inner}),
        domain_);
    const Definition copy = simplify(Definition::map("packed", axes.shape, ir::substitute(value, axes.renaming)));
    const std::vector<Definition> sources = ir::operands_of(copy);
    const Definition tensor = sources.size() == 1 ? copy.renamed("packed " + sources[0].name()) : copy;
    const TensorLayout layout = Layouts::temporary(tensor);
    return {ir::load(tensor, axes.subscripts), layout, ir::offset_of(axes.subscripts, layout.strides())};
  }

  GemmOperand operand(const Source& source) const {
    return {source.load.tensor(), source.layout,
            covered_.image(source.load.subscripts(), source.load.tensor().shape())};
  }

  /// The variables that make one axis of the matrices: the last, and those before it that continue it in both.
  Variables matrix_axis(const Variables& variables, int axis, const Index& a, const Index& b) const {
    if (route_.cut_variables[axis]) return {*route_.cut_variables[axis]};
    auto first = variables.end() - 1;
    const auto continues = [&](const Index& offset) {
      return offset.coefficient(*(first - 1)) == offset.coefficient(*first) * domain_[*first];
    };
    while (first != variables.begin() && continues(a) && continues(b)) --first;
    return {first, variables.end()};
  }

  bool writes_columns(const std::array<Variables, 3>& groups) const {
    return result_.coefficient(groups[1].back()) != 1;
  }

  struct Extent {
    Size size;
    Size stride;
  };

  /// A matrix whose rows, or else whose columns, are contiguous.
  std::optional<symbolic::Matrix> matrix(Size offset, const Extent& down, const Extent& across, bool conjugated) const {
    const symbolic::Address address{.offset = offset * size_of(route_.product.definition.dtype())};
    const auto leading = [](const Extent& outer, const Extent& inner) {
      const Size stride = outer.size == 1 ? inner.size : outer.stride;
      return (inner.stride == 1 || inner.size == 1) && stride >= inner.size && stride <= most_i32 ? stride : Size(0);
    };
    if (leading(down, across) != 0 && !conjugated)
      return symbolic::Matrix{address, leading(down, across), Matrix::Form::plain};
    if (leading(across, down) == 0) return std::nullopt;
    return symbolic::Matrix{address, leading(across, down),
                            conjugated ? Matrix::Form::adjoint : Matrix::Form::transposed};
  }

  std::optional<symbolic::Gemm> call_for(const BoxRun& run, const std::array<Variables, 3>& groups, const Source& left,
                                         const Source& right) const {
    const bool swaps = writes_columns(groups);
    const Source& a = swaps ? right : left;
    const Source& b = swaps ? left : right;
    const int i = swaps ? 1 : 0;
    const int j = 1 - i;
    const auto extent = [&](const Index& offset, int axis) {
      return Extent{route_.cut_variables[axis] ? run.size[axis] : route_.product.extent(groups[axis]),
                    offset.coefficient(groups[axis].back())};
    };
    const auto moved = [&](const Index& offset, const Triple& by) {
      return by[0] * extent(offset, 0).stride + by[1] * extent(offset, 1).stride + by[2] * extent(offset, 2).stride;
    };
    const auto matrix_of = [&](const Index& offset, int down, int across, bool conjugated) {
      return matrix(offset.constant() + moved(offset, run.first), extent(offset, down), extent(offset, across),
                    conjugated);
    };
    const std::optional<symbolic::Matrix> first = matrix_of(a.offset, i, 2, a.conjugated);
    const std::optional<symbolic::Matrix> second = matrix_of(b.offset, 2, j, b.conjugated);
    const std::optional<symbolic::Matrix> product = matrix_of(result_, i, j, false);
    if (!first || !second || !product || product->form != Matrix::Form::plain) return std::nullopt;

    symbolic::Gemm call{.dtype = route_.product.definition.dtype(),
                        .m = extent(result_, i).size,
                        .n = extent(result_, j).size,
                        .k = extent(result_, 2).size,
                        .a = *first,
                        .b = *second,
                        .c = *product,
                        .alpha = a.scale * b.scale,
                        .beta = run.accumulates ? 1 : 0,
                        .scales = {},
                        .batch = batch_axes(groups, a.offset, b.offset),
                        .tf32 = cost_.options().tf32};
    if (run.count > 1)
      call.batch.push_back(
          {run.count, moved(a.offset, run.shift), moved(b.offset, run.shift), moved(result_, run.shift)});
    if (run.triangle && !mark_triangle(call, *run.triangle, i, a.load.tensor() == b.load.tensor())) return std::nullopt;
    const auto steps_back = [](const symbolic::BatchAxis& axis) { return axis.a < 0 || axis.b < 0 || axis.c < 0; };
    return std::ranges::any_of(call.batch, steps_back) ? std::nullopt : std::optional(call);
  }

  /// `down` is the axis of the cover that runs down the call's result. Fails if trmm cannot take these forms.
  static bool mark_triangle(symbolic::Gemm& call, std::pair<int, int> triangle, int down, bool reads_one_tensor) {
    const auto part = [&](int rows) { return triangle.first == rows ? Matrix::Part::lower : Matrix::Part::upper; };
    const auto spans = [&](int axis) { return triangle.first == axis || triangle.second == axis; };
    const auto is_plain = [](const symbolic::Matrix& matrix) { return matrix.form == Matrix::Form::plain; };
    if (spans(2)) {
      (spans(down) ? call.a : call.b).part = part(spans(down) ? down : 2);
      return is_plain(spans(down) ? call.b : call.a);
    }
    // A plain gemm gives the triangle too, so this cannot fail.
    const bool is_one_matrix =
        reads_one_tensor && call.a.address == call.b.address && call.a.leading == call.b.leading &&
        std::ranges::all_of(call.batch, [](const symbolic::BatchAxis& axis) { return axis.a == axis.b; });
    if (is_one_matrix && is_plain(call.a) != is_plain(call.b) && call.alpha.imag() == 0) call.c.part = part(down);
    return true;
  }

  /// All axes of the result that are not in the matrices, merged where they continue each other.
  std::vector<symbolic::BatchAxis> batch_axes(const std::array<Variables, 3>& groups, const Index& a,
                                              const Index& b) const {
    const Product& product = route_.product;
    Variables variables = joined({product.batch, product.rows, product.columns});
    std::erase_if(variables,
                  [&](int v) { return std::ranges::count(groups[0], v) + std::ranges::count(groups[1], v) > 0; });
    std::vector<symbolic::BatchAxis> axes;
    for (const int variable : by_stride(variables, result_)) {
      symbolic::BatchAxis axis{domain_[variable], a.coefficient(variable), b.coefficient(variable),
                               result_.coefficient(variable)};
      const Size n = axis.count;
      if (!axes.empty() && axes.back().a == axis.a * n && axes.back().b == axis.b * n && axes.back().c == axis.c * n) {
        axis.count *= axes.back().count;
        axes.pop_back();
      }
      axes.push_back(axis);
    }
    return axes;
  }

  double seconds_of(const symbolic::Gemm& call) const {
    double count = 1;
    double longest = 1;
    for (const symbolic::BatchAxis& axis : call.batch) {
      count *= estimate(axis.count);
      longest = std::max(longest, estimate(axis.count));
    }
    if (route_.cover.runs[0].triangle)
      return cost_.triangular({call.m, call.n, call.k, count}, call.dtype, call.a.part == call.b.part);
    return cost_.gemm({call.m, call.n, call.k, longest}, call.dtype, count / longest);
  }

  const LibraryRoute& route_;
  Sizes domain_;
  Index result_;
  const Layouts& layouts_;
  CostModel cost_;
  Zone covered_;  ///< Holds every box.
};

bool needs_conversion(DType dtype, const CostModel& cost) { return ir::is_half(dtype) && !cost.target().is_gpu(); }

}  // namespace

std::optional<GemmCalls> fit_gemm(const LibraryRoute& route, const TensorLayout& result, const Layouts& layouts,
                                  const CostModel& cost) {
  if (needs_conversion(result.dtype(), cost) || !is_aligned(result) || route.product.inner.empty()) return std::nullopt;
  const Fitter fitter(route, result, layouts, cost);
  std::optional<GemmCalls> best;
  constexpr std::array packings{Packing::none, Packing::as_it_lies, Packing::transposed};
  for (const Packing left : packings) {
    for (const Packing right : packings) {
      if (best && (left == Packing::transposed || right == Packing::transposed) && !route.cover.runs[0].triangle)
        continue;
      std::optional<GemmCalls> fitted = fitter.fit(left, right);
      if (fitted && (!best || fitted->seconds < best->seconds)) best = std::move(fitted);
    }
  }
  return best;
}

Scalar through_plain_product(const LibraryRoute& route, const CostModel& cost) {
  const Product& product = route.product;
  const Definition& original = product.definition;
  // A variable that the cover cuts is a matrix axis alone, so it goes last among its kind.
  const auto cut_last = [&](Variables variables, int axis) {
    std::ranges::stable_partition(variables, [&](int variable) { return variable != route.cut_variables[axis]; });
    return variables;
  };
  const Variables order = joined({product.batch, cut_last(product.rows, 0), cut_last(product.columns, 1)});
  const ChosenAxes axes(order, original.domain());
  const ChosenAxes domain(joined({order, product.inner}), original.domain());

  const DType dtype = needs_conversion(original.dtype(), cost) ? DType::f32 : original.dtype();
  const auto [guard, term] = split_guard(original.body(), false);
  const Scalar body =
      masked(guard, ir::binary(Op::mul, ir::cast(term.operand(0), dtype), ir::cast(term.operand(1), dtype)));
  const Sizes reduced(domain.shape.begin() + std::ssize(order), domain.shape.end());
  const Definition plain = original.with_domain(axes.shape, reduced, ir::substitute(body, domain.renaming));
  return ir::cast(ir::load(plain, axes.subscripts), original.dtype());
}

}  // namespace tensorc::compiler
