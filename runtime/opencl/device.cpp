#include "runtime/opencl/device.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "ir/fail.hpp"
#include "runtime/opencl/addresses.hpp"
#include "runtime/opencl/blas.hpp"
#include "runtime/oversize.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime::cl {
namespace {

/// What a function that lists handles gives. It has no other way than an error to say that there is none.
template <typename Handle, typename List, typename... Subjects>
std::vector<Handle> listed(List list, Subjects... subjects) {
  cl_uint count = 0;
  if (list(subjects..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  check(list(subjects..., count, handles.data(), nullptr), "list its devices");
  return handles;
}

std::vector<cl_device_id> find_devices() {
  std::vector<cl_device_id> gpus;
  std::vector<cl_device_id> others;
  for (cl_platform_id platform : listed<cl_platform_id>(api().platforms)) {
    for (cl_device_id id : listed<cl_device_id>(api().devices, platform, cl_device_type{CL_DEVICE_TYPE_ALL})) {
      const bool is_gpu = (ask<cl_device_type>(api().device_info, id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
      (is_gpu ? gpus : others).push_back(id);
    }
  }
  gpus.insert(gpus.end(), others.begin(), others.end());
  if (!gpus.empty()) return gpus;
  throw Error("OpenCL finds no device: install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU",
              Error::Kind::unavailable);
}

struct Registry {
  struct Entry {
    cl_device_id id;
    std::unique_ptr<Device> device{};
  };

  Registry() {
    for (cl_device_id id : find_devices()) entries.push_back({id});
    present = static_cast<int>(entries.size());
  }

  std::mutex mutex;
  std::vector<Entry> entries;
  int present;
};

Registry& registry() {
  api();  // It refuses after a fork.
  return lasting([] { return Registry(); });
}

cl_context new_context(cl_device_id id) {
  auto* const platform = ask<cl_platform_id>(api().device_info, id, CL_DEVICE_PLATFORM);
  const std::vector<cl_context_properties> properties{CL_CONTEXT_PLATFORM,
                                                      reinterpret_cast<cl_context_properties>(platform), 0};
  return create("create a context", api().create_context, properties.data(), 1, &id, nullptr, nullptr);
}

/// A work-group has a limit in all, and another along each dimension. Ours have only the first.
std::size_t longest_work_group(cl_device_id id) {
  const auto query = api().device_info;
  std::vector<std::size_t> sides(ask<cl_uint>(query, id, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(query(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides.size() * sizeof(std::size_t), sides.data(), nullptr),
        "answer a query");
  return std::min(sides.at(0), ask<std::size_t>(query, id, CL_DEVICE_MAX_WORK_GROUP_SIZE));
}

/// PoCL keeps in memory what lives across a barrier or a loop, and LLVM may have packed several masks into one vector
/// of bits by then. LLVM 14 and 15 read bit n of that back from byte n (in `vector-combine`), which 19 does not. No
/// build option turns off less than the whole optimizer. PoCL's version names its LLVM, as in "..., LLVM 15.0.6, ...".
bool misreads_packed_bools(cl_platform_id pocl) {
  constexpr std::string_view label = "LLVM ";
  const auto version = ask<std::string>(api().platform_info, pocl, CL_PLATFORM_VERSION);
  const std::size_t at = version.find(label);
  return at == std::string::npos || std::strtol(&version[at + label.size()], nullptr, 10) < 19;
}

/// PoCL compiles a kernel on a thread of its own once it is queued, and crashes if `exit` destroys its compiler's
/// statics meanwhile. Some of those are younger than any `atexit` handler of ours, but a thread's objects go first.
struct FinishAtThreadExit {
  ~FinishAtThreadExit() {
    try {
      auto& [mutex, entries, present] = registry();
      std::vector<cl_command_queue> queues;
      for (const std::lock_guard lock(mutex); const Registry::Entry& entry : entries) {
        if (entry.device && entry.device->is_pocl()) queues.push_back(entry.device->own_queue());
      }
      for (cl_command_queue queue : queues) api().finish(queue);
    } catch (const std::exception&) {
      return;  // A forked child has no driver.
    }
  }
};

}  // namespace

int Device::count() { return registry().present; }

Device& Device::at(int index) {
  auto& [mutex, entries, present] = registry();
  const std::lock_guard lock(mutex);
  if (index < 0 || index >= std::ssize(entries)) {
    throw Error(fmt::format("there is no device opencl:{}: this machine has {} OpenCL device{}", index, present,
                            present == 1 ? "" : "s"),
                Error::Kind::unavailable);
  }
  auto& [id, device] = entries[index];
  if (!device) device = std::make_unique<Device>(new_context(id), id);
  return *device;
}

int Device::adopt(cl_context context, cl_device_id id) {
  if (context == nullptr || id == nullptr) fail("an OpenCL device needs a context and an ID, but one of them is null");
  auto& [mutex, entries, present] = registry();
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find_if(entries, [&](const Registry::Entry& entry) {
    return entry.id == id && entry.device && entry.device->context() == context;
  });
  if (known != entries.end()) return static_cast<int>(known - entries.begin());
  entries.push_back({id, std::make_unique<Device>(context, id)});
  check(api().retain_context(context), "retain a context");
  return static_cast<int>(entries.size()) - 1;
}

Device::Device(cl_context context, cl_device_id id)
    : context_(context),
      id_(id),
      queue_(create("create a queue", api().create_queue, context, id, 0)),
      target_(compiler::opencl_target()),
      build_options_("-cl-std=CL1.2 -w") {
  target_.architecture = info<std::string>(CL_DEVICE_NAME);
  require_long();
  target_.processors = static_cast<int>(info<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS));
  target_.most_threads =
      static_cast<int>(std::bit_floor(std::min<std::size_t>(longest_work_group(id), target_.most_threads)));
  target_.local_bytes =
      std::min<std::int64_t>(static_cast<std::int64_t>(info<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE)), target_.local_bytes);
  // CLBlast's usual kernels need as much as our own largest do.
  const compiler::Target usual = compiler::opencl_target();
  target_.has_blas =
      target_.most_threads == usual.most_threads && target_.local_bytes == usual.local_bytes && has_clblast();
  if (info<cl_device_fp_config>(CL_DEVICE_DOUBLE_FP_CONFIG) == 0)
    target_.types = target_.types.without({DType::f64, DType::c128});
  if ((info<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
    build_options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  if (is_pocl() && misreads_packed_bools(info<cl_platform_id>(CL_DEVICE_PLATFORM)))
    build_options_ += " -cl-opt-disable";
}

// Every kernel takes its offsets as `long`.
void Device::require_long() const {
  if (info<std::string>(CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE" ||
      info<std::string>(CL_DEVICE_EXTENSIONS).find("cles_khr_int64") != std::string::npos)
    return;
  throw Error(fmt::format("{} has OpenCL's embedded profile without 64-bit integers (cles_khr_int64), which tensorc's "
                          "kernels need: use another device, or WebGPU",
                          target_.architecture),
              Error::Kind::unavailable);
}

void Device::require_fit(cl_kernel kernel, int threads) const {
  const auto allowed = ask<std::size_t>(api().kernel_info, kernel, id_, CL_KERNEL_WORK_GROUP_SIZE);
  if (allowed < static_cast<std::size_t>(threads)) {
    throw OversizeKernel(fmt::format("{} runs a kernel only in work-groups of up to {}, and it needs {}",
                                     target_.architecture, allowed, threads),
                         std::max(static_cast<int>(std::bit_floor(allowed)), 1), target_.local_bytes);
  }
  const auto needed = ask<cl_ulong>(api().kernel_info, kernel, id_, CL_KERNEL_LOCAL_MEM_SIZE);
  if (const auto present = info<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE); needed > present) {
    throw OversizeKernel(
        fmt::format("{} has {} bytes of local memory, and a kernel needs {}", target_.architecture, present, needed),
        std::max(threads / 2, 1), target_.local_bytes / 2);
  }
}

std::string Device::description() const {
  return fmt::format("{}, {} compute units, {:.1f} GiB, driver {}, {} f64, {} CLBlast", target_.architecture,
                     target_.processors, static_cast<double>(info<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE)) / (1 << 30),
                     info<std::string>(CL_DRIVER_VERSION), target_.types.has(DType::f64) ? "with" : "without",
                     target_.has_blas ? "with" : "without");
}

cl_command_queue Device::queue(void* stream) const {
  if (stream == nullptr) {
    thread_local const FinishAtThreadExit finish;
    return queue_;
  }
  auto* const given = static_cast<cl_command_queue>(stream);
  const auto query = api().queue_info;
  if (ask<cl_context>(query, given, CL_QUEUE_CONTEXT) != context_ ||
      ask<cl_device_id>(query, given, CL_QUEUE_DEVICE) != id_)
    fail("the OpenCL queue belongs to another context or device than the tensors");
  if ((ask<cl_command_queue_properties>(query, given, CL_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) !=
      0)
    fail("the OpenCL queue is out of order, but a plan's steps must run in order");
  return given;
}

Owned<cl_mem> Device::allocate(std::size_t bytes) const {
  cl_int status = CL_INVALID_BUFFER_SIZE;
  Owned<cl_mem> buffer;
  if (bytes < range_bytes) buffer.reset(api().create_buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status));
  if (status == CL_INVALID_BUFFER_SIZE) {
    throw Error(fmt::format("{} cannot allocate {} bytes: its largest buffer has {}. Use smaller tensors",
                            target_.architecture, bytes, info<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
                Error::Kind::out_of_memory);
  }
  check(status, fmt::format("allocate {} bytes", bytes));
  return buffer;
}

std::string Device::compiler_identity() const {
  return fmt::format("{} {} {} {} {}", info<std::string>(CL_DEVICE_VENDOR), target_.architecture,
                     info<std::string>(CL_DEVICE_VERSION), info<std::string>(CL_DRIVER_VERSION), build_options_);
}

void Device::build(cl_program program) const {
  const cl_int status = api().build(program, 1, &id_, build_options_.c_str(), nullptr, nullptr);
  if (status != CL_BUILD_PROGRAM_FAILURE) return check(status, "build a kernel");
  throw Error(fmt::format("the OpenCL driver of {} could not build a kernel:\n{}", target_.architecture,
                          ask<std::string>(api().build_info, program, id_, CL_PROGRAM_BUILD_LOG)),
              Error::Kind::unavailable);
}

Owned<cl_program> Device::from_source(const std::string& source) const {
  const char* text = source.c_str();
  Owned<cl_program> program(create("take a kernel's source", api().program_from_source, context_, 1, &text, nullptr));
  build(program.get());
  return program;
}

std::string Device::binary_of(cl_program program) const {
  // A program has an entry for each device of its context, though only this one was built for.
  const auto for_each_device = [&]<typename Entry>(cl_program_info name, std::vector<Entry> entries) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    check(
        api().program_info(program, name, entries.size() * sizeof(Entry), static_cast<void*>(entries.data()), nullptr),
        "give a kernel's binary");
    return entries;
  };
  const std::size_t count = ask<cl_uint>(api().program_info, program, CL_PROGRAM_NUM_DEVICES);
  const std::vector ids = for_each_device(CL_PROGRAM_DEVICES, std::vector<cl_device_id>(count));
  std::vector<std::string> binaries;
  for (const std::size_t bytes : for_each_device(CL_PROGRAM_BINARY_SIZES, std::vector<std::size_t>(count)))
    binaries.emplace_back(bytes, '\0');
  std::vector<char*> starts(count);
  std::ranges::transform(binaries, starts.begin(), [](std::string& binary) { return binary.data(); });
  for_each_device(CL_PROGRAM_BINARIES, starts);
  return binaries.at(count == 1 ? 0 : std::ranges::find(ids, id_) - ids.begin());
}

Owned<cl_program> Device::from_binary(const std::string& binary) const {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const std::size_t size = binary.size();
  Owned<cl_program> program(
      create("load a kernel", api().program_from_binary, context_, 1, &id_, &size, &bytes, nullptr));
  build(program.get());
  return program;
}

}  // namespace tensorc::runtime::cl
