#include <doctest/doctest.h>

#include "tests/kernels/examples.hpp"

namespace tensorc::testing {

TEST_SUITE("kernels") {
  TEST_CASE("scatter_add") {
    check_results({
        {"scatter_add(v, p[1:], s), scatter_add(v, p[2], 5), scatter_add(A, p[1:], A[:, :2], 1)",
         "f32[3] 1 6 3; f32[3] 1 7 3; f32[2,3] 1 5 3 4 14 6"},
        {"scatter_add(v, p, v, mode='drop'), scatter_add(v, p, v, mode='clip'), scatter_add(v, p, v, mode='wrap')",
         "f32[3] 1 7 3; f32[3] 3 5 4; f32[3] 1 8 3"},
        {"scatter_add(A, (p % 2, p % 3), v), scatter_add(A, (p[:, None] % 2, X[0, 0]), 1)",
         "f32[2,3] 1 4 3 4 9 6; f32[2,3] 2 3 3 6 7 6"},
        {"scatter_add(A, (1, p[1:]), 10), scatter_add(v, p[:0], 1), scatter_add(E, p[1:], 1, 1)",
         "f32[2,3] 1 2 3 4 25 6; f32[3] 1 2 3; f32[0,3]"},
        {"scatter_add(m, p[1:], True), scatter_add(z, p % 2, 1j), scatter_add(astype(p, i8), p[1:], 100)",
         "bool[3] True True True; c64[2] 1+3j 3+1j; i8[3] 7 -58 1"},
        {"scatter_add(v[:2], p[1:], N[0]), scatter_add(v, p[:2], N[0, ::-1], mode='drop')",
         "f32[2] 2 nan; f32[3] 1 3 3"},
    });
    check_faults({
        {"scatter_add(v, p, 1)",
         "scatter_add: indices into axis 0 of f32[3] must be from -3 to 2, but 7 is out of range"},
        {"scatter_add(v, v, 1)", "indices must be integers, but are f32[3]"},
        {"scatter_add(v, p, A)", "the values f32[2,3] do not broadcast to"},
        {"scatter_add(p, p, v)", "cannot hold the values f32[3]"},
        {"scatter_add(v, (p, p), 1)", "got 2 tensors of indices for f32[3]"},
        {"scatter_add(A, (p, p[1:]), 1)", "do not broadcast with"},
        {"scatter_add(A, [0, 1], 1)", "not a list of numbers"},
        {"scatter_add(E, p, 1)", "axis 0 of f32[0,3] is empty"},
        {"scatter_add(v, p, 1, mode='fill')", R"("raise", "drop", "clip" or "wrap")"},
    });
  }

  TEST_CASE("take_along_axis") {
    check_results({
        {"take_along_axis(A, X[:, 0] % 3 - 1), take_along_axis(A, p[None, :] % 2, 0)",
         "f32[2,2] 3 1 6 4; f32[1,3] 4 2 6"},
        {"take_along_axis(A, p[1:], None), take_along_axis(v[None], p[:, None], mode='fill')",
         "f32[2] 5 2; f32[3,1] nan 2 2"},
    });
    check_faults({{"take_along_axis(A, p)", "must have one rank"},
                  {"take_along_axis(A, p[:, None])", "broadcast along all axes but 1"},
                  {"take_along_axis(v, p)", "but 7 is out of range"}});
  }

  TEST_CASE("tensors as subscripts") {
    check_results({
        {"v[p[1:]], A[:, p[1:]], A[p % 2, p % 3], A[p[2]]", "f32[2] 2 2; f32[2,2] 2 2 5 5; f32[3] 5 2 5; f32[3] 4 5 6"},
        // Tensors and integers that are not all neighbours put their axes first.
        {"q = p % 2; X[q, :2, q], X[1, :2, q], X[:, 1, q]",
         "i32[3,2] 7 9 0 2 7 9; i32[3,2] 7 9 6 8 7 9; i32[2,3] 3 2 3 9 8 9"},
        {"q = p % 2; X[:1, q, ..., q], X[:1, q, None, q]", "i32[3,1] 3 0 3; i32[3,1,1] 3 0 3"},
        {"y[i] = v[p % 3][i] + sum(v[p[1:]])", "f32[3] 6 6 6"},
    });
    check_faults({{"v[p]", "subscript: indices into axis 0 of f32[3] must be from -3 to 2, but 7 is out of range"},
                  {"v[m]", "use where"},
                  {"v[v]", "indices must be integers"},
                  {"A[p, p[1:]]", "do not broadcast with"},
                  {"v[p:]", "a part of a slice must be"}});
  }
}

}  // namespace tensorc::testing
