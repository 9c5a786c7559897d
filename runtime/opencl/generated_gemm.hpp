#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/cache/lru_cache.hpp"

namespace tensorc::runtime::cl {

/// Makes a product that was planned for CLBlast, and that it then refuses, with a generated kernel.
/// Safe from several threads.
class GeneratedGemm {
 public:
  explicit GeneratedGemm(Backend& backend) : backend_(backend) {}

  void run(compiler::Gemm call, const GemmPointers& pointers, void* stream);

 private:
  struct Launch {
    std::shared_ptr<const LoadedKernel> kernel;
    std::vector<std::int64_t> sizes;
    std::int64_t blocks;
  };

  static constexpr std::size_t most_launches = 256;

  Backend& backend_;
  LruCache<const Launch> launches_{most_launches};
};

}  // namespace tensorc::runtime::cl
