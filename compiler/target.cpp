#include "compiler/target.hpp"

#include <utility>

namespace tensorc::compiler {

Target cpu_target(std::string triple, std::string processor, std::string features, int threads) {
  const auto has = [&](const std::string& feature) {
    return (features + ",").find("+" + feature + ",") != std::string::npos;
  };
  int vector_bytes = 16;
  if (has("avx2")) vector_bytes = 32;
  if (has("avx512bw") && has("avx512vl")) vector_bytes = 64;
  return {.language = Target::Language::llvm,
          .architecture = std::move(processor),
          .triple = std::move(triple),
          .features = std::move(features),
          .vector_bytes = vector_bytes,
          .processors = threads,
          .cache_bytes = std::int64_t{32} << 20};
}

Target cuda_target(int capability) {
  return {.language = Target::Language::cuda,
          .architecture = "sm_" + std::to_string(capability),
          .triple = {},
          .features = {},
          .vector_bytes = 16,
          .processors = 132,
          .cache_bytes = std::int64_t{50} << 20};
}

}  // namespace tensorc::compiler
