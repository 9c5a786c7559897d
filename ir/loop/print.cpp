#include "ir/loop/print.hpp"

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "ir/overloaded.hpp"
#include "ir/phrase.hpp"

namespace tensorc::ir::loop {
namespace {

bool is_leaf(const Value& value) { return value.opcode <= Opcode::thread; }

/// Finds the values that can be written where they are used: those used once, with only definitions in between.
class UseCount {
 public:
  explicit UseCount(const Kernel& kernel) : kernel_(kernel), values_(kernel.values.size()) { count(kernel.body); }

  int uses(ValueId id) const { return values_[id].uses; }
  bool can_inline(ValueId id) const { return uses(id) == 1 && values_[id].defined_in == values_[id].used_in; }

 private:
  struct Record {
    int uses = 0;
    int defined_in = 0;
    int used_in = 0;
  };

  void use(std::initializer_list<ValueId> ids) {
    for (const ValueId id : ids) {
      if (id == no_value) continue;
      ++values_[id].uses;
      values_[id].used_in = stretch_;
    }
  }

  void count(const Statements& statements) {
    ++stretch_;
    for (const Statement& statement : statements) {
      std::visit(
          Overloaded{
              [&](const Define& define) {
                const Value& value = kernel_.values[define.value];
                for (const ValueId operand : value.operands) use({operand});
                use({value.access.offset, value.access.mask});
                values_[define.value].defined_in = stretch_;
              },
              [&](const Assign& assign) { use({assign.value}); },
              [&](const Store& store) { use({store.value, store.access.offset, store.access.mask}); },
              [&](const Loop& loop) {
                use({loop.begin, loop.end});
                count(loop.body);
                ++stretch_;
                use({loop.next});
              },
              [&](const If& branch) {
                use({branch.condition});
                count(branch.then);
                count(branch.otherwise);
              },
              [&](const AsyncCopy& copy) { use({copy.to.offset, copy.to.mask, copy.from.offset, copy.from.mask}); },
              [&](PipelineStatement node) {
                for (const ValueId* id : values_in(references_of(node))) use({*id});
              },
              [](const Synchronization auto&) {},
          },
          statement.node);
      if (!std::holds_alternative<Define>(statement.node)) ++stretch_;
    }
  }

  const Kernel& kernel_;
  std::vector<Record> values_;
  int stretch_ = 0;  ///< Numbers the runs of definitions.
};

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), uses_(kernel), phrases_(kernel.values.size()) {
    signature();
    block(kernel.body);
  }

  const std::string& text() const { return text_; }

 private:
  static constexpr std::size_t longest_inlined = 60;

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += std::string(indent_, ' ') + fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void signature() {
    std::vector<std::string> parameters;
    for (const Buffer& buffer : kernel_.buffers) {
      if (buffer.space != Buffer::Space::argument) continue;
      parameters.push_back(
          fmt::format("{}: {}{}[]", buffer.name, buffer.written ? "out " : "", name_of(buffer.element)));
    }
    for (std::size_t n = 0; n < kernel_.sizes.size(); ++n) {
      parameters.push_back(fmt::format("n{}: {}", n, name_of(kernel_.sizes[n])));
    }
    line("kernel({}){}:", fmt::join(parameters, ", "),
         kernel_.threads > 1 ? fmt::format(" on {} threads", kernel_.threads) : "");
    for (const Buffer& buffer : kernel_.buffers) {
      if (buffer.space == Buffer::Space::argument) continue;
      line("  {} {}: {}[{}]", buffer.space == Buffer::Space::shared ? "shared" : "local", buffer.name,
           buffer.arrivals > 0 ? fmt::format("barrier<{}>", buffer.arrivals) : std::string(name_of(buffer.element)),
           buffer.size);
    }
  }

  void block(const Statements& statements) {
    indent_ += 2;
    for (const Statement& statement : statements) std::visit([this](const auto& node) { print(node); }, statement.node);
    indent_ -= 2;
  }

