#include "compiler/headroom.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "tensorc/error.hpp"

namespace tensorc::compiler {

void require_headroom(std::size_t bytes, std::string_view user) {
  // Pages that are never touched cost nothing, but count against every limit that makes an allocation fail.
  void* const probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (probe == MAP_FAILED) {
    throw Error(fmt::format("out of memory: {} needs {} MiB more. Free some, raise the limit (ulimit -v), or set "
                            "TENSORC_NUM_THREADS lower",
                            user, bytes >> 20),
                Error::Kind::out_of_memory);
  }
  munmap(probe, bytes);
}

}  // namespace tensorc::compiler
