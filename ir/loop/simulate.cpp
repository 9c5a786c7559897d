#include "ir/loop/simulate.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "ir/fail.hpp"
#include "ir/loop/lanes.hpp"
#include "ir/loop/simulated_pipeline.hpp"
#include "ir/overloaded.hpp"

namespace tensorc::ir::loop {
namespace {

/// Statements are flattened to instructions, so that a thread's whole state is its registers and one position.
struct Instruction {
  enum class Kind : std::uint8_t {
    define,
    assign,
    store,
    copy,
    commit_copies,
    wait_copies,
    enter_loop,
    repeat_loop,
    branch,
    jump,
    exchange,
    pipeline,
    barrier,
    stop
  };

  Kind kind;
  const Statement* statement = nullptr;
  std::size_t target = 0;             ///< Where it may jump.
  LaneFunction arithmetic = nullptr;  ///< On the operands, or on a loop's counter.

  template <typename Node>
  const Node& as() const {
    return std::get<Node>(statement->node);
  }
};

using Kind = Instruction::Kind;

void flatten(const Kernel& kernel, const Statements& statements, std::vector<Instruction>& code) {
  for (const Statement& statement : statements) {
    const auto emit = [&](Kind kind, LaneFunction arithmetic = nullptr) {
      code.push_back({kind, &statement, 0, arithmetic});
      return code.size() - 1;
    };
    const auto arithmetic_on = [&](ValueId id) { return arithmetic_of(kernel.values[id].type.element); };
    std::visit(Overloaded{
                   [&](const Define& define) {
                     const Value& value = kernel.values[define.value];
                     emit(is_collective(value.opcode) ? Kind::exchange : Kind::define,
                          value.opcode >= Opcode::neg ? arithmetic_on(value.operands[0]) : nullptr);
                   },
                   [&](const Assign&) { emit(Kind::assign); },
                   [&](const Store&) { emit(Kind::store); },
                   [&](const AsyncCopy&) { emit(Kind::copy); },
                   [&](const CommitCopies&) { emit(Kind::commit_copies); },
                   [&](const WaitCopies&) { emit(Kind::wait_copies); },
                   [&](const Barrier&) { emit(Kind::barrier); },
                   [&](const PipelineStatement&) { emit(Kind::pipeline); },
                   [&](const Loop& loop) {
                     const std::size_t enter = emit(Kind::enter_loop, arithmetic_on(loop.counter));
                     flatten(kernel, loop.body, code);
                     emit(Kind::repeat_loop, arithmetic_on(loop.counter));
                     code.back().target = enter + 1;
                     code[enter].target = code.size();
                   },
                   [&](const If& branch) {
                     const std::size_t test = emit(Kind::branch);
                     flatten(kernel, branch.then, code);
                     const std::size_t skip = emit(Kind::jump);
                     code[test].target = code.size();
                     flatten(kernel, branch.otherwise, code);
                     code[skip].target = code.size();
                   },
               },
               statement.node);
  }
}

Lane lane_of(const Number& number, DType element) {
  Lane lane = 0;
  write_element(element, &lane, number);
  return lane;
}

class Simulator {
 public:
  Simulator(const Kernel& kernel, SimulatedMemory& memory, std::span<const std::int64_t> sizes)
      : kernel_(kernel), memory_(memory), threads_(kernel.threads) {
    flatten(kernel, kernel.body, code_);
    code_.push_back({Kind::stop});

    std::vector<Lane> registers;
    for (const Value& value : kernel.values) {
      value_slots_.push_back(registers.size());
      registers.insert(registers.end(), value.type.lanes, initial_lane(value, sizes));
    }
    for (const Type& variable : kernel.variables) {
      variable_slots_.push_back(registers.size());
      registers.resize(registers.size() + variable.lanes);
    }
    for (int number = 0; number < kernel.threads; ++number) threads_[number] = {number, 0, registers};
  }

