#include <doctest/doctest.h>

#include "tests/kernels/examples.hpp"

namespace tensorc::testing {

TEST_SUITE("kernels") {
  TEST_CASE("places, spreads and running products") {
    check_results({
        {"argmax(A), argmin(A, 1), argmax(m), argmax(N, 1), argmin(N)",
         "i64[] 5; i64[2] 0 0; i64[] 0; i64[2] 1 1; i64[] 1"},
        {"var(v), std(v, ddof=1), var(v, correction=2.5), var(z), var(s)",
         "f32[] 0.66667; f32[] 1; f32[] 4; f32[] 3.25; f32[] 0"},
        {"var(E, 0), var(v, ddof=3), var(N, 1)", "f32[3] nan nan nan; f32[] inf; f32[2] nan 0.25"},
        {"any(m), all(m), any(E), all(E), all(N)", "bool[] True; bool[] False; bool[] False; bool[] True; bool[] True"},
        {"cumprod(p), recurrence(v, p), recurrence(0.5, v)", "i64[3] 7 -14 -14; f64[3] 7 12 37; f32[3] 1 2.5 4.25"},
        {"logsumexp(v), logsumexp(E), logsumexp(v * inf), log_softmax(v)",
         "f32[] 3.4076; f32[] -inf; f32[] inf; f32[3] -2.4076 -1.4076 -0.40761"},
        {"var = v; all = var(var); std[any] = var[any] * all; std", "f32[3] 0.66667 1.3333 2"},
    });
    check_faults({
        {"argmax(E, 0)", "argmax: has no value over an empty axis of f32[0,3]"},
        {"std(v, ddof=1, correction=1)", "std: takes ddof or correction, but not both"},
        {"var(v, ddof=v)", "var: ddof must be a number"},
        {"logsumexp(z)", "logsumexp: does not take c64[2]"},
        {"recurrence(v, z)", "recurrence: shapes"},
        {"recurrence(s, s)", "recurrence: axis -1 is out of range"},
        {"fold(lambda a, b: (a + b,), (v,), (0,), 0)", "fold takes (combiner, terms, identity"},
        {"fold(lambda a, b: (a + s,), (v,), (0,), 0, 0, True)", "may use only its parameters, and 's' is not one"},
        {"fold(lambda a, b: (sum(a),), (v,), (0,), 0, 0, True)", "fold: a combiner may use only elementwise ops"},
        {"fold(lambda a: (a,), (v,), (0,), 0, 0, True)", "two parameters for each term"},
        {"fold(lambda a, b: (a + b,), (v,), (s,), 0, 0, True)", "an identity must be a literal"},
        {"scan(lambda a, b: (a + b,), (v,), (0,), 0, 1, True)", "scan: there is no component 1"},
        {"scan(lambda a, b: (a + b,), (A,), (0,), None, 0, True)", "scan: needs just one axis"},
    });
  }
}

}  // namespace tensorc::testing