  void print(const Define& define) {
    const ValueId id = define.value;
    if (id == step_) return;
    const Value& value = kernel_.values[id];
    Phrase phrase = phrase_of(value);
    if (!is_leaf(value) && !(uses_.can_inline(id) && phrase.text.size() <= longest_inlined)) {
      line("v{}: {} = {}", id, to_string(value.type), phrase.text);
      phrase = {fmt::format("v{}", id)};
    }
    phrases_[id] = std::move(phrase);
  }

  void print(const Assign& assign) {
    if (assign.declares) {
      line("var x{}: {} = {}", assign.variable, to_string(kernel_.variables[assign.variable]), text_of(assign.value));
    } else {
      line("x{} = {}", assign.variable, text_of(assign.value));
    }
  }

  void print(const Store& store) {
    if (store.atomic) {
      return line("atomic {}({}, {})", name_of(*store.atomic), place(store.access, kernel_.values[store.value].type),
                  text_of(store.value));
    }
    line("{}{} = {}", store.streaming ? "stream " : "", place(store.access, kernel_.values[store.value].type),
         text_of(store.value));
  }

  void print(const Loop& loop) {
    phrases_[loop.counter] = {fmt::format("i{}", loop.counter)};
    const Value& next = kernel_.values[loop.next];
    const bool is_counted = uses_.uses(loop.next) == 1 && next.opcode == Opcode::add &&
                            next.operands[0] == loop.counter && is_leaf(kernel_.values[next.operands[1]]);
    const std::string step = is_counted
                                 ? "step " + phrase_of(kernel_.values[next.operands[1]]).text
                                 : "then " + (is_leaf(next) ? phrase_of(next).text : fmt::format("v{}", loop.next));
    line("for i{} from {} below {}{}:", loop.counter, text_of(loop.begin), text_of(loop.end),
         step == "step 1" ? "" : " " + step);
    const ValueId outer_step = std::exchange(step_, is_counted ? loop.next : no_value);
    block(loop.body);
    step_ = outer_step;
  }

  void print(const If& branch) {
    line("if {}:", text_of(branch.condition));
    block(branch.then);
    if (branch.otherwise.empty()) return;
    line("else:");
    block(branch.otherwise);
  }

  void print(const Barrier& /*barrier*/) { line("barrier"); }

  void print(const AsyncCopy& copy) {
    const Type type{kernel_.buffers[copy.to.buffer].element, copy.elements};
    line("async {} = {}", place(copy.to, type), place(copy.from, type));
  }

  void print(const CommitCopies& /*commit*/) { line("commit copies"); }
  void print(const WaitCopies& wait) { line("wait for copies but {}", wait.pending_groups); }

  void print(const PipelineStatement& statement) {
    std::visit([this](const auto& node) { print(node); }, statement);
  }
  void print(const Arrive& arrive) { line("arrive at {}", place(arrive.barrier)); }
  void print(const AwaitPhase& await) { line("await {} of {}", text_of(await.parity), place(await.barrier)); }
  void print(const ArriveAfterCopies& arrive) { line("arrive at {} after copies", place(arrive.barrier)); }
  void print(const ProxyFence& /*fence*/) { line("proxy fence"); }
  void print(const WaitProducts& wait) { line("wait for products but {}", wait.pending_batches); }
  void print(const SetRegisters& set) { line("{} to {} registers", set.grows ? "grow" : "shrink", set.count); }

  void print(const BoxCopy& copy) {
    const TensorMap& map = kernel_.tensor_maps[copy.map];
    std::vector<std::string> corner;
    for (const ValueId coordinate : copy.corner) corner.push_back(text_of(coordinate));
    line("async {} = box of {} x {} at {}({}), holding {}", place(copy.to), map.lines, map.line,
         kernel_.buffers[map.buffer].name, fmt::join(corner, ", "), place(copy.barrier));
  }

  void print(const StartProducts& start) {
    const Overloaded text{
        [&](const PanelOperand& panel) { return place(panel.start) + (panel.panel_bytes > 0 ? "'" : ""); },
        [](const std::vector<VariableId>& all) { return fmt::format("x{}..x{}", all.front(), all.back()); }};
    line("start products:");
    for (const GroupProduct& product : start.products)
      line("  {} {}= {} @ {}", text(product.sums), product.adds ? "+" : "", std::visit(text, product.left),
           text(product.right));
  }

