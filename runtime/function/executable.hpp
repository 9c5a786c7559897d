#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "runtime/backend.hpp"

namespace tensorc::runtime {

/// A plan with its kernels loaded on one device. Safe to run from several threads.
class Executable {
 public:
  using Kernels = std::shared_ptr<const std::vector<std::shared_ptr<const LoadedKernel>>>;

  /// Takes the kernels from the process's cache, and compiles in parallel those that are not there.
  /// `backend` must live as long as the process, since the cache keeps its kernels.
  static Kernels load(const std::vector<ir::loop::Kernel>& kernels, Backend& backend);

  /// Loads the plan that one which `may_fall_back` gives way to.
  using Fallback = std::function<std::shared_ptr<const Executable>()>;

  Executable(compiler::Plan plan, Backend& backend, Fallback fallback = nullptr);
  Executable(compiler::Plan plan, Kernels kernels, Backend& backend, Fallback fallback = nullptr);

  /// Without its kernels' loop IR, which is dropped once they are loaded.
  const compiler::Plan& plan() const { return plan_; }

  /// As `Backend::scratch_bytes`.
  std::size_t scratch_bytes() const { return scratch_bytes_; }

  /// Takes the plan's steps on `stream`, and checks none of its arguments. It waits for the stream only at a `Check`.
  /// The pointers are those of each tensor's element (0, ..., 0); `workspace` has the plan's size and
  /// `compiler::workspace_alignment`. It returns false if it has stopped for `fallback` to take over.
  bool run(std::span<void* const> inputs, std::span<void* const> outputs, void* workspace, void* stream,
           Scratch scratch = {}) const;

  bool has_fallback() const { return load_fallback_ != nullptr; }
  /// It is planned and loaded at the first need.
  std::shared_ptr<const Executable> fallback() const;

 private:
  compiler::Plan plan_;
  Backend* backend_;
  Kernels kernels_;
  std::size_t scratch_bytes_;
  Fallback load_fallback_;
  mutable std::shared_ptr<const Executable> fallback_;
};

}  // namespace tensorc::runtime
