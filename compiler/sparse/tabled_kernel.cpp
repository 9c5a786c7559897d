#include "compiler/sparse/tabled_kernel.hpp"

#include <algorithm>
#include <utility>

#include "ir/loop/prune.hpp"

namespace tensorc::compiler::sparse {

using ir::loop::Opcode;
using ir::loop::Value;
using ir::loop::ValueId;

ValueId TabledKernel::define(Value value) {
  const auto id = static_cast<ValueId>(code_.kernel.values.size());
  code_.kernel.values.push_back(std::move(value));
  prologue_.push_back({ir::loop::Define{id}});
  return id;
}

ValueId TabledKernel::number(std::int64_t value) { return define({.type = {DType::i64, 1}, .constant = value}); }

ValueId TabledKernel::combined(Opcode opcode, ValueId a, ValueId b) {
  return define({opcode, {DType::i64, 1}, {a, b}});
}

ValueId TabledKernel::word_at(int argument, ValueId offset) {
  return define({.opcode = Opcode::load,
                 .type = {DType::i64, 1},
                 .access = {.buffer = argument, .offset = offset, .alignment = size_of(DType::i64)}});
}

ValueId TabledKernel::value_of(const Size& size) {
  if (!size.is_symbolic() && std::abs(size.example()) <= 1) return number(size.example());
  const auto known = std::ranges::find_if(words_, [&](const Size& word) { return is_zero(word - size); });
  if (known != words_.end()) return loaded_[known - words_.begin()];
  words_.push_back(size);
  return loaded_.emplace_back(word_at(rows_, combined(Opcode::add, row_, number(std::ssize(loaded_)))));
}

ir::loop::SizedKernel TabledKernel::rewrite(const ir::loop::SizedKernel& code,
                                            const std::function<Parameter(Size)>& parameter_for) {
  code_ = code;
  const ValueId launched = define({Opcode::cast, {DType::i64, 1}, {define({.opcode = Opcode::block})}});
  const ValueId place = word_at(places_, launched);
  const ValueId width = number(0);
  row_ = combined(Opcode::mul, combined(Opcode::shift_right, place, number(block_bits)), width);

  for (std::size_t id = 0; id < code.kernel.values.size(); ++id) {
    const Value& value = code.kernel.values[id];
    ValueId wide = ir::loop::no_value;
    if (value.opcode == Opcode::block) {
      wide = combined(Opcode::bit_and, place, number(place_of(1, -1)));
    } else if (value.opcode == Opcode::size && code.sizes[value.target].is_symbolic()) {
      const auto [known, lookups] = parameter_for(code.sizes[value.target]);
      wide = value_of(known);
      for (const auto& [factor, argument, start, word] : lookups) {
        const ValueId found = word_at(argument, combined(Opcode::add, value_of(start), number(word)));
        wide = combined(Opcode::add, wide, combined(Opcode::mul, value_of(factor), found));
      }
    } else {
      continue;
    }
    const Value replacement = value.type.element == DType::i64 ? Value{Opcode::add, value.type, {wide, number(0)}}
                                                               : Value{Opcode::cast, value.type, {wide}};
    code_.kernel.values[id] = replacement;
  }
  code_.kernel.values[width].constant = std::ssize(words_);
  code_.kernel.body.insert(code_.kernel.body.begin(), prologue_.begin(), prologue_.end());
  return prune(code_);
}

}  // namespace tensorc::compiler::sparse
