// The derivatives of random programs: against finite differences in the interpreter, and then compiled.

#include <algorithm>
#include <cmath>
#include <complex>
#include <optional>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/verify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/derivative/reverse.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/shrink.hpp"

namespace tensorc::testing {
namespace {

using Elements = std::vector<std::complex<double>>;
using Point = std::vector<Elements>;

bool is_double(DType dtype) { return ir::real_type(dtype) == DType::f64; }

Elements random_elements(const ir::Definition& tensor, Random& random) {
  const auto real = [&] { return static_cast<double>(random.between(-999'999, 999'999)) / 500'003; };
  Elements elements(ir::element_count(tensor.shape()));
  for (std::complex<double>& element : elements) {
    if (!ir::is_inexact(tensor.dtype())) element = static_cast<double>(random.between(0, 3));
    if (ir::is_inexact(tensor.dtype())) element = real();
    if (ir::is_complex(tensor.dtype())) element.imag(real());
  }
  return elements;
}

Point values_at(const ir::Program& program, const Point& point) {
  std::vector<HostArray> inputs;
  for (const ir::Definition& input : program.inputs) {
    HostArray& array = inputs.emplace_back(Descriptor(input.dtype(), input.shape()));
    for (std::int64_t n = 0; n < array.size(); ++n) array.set(n, point[input.position()][n]);
  }
  std::vector<HostArray> outputs;
  for (const Descriptor& output : fresh_outputs(program)) outputs.emplace_back(output);
  ir::interpret(program, views_of(inputs), views_of(outputs));
  Point values(outputs.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    for (std::int64_t n = 0; n < outputs[k].size(); ++n) values[k].push_back(ir::as_complex(outputs[k].get(n)));
  }
  return values;
}

bool is_finite(std::complex<double> z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

double points_of(const ir::Program& program) {
  double points = 0;
  for (const ir::Definition& input : program.inputs) points += estimate(ir::element_count(input.shape()));
  for (const ir::Definition& tensor : ir::definitions_of(program.outputs))
    points += estimate(ir::element_count(tensor.domain()));
  return points;
}

/// Past this many points, a derivative takes the interpreter too long.
constexpr double most_differentiated_points = 60'000;

/// A program in f64 and c128, and a point at which it is differentiated by the first inputs.
class DifferenceTrial {
 public:
  DifferenceTrial(const ir::Program& program, std::uint64_t seed) : random_(seed) {
    for (const ir::Definition& input : program.inputs) {
      program_.inputs.push_back(input);
      point_.push_back(random_elements(input, random_));
      if (ir::is_inexact(input.dtype())) xs_.push_back(input);
    }
    std::ranges::copy_if(program.outputs, std::back_inserter(program_.outputs), ir::is_inexact, &ir::Definition::dtype);
  }

  /// Checks both modes, and leaves the gradient as the program. Gives the number of elements that were compared.
  std::int64_t check_and_differentiate() {
    const std::vector<ir::Definition> ys = program_.outputs;
    const std::vector<ir::Definition> tangents = new_inputs_like(xs_);
    const std::vector<ir::Definition> cotangents = new_inputs_like(ys);
    const Point slopes = evaluate(kernels::derivative::forward_mode(ys, xs_, tangents));
    const Point coarse = differences(tangents, 1.618e-5);
    const Point fine = differences(tangents, 1e-5);
    const Point values = values_at(program_, point_);
    std::int64_t compared = 0;
    double largest = 1;
    for (const Elements& elements : values) {
      for (const std::complex<double> z : elements) largest = is_finite(z) ? std::max(largest, std::abs(z)) : largest;
    }
    for (std::size_t k = 0; k < ys.size(); ++k) {
      for (std::size_t n = 0; n < slopes[k].size(); ++n) {
        // Where two steps disagree, the function has a kink or a pole nearby.
        const double noise = 1e-6 * std::abs(fine[k][n]) + 1e-8 * largest;
        if (!is_finite(values[k][n]) || !is_finite(slopes[k][n]) || !(std::abs(fine[k][n] - coarse[k][n]) < noise))
          continue;
        ++compared;
        if (std::abs(slopes[k][n] - fine[k][n]) <= 100 * noise) continue;
        FAIL_CHECK(fmt::format("element {} of result {} has the slope {}, but differences give {}", n, k,
                               slopes[k][n].real(), fine[k][n].real()));
        return compared;
      }
    }

    const std::vector<ir::Definition> gradients = kernels::derivative::reverse_mode(ys, xs_, cotangents);
    const auto [forward, size] = inner_product(slopes, cotangents);
    const auto [backward, other_size] = inner_product(evaluate(gradients), tangents);
    program_.outputs = gradients;
    if (std::isfinite(forward + backward)) CHECK(std::abs(forward - backward) <= 1e-9 * (size + other_size + largest));
    return compared;
  }

 private:
  std::vector<ir::Definition> new_inputs_like(const std::vector<ir::Definition>& tensors) {
    std::vector<ir::Definition> inputs;
    for (const ir::Definition& like : tensors) {
      inputs.push_back(ir::Definition::input("T", static_cast<int>(point_.size()), like.dtype(), like.shape()));
      program_.inputs.push_back(inputs.back());
      point_.push_back(random_elements(like, random_));
    }
    return inputs;
  }

  Point evaluate(const std::vector<ir::Definition>& outputs) const {
    const ir::Program program{program_.inputs, outputs};
    ir::verify(program);
    CHECK(points_of(program) <= 40 * points_of(program_) + 1000);  // A derivative costs a multiple of its program.
    return values_at(program, point_);
  }

  Point differences(const std::vector<ir::Definition>& tangents, double step) const {
    const auto moved_by = [&](double distance) {
      Point moved = point_;
      for (std::size_t k = 0; k < xs_.size(); ++k) {
        Elements& x = moved[xs_[k].position()];
        for (std::size_t n = 0; n < x.size(); ++n) x[n] += distance * point_[tangents[k].position()][n];
      }
      return values_at(program_, moved);
    };
    Point slopes = moved_by(step);
    const Point behind = moved_by(-step);
    for (std::size_t k = 0; k < slopes.size(); ++k) {
      for (std::size_t n = 0; n < slopes[k].size(); ++n) slopes[k][n] = (slopes[k][n] - behind[k][n]) / (2 * step);
    }
    return slopes;
  }

  /// The real one, and the sum of its terms' sizes.
  std::pair<double, double> inner_product(const Point& values, const std::vector<ir::Definition>& inputs) const {
    std::pair<double, double> sums;
    for (std::size_t k = 0; k < values.size(); ++k) {
      for (std::size_t n = 0; n < values[k].size(); ++n) {
        const std::complex<double> term = values[k][n] * std::conj(point_[inputs[k].position()][n]);
        sums = {sums.first + term.real(), sums.second + std::abs(term)};
      }
    }
    return sums;
  }

  Random random_;
  ir::Program program_;
  Point point_;
  std::vector<ir::Definition> xs_;
};

/// The example with derivatives of its first result in place of its results, if that has any.
std::optional<Example> differentiated(Example example) {
  const ir::Program program = program_of(example.text, example.inputs);
  const ir::Definition& y = program.outputs.front();
  std::vector<ir::Definition> xs;
  std::ranges::copy_if(ir::definitions_of({&y, 1}), std::back_inserter(xs), [](const ir::Definition& tensor) {
    return tensor.kind() == ir::Definition::Kind::input && ir::is_inexact(tensor.dtype());
  });
  if (!ir::is_inexact(y.dtype()) || xs.empty() || points_of(program) > most_differentiated_points) return std::nullopt;

  Random random(example.seed);
  const ir::Definition x = random.among(xs);
  const std::size_t last_line = example.text.rfind('\n') + 1;
  const std::string name = example.text.substr(last_line, example.text.find(',', last_line) - last_line);
  example.text.erase(last_line);
  example.outputs.clear();
  const int mode = random.below(4);
  if (mode > 0) example.inputs.emplace_back(y.dtype(), y.shape());
  if (mode == 0 || mode == 3) example.inputs.emplace_back(x.dtype(), x.shape());
  const char* const format = mode == 0   ? "jvp({0}, {1}, tangent)"
                             : mode == 1 ? "vjp({0}, {1}, cotangent)"
                             : mode == 2 ? "{0}, vjp({0}, {1}, cotangent)"
                                         : "jvp(vjp({0}, {1}, cotangent), {1}, tangent)";
  example.text += fmt::format(fmt::runtime(format), name, x.name());
  return example;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("first and second derivatives of random programs agree with finite differences") {
    int drawn = 0;
    int second_order = 0;
    for (const std::uint64_t seed : seeds(300)) {
      ++drawn;
      const Example example = random_example(seed, is_double);
      const ir::Program program = program_of(example.text, example.inputs);
      const auto rounds = [](const ir::Definition& tensor) {
        return ir::is_inexact(tensor.dtype()) && !is_double(tensor.dtype());
      };
      if (std::ranges::any_of(ir::definitions_of(program.outputs), rounds) ||
          points_of(program) > most_differentiated_points)
        continue;
      INFO("TENSORC_TEST_SEED=", seed, "\n", to_string(example));
      DifferenceTrial trial(program, seed);
      if (trial.check_and_differentiate() > 0 && trial.check_and_differentiate() > 0) ++second_order;
    }
    CHECK(3 * second_order >= drawn - 10);
  }

  TEST_CASE("derivatives of random programs agree with the interpreter") {
    for (const std::uint64_t seed : seeds(120)) {
      INFO("TENSORC_TEST_SEED=", seed);
      const std::optional<Example> example = differentiated(random_example(seed, ir::is_inexact));
      if (!example) continue;
      const Trial trial(*example);
      for (const Executor& executor : executors()) {
        if (trial.check(executor)) continue;
        const auto fails = [&](const Trial& simpler) { return !simpler.fault_of(executor).empty(); };
        MESSAGE("shrunk, it is ", to_string(shrink(trial.example(), fails)));
      }
    }
  }
}

}  // namespace tensorc::testing
