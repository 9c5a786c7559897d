#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"
#include "runtime/context.hpp"
#include "runtime/executable.hpp"
#include "runtime/lru_cache.hpp"
#include "tensorc/function.hpp"

namespace tensorc {

/// Turns signatures into plans, and remembers them.
class __attribute__((visibility("hidden"))) Function::Impl {
 public:
  Impl(Body body, std::optional<std::vector<std::string>> input_names, const Options& options);

  static const Impl& of(const Function& function) { return *function.impl_; }

  const std::vector<std::string>& input_names() const { return input_names_; }
  const Options& options() const { return options_; }
  std::string input_name(std::size_t position) const;
  void check_input_count(std::size_t count) const;

  ir::Program trace(const std::vector<Descriptor>& inputs) const;

  /// Without `outputs`, it plans for new ones.
  compiler::Plan plan(std::vector<Descriptor> inputs, std::optional<std::vector<Descriptor>> outputs,
                      const compiler::Target& target) const;

  /// The loaded plan for tensors laid out like these. For a signature in the cache, it allocates nothing.
  std::shared_ptr<const runtime::Executable> executable(runtime::Context& context, Tensors inputs,
                                                        std::optional<Tensors> outputs);

 private:
  Body body_;
  bool takes_any_number_;
  std::vector<std::string> input_names_;
  Options options_;
  runtime::LruCache<const runtime::Executable> executables_;
};

namespace runtime {

std::vector<Descriptor> descriptors_of(Tensors tensors);

/// The layouts of new tensors for a program's results.
std::vector<Descriptor> result_descriptors(const ir::Program& program);

}  // namespace runtime
}  // namespace tensorc
