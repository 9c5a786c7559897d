#include "tools/tensorc/job.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include <fmt/format.h>

#include "tensorc/csr.hpp"
#include "tools/tensorc/bindings.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/io.hpp"
#include "tools/tensorc/literal.hpp"
#include "tools/tensorc/numbers.hpp"

namespace tensorc::cli {
namespace {

std::string program_text(const std::string& program) {
  const bool is_file = has_ending(program, ".tc") && program.find('\n') == std::string::npos;
  return is_file ? read_all(open_file(program)) : program;
}

std::string context_of(const std::string& name) { return fmt::format("input '{}'", name); }

/// The same function, but with three inputs in the place of each sparse matrix, which is read now.
Function on_compressed_parts(const Function& whole, std::vector<Input>& inputs, const Options& options) {
  std::vector<std::string> names;
  std::vector<Input> parts;
  std::vector<std::optional<std::int64_t>> widths;
  for (const Input& input : inputs) {
    const std::string& name = whole.input_names()[widths.size()];
    widths.push_back(input.load_compressed ? std::optional(input.descriptor.shape()[1]) : std::nullopt);
    if (input.load_compressed) {
      std::ranges::transform(in_context(context_of(name), input.load_compressed), std::back_inserter(parts),
                             ready_input);
      names.insert(names.end(), {name + "_values", name + "_indices", name + "_indptr"});
    } else {
      parts.push_back(input);
      names.push_back(name);
    }
  }
  if (parts.size() == inputs.size()) return whole;
  inputs = std::move(parts);
  const auto body = [whole, widths](const std::vector<Expr>& given) {
    std::vector<Expr> arguments;
    auto next = given.begin();
    for (const std::optional<std::int64_t>& width : widths) {
      arguments.push_back(width ? csr(next[0], next[1], next[2], *width) : *next);
      next += width ? 3 : 1;
    }
    return whole.call_traced(arguments);
  };
  return {body, names, options};
}

}  // namespace

Job::Job(const Arguments& arguments)
    : parts_(open(arguments)), outputs_(function().output_descriptors(input_descriptors())) {}

Job::Parts Job::open(const Arguments& arguments) {
  internal::Program program = internal::parse(program_text(arguments.program));
  const auto result_names = std::make_shared<std::vector<std::string>>();
  program.body = [body = program.body_with_names, result_names](const std::vector<Expr>& inputs) {
    return body(inputs, *result_names);
  };
  const auto texts = match_bindings(arguments.bindings, program);
  const auto open_named = [&](const std::string& name) {
    return in_context(context_of(name), [&] { return open_input(texts.at(name), name, arguments.tables); });
  };
  Bindings given;
  std::map<std::string, Input> tensors;
  for (const std::string& name : program.input_names) {
    if (const std::optional<Number> number = bare_number(texts.at(name))) {
      given.numbers.emplace(name, *number);
    } else {
      given.tensors.emplace(name, tensors.emplace(name, open_named(name)).first->second.descriptor);
    }
  }
  const bool exports = arguments.command == Arguments::Command::export_code;
  const auto bind = exports ? with_parameters : with_literals;
  Parts parts{bind(program, given, arguments.options), {}, result_names};
  for (const std::string& name : parts.function.input_names())
    parts.inputs.push_back(tensors.contains(name) ? tensors.at(name) : open_named(name));
  if (exports) return parts;
  // A faulty program is refused before any matrix is read.
  std::vector<Descriptor> whole;
  std::ranges::transform(parts.inputs, std::back_inserter(whole), &Input::descriptor);
  if (std::ranges::any_of(parts.inputs, [](const Input& input) { return input.load_compressed != nullptr; }))
    parts.function.output_descriptors(whole);
  parts.function = on_compressed_parts(parts.function, parts.inputs, arguments.options);
  return parts;
}

std::vector<Descriptor> Job::input_descriptors() const {
  std::vector<Descriptor> descriptors;
  for (const Input& input : parts_.inputs) {
    const Descriptor& given = input.descriptor;
    descriptors.emplace_back(given.dtype(), given.shape(), given.strides(), Allocator::alignment);
  }
  return descriptors;
}

std::vector<InputExample> Job::input_examples() const {
  std::vector<InputExample> examples;
  for (const Descriptor& descriptor : input_descriptors()) {
    const std::optional<BlockSparse>& blocks = parts_.inputs[examples.size()].blocks;
    examples.push_back(blocks ? InputExample(*blocks) : descriptor);
  }
  return examples;
}

std::vector<Tensor> Job::load_inputs() const {
  std::vector<Tensor> tensors(parts_.inputs.size());
  for (std::size_t i = 0; i < parts_.inputs.size(); ++i) {
    tensors[i] = in_context(context_of(function().input_names()[i]), parts_.inputs[i].load);
  }
  return tensors;
}

std::vector<Tensor> moved_to(Device device, std::vector<Tensor> tensors) {
  if (device == Device::cpu()) return tensors;
  for (Tensor& tensor : tensors) {
    if (BlockSparse::of(tensor)) {
      tensor = tensor.to(device);
      continue;
    }
    const Tensor copy = Tensor::empty(tensor.descriptor(), device);
    tensor.copy_to(copy);
    tensor = copy;
  }
  return tensors;
}

}  // namespace tensorc::cli
