#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/executors.hpp"
#include "tests/support/host_array.hpp"
#include "tests/support/tolerance.hpp"

namespace tensorc::testing {

/// A program, and all that decides how it is compiled and what it is run on.
struct Example {
  std::string text;
  std::vector<Descriptor> inputs;     ///< In order of first use.
  std::vector<Descriptor> outputs{};  ///< None means `fresh_outputs`.
  Options options{};
  std::uint64_t seed = 0;  ///< Of the data.
};

std::string to_string(const Example& example);

/// Where `actual` is further from `expected` than the errors allow; nothing if nowhere.
std::string difference(const HostArray& actual, const HostArray& expected, const std::vector<double>& errors);

/// An example with its data and the interpreter's results. The inputs are small integers, and poison wherever the
/// results do not depend on them.
class Trial {
 public:
  explicit Trial(Example example);

  const Example& example() const { return example_; }
  const ir::Program& program() const { return program_; }
  const Tolerance& tolerance() const { return tolerance_; }

  /// What the executor gets wrong or throws; nothing if it is right.
  std::string fault_of(const Executor& executor) const;

  /// Fails the current test case, quoting the example, if the executor has a fault. Returns whether it has none.
  bool check(const Executor& executor) const;

 private:
  Example example_;
  ir::Program program_;
  std::vector<HostArray> inputs_;
  std::vector<HostArray> expected_;
  Tolerance tolerance_;
};

/// Checks a program on every executor.
void check_against_interpreter(std::string text, std::vector<Descriptor> inputs, const Options& options = {});

}  // namespace tensorc::testing
