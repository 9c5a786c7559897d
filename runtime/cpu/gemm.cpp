#include "runtime/cpu/gemm.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/number.hpp"
#include "ir/types.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/pieces.hpp"
#include "runtime/system/interrupt.hpp"

namespace tensorc::runtime::cpu {
namespace {

using compiler::Gemm;
using compiler::Matrix;

template <typename Element>
std::array<Element, 2> scales_of(const Gemm& call, const GemmPointers& pointers) {
  std::array<Element, 2> scales{};
  if (call.scales) {
    std::memcpy(scales.data(), pointers.scales, sizeof scales);
  } else if constexpr (std::is_floating_point_v<Element>) {
    scales = {static_cast<Element>(call.alpha.real()), static_cast<Element>(call.beta.real())};
  } else {
    scales = {Element(call.alpha), Element(call.beta)};
  }
  return scales;
}

/// How each product of a batch is cut into tiles of its result, which are the tasks.
struct Tiling {
  std::int64_t m;  ///< Of a tile, as is `n`. The last ones may be smaller.
  std::int64_t n;

  std::int64_t across(const Gemm& call) const { return ir::ceil_div(call.n, n); }
  std::int64_t count(const Gemm& call) const { return ir::ceil_div(call.m, m) * across(call); }
};

/// trmm works in place, so the other factor is first copied to the result.
template <typename Element, auto& trmm>
void multiply_by_triangle(const Gemm& call, Tiling tile, Element alpha, const Element* a, const Element* b,
                          Element* c) {
  const bool is_left = call.a.part != Matrix::Part::whole;
  const Matrix& triangle = is_left ? call.a : call.b;
  const std::int64_t leading = (is_left ? call.b : call.a).leading;
  for (std::int64_t row = 0; row < tile.m; ++row) {
    std::copy_n((is_left ? b : a) + row * leading, tile.n, c + row * call.c.leading);
  }
  trmm(CblasRowMajor, is_left ? CblasLeft : CblasRight, stored_triangle(triangle), form_of(triangle), CblasNonUnit,
       narrow(tile.m), narrow(tile.n), as_argument(alpha), is_left ? a : b, narrow(triangle.leading), c,
       narrow(call.c.leading));
}

template <typename Element, auto& syrk, auto& herk>
void multiply_by_itself(const Gemm& call, Element alpha, Element beta, const Element* a, Element* c) {
  const auto run = [&](auto routine, auto scale, auto scale_of_c) {
    routine(CblasRowMajor, stored_triangle(call.c), form_of(call.a), narrow(call.m), narrow(call.k), scale, a,
            narrow(call.a.leading), scale_of_c, c, narrow(call.c.leading));
  };
  if (std::max(call.a.form, call.b.form) == Matrix::Form::adjoint) return run(herk, std::real(alpha), std::real(beta));
  run(syrk, as_argument(alpha), as_argument(beta));
}

/// The tiles from `first` to `end` of the batch, counted in row-major order.
template <typename Element, auto& routine, auto& trmm, auto& syrk, auto& herk>
void multiply(const Gemm& call, const GemmPointers& pointers, Tiling tiling, std::int64_t first, std::int64_t end) {
  const auto [alpha, beta] = scales_of<Element>(call, pointers);
  const BlasSeat seat;
  const std::int64_t tiles = tiling.count(call);
  for (std::int64_t task = first; task < end; ++task) {
    const std::int64_t i = task % tiles / tiling.across(call) * tiling.m;
    const std::int64_t j = task % tiling.across(call) * tiling.n;
    const Tiling tile{std::min(tiling.m, call.m - i), std::min(tiling.n, call.n - j)};
    const auto* a =
        static_cast<const Element*>(pointers.a) + i * (call.a.form == Matrix::Form::plain ? call.a.leading : 1);
    const auto* b =
        static_cast<const Element*>(pointers.b) + j * (call.b.form == Matrix::Form::plain ? 1 : call.b.leading);
    auto* c = static_cast<Element*>(pointers.c) + i * call.c.leading + j;
    const compiler::BatchAxis member = member_of(call.batch, task / tiles);
    a += member.a;
    b += member.b;
    c += member.c;
    if (call.c.part != Matrix::Part::whole) {
      multiply_by_itself<Element, syrk, herk>(call, alpha, beta, a, c);
    } else if (call.a.part != call.b.part) {
      multiply_by_triangle<Element, trmm>(call, tile, alpha, a, b, c);
    } else {
      routine(CblasRowMajor, form_of(call.a), form_of(call.b), narrow(tile.m), narrow(tile.n), narrow(call.k),
              as_argument(alpha), a, narrow(call.a.leading), b, narrow(call.b.leading), as_argument(beta), c,
              narrow(call.c.leading));
    }
  }
}

auto multiplier_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return &multiply<float, cblas_sgemm, cblas_strmm, cblas_ssyrk, cblas_ssyrk>;
    case DType::f64: return &multiply<double, cblas_dgemm, cblas_dtrmm, cblas_dsyrk, cblas_dsyrk>;
    case DType::c64: return &multiply<std::complex<float>, cblas_cgemm, cblas_ctrmm, cblas_csyrk, cblas_cherk>;
    case DType::c128: return &multiply<std::complex<double>, cblas_zgemm, cblas_ztrmm, cblas_zsyrk, cblas_zherk>;
    default: bug("BLAS has no product of {}", name_of(dtype));
  }
}

