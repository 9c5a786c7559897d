// Cholesky, substitution and LU, of whole matrices and of bands.

#include <algorithm>
#include <array>

#include "ir/tile/batched/routines.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// Rows are solved for so many at a time, which share the loads of those before them.
constexpr std::int64_t rows_in_block = 4;

Scalar is_positive(const Scalar& a) { return below(like(a, 0), a); }
Scalar root_of_pivot(const Scalar& pivot) { return nan_unless(is_positive(pivot), unary(Op::sqrt, pivot)); }
Scalar multiplier(const Scalar& element, const Scalar& pivot) {
  return select(is_nought(pivot), element, element / pivot);
}
Scalar as_subscript(const Index& index) { return cast(index_value(index), DType::i32); }
Scalar negated_unless(const Scalar& condition, const Scalar& a) { return select(condition, a, -a); }

void clear_spare_rows(Writer& out, const Array& a, std::int64_t n) {
  out.each({n, a.rows()}, {0, a.columns()}, [&](const Index& i, const Index& j) { out.set(a(i, j), zero(a.dtype())); });
}

}  // namespace

std::vector<Array> write_cholesky(Writer& out, const Array& a) {
  const std::int64_t n = a.rows();
  out.loop({0, n}, [&](const Index& j) {
    const Scalar taken = out.sum({0, j}, [&](const Index& k) { return squared_modulus(a(j, k)); });
    out.set(a(j, j), root_of_pivot(real_part(a(j, j)) - taken));
    out.each({j + 1, n}, [&](const Index& i) {
      const Scalar dot = out.sum({0, j}, [&](const Index& k) { return a(i, k) * conjugate(a(j, k)); });
      out.set(a(i, j), (a(i, j) - dot) / real_part(a(j, j)));
    });
  });
  // NaN from a bad pivot reaches the last one.
  const Scalar is_definite = out.variable("is_definite", is_positive(real_part(a(n - 1, n - 1))));
  out.each({0, n}, {0, n}, [&](const Index& i, const Index& j) {
    out.set(a(i, j), select(at_most(j, i), nan_unless(is_definite, a(i, j)), zero(a.dtype())));
  });
  return {a};
}

std::vector<Array> write_substitution(Writer& out, const Array& t, const Array& x, Triangle triangle) {
  const std::int64_t n = x.rows();
  const auto solve_block = [&](const Index& top, std::int64_t rows) {
    const Span known = triangle.lower ? Span{0, top} : Span{top + rows, n};
    const auto row_at = [&](std::int64_t step) { return top + (triangle.lower ? step : rows - 1 - step); };
    out.each({0, x.columns()}, [&](const Index& j) {
      std::vector<Scalar> solved;
      for (std::int64_t step = 0; step < rows; ++step) {
        const Index i = row_at(step);
        Scalar rest = x(i, j) - out.sum(known, [&](const Index& k) { return t(i, k) * x(k, j); });
        for (std::int64_t earlier = 0; earlier < step; ++earlier) rest = rest - t(i, row_at(earlier)) * solved[earlier];
        out.set(x(i, j), solved.emplace_back(triangle.unit ? rest : rest / t(i, i)));
      }
    });
  };
  const std::int64_t blocks = n / rows_in_block;
  if (!triangle.lower) solve_block(blocks * rows_in_block, n % rows_in_block);
  out.loop({0, blocks}, [&](const Index& block) {
    solve_block((triangle.lower ? block : blocks - 1 - block) * rows_in_block, rows_in_block);
  });
  if (triangle.lower) solve_block(blocks * rows_in_block, n % rows_in_block);
  return {x};
}

// In Crout's order, which writes each element just once or twice.
std::vector<Array> write_lu(Writer& out, const Array& a) {
  const std::int64_t n = a.rows();
  const Array order = out.array("order", DType::i32, {n});
  const Scalar sign = out.variable("sign", constant(true, a.dtype()));
  out.each({0, n}, [&](const Index& i) { out.set(order(i), as_subscript(i)); });
  out.loop({0, n}, [&](const Index& k) {
    const auto eliminate = [&](const Index& i, const Index& j) {
      out.set(a(i, j), a(i, j) - out.sum({0, k}, [&](const Index& l) { return a(i, l) * a(l, j); }));
    };
    out.each({k, n}, [&](const Index& i) { eliminate(i, k); });
    const Scalar best =
        out.variable("best", out.argmax({k, n}, [&](const Index& i) { return size_by(Op::add, a(i, k)); }));
    out.set(sign, negated_unless(binary(Op::equal, best, as_subscript(k)), sign));
    out.at_once([&] { out.swap(order(k), order(out.choose({k, n}, best))); });
    out.each({0, n}, [&](const Index& j) { out.swap(a(k, j), a(out.choose({k, n}, best), j)); });
    out.each({k + 1, n}, [&](const Index& j) {
      eliminate(k, j);
      out.set(a(j, k), multiplier(a(j, k), a(k, k)));
    });
  });
  return {a, order, {sign.tensor()}};
}

