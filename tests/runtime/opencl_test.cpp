// What only OpenCL has. The tests of the runtime that run on every device cover the rest.

#include "tensorc/opencl.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "runtime/context.hpp"
#include "runtime/opencl/device.hpp"
#include "tensorc/codegen.hpp"
#include "tensorc/tensorc.h"
#include "tests/runtime/devices.hpp"
#include "tests/support/gpu_kernels.hpp"

namespace tensorc::test {
namespace {

namespace cl = runtime::cl;

/// A caller with a context and a queue of its own, on the device of opencl:0.
struct OpenclHost {
  OpenclHost() {
    const Tensor probe = Tensor::empty({DType::u8, {1}}, Device::opencl());
    id = cl::ask<cl_device_id>(TENSORC_FIND(clGetContextInfo),
                               cl::ask<cl_context>(api.buffer_info, opencl::place_of(probe).buffer, CL_MEM_CONTEXT),
                               CL_CONTEXT_DEVICES);
    context = cl::create("", api.create_context, nullptr, 1, &id, nullptr, nullptr);
    queue = cl::create("", api.create_queue, context, id, 0);
    device = opencl::device(context, id);
  }

  cl::Owned<cl_mem> buffer(Floats values) const {
    return cl::Owned<cl_mem>(
        cl::create("", api.create_buffer, context, CL_MEM_COPY_HOST_PTR, values.size() * sizeof(float), values.data()));
  }

  Floats read(cl_mem from, std::size_t count, std::size_t offset = 0) const {
    Floats values(count);
    cl::check(api.read(queue, from, CL_TRUE, offset, count * sizeof(float), values.data(), 0, nullptr, nullptr), "");
    return values;
  }

