#include "runtime/sparse/block_executable.hpp"

#include <algorithm>
#include <utility>

#include "runtime/small_vector.hpp"
#include "runtime/sparse/blocks.hpp"

namespace tensorc::runtime {

using compiler::sparse::Slot;

BlockExecutable::BlockExecutable(compiler::sparse::BlockPlan plan, Context& context)
    : plan_(std::move(plan)), context_(&context), tables_(std::exchange(plan_.tables, {}), context) {
  for (compiler::sparse::Phase& phase : plan_.phases) {
    std::optional<Executable>& executable = executables_.emplace_back();
    if (phase.pairs) continue;
    executable.emplace(std::move(phase.plan), context.backend());
    library_bytes_ = std::max(library_bytes_, executable->scratch_bytes());
  }
}

void BlockExecutable::run(Tensors inputs, Tensors outputs, Submission& submission) const {
  const Submission::Workspace memory =
      submission.workspace(static_cast<std::size_t>(plan_.workspace_bytes + plan_.scratch_bytes), library_bytes_);
  void* const tables = tables_.bind(submission);
  const auto base_of = [&](const Slot& slot) -> void* {
    if (slot.base == Slot::Base::tables) return tables;
    if (slot.base == Slot::Base::workspace) return memory.data;
    if (slot.base == Slot::Base::scratch) return memory.data + plan_.workspace_bytes;
    const auto position = static_cast<std::size_t>(slot.position);
    const Tensor::Impl& operand =
        Tensor::Impl::of(position < inputs.size() ? inputs[position] : outputs[position - inputs.size()]);
    if (slot.base == Slot::Base::directory) return operand.blocks->bind_directory(submission);
    submission.note_use(operand.storage.buffer);
    return operand.blocks ? operand.blocks->bind(submission) : operand.data;
  };
  const auto at = [&](const Slot& slot) { return static_cast<std::byte*>(base_of(slot)) + slot.offset; };

  for (std::size_t n = 0; n < plan_.phases.size(); ++n) {
    const compiler::sparse::Phase& phase = plan_.phases[n];
    Pointers read;
    Pointers written;
    for (const Slot& slot : phase.inputs) read.push_back(at(slot));
    for (const Slot& slot : phase.outputs) written.push_back(at(slot));
    if (const std::optional<Executable>& executable = executables_[n]) {
      executable->run(read, written, at(phase.workspace), submission.stream().handle(), memory.scratch);
    } else {
      context_->backend().multiply_pairs(*phase.pairs, {read[0], read[1], written[0], nullptr});
    }
  }
}

}  // namespace tensorc::runtime
