// Folds and scans that carry a tuple: their values on every route, and the shape of their plans.

#include <string>

#include <doctest/doctest.h>

#include "ir/tensor/combiner.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tensor/verify.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {

TEST_SUITE("compiler") {
  TEST_CASE("tuples are carried along rows, across them, and through masks") {
    for (const char* text : {"argmax(A, 1), argmin(A, 0), argmax(A)", "var(A, 1), std(A, 0), var(A, ddof=1)",
                             "(A - mean(A, 1, True)) / sqrt(var(A, 1, 0, True) + 1)",
                             "argmax(tril(A, fill=-inf), 1), var(triu(A), 0)[1:], take(A, argmin(A[0]), 1)",
                             "cumprod(where(A > 0, 1, astype(-1, f32)), 0), cumprod(sign(A), 1)",
                             "recurrence(where(A > 0, 1, astype(-1, f32)), A), recurrence(sign(A), A, 0)"}) {
      for (const Descriptor& a : {f32({3, 5}), f32({2, 1100}), f32({70, 131}), f32({131, 70}, {1, 133})})
        check_against_interpreter(text, {a});
    }
  }

  TEST_CASE("a long row of tuples is cut into parts, which keep their order") {
    const char* const scan = "recurrence(where(A > 0, 1, astype(-1, f32)), A, 0)";
    for (const Descriptor& a : {f32({270'001}), f32({90'001, 3})}) {
      CHECK(plan_of(scan, {a}, compiler::cuda_target(90)).steps.size() == 3);
      check_against_interpreter(scan, {a});
    }
    // The place of the greatest must be found in a late part, and on a tie in the first.
    check_against_interpreter("B[i] = A[i] + where(i > 60000, 20, 0); argmax(B), argmin(B), var(B)", {f32({70'001})});
    check_against_interpreter("argmax(A, 0), var(A, 0)", {{DType::i64, {20'001, 3}}});
  }

  TEST_CASE("a fold reads its operand once, even in parts") {
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      for (const char* text : {"argmax(A)", "argmin(A, 0)", "argmax(A, 1)", "var(A)", "std(A, 0)", "var(A, 1)"}) {
        for (const Shape& shape : {Shape{4, 1 << 22}, Shape{4096, 4096}, Shape{1 << 19, 32}}) {
          const compiler::Plan plan = plan_of(text, {f32(shape)}, target);
          INFO(std::string(text), " of ", shape[0], " rows on ", target.architecture);
          double bytes = 0;
          for (const compiler::Step& step : plan.steps) bytes += step.bytes;
          CHECK(plan.steps.size() <= 2);
          CHECK(bytes < 1.6 * 4 * (1 << 24));
        }
      }
    }
  }

  TEST_CASE("a combiner can be written out, and prints as it was meant") {
    // The greatest sum of a run of elements: (that, of a run from the start, of one to the end, of all).
    const char* const text =
        "P = maximum(A, 0)\n"
        "fold(lambda a, b, c, d, w, x, y, z: (maximum(maximum(a, w), c + x), maximum(b, d + x), maximum(y, c + z), "
        "d + z), (P, P, P, A), (0, 0, 0, 0), AXIS, 0, False)";
    for (const char* axis : {"0", "1"}) {
      std::string program = text;
      program.replace(program.find("AXIS"), 4, axis);
      for (const Shape& shape : {Shape{5, 3}, Shape{2, 40'000}, Shape{300, 70}}) {
        const std::vector<Descriptor> inputs{{DType::i32, shape}};
        check_against_interpreter(program, inputs);
        const std::string printed = ir::to_string(program_of(program, inputs));
        CHECK(program_of(printed, inputs).outputs[0].tuple_combiner().combined ==
              program_of(program, inputs).outputs[0].tuple_combiner().combined);
      }
    }
  }

  TEST_CASE("the verifier refuses tuples that do not fit their combiner") {
    ir::Program program = program_of("cumprod(A)", {f32({4})});
    const ir::Definition scan = program.outputs[0];
    const ir::Scalar term = scan.body().operand(0);
    for (const ir::Definition& wrong :
         {scan.with_body(term), scan.with_body(ir::tuple({term})), ir::Definition::map("T", {4}, scan.body()),
          scan.with_body(ir::tuple({term, ir::cast(term, DType::f64)}))}) {
      program.outputs = {wrong};
      CHECK_THROWS(ir::verify(program));
    }
  }
}

}  // namespace tensorc::testing
