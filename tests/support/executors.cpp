#include "tests/support/executors.hpp"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <sstream>

#include "compiler/compile.hpp"
#include "compiler/emit/emit.hpp"
#include "ir/fail.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/cuda/cuda.hpp"
#include "runtime/function/executable.hpp"
#include "runtime/opencl/opencl.hpp"
#include "tests/support/host_array.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/simulate_plan.hpp"
#include "tests/support/webgpu.hpp"

namespace tensorc::testing {
namespace {

using Views = Executor::Views;

/// A copy on a device of a view and its gaps, as misaligned as the view. It ends where its allocation does, so that a
/// sanitizer sees an access past it.
class Mirror {
 public:
  Mirror(runtime::Backend& backend, const ir::HostView& view)
      : backend_(backend),
        range_(byte_range(view.descriptor)),
        host_(static_cast<std::byte*>(view.data) + range_.lo.example()),
        skew_(reinterpret_cast<std::uintptr_t>(host_) % compiler::workspace_alignment),
        memory_(static_cast<std::byte*>(backend.allocate(bytes()))) {
    if (!range_.empty()) backend_.copy(memory_ + skew_, host_, range_.size(), nullptr);
  }

  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() { backend_.deallocate(memory_, bytes()); }

  void* data() const { return memory_ + skew_ - range_.lo.example(); }

  void copy_back() const {
    if (!range_.empty()) backend_.copy(host_, memory_ + skew_, range_.size(), nullptr);
  }

 private:
  std::size_t bytes() const { return std::max<std::size_t>(skew_ + range_.size(), 1); }

