#include "tests/support/shrink.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "tensorc/error.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::testing {
namespace {

/// An example in a form that survives the loss of a statement or an input.
struct Sketch {
  std::vector<std::string> statements{};
  std::string results{};
  std::map<std::string, Descriptor> inputs{};
  Example rest;

  explicit Sketch(const Example& example) : rest(example) {
    std::istringstream text(example.text);
    for (std::string line; std::getline(text, line);) statements.push_back(line);
    results = statements.back();
    statements.pop_back();
    for (const std::string& name : compiler::parse(example.text).inputs)
      inputs.emplace(name, example.inputs[inputs.size()]);
  }

  std::string name_of(std::size_t statement) const {
    return statements[statement].substr(0, statements[statement].find_first_of(" [="));
  }

  Example example() const {
    Example whole = rest;
    whole.text = fmt::format("{}\n{}", fmt::join(statements, "\n"), results).substr(statements.empty() ? 1 : 0);
    whole.inputs.clear();
    for (const std::string& name : compiler::parse(whole.text).inputs) whole.inputs.push_back(inputs.at(name));
    return whole;
  }

  Sketch giving(const std::string& name) const {
    Sketch sketch = *this;
    sketch.results = name;
    sketch.rest.outputs.clear();
    return sketch;
  }
};

Descriptor plain(const Descriptor& layout, const Shape& shape) { return {layout.dtype(), shape, {}, 256}; }

/// Each is one step simpler. Some are not valid programs.
std::vector<Sketch> simpler_sketches(const Sketch& sketch) {
  std::vector<Sketch> found;
  std::set<std::int64_t> extents;
  bool is_before_results = true;
  for (std::size_t n = 0; n < sketch.statements.size(); ++n) {
    const std::string name = sketch.name_of(n);
    is_before_results = is_before_results && name != sketch.results;
    const Sketch alone = sketch.giving(name);
    // Going back to an earlier value is progress, and so is keeping one of several.
    if (is_before_results || sketch.results.find(',') != std::string::npos) found.push_back(alone);
    // Without its statement, a name is an input.
    const Example defining = alone.example();
    Sketch& without = found.emplace_back(sketch);
    without.inputs.emplace(name, fresh_outputs(program_of(defining.text, defining.inputs)).front());
    without.statements.erase(without.statements.begin() + static_cast<std::ptrdiff_t>(n));
  }
  for (const auto& [name, layout] : sketch.inputs) {
    extents.insert(layout.shape().begin(), layout.shape().end());
    if (layout != plain(layout, layout.shape()))
      found.emplace_back(sketch).inputs.at(name) = plain(layout, layout.shape());
  }
  if (!sketch.rest.outputs.empty()) found.emplace_back(sketch).rest.outputs.clear();
  if (sketch.rest.options.strict) found.emplace_back(sketch).rest.options.strict = false;
  for (const std::int64_t extent : extents) {
    for (const std::int64_t shorter : {extent / 2, extent - 1}) {
      if (shorter < 1) continue;
      for (auto& [name, layout] : found.emplace_back(sketch.giving(sketch.results)).inputs) {
        Shape shape = layout.shape();
        std::ranges::replace(shape, extent, shorter);
        if (shape != layout.shape()) layout = plain(layout, shape);
      }
    }
  }
  return found;
}

}  // namespace

Example shrink(Example example, const std::function<bool(const Trial&)>& fails) {
  const auto still_fails = [&](const Sketch& sketch) {
    std::optional<Trial> trial;
    try {
      trial.emplace(sketch.example());
    } catch (const Error&) {
      return false;
    }
    return fails(*trial);
  };
  while (true) {
    const std::vector<Sketch> sketches = simpler_sketches(Sketch(example));
    const auto simpler = std::ranges::find_if(sketches, still_fails);
    if (simpler == sketches.end()) return example;
    example = simpler->example();
  }
}

}  // namespace tensorc::testing
