#include "compiler/schedule/strip.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/memory.hpp"

namespace tensorc::compiler {

ir::loop::VariableId Strip::declare(Ref initial) {
  const auto variable = static_cast<ir::loop::VariableId>(variables_.size());
  const ir::loop::BufferId buffer = builder_.add_buffer({.name = fmt::format("strip{}", variable),
                                                         .element = stored_type(initial.element()),
                                                         .space = ir::loop::Buffer::Space::local,
                                                         .size = most_steps * lanes_});
  variables_.push_back({buffer, initial.element()});
  builder_.loop(counter_.begin, counter_.end, [&](Ref step) {
    indexer_.bind(counter_.variable, step);
    assign(variable, initial);
    return step + 1;
  });
  return variable;
}

ir::loop::Access Strip::access_to(const Variable& variable) const {
  constexpr int buffer_alignment = 64;
  const Ref offset = (indexer_.evaluate(counter_.variable) - counter_.begin) * lanes_;
  const int bytes = lanes_ * size_of(stored_type(variable.element));
  return {.buffer = variable.buffer, .offset = offset.id, .alignment = std::min(bytes, buffer_alignment)};
}

Ref Strip::read(ir::loop::VariableId variable) const {
  return cast(builder_.load(access_to(variables_[variable]), lanes_), variables_[variable].element);
}

void Strip::assign(ir::loop::VariableId variable, Ref value) const {
  builder_.store(access_to(variables_[variable]), broadcast(cast(value, stored_type(value.element())), lanes_));
}

bool can_take_strips(const Nest& nest, const Survey& survey) {
  // Along a row, a guard only chooses among results that are there anyway.
  const auto wants_all = [&](const ir::Scalar& value, bool is_along_row) {
    return std::ranges::all_of(guards_of_reads(value), [&](const auto& guarded) {
      const auto& [read, guard] = guarded;
      return nest.stored.contains(read.tensor()) ||
             (read.op() == ir::Op::load && is_true(within_bounds(read)) && (is_along_row || is_true(guard)));
    });
  };
  const auto wants_all_inside = [&](const ir::Definition& reduction) { return wants_all(reduction.body(), true); };
  const bool has_row = !nest.row_axes.empty();
  return (has_row || is_true(nest.active)) && wants_all(nest.values(), has_row) &&
         std::ranges::all_of(survey.reductions, wants_all_inside);
}

}  // namespace tensorc::compiler
