#include "tests/support/trial.hpp"

#include <cmath>
#include <complex>
#include <cstddef>
#include <exception>
#include <utility>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "ir/tensor/verify.hpp"
#include "tests/support/estimate.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::testing {
namespace {

/// As C++, to be pasted into a test.
std::string spelling_of(const Descriptor& descriptor) {
  return fmt::format("{{DType::{}, {{{}}}, {{{}}}, {}}}",
                     descriptor.dtype() == DType::boolean ? "boolean" : name_of(descriptor.dtype()),
                     fmt::join(descriptor.shape(), ", "), fmt::join(descriptor.strides(), ", "),
                     descriptor.alignment());
}

bool agree(const ir::Number& actual, const ir::Number& expected, double error) {
  if (error == unbounded || actual == expected) return true;
  if (!std::holds_alternative<double>(expected) && !std::holds_alternative<std::complex<double>>(expected))
    return false;
  const auto is_near = [&](double a, double b) { return a == b || std::abs(a - b) <= error; };
  const auto is_nan = [](std::complex<double> z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
  const std::complex<double> a = ir::as_complex(actual);
  const std::complex<double> b = ir::as_complex(expected);
  return (is_nan(a) && is_nan(b)) || (is_near(a.real(), b.real()) && is_near(a.imag(), b.imag()));
}

std::string subscripts_of(std::int64_t element, const Shape& shape) {
  Shape subscripts;
  for (const ir::Index& subscript : ir::unflatten(element, shape)) subscripts.push_back(subscript.constant());
  return fmt::format("[{}]", fmt::join(subscripts, ", "));
}

}  // namespace

std::string difference(const HostArray& actual, const HostArray& expected, const std::vector<double>& errors) {
  constexpr int most_listed = 6;
  if (!actual.is_intact()) return "is written outside its elements";
  const DType dtype = actual.descriptor().dtype();
  std::string listing;
  std::int64_t wrong = 0;
  for (std::int64_t n = 0; n < actual.size(); ++n) {
    if (dtype == DType::boolean && *actual.address(n) > std::byte{1}) return "has a bool that is neither 0 nor 1";
    if (agree(actual.get(n), expected.get(n), errors[n]) || ++wrong > most_listed) continue;
    listing += fmt::format("\n  {} is {}, not {} to within {:.3g}", subscripts_of(n, actual.descriptor().shape()),
                           ir::to_string(actual.get(n), dtype), ir::to_string(expected.get(n), dtype), errors[n]);
  }
  return wrong == 0 ? "" : fmt::format("is wrong in {} of {} elements:{}", wrong, actual.size(), listing);
}

std::string to_string(const Example& example) {
  std::string text = fmt::format("seed {}{}{}\n{}\n", example.seed, example.options.strict ? ", strict" : "",
                                 example.options.tf32 ? ", tf32" : "", example.text);
  const std::vector<std::string> names = compiler::parse(example.text).inputs;
  for (std::size_t n = 0; n < example.inputs.size(); ++n)
    text += fmt::format("  {}: {}\n", names.at(n), spelling_of(example.inputs[n]));
  for (const Descriptor& output : example.outputs) text += fmt::format("  output: {}\n", spelling_of(output));
  return text;
}

Trial::Trial(Example example) : example_(std::move(example)), program_(program_of(example_.text, example_.inputs)) {
  ir::verify(program_);
  if (example_.outputs.empty()) example_.outputs = fresh_outputs(program_);
  for (const Descriptor& input : example_.inputs) {
    inputs_.push_back(HostArray::small_integers(input, (example_.seed << 8U) + inputs_.size()));
  }
  tolerance_ = tolerance_of(program_, inputs_, example_.options);
  for (const Descriptor& output : fresh_outputs(program_)) expected_.emplace_back(output);
  ir::interpret(program_, views_of(inputs_), views_of(expected_));
  for (std::size_t n = 0; n < inputs_.size(); ++n) inputs_[n].keep_only(tolerance_.needed[n]);
}

std::string Trial::fault_of(const Executor& executor) const {
  if (executor.takes != nullptr && !executor.takes(program_)) return "";
  std::vector<HostArray> outputs;
  for (const Descriptor& output : example_.outputs) outputs.emplace_back(output);
  try {
    executor.run(program_, views_of(inputs_), views_of(outputs), example_.options);
  } catch (const std::exception& error) {
    return error.what();
  }
  for (std::size_t n = 0; n < outputs.size(); ++n) {
    const std::string fault = difference(outputs[n], expected_[n], tolerance_.errors[n]);
    if (!fault.empty()) return fmt::format("output {} {}", n, fault);
  }
  return "";
}

bool Trial::check(const Executor& executor) const {
  INFO("on ", executor.name, ", ", to_string(example_));
  const std::string fault = fault_of(executor);
  CHECK_MESSAGE(fault.empty(), fault);
  return fault.empty();
}

void check_against_interpreter(std::string text, std::vector<Descriptor> inputs, const Options& options) {
  const Trial trial({.text = std::move(text), .inputs = std::move(inputs), .options = options});
  for (const Executor& executor : executors()) trial.check(executor);
}

}  // namespace tensorc::testing