  std::string place(const Access& access) const { return place(access, {kernel_.buffers[access.buffer].element}); }

  const std::string& text_of(ValueId id) const { return phrases_[id].text; }

  /// "a[v3]" for one element or lanes with their own offsets, "a[v3 :+ 8]" for consecutive ones.
  std::string place(const Access& access, Type type) const {
    std::string inside = text_of(access.offset);
    if (type.lanes > kernel_.values[access.offset].type.lanes) inside += fmt::format(" :+ {}", type.lanes);
    if (access.mask != no_value) inside += " if " + text_of(access.mask);
    if (access.alignment > size_of(type.element)) inside += fmt::format(", align {}", access.alignment);
    return fmt::format("{}[{}]", kernel_.buffers[access.buffer].name, inside);
  }

  Phrase call(std::string_view function, const Value& value) const {
    std::vector<std::string> operands;
    for (const ValueId operand : value.operands) operands.push_back(text_of(operand));
    if (!value.picks.empty()) operands.push_back(fmt::format("[{}]", fmt::join(value.picks, " ")));
    return {fmt::format("{}({})", function, fmt::join(operands, ", "))};
  }

  Phrase phrase_of(const Value& value) const {
    const auto joined = [&](std::string_view symbol, Precedence precedence) {
      return infix(phrases_[value.operands[0]], symbol, phrases_[value.operands[1]], precedence);
    };
    switch (value.opcode) {
      case Opcode::constant:
        return numeral(ir::to_string(convert(value.constant, value.type.element), value.type.element));
      case Opcode::size: return {fmt::format("n{}", value.target)};
      case Opcode::block:
      case Opcode::thread: return {std::string(name_of(value.opcode))};
      case Opcode::read: return {fmt::format("x{}", value.target)};
      case Opcode::load: return {place(value.access, value.type)};
      case Opcode::load_matrices:
      case Opcode::load_matrices_transposed: {
        const Type row{kernel_.buffers[value.access.buffer].element, matrix_side};
        return {fmt::format("{}<{}>({})", name_of(value.opcode), value.type.lanes, place(value.access, row))};
      }
      case Opcode::shuffle: {
        const bool is_splat = value.operands.size() == 1 && kernel_.values[value.operands[0]].type.lanes == 1;
        return is_splat ? Phrase{fmt::format("splat({})", text_of(value.operands[0]))} : call("shuffle", value);
      }
      case Opcode::cast: return call(name_of(value.type.element), value);
      case Opcode::bitcast: return call(fmt::format("bitcast<{}>", name_of(value.type.element)), value);
      case Opcode::neg: return prefix("-", phrases_[value.operands[0]]);
      case Opcode::bit_not: return prefix("~", phrases_[value.operands[0]]);
      case Opcode::add: return joined("+", Precedence::sum);
      case Opcode::sub: return joined("-", Precedence::sum);
      case Opcode::mul: return joined("*", Precedence::product);
      case Opcode::div: return joined("/", Precedence::product);
      case Opcode::rem: return joined("%", Precedence::product);
      case Opcode::bit_and: return joined("&", Precedence::bit_and);
      case Opcode::bit_or: return joined("|", Precedence::bit_or);
      case Opcode::bit_xor: return joined("^", Precedence::bit_xor);
      case Opcode::shift_left: return joined("<<", Precedence::shift);
      case Opcode::shift_right: return joined(">>", Precedence::shift);
      case Opcode::equal: return joined("==", Precedence::comparison);
      case Opcode::not_equal: return joined("!=", Precedence::comparison);
      case Opcode::less: return joined("<", Precedence::comparison);
      case Opcode::less_equal: return joined("<=", Precedence::comparison);
      default: return call(name_of(value.opcode), value);
    }
  }

  const Kernel& kernel_;
  UseCount uses_;
  std::vector<Phrase> phrases_;
  ValueId step_ = no_value;  ///< The increment that the innermost loop's header has already shown.
  std::size_t indent_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(Type type) {
  return type.lanes == 1 ? std::string(name_of(type.element)) : fmt::format("{}x{}", name_of(type.element), type.lanes);
}

std::string to_string(const Kernel& kernel) { return Printer(kernel).text(); }

}  // namespace tensorc::ir::loop
