#include "ir/loop/simulated_pipeline.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include "ir/fail.hpp"
#include "ir/overloaded.hpp"

namespace tensorc::ir::loop {
namespace {

constexpr int product_terms = 16;
constexpr int subgroup_rows = 16;
constexpr int half_bytes = 2;
/// The elements of f16 or bf16 that a swizzle keeps together.
constexpr int piece_halves = 8;

}  // namespace

SimulatedPipeline::SimulatedPipeline(const Kernel& kernel, SimulatedMemory& memory, int subgroup, Registers registers)
    : kernel_(kernel),
      memory_(memory),
      subgroup_(subgroup),
      registers_(std::move(registers)),
      holders_(kernel.variables.size()) {}

bool SimulatedPipeline::take(const PipelineStatement& statement) {
  return std::visit(Overloaded{[&](const AwaitPhase& await) {
                                 const auto parity = static_cast<int>(registers_.integer(0, await.parity));
                                 return memory_.phases().await(common_place(await.barrier), parity, subgroup_);
                               },
                               [&](const SetRegisters& set) { return memory_.phases().set_registers(set.count); },
                               [&](const auto& other) {
                                 run(other);
                                 return true;
                               }},
                    statement);
}

void SimulatedPipeline::check_free(VariableId variable) const {
  if (holders_[variable] != 0) bug("subgroup {} touches x{} while products have it", subgroup_, variable);
}

bool SimulatedPipeline::is_enabled(int member, const Access& access) const {
  return access.mask == no_value || registers_.integer(member, access.mask) != 0;
}

SharedPlace SimulatedPipeline::place_of(int member, const Access& access) const {
  return {access.buffer, registers_.integer(member, access.offset)};
}

SharedPlace SimulatedPipeline::common_place(const Access& access) const {
  for (int member = 1; member < subgroup_size; ++member) {
    if (place_of(member, access) != place_of(0, access))
      bug("the threads of subgroup {} name different places in {}", subgroup_, kernel_.buffers[access.buffer].name);
  }
  return place_of(0, access);
}

void SimulatedPipeline::run(const Arrive& arrive) {
  for (int member = 0; member < subgroup_size; ++member) {
    if (is_enabled(member, arrive.barrier))
      memory_.phases().arrive(place_of(member, arrive.barrier), subgroup_ * subgroup_size + member);
  }
}

void SimulatedPipeline::run(const ArriveAfterCopies& arrive) {
  for (int member = 0; member < subgroup_size; ++member)
    memory_.phases().arrive_after_copies(place_of(member, arrive.barrier), subgroup_ * subgroup_size + member);
}

void SimulatedPipeline::run(const ProxyFence& /*fence*/) { memory_.phases().fence(subgroup_); }

void SimulatedPipeline::run(const BoxCopy& copy) {
  for (int member = 0; member < subgroup_size; ++member) {
    if (is_enabled(member, copy.barrier)) copy_box(member, copy);
  }
}

void SimulatedPipeline::copy_box(int member, const BoxCopy& copy) {
  const TensorMap& map = kernel_.tensor_maps[copy.map];
  const int thread = subgroup_ * subgroup_size + member;
  const int bytes = size_of(kernel_.buffers[map.buffer].element);
  const auto number = [&](ValueId id) { return registers_.integer(member, id); };
  const SharedPlace to = place_of(member, copy.to);
  memory_.check_alignment(to.buffer, to.offset, box_alignment(map.line * bytes, map.lines));
  memory_.check_alignment(map.buffer, number(map.offset), 16);
  for (const ValueId stride : map.strides) {
    if (number(stride) <= 0 || number(stride) * bytes % 16 != 0) bug("a tensor map has a stride of {}", number(stride));
  }
  for (int n = 0; n < map.line * map.lines; ++n) {
    std::int64_t from = number(map.offset);
    bool is_inside = true;
    for (std::size_t axis = 0; axis < copy.corner.size(); ++axis) {
      const std::int64_t at = number(copy.corner[axis]) + (axis == 0 ? n % map.line : axis == 1 ? n / map.line : 0);
      is_inside = is_inside && at >= 0 && at < number(map.extents[axis]);
      from += at * (axis == 0 ? 1 : number(map.strides[axis - 1]));
    }
    Lane data = 0;
    if (is_inside) std::memcpy(&data, memory_.touch(map.buffer, from, thread, false), bytes);
    const SharedPlace place{
        to.buffer, map.lines > 1 ? swizzled((to.offset + n) * bytes, map.line * bytes) / bytes : to.offset + n};
    std::memcpy(memory_.shared_address(place, 1), &data, bytes);
    memory_.phases().write_box(place, thread, place_of(member, copy.barrier));
  }
}

std::vector<double> SimulatedPipeline::read_panels(const PanelOperand& operand, int first, int count) {
  const SharedPlace start = common_place(operand.start);
  const DType factors = kernel_.buffers[start.buffer].element;
  const int line = operand.line_bytes / half_bytes;
  memory_.check_alignment(start.buffer, start.offset / line * line, 8 * operand.line_bytes);
  const bool runs_along_sum = operand.panel_bytes == 0;
  std::vector<double> elements;
  for (int n = first; n < first + count; ++n) {
    for (int term = 0; term < product_terms; ++term) {
      const int offset =
          runs_along_sum ? n * line + term : n / line * operand.panel_bytes / half_bytes + term * line + n % line;
      const SharedPlace place{start.buffer,
                              swizzled((start.offset + offset) * half_bytes, operand.line_bytes) / half_bytes};
      elements.push_back(std::get<double>(read_element(factors, memory_.shared_address(place, 1))));
      if (offset % piece_halves != 0) continue;
      memory_.phases().start_read(place, subgroup_, true);
      reads_.back().push_back(place);
    }
  }
  return elements;
}

std::vector<Lane*> SimulatedPipeline::lanes_of(int member, const std::vector<VariableId>& variables) const {
  std::vector<Lane*> lanes;
  for (const VariableId variable : variables) {
    for (int lane = 0; lane < kernel_.variables[variable].lanes; ++lane)
      lanes.push_back(registers_.variable(member, variable) + lane);
  }
  return lanes;
}

std::vector<double> SimulatedPipeline::read_words(const std::vector<VariableId>& words, DType factors) const {
  std::vector<double> elements(std::size_t{subgroup_rows} * product_terms);
  for (int member = 0; member < subgroup_size; ++member) {
    const std::vector<Lane*> lanes = lanes_of(member, words);
    for (int n = 0; n < 8; ++n) {
      const Lane bits = *lanes[n / 2] >> (n % 2 * 16);
      const int row = member / 4 + n / 2 % 2 * 8;
      elements[row * product_terms + n / 4 * 8 + member % 4 * 2 + n % 2] =
          std::get<double>(read_element(factors, &bits));
    }
  }
  return elements;
}

void SimulatedPipeline::multiply(const GroupProduct& product) {
  const DType factors = kernel_.buffers[product.right.start.buffer].element;
  const int first_row = subgroup_ % (group_size / subgroup_size) * subgroup_rows;
  const std::vector<double> left =
      std::visit(Overloaded{[&](const PanelOperand& panel) { return read_panels(panel, first_row, subgroup_rows); },
                            [&](const std::vector<VariableId>& words) { return read_words(words, factors); }},
                 product.left);
  const auto count = static_cast<int>(lanes_of(0, product.sums).size());
  const std::vector<double> right = read_panels(product.right, 0, 2 * count);
  for (int member = 0; member < subgroup_size; ++member) {
    const std::vector<Lane*> sums = lanes_of(member, product.sums);
    for (int n = 0; n < count; ++n) {
      const auto row = left.begin() + std::ptrdiff_t{member / 4 + n / 2 % 2 * 8} * product_terms;
      const auto column = right.begin() + std::ptrdiff_t{n / 4 * 8 + member % 4 * 2 + n % 2} * product_terms;
      const double start = product.adds ? from_lane<float>(*sums[n]) : 0.0;
      *sums[n] = to_lane(static_cast<float>(std::inner_product(row, row + product_terms, column, start)));
    }
  }
}

void SimulatedPipeline::run(const StartProducts& start) {
  ++batches_;
  reads_.emplace_back();
  for (const GroupProduct& product : start.products) {
    multiply(product);
    for (const std::vector<VariableId>* variables : {&product.sums, std::get_if<1>(&product.left)}) {
      for (std::size_t n = 0; variables != nullptr && n < variables->size(); ++n) holders_[(*variables)[n]] = batches_;
    }
  }
}

void SimulatedPipeline::run(const WaitProducts& wait) {
  for (; std::ssize(reads_) > wait.pending_batches; reads_.pop_front()) {
    for (const SharedPlace place : reads_.front()) memory_.phases().end_read(place, subgroup_);
  }
  for (const VariableId variable : wait.variables) {
    if (holders_[variable] <= batches_ - std::ssize(reads_)) holders_[variable] = 0;
  }
}

}  // namespace tensorc::ir::loop
