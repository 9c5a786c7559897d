#pragma once

#include <string>
#include <vector>

#include "tensorc/function.hpp"
#include "tools/tensorc/input.hpp"
#include "tools/tensorc/numbers.hpp"

namespace tensorc::cli {

/// A program with its inputs, which are known to suit it.
class Job {
 public:
  /// `program` is text or a .tc file. Each binding is NAME=INPUT, and there must be one for each of its inputs.
  /// `bind` makes the function, which need not have the bare numbers among its inputs.
  Job(const std::string& program, const std::vector<std::string>& bindings, const Options& options,
      decltype(with_literals)* bind);

  const Function& function() const { return parts_.function; }

  /// The inputs as they will lie in memory once loaded.
  std::vector<Descriptor> input_descriptors() const;
  /// The same, with the patterns of those that are block-sparse.
  std::vector<InputExample> input_examples() const;
  const std::vector<Descriptor>& output_descriptors() const { return outputs_; }

  /// Reads or makes the inputs, on the host. Call it at most once.
  std::vector<Tensor> load_inputs() const;

 private:
  struct Parts {
    Function function;
    std::vector<Input> inputs;
  };
  static Parts open(const internal::Program& program, const std::vector<std::string>& bindings, const Options& options,
                    decltype(with_literals)* bind);

  Parts parts_;
  std::vector<Descriptor> outputs_;
};

/// Host tensors on `device`, with their strides kept.
std::vector<Tensor> moved_to(Device device, std::vector<Tensor> tensors);

}  // namespace tensorc::cli
