#include <algorithm>
#include <future>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/native.hpp"
#include "runtime/cpu/cpu.hpp"
#include "tensorc/error.hpp"
#include "tests/support/gpu_kernels.hpp"

namespace tensorc::compiler {
namespace {

const char* const x86 = "x86_64-unknown-linux-gnu";

Target sse2() { return cpu_target(x86, "x86-64", "+sse2", 1); }
Target avx2() { return cpu_target(x86, "haswell", "+avx,+avx2,+fma,+f16c", 1); }
Target avx512() { return cpu_target(x86, "skylake-avx512", "+avx,+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512vl", 1); }
Target neon() { return cpu_target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 1); }

std::string source_of(const std::string& topic, int lanes, const Target& target) {
  const auto samples = testing::sample_kernels(lanes);
  const auto sample = std::ranges::find_if(samples, [&](const auto& each) { return each.name.starts_with(topic); });
  REQUIRE(sample != samples.end());
  return emit_llvm(sample->kernel, target, "kernel");
}

std::string assembly_of(const std::string& topic, int lanes, const Target& target) {
  return compile_to_assembly(source_of(topic, lanes, target), target);
}

bool contains(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("LLVM code agrees with the simulator") {
    const auto backend = runtime::make_cpu_backend();
    for (const int lanes : {1, 2, 8, 64}) {
      for (const auto& sample : testing::sample_kernels(lanes)) {
        CHECK(testing::difference_from_simulator(sample, *backend) == "");
      }
    }
    CHECK(testing::difference_from_simulator(testing::paired_halves(DType::bf16), *backend) == "");
  }

  TEST_CASE("LLVM code for a processor without masks or f16 agrees with the simulator") {
    const auto backend = runtime::make_cpu_backend();
    Target plain = backend->target();
    plain.features.clear();
    for (const auto& sample : testing::sample_kernels(4)) {
      CHECK(testing::difference_from_simulator(sample, *backend, plain) == "");
    }
  }

  TEST_CASE("LLVM code compiles for other processors, and calls no compiler helper") {
    for (const Target& target : {sse2(), avx512(), neon()}) {
      for (const auto& sample : testing::sample_kernels(target.vector_bytes / 4)) {
        INFO(sample.name, " for ", target.architecture);
        CHECK_FALSE(contains(compile_to_assembly(emit_llvm(sample.kernel, target, "kernel"), target), "\t__"));
      }
    }
  }

  TEST_CASE("LLVM code uses the processor's instructions") {
    struct Case {
      Target target;
      const char* topic;
      int lanes;
      std::vector<const char*> instructions;
    };
    const std::vector<Case> cases{
        {avx2(), "accesses of f32", 16, {"vmaskmovps", "vmovntps", "sfence"}},
        {avx2(), "casts of f32", 8, {"vcvtps2ph", "vcvttps2dq"}},
        {avx2(), "arithmetic of f32", 8, {"vmaxps", "vminps", "vfmadd"}},
        {avx512(), "accesses of f32", 16, {"vgatherdps", "vscatterdps", "%zmm"}},
        {avx512(), "accesses of u8", 64, {"vmovdqu8"}},
        {neon(), "casts of f32", 4, {"fcvtn", "fcvtzs"}},
    };
    for (const Case& each : cases) {
      const std::string assembly = assembly_of(each.topic, each.lanes, each.target);
      for (const char* instruction : each.instructions)
        CHECK_MESSAGE(contains(assembly, instruction), std::string(instruction));
    }
  }

  TEST_CASE("dots of bf16 are one instruction where there is one, and agree with the simulator") {
    const auto backend = runtime::make_cpu_backend();
    for (const int lanes : {1, 4, 8, 16, 64})
      CHECK(testing::difference_from_simulator(testing::bf16_dots(lanes), *backend) == "");

    const Target zen = cpu_target(x86, "znver4", avx512().features + ",+avx512bf16", 1);
    const Target graviton = cpu_target(neon().triple, "neoverse-v1", "+neon,+bf16", 1);
    for (const auto& [target, instruction] : {std::pair{zen, "vdpbf16ps"}, {graviton, "bfdot"}, {avx512(), "vfmadd"}}) {
      const std::string source = emit_llvm(testing::bf16_dots(target.vector_bytes / 4).kernel, target, "kernel");
      CHECK(contains(compile_to_assembly(source, target), instruction));
      CHECK(target.has_bf16_dots == contains(target.features, "bf16"));
    }
  }

  TEST_CASE("concurrent compilations give the same object") {
    const std::string source = source_of("elementary functions of f32", 8, avx2());
    const std::string expected = compile_to_object(source, avx2());
    std::vector<std::future<std::string>> objects(4);
    for (auto& object : objects) object = std::async(std::launch::async, compile_to_object, source, avx2());
    for (auto& object : objects) CHECK((object.get() == expected));
  }

  TEST_CASE("bad LLVM IR and unknown architectures are errors") {
    CHECK_THROWS_WITH_AS(compile_to_object("define nonsense", avx2()), doctest::Contains("line 1"), Error);
    const char* const use_before_definition = "define i32 @f() {\n  %a = add i32 %a, 1\n  ret i32 %a\n}";
    CHECK_THROWS_WITH_AS(compile_to_object(use_before_definition, avx2()), doctest::Contains("rejects"), Error);
    CHECK_THROWS_WITH_AS(compile_to_object("", cpu_target("none-unknown-linux", "generic", "", 1)),
                         doctest::Contains("no code generator for none"), Error);
  }
}

}  // namespace tensorc::compiler