/// OpenBLAS keeps a product of up to so many multiplications on the calling thread.
bool is_single_threaded(const Gemm& call) {
  const std::int64_t limit = ir::is_complex(call.dtype) ? 1 << 15 : 1 << 18;
  return call.m * call.n <= limit / call.k && !call.has_triangle();
}

/// Halves the tiles until the threads have even shares. A triangle is never cut.
Tiling tiling_for(const Gemm& call, std::int64_t products, int threads) {
  constexpr std::int64_t shortest_side = 64;
  Tiling tiling{call.m, call.n};
  while (call.c.part == Matrix::Part::whole) {
    const std::int64_t tasks = products * tiling.count(call);
    const std::int64_t m = call.a.part == Matrix::Part::whole ? tiling.m : 0;
    const std::int64_t n = call.b.part == Matrix::Part::whole ? tiling.n : 0;
    if (tasks % threads == 0 || tasks >= std::int64_t{4} * threads || std::max(m, n) < 2 * shortest_side) break;
    std::int64_t& longer = m >= n ? tiling.m : tiling.n;
    longer = ir::round_up(ir::ceil_div(longer, 2), 16);
  }
  return tiling;
}

/// The BLAS's own threads share their copies of the operands, but wait for each other often. That pays only when
/// each has much to do, or when there is no other way to share the work out.
bool suits_library_threads(const Gemm& call, std::int64_t products, int threads) {
  if (call.c.part != Matrix::Part::whole) return products < threads;
  const double terms = static_cast<double>(call.m) * static_cast<double>(call.n) * static_cast<double>(call.k);
  return call.a.part == call.b.part && terms >= 0x1p29 * threads;
}

void multiply_at_once(const Gemm& call, const GemmPointers& pointers, ThreadPool& pool) {
  const auto multiplier = multiplier_of(call.dtype);
  const Tiling whole{call.m, call.n};
  const std::int64_t products = count_of(call.batch);

  if (is_single_threaded(call)) {
    const std::int64_t per_task = task_cost / (call.m * call.n * call.k + call_cost);
    const ForkDelay no_fork;
    return run_with_blas(pool, ir::ceil_div(products, per_task), [&](std::int64_t first, std::int64_t end) {
      multiplier(call, pointers, whole, first * per_task, std::min(end * per_task, products));
    });
  }

  const int threads = blas_threads(pool);
  BlasTurn turn;
  if (threads == 1 || suits_library_threads(call, products, threads)) {
    turn.use_library_threads(threads);
    return multiplier(call, pointers, whole, 0, products);
  }

  const Tiling tiling = tiling_for(call, products, threads);
  run_with_blas(pool, products * tiling.count(call),
                [&](std::int64_t first, std::int64_t end) { multiplier(call, pointers, tiling, first, end); });
}

