#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ir/loop/kernel.hpp"

namespace tensorc::testing {

/// Builds a loop kernel exactly as told, with none of the compiler's folding.
class KernelBuilder {
 public:
  using Opcode = ir::loop::Opcode;
  using Type = ir::loop::Type;
  using ValueId = ir::loop::ValueId;

  ir::loop::Kernel kernel;

  ir::loop::BufferId buffer(DType element, bool written, ir::loop::Buffer::Space space = {}, std::int64_t size = 0) {
    kernel.buffers.push_back({"b" + std::to_string(kernel.buffers.size()), element, space, size, written});
    return static_cast<int>(kernel.buffers.size()) - 1;
  }

  Type type_of(ValueId value) const { return kernel.values[value].type; }

  ValueId define(ir::loop::Value value) {
    const ValueId id = add(std::move(value));
    kernel.body.push_back({ir::loop::Define{id}});
    return id;
  }

  ValueId constant(Type type, const ir::Number& value) {
    return define({.type = type, .constant = ir::convert(value, type.element)});
  }
  ValueId like(ValueId model, const ir::Number& value) { return constant(type_of(model), value); }
  ValueId block() { return define({.opcode = Opcode::block}); }

  ValueId size(DType dtype) {
    kernel.sizes.push_back(dtype);
    return define({.opcode = Opcode::size, .type = {dtype}, .target = static_cast<int>(kernel.sizes.size()) - 1});
  }

  /// Any operation whose result has the type of its last operand, or is a comparison.
  ValueId apply(Opcode opcode, const std::vector<ValueId>& operands) {
    Type type = type_of(operands.back());
    if (is_comparison(opcode)) type.element = DType::boolean;
    return define({opcode, type, operands});
  }

  ValueId cast(ValueId value, DType element, Opcode opcode = Opcode::cast) {
    if (type_of(value).element == element) return value;
    return define({opcode, {element, type_of(value).lanes}, {value}});
  }

  ValueId shuffle(const std::vector<ValueId>& operands, const std::vector<int>& picks) {
    const Type type{type_of(operands.front()).element, static_cast<int>(picks.size())};
    return define({.opcode = Opcode::shuffle, .type = type, .operands = operands, .picks = picks});
  }

  ValueId load(const ir::loop::Access& access, int lanes) {
    return define({.opcode = Opcode::load, .type = {kernel.buffers[access.buffer].element, lanes}, .access = access});
  }

  void store(const ir::loop::Access& access, ValueId value, bool streaming = false) {
    kernel.body.push_back({ir::loop::Store{access, value, streaming}});
  }

  ir::loop::VariableId variable(ValueId initial) {
    const int id = static_cast<int>(kernel.variables.size());
    kernel.variables.push_back(type_of(initial));
    kernel.body.push_back({ir::loop::Assign{id, initial, true}});
    return id;
  }
  void assign(ir::loop::VariableId variable, ValueId value) {
    kernel.body.push_back({ir::loop::Assign{variable, value}});
  }
  ValueId read(ir::loop::VariableId variable) {
    return define({.opcode = Opcode::read, .type = kernel.variables[variable], .target = variable});
  }

  void loop(ValueId begin, ValueId end, int step, const std::function<void(ValueId)>& body) {
    ir::loop::Loop statement{add({Opcode::counter, type_of(begin)}), begin, end, ir::loop::no_value, {}};
    statement.body = nested([&] {
      body(statement.counter);
      statement.next = apply(Opcode::add, {statement.counter, like(begin, step)});
    });
    kernel.body.push_back({std::move(statement)});
  }

  void branch(ValueId condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
    ir::loop::If statement{condition, nested(then), nested(otherwise)};
    kernel.body.push_back({std::move(statement)});
  }

 private:
  ValueId add(ir::loop::Value value) {
    kernel.values.push_back(std::move(value));
    return static_cast<int>(kernel.values.size()) - 1;
  }

  ir::loop::Statements nested(const std::function<void()>& content) {
    ir::loop::Statements outer = std::exchange(kernel.body, {});
    content();
    return std::exchange(kernel.body, std::move(outer));
  }
};

}  // namespace tensorc::testing
