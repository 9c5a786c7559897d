// The symmetries that are found, and the work that they save.

#include "compiler/analyze/symmetry.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "ir/tensor/print.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_symmetries.hpp"

namespace tensorc::testing {
namespace {

const std::string ladder_term =
    "einsum('abcd,cdij->abij', antisymmetric(antisymmetric(V), axes=(0, 1)), antisymmetric(antisymmetric(T), axes=(0, "
    "1)))";
const std::string third_moment = "einsum('sa,sb,sc->abc', X, X, X)";

Descriptor doubles(Shape shape) { return {DType::f64, std::move(shape), {}, 64}; }

/// The group's order, and its sets of interchangeable axes, each with `-` if a swap negates and `*` if it conjugates.
std::string symmetries_in(const std::string& text, const std::vector<Descriptor>& inputs, bool regroups = true) {
  const ir::Definition result = compiler::inline_views(program_of(text, inputs)).outputs.at(0);
  const compiler::SymmetryGroup group = compiler::Symmetries(regroups).of(result);
  std::string found = std::to_string(group.elements().size());
  for (const auto& set : group.sets_among(std::array{compiler::axes_from(0, result.rank())}))
    found += fmt::format(" {}{}{}", set.swaps[0].negates ? "-" : "", set.swaps[0].conjugates ? "*" : "",
                         fmt::join(set.axes, ""));
  return found;
}

double planned_flops(const std::string& text, const std::vector<Descriptor>& inputs, const compiler::Target& target,
                     const Options& options = {}) {
  double flops = 0;
  for (const compiler::Step& step : plan_of(text, inputs, target, options).steps) flops += step.flops;
  return flops;
}

enum class Saving : std::uint8_t { none, masked, packed };

Saving saving_in(const Example& example, const compiler::Target& target) {
  const ir::Program program = program_of(example.text, example.inputs);
  Saving saving = Saving::none;
  compiler::compile(
      program, example.inputs, fresh_outputs(program), target, {}, [&](std::string_view pass, const ir::Program& made) {
        if (pass == "wedges")
          saving = ir::to_string(made).find("wedge") == std::string::npos ? Saving::masked : Saving::packed;
      });
  return saving;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("symmetries are found in any number of axes, with their signs") {
    const Descriptor matrix = f32({5, 5});
    const Descriptor cube = f32({5, 5, 5});
    const Descriptor four = f32({5, 5, 4, 4});
    const Descriptor samples = f32({9, 5});
    const Descriptor complex(DType::c64, {5, 5});
    CHECK(symmetries_in("symmetric(A, axes=(2, 0, 1))", {cube}) == "6 012");
    CHECK(symmetries_in("antisymmetric(A, False, None)", {f32({5, 5, 5, 5})}) == "24 -0123");
    CHECK(symmetries_in("antisymmetric(A, axes=None)", {f32({5, 5, 5, 5, 5})}) == "120 -01234");
    CHECK(symmetries_in("symmetric(antisymmetric(A), axes=(0, 1))", {four}) == "4 01 -23");
    CHECK(symmetries_in("A - A.mT", {matrix}) == "2 -01");
    CHECK(symmetries_in("A - A.mH", {complex}) == "2 -*01");
    CHECK(symmetries_in("tril(A) - tril(A).mT", {matrix}) == "2 -01");
    CHECK(symmetries_in("tanh(A - A.mT) * cos(A.mT - A) / (A + A.mT)", {matrix}) == "2 -01");
    CHECK(symmetries_in("B = transpose(A, (1, 0, 2, 3)); A - B - A.mT + B.mT", {four}) == "4 -01 -23");
    CHECK(symmetries_in("A + transpose(A, (1, 0, 3, 2))", {four}) == "2 01");
    CHECK(symmetries_in(third_moment, {samples}) == "6 012");
    CHECK(symmetries_in("einsum('s,sa,sb,sc,sd->abcd', w, X, X, X, X)", {f32({9}), samples}) == "24 0123");
    CHECK(symmetries_in("P = X[:, :, None] * X[:, None]; einsum('sab,sc->abc', P, X)", {samples}) == "6 012");
    CHECK(symmetries_in(ladder_term, {f32({5, 5, 5, 5}), four}) == "4 -01 -23");
    CHECK(symmetries_in("S = symmetric(L); einsum('pab,pcd->abcd', S, S)", {cube}) == "8 01 23");
    CHECK(symmetries_in("A @ antisymmetric(K) @ A.mT", {samples, matrix}) == "2 -01");
    CHECK(symmetries_in("K = antisymmetric(A); K @ K", {matrix}) == "2 01");
    CHECK(symmetries_in("einsum('ijk,ia,jb,kc->abc', antisymmetric(T, axes=None), A, A, A)", {cube, matrix}) ==
          "6 -012");
  }

  TEST_CASE("what only looks symmetric is not taken to be") {
    const Descriptor matrix = f32({5, 5});
    for (const char* text : {"tril(A) - tril(A, -1).mT", "exp(A - A.mT)", "1 / (A - A.mT)", "A - A.mT + eye(5)",
                             "A - 2 * A.mT", "tril(A + A.mT, 2)", "maximum(antisymmetric(A), 0)"})
      CHECK_MESSAGE(symmetries_in(text, {matrix}) == "1", std::string(text));
    CHECK(symmetries_in("max(antisymmetric(A), 0)", {f32({3, 5, 5})}) == "1");
    CHECK(symmetries_in("abs(A - A.mT)", {{DType::u8, {5, 5}}}) == "1");
    CHECK(symmetries_in("symmetric(symmetric(A), axes=(0, 1))", {f32({5, 5, 5})}) == "2 01");
    CHECK(symmetries_in("einsum('sa,sb,sc->abc', X, X, Y)", {f32({9, 5}), f32({9, 5})}) == "2 01");
    CHECK(symmetries_in("A - A.mT", {matrix}, false) == "1");
  }

  TEST_CASE("symmetries save their share of the work") {
    const std::vector ladder{doubles({120, 120, 120, 120}), doubles({120, 120, 24, 24})};
    for (const compiler::Target& target : {avx2_target(), avx512_target(), compiler::hopper_target()}) {
      INFO(target.architecture);
      const auto share = [&](const std::string& text, const std::vector<Descriptor>& inputs, double terms) {
        return planned_flops(text, inputs, target) / (2 * terms);
      };
      const double ladder_terms = std::pow(120, 4) * 24 * 24;
      CHECK(share(ladder_term, ladder, ladder_terms) <= 1.0 / 8);
      CHECK(share("einsum('abcd,cdij->abij', V - V.mT, T - transpose(T, (1, 0, 2, 3)))", ladder, ladder_terms) < 0.51);
      CHECK(share("einsum('abcd,cdij->abij', symmetric(V), antisymmetric(T, axes=(0, 1)))", ladder, ladder_terms) <
            0.01);
      CHECK(planned_flops(third_moment, {doubles({10000, 100})}, target) <= (target.is_gpu() ? 1.55 : 1.3) * 3.43e9);
      CHECK(share("einsum('bsi,bsj,bsk->bijk', X, X, X)", {f32({4, 3001, 97})}, 4 * 3001 * std::pow(97, 3)) < 0.3);
      CHECK(share("einsum('sa,sb,sc,sd->abcd', X, X, X, X)", {doubles({5000, 48})}, 5000 * std::pow(48, 4)) < 0.125);
      CHECK(share("einsum('sai,sbj->aibj', X, conj(X))", {{DType::c64, {3000, 100, 30}}}, 4 * 2.7e10) < 0.65);
      CHECK(share("A @ antisymmetric(K) @ A.mT", {f32({4096, 4096}), f32({4096, 4096})}, std::pow(4096, 3)) < 1.6);
      CHECK(saving_in({"sum(symmetric(A) ** 2)", {f32({16384, 16384})}}, target) == Saving::masked);
      CHECK(planned_flops(ladder_term, ladder, target, {.strict = true}) >= 2 * ladder_terms);
    }
  }

  TEST_CASE("a packed result that lies the other way is unpacked right") {
    const Trial trial({"einsum('abc,cij->abij', antisymmetric(V, axes=(0, 1)), symmetric(T))",
                       {doubles({5, 5, 4096}), doubles({4096, 3, 3})}});
    for (const Executor& executor : symmetry_executors(0)) trial.check(executor);
  }

  TEST_CASE("what is small or short is not kept to its wedges") {
    for (const compiler::Target& target : {avx2_target(), compiler::hopper_target()}) {
      CHECK(saving_in({"sum(abs(A - A.mT), (1, 2))", {f32({100000, 8, 8})}}, target) == Saving::none);
      CHECK(saving_in({third_moment, {doubles({100, 10})}}, target) == Saving::none);
      CHECK(saving_in({ladder_term, {doubles({8, 8, 8, 8}), doubles({8, 8, 4, 4})}}, target) == Saving::none);
    }
  }

  TEST_CASE("wedges keep the NaN of a diagonal, and of terms that cancel") {
    // Each has one inf, on a diagonal or off it.
    const std::string inputs =
        "V[a, b, c, d] = where((a == 1) & (b == {}) & (c == 2) & (d == {}), inf, X[a, b, c, d]); ";
    for (const char* product : {"einsum('abcd,cdi->abi', V - transpose(V, (1, 0, 2, 3)), T)",
                                "einsum('abcd,cdi->abi', V - V.mT, T - transpose(T, (1, 0, 2)))",
                                "einsum('abcd,cdi->abi', V + V.mT, T - transpose(T, (1, 0, 2)))"}) {
      for (const int off : {0, 1}) {
        const Trial trial({fmt::format(fmt::runtime(inputs), 1 + off, 2 + off) + "isfinite(" + product + ")",
                           {f32({6, 6, 6, 6}), f32({6, 6, 5})}});
        for (const Executor& executor : symmetry_executors(0)) trial.check(executor);
      }
    }
  }

  TEST_CASE("symmetric random programs agree with the interpreter") {
    std::map<Saving, int> savings;
    const auto all = seeds(40);
    for (const std::uint64_t seed : all) {
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(random_symmetric_example(seed));
      const std::vector<Executor> slowed = symmetry_executors(seed);
      for (const Executor& executor : slowed) trial.check(executor);
      if (slowed.front().takes == nullptr) ++savings[saving_in(trial.example(), slowed.front().target)];
    }
    fmt::print("of {} symmetric programs, {} are packed and {} masked\n", all.size(), savings[Saving::packed],
               savings[Saving::masked]);
    if (all.size() < 40 || savings[Saving::none] == 0) return;
    CHECK(5 * savings[Saving::packed] >= std::ssize(all));
    CHECK(10 * savings[Saving::masked] >= std::ssize(all));
  }
}

}  // namespace tensorc::testing
