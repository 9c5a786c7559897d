#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tensorc/function.hpp"
#include "tools/tensorc/arguments.hpp"
#include "tools/tensorc/input.hpp"

namespace tensorc::cli {

/// A program with its inputs, which are known to suit it.
class Job {
 public:
  /// Its function need not have the bare numbers among its inputs.
  explicit Job(const Arguments& arguments);

  const Function& function() const { return parts_.function; }

  /// The inputs as they will lie in memory once loaded.
  std::vector<Descriptor> input_descriptors() const;
  /// The same, with the patterns of those that are block-sparse.
  std::vector<InputExample> input_examples() const;
  const std::vector<Descriptor>& output_descriptors() const { return outputs_; }
  /// Empty for a result that has none.
  const std::vector<std::string>& result_names() const { return *parts_.result_names; }

  /// Reads or makes the inputs, on the host. Call it at most once.
  std::vector<Tensor> load_inputs() const;

 private:
  struct Parts {
    Function function;
    std::vector<Input> inputs;
    std::shared_ptr<const std::vector<std::string>> result_names;  ///< Set when the function is traced.
  };
  static Parts open(const Arguments& arguments);

  Parts parts_;
  std::vector<Descriptor> outputs_;
};

/// Host tensors on `device`, with their strides kept.
std::vector<Tensor> moved_to(Device device, std::vector<Tensor> tensors);

}  // namespace tensorc::cli
