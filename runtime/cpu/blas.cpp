#include "runtime/cpu/blas.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <vector>

#include <cblas.h>
#include <fmt/core.h>
#include <semaphore.h>

#include "compiler/headroom.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/system/settings.hpp"

extern "C" {
// OpenBLAS maps a buffer for each call in progress and each thread of its own, and keeps it for later ones.
void* blas_memory_alloc(int position);
void blas_memory_free(void* buffer);

// As it is loaded, OpenBLAS starts as many threads as OPENBLAS_NUM_THREADS asks for. The linker sends that question
// here. NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
int __wrap_openblas_num_threads_env() { return 1; }

// OpenBLAS picks its kernels by the processor's model, and gives one that is newer than itself those for SSE3. So
// unless the user names some, they are named here by the instructions that the processor has.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
const char* __real_getenv(const char* name);
const char* __wrap_getenv(const char* name) {
  const char* const value = __real_getenv(name);
#ifdef __x86_64__
  if (value == nullptr && std::string_view(name) == "OPENBLAS_CORETYPE") {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
  }
#endif
  return value;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

namespace tensorc::runtime::cpu {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{129} << 20;
std::atomic<std::int64_t> free_buffers = 0;  ///< There are at least so many, beside those of OpenBLAS's threads.

std::mutex turn_mutex;
std::mutex next_turn_mutex;
int started_threads = 1;  ///< By OpenBLAS, with the caller. Only the holder of the turn uses it.

/// OpenBLAS's name, its version and the flags of its build.
std::string_view configuration() {
  static const char* const text = strdup(openblas_get_config());  // Each call writes the text anew.
  return text;
}

sem_t& free_seats() {
  static sem_t seats;  // libstdc++'s semaphore can miss a release.
  [[maybe_unused]] static const int started = sem_init(&seats, 0, BlasSeat::count());
  return seats;
}

/// Programs that start a process for each core, such as Dask and torchrun, set these to hold back its products.
int most_threads_for_products() {
  if (requested_threads()) return BlasSeat::count();
  for (const char* variable : {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* const text = secure_getenv(variable);
    if (const auto count = whole_number(text != nullptr ? text : "", 1, BlasSeat::count())) return *count;
  }
  return BlasSeat::count();
}

/// A thread that ends one turn and wants another goes behind the one that was waiting.
std::unique_lock<std::mutex> wait_for_turn() {
  const std::lock_guard next(next_turn_mutex);
  return std::unique_lock(turn_mutex);
}

}  // namespace

BlasSeat::BlasSeat() {
  while (sem_wait(&free_seats()) != 0) continue;  // A signal came.
}

BlasSeat::~BlasSeat() { sem_post(&free_seats()); }

// There are two buffers for each thread that the build allows, and the library's own threads may hold half.
int BlasSeat::count() {
  constexpr std::string_view flag = "MAX_THREADS=";
  const std::string_view text = configuration();
  int seats = 1;
  if (const std::size_t at = text.find(flag); at != std::string_view::npos)
    std::from_chars(text.data() + at + flag.size(), text.data() + text.size(), seats);
  return seats;
}

int blas_threads(const ThreadPool& pool) {
  return std::min(pool.threads(), lasting([] { return most_threads_for_products(); }));
}

BlasTurn::BlasTurn() : lock_(wait_for_turn()) { reserve_blas_buffers(1); }

BlasTurn::~BlasTurn() {
  if (uses_library_threads_) openblas_set_num_threads(1);
}

void BlasTurn::use_library_threads(int threads) {
  if (threads > started_threads) {
    // OpenBLAS would wait forever for a thread that could not start, or could not get its buffer.
    reserve_blas_buffers(threads);
    if (!can_start_threads(threads)) return;
    free_buffers -= threads - started_threads;
    started_threads = threads;
  }
  uses_library_threads_ = true;
  openblas_set_num_threads(threads);
}

void reserve_blas_buffers(std::int64_t callers) {
  static const std::int64_t most = BlasSeat::count();
  const std::int64_t wanted = std::min(callers, most);
  if (wanted <= free_buffers) return;
  // Threads that did this together would hold many times the buffers that OpenBLAS has.
  static std::mutex reserving;
  const std::lock_guard lock(reserving);
  const std::int64_t missing = wanted - free_buffers;
  if (missing <= 0) return;
  compiler::require_headroom(missing * buffer_bytes, "OpenBLAS");
  std::vector<void*> buffers(wanted);
  for (void*& buffer : buffers) buffer = blas_memory_alloc(0);
  for (void* buffer : buffers) blas_memory_free(buffer);
  free_buffers += missing;
}

std::string describe_blas() {
  // The name and version come before the build's flags.
  const std::string_view text = configuration();
  return fmt::format("{} with {} kernels", text.substr(0, text.find(' ', text.find(' ') + 1)), openblas_get_corename());
}

}  // namespace tensorc::runtime::cpu
