#include "tensorc/builder.h"

#include <array>
#include <functional>
#include <numeric>
#include <span>
#include <thread>

#include "tensorc/codegen.h"
#include "tensorc/ops.hpp"
#include "tests/runtime/c/handles.hpp"

namespace tensorc::test {
namespace {

using Handles = std::vector<tensorc_value>;

/// Short spellings for a body.
struct Host {
  tensorc_builder* b;
  Handles x;

  tensorc_value op(const char* name, const Handles& arguments) const {
    return tensorc_op(b, name, arguments.data(), arguments.size());
  }
  tensorc_value tuple(const Handles& items) const { return tensorc_tuple(b, items.data(), items.size()); }
  tensorc_value at(tensorc_value tensor, const Handles& subscripts) const {
    return tensorc_subscript(b, tensor, subscripts.data(), subscripts.size());
  }
  tensorc_value key(const char* name, tensorc_value value) const { return tensorc_keyword(b, name, value); }
  tensorc_value integer(std::int64_t number) const { return tensorc_int(b, number); }
  tensorc_value none() const { return tensorc_none(b); }
};

using HostLambda = std::function<tensorc_value(const Host&)>;

tensorc_program program_for(HostLambda* body) {
  tensorc_program program{};
  program.size = sizeof program;
  program.body = [](void* context, tensorc_builder* builder, const tensorc_value* inputs, size_t count) {
    return (*static_cast<HostLambda*>(context))({builder, {inputs, inputs + count}});
  };
  program.context = body;
  program.release = [](void* context) { delete static_cast<HostLambda*>(context); };
  return program;
}

FunctionHandle built(const HostLambda& body) {
  const tensorc_program program = program_for(new HostLambda(body));
  tensorc_function* function = nullptr;
  REQUIRE(tensorc_build(&program, &function) == TENSORC_OK);
  return {function, tensorc_function_free};
}

/// The type, the shape and the bytes of each result.
using Outcome = std::vector<std::tuple<int, int, Shape, std::string>>;

/// Calls a function on 1, 2, 3 and so on.
tensorc_status call_counting(const FunctionHandle& function, Shape shape, Outcome* outcome = nullptr) {
  const Tensor counted = counting(shape, Device::cpu());
  const DLTensor input = dl_tensor(counted.data(), shape);
  tensorc_tensors* results = nullptr;
  const tensorc_status status = tensorc_call(function.get(), &input, 1, nullptr, &results);
  for (const DLTensor& y : std::span(tensorc_tensors_array(results), outcome ? tensorc_tensors_count(results) : 0)) {
    const auto bytes = std::accumulate(y.shape, y.shape + y.ndim, std::int64_t{y.dtype.bits / 8}, std::multiplies());
    const auto* const first = static_cast<const char*>(y.data);
    outcome->emplace_back(y.dtype.code, y.dtype.bits, Shape(y.shape, y.shape + y.ndim),
                          std::string(first, first + bytes));
  }
  tensorc_tensors_free(results);
  return status;
}

void check_same(const FunctionHandle& function, const std::string& text, const Shape& shape = {3, 3}) {
  CAPTURE(text);
  Outcome actual;
  Outcome expected;
  REQUIRE(call_counting(compiled(text.c_str()), shape, &expected) == TENSORC_OK);
  const tensorc_status status = call_counting(function, shape, &actual);
  const std::string last_error = tensorc_last_error();
  CAPTURE(last_error);
  CHECK(status == TENSORC_OK);
  CHECK(actual == expected);
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("C builder: each kind of value means what it does in a text") {
    check_same(built([](const Host& h) {
                 return h.op("@", {h.op("tril", {h.x[0], h.key("k", h.integer(-1))}), h.op(".mT", {h.x[0]})});
               }),
               "tril(A, k=-1) @ A.mT");
    check_same(built([](const Host& h) {
                 return h.op("sum", {h.op("-", {h.x[0]}), h.tuple({h.integer(0), h.integer(1)}),
                                     h.key("keepdims", tensorc_bool(h.b, 7))});
               }),
               "sum(-A, (0, 1), keepdims=True)");
    check_same(built([](const Host& h) { return h.op("einsum", {tensorc_string(h.b, "ij,ij->j"), h.x[0], h.x[0]}); }),
               R"(einsum("ij,ij->j", A, A))");
    check_same(built([](const Host& h) {
                 return h.tuple({h.op("*", {h.x[0], tensorc_float(h.b, 0.1)}),
                                 h.op("-", {h.x[0], tensorc_complex(h.b, 1, 2)}), tensorc_uint(h.b, ~std::uint64_t{0}),
                                 h.op("astype", {h.x[0], tensorc_dtype(h.b, {kDLBfloat, 16, 1})})});
               }),
               "A * 0.1, A - (1 + 2j), 0xffffffffffffffff, astype(A, bf16)");
    check_same(built([](const Host& h) {
                 const tensorc_value backwards = tensorc_slice(h.b, h.none(), h.integer(0), h.integer(-1));
                 return h.at(h.x[0], {h.integer(-1), h.none(), tensorc_ellipsis(h.b), backwards});
               }),
               "A[-1, None, ..., :0:-1]", {2, 3, 4});
    check_same(built([](const Host& h) {
                 const tensorc_value top = h.op("topk", {h.x[0], h.integer(2)});
                 size_t count = 0;
                 CHECK(tensorc_value_item_count(top, &count) == TENSORC_OK);
                 CHECK(count == 2);
                 return h.tuple({tensorc_item(h.b, top, 0), h.at(h.x[0], {tensorc_item(h.b, top, -1)})});
               }),
               "v, p = topk(A, 2); v, A[p]");
    check_same(built([](const Host& h) {
                 return tensorc_assign(h.b, h.x[0], Handles{h.integer(0)}.data(), 1, h.at(h.x[0], {h.integer(2)}));
               }),
               "concat((A[2:], A[1:]))");
    check_same(built([](const Host& h) { return h.op("grad", {h.op("sum", {h.op("@", {h.x[0], h.x[0]})}), h.x[0]}); }),
               "grad(sum(A @ A), A)");
    check_same(built([](const Host& h) {
                 const tensorc_value steps = h.op("<<", {h.op("arange", {h.integer(3)}), h.integer(1)});
                 const tensorc_value padded = h.op("pad", {h.x[0], h.integer(1), tensorc_string(h.b, "wrap")});
                 return h.tuple({h.op("stack", {h.tuple({steps, h.op("norm", {h.x[0], h.integer(1), h.integer(0)})})}),
                                 h.op("clip", {padded, h.key("max", h.integer(4))})});
               }),
               R"(stack((arange(3) << 1, norm(A, 1, 0))), clip(pad(A, 1, "wrap"), max=4))");
  }

  TEST_CASE("C builder: a body can use another function") {
    const FunctionHandle inner = compiled("lambda A, s: sum(A, 0), s * A");
    check_same(built([&](const Host& h) {
                 const tensorc_value both = tensorc_apply(h.b, inner.get(), Handles{h.x[0], h.integer(2)}.data(), 2);
                 return h.op("+", {tensorc_item(h.b, both, 0), tensorc_item(h.b, both, 1)});
               }),
               "sum(A, 0) + 2 * A");
    const auto short_of_one = [&](const Host& h) { return tensorc_apply(h.b, inner.get(), h.x.data(), 1); };
    check_invalid(call_counting(built(short_of_one), {2, 2}), "takes 2 inputs");
  }

  TEST_CASE("C builder: a body that reads shapes is right for each, and runs only for new ones") {
    int runs = 0;
    const FunctionHandle f = built([&](const Host& h) {
      ++runs;
      const tensorc_value wide = h.op("astype", {h.op(".T", {h.x[0]}), tensorc_dtype(h.b, {kDLFloat, 64, 1})});
      DLDataType dtype{};
      std::int32_t rank = 0;
      const std::int64_t* shape = nullptr;
      if (tensorc_value_dtype(wide, &dtype) || tensorc_value_rank(wide, &rank) || tensorc_value_shape(wide, &shape))
        return wide;
      return h.op("+", {h.x[0], h.integer(1000 * dtype.bits + 100 * rank + shape[0])});
    });
    for (std::int64_t n = 2; n < 14; ++n) check_same(f, "A + " + std::to_string(64200 + n), {3, n});
    const int before = runs;
    check_same(f, "A + 64213", {3, 13});
    CHECK(runs == before);
  }

  TEST_CASE("C builder: extents as values keep one plan for many sizes") {
    int runs = 0;
    const FunctionHandle f = built([&](const Host& h) {
      ++runs;
      const tensorc_value n = tensorc_extent(h.b, h.x[0], -2);
      const tensorc_value flat = h.op("reshape", {h.x[0], h.op("*", {n, h.integer(4)})});
      const tensorc_value stop = h.op("-", {n, h.op("//", {n, h.integer(2)})});
      return h.op("/", {h.at(flat, {tensorc_slice(h.b, h.none(), stop, h.none())}), n});
    });
    tensorc_function* dynamic = nullptr;
    REQUIRE(tensorc_with_dynamic_axes(f.get(), std::array{"n,"}.data(), 1, &dynamic) == TENSORC_OK);
    const FunctionHandle general(dynamic, tensorc_function_free);
    check_same(general, "reshape(A, -1)[:5] / 9", {9, 4});
    const int before = runs;
    check_same(general, "reshape(A, -1)[:6] / 11", {11, 4});
    check_same(general, "reshape(A, -1)[:19] / 37", {37, 4});
    CHECK(runs == before);
  }

  TEST_CASE("C builder: a built function generates the code of its text") {
    const auto source_of = [](const FunctionHandle& function) {
      Shape shape{64, 64};
      const DLTensor input = dl_tensor(nullptr, shape);
      const tensorc_codegen_options options{sizeof options, "sm_90", nullptr, TENSORC_SOURCE_ONLY, 0, 16};
      const tensorc_plan* plan = nullptr;
      REQUIRE(tensorc_generate(function.get(), &input, 1, nullptr, 0, &options, &plan) == TENSORC_OK);
      REQUIRE(plan->kernel_count == 1);
      const std::string source = plan->kernels[0]->source;
      tensorc_plan_free(plan);
      return source;
    };
    CHECK(source_of(built([](const Host& h) { return h.op("exp", {h.op("tril", h.x)}); })) ==
          source_of(compiled("exp(tril(A))")));
  }

  TEST_CASE("C builder: a fault reaches the call through all that is made from it") {
    const std::vector<std::pair<HostLambda, std::string>> cases{
        {[](const Host& h) { return h.op("trill", h.x); }, "unknown op 'trill'; did you mean 'tril'?"},
        {[](const Host& h) { return h.op("@", h.x); }, "the operator '@' does not take 1 operand"},
        {[](const Host& h) { return h.op(nullptr, h.x); }, "`name` is null"},
        {[](const Host& h) { return tensorc_op(h.b, "exp", nullptr, 1); }, "`arguments` is null"},
        {[](const Host& h) { return h.op("tril", {h.x[0], nullptr}); }, "tril: argument 1 is null"},
        {[](const Host& h) { return h.op("tril", {h.x[0], h.key("q", h.none())}); }, "has no parameter 'q'"},
        {[](const Host& h) { return h.op("tril", {h.key("k", h.none()), h.x[0]}); }, "follows a keyword"},
        {[](const Host& h) { return h.op("exp", {tensorc_ellipsis(h.b)}); }, "only a subscript may be"},
        {[](const Host& h) { return h.tuple({h.key("k", h.none())}); }, "has the keyword 'k'"},
        {[](const Host& h) { return h.at(h.x[0], {tensorc_string(h.b, "i")}); }, "a subscript must be"},
        {[](const Host& h) { return tensorc_slice(h.b, h.x[0], h.none(), h.none()); }, "a slice's start must be"},
        {[](const Host& h) { return tensorc_item(h.b, h.tuple(h.x), 1); }, "a tuple of 1 has no item 1"},
        {[](const Host& h) { return tensorc_item(h.b, h.x[0], 0); }, "only a tuple has items"},
        {[](const Host& h) { return tensorc_extent(h.b, h.x[0], 2); }, "f32[2,3] has no axis 2"},
        {[](const Host& h) { return tensorc_dtype(h.b, {kDLFloat, 8, 1}); }, "no element type"},
        {[](const Host& h) { return tensorc_fault(h.b, TENSORC_INVALID, "not {this}"); }, "not {this}"},
        {[](const Host& h) { return tensorc_fault(h.b, TENSORC_OK, ""); }, "not the status of a failure"},
    };
    for (const auto& each : cases) {
      const auto body = [&](const Host& h) { return h.tuple({h.op("+", {h.x[0], h.op("exp", {each.first(h)})})}); };
      check_invalid(call_counting(built(body), {2, 3}), each.second);
    }
    check_invalid(call_counting(built([](const Host&) { return nullptr; }), {2}), "the body's result is null");
    check_invalid(call_counting(built([](const Host& h) { return h.none(); }), {2}), "a result must be a tensor");
    check_invalid(call_counting(built([](const Host& h) { return h.tuple({}); }), {2}), "no result");
    const auto unavailable = [](const Host& h) { return tensorc_fault(h.b, TENSORC_UNAVAILABLE, "gone"); };
    CHECK(call_counting(built(unavailable), {2}) == TENSORC_UNAVAILABLE);
  }

  TEST_CASE("C builder: a body can look at a fault, and go another way") {
    const FunctionHandle f = built([](const Host& h) {
      const tensorc_value square = h.op("@", {h.x[0], h.x[0]});
      if (tensorc_value_status(square) == TENSORC_OK) return square;
      CHECK(std::string(tensorc_last_error_info()->op) == "@");
      std::int32_t rank = 0;
      check_invalid(tensorc_value_rank(square, &rank), "inner extents");
      return h.x[0];
    });
    check_same(f, "A @ A", {2, 2});
    check_same(f, "A", {2, 3});
  }

  TEST_CASE("C builder: values stay with their body and its thread") {
    check_same(built([](const Host& h) {
                 std::thread([&] {
                   CHECK(h.none() == nullptr);
                   check_invalid(tensorc_value_status(h.x[0]), "another thread");
                 }).join();
                 check_invalid(call_counting(built([&](const Host&) { return h.x[0]; }), {2}), "another body");
                 return h.x[0];
               }),
               "A");
    CHECK(tensorc_int(nullptr, 1) == nullptr);
  }

  TEST_CASE("C builder: names are checked, and the context is released once, with the last function") {
    const auto witness = std::make_shared<int>();
    tensorc_program program = program_for(new HostLambda([witness](const Host& h) { return h.x[1]; }));
    std::array names{"a b", "a b"};
    program.input_names = names.data();
    program.input_count = names.size();
    tensorc_function* function = nullptr;
    check_invalid(tensorc_build(&program, &function), "two inputs are named 'a b'");
    CHECK(witness.use_count() == 2);

    names[1] = "v";
    REQUIRE(tensorc_build(&program, &function) == TENSORC_OK);
    tensorc_function* dynamic = nullptr;
    REQUIRE(tensorc_with_dynamic_axes(function, nullptr, 0, &dynamic) == TENSORC_OK);
    tensorc_function_free(function);
    CHECK(witness.use_count() == 2);
    check_invalid(call_counting({dynamic, tensorc_function_free}, {2}), "takes 2 inputs (a b, v), but got 1");
    CHECK(witness.use_count() == 1);
  }

  TEST_CASE("C builder: the listing has every op with its signature, and the operators") {
    const std::vector<OpInfo> ops = list_ops();
    REQUIRE(tensorc_op_count() > ops.size());
    CHECK(tensorc_op_at(tensorc_op_count()) == nullptr);
    std::string operators;
    for (size_t n = 0; n < tensorc_op_count(); ++n) {
      const tensorc_op_info& op = *tensorc_op_at(n);
      if (n >= ops.size()) {
        CHECK(std::string(op.family) == "operators");
        operators += op.name + std::to_string(op.parameter_count) + " ";
        continue;
      }
      std::string signature = op.name;
      for (const tensorc_parameter& each : std::span(op.parameters, op.parameter_count)) {
        signature += std::string(&each == op.parameters ? "(" : ", ") + (each.is_variadic ? "*" : "") + each.name;
        if (each.default_value != nullptr) signature += std::string("=") + each.default_value;
      }
      CHECK(signature + ")" == ops[n].signature);
      CHECK(op.summary == ops[n].summary);
    }
    for (const char* expected : {"-1 ", "-2 ", "@2 ", ".mT1 "}) CHECK(operators.find(expected) != std::string::npos);
  }
}

}  // namespace tensorc::test
