#include <doctest/doctest.h>

#include "kernels/promote.hpp"
#include "tests/kernels/examples.hpp"

using namespace tensorc;
using namespace tensorc::testing;

TEST_SUITE("kernels") {
  TEST_CASE("two types promote to the least that holds both") {
    using enum DType;
    const DType cases[][3] = {{boolean, u8, u8}, {i8, u8, i16},    {i32, u16, i32},  {i8, u32, i64},   {i8, u64, f64},
                              {u8, f16, f16},    {i8, bf16, bf16}, {i16, bf16, f32}, {f16, bf16, f32}, {i32, f32, f64},
                              {u16, c64, c64},   {i32, c64, c128}, {f64, c64, c128}, {bf16, c64, c64}};
    for (const auto& types : cases) {
      CHECK(kernels::promote(types[0], types[1]) == types[2]);
      CHECK(kernels::promote(types[1], types[0]) == types[2]);
    }
    check_types({{"concat((astype(p, i8), astype(p, u8), astype(p, f16)))", "f16"}});
  }

  TEST_CASE("a literal takes the type of what it meets") {
    check_types({
        {"p + 1, p * 0.5, p * 1j, v * 0.5, v * 1j, m + 1, m & True", "i32 f64 c128 f32 c64 i64 bool"},
        {"h = astype(v, bf16); h * 2.5, h * 1j, h * s, h / sqrt(2 * 32)", "bf16 c64 f32 bf16"},
        {"c = 1 / 3; v * c, v * astype(c, f64)", "f32 f64"},
        {"1, 2**63, 1.0, 1j, True, where(m, 1, 0)", "i64 u64 f64 c128 bool i64"},
    });
    check_faults({
        {"astype(p, u8) + 256", "the literal 256 does not fit in u8"},
        {"where(m, astype(p, u64), -1)", "the literal -1 does not fit in u64"},
    });
  }

  TEST_CASE("ops on integers widen as in NumPy") {
    check_types({
        {"b = astype(p, u8); sqrt(b), sqrt(astype(p, i16)), sqrt(p), b / b, floor(b)", "f16 f32 f64 f64 u8"},
        {"b = astype(p, u8); sum(b), prod(p), cumsum(b), mean(b), max(b), b @ b", "u64 i64 u64 f64 u8 u8"},
        {"m // m, m ** m, abs(m), abs(z)", "i8 i8 bool f32"},
        {"h = astype(v, f16); sum(h), mean(h), softmax(h), sigmoid(h)", "f16 f16 f16 f16"},
    });
  }

  TEST_CASE("integers compare by their true values") {
    check_results({
        {"b = astype(p, u8); b > -1, b == 263", "bool[3] True True True; bool[3] False False False"},
        {"u = astype(p, u64); p < u, u <= p, p != u",
         "bool[3] False True False; bool[3] True False True; bool[3] False True False"},
        {"astype(2**62 + 1, u64) > astype(2**62, i64), -1 < 2**63", "bool[] True; bool[] True"},
    });
  }

  TEST_CASE("arithmetic on literals is exact") {
    check_results({
        {"2**63 - 1 + 2**63, -2**63, 2**63 - 1",
         "u64[] 18446744073709551615; i64[] -9223372036854775808; i64[] 9223372036854775807"},
        {"7 // -2, 7 % -2, 1 // 0, 2**-2, (-1)**(2**63 + 1)", "i64[] -4; i64[] -1; i64[] 0; f64[] 0.25; i64[] -1"},
        {"astype(p[2], i64) + 9007199254740992", "i64[] 9007199254740993"},
        {"(1.0000000000000002 - astype(v[0], f64)) * 2**52", "f64[] 1"},
    });
    check_faults({{"2**64", "does not fit in 64 bits"}, {"3**(2**63)", "does not fit in 64 bits"}});
  }
}
