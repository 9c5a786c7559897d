#include "compiler/emit/c_printer.hpp"

#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "compiler/emit/c_lanes.hpp"
#include "compiler/emit/c_usage.hpp"
#include "ir/fail.hpp"

namespace tensorc::compiler::c {
namespace {

using namespace ir::loop;

/// A longer expression gets a name and a line of its own.
constexpr std::size_t longest_inlined = 48;
/// Unrolling this many statements takes long and gains nothing, unless it makes the loop go away.
constexpr std::size_t long_body = 32;

[[noreturn]] void lacks(std::string_view feature) { bug("the target's language has no {}", feature); }

/// Hands out identifiers, each once.
class Names {
 public:
  /// `wanted` itself, if it is free.
  std::string claim(const std::string& wanted) { return taken_.insert(wanted).second ? wanted : numbered(wanted); }

  std::string numbered(const std::string& stem) {
    std::string name;
    do {
      name = stem + std::to_string(counts_[stem]++);
    } while (!taken_.insert(name).second);
    return name;
  }

 private:
  std::set<std::string> taken_{"i32"};  ///< A counter of that name would hide WGSL's type.
  std::map<std::string, int> counts_;
};

class Printer {
 public:
  Printer(const Kernel& kernel, Dialect& dialect)
      : kernel_(split_lanes(kernel, dialect.pack_bytes())),
        usage_(analyze_usage(kernel_)),
        dialect_(dialect),
        code_(kernel_.values.size()),
        variables_(kernel_.variables.size()) {}

  std::string run(std::string_view name) && {
    for (Buffer& buffer : kernel_.buffers) buffer.name = names_.claim(buffer.name);
    while (sizes_.size() < kernel_.sizes.size()) sizes_.push_back(names_.numbered("n"));
    name_up_front();
    print(kernel_.body);
    return dialect_.finish(kernel_, name, sizes_, text_);
  }

 private:
  /// Gives their code to the values that hold throughout the kernel, which a loop's head may use before they are
  /// defined in its body.
  void name_up_front() {
    std::map<Opcode, Code> coordinates;
    for (std::size_t id = 0; id < kernel_.values.size(); ++id) {
      const Value& value = kernel_.values[id];
      if (!usage_.values[id].live) continue;
      if (value.opcode == Opcode::constant) code_[id] = dialect_.constant(value.constant, value.type.element);
      if (value.opcode == Opcode::size) code_[id] = {sizes_[value.target]};
      if (value.opcode == Opcode::block || value.opcode == Opcode::thread) {
        Code& code = coordinates[value.opcode];
        if (code.text.empty()) {
          code = bind(value.type, names_.claim(std::string(name_of(value.opcode))), dialect_.coordinate(value.opcode));
        }
        code_[id] = code;
      }
    }
  }

  void print(const Statements& statements) {
    for (const Statement& statement : statements) std::visit([this](const auto& node) { print(node); }, statement.node);
  }

  void print(const Define& define) {
    const ValueUsage& usage = usage_.values[define.value];
    Code& code = code_[define.value];
    if (!usage.live || !code.text.empty()) return;
    const Value& value = kernel_.values[define.value];
    code = expression(value, usage);
    const bool fits = code.text.size() <= longest_inlined || value.opcode == Opcode::shuffle;
    if (!usage.inlinable || !fits) code = bind(value.type, names_.numbered("v"), code);
  }

  void print(const Assign& assign) {
    if (!usage_.live_variables[assign.variable]) return;
    std::string& name = variables_[assign.variable];
    if (assign.declares) {
      name = names_.numbered("r");
      line("{};", dialect_.declare_variable(kernel_.variables[assign.variable], name, code_[assign.value]));
    } else {
      line("{} = {};", name, code_[assign.value].text);
    }
  }

  void print(const Store& store) {
    const Location to = location(store.access, kernel_.values[store.value].type);
    const Code& value = code_[store.value];
    line("{};", store.atomic ? dialect_.update_atomically(to, *store.atomic, value)
                             : dialect_.store(to, value, store.streaming));
  }

  bool is_unrolled_enough(const Loop& loop) const {
    const auto is_constant = [&](ValueId id) { return kernel_.values[id].opcode == Opcode::constant; };
    const Value& end = kernel_.values[loop.end];
    const bool has_fixed_count = is_constant(end.opcode == Opcode::select ? end.operands[1] : loop.end);
    return !has_fixed_count && loop.body.size() >= long_body;
  }

  void print(const Loop& loop) {
    const std::string counter = names_.numbered("i");
    const ValueId step = usage_.values[loop.counter].step;
    code_[loop.counter] = {counter};
    if (is_unrolled_enough(loop) && !dialect_.no_unrolling().empty()) line("{}", dialect_.no_unrolling());
    line("for ({}; {};{}) {{", dialect_.declare_variable(kernel_.values[loop.counter].type, counter, code_[loop.begin]),
         infix({counter}, "<", Binding::comparison, code_[loop.end]).text,
         step == no_value ? "" : fmt::format(" {} += {}", counter, code_[step].text));
    ++depth_;
    print(loop.body);
    if (step == no_value) line("{} = {};", counter, code_[loop.next].text);
    --depth_;
    line("}}");
  }

