#include "tests/kernels/examples.hpp"

#include <cmath>
#include <limits>
#include <map>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/verify.hpp"
#include "ir/types.hpp"
#include "tensorc/error.hpp"
#include "tests/support/host_array.hpp"

namespace tensorc::testing {
namespace {

HostArray input_named(const std::string& name) {
  using Complex = std::complex<double>;
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  static const std::map<std::string, std::pair<Descriptor, std::vector<Complex>>> inputs{
      {"A", {{DType::f32, {2, 3}}, {1, 2, 3, 4, 5, 6}}},
      {"S", {{DType::f32, {3, 3}}, {1, 2, 3, 4, 5, 6, 7, 8, 9}}},
      {"X", {{DType::i32, {2, 3, 2}}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}}},
      {"v", {{DType::f32, {3}}, {1, 2, 3}}},
      {"p", {{DType::i32, {3}}, {7, -2, 1}}},
      {"m", {{DType::boolean, {3}}, {1, 0, 1}}},
      {"z", {{DType::c64, {2}}, {Complex(1, 2), Complex(3, -1)}}},
      {"s", {{DType::f32, {}}, {2}}},
      {"E", {{DType::f32, {0, 3}}, {}}},
      {"N", {{DType::f32, {2, 2}}, {1, nan, 2, 3}}},
  };
  const auto& [descriptor, values] = inputs.at(name);
  HostArray array(descriptor);
  for (std::int64_t n = 0; n < array.size(); ++n) array.set(n, values[n]);
  return array;
}

std::string text_of(const ir::Number& value, DType dtype) {
  if (!ir::is_inexact(dtype)) return ir::to_string(value, dtype);
  const std::complex<double> z = ir::as_complex(value) + std::complex(0.0, 0.0);  // Drops the sign of a zero.
  if (ir::is_complex(dtype)) return fmt::format("{:.5g}{:+.5g}j", z.real(), z.imag());
  return std::isnan(z.real()) ? "nan" : fmt::format("{:.5g}", z.real());
}

}  // namespace

ir::Program traced_example(std::string_view program) {
  const compiler::ParsedProgram parsed = compiler::parse(program);
  std::vector<Descriptor> descriptors;
  for (const std::string& name : parsed.inputs) descriptors.push_back(input_named(name).descriptor());
  ir::Program traced = kernels::trace(parsed.body, parsed.inputs, descriptors).program;
  ir::verify(traced);
  return traced;
}

std::string results_of_example(std::string_view program) {
  const ir::Program traced = traced_example(program);
  std::vector<HostArray> inputs;
  std::vector<HostArray> outputs;
  for (const ir::Definition& input : traced.inputs) inputs.push_back(input_named(input.name()));
  for (const ir::Definition& output : traced.outputs) outputs.emplace_back(Descriptor(output.dtype(), output.shape()));
  ir::interpret(traced, views_of(inputs), views_of(outputs));

  std::vector<std::string> results;
  for (const HostArray& output : outputs) {
    const DType dtype = output.descriptor().dtype();
    results.push_back(ir::to_string(dtype, output.descriptor().shape()));
    for (std::int64_t n = 0; n < output.size(); ++n) results.back() += " " + text_of(output.get(n), dtype);
  }
  return fmt::format("{}", fmt::join(results, "; "));
}

std::string fault_of_example(std::string_view program) {
  try {
    results_of_example(program);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid) throw;
    return error.what();
  }
  return "";
}

void check_results(std::initializer_list<Expectation> examples) {
  for (const Expectation& example : examples) {
    INFO(std::string(example.program));
    CHECK_EQ(results_of_example(example.program), std::string(example.expected));
  }
}

void check_types(std::initializer_list<Expectation> examples) {
  for (const Expectation& example : examples) {
    INFO(std::string(example.program));
    const ir::Program program = traced_example(example.program);
    std::vector<std::string_view> types;
    for (const ir::Definition& output : program.outputs) types.push_back(name_of(output.dtype()));
    CHECK_EQ(fmt::format("{}", fmt::join(types, " ")), std::string(example.expected));
  }
}

void check_faults(std::initializer_list<Expectation> examples) {
  for (const Expectation& example : examples) {
    const std::string fault = fault_of_example(example.program);
    INFO(std::string(example.program), " gave: ", fault);
    CHECK(fault.substr(0, fault.find('\n')).find(example.expected) != std::string::npos);
  }
}

}  // namespace tensorc::testing
