#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "ir/interval.hpp"
#include "runtime/cpu/cpu.hpp"
#include "tests/support/kernel_builder.hpp"

namespace tensorc::compiler {
namespace {

using ir::loop::Opcode;

struct Function {
  Opcode opcode;
  long double (*reference)(long double);
  double most_ulps;
};

const std::vector<Function> functions{
    {Opcode::exp, expl, 1.5}, {Opcode::expm1, expm1l, 2.5}, {Opcode::log, logl, 1.5},   {Opcode::log1p, log1pl, 2},
    {Opcode::sin, sinl, 2.5}, {Opcode::cos, cosl, 2.5},     {Opcode::tanh, tanhl, 3.5}, {Opcode::erf, erfl, 2},
};

constexpr int lanes = 8;

/// The result takes the place of the first operand.
template <typename Real>
std::vector<Real> computed(Opcode opcode, std::vector<std::vector<Real>> operands, runtime::Backend& backend) {
  const DType dtype = sizeof(Real) == 4 ? DType::f32 : DType::f64;
  testing::KernelBuilder b;
  const ir::loop::ValueId offset = b.apply(Opcode::mul, {b.block(), b.constant({}, lanes)});
  std::vector<ir::loop::ValueId> loaded;
  std::vector<void*> arguments;
  for (std::vector<Real>& operand : operands) {
    loaded.push_back(b.load({b.buffer(dtype, arguments.empty()), offset}, lanes));
    arguments.push_back(operand.data());
  }
  b.store({0, offset}, b.apply(opcode, loaded));
  backend.load(b.kernel, backend.compile(emit_llvm(b.kernel, backend.target(), runtime::kernel_entry)))
      ->launch(arguments, {}, std::ssize(operands[0]) / lanes, nullptr);
  return operands[0];
}

/// Every binade, the ordinary range densely, and the neighbours of each point where a function changes its method.
template <typename Real>
std::vector<Real> test_arguments() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> values{Limits::infinity(), Limits::quiet_NaN()};
  const auto add_around = [&](long double centre) {
    const auto x = static_cast<Real>(centre);
    values.insert(values.end(), {std::nextafter(x, Real{0}), x, std::nextafter(x, Limits::infinity())});
  };
  for (const Real limit : {Limits::denorm_min(), Limits::min(), Limits::max()}) {
    add_around(limit);
    add_around(std::log(static_cast<long double>(limit)));
  }
  for (int n = 1; n <= 400; ++n) {
    add_around(n * 0.125L);
    add_around(n * std::numbers::ln2_v<long double> / 2);
    add_around(n * std::numbers::pi_v<long double> / 4);
    add_around(n * 13337 * std::numbers::pi_v<long double> / 2);
  }
  std::mt19937_64 random(1);
  std::uniform_real_distribution<Real> unit(0, 1);
  for (int n = 0; n < 4000; ++n) {
    const int exponent = static_cast<int>(random() % (2 * Limits::max_exponent + Limits::digits));
    values.push_back(std::ldexp(unit(random), Limits::max_exponent - exponent));
    for (const int range : {1, 2, 8, Limits::max_exponent, 1 << 23}) values.push_back(unit(random) * Real(range));
  }
  for (std::size_t n = 0, count = values.size(); n < count; ++n) values.push_back(-values[n]);
  values.resize(ir::round_up(std::ssize(values), lanes));
  return values;
}

/// Infinite if a special value or a sign is wrong.
template <typename Real>
double error_in_ulps(Real actual, long double exact) {
  using Limits = std::numeric_limits<Real>;
  constexpr double wrong = std::numeric_limits<double>::infinity();
  const auto rounded = static_cast<Real>(exact);
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) == std::isnan(actual) ? 0 : wrong;
  if (std::signbit(actual) != std::signbit(exact)) return wrong;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : wrong;
  const int exponent = std::max(std::ilogb(exact) + 1, Limits::min_exponent);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), Limits::digits - exponent));
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE_TEMPLATE("elementary functions are within a few ulp", Real, float, double) {
    const auto backend = runtime::make_cpu_backend();
    const std::vector<Real> arguments = test_arguments<Real>();
    for (const Function& function : functions) {
      const std::vector<Real> results = computed<Real>(function.opcode, {arguments}, *backend);
      double worst = 0;
      Real worst_at = 0;
      for (std::size_t n = 0; n < arguments.size(); ++n) {
        const double error = error_in_ulps(results[n], function.reference(arguments[n]));
        if (error > worst) std::tie(worst, worst_at) = std::pair(error, arguments[n]);
      }
      INFO(std::string(name_of(function.opcode)), " at ", worst_at);
      CHECK(worst <= function.most_ulps);
    }
  }

  TEST_CASE("the short exp2 is within 2 ulp, exact at integers, and never subnormal") {
    const std::vector<float> arguments = test_arguments<float>();
    const std::vector<float> results =
        computed<float>(Opcode::exp2_approximate, {arguments}, *runtime::make_cpu_backend());
    for (std::size_t n = 0; n < arguments.size(); ++n) {
      const float x = arguments[n];
      const bool is_flushed = x < -125 && results[n] == 0;
      const double error = is_flushed ? 0 : error_in_ulps(results[n], exp2l(x));
      if (error > (x == std::floor(x) ? 0 : 2) || std::fpclassify(results[n]) == FP_SUBNORMAL)
        FAIL(results[n], " of ", x);
    }
  }

  TEST_CASE_TEMPLATE("pow, hypot and atan2 are within a few ulp, and have C's special values", Real, float, double) {
    using Limits = std::numeric_limits<Real>;
    std::vector<Real> values{0, 0.5, 1, 2, 3, 10, 0x1p23F + 1, 0x1p24F, 1 - 0x1p-24F, 1 + 0x1p-23F, Limits::max()};
    values.insert(values.end(), {Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()});
    const std::vector<Real> spread = test_arguments<Real>();
    for (std::size_t n = 1; values.size() < 200; n += 149) values.push_back(spread[n]);
    std::vector<Real> xs;
    std::vector<Real> ys;
    for (const Real x : values) {
      for (const Real y : values) {
        xs.insert(xs.end(), {x, x, -x, -x});
        ys.insert(ys.end(), {y, -y, y, -y});
      }
    }
    const auto backend = runtime::make_cpu_backend();
    const bool is_f32 = sizeof(Real) == 4;
    for (const auto& [opcode, reference, most_ulps] : {std::tuple{Opcode::pow, &powl, is_f32 ? 0.501 : 1},
                                                       {Opcode::hypot, &hypotl, is_f32 ? 0.501 : 1.25},
                                                       {Opcode::atan2, &atan2l, 2}}) {
      const std::vector<Real> results = computed<Real>(opcode, {xs, ys}, *backend);
      for (std::size_t n = 0; n < results.size(); ++n) {
        if (error_in_ulps(results[n], reference(xs[n], ys[n])) > most_ulps)
          FAIL(results[n], " of ", xs[n], ", ", ys[n]);
      }
    }
  }
}

}  // namespace tensorc::compiler
