#include "compiler/plan/gemm_tiles.hpp"

#include <algorithm>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;

/// One of the tile IR's variables over an extent of a call. A variable must have two values at least.
struct CallAxis {
  CallAxis(int variable, Size count) : extent(count), index(Index::axis(variable, max_of(count, 2))) {}

  Size extent;
  Index index;

  Scalar exists() const { return extent > 1 ? truth(true) : ir::at_most(index, 0); }
};

class GemmProgram {
 public:
  GemmProgram(const symbolic::Gemm& call, std::span<const Argument> arguments, const Tiling& tiling)
      : call_(call), computed_(ir::compute_type(call.dtype)), nest_{{}, tiling, {arguments.begin(), arguments.end()}} {}

  TileNest run() && {
    const CallAxis row(ir::tile::row, call_.m);
    const CallAxis column(ir::tile::column, call_.n);
    const CallAxis inner(ir::tile::inner, call_.k);
    const Scalar c = element_of("c", call_.c, &symbolic::BatchAxis::c, row, column);
    const Scalar a =
        masked(conjoin(row.exists(), inner.exists()), element_of("a", call_.a, &symbolic::BatchAxis::a, row, inner));
    const Scalar b = masked(conjoin(inner.exists(), column.exists()),
                            element_of("b", call_.b, &symbolic::BatchAxis::b, inner, column));
    const ir::tile::Tile product = ir::tile::make_tile("product", 0, computed_, row.index, column.index);

    ir::tile::Kernel& kernel = nest_.kernel;
    kernel.extents = {count_of(call_.batch), row.index.bounds().size(), column.index.bounds().size()};
    kernel.parts = ir::ceil_div(call_.n, nest_.tiling.columns);
    kernel.sweep = {ir::tile::Dot{product, ir::cast(a, computed_), b, call_.dtype},
                    ir::tile::Store{c, ir::cast(scaled(product, ir::cast(c, computed_)), call_.dtype),
                                    conjoin(row.exists(), column.exists())}};
    return std::move(nest_);
  }

 private:
  /// Makes a tensor of the next argument.
  ir::Definition add_tensor(const char* name, const TensorLayout& layout, Size offset) {
    const auto position = static_cast<int>(nest_.views.size());
    const ir::Definition tensor = ir::Definition::input(name, position, layout.dtype(), layout.shape());
    nest_.views.emplace(tensor, View{position, layout.strides(), offset});
    const ir::Interval reach = ir::offset_range(layout);
    nest_.arguments[position].reach = {reach.lo + offset, reach.hi + offset};
    return tensor;
  }

  Scalar element_of(const char* name, const symbolic::Matrix& matrix, Size symbolic::BatchAxis::* stride,
                    const CallAxis& down, const CallAxis& across) {
    Sizes shape;
    Sizes strides;
    for (const symbolic::BatchAxis& axis : call_.batch) {
      shape.push_back(axis.count);
      strides.push_back(axis.*stride);
    }
    std::vector<Index> subscripts = ir::unflatten(Index::axis(ir::tile::batch, count_of(call_.batch)), shape);
    const bool is_plain = matrix.form == Matrix::Form::plain;
    subscripts.insert(subscripts.end(), {down.index, across.index});
    shape.insert(shape.end(), {down.extent, across.extent});
    strides.insert(strides.end(), {is_plain ? matrix.leading : 1, is_plain ? 1 : matrix.leading});
    const Scalar element = ir::load(
        add_tensor(name, {call_.dtype, shape, strides}, matrix.address.offset / size_of(call_.dtype)), subscripts);
    return matrix.form == Matrix::Form::adjoint && ir::is_complex(call_.dtype) ? ir::unary(Op::conj, element) : element;
  }

  /// alpha * product + beta * former, in which `former` has no part if beta is 0.
  Scalar scaled(const Scalar& product, const Scalar& former) {
    if (!call_.scales) {
      const Scalar term = times(call_.alpha, product);
      return call_.beta == 0.0 ? term : ir::binary(Op::add, term, times(call_.beta, former));
    }
    nest_.arguments.push_back({computed_, size_of(computed_), {}});
    const ir::Definition scales = add_tensor("scales", {computed_, {2}}, 0);
    const Scalar term = ir::binary(Op::mul, ir::load(scales, {0}), product);
    const Scalar beta = ir::load(scales, {1});
    return call_.beta == 0.0 ? term : ir::binary(Op::add, term, ir::binary(Op::mul, beta, former));
  }

  Scalar times(std::complex<double> scale, const Scalar& value) const {
    return scale == 1.0 ? value : ir::binary(Op::mul, ir::constant(scale, computed_), value);
  }

  const symbolic::Gemm& call_;
  DType computed_;
  TileNest nest_;
};

}  // namespace

TileNest gemm_in_tiles(const symbolic::Gemm& call, std::span<const Argument> arguments, const Target& target) {
  const GemmSize size{call.m, call.n, call.k, estimate(count_of(call.batch))};
  const ProductTile tile = fastest_product_tile(size, call.dtype, {}, target).value().tile;
  return GemmProgram(call, arguments, sliced_tiling(tile, call.dtype)).run();
}

}  // namespace tensorc::compiler
