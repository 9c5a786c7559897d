#include "runtime/sparse/block_calls.hpp"

#include <algorithm>
#include <utility>

#include "ir/layout.hpp"
#include "runtime/sparse/block_executable.hpp"
#include "runtime/sparse/blocks.hpp"
#include "tensorc/block_sparse.hpp"

namespace tensorc::runtime {
namespace {

using compiler::sparse::Format;

std::vector<Format> formats_of(Tensors tensors) {
  std::vector<Format> formats;
  formats.reserve(tensors.size());
  for (const Tensor& tensor : tensors) formats.push_back(format_of(tensor));
  return formats;
}

std::vector<Descriptor> descriptors_in(const std::vector<Format>& formats) {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(formats.size());
  for (const Format& format : formats) descriptors.push_back(format.descriptor);
  return descriptors;
}

/// A pattern counts by its digest, so this takes no time for each block.
ir::Digest signature_with_blocks(const Context& context, Tensors inputs, std::optional<Tensors> outputs) {
  ir::Hasher hasher;
  hasher << signature_of(context, inputs, outputs);
  for (const Tensors tensors : {inputs, outputs.value_or(Tensors())}) {
    for (const Tensor& tensor : tensors) {
      const Blocks* blocks = Blocks::of(tensor);
      hasher << (blocks != nullptr ? blocks->format().kind : Format::Kind::dense);
      if (blocks != nullptr) hasher << blocks->pattern().digest();
    }
  }
  return hasher.digest();
}

std::shared_ptr<const BlockExecutable> executable_for(Function::Impl& function, Context& context, Tensors inputs,
                                                      std::optional<Tensors> outputs) {
  const ir::Digest signature = signature_with_blocks(context, inputs, outputs);
  if (auto known = function.block_executables().find(signature)) return known;
  const auto load = [&](const compiler::Target& target) {
    const auto given = outputs ? std::optional(formats_of(*outputs)) : std::nullopt;
    return std::make_shared<const BlockExecutable>(plan_with_blocks(function, formats_of(inputs), given, target),
                                                   context);
  };
  return function.block_executables().insert(signature, context.load(load));
}

void run_with_blocks(const std::shared_ptr<const BlockExecutable>& executable, Context& context, Tensors inputs,
                     Tensors outputs, const CallOptions& options) {
  context.pool().making_room([&] {
    Submission submission(context, options.stream, options.allocator);
    if (Recording* const recording = submission.recording()) recording->keep(executable);
    executable->run(inputs, outputs, submission);
  });
}

bool is_out_of_reach(const Tensor& tensor) {
  return Blocks::of(tensor) != nullptr && !Blocks::of(tensor)->has_directory();
}

void copy_block_by_block(const Tensor& from, const Tensor& to, const CallOptions& options) {
  for (std::int64_t n = 0; n < Blocks::of(from)->pattern().count(); ++n)
    Blocks::of(from)->block(n).copy_to(Blocks::of(to)->block(n), options.stream);
}

std::vector<Tensor> within_reach(Tensors inputs, const CallOptions& options) {
  std::vector<Tensor> reached(inputs.begin(), inputs.end());
  for (Tensor& input : reached) {
    if (!is_out_of_reach(input)) continue;
    const Tensor packed = Blocks::empty(Blocks::of(input)->format().pattern, input.dtype(), input.device(), options);
    copy_block_by_block(std::exchange(input, packed), packed, options);
  }
  return reached;
}

void check_block_outputs(Tensors outputs) {
  for (std::size_t n = 0; n < outputs.size(); ++n) {
    const std::optional<BlockSparse> sparse = BlockSparse::of(outputs[n]);
    if (!sparse) {
      if (!outputs[n].descriptor().is_row_major()) check_no_overlap(outputs[n].descriptor(), n);
    } else if (const auto overlap = Blocks::of(outputs[n])->overlapping_blocks()) {
      const auto name = [&](std::int64_t block) { return ir::to_string(sparse->block(block).coordinates); };
      fail("in output {}, block {} overlaps {}", n, name(overlap->first),
           overlap->first == overlap->second ? "itself" : "block " + name(overlap->second));
    }
  }
}

}  // namespace

bool has_blocks(Tensors tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return Blocks::of(tensor) != nullptr; });
}

