#pragma once

// Checks of programs that go into tile kernels, on inputs that are given by name.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/support/streaming.hpp"

namespace tensorc::testing {

/// An input. Its elements, by their row-major numbers, are spread over [-1, 1] unless `element` says otherwise.
struct Feed {
  Descriptor descriptor;
  std::function<double(std::int64_t element, double usual)> element{};
};
using Feeds = std::map<std::string, Feed>;

Descriptor dense(DType dtype, Shape shape);
/// Queries, keys and values.
Feeds heads(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t depth, std::int64_t width);
/// Where both have a name, `more` wins.
Feeds operator+(Feeds feeds, Feeds more);
/// The same inputs, but for one element or each `period`th from it.
Feeds with_element(Feeds feeds, const std::string& name, std::int64_t first, double value,
                   std::int64_t period = 1 << 30);
std::vector<Descriptor> descriptors_of(const std::string& text, const Feeds& feeds);

std::vector<compiler::Target> targets_of_each_kind();
compiler::Plan plan_for(const std::string& text, const Feeds& feeds, const compiler::Target& target,
                        const Options& options = {});

/// Each of a program's tile kernels, before it is lowered, gives what the definitions that it stands for do.
void check_tile_kernels(const std::string& text, const Feeds& feeds);

/// On every executor, the program has a tile kernel and gives what the interpreter does.
void check_streamed(const std::string& text, const Feeds& feeds, Sweeps sweeps = Sweeps::whole);

/// With two processors, a block takes several tiles even of a small program.
compiler::Target small_hopper(bool has_tensor_maps);
bool is_pipeline(const ir::loop::Kernel& kernel);
/// With and without tensor maps, all of the program's tile kernels are pipelines, and give what the interpreter does.
void check_pipelines(const std::string& text, const Feeds& feeds);

}  // namespace tensorc::testing