  void run_block(std::int32_t block) {
    block_ = block;
    memory_.start_block();
    for (Thread& thread : threads_) {
      thread.position = 0;
      thread.copies.clear();
    }
    pipelines_.clear();
    for (int first = 0; first < kernel_.threads; first += subgroup_size) {
      pipelines_.emplace_back(
          kernel_, memory_, first / subgroup_size,
          SimulatedPipeline::Registers{
              [this, first](int member, ValueId id) { return integer(threads_[first + member], id); },
              [this, first](int member, VariableId id) { return variable(threads_[first + member], id); }});
    }
    while (true) {
      run_subgroups();
      if (meeting_of(threads_).kind == Kind::stop) return;
      memory_.pass_barrier();
      for (Thread& thread : threads_) ++thread.position;
    }
  }

 private:
  struct CopyInFlight {
    BufferId buffer;
    std::int64_t offset;
    int elements;
    std::int64_t group;
  };

  struct Thread {
    int number = 0;
    std::size_t position = 0;
    std::vector<Lane> registers;
    std::vector<CopyInFlight> copies{};
    std::int64_t committed_groups = 0;
  };

  /// Constants and sizes are the same throughout a launch, so they are set only once.
  static Lane initial_lane(const Value& value, std::span<const std::int64_t> sizes) {
    if (value.opcode == Opcode::constant) return lane_of(value.constant, value.type.element);
    return value.opcode == Opcode::size ? lane_of(sizes[value.target], value.type.element) : 0;
  }

  Lane* lanes(Thread& thread, ValueId id) const { return thread.registers.data() + value_slots_[id]; }
  Lane* variable(Thread& thread, VariableId id) const { return thread.registers.data() + variable_slots_[id]; }
  Type type_of(ValueId id) const { return kernel_.values[id].type; }

  SimulatedPipeline& pipeline_of(const Thread& thread) { return pipelines_[thread.number / subgroup_size]; }

  /// A lane of a bool, an i32 or an i64.
  std::int64_t integer(Thread& thread, ValueId id, int lane = 0) const {
    const Type type = type_of(id);
    const Lane given = lanes(thread, id)[type.lanes > 1 ? lane : 0];
    if (type.element == DType::boolean) return from_lane<bool>(given) ? 1 : 0;
    return type.element == DType::i32 ? from_lane<std::int32_t>(given) : from_lane<std::int64_t>(given);
  }

  /// The instruction at which these threads all wait.
  const Instruction& meeting_of(std::span<const Thread> threads) const {
    for (const Thread& thread : threads) {
      if (thread.position != threads[0].position) {
        bug("threads {} and {} do not reach the same barrier or exchange", threads[0].number, thread.number);
      }
    }
    return code_[threads[0].position];
  }

  /// Runs all subgroups to the next barrier of the block, or to their end.
  void run_subgroups() {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (std::size_t first = 0; first < threads_.size(); first += subgroup_size) {
        has_moved |= run_subgroup(
            std::span(threads_).subspan(first, std::min<std::size_t>(subgroup_size, threads_.size() - first)));
      }
    }
    for (const Thread& thread : threads_) {
      if (code_[thread.position].kind == Kind::pipeline)
        bug("thread {} waits for a phase that never ends, or for registers", thread.number);
    }
  }

  /// Runs a subgroup until it must wait for others. Returns whether it has taken a statement of a pipeline.
  bool run_subgroup(std::span<Thread> subgroup) {
    for (bool has_moved = false;;) {
      for (Thread& thread : subgroup) run_thread(thread);
      const Instruction& meeting = meeting_of(subgroup);
      if (meeting.kind == Kind::pipeline && pipeline_of(subgroup.front()).take(meeting.as<PipelineStatement>())) {
        for (Thread& thread : subgroup) ++thread.position;
        has_moved = true;
        continue;
      }
      if (meeting.kind != Kind::exchange) return has_moved;
      const ValueId id = meeting.as<Define>().value;
      const Value& value = kernel_.values[id];
      for (Thread& thread : subgroup) {
        if (is_matrix(value.opcode)) multiply(subgroup, thread, id);
        if (is_matrix_load(value.opcode)) load_matrices(subgroup, thread, id);
        if (value.opcode == Opcode::exchange) exchange(subgroup, thread, id);
        ++thread.position;
      }
    }
  }