compiler::sparse::BlockPlan plan_with_blocks(const Function::Impl& function, std::vector<Format> inputs,
                                             std::optional<std::vector<Format>> outputs,
                                             const compiler::Target& target) {
  const kernels::Trace trace = function.trace_with_formats(descriptors_in(inputs));
  const std::vector<Descriptor> layouts = result_descriptors(trace.program);
  if (outputs) check_outputs(descriptors_in(*outputs), layouts);
  std::vector<Format> results = std::move(outputs).value_or(std::vector<Format>());
  for (std::size_t n = results.size(); n < layouts.size(); ++n) {
    if (trace.in_blocks[n] && layouts[n].rank() > max_block_rank) {
      fail("to_blocks: a block-sparse tensor has at most {} axes, but this has {}", max_block_rank, layouts[n].rank());
    }
    results.push_back({layouts[n], trace.in_blocks[n] ? Format::Kind::packed : Format::Kind::dense});
  }
  for (Format& format : inputs) cap_alignment(format.descriptor, target.is_gpu(), false);
  for (Format& format : results) cap_alignment(format.descriptor, target.is_gpu(), true);
  return compiler::sparse::plan_blocks(trace.program, inputs, results, target, function.options());
}

std::vector<Tensor> call_with_blocks(Function::Impl& function, Context& context, Tensors inputs,
                                     const CallOptions& options, const ResultMaker& make_result) {
  if (std::ranges::any_of(inputs, is_out_of_reach))
    return call_with_blocks(function, context, within_reach(inputs, options), options, make_result);
  const auto executable = executable_for(function, context, inputs, std::nullopt);
  std::vector<Tensor> results;
  for (const auto& [whole, kind, pattern] : executable->outputs()) {
    const Descriptor layout(whole.dtype(), pattern ? Shape{pattern->size()} : whole.shape());
    const Tensor memory =
        make_result ? make_result(layout) : Tensor::empty(layout, context.device(), options.stream, options.allocator);
    results.push_back(pattern ? Blocks::packed(pattern, memory) : memory);
  }
  run_with_blocks(executable, context, inputs, results, options);
  return results;
}

void call_with_blocks_into(Function::Impl& function, Context& context, Tensors inputs, Tensors outputs,
                           const CallOptions& options) {
  if (std::ranges::any_of(inputs, is_out_of_reach))
    return call_with_blocks_into(function, context, within_reach(inputs, options), outputs, options);
  check_block_outputs(outputs);
  CallOptions staging = options;
  staging.allocator = Submission(context, options.stream, options.allocator).allocator();
  std::vector<Tensor> written(outputs.begin(), outputs.end());
  for (Tensor& output : written) {
    const auto is_shared = [&](const Tensor& input) { return may_share_memory(output, input); };
    if (output.descriptor().is_row_major() && !is_out_of_reach(output) && std::ranges::none_of(inputs, is_shared))
      continue;
    const Blocks* blocks = Blocks::of(output);
    output = blocks != nullptr
                 ? Blocks::empty(blocks->format().pattern, output.dtype(), context.device(), staging)
                 : Tensor::empty({output.dtype(), output.shape()}, context.device(), staging.stream, staging.allocator);
  }
  run_with_blocks(executable_for(function, context, inputs, written), context, inputs, written, options);
  for (std::size_t n = 0; n < outputs.size(); ++n) {
    if (is_out_of_reach(outputs[n])) {
      copy_block_by_block(written[n], outputs[n], options);
    } else if (&Tensor::Impl::of(written[n]) != &Tensor::Impl::of(outputs[n])) {
      written[n].copy_to(outputs[n], options.stream);
    }
  }
}

}  // namespace tensorc::runtime
