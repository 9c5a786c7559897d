#pragma once

#include <optional>
#include <vector>

#include "compiler/sparse/plan.hpp"
#include "runtime/context.hpp"
#include "runtime/function/executable.hpp"
#include "runtime/sparse/table.hpp"
#include "tensorc/function.hpp"

namespace tensorc::runtime {

/// A plan over blocks, with its kernels loaded and its tables on one device. Safe to run from several threads.
class BlockExecutable {
 public:
  BlockExecutable(compiler::sparse::BlockPlan plan, Context& context);

  const std::vector<compiler::sparse::Format>& outputs() const { return plan_.outputs; }

  /// The tensors have the plan's formats, and no output overlaps any other tensor.
  void run(Tensors inputs, Tensors outputs, Submission& submission) const;

 private:
  compiler::sparse::BlockPlan plan_;
  Context* context_;
  Table tables_;
  std::size_t library_bytes_ = 0;  ///< The most scratch memory that a phase's library calls can use.
  std::vector<std::optional<Executable>> executables_;  ///< For each phase but the lists of pairs.
};

}  // namespace tensorc::runtime