  void exchange(std::span<Thread> subgroup, Thread& thread, ValueId id) const {
    const Value& value = kernel_.values[id];
    const auto source = from_lane<std::int32_t>(*lanes(thread, value.operands[1]));
    if (source < 0 || source >= std::ssize(subgroup)) bug("v{} exchanges with thread {} of a subgroup", id, source);
    std::copy_n(lanes(subgroup[source], value.operands[0]), value.type.lanes, lanes(thread, id));
  }

  void multiply(std::span<Thread> subgroup, Thread& thread, ValueId id) const {
    const Value& value = kernel_.values[id];
    const bool is_f64 = value.opcode == Opcode::matrix_f64;
    const DType factors = is_f64 ? DType::f64 : value.opcode == Opcode::matrix_f16 ? DType::f16 : DType::bf16;
    const int steps = is_f64 ? 1 : 2;
    const auto element = [&](int operand, int group, int lane, int k) {
      const Lane bits = lanes(subgroup[4 * group + k / steps % 4], value.operands[operand])[lane] >> (16 * (k % steps));
      return std::get<double>(read_element(factors, &bits));
    };
    const int number = thread.number % subgroup_size;
    for (int lane = 0; lane < 4; ++lane) {
      double sum = std::get<double>(read_element(value.type.element, lanes(thread, value.operands[2]) + lane));
      for (int k = 0; k < 8 * steps; ++k) {
        const int word = k / steps / 4;
        sum += element(0, number / 4, 2 * word + lane / 2, k) * element(1, number % 4 * 2 + lane % 2, word, k);
      }
      lanes(thread, id)[lane] = lane_of(sum, value.type.element);
    }
  }

  void load_matrices(std::span<Thread> subgroup, Thread& thread, ValueId id) {
    const Value& value = kernel_.values[id];
    const int number = thread.number % subgroup_size;
    for (int matrix = 0; matrix < value.type.lanes; ++matrix) {
      std::array<std::uint16_t, 2> pair{};
      for (int half = 0; half < 2; ++half) {
        int row = number / 4;
        int column = number % 4 * 2 + half;
        if (value.opcode == Opcode::load_matrices_transposed) std::swap(row, column);
        const std::int64_t start = offset_of(subgroup[matrix_side * matrix + row], value.access);
        memory_.check_alignment(value.access.buffer, start, matrix_side * sizeof pair[0]);
        std::memcpy(&pair[half], memory_.touch(value.access.buffer, start + column, thread.number, false),
                    sizeof pair[0]);
      }
      lanes(thread, id)[matrix] = to_lane(pair);
    }
  }

  /// Runs a thread until it must wait for others.
  void run_thread(Thread& thread) {
    while (true) {
      const Instruction& instruction = code_[thread.position];
      bool jumps = false;
      switch (instruction.kind) {
        case Kind::define: define(thread, instruction.as<Define>().value, instruction.arithmetic); break;
        case Kind::assign: {
          const auto& assign = instruction.as<Assign>();
          pipeline_of(thread).check_free(assign.variable);
          std::copy_n(lanes(thread, assign.value), type_of(assign.value).lanes, variable(thread, assign.variable));
          break;
        }
        case Kind::store: store(thread, instruction.as<Store>()); break;
        case Kind::copy: start_copy(thread, instruction.as<AsyncCopy>()); break;
        case Kind::commit_copies: ++thread.committed_groups; break;
        case Kind::wait_copies: finish_copies(thread, instruction.as<WaitCopies>()); break;
        case Kind::enter_loop: jumps = !count(thread, instruction); break;
        case Kind::repeat_loop: jumps = count(thread, instruction); break;
        case Kind::branch: jumps = !from_lane<bool>(*lanes(thread, instruction.as<If>().condition)); break;
        case Kind::jump: jumps = true; break;
        case Kind::exchange:
        case Kind::pipeline:
        case Kind::barrier:
        case Kind::stop: return;
      }
      thread.position = jumps ? instruction.target : thread.position + 1;
    }
  }