  const cl::Loader& api = cl::api();
  const runtime::SharedLibrary& library = api.library;
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  Device device;
};

const OpenclHost& opencl_host() {
  static const OpenclHost host;
  return host;
}

bool exchanges(const testing::SampleKernel& sample) {
  return std::ranges::count(sample.kernel.values, ir::loop::Opcode::exchange, &ir::loop::Value::opcode) > 0;
}

}  // namespace

TEST_SUITE("opencl") {
  TEST_CASE("OpenCL kernels agree with the simulator") {
    runtime::Backend& backend = runtime::Context::of(Device::opencl()).backend();
    for (const auto& samples : {testing::gpu_kernels(), testing::sample_kernels(2)}) {
      for (const testing::SampleKernel& sample : samples) {
        if (!exchanges(sample)) CHECK(testing::difference_from_simulator(sample, backend) == "");
      }
    }
  }

  TEST_CASE("PoCL has compiled and run what a thread has queued before that thread ends, or calls exit") {
    const OpenclHost host;
    if (!cl::Device::at(host.device.index()).is_pocl()) return;
    const auto buffer = host.buffer({0, 0});
    const Tensor result = opencl::view({buffer.get()}, {DType::f32, {2}}, host.device);
    const Tensor x = Tensor::from_values(Floats{1, 2}, {2}, host.device);
    std::thread([&] { compile("x * 577 + 215").call_into({x}, {result}); }).join();
    CHECK(host.read(buffer.get(), 2) == Floats{792, 1369});
  }

  TEST_CASE("the masks of a tile survive a barrier, which PoCL's optimizer can break") {
    const Function f = compile("tril(P * 2) @ triu(B).mT", {.strict = true});
    const auto on = [&](Device device) {
      return floats(f(counting({128, 184}, device), Tensor::from_values(Floats(552, 1), {3, 184}, device)));
    };
    CHECK(on(Device::opencl()) == on(Device::cpu()));
  }

  TEST_CASE("CLBlast gets boxes, batches, offsets and a scale that is on the device") {
    const Function f = compile("s * (tril(A) @ B.mT), C[1:] @ C[:-1].mT");
    const auto small = [](const Shape& shape) {
      Floats values(Descriptor(DType::f32, shape).size());
      for (std::size_t n = 0; n < values.size(); ++n) values[n] = static_cast<float>(n * n % 7) - 3;
      return Tensor::from_values(values, shape);
    };
    const std::vector<Tensor> inputs{small({}), small({600, 600}), small({300, 600}), small({5, 200, 300})};
    std::vector<Tensor> moved;
    std::vector<Descriptor> layouts;
    for (const Tensor& input : inputs) layouts.push_back(moved.emplace_back(input.to(Device::opencl())).descriptor());
    CHECK(std::ranges::count(f.plan(layouts, "opencl:0").steps, PlanInfo::Step::Kind::library, &PlanInfo::Step::kind) >
          1);
    const std::vector<Tensor> expected = f.call(inputs);
    const std::vector<Tensor> results = f.call(moved);
    for (std::size_t n = 0; n < results.size(); ++n) CHECK(floats(results[n]) == floats(expected[n]));
  }

  TEST_CASE("a call runs on the caller's context, queue and buffers") {
    const OpenclHost& host = opencl_host();
    CHECK(opencl::device(host.context, host.id) == host.device);
    const CallOptions on_queue{.stream = Stream(host.queue)};
    const Function f = compile("tril(A)");
    const auto buffer = host.buffer({0, 1, 2, 3, 4, 5});
    const Tensor a = opencl::view({buffer.get(), 4}, {DType::f32, {2, 2}}, host.device);
    const Tensor result = f.call_one({a}, on_queue);
    CHECK(host.read(opencl::place_of(result).buffer, 4) == Floats{1, 0, 3, 4});

    // Views of one buffer are seen to overlap.
    f.call_into({a}, {opencl::view({buffer.get(), 8}, {DType::f32, {2, 2}}, host.device)}, on_queue);
    CHECK(host.read(buffer.get(), 6) == Floats{0, 1, 1, 0, 3, 4});

    check_fault("has 24 bytes", [&] { opencl::view({buffer.get(), 12}, {DType::f32, {4}}, host.device); });
    check_fault("has 24 bytes", [&] { opencl::view({buffer.get(), 4}, {DType::f32, {3}, {-1}}, host.device); });
    check_fault("another context", [&] { opencl::view({buffer.get()}, {DType::f32, {4}}, Device::opencl()); });
    check_fault("not an OpenCL device", [&] { opencl::view({buffer.get()}, {DType::f32, {4}}, Device::cpu()); });
    check_fault("another context", [&] { synchronize(Device::opencl(), on_queue.stream); });
    check_fault("opencl::view", [&] { f(Tensor::view(buffer.get(), a.descriptor(), host.device)); });
    check_fault("no device opencl:999", [] { synchronize(Device::opencl(999)); }, Error::Kind::unavailable);
  }

  TEST_CASE("C: tensors and the allocator's memory are OpenCL's buffers") {
    const OpenclHost& host = opencl_host();
    std::set<void*> live;
    tensorc_call_options options{};
    options.size = sizeof options;
    options.stream = host.queue;
    options.allocator_context = &live;
    options.allocate = [](void* buffers, std::size_t bytes, DLDevice, void*) {
      return *static_cast<std::set<void*>*>(buffers)->insert(opencl_host().buffer(Floats(bytes / 4)).release()).first;
    };
    options.deallocate = [](void* buffers, void* memory, std::size_t, DLDevice, void*) {
      static_cast<std::set<void*>*>(buffers)->erase(memory);
      cl::Release()(static_cast<cl_mem>(memory));
    };
    const auto buffer = host.buffer({0, 1, 2, 3, 4});
    Shape shape{2, 2};
    DLTensor input{buffer.get(), {}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 4};
    REQUIRE(tensorc_opencl_device(host.context, host.id, &input.device) == TENSORC_OK);

    tensorc_function* f = nullptr;
    tensorc_tensors* results = nullptr;
    REQUIRE(tensorc_compile("tril(A)", 0, &f) == TENSORC_OK);
    REQUIRE(tensorc_call(f, &input, 1, &options, &results) == TENSORC_OK);
    const DLTensor& result = *tensorc_tensors_array(results);
    CHECK(result.device.device_type == kDLOpenCL);
    CHECK(live == std::set{result.data});
    CHECK(host.read(static_cast<cl_mem>(result.data), 4, result.byte_offset) == Floats{1, 0, 3, 4});
    tensorc_tensors_free(results);
    tensorc_function_free(f);
    CHECK(live.empty());

    // No kernel reads this input, so only tensorc could still hold it.
    const auto unread = host.buffer({0, 1, 2, 3, 4});
    input.data = unread.get();
    REQUIRE(tensorc_compile("full(2, A.size, f32)", 0, &f) == TENSORC_OK);
    REQUIRE(tensorc_call(f, &input, 1, nullptr, &results) == TENSORC_OK);
    CHECK(cl::ask<cl_uint>(host.api.buffer_info, unread.get(), CL_MEM_REFERENCE_COUNT) == 1);
    tensorc_tensors_free(results);
    tensorc_function_free(f);
  }

  TEST_CASE("a host can launch generated OpenCL C, also from its binary") {
    const OpenclHost& host = opencl_host();
    const cl::Loader& api = host.api;
    const codegen::Plan plan = codegen::generate(compile("sum(A)"), {{DType::f32, {100}}}, {.target = "opencl"});
    REQUIRE(plan.steps.size() == 1);
    CHECK(plan.language == codegen::Language::opencl);
    const codegen::Kernel& kernel = plan.kernels.at(0);
    const cl::Device& builder = cl::Device::at(host.device.index());
    const auto program = builder.from_binary(builder.binary_of(builder.from_source(kernel.source).get()));
    const cl::Owned<cl_kernel> entry(cl::create("", api.create_kernel, program.get(), kernel.name.c_str()));

    const auto input = host.buffer(Floats(100, 2));
    const auto output = host.buffer({0});
    const codegen::Launch launch = plan.steps[0].launch.value_or(codegen::Launch{});
    cl_uint position = 0;
    const auto pass = [&](std::size_t bytes, const void* value) {
      cl::check(api.set_argument(entry.get(), position++, bytes, value), "");
    };
    for (const codegen::Address& address : launch.arguments) {
      cl_mem buffer = address.base == codegen::Address::Base::input ? input.get() : output.get();
      pass(sizeof(cl_mem), static_cast<const void*>(&buffer));
      pass(sizeof(cl_long), &address.offset);
    }
    for (std::size_t n = 0; n < launch.sizes.size(); ++n) pass(size_of(kernel.sizes[n]), &launch.sizes[n]);
    const std::size_t threads = kernel.threads;
    const std::size_t all = threads * launch.blocks;
    cl::check(api.launch(host.queue, entry.get(), 1, nullptr, &all, &threads, 0, nullptr, nullptr), "");
    CHECK(host.read(output.get(), 1) == Floats{200});
    check_fault("export is for CPUs and CUDA",
                [] { codegen::export_function(compile("eye(2)"), {}, {.target = "opencl"}); });
  }

  TEST_CASE("a child of fork is refused OpenCL, and does not hang") {
    Tensor a = counting({4}, Device::opencl());
    CHECK(holds_in_child([&] {
      const bool is_refused = fails_with(Error::Kind::unavailable, "forked", [&] { floats(a); });
      a = {};
      return is_refused;
    }));
  }
}

}  // namespace tensorc::test
