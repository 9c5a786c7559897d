// QR by Householder's reflections, and eigenvalues and singular values by Jacobi's rotations.

#include <cmath>
#include <limits>

#include "ir/tile/batched/routines.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// Jacobi's method converges quadratically, and seldom takes ten.
constexpr std::int64_t most_jacobi_sweeps = 30;

using Element = std::function<Scalar(const Index&, const Index&)>;

bool is_double(const Scalar& a) { return real_type(a.dtype()) == DType::f64; }

/// The greatest of a matrix of values, row by row so that threads can share the work.
Scalar greatest(Writer& out, const std::string& name, const Array& shaped, const Element& value) {
  const Array by_rows = out.array(name + "_in_row", value(0, 0).dtype(), {shaped.rows()});
  out.each({0, shaped.rows()}, [&](const Index& i) {
    out.set(by_rows(i), out.fold(Op::maximum, {0, shaped.columns()}, [&](const Index& j) { return value(i, j); }));
  });
  return out.variable(name, out.fold(Op::maximum, {0, shaped.rows()}, by_rows));
}

Scalar largest_of(Writer& out, const Array& shaped, const Element& element) {
  return greatest(out, "largest", shaped,
                  [&](const Index& i, const Index& j) { return size_by(Op::maximum, element(i, j)); });
}

Scalar is_finite(const Scalar& size) {
  return binary(Op::less_equal, size,
                like(size, is_double(size) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max()));
}

/// 2^-exponent for a size over 2^limit, 2^exponent for one under 2^-limit, and otherwise 1.
Scalar step_toward_one(const Scalar& size, int limit, int exponent) {
  const auto power = [&](int n) { return like(size, std::ldexp(1.0, n)); };
  return select(below(power(limit), size), power(-exponent),
                select(below(size, power(-limit)), power(exponent), power(0)));
}

/// A power of two that brings a size near 1, and so scales a matrix exactly.
Scalar normalizer_of(const Scalar& size) {
  Scalar scale = like(size, 1);
  for (int exponent = is_double(size) ? 512 : 64; exponent >= 4; exponent /= 2)
    scale = scale * step_toward_one(size * scale, exponent, exponent);
  return scale;
}

Array identity(Writer& out, const std::string& name, DType dtype, std::int64_t rows, std::int64_t columns) {
  Array eye = out.array(name, dtype, {rows, columns});
  out.each({0, rows}, {0, columns}, [&](const Index& i, const Index& j) {
    out.set(eye(i, j), select(same(i, j), constant(true, dtype), zero(dtype)));
  });
  return eye;
}

void update(Writer& out, const Array& a, const Element& value) {
  out.each({0, a.rows()}, {0, a.columns()}, [&](const Index& i, const Index& j) { out.set(a(i, j), value(i, j)); });
}

