// Programs with more tensors and sizes than one of a GPU's kernels can take.

#include "tensorc/codegen.hpp"
#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

Function joining_inputs() {
  return {[](const std::vector<Expr>& inputs) { return std::vector{concat(inputs)}; }, std::nullopt};
}

/// Each has a length of its own, which is a parameter.
std::int64_t length_of_part(int n) { return 100 + n; }

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("a kernel's parameters fit what every driver promises") {
    struct Promise {
      const char* target;
      std::size_t argument_bytes;
      std::size_t bytes;
    };
    std::vector<Descriptor> parts;
    for (int n = 0; n < 600; ++n) parts.emplace_back(DType::f32, Shape{length_of_part(n)});
    for (const Promise& promise : {Promise{"sm_90", 8, 4096}, {"opencl", 16, 1024}}) {
      const codegen::Plan plan =
          codegen::generate(joining_inputs(), parts, {.target = promise.target, .compile = false});
      for (const codegen::Step& step : plan.steps) {
        const codegen::Launch launch = step.launch.value_or(codegen::Launch());
        CHECK(launch.arguments.size() * promise.argument_bytes + launch.sizes.size() * 8 <= promise.bytes);
      }
    }
  }

  TEST_CASE("a GPU joins more tensors than a kernel can take") {
    on_every_device([](Device device) {
      if (device == Device::cpu()) return;
      std::vector<Tensor> parts;
      Floats expected;
      for (int n = 0; n < (device.kind() == Device::Kind::cuda ? 300 : 40); ++n) {
        const Floats values(length_of_part(n), static_cast<float>(n));
        parts.push_back(Tensor::from_values(values, {length_of_part(n)}, device));
        expected.insert(expected.end(), values.begin(), values.end());
      }
      CHECK((floats(joining_inputs().call_one(parts)) == expected));
    });
  }
}
