// Stands in for the rest of this folder in a build without the CUDA Toolkit.

#include "runtime/cuda/cuda.hpp"
#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"

namespace tensorc::runtime {
namespace {

[[noreturn]] void refuse() {
  throw Error(
      "this tensorc was built without CUDA: install CUDA Toolkit 12 or 13, and rebuild with TENSORC_WITH_CUDA=ON; "
      "or let pip fetch the headers, with TENSORC_FETCH_CUDA=1 in its environment",
      Error::Kind::unavailable);
}

}  // namespace

int cuda_device_count() { refuse(); }

std::unique_ptr<Backend> make_cuda_backend(int /*index*/) { refuse(); }

std::string compile_to_ptx(const std::string& /*source*/, const compiler::Target& /*target*/) { refuse(); }

}  // namespace tensorc::runtime

namespace tensorc {

void internal::set_cuda_folders(const std::vector<std::string>& /*folders*/) {}

std::string internal::find_cuda_library(std::string_view /*stem*/) { runtime::refuse(); }

}  // namespace tensorc
