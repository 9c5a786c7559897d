#include <doctest/doctest.h>

#include "tests/kernels/examples.hpp"

using namespace tensorc::testing;

TEST_SUITE("kernels") {
  TEST_CASE("triangles") {
    check_results({
        {"tril(A), triu(A, 1)", "f32[2,3] 1 0 0 4 5 0; f32[2,3] 0 2 3 0 0 6"},
        {"tril(A, -1, fill=s)", "f32[2,3] 2 2 2 4 2 2"},
        {"tril(A, axes=(1, 0))", "f32[2,3] 1 2 3 0 5 6"},
        {"triu(X, axes=(0, 2))", "i32[2,3,2] 0 1 2 3 4 5 0 7 0 9 0 11"},
        {"tril(A, 2**63 - 1), tril(A, -2**63)", "f32[2,3] 1 2 3 4 5 6; f32[2,3] 0 0 0 0 0 0"},
        {"tril(N), symmetric(N)", "f32[2,2] 1 0 2 3; f32[2,2] 1 2 2 3"},
        {"symmetric(S, lower=False)", "f32[3,3] 1 2 3 2 5 6 3 6 9"},
        {"antisymmetric(S), antisymmetric(S, False)", "f32[3,3] 0 -4 -7 4 0 -8 7 8 0; f32[3,3] 0 2 3 -2 0 6 -3 -6 0"},
        {"symmetric(X[:, :2], axes=(0, 1, 2))", "i32[2,2,2] 0 6 6 8 6 8 8 9"},
        {"symmetric(X, axes=(2, 0))", "i32[2,3,2] 0 1 2 3 4 5 1 7 3 9 5 11"},
        {"antisymmetric(N), antisymmetric(E[:, :0])", "f32[2,2] 0 -2 2 0; f32[0,0]"},
        {"tril(N > 0)", "bool[2,2] True False True True"},
        {"tril(X[0, :2], fill=-inf)", "f64[2,2] 0 -inf 2 3"},
        {"triu(E, -1)", "f32[0,3]"},
    });
    check_faults({
        {"tril(v)", "tril: needs a tensor of rank 2 or more, but got f32[3]"},
        {"triu(A, axes=(1, -1))", "axis 1 is given twice"},
        {"tril(A, fill=v)", "fill must be a number"},
        {"symmetric(A)", "square matrices, but got f32[2,3]"},
        {"symmetric(X, axes=(0, 1, 2))", "axes 0 and 1 of i32[2,3,2] must have the same extent"},
        {"antisymmetric(S, axes=0)", "antisymmetric: needs two or more axes, but got 1"},
        {"antisymmetric(S, axes=(0, -2))", "axis 0 is given twice"},
        {"antisymmetric(S > 0)", "needs numbers"},
    });
  }

  TEST_CASE("packed triangles") {
    check_results({
        {"pack_tril(S), pack_tril(S, -1), pack_tril(S, 1)", "f32[6] 1 4 5 7 8 9; f32[3] 4 7 8; f32[8] 1 2 4 5 6 7 8 9"},
        {"pack_tril(A), pack_tril(X), pack_tril(N)", "f32[3] 1 4 5; i32[2,5] 0 2 3 4 5 6 8 9 10 11; f32[3] 1 2 3"},
        {"pack_tril(A, 2**63 - 1), pack_tril(A, -2**63), pack_tril(E)", "f32[6] 1 2 3 4 5 6; f32[0]; f32[0]"},
        {"unpack_tril(A), unpack_tril(v, -1)", "f32[2,2,2] 1 0 2 3 4 0 5 6; f32[3,3] 0 0 0 1 0 0 2 3 0"},
        {"unpack_tril(pack_tril(S, 1), 1)", "f32[3,3] 1 2 0 4 5 6 7 8 9"},
        {"unpack_tril(v[:0]), unpack_tril(v[:0], -1), unpack_tril(v[:1], 2**63 - 1)",
         "f32[0,0]; f32[1,1] 0; f32[1,1] 1"},
    });
    check_faults({
        {"pack_tril(v)", "pack_tril: needs a tensor of rank 2 or more"},
        {"unpack_tril(v[:2])", "one of 1 rows has 1, and one of 2 has 3"},
        {"unpack_tril(v, -2**63)", "too large"},
    });
  }

  TEST_CASE("take") {
    check_results({
        {"take(v, p[1:]), take(A, p[1:], 1), take(A, -1, 0), take(s, 0)",
         "f32[2] 2 2; f32[2,2] 2 2 5 5; f32[3] 4 5 6; f32[] 2"},
        {"take(v, p, mode='fill'), take(A, p, 1, 'fill')", "f32[3] nan 2 2; f32[2,3] nan 2 2 nan 5 5"},
        {"take(p, X[0] - 4, mode='fill'), take(A.T, p, mode='fill')", "i32[3,2] 0 7 -2 1 7 -2; f32[3] nan 3 4"},
        {"take(v, astype(p, u64), mode='fill'), take(E, p[:1], 0, 'fill')", "f32[3] nan nan 2; f32[1,3] nan nan nan"},
        {"take(v, p, mode='clip'), take(v, astype(p, u64), mode='clip')", "f32[3] 3 1 2; f32[3] 3 3 2"},
        {"take(v, p, mode='wrap'), take(E, p[:0], 0)", "f32[3] 2 2 2; f32[0,3]"},
    });
    check_faults({{"take(v, m)", "indices must be integers, but are bool[3]"},
                  {"take(v, p, 1)", "out of range"},
                  {"take(v, p)", "take: indices into axis 0 of f32[3] must be from -3 to 2, but 7 is out of range"},
                  {"take(A, -3, 0)", "must be from -2 to 1, but -3 is out of range"},
                  {"take(E, p, 0, 'clip')", "axis 0 of f32[0,3] is empty"},
                  {"take(v, p, mode='drop')", "mode must be"}});
  }

  TEST_CASE("solves") {
    check_results({
        {"cholesky(N + 4 * eye(2) - 1), cholesky(N)", "f64[2,2] 2 0 0.5 2.3979; f32[2,2] nan 0 nan nan"},
        {"cholesky(outer(z, conj(z)) + diag_embed(v[:2] * 4 + 1j))", "c64[2,2] 3+0j 0+0j 0.33333-2.3333j 3.5277+0j"},
        {"solve_triangular(N, A), solve_triangular(N, v[:2], unit=True)",
         "f32[2,3] 1 2 3 0.66667 0.33333 0; f32[2] 1 0"},
        {"solve_triangular(S, X[:, :, :1], False, True)", "f64[2,3,1] 32 -22 4 80 -52 10"},
        {"cholesky(E[:, :0]), solve_triangular(S, E.T), solve_triangular(E[:, :0], E)", "f32[0,0]; f32[3,0]; f32[0,3]"},
    });
    check_types({{"cholesky(X[0, :2]), cholesky(astype(S, bf16)), solve_triangular(N, z)", "f64 bf16 c64"}});
    check_faults({
        {"cholesky(A)", "cholesky: needs square matrices, but got f32[2,3]"},
        {"solve_triangular(S, A)", "f32[3,3] has 3 rows, but f32[2,3] has 2"},
        {"solve_triangular(broadcast_to(S, (3, 3, 3)), X)", "batch axes"},
    });
  }

  TEST_CASE("diagonals") {
    check_results({
        {"diagonal(A), diagonal(A, 2), diagonal(A, -1)", "f32[2] 1 5; f32[1] 3; f32[1] 4"},
        {"diagonal(A, 2**63 - 1), trace(A, -9)", "f32[0]; f32[] 0"},
        {"diagonal(X, 0, 0, 2)", "i32[3,2] 0 7 2 9 4 11"},
        {"diagonal(S, 1, 1, 0), trace(X)", "f32[2] 4 8; i64[2] 3 15"},
        {"diag_embed(v[:2], 1), diag_embed(v[:2], 1, -1, -2)",
         "f32[3,3] 0 1 0 0 0 2 0 0 0; f32[3,3] 0 0 0 1 0 0 0 2 0"},
        {"diag_embed(A[:, :1], -1, 0, 2)", "f32[2,2,2] 0 0 0 0 1 0 4 0"},
        {"diag_embed(v[:0], 2)", "f32[2,2] 0 0 0 0"},
        {"eye(2), eye(2, 3, 1, dtype=i8)", "f64[2,2] 1 0 0 1; i8[2,3] 0 1 0 0 0 1"},
        {"extract_diagonal(X, 0, 2), extract_diagonal(X, 2, 0)", "i32[2,3] 0 2 4 7 9 11; i32[3,2] 0 7 2 9 4 11"},
        {"embed_diagonal(A[:, :2], 1, 0)", "f32[2,2,2] 1 0 4 0 0 2 0 5"},
    });
    check_faults({
        {"extract_diagonal(A, 0, 1)", "axes 0 and 1 of f32[2,3] have different extents"},
        {"trace(A, 0, 0, 2)", "trace: axis 2 is out of range"},
        {"diag_embed(v, -2**63)", "too large"},
        {"eye(-1)", "negative extent"},
    });
  }

  TEST_CASE("products") {
    check_results({
        {"A @ A.mT", "f32[2,2] 14 32 32 77"},
        {"A @ v, v @ S, v @ v", "f32[2] 14 32; f32[3] 30 36 42; f32[] 14"},
        {"p @ X, X[:1].mT @ X[:, :, :1]", "i32[2,2] 0 6 36 42; i32[2,2,1] 20 26 56 80"},
        {"E.T @ E[:, :1], m @ m, m @ ~m", "f32[3,1] 0 0 0; bool[] True; bool[] False"},
        {"outer(v[:2], A[:, :1])", "f32[2,2] 1 4 2 8"},
        {"tensordot(A, A), tensordot(A, A, (0, 0))[0]", "f32[] 91; f32[3] 17 22 27"},
        {"tensordot(X, X, ((2, 1), (0, 1)))", "i32[2,2] 100 115 280 331"},
        {"gemm(A, A, trans_b=True, alpha=s)", "f32[2,2] 28 64 64 154"},
        {"gemm(A, v, v[:2], alpha=0.5, beta=-1)", "f32[2] 6 14"},
        {"gemm(A, A.T, N), gemm(A, A.T, N, beta=s - 2)", "f32[2,2] 14 32 32 77; f32[2,2] 14 32 32 77"},
        {"gemm(z, z, conj_a=True), gemm(z, z, z, beta=1j, conj_c=True)", "c64[] 15+0j; c64[2] 7-1j 4+1j"},
    });
    check_faults({
        {"A @ A", "f32[2,3] and f32[2,3] differ: 3 and 2"},
        {"A @ 2", "matmul: needs a tensor of rank 1 or more"},
        {"X @ broadcast_to(A, (3, 2, 3))", "batch axes"},
        {"tensordot(A, S, 2)", "differ in extent"},
        {"tensordot(A, v, 2)", "cannot sum over 2 axes"},
        {"gemm(A, S, S, beta=1)", "the product is f32[2,3], but C is f32[3,3]"},
    });
  }

  TEST_CASE("einsum") {
    check_results({
        {"einsum('ii', S), einsum('ii->i', S), einsum('ji', A)", "f32[] 15; f32[3] 1 5 9; f32[3,2] 1 4 2 5 3 6"},
        {"einsum('ij, jk, k -> i', A, S, v)", "f32[2] 228 516"},
        {"einsum('a...a', X), einsum('...j,j', A, v)", "i32[3] 7 11 15; f32[2] 14 32"},
        {"einsum('i,i', v, v[1:2]), einsum(',i->i', 2, v)", "f32[] 12; f32[3] 2 4 6"},
        {"einsum('a,B', v[:1], v)", "f32[3,1] 1 2 3"},
    });
    check_faults({
        {"einsum('ij,jk', A, A)", "'j' has extent 3 in f32[2,3], but 2 in f32[2,3]"},
        {"einsum('ii', A)", "'i' repeats over different extents"},
        {"einsum('i', A)", "does not fit f32[2,3]"},
        {"einsum('i,j', v)", "is for 2 operands, but got 1"},
        {"einsum('i->j', v)", "'j' is in no operand"},
        {"einsum('i->ii', v)", "repeats 'i'"},
        {"einsum('...i->i', A)", "needs \"...\""},
        {"einsum('i1', A)", "only letters"},
    });
  }

  TEST_CASE("shapes") {
    check_results({
        {"A.T, transpose(X, (2, 0, 1))[1], z[None].mH",
         "f32[3,2] 1 4 2 5 3 6; i32[2,3] 1 3 5 7 9 11; c64[2,1] 1-2j 3+1j"},
        {"reshape(A.T, (-1, 3)), reshape(s, 1), reshape(E, (3, 0, 5))", "f32[2,3] 1 4 2 5 3 6; f32[1] 2; f32[3,0,5]"},
        {"broadcast_to(A[:, :1], (1, 2, 2)), broadcast_to(2.5, 2)", "f32[1,2,2] 1 1 4 4; f64[2] 2.5 2.5"},
        {"flip(A), flip(A, 0)", "f32[2,3] 6 5 4 3 2 1; f32[2,3] 4 5 6 1 2 3"},
        {"concat((A, E, v[None])), concat((E, E))", "f32[3,3] 1 2 3 4 5 6 1 2 3; f32[0,3]"},
        {"concat([p, v, p[:1]]), concat((s, A), None)", "f64[7] 7 -2 1 1 2 3 7; f32[7] 2 1 2 3 4 5 6"},
        {"pad(v, 1), pad(v, (0, 2), constant_values=s)", "f32[5] 0 1 2 3 0; f32[5] 1 2 3 2 2"},
        {"pad(A[:1, :1], ((1, 0), (1, 1)), constant_values=((6, 7), (8, 9)))", "f32[2,3] 8 6 9 8 1 9"},
        {"pad(E, ((1, 0), (0, 0)))", "f32[1,3] 0 0 0"},
    });
    check_faults({
        {"reshape(A, (4, -1))", "cannot give f32[2,3] the shape (4, -1)"},
        {"reshape(A, (-1, -1))", "one -1"},
        {"transpose(X, (0, 1))", "got 2 axes for i32[2,3,2]"},
        {"broadcast_to(A, 3)", "f32[2,3] does not broadcast to (3,)"},
        {"broadcast_to(s, (2**40, 2**40))", "too large"},
        {"concat((A, S), 1)", "f32[2,3] and f32[3,3] may differ only along axis 1"},
        {"pad(v, -1)", "must not be negative"},
        {"pad(v, 1, 'mean')", R"("symmetric" or "wrap", not "mean")"},
    });
  }

  TEST_CASE("subscripts") {
    check_results({
        {"A[-1], A[:, 1], A[1, -3]", "f32[3] 4 5 6; f32[2] 2 5; f32[] 4"},
        {"v[::-1], v[::2], v[-9:9], v[2:1], v[1::-5]", "f32[3] 3 2 1; f32[2] 1 3; f32[3] 1 2 3; f32[0]; f32[1] 2"},
        {"v[::-2**63], v[::2**63 - 1], E[::-1]", "f32[1] 3; f32[1] 1; f32[0,3]"},
        {"X[None, ..., 1, None], s[...]", "i32[1,2,3,1] 1 3 5 7 9 11; f32[] 2"},
    });
    check_faults({
        {"v[3]", "3 is out of range for axis 0 of f32[3]"},
        {"v[0, 0]", "got 2 subscripts"},
        {"v[::0]", "step"},
        {"A[..., ...]", "only one '...'"},
    });
  }

  TEST_CASE("reductions") {
    check_results({
        {"sum(A), sum(A, 0), sum(A, -1, keepdims=True)", "f32[] 21; f32[3] 5 7 9; f32[2,1] 6 15"},
        {"sum(X, (2, 0)), sum(p, ()), sum(m), sum(s)", "i64[3] 14 22 30; i64[3] 7 -2 1; i64[] 2; f32[] 2"},
        {"prod(A, 1), max(p), min(m), max(N, 1)", "f32[2] 6 120; i32[] 7; bool[] False; f32[2] nan 3"},
        {"mean(p), mean(A, 0), mean(z)", "f64[] 2; f32[3] 2.5 3.5 4.5; c64[] 2+0.5j"},
        {"sum(E, 0), prod(E), mean(E), max(E, 1)", "f32[3] 0 0 0; f32[] 1; f32[] nan; f32[0]"},
        {"cumsum(A, 0), cumsum(A), cumsum(m, 0)", "f32[2,3] 1 2 3 5 7 9; f32[6] 1 3 6 10 15 21; i64[3] 1 1 2"},
        {"softmax(v * 1000), softmax(log(v)), softmax(E, 0)", "f32[3] 0 0 1; f32[3] 0.16667 0.33333 0.5; f32[0,3]"},
        {"softmax(tril(N, -1, fill=-inf), 1)", "f32[2,2] nan nan 1 0"},
        {"mean(broadcast_to(astype(60000, f16), 4))", "f16[] 60000"},
    });
    check_faults({
        {"max(E, 0)", "max: has no value over an empty axis of f32[0,3]"},
        {"sum(A, 2)", "axis 2 is out of range for f32[2,3]"},
        {"softmax(z)", "does not take c64[2]"},
    });
  }

  TEST_CASE("elementwise ops") {
    check_results({
        {"A * v + s", "f32[2,3] 3 6 11 6 12 20"},
        {"p // 2, p % -3, p // 0, p / 2", "i32[3] 3 -1 0; i32[3] -2 -2 -2; i32[3] 0 0 0; f64[3] 3.5 -1 0.5"},
        {"p ** 2, -p, ~p, p & 6 | 8", "i32[3] 49 4 1; i32[3] -7 2 -1; i32[3] -8 1 -2; i32[3] 14 14 8"},
        {"m + ~m, m * ~m", "bool[3] True True True; bool[3] False False False"},
        {"where(p - 1, v, -1), minimum(p, 2), maximum(N, 2)", "f32[3] 1 2 -1; i32[3] 2 -2 1; f32[2,2] 2 nan 2 3"},
        {"abs(p), sign(p), floor(-v / 2), ceil(v / 2)", "i32[3] 7 2 1; i32[3] 1 -1 1; f32[3] -1 -1 -2; f32[3] 1 1 2"},
        {"sqrt(s), rsqrt(s), exp(s), expm1(s)", "f32[] 1.4142; f32[] 0.70711; f32[] 7.3891; f32[] 6.3891"},
        {"log(s), log1p(s), sin(s), cos(s)", "f32[] 0.69315; f32[] 1.0986; f32[] 0.9093; f32[] -0.41615"},
        {"tanh(s), erf(s), sigmoid(s)", "f32[] 0.96403; f32[] 0.99532; f32[] 0.8808"},
        {"conj(z), real(z), imag(z), imag(p)", "c64[2] 1-2j 3+1j; f32[2] 1 3; f32[2] 2 -1; i32[3] 0 0 0"},
        {"isnan(N[0]), isnan(p[:1])", "bool[2] False True; bool[1] False"},
        {"astype(p, u8) + 250, astype(v * -0.9, i8)", "u8[3] 1 248 251; i8[3] 0 -1 -2"},
    });
    check_faults({
        {"A + S", "shapes (2, 3) and (3, 3) do not broadcast"},
        {"m - m", "does not take bool[3]"},
        {"v & 1", "does not take f32[3]"},
        {"floor(z)", "does not take c64[2]"},
        {"p ** -1", "negative integer powers"},
    });
  }
}