/// Leaves R on and above the diagonal of `a`, and returns Q. Reflection k is I - scale v v^H, where v is 1 at k, and
/// below that column k of `a`. LAPACK counts a head of -0 as negative.
Array reflect_to_triangle(Writer& out, const Array& a, bool heeds_signed_zeros) {
  const std::int64_t m = a.rows();
  const std::int64_t n = a.columns();
  const Array scales = out.array("scales", a.dtype(), {n});
  const Array along = out.array("along", a.dtype(), {n});
  const auto reflect = [&](const Array& x, const Index& k, const Scalar& scale, const Span& columns) {
    out.each(columns, [&](const Index& j) {
      const Scalar part =
          scale * (x(k, j) + out.sum({k + 1, m}, [&](const Index& i) { return conjugate(a(i, k)) * x(i, j); }));
      out.set(along(j), part);
      out.set(x(k, j), x(k, j) - part);
    });
    out.each({k + 1, m}, columns,
             [&](const Index& i, const Index& j) { out.set(x(i, j), x(i, j) - a(i, k) * along(j)); });
  };

  out.loop({0, n}, [&](const Index& k) {
    const Scalar tail = out.variable(
        "tail", out.fold(Op::maximum, {k + 1, m}, [&](const Index& i) { return size_by(Op::maximum, a(i, k)); }));
    // In this unit, the squares of the column neither overflow nor vanish.
    const Scalar size = larger(tail, size_by(Op::maximum, a(k, k)));
    const Scalar unit =
        out.variable("unit", is_double(size) ? step_toward_one(size, 300, 700) : step_toward_one(size, 40, 95));
    const Scalar weight = out.array("weight", a.dtype(), {})();
    out.at_once([&] {
      const Scalar head = a(k, k) * unit;
      const Scalar length = unary(Op::sqrt, squared_modulus(head) + out.sum({k + 1, m}, [&](const Index& i) {
        return squared_modulus(a(i, k) * unit);
      }));
      const Scalar first = real_part(a(k, k));
      const Scalar image =
          select(heeds_signed_zeros ? is_negative(first) | is_negative(like(first, 1) / first) : is_negative(first),
                 length, -length);
      const Scalar is_done = binary(Op::less_equal, tail, like(tail, 0)) & is_nought(imaginary_part(a(k, k)));
      out.set(scales(k), select(is_done, like(head, 0), (image - head) / image));
      out.set(weight, select(is_done, like(head, 0), like(head, 1) / (head - image)));
      out.set(a(k, k), select(is_done, a(k, k), cast(image / unit, a.dtype())));
    });
    out.each({k + 1, m}, [&](const Index& i) { out.set(a(i, k), a(i, k) * unit * weight); });
    reflect(a, k, conjugate(scales(k)), {k + 1, n});
  });

  Array q = identity(out, "Q", a.dtype(), m, n);
  out.loop({0, n}, [&](const Index& step) { reflect(q, n - 1 - step, scales(n - 1 - step), {n - 1 - step, n}); });
  return q;
}

/// Each round of a sweep turns disjoint pairs of neighbours, and lets the two change places. Rounds take the even pairs
/// and the odd ones by turns, so after n rounds all pairs have met. An item that is no longer `active` stays as it is.
class JacobiSweeps {
 public:
  /// The first of a pair, from the pair's number.
  using Pairs = std::function<Index(const Index&)>;
  using Round = std::function<void(const Span& pairs, const Pairs& first)>;

  JacobiSweeps(Writer& out, DType dtype, std::int64_t n, Scalar active)
      : out_(out),
        n_(n),
        active_(std::move(active)),
        sines_(out.array("sines", dtype, {std::max<std::int64_t>(n / 2, 1)})),
        cosines_(out.array("cosines", real_type(dtype), sines_.tile.shape())) {}

  /// Below this, the square of an element of a scaled matrix counts as 0.
  static Scalar least_square(const Scalar& square) { return like(square, is_double(square) ? 0x1p-400 : 0x1p-120); }

  void sweep(const Round& round) const {
    out_.loop({0, (n_ + 1) / 2}, [&](const Index& /*step*/) {
      for (const int odd : {0, 1}) round({0, (n_ - odd) / 2}, [&](const Index& pair) { return pair * 2 + odd; });
    });
  }

  /// Chooses the rotation that makes [[first, between], [., second]] diagonal, if it `turns`. Returns what that takes
  /// from the first element and gives to the second.
  Scalar choose(const Index& pair, const Scalar& first, const Scalar& between, const Scalar& second,
                const Scalar& turns) const {
    const Scalar half = (second - first) * like(first, 0.5);
    const Scalar square = squared_modulus(between);
    const Scalar radius = unary(Op::sqrt, half * half + square);
    const Scalar ratio =
        select(turns, like(half, 1) / (half + select(is_negative(half), -radius, radius)), like(half, 0));
    Scalar shift = square * ratio;
    const Scalar cosine = unary(Op::rsqrt, shift * ratio + like(half, 1));
    out_.set(sines_(pair), select(active_, between * (ratio * cosine), like(between, 1)));
    out_.set(cosines_(pair), select(active_, cosine, like(cosine, 0)));
    return shift;
  }

