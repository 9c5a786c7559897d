// Long calls of the BLAS and LAPACK are made in pieces. Here pieces are so small that short calls have many.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <random>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/sparse/pairs.hpp"
#include "ir/number.hpp"
#include "runtime/cpu/gemm.hpp"
#include "runtime/cpu/pairs.hpp"
#include "runtime/cpu/triangles.hpp"

namespace tensorc::runtime::pieces {
namespace {

using compiler::Matrix;
using Form = Matrix::Form;
using Part = Matrix::Part;

constexpr double small_piece = 1 << 18;
constexpr std::int64_t leading = 210;
constexpr std::int64_t area = leading * leading;
constexpr std::array all_forms{Form::plain, Form::transposed, Form::adjoint};

/// Three square matrices, end to end, whose triangles are well conditioned and positive definite.
class Squares {
 public:
  Squares(DType dtype, unsigned seed) : dtype_(dtype), bytes_(3 * area * size_of(dtype)) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> small(-0.02, 0.02);
    for (std::int64_t n = 0; n < 3 * area; ++n) {
      const bool is_diagonal = n % area % (leading + 1) == 0;
      set(n, is_diagonal ? 2 + small(random) : std::complex(small(random), small(random)));
    }
  }

  void* data() { return bytes_.data(); }
  void set(std::int64_t n, std::complex<double> value) {
    ir::write_element(dtype_, &bytes_[n * size_of(dtype_)], value);
  }
  std::complex<double> get(std::int64_t n) const {
    return ir::as_complex(ir::read_element(dtype_, &bytes_[n * size_of(dtype_)]));
  }

 private:
  DType dtype_;
  std::vector<std::byte> bytes_;
};

/// Whether `call(result, pool, piece_cost)` changes `start`, and in small pieces just as it does at once.
template <typename Call>
bool is_same_in_pieces(const Squares& start, const Call& call) {
  static cpu::ThreadPool pool(2);
  Squares whole = start;
  Squares cut = start;
  call(whole.data(), pool, std::numeric_limits<double>::infinity());
  call(cut.data(), pool, small_piece);
  bool has_changed = false;
  for (std::int64_t n = 0; n < 3 * area; ++n) {
    const bool are_nan = std::isnan(whole.get(n).real()) && std::isnan(cut.get(n).real());
    if (!are_nan && !(std::abs(whole.get(n) - cut.get(n)) < 1e-5)) return false;
    has_changed = has_changed || whole.get(n) != start.get(n);
  }
  return has_changed;
}

Matrix matrix(Form form, Part part = Part::whole) { return {{}, leading, form, part}; }

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("a product in pieces is the whole product") {
    for (const DType dtype : {DType::f32, DType::c128}) {
      Squares a(dtype, 1);
      Squares b(dtype, 2);
      const Squares c(dtype, 3);
      const auto agrees = [&](std::array<std::int64_t, 3> sides, std::array<Matrix, 3> operands, double beta,
                              std::int64_t members = 1) {
        compiler::Gemm call{dtype,
                            sides[0],
                            sides[1],
                            sides[2],
                            operands[0],
                            operands[1],
                            operands[2],
                            0.5,
                            beta,
                            {},
                            {{members, area, area, area}}};
        void* const right = call.c.part == Part::whole ? b.data() : a.data();
        if (beta == 3) call.scales.emplace();
        return is_same_in_pieces(c, [&](void* result, cpu::ThreadPool& pool, double piece_cost) {
          cpu::gemm(call, {a.data(), right, result, call.scales ? b.data() : nullptr}, pool, piece_cost);
        });
      };
      const Matrix plain = matrix(Form::plain);
      CHECK(agrees({70, 50, 60}, {plain, plain, plain}, 3, 3));
      CHECK(agrees({200, 150, 90}, {plain, plain, plain}, 3));
      for (const Form form : all_forms) {
        CHECK(agrees({201, 133, 170}, {matrix(form), plain, plain}, 0));
        CHECK(agrees({97, 205, 170}, {plain, matrix(form), plain}, 2));
        for (const Part part : {Part::lower, Part::upper}) {
          CHECK(agrees({150, 201, 150}, {matrix(form, part), plain, plain}, 0));
          CHECK(agrees({201, 150, 150}, {plain, matrix(form, part), plain}, 0, 2));
          if (form == Form::plain) continue;
          CHECK(agrees({203, 203, 130}, {matrix(form), plain, matrix(Form::plain, part)}, 2));
          CHECK(agrees({130, 130, 203}, {plain, matrix(form), matrix(Form::plain, part)}, 0));
        }
      }
    }
  }

  TEST_CASE("a solve in pieces is the whole solve") {
    for (const DType dtype : {DType::f32, DType::c128}) {
      Squares a(dtype, 1);
      const Squares c(dtype, 2);
      for (const Form form : all_forms) {
        for (const Form c_form : {Form::plain, Form::transposed}) {
          if (form == Form::adjoint && c_form != Form::plain) continue;
          for (const Part part : {Part::lower, Part::upper}) {
            for (const std::int64_t columns : {1, 205}) {
              const compiler::LibraryCall call{
                  ir::Routine::solve_triangular, dtype,       170, columns, matrix(form, part), {}, matrix(c_form),
                  {{2, area, 0, area}},          columns == 1};
              CHECK(is_same_in_pieces(c, [&](void* result, cpu::ThreadPool& pool, double piece_cost) {
                cpu::solve(call, a.data(), result, pool, piece_cost);
              }));
            }
          }
        }
      }
    }
  }

  TEST_CASE("a factorization in pieces is the whole one, and all NaN wherever it fails") {
    for (const DType dtype : {DType::f32, DType::c128}) {
      for (const Form form : {Form::plain, Form::transposed}) {
        for (const std::int64_t bad_pivot : {0, 120, 204}) {
          Squares c(dtype, 1);
          c.set(area + bad_pivot * (leading + 1), -1);
          const compiler::LibraryCall call{ir::Routine::cholesky, dtype, 205, 205, {}, {}, matrix(form, Part::lower),
                                           {{3, 0, 0, area}}};
          CHECK(is_same_in_pieces(c, [&](void* result, cpu::ThreadPool& pool, double piece_cost) {
            cpu::factor(call, result, pool, piece_cost);
          }));
        }
      }
    }
  }

  TEST_CASE("a list of pairs in pieces is the whole list") {
    Squares a(DType::f32, 1);
    compiler::sparse::PairList list;
    list.dtype = DType::f32;
    for (std::int64_t n = 0; n < 9; ++n) {
      auto& pair = list.pairs.emplace_back();
      pair.a = pair.b = n;
      pair.k = pair.a_leading = pair.b_leading = 200;
      auto& sum = list.sums.emplace_back();
      sum.m = sum.n = sum.c_leading = 100;
      sum.c = n * 10'000;
      sum.first = n;
      sum.end = n + 1;
    }
    CHECK(is_same_in_pieces(a, [&](void* result, cpu::ThreadPool& pool, double piece_cost) {
      cpu::multiply_pairs(list, {a.data(), a.data(), result, nullptr}, pool, piece_cost);
    }));
  }
}

}  // namespace tensorc::runtime::pieces
