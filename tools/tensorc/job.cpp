#include "tools/tensorc/job.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "tools/tensorc/file_names.hpp"
#include "tools/tensorc/io.hpp"
#include "tools/tensorc/literal.hpp"

namespace tensorc::cli {
namespace {

std::string program_text(const std::string& program) {
  const bool is_file = has_ending(program, ".tc") && program.find('\n') == std::string::npos;
  return is_file ? read_text_file(program) : program;
}

/// The text of each input, by its name.
std::map<std::string, std::string> match(const std::vector<std::string>& bindings,
                                         const std::vector<std::string>& names) {
  std::map<std::string, std::string> texts;
  for (const std::string& binding : bindings) {
    const std::size_t equals = binding.find('=');
    if (equals == 0 || equals == std::string::npos) {
      refuse("expected NAME=INPUT, not '{}'; quote a program or a literal that has spaces", binding);
    }
    const std::string name = binding.substr(0, equals);
    if (names.empty()) refuse("unknown input '{}': the program has no inputs", name);
    if (std::ranges::count(names, name) == 0) {
      refuse("unknown input '{}': the program reads {}", name, fmt::join(names, ", "));
    }
    if (!texts.emplace(name, binding.substr(equals + 1)).second) refuse("input '{}' is given twice", name);
  }
  std::vector<std::string> missing = names;
  std::erase_if(missing, [&](const std::string& name) { return texts.contains(name); });
  if (!missing.empty()) {
    refuse("missing input '{0}': give it as in {1}=a.npy, {1}=[1,2] or {1}=f32[4,4]", fmt::join(missing, "', '"),
           missing.front());
  }
  return texts;
}

std::string context_of(const std::string& name) { return fmt::format("input '{}'", name); }

}  // namespace

Job::Job(const std::string& program, const std::vector<std::string>& bindings, const Options& options,
         decltype(with_literals)* bind)
    : parts_(open(internal::parse(program_text(program)), bindings, options, bind)),
      outputs_(function().output_descriptors(input_descriptors())) {}

Job::Parts Job::open(const internal::Program& program, const std::vector<std::string>& bindings, const Options& options,
                     decltype(with_literals)* bind) {
  const auto texts = match(bindings, program.input_names);
  const auto open_named = [&](const std::string& name) {
    return in_context(context_of(name), [&] { return open_input(texts.at(name), name); });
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
  Parts parts{bind(program, given, options), {}};
  for (const std::string& name : parts.function.input_names())
    parts.inputs.push_back(tensors.contains(name) ? tensors.at(name) : open_named(name));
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