  /// Sets a loop's counter, and returns whether the body is to run.
  bool count(Thread& thread, const Instruction& instruction) const {
    const auto& loop = instruction.as<Loop>();
    const auto less = [&](Lane a, Lane b) { return from_lane<bool>(instruction.arithmetic(Opcode::less, a, b, 0)); };
    const bool repeats = instruction.kind == Kind::repeat_loop;
    const Lane next = *lanes(thread, repeats ? loop.next : loop.begin);
    Lane& counter = *lanes(thread, loop.counter);
    if (repeats && !less(counter, next)) bug("the loop over v{} does not advance", loop.counter);
    counter = next;
    return less(counter, *lanes(thread, loop.end));
  }

  void define(Thread& thread, ValueId id, LaneFunction arithmetic) {
    const Value& value = kernel_.values[id];
    Lane* const result = lanes(thread, id);
    const auto operand = [&](std::size_t n) {
      return lanes(thread, value.operands[std::min(n, value.operands.size() - 1)]);
    };
    const auto fill = [&](const auto& lane_at) {
      for (int lane = 0; lane < value.type.lanes; ++lane) result[lane] = lane_at(lane);
    };
    switch (value.opcode) {
      case Opcode::constant:
      case Opcode::size: break;
      case Opcode::block: *result = to_lane(block_); break;
      case Opcode::thread: *result = to_lane<std::int32_t>(thread.number); break;
      case Opcode::read:
        pipeline_of(thread).check_free(value.target);
        std::copy_n(variable(thread, value.target), value.type.lanes, result);
        break;
      case Opcode::load: transfer(thread, value.access, id, false); break;
      case Opcode::shuffle: {
        const int width = type_of(value.operands[0]).lanes;
        fill([&](int lane) { return operand(value.picks[lane] / width)[value.picks[lane] % width]; });
        break;
      }
      case Opcode::any:
        *result = to_lane(std::any_of(operand(0), operand(0) + type_of(value.operands[0]).lanes, from_lane<bool>));
        break;
      case Opcode::dot_bf16:
        fill([&](int lane) { return dot_of_pairs(operand(0)[lane], operand(1)[lane], operand(2)[lane]); });
        break;
      case Opcode::cast: {
        const DType from = type_of(value.operands[0]).element;
        fill([&](int lane) { return lane_of(read_element(from, operand(0) + lane), value.type.element); });
        break;
      }
      case Opcode::bitcast: {
        const int width = type_of(value.operands[0]).lanes;
        fill([&](int lane) -> Lane {
          if (width > value.type.lanes) return operand(0)[2 * lane] | operand(0)[2 * lane + 1] << 16;
          return width == value.type.lanes ? operand(0)[lane] : operand(0)[lane / 2] >> (lane % 2 * 16) & 0xffff;
        });
        break;
      }
      case Opcode::select:
        fill([&](int lane) { return operand(from_lane<bool>(operand(0)[lane]) ? 1 : 2)[lane]; });
        break;
      default:
        fill([&, a = operand(0), b = operand(1), c = operand(2)](int lane) {
          return arithmetic(value.opcode, a[lane], b[lane], c[lane]);
        });
    }
  }

  bool is_enabled(Thread& thread, const Access& access, int lane = 0) const {
    return access.mask == no_value || integer(thread, access.mask, lane) != 0;
  }

  std::int64_t offset_of(Thread& thread, const Access& access, int lane = 0) const {
    return integer(thread, access.offset, lane);
  }