std::vector<Array> write_band_cholesky(Writer& out, const Call& call, const Array& band) {
  const std::int64_t n = call.operands.front().rows;
  const std::int64_t b = call.below;
  clear_spare_rows(out, band, n);
  const Scalar is_definite = out.variable("is_definite", constant(true, DType::boolean));
  out.loop({0, n}, [&](const Index& j) {
    out.at_once([&] {
      const Scalar pivot =
          real_part(band(j, b)) - out.sum({0, b}, [&](const Index& k) { return squared_modulus(band(j, k)); });
      out.set(band(j, b), unary(Op::sqrt, pivot));
      out.set(is_definite, is_definite & is_positive(pivot));
    });
    out.each({1, b + 1}, [&](const Index& down) {
      const Scalar dot = out.sum({0, b}, [&](const Index& k) {
        return select(at_most(down, k), band(j + down, k - down) * conjugate(band(j, k)), zero(band.dtype()));
      });
      out.set(band(j + down, b - down), (band(j + down, b - down) - dot) / real_part(band(j, b)));
    });
  });
  out.each({0, n}, {0, b + 1},
           [&](const Index& i, const Index& k) { out.set(band(i, k), nan_unless(is_definite, band(i, k))); });
  return {band};
}

// At step k, element (i, j) of the window is element (k + i, k + j) of the matrix, so a narrow band is eliminated in
// registers. Each row of U takes the place of that row of the band, from its diagonal on.
std::vector<Array> write_band_solve(Writer& out, const Call& call, const Array& band, const Array& x) {
  const std::int64_t n = call.operands.front().rows;
  const std::int64_t b = call.below;
  const std::int64_t width = band.columns();
  const std::int64_t reach = call.pivots ? width : width - b;  // Of a row of U.
  const Span sides{0, x.columns()};
  const Scalar nothing = zero(band.dtype());
  const Array window = out.array("window", band.dtype(), {b + 1, width});
  const Array rest = out.array("rest", band.dtype(), {b + 1, width});
  const Array multipliers = out.array("multipliers", band.dtype(), {b + 1});
  const Array pivots = out.array("pivots", band.dtype(), {n});
  clear_spare_rows(out, band, n);
  clear_spare_rows(out, x, n);
  out.each({0, b + 1}, {0, width}, [&](const Index& i, const Index& j) {
    out.set(window(i, j), select(at_most(j - i + b, width - 1), band(i, j - i + b), nothing));
  });
  const Scalar is_regular = out.variable("is_regular", constant(true, DType::boolean));

  out.loop({0, n}, [&](const Index& k) {
    Scalar pivot = window(0, 0);
    if (call.pivots) {
      const Scalar best =
          out.variable("best", out.argmax({0, b + 1}, [&](const Index& i) { return size_by(Op::add, window(i, 0)); }));
      out.each({0, width}, [&](const Index& j) { out.swap(window(0, j), window(out.choose({0, b + 1}, best), j)); });
      out.each(sides, [&](const Index& j) { out.swap(x(k, j), x(k + out.choose({0, b + 1}, best), j)); });
      pivot = negated_unless(is_nought(best), pivot);
    }
    out.at_once([&] {
      out.set(pivots(k), pivot);
      out.set(is_regular, is_regular & unary(Op::bit_not, is_nought(window(0, 0))));
    });
    out.each({1, b + 1}, [&](const Index& i) { out.set(multipliers(i), multiplier(window(i, 0), window(0, 0))); });
    out.each({0, reach}, [&](const Index& j) { out.set(band(k, j), window(0, j)); });
    out.each({1, b + 1}, sides,
             [&](const Index& i, const Index& j) { out.set(x(k + i, j), x(k + i, j) - multipliers(i) * x(k, j)); });
    out.each({1, b + 1}, {1, width}, [&](const Index& i, const Index& j) {
      out.set(rest(i, j), select(at_most(j, reach - 1), window(i, j) - multipliers(i) * window(0, j), window(i, j)));
    });
    out.each({0, b}, {0, width - 1},
             [&](const Index& i, const Index& j) { out.set(window(i, j), rest(i + 1, j + 1)); });
    out.each({0, b}, [&](const Index& i) { out.set(window(i, width - 1), nothing); });
    out.each({0, width}, [&](const Index& j) { out.set(window(b, j), band(k + b + 1, j)); });
  });

  out.loop({0, n}, [&](const Index& step) {
    const Index i = n - 1 - step;
    out.each(sides, [&](const Index& j) {
      // The unknown that has just been found comes last, so that only one term waits for it.
      const Scalar dot = out.sum({1, reach}, [&](const Index& k) { return band(i, reach - k) * x(i + reach - k, j); });
      out.set(x(i, j), (x(i, j) - dot) / band(i, 0));
    });
  });
  out.each({0, n}, sides, [&](const Index& i, const Index& j) { out.set(x(i, j), nan_unless(is_regular, x(i, j))); });
  return {x, pivots};
}

}  // namespace tensorc::ir::tile::batched
