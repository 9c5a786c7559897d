#include <array>
#include <cstdlib>
#include <memory>
#include <thread>

#include "tensorc/codegen.h"
#include "tensorc/codegen.hpp"
#include "tests/runtime/c/handles.hpp"

namespace tensorc::test {

TEST_SUITE("runtime") {
  TEST_CASE("C: a call takes offsets and strides, on every device") {
    on_every_device([](Device device) {
      if (device.kind() == Device::Kind::opencl) return;  // Its tensors are buffers, and have a test of their own.
      const DLDevice place = {device == Device::cpu() ? kDLCPU : kDLCUDA, device.index()};
      const Tensor a = counting({2, 3}, device);
      const Tensor c = counting({2, 2}, device);
      Shape shape{2, 2};
      Strides reversed{3, -1};
      Strides transposed{1, 2};
      DLTensor input = dl_tensor(a.data(), shape, place);
      input.strides = reversed.data();
      input.byte_offset = 2 * sizeof(float);
      DLTensor output = dl_tensor(c.data(), shape, place);
      output.strides = transposed.data();
      CHECK(tensorc_call_into(compiled("tril(A)").get(), &input, 1, &output, 1, nullptr) == TENSORC_OK);
      CHECK(tensorc_synchronize(place, nullptr) == TENSORC_OK);
      CHECK(floats(c) == Floats{3, 6, 0, 5});
    });
  }

  TEST_CASE("C: a call sees its own memory and layouts, whatever those of the last one were") {
    const FunctionHandle f = compiled("A[::-1] + 100");
    const Floats counted = floats(counting({160}, Device::cpu()));
    // Offsets of the input and the output, their extent, and the input's stride. Some overlap, as no earlier pair did.
    for (const auto& [from, to, extent, stride] : std::vector<std::array<std::int64_t, 4>>{{0, 64, 32, 1},
                                                                                           {1, 96, 32, 1},
                                                                                           {3, 65, 32, 1},
                                                                                           {64, 65, 32, 1},
                                                                                           {0, 65, 32, 2},
                                                                                           {0, 65, 31, 2},
                                                                                           {0, 65, 31, 1},
                                                                                           {0, 0, 0, 1},
                                                                                           {9, 0, 1, 1},
                                                                                           {40, 0, 32, -1},
                                                                                           {72, 64, 32, -1}}) {
      const Tensor memory = counting({160}, Device::cpu());
      Shape shape{extent};
      Strides strides{stride};
      DLTensor input = dl_tensor(static_cast<float*>(memory.data()) + from, shape);
      if (stride != 1) input.strides = strides.data();
      DLTensor output = dl_tensor(memory.data(), shape);
      output.byte_offset = to * sizeof(float);
      REQUIRE(tensorc_call_into(f.get(), &input, 1, &output, 1, nullptr) == TENSORC_OK);
      Floats expected = counted;
      for (std::int64_t n = 0; n < extent; ++n) expected[to + n] = counted[from + (extent - 1 - n) * stride] + 100;
      CHECK(floats(memory) == expected);
    }
  }

  TEST_CASE("C: every type crosses the boundary") {
    const std::vector<std::pair<std::string, DLDataType>> types = {
        {"bool", {6, 8, 1}},          {"i8", {kDLInt, 8, 1}},        {"u64", {kDLUInt, 64, 1}},
        {"f16", {kDLFloat, 16, 1}},   {"bf16", {kDLBfloat, 16, 1}},  {"f64", {kDLFloat, 64, 1}},
        {"c64", {kDLComplex, 64, 1}}, {"c128", {kDLComplex, 128, 1}}};
    for (const auto& [name, type] : types) {
      Shape shape{2, 3};
      DLTensor input = dl_tensor(nullptr, shape);
      input.dtype = type;
      tensorc_tensors* outputs = nullptr;
      const auto f = compiled(("A.T, astype(A, " + name + ")").c_str());
      REQUIRE(tensorc_describe_outputs(f.get(), &input, 1, &outputs) == TENSORC_OK);
      REQUIRE(tensorc_tensors_count(outputs) == 2);
      const DLTensor* described = tensorc_tensors_array(outputs);
      CHECK(Shape(described->shape, described->shape + described->ndim) == Shape{3, 2});
      for (const DLTensor& each : std::span(described, 2)) {
        CHECK((each.dtype.code == type.code && each.dtype.bits == type.bits));
      }
      tensorc_tensors_free(outputs);
    }
  }

  TEST_CASE("C: results come from the caller's allocator, and go back to it") {
    int live = 0;
    tensorc_call_options options{};
    options.size = sizeof options;
    options.allocator_context = &live;
    options.allocate = [](void* count, std::size_t bytes, DLDevice, void*) {
      ++*static_cast<int*>(count);
      return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
    };
    options.deallocate = [](void* count, void* memory, std::size_t, DLDevice, void*) {
      --*static_cast<int*>(count);
      std::free(memory);
    };
    const auto f = compiled("3 * eye(2)");
    tensorc_tensors* results = nullptr;
    REQUIRE(tensorc_call(f.get(), nullptr, 0, &options, &results) == TENSORC_OK);
    CHECK(live == 1);
    CHECK(static_cast<const double*>(tensorc_tensors_array(results)->data)[3] == 3);
    tensorc_tensors_free(results);
    CHECK(live == 0);

    options.allocate = [](void*, std::size_t, DLDevice, void*) -> void* { return nullptr; };
    CHECK(tensorc_call(f.get(), nullptr, 0, &options, &results) == TENSORC_OUT_OF_MEMORY);
    CHECK(results == nullptr);
  }

  TEST_CASE("C: faults are statuses, with a message for each thread") {
    tensorc_function* none = nullptr;
    check_invalid(tensorc_compile("tril(", 0, &none), "tril(");
    check_invalid(tensorc_compile(nullptr, 0, &none), "`text` is null");
    check_invalid(tensorc_compile("A", 64, &none), "unknown flags");
    check_invalid(tensorc_compile("A", 0, nullptr), "`function` is null");
    check_invalid(tensorc_call_into(none, nullptr, 0, nullptr, 0, nullptr), "`function` is null");

    const auto f = compiled("x + 1");
    CHECK(std::string(tensorc_input_name(f.get(), 0)) == "x");
    CHECK(tensorc_input_name(f.get(), 1) == nullptr);
    const std::vector<std::pair<std::string, void (*)(DLTensor&)>> faults = {
        {"null pointer", [](DLTensor& t) { t.data = nullptr; }},
        {"`shape` is null", [](DLTensor& t) { t.shape = nullptr; }},
        {"input 0: rank -1", [](DLTensor& t) { t.ndim = -1; }},
        {"lanes 4", [](DLTensor& t) { t.dtype.lanes = 4; }},
        {"aligned", [](DLTensor& t) { t.byte_offset = 1; }},
        {"device type 8", [](DLTensor& t) { t.device.device_type = kDLMetal; }}};
    for (const auto& [cause, spoil] : faults) {
      Floats values(2);
      Shape shape{1};
      DLTensor input = dl_tensor(values.data(), shape);
      spoil(input);
      tensorc_tensors* results = nullptr;
      check_invalid(tensorc_call(f.get(), &input, 1, nullptr, &results), cause);
    }
    std::thread([] { CHECK(std::string(tensorc_last_error()).empty()); }).join();
  }

  TEST_CASE("C: a fault is reported while a thread's locals are destroyed") {
    struct Late {
      std::string* message;
      ~Late() {
        tensorc_compile("A", 0, nullptr);
        *message = tensorc_last_error();
      }
    };
    std::string message;
    std::thread([&] {
      thread_local const Late late{&message};
      tensorc_function* none = nullptr;
      tensorc_compile("A +", 0, &none);
    }).join();
    CHECK(message == "`function` is null");
  }

  TEST_CASE("C: options may come from a later header") {
    struct {
      tensorc_call_options known;
      std::int64_t added;
    } later{};
    double result = 0;
    Shape shape{1, 1};
    DLTensor output = dl_tensor(&result, shape);
    output.dtype.bits = 64;
    const auto f = compiled("eye(1)");
    const auto call = [&] { return tensorc_call_into(f.get(), nullptr, 0, &output, 1, &later.known); };
    check_invalid(call(), "`size` is 0");
    later.known.size = sizeof later.known.size + 1;
    check_invalid(call(), "`size` is 9");
    later.known.size = sizeof later;
    CHECK(call() == TENSORC_OK);
    CHECK(result == 1);
    later.added = 1;
    check_invalid(call(), "this version");
  }

  TEST_CASE("C: a plan is the one that C++ gets") {
    const char* const text = "exp(A @ A)";
    Shape shape{2048, 2048};
    Strides strides{1, 2048};
    const codegen::Plan wanted = codegen::generate(compile(text), {{DType::f32, shape}}, {{DType::f32, shape, strides}},
                                                   {.target = "sm_90", .compile = false, .alignment = 16});
    const DLTensor input = dl_tensor(nullptr, shape);
    DLTensor output = input;
    output.strides = strides.data();
    const tensorc_codegen_options options{sizeof options, "sm_90", nullptr, TENSORC_SOURCE_ONLY, 0, 16};
    const tensorc_plan* plan = nullptr;
    REQUIRE(tensorc_generate(compiled(text).get(), &input, 1, &output, 1, &options, &plan) == TENSORC_OK);
    CHECK(plan->revision == TENSORC_PLAN_REVISION);
    CHECK(plan->language == TENSORC_LANGUAGE_CUDA);
    CHECK(plan->workspace_bytes == wanted.workspace_bytes);
    CHECK(plan->outputs[0].strides[1] == 2048);
    REQUIRE((plan->step_count == 2 && plan->kernel_count == 1));
    CHECK(plan->steps[0]->gemm->k == 2048);
    CHECK(plan->steps[1]->launch->blocks == wanted.steps[1].launch->blocks);
    CHECK(plan->kernels[0]->source == wanted.kernels[0].source);
    CHECK(plan->kernels[0]->threads == wanted.kernels[0].threads);
    tensorc_plan_free(plan);
  }
}

}  // namespace tensorc::test
