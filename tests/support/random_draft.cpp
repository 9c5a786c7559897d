#include "tests/support/random_draft.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "compiler/parse/parse.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::testing {
namespace {

constexpr int highest_rank = 5;
constexpr std::int64_t most_elements = 40'000;
constexpr std::int64_t most_points = 500'000;

std::int64_t random_extent(Random& random) {
  const int kind = random.below(100);
  if (kind < 2) return 0;
  if (kind < 8) return 1;
  if (kind < 40) return random.between(2, 9);
  if (kind < 70) return random.among({7, 8, 8, 9, 15, 16, 16, 17, 31, 32, 32, 33, 63, 64, 64, 65});
  if (kind < 92) return random.between(10, 70);
  return random.among({96, 127, 128, 129, 200, 256, 257, 300});
}

DType any_random_type(Random& random) {
  if (random.percent(45)) return random.among({DType::f32, DType::f32, DType::f64});
  return static_cast<DType>(random.below(static_cast<int>(DType::c128) + 1));
}

bool is_affordable(const ir::Definition& tensor) {
  const std::vector<ir::Definition> all = ir::definitions_of({&tensor, 1});
  return tensor.rank() <= highest_rank && std::ranges::all_of(all, [](const ir::Definition& part) {
           return ir::element_count(part.shape()) <= 2 * most_elements &&
                  ir::element_count(part.domain()) <= most_points;
         });
}

}  // namespace

DType Draft::random_type() {
  DType chosen = any_random_type(*this);
  while (!favoured_(chosen) && !percent(1)) chosen = any_random_type(*this);
  return chosen;
}

Draft::Draft(std::uint64_t seed, TypeFilter favoured) : Random(seed), favoured_(favoured), dtype_(random_type()) {
  for (int count = among({1, 2, 2, 3, 3}); count > 0; --count) extents_.push_back(random_extent(*this));
  if (!percent(25)) return;
  common_batch_ = percent(75) ? Shape{between(5, 70)} : Shape{between(2, 5), between(3, 9)};
  for (std::int64_t& length : extents_) length = percent(90) ? between(2, 13) : between(14, 34);
  if (!ir::is_inexact(dtype_) && percent(80)) dtype_ = DType::f32;
}

Shape Draft::batch() {
  if (!common_batch_.empty() && percent(90)) return common_batch_;
  Shape shape(among({0, 0, 0, 0, 1, 1, 2}));
  for (std::int64_t& length : shape) length = percent(10) ? extent() : between(1, 4);
  return shape;
}

DType Draft::dtype(TypeFilter filter) {
  DType chosen = percent(85) ? dtype_ : random_type();
  while (!filter(chosen)) chosen = random_type();
  return chosen;
}

Operand Draft::choose(const std::function<bool(const Operand&)>& fits, const std::function<Operand()>& otherwise) {
  for (const Operand& operand : std::vector(operands_.rbegin(), operands_.rend())) {
    const bool is_input = inputs_.contains(operand.name);
    if (fits(operand) && percent(is_input ? 25 : 70)) return operand;
  }
  return otherwise();
}

Operand Draft::operand(int least_rank, TypeFilter filter) {
  return choose([&](const Operand& x) { return x.rank() >= least_rank && filter(x.dtype); },
                [&] {
                  if (!common_batch_.empty() && least_rank <= 3 && percent(90)) {
                    Shape shape = common_batch_;
                    shape.insert(shape.end(), {extent(), extent()});
                    return new_input(dtype(filter), shape);
                  }
                  Shape shape(std::max(least_rank, among({0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5})));
                  for (std::int64_t& length : shape) length = extent();
                  while (ir::element_count(shape) > most_elements / (shape.size() > 2 ? 4 : 1)) {
                    const int axis = below(std::ssize(shape));
                    shape[axis] = between(1, 5);
                  }
                  return new_input(dtype(filter), shape);
                });
}

Operand Draft::shaped(const Shape& shape, TypeFilter filter) {
  return choose([&](const Operand& x) { return x.shape == shape && filter(x.dtype); },
                [&] { return new_input(dtype(filter), shape); });
}

Operand Draft::broadcasting(Shape shape, TypeFilter filter) {
  if (percent(35)) {
    shape.erase(shape.begin(), shape.begin() + below(std::ssize(shape) + 1));
    for (std::int64_t& length : shape) length = percent(30) ? 1 : length;
  }
  return shaped(shape, filter);
}

Operand Draft::new_input(DType dtype, const Shape& shape) {
  const std::string name = fmt::format("X{}", inputs_.size());
  inputs_.emplace(name, layout(dtype, shape, true));
  return operands_.emplace_back(Operand{name, dtype, shape});
}

Descriptor Draft::layout(DType dtype, const Shape& shape, bool is_input) {
  const int rank = static_cast<int>(shape.size());
  const std::int64_t alignment = percent(75) ? 256 : among({0, 0, 16, 32});
  if (percent(is_input ? 50 : 65)) return {dtype, shape, {}, alignment};

  std::vector<int> order = permutation(rank);  // Fastest first.
  if (percent(60)) {
    std::ranges::sort(order, std::greater<>());
    if (rank >= 2 && percent(50)) std::swap(order[0], order[1]);
  }
  Strides strides(rank);
  std::int64_t stride = percent(20) ? between(2, 3) : 1;
  for (const int axis : order) {
    strides[axis] = percent(15) ? -stride : stride;
    if (is_input && percent(8)) strides[axis] = 0;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    if (percent(25)) stride += among({1, 3, 4, 16});
  }
  return {dtype, shape, strides, alignment};
}

std::vector<Descriptor> Draft::inputs_of(const std::string& text) const {
  std::vector<Descriptor> descriptors;
  for (const std::string& name : compiler::parse(text).inputs) descriptors.push_back(inputs_.at(name));
  return descriptors;
}

bool Draft::try_statement(const std::function<std::string(Draft&)>& write) {
  const std::vector<Operand> before = operands_;
  const std::string name = fmt::format("V{}", defined_.size());
  const std::string longer = text_ + name + write(*this) + "\n";
  const ir::Definition result = program_of(longer + name, inputs_of(longer + name)).outputs.front();
  if (!is_affordable(result) || (!favoured_(result.dtype()) && percent(70))) {
    operands_ = before;
    return false;
  }
  text_ = longer;
  defined_.push_back(name);
  operands_.push_back({name, result.dtype(), result.shape()});
  return true;
}

}  // namespace tensorc::testing