  /// Two elements of a row, or if it `is_adjoint`, of a column.
  void turn(const Index& pair, const Scalar& x, const Scalar& y, bool is_adjoint = false) const {
    const Scalar sine = is_adjoint ? conjugate(sines_(pair)) : sines_(pair);
    out_.set(x, sine * x + cosines_(pair) * y);
    out_.set(y, conjugate(sine) * y - cosines_(pair) * x);
  }

  void turn_columns(const Span& pairs, const Pairs& first, const Array& a) const {
    out_.each(pairs, {0, a.rows()},
              [&](const Index& pair, const Index& i) { turn(pair, a(i, first(pair)), a(i, first(pair) + 1)); });
  }

 private:
  Writer& out_;
  std::int64_t n_;
  Scalar active_;
  Array sines_;
  Array cosines_;
};

/// Sorts by selection, and moves the columns of the matrices along.
void sort_columns(Writer& out, const Array& values, bool rises, std::initializer_list<Array> matrices) {
  const std::int64_t n = values.rows();
  out.loop({0, n - 1}, [&](const Index& k) {
    const Scalar next =
        out.variable("next", out.argmax({k, n}, [&](const Index& j) { return rises ? -values(j) : values(j); }));
    out.at_once([&] { out.swap(values(k), values(out.choose({k, n}, next))); });
    for (const Array& a : matrices)
      out.each({0, a.rows()}, [&](const Index& i) { out.swap(a(i, k), a(i, out.choose({k, n}, next))); });
  });
}

}  // namespace

std::vector<Array> write_qr(Writer& out, const Array& a) {
  const Scalar largest = largest_of(out, a, a);
  const Array q = reflect_to_triangle(out, a, true);
  update(out, q, [&](const Index& i, const Index& j) { return nan_unless(is_finite(largest), q(i, j)); });
  out.each({0, a.columns()}, {0, a.columns()}, [&](const Index& i, const Index& j) {
    out.set(a(i, j), select(at_most(i, j), nan_unless(is_finite(largest), a(i, j)), zero(a.dtype())));
  });
  return {q, a};
}

// The diagonal is kept apart, in the values.
std::vector<Array> write_eigh(Writer& out, const Array& a) {
  const std::int64_t n = a.rows();
  const Scalar nothing = zero(a.dtype());
  const Scalar largest = largest_of(out, a, [&](const Index& i, const Index& j) {
    return select(at_most(j, i), select(at_most(i, j), cast(real_part(a(i, j)), a.dtype()), a(i, j)), nothing);
  });
  const Scalar scale = out.variable("scale", normalizer_of(largest));
  const Array values = out.array("values", real_type(a.dtype()), {n});
  const Array off = out.array("off", a.dtype(), {n, n});
  out.each({0, n}, [&](const Index& i) { out.set(values(i), real_part(a(i, i)) * scale); });
  update(out, off, [&](const Index& i, const Index& j) {
    return select(at_most(j + 1, i), a(i, j), select(at_most(i + 1, j), conjugate(a(j, i)), nothing)) * scale;
  });
  const Array vectors = identity(out, "V", a.dtype(), n, n);

  const auto is_far_from_diagonal = [&] {
    return greatest(out, "is_far", off, [&](const Index& i, const Index& j) {
      const Scalar noise = squared_modulus(larger(unary(Op::abs, values(i)), unary(Op::abs, values(j))) *
                                           like(scale, unit_roundoff(a.dtype())));
      return select(at_most(j + 1, i),
                    below(larger(noise, JacobiSweeps::least_square(noise)), squared_modulus(off(i, j))),
                    zero(DType::boolean));
    });
  };
  const Scalar active = is_far_from_diagonal();
  const JacobiSweeps jacobi(out, a.dtype(), n, active);
  out.loop_while(active, most_jacobi_sweeps, [&] {
    jacobi.sweep([&](const Span& pairs, const JacobiSweeps::Pairs& first) {
      out.each(pairs, [&](const Index& pair) {
        const Index p = first(pair);
        const Scalar square = squared_modulus(off(p + 1, p));
        const Scalar shift = jacobi.choose(pair, values(p), conjugate(off(p + 1, p)), values(p + 1),
                                           below(JacobiSweeps::least_square(square), square));
        out.set(values(p), select(active, values(p + 1) + shift, values(p)));
        out.set(values(p + 1), select(active, values(p) - shift, values(p + 1)));
        out.set(off(p, p + 1), nothing);
        out.set(off(p + 1, p), nothing);
      });
      jacobi.turn_columns(pairs, first, off);
      jacobi.turn_columns(pairs, first, vectors);
      out.each(pairs, {0, n}, [&](const Index& pair, const Index& j) {
        jacobi.turn(pair, off(first(pair), j), off(first(pair) + 1, j), true);
      });
    });
    out.set(active, is_far_from_diagonal());
  });

  sort_columns(out, values, true, {vectors});
  out.each({0, n}, [&](const Index& i) { out.set(values(i), nan_unless(is_finite(largest), values(i) / scale)); });
  update(out, vectors, [&](const Index& i, const Index& j) { return nan_unless(is_finite(largest), vectors(i, j)); });
  return {values, vectors};
}

