// Stands in for the rest of this folder in a build without the CUDA Toolkit.

#include "runtime/cuda/cuda.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime {
namespace {

[[noreturn]] void refuse() {
  throw Error(
      "this tensorc was built without CUDA: install CUDA Toolkit 12 or 13, and rebuild with TENSORC_WITH_CUDA=ON",
      Error::Kind::unavailable);
}

}  // namespace

int cuda_device_count() { refuse(); }

std::unique_ptr<Backend> make_cuda_backend(int /*index*/) { refuse(); }

std::string compile_to_ptx(const std::string& /*source*/, const compiler::Target& /*target*/) { refuse(); }

}  // namespace tensorc::runtime