/// Makes one product as two, or if a triangle is cut, as two triangles and the rectangle beside them.
void multiply_halves(Gemm call, const GemmPointers& pointers, ThreadPool& pool, double piece_cost) {
  enum Shaped : std::uint8_t { like_the_whole, rectangle };
  if (call.scales) {
    call.alpha = ir::as_complex(ir::read_element(call.dtype, pointers.scales));
    call.beta = ir::as_complex(ir::read_element(call.dtype, advanced(pointers.scales, call.dtype, 1)));
    call.scales.reset();
  }
  const auto piece = [&](Stretch i, Stretch j, Stretch k, Shaped shaped, std::complex<double> beta) {
    Gemm part = call;
    part.m = i.length;
    part.n = j.length;
    part.k = k.length;
    part.beta = beta;
    if (shaped == rectangle) part.a.part = part.b.part = part.c.part = Matrix::Part::whole;
    gemm(part,
         {element_of(pointers.a, call.dtype, call.a, i.start, k.start),
          element_of(pointers.b, call.dtype, call.b, k.start, j.start),
          element_of(pointers.c, call.dtype, call.c, i.start, j.start), nullptr},
         pool, piece_cost);
  };
  // The rows and the columns of the rectangle, in a triangle with these halves.
  const auto beside = [](const Matrix& triangle, std::array<Stretch, 2> halves) {
    return triangle.part == Matrix::Part::lower ? std::array{halves[1], halves[0]} : halves;
  };
  const Stretch rows{0, call.m};
  const Stretch columns{0, call.n};
  const Stretch sum{0, call.k};

  if (cuts_sum(call.k, std::max(call.m, call.n))) {
    const std::array halves = halves_of(call.k);
    if (call.a.part != Matrix::Part::whole) {
      for (const Stretch half : halves) piece(half, columns, half, like_the_whole, 0);
      const auto [i, k] = beside(call.a, halves);
      piece(i, columns, k, rectangle, 1);
    } else if (call.b.part != Matrix::Part::whole) {
      for (const Stretch half : halves) piece(rows, half, half, like_the_whole, 0);
      const auto [k, j] = beside(call.b, halves);
      piece(rows, j, k, rectangle, 1);
    } else {
      piece(rows, columns, halves[0], like_the_whole, call.beta);
      piece(rows, columns, halves[1], like_the_whole, 1);
    }
  } else if (call.c.part != Matrix::Part::whole) {
    for (const Stretch half : halves_of(call.m)) piece(half, half, sum, like_the_whole, call.beta);
    const auto [i, j] = beside(call.c, halves_of(call.m));
    piece(i, j, sum, rectangle, call.beta);
  } else if (call.m >= call.n) {
    for (const Stretch half : halves_of(call.m)) piece(half, columns, sum, like_the_whole, call.beta);
  } else {
    for (const Stretch half : halves_of(call.n)) piece(rows, half, sum, like_the_whole, call.beta);
  }
}

}  // namespace

void gemm(const Gemm& call, const GemmPointers& pointers, ThreadPool& pool, double piece_cost) {
  const std::int64_t products = count_of(call.batch);
  const double each = cost_of(call.dtype, call.m, call.n, call.k) / (call.has_triangle() ? 2 : 1);
  if (each * static_cast<double>(products) <= piece_cost) {
    multiply_at_once(call, pointers, pool);
    allow_interrupt();
  } else if (products == 1) {
    multiply_halves(call, pointers, pool, piece_cost);
  } else {
    halve_batch(call, pool.threads(), [&](const Gemm& half, const compiler::BatchAxis& offsets) {
      gemm(half,
           {advanced(pointers.a, call.dtype, offsets.a), advanced(pointers.b, call.dtype, offsets.b),
            advanced(pointers.c, call.dtype, offsets.c), pointers.scales},
           pool, piece_cost);
    });
  }
}

}  // namespace tensorc::runtime::cpu