// The columns are turned until they are orthogonal. Their QR then has a U even where one of them vanishes.
std::vector<Array> write_svd(Writer& out, const Array& a) {
  const std::int64_t n = a.columns();
  const Span rows{0, a.rows()};
  const auto squared_length = [&](const Index& j) {
    return out.sum(rows, [&](const Index& i) { return squared_modulus(a(i, j)); });
  };
  const Scalar largest = largest_of(out, a, a);
  const Scalar scale = out.variable("scale", normalizer_of(largest));
  update(out, a, [&](const Index& i, const Index& j) { return a(i, j) * scale; });
  const Array v = identity(out, "V", a.dtype(), n, n);

  // Rounding leaves about this cosine between two columns.
  const double noise = (3 + std::sqrt(a.rows())) * unit_roundoff(a.dtype());
  const Scalar active = out.variable("active", is_finite(largest));
  const Array has_turned = out.array("has_turned", DType::boolean, {std::max<std::int64_t>(n / 2, 1)});
  const JacobiSweeps jacobi(out, a.dtype(), n, active);
  out.loop_while(active, most_jacobi_sweeps, [&] {
    out.each({0, has_turned.rows()}, [&](const Index& pair) { out.set(has_turned(pair), zero(DType::boolean)); });
    jacobi.sweep([&](const Span& pairs, const JacobiSweeps::Pairs& first) {
      out.each(pairs, [&](const Index& pair) {
        const Index p = first(pair);
        const Scalar left = squared_length(p);
        const Scalar right = squared_length(p + 1);
        const Scalar between = out.sum(rows, [&](const Index& i) { return conjugate(a(i, p)) * a(i, p + 1); });
        const Scalar least = larger(left * right * like(left, noise * noise), JacobiSweeps::least_square(left));
        const Scalar turns = below(least, squared_modulus(between));
        jacobi.choose(pair, left, between, right, turns);
        out.set(has_turned(pair), has_turned(pair) | turns);
      });
      jacobi.turn_columns(pairs, first, a);
      jacobi.turn_columns(pairs, first, v);
    });
    out.set(active, active & out.fold(Op::maximum, {0, has_turned.rows()}, has_turned));
  });

  const Array values = out.array("values", real_type(a.dtype()), {n});
  out.each({0, n}, [&](const Index& j) {
    out.set(values(j), nan_unless(is_finite(largest), unary(Op::sqrt, squared_length(j)) / scale));
  });
  sort_columns(out, values, false, {a, v});
  // A needless sweep may change the sign of a zero.
  const Array u = reflect_to_triangle(out, a, false);
  update(out, u, [&](const Index& i, const Index& j) {
    return nan_unless(is_finite(largest), select(is_negative(real_part(a(j, j))), -u(i, j), u(i, j)));
  });
  update(out, v, [&](const Index& i, const Index& j) { return nan_unless(is_finite(largest), v(i, j)); });
  return {u, values, v};
}

}  // namespace tensorc::ir::tile::batched
