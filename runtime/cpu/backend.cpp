#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include <sys/mman.h>
#include <unistd.h>

#include "compiler/emit/native.hpp"
#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/cpu/gemm.hpp"
#include "runtime/cpu/jit.hpp"
#include "runtime/cpu/lapack.hpp"
#include "runtime/cpu/pairs.hpp"
#include "runtime/cpu/pieces.hpp"
#include "runtime/cpu/sort.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/system/resources.hpp"
#include "runtime/system/settings.hpp"

namespace tensorc::runtime {
namespace {

// Faulting a large result in by small pages takes several times as long as computing it.
constexpr std::size_t huge_page = 2 << 20;

/// A large block is mapped, since `free` may keep its pages where the pool's bounds do not reach.
bool gets_huge_pages(std::size_t bytes) { return bytes >= 2 * huge_page; }

/// Null if there is no room.
void* map_huge_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t used = (bytes + page - 1) / page * page;
  std::size_t room = used + huge_page;
  void* const start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  void* memory = start;
  std::align(huge_page, used, memory, room);
  if (memory != start) munmap(start, used + huge_page - room);
  munmap(static_cast<std::byte*>(memory) + used, room - used);
  madvise(memory, used, MADV_HUGEPAGE);  // Only advice: small pages serve if it is refused.
  return memory;
}

/// Some systems do not tell.
std::optional<std::int64_t> last_level_cache_bytes() {
  for (const int level : {_SC_LEVEL3_CACHE_SIZE, _SC_LEVEL2_CACHE_SIZE}) {
    if (const std::int64_t bytes = sysconf(level); bytes > 0) return bytes;
  }
  return std::nullopt;
}

class CpuKernel final : public LoadedKernel {
 public:
  CpuKernel(const std::string& object, std::shared_ptr<cpu::ThreadPool> pool)
      : code_(object, kernel_entry), pool_(std::move(pool)) {}

  void launch(std::span<void* const> arguments, std::span<const std::int64_t> sizes, std::int64_t blocks,
              void* /*stream*/) const override {
    pool_->run(blocks, [&](std::int64_t first, std::int64_t end) {
      code_.entry()(arguments.data(), sizes.data(), first, end);
    });
  }

 private:
  cpu::LinkedObject code_;
  std::shared_ptr<cpu::ThreadPool> pool_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend()
      : target_(host_target()),
        pool_(std::make_shared<cpu::ThreadPool>(target_.processors)),
        piece_cost_(cpu::piece_cost_per_thread * cpu::blas_threads(*pool_)) {
    prepare_first_for_fork();  // OpenBLAS stops its threads before a fork, so calls must have ended by then.
  }

  const compiler::Target& target() const override { return target_; }

  std::string description() const override {
    return fmt::format("{}, {} thread{}, {}-bit vectors, {}", target_.architecture, target_.processors,
                       target_.processors == 1 ? "" : "s", 8 * target_.vector_bytes, cpu::describe_blas());
  }

  void* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    if (gets_huge_pages(bytes)) {
      memory = map_huge_pages(bytes);
    } else if (posix_memalign(&memory, compiler::workspace_alignment, std::max<std::size_t>(bytes, 1)) != 0) {
      memory = nullptr;
    }
    if (memory == nullptr) {
      throw Error(
          fmt::format("out of memory: cannot allocate {} bytes on the CPU. Free some, or use smaller tensors", bytes),
          Error::Kind::out_of_memory);
    }
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes) noexcept override {
    if (gets_huge_pages(bytes)) {
      munmap(memory, bytes);
    } else {
      std::free(memory);
    }
  }

  std::string compiler_identity() const override {
    return fmt::format("LLVM {} {} {} {}", cpu::llvm_version(), target_.triple, target_.architecture, target_.features);
  }

  Binary compile(const std::string& source) const override { return {compiler::compile_to_object(source, target_)}; }

  std::unique_ptr<LoadedKernel> load(const ir::loop::Kernel& /*kernel*/, const Binary& binary) override {
    return std::make_unique<CpuKernel>(binary.bytes, pool_);
  }

  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, Scratch /*scratch*/, void* /*stream*/) override {
    cpu::gemm(call, pointers, *pool_, piece_cost_);
  }

  void call(const compiler::LibraryCall& call, const CallPointers& pointers, Scratch /*scratch*/,
            void* /*stream*/) override {
    if (ir::is_sort(call.routine)) return sort_rows(call, pointers, *pool_);
    call_lapack(call, pointers, *pool_, piece_cost_);
  }

  void multiply_pairs(const compiler::sparse::PairList& list, const GemmPointers& pointers) override {
    cpu::multiply_pairs(list, pointers, *pool_, piece_cost_);
  }

  void fill_zero(void* memory, std::size_t bytes, void* /*stream*/) override {
    constexpr std::int64_t task_bytes = 1 << 20;
    const auto total = static_cast<std::int64_t>(bytes);
    if (total == 0) return;
    pool_->run(ir::ceil_div(total, task_bytes), [&](std::int64_t first, std::int64_t end) {
      const std::int64_t start = first * task_bytes;
      std::memset(static_cast<std::byte*>(memory) + start, 0, std::min(end * task_bytes, total) - start);
    });
  }

  void copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }

  void synchronize(void* /*stream*/) override {}

 private:
  compiler::Target target_;
  std::shared_ptr<cpu::ThreadPool> pool_;
  double piece_cost_;
};

}  // namespace

std::optional<int> requested_threads() { return count_from_environment("TENSORC_NUM_THREADS", 1024); }

compiler::Target host_target() {
  const cpu::Processor& processor = lasting([] { return cpu::detect_processor(); });
  compiler::Target target = compiler::cpu_target(processor.triple, processor.name, processor.features,
                                                 requested_threads().value_or(usable_cores()));
  target.cache_bytes = last_level_cache_bytes().value_or(target.cache_bytes);
  return target;
}

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace tensorc::runtime