  void start_copy(Thread& thread, const AsyncCopy& copy) {
    if (!is_enabled(thread, copy.to)) return;
    const bool reads = is_enabled(thread, copy.from);
    const int bytes = size_of(kernel_.buffers[copy.to.buffer].element);
    const std::int64_t to = offset_of(thread, copy.to);
    const std::int64_t from = offset_of(thread, copy.from);
    memory_.check_alignment(copy.to.buffer, to, copy.elements * bytes);
    if (reads) memory_.check_alignment(copy.from.buffer, from, copy.elements * bytes);
    for (int n = 0; n < copy.elements; ++n) {
      Lane data = 0;
      if (reads) std::memcpy(&data, memory_.touch(copy.from.buffer, from + n, thread.number, false), bytes);
      std::memcpy(memory_.start_copy(copy.to.buffer, to + n, thread.number), &data, bytes);
    }
    thread.copies.push_back({copy.to.buffer, to, copy.elements, thread.committed_groups});
  }

  void finish_copies(Thread& thread, const WaitCopies& wait) {
    const auto pending = std::ranges::lower_bound(thread.copies, thread.committed_groups - wait.pending_groups, {},
                                                  &CopyInFlight::group);
    for (const CopyInFlight& copy : std::span(thread.copies.begin(), pending)) {
      for (int n = 0; n < copy.elements; ++n) memory_.finish_copy(copy.buffer, copy.offset + n);
    }
    thread.copies.erase(thread.copies.begin(), pending);
  }

  /// Loads or stores the value `id`.
  void store(Thread& thread, const Store& store) {
    if (!store.atomic) return transfer(thread, store.access, store.value, true);
    if (!is_enabled(thread, store.access, 0)) return;
    const std::int64_t offset = offset_of(thread, store.access, 0);
    const int bytes = size_of(type_of(store.value).element);
    const Lane given = lanes(thread, store.value)[0];
    Lane held = 0;
    std::memcpy(&held, memory_.touch(store.access.buffer, offset, thread.number, false), bytes);
    held = store.atomic == Opcode::add ? held + given : std::max(held, given);
    std::memcpy(memory_.touch(store.access.buffer, offset, thread.number, true), &held, bytes);
  }

  void transfer(Thread& thread, const Access& access, ValueId id, bool is_write) {
    const Type type = type_of(id);
    const bool is_scattered = type_of(access.offset).lanes > 1;
    const int bytes = size_of(type.element);
    for (int lane = 0; lane < type.lanes; ++lane) {
      Lane& data = lanes(thread, id)[lane];
      if (!is_write) data = 0;
      if (!is_enabled(thread, access, lane)) continue;

      const std::int64_t offset = offset_of(thread, access, lane);
      std::byte* const address =
          memory_.touch(access.buffer, is_scattered ? offset : offset + lane, thread.number, is_write);
      memory_.check_alignment(access.buffer, offset, access.alignment);
      if (is_write) {
        std::memcpy(address, &data, bytes);
      } else {
        std::memcpy(&data, address, bytes);
      }
    }
  }

  const Kernel& kernel_;
  SimulatedMemory& memory_;
  std::vector<Instruction> code_;
  std::vector<std::size_t> value_slots_;  ///< Where each starts among a thread's registers.
  std::vector<std::size_t> variable_slots_;
  std::vector<Thread> threads_;
  std::vector<SimulatedPipeline> pipelines_;  ///< One for each subgroup.
  std::int32_t block_ = 0;
};

}  // namespace

void simulate(const Kernel& kernel, std::span<const SimulatedArgument> arguments, std::span<const std::int64_t> sizes,
              std::int64_t blocks, const AccessObserver& observer) {
  if (sizes.size() != kernel.sizes.size()) bug("a kernel of {} sizes is given {}", kernel.sizes.size(), sizes.size());
  for (std::size_t n = 0; n < sizes.size(); ++n) {
    if (convert(sizes[n], kernel.sizes[n]) != Number(sizes[n]))
      bug("size {} is {}, which its type cannot hold", n, sizes[n]);
  }
  SimulatedMemory memory(kernel, arguments, observer);
  Simulator simulator(kernel, memory, sizes);
  // Last block first, so that a kernel that counts on the natural order goes wrong.
  for (std::int64_t block = blocks - 1; block >= 0; --block) simulator.run_block(static_cast<std::int32_t>(block));
}

}  // namespace tensorc::ir::loop