  void print(const If& branch) {
    line("if ({}) {{", code_[branch.condition].text);
    print_indented(branch.then);
    if (!branch.otherwise.empty()) {
      line("}} else {{");
      print_indented(branch.otherwise);
    }
    line("}}");
  }

  void print(const Barrier& /*barrier*/) {
    line("{};", dialect_.barrier(std::ranges::any_of(kernel_.buffers, &Buffer::is_scratch)));
  }

  void print(const AsyncCopy& copy) {
    const Type type{kernel_.buffers[copy.to.buffer].element, copy.elements};
    line("{};", dialect_.copy_async(displaced_location(copy.to, type), location(copy.from, type)));
  }

  void print(const CommitCopies& /*commit*/) { line("{};", dialect_.commit_copies()); }
  void print(const WaitCopies& wait) { line("{};", dialect_.wait_copies(wait.pending_groups)); }

  void print(const PipelineStatement& statement) {
    const Spellings spell{
        kernel_, [&](ValueId id) { return code_[id]; }, [&](VariableId id) { return variables_[id]; },
        [&](const Access& access) { return displaced_location(access, {kernel_.buffers[access.buffer].element}); }};
    for (const std::string& text : dialect_.pipeline(statement, spell)) line("{};", text);
  }

  void print_indented(const Statements& statements) {
    ++depth_;
    print(statements);
    --depth_;
  }

  Code expression(const Value& value, const ValueUsage& usage) {
    std::vector<Code> operands;
    for (const ValueId operand : value.operands) operands.push_back(code_[operand]);
    switch (value.opcode) {
      case Opcode::read: return {variables_[value.target]};
      case Opcode::load: return dialect_.load(location(value.access, value.type));
      case Opcode::load_matrices:
      case Opcode::load_matrices_transposed:
        return dialect_.load_matrices(
            displaced_location(value.access, {kernel_.buffers[value.access.buffer].element, matrix_side}),
            value.type.lanes, value.opcode == Opcode::load_matrices_transposed);
      case Opcode::shuffle:
        return value.type.lanes == 1 ? dialect_.lane(operands[0], value.picks[0]) : pack(value.type, operands);
      default:
        if (value.type.lanes > 1 && value.opcode == Opcode::cast) return dialect_.narrow(value.type, operands[0]);
        if (value.type.lanes > 1 && value.opcode == Opcode::bitcast)
          return dialect_.reinterpret(value.type, operands[0]);
        return dialect_.operation({.opcode = value.opcode,
                                   .type = value.type.element,
                                   .operand_type = kernel_.values[value.operands[0]].type.element,
                                   .operands = std::move(operands),
                                   .may_overflow = usage.is_data});
    }
  }

  Code pack(Type type, std::vector<Code> lanes) {
    if (comma_separated(lanes).size() > 2 * longest_inlined) {
      for (Code& lane : lanes) {
        if (lane.text.find(' ') != std::string::npos) lane = bind({type.element}, names_.numbered("v"), lane);
      }
    }
    return dialect_.pack(type, lanes);
  }

  Location location(const Access& access, Type type) const {
    return {kernel_.buffers[access.buffer], type, code_[access.offset],
            access.mask == no_value ? std::nullopt : std::optional(code_[access.mask]), access.prefetch != 0};
  }

  Location displaced_location(const Access& whole, Type type) const {
    const auto [access, displacement] = split_displacement(kernel_, whole);
    Location result = location(access, type);
    result.displacement = displacement * size_of(type.element);
    return result;
  }

  Code bind(Type type, std::string name, const Code& value) {
    line("{};", dialect_.declare_constant(type, name, value));
    return {std::move(name)};
  }

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)).push_back('\n');
  }

  Kernel kernel_;
  Usage usage_;
  Dialect& dialect_;
  Names names_;
  std::vector<Code> code_;  ///< What stands for each value where it is used.
  std::vector<std::string> variables_;
  std::vector<std::string> sizes_;
  std::string text_;
  std::size_t depth_ = 1;
};

}  // namespace

Code Dialect::reinterpret(Type /*to*/, const Code& /*words*/) { lacks("packs of words as halves"); }
Code Dialect::load_matrices(const Location& /*row*/, int /*count*/, bool /*transposed*/) { lacks("loads of matrices"); }
std::string Dialect::update_atomically(const Location& /*to*/, Opcode /*combiner*/, const Code& /*value*/) {
  lacks("atomic updates");
}
std::string Dialect::copy_async(const Location& /*to*/, const Location& /*from*/) { lacks("asynchronous copies"); }
std::string Dialect::commit_copies() { lacks("asynchronous copies"); }
std::string Dialect::wait_copies(int /*pending_groups*/) { lacks("asynchronous copies"); }

std::vector<std::string> Dialect::pipeline(const PipelineStatement& /*statement*/, const Spellings& /*spell*/) {
  lacks("pipelines of threads");
}

std::string print_kernel(const Kernel& kernel, std::string_view name, Dialect& dialect) {
  return Printer(kernel, dialect).run(name);
}

}  // namespace tensorc::compiler::c