  runtime::Backend& backend_;
  ir::Interval range_;
  std::byte* host_;
  std::size_t skew_;
  std::byte* memory_;
};

void run_on(runtime::Backend& backend, const compiler::Plan& plan, Views inputs, Views outputs) {
  const runtime::Executable executable(plan, backend);
  const HostArray workspace(
      Descriptor(DType::u8, {executable.plan().workspace_bytes}, {}, compiler::workspace_alignment));
  std::deque<Mirror> mirrors;
  const auto place = [&](Views views) {
    std::vector<void*> pointers;
    for (const ir::HostView& view : views) {
      pointers.push_back(backend.target().is_gpu() ? mirrors.emplace_back(backend, view).data() : view.data);
    }
    return pointers;
  };
  const std::vector<void*> results = place(outputs);
  const std::size_t copied_back = mirrors.size();
  const std::vector<void*> arguments = place(inputs);
  executable.run(arguments, results, place(views_of({&workspace, 1}))[0], nullptr);
  for (std::size_t n = 0; n < copied_back; ++n) mirrors[n].copy_back();
  backend.synchronize(nullptr);
}

/// The backend is never destroyed, since the process's cache keeps its kernels.
Executor device(std::string name, std::unique_ptr<runtime::Backend> backend) {
  runtime::Backend* const kept = backend.release();
  return {.name = std::move(name),
          .run =
              [kept](const ir::Program& program, Views inputs, Views outputs, const Options& options) {
                // Every other program is planned as a large one would be.
                compiler::Target target = kept->target();
                if (program.outputs.front().digest().low % 2 == 0) target = scaled_down(target);
                run_on(*kept, plan_of(program, inputs, outputs, target, options), inputs, outputs);
              },
          .target = kept->target(),
          .follow = [kept](const compiler::Plan& plan, const compiler::Target& /*target*/, Views inputs,
                           Views outputs) { run_on(*kept, plan, inputs, outputs); }};
}

/// It has no subgroups, small blocks, and a library for only some types, to which even small products go.
compiler::Target small_gpu_target() {
  compiler::Target target = compiler::opencl_target();
  target = scaled_down(target);
  target.most_threads = 64;
  return target;
}

/// The kernels must also be ones that WGSL can say.
void simulate_wgsl(const compiler::Plan& plan, const compiler::Target& target, Views inputs, Views outputs) {
  for (const ir::loop::Kernel& kernel : plan.kernels) compiler::emit(kernel, target, "kernel");
  simulate(plan, target, inputs, outputs);
}

Executor following(std::string name, const compiler::Target& target, const decltype(Executor::follow)& follow,
                   decltype(Executor::takes) takes = nullptr) {
  const auto run = [=](const ir::Program& program, Views inputs, Views outputs, const Options& options) {
    follow(plan_of(program, inputs, outputs, target, options), target, inputs, outputs);
  };
  return {std::move(name), run, takes, target, follow};
}

Executor executor_named(const std::string& name) {
  if (name == "avx2") return simulator(name, avx2_target());
  if (name == "avx512") return simulator(name, scaled_down(avx512_target()));
  if (name == "sm_90") return simulator(name, compiler::cuda_target(90));
  if (name == "sm_90a") return simulator(name, compiler::hopper_target());
  if (name == "small_gpu") return simulator(name, small_gpu_target());
  if (name == "wgsl") return following(name, compiler::wgsl_target(), simulate_wgsl, has_wgsl_types);
  if (name == "webgpu") return {name, run_on_webgpu, has_wgsl_types};
  if (name == "cpu") return device(name, runtime::make_cpu_backend());
  if (name == "cuda") return device(name, runtime::make_cuda_backend(0));
  if (name == "opencl") return device(name, runtime::make_opencl_backend(0));
  fail(
      "TENSORC_TEST_EXECUTOR names '{}', which is not avx2, avx512, sm_90, sm_90a, small_gpu, wgsl, webgpu, cpu, cuda "
      "or "
      "opencl",
      name);
}

std::vector<Executor> find_executors() {
  const char* const chosen = std::getenv("TENSORC_TEST_EXECUTOR");
  std::istringstream names(chosen != nullptr ? chosen : "avx2,avx512,sm_90,small_gpu,wgsl,cpu,cuda");
  std::vector<Executor> found;
  for (std::string name; std::getline(names, name, ',');) {
    try {
      found.push_back(executor_named(name));
    } catch (const Error& error) {
      if (chosen != nullptr || name != "cuda" || error.kind() == Error::Kind::internal) throw;
      fmt::print("skipped: programs do not run on a GPU: {}\n", error.what());
    }
  }
  if (found.empty()) fail("TENSORC_TEST_EXECUTOR names no executor");
  return found;
}

}  // namespace

compiler::Plan plan_of(const ir::Program& program, Views inputs, Views outputs, const compiler::Target& target,
                       const Options& options) {
  const auto layouts = [](Views views) {
    std::vector<Descriptor> descriptors;
    for (const ir::HostView& view : views) descriptors.push_back(view.descriptor);
    return descriptors;
  };
  return compiler::compile(program, layouts(inputs), layouts(outputs), target, options);
}

Executor simulator(std::string name, const compiler::Target& target) {
  return following(std::move(name), target, simulate);
}

const std::vector<Executor>& executors() {
  static const auto* const found = new std::vector(find_executors());  // It keeps the backends reachable until exit.
  return *found;
}

std::vector<Executor> with_targets(std::vector<Executor> found,
                                   const std::function<compiler::Target(compiler::Target)>& variant,
                                   const std::function<void(const Executor&, const compiler::Plan&)>& inspect) {
  std::erase_if(found, [](const Executor& executor) { return !executor.follow; });
  for (Executor& executor : found) {
    executor.target = variant(executor.target);
    executor.run = [plain = executor, inspect](const ir::Program& program, Executor::Views inputs,
                                               Executor::Views outputs, const Options& options) {
      const compiler::Plan plan = plan_of(program, inputs, outputs, plain.target, options);
      inspect(plain, plan);
      plain.follow(plan, plain.target, inputs, outputs);
    };
  }
  return found;
}

}  // namespace tensorc::testing
