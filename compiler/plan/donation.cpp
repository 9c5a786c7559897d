#include "compiler/plan/donation.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/compile.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// Whether a reduction that a kernel computes on its way reads a tensor.
bool nests_a_read_of(const ir::Scalar& value, const KernelJob& job, const ir::Definition& tensor) {
  return std::ranges::any_of(ir::tensors_in(value), [&](const ir::Definition& read) {
    return !job.reads.contains(read) && (ir::reads(read.body(), tensor) || nests_a_read_of(read.body(), job, tensor));
  });
}

}  // namespace

std::optional<KernelJob> written_over(std::span<const Stored> stored, StoredId temporary, StoredId donor,
                                      const Target& target) {
  const TensorLayout& layout = stored[temporary].layout;
  const TensorLayout& given = stored[donor].layout;
  const ir::Definition& input = stored[donor].tensor;
  const std::vector<Job>& jobs = stored[temporary].jobs;
  const auto* job = jobs.size() == 1 ? std::get_if<KernelJob>(&jobs.front().work) : nullptr;
  if (job == nullptr || job->scan || job->scatters || job->has_further_results() || job->mirror || job->overlay ||
      target.bindings)
    return std::nullopt;
  const bool lie_alike = given.dtype() == layout.dtype() && given.size() == layout.size() && given.is_row_major() &&
                         layout.is_row_major() &&
                         given.alignment() >= useful_alignment(given.dtype(), target.is_gpu(), false);
  const ir::Index place = ir::offset_of(ir::axes_of(job->shape), job->strides);
  const auto is_in_place = [&](const ir::Scalar& node) {
    return !ir::is_read(node) || node.tensor() != input ||
           (node.op() == ir::Op::load && ir::offset_of(node.subscripts(), given.strides()) == place);
  };
  if (!lie_alike || !std::ranges::all_of(ir::nodes_of(job->value), is_in_place) ||
      nests_a_read_of(job->value, *job, input))
    return std::nullopt;
  KernelJob in_place = *job;
  in_place.reads.erase(input);
  in_place.overlay.emplace(input, given.strides());
  return in_place;
}

void DeadInputs::add(int position, const TensorLayout& layout) {
  const ir::Interval reach = ir::offset_range(layout);
  if (!is_zero(reach.lo) || !is_zero(reach.hi + 1 - layout.size())) return;
  Input input{position, layout.size() * size_of(layout.dtype()), layout.alignment()};
  const auto typical_bytes = [](const Input& each) { return typical(each.bytes); };
  inputs_.insert(std::ranges::upper_bound(inputs_, typical_bytes(input), {}, typical_bytes), std::move(input));
}

std::optional<DeadInputs::Place> DeadInputs::take(const Size& bytes, DType dtype) {
  for (Input& input : inputs_) {
    if (input.alignment < useful_alignment(dtype, is_gpu_, false) || !likely(bytes <= input.bytes)) continue;
    const Size start = input.parts.take(bytes);
    if (surely(start + bytes <= input.bytes))
      return Place{{Address::Base::input, input.position, start}, input.alignment};
    input.parts.release(start);
  }
  return std::nullopt;
}

void DeadInputs::release(int position, const Size& offset) {
  std::ranges::find(inputs_, position, &Input::position)->parts.release(offset);
}

}  // namespace tensorc::compiler
