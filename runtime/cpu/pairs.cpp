#include "runtime/cpu/pairs.hpp"

#include <algorithm>
#include <complex>
#include <vector>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/pieces.hpp"
#include "runtime/system/interrupt.hpp"

namespace tensorc::runtime::cpu {
namespace {

using compiler::sparse::PairList;

/// Rows and columns of one sum.
struct SumTile {
  const PairList::Sum* sum;
  std::int64_t i;
  std::int64_t j;
  std::int64_t m;
  std::int64_t n;
};

/// A tile of the result stays in a core's own cache from one pair to the next.
constexpr std::int64_t longest_tile_side = 512;

std::int64_t even_share(std::int64_t extent) {
  return ir::round_up(ir::ceil_div(extent, ir::ceil_div(extent, longest_tile_side)), 16);
}

template <typename Element, auto& routine>
void sum_tile(const PairList& list, const GemmPointers& pointers, const SumTile& tile) {
  const PairList::Sum& sum = *tile.sum;
  Element* const c = static_cast<Element*>(pointers.c) + sum.c + tile.i * sum.c_leading + tile.j;
  for (std::int64_t row = 0; sum.first == sum.end && row < tile.m; ++row) {
    std::fill_n(c + row * sum.c_leading, tile.n, Element{});
  }
  const Element one = 1;
  for (std::int64_t n = sum.first; n < sum.end; ++n) {
    const PairList::Pair& pair = list.pairs[n];
    const auto* a =
        static_cast<const Element*>(pointers.a) + pair.a + tile.i * (list.a_is_transposed ? 1 : pair.a_leading);
    const auto* b =
        static_cast<const Element*>(pointers.b) + pair.b + tile.j * (list.b_is_transposed ? pair.b_leading : 1);
    const Element beta = n == sum.first ? 0 : 1;
    routine(CblasRowMajor, list.a_is_transposed ? CblasTrans : CblasNoTrans,
            list.b_is_transposed ? CblasTrans : CblasNoTrans, narrow(tile.m), narrow(tile.n), narrow(pair.k),
            as_argument(one), a, narrow(pair.a_leading), b, narrow(pair.b_leading), as_argument(beta), c,
            narrow(sum.c_leading));
  }
}

auto tile_summer_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return &sum_tile<float, cblas_sgemm>;
    case DType::f64: return &sum_tile<double, cblas_dgemm>;
    case DType::c64: return &sum_tile<std::complex<float>, cblas_cgemm>;
    case DType::c128: return &sum_tile<std::complex<double>, cblas_zgemm>;
    default: bug("BLAS has no product of {}", name_of(dtype));
  }
}

}  // namespace

void multiply_pairs(const PairList& list, const GemmPointers& pointers, ThreadPool& pool, double piece_cost) {
  std::vector<SumTile> tiles;
  std::vector<std::size_t> task_starts;
  std::int64_t cost = task_cost;
  double all_cost = 0;
  const auto summer = tile_summer_of(list.dtype);
  const auto run_tasks = [&] {
    task_starts.push_back(tiles.size());
    const BlasTurn turn;
    run_with_blas(pool, std::ssize(task_starts) - 1, [&](std::int64_t first, std::int64_t end) {
      const BlasSeat seat;
      for (std::size_t n = task_starts[first]; n < task_starts[end]; ++n) summer(list, pointers, tiles[n]);
    });
  };

  for (const PairList::Sum& sum : list.sums) {
    const std::int64_t m = std::min(even_share(sum.m), sum.m);
    const std::int64_t n = std::min(even_share(sum.n), sum.n);
    std::int64_t each = m * n;
    for (std::int64_t pair = sum.first; pair < sum.end; ++pair) each += m * n * list.pairs[pair].k + call_cost;
    for (std::int64_t i = 0; i < sum.m; i += m) {
      for (std::int64_t j = 0; j < sum.n; j += n) {
        // A piece ends where the threads have had equally many tasks.
        if (cost >= task_cost && all_cost >= piece_cost && std::ssize(task_starts) % pool.threads() == 0) {
          run_tasks();
          allow_interrupt();
          tiles.clear();
          task_starts.clear();
          all_cost = 0;
        }
        if (cost >= task_cost) task_starts.push_back(tiles.size());
        cost = (cost >= task_cost ? 0 : cost) + each;
        all_cost += static_cast<double>(each) * multiplication_cost(list.dtype);
        tiles.push_back({&sum, i, j, std::min(m, sum.m - i), std::min(n, sum.n - j)});
      }
    }
  }
  if (!tiles.empty()) run_tasks();
}

}  // namespace tensorc::runtime::cpu
