#include "compiler/emit/cuda_pipeline.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "ir/overloaded.hpp"

namespace tensorc::compiler {
namespace {

using namespace ir::loop;
using Lines = std::vector<std::string>;

std::string shared_address(CudaPrelude& prelude) {
  return prelude.function("unsigned", "shared_address", "const void* at", "  return __cvta_generic_to_shared(at);");
}

/// The address in shared memory, without its displacement.
std::string base_of(const c::Location& at, CudaPrelude& prelude) {
  return c::call(shared_address(prelude), c::address_of(at)).text;
}

class PipelinePrinter {
 public:
  PipelinePrinter(const c::Spellings& spell, CudaPrelude& prelude) : spell_(spell), prelude_(prelude) {}

  Lines operator()(const Arrive& arrive) {
    const std::string name =
        prelude_.function("void", "arrive", "unsigned barrier",
                          R"(  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");)");
    // One thread may arrive for its whole subgroup.
    return {"__syncwarp()", masked(arrive.barrier, fmt::format("{}({})", name, address(arrive.barrier)))};
  }

  Lines operator()(const AwaitPhase& await) {
    const std::string name = prelude_.function(
        "void", "await_phase", "unsigned barrier, int parity",
        R"(  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
               :: "r"(barrier), "r"(parity) : "memory");)");
    return {fmt::format("{}({}, {})", name, address(await.barrier), spell_.value(await.parity).text)};
  }

  // compute-sanitizer counts the form without `.noinc` as an arrival too, and then reports faults that are none.
  Lines operator()(const ArriveAfterCopies& arrive) {
    const std::string name = prelude_.function(
        "void", "arrive_after_copies", "unsigned barrier",
        R"(  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(barrier) : "memory");)");
    return {fmt::format("{}({})", name, address(arrive.barrier))};
  }

  Lines operator()(const BoxCopy& copy) {
    const auto rank = static_cast<int>(copy.corner.size());
    const std::string name = prelude_.function(
        "void", fmt::format("copy_box{}", rank),
        fmt::format("unsigned to, const TensorMap& map, unsigned barrier, int bytes, {}", listed("int c{}", 0, rank)),
        fmt::format(
            R"(  asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {{{}}}], [%2];"
               :: "r"(to), "l"(&map), "r"(barrier), {} : "memory");)",
            rank, listed("%{}", 3, rank), listed(R"("r"(c{}))", 0, rank)));
    const TensorMap& map = spell_.kernel.tensor_maps[copy.map];
    Lines corner;
    for (const ValueId coordinate : copy.corner) corner.push_back(spell_.value(coordinate).text);
    return {masked(copy.barrier,
                   fmt::format("{}({}, map{}, {}, {}, {})", name, address(copy.to), copy.map, address(copy.barrier),
                               map.line * map.lines * size_of(spell_.kernel.buffers[map.buffer].element),
                               fmt::join(corner, ", ")))};
  }

  Lines operator()(const ProxyFence& /*fence*/) {
    return {R"(asm volatile("fence.proxy.async.shared::cta;" ::: "memory"))"};
  }

  // Whatever computes the registers has to come before the fence, or ptxas lets each product finish before the next.
  Lines operator()(const StartProducts& start) {
    std::set<VariableId> seen;
    std::vector<VariableId> inputs;
    for (const GroupProduct& product : start.products) {
      if (seen.insert(product.sums.front()).second && product.adds)
        inputs.insert(inputs.end(), product.sums.begin(), product.sums.end());
      const auto* words = std::get_if<std::vector<VariableId>>(&product.left);
      if (words != nullptr && seen.insert(words->front()).second)
        inputs.insert(inputs.end(), words->begin(), words->end());
    }
    Lines lines = pinned(inputs);
    lines.emplace_back(R"(asm volatile("wgmma.fence.sync.aligned;" ::: "memory"))");
    for (const GroupProduct& product : start.products) lines.push_back(call_of(product));
    lines.emplace_back(R"(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"))");
    return lines;
  }

  Lines operator()(const WaitProducts& wait) {
    Lines lines = pinned(wait.variables);
    lines.insert(lines.begin(), fmt::format(R"(asm volatile("wgmma.wait_group.sync.aligned {};" ::: "memory"))",
                                            wait.pending_batches));
    return lines;
  }

  Lines operator()(const SetRegisters& set) {
    return {fmt::format(R"(asm volatile("setmaxnreg.{}.sync.aligned.u32 {};"))", set.grows ? "inc" : "dec", set.count)};
  }

 private:
  std::string address(const Access& access) {
    const c::Location at = spell_.place(access);
    return base_of(at, prelude_) + (at.displacement != 0 ? fmt::format(" + {}", at.displacement) : "");
  }

  std::string masked(const Access& access, const std::string& statement) const {
    return access.mask == no_value ? statement : fmt::format("if ({}) {}", spell_.value(access.mask).text, statement);
  }

  std::string names_of(const std::vector<VariableId>& variables) const {
    Lines names;
    for (const VariableId variable : variables) names.push_back(spell_.variable(variable));
    return fmt::format("{}", fmt::join(names, ", "));
  }

  /// Keeps the compiler from moving what touches the variables across this place.
  Lines pinned(const std::vector<VariableId>& variables) {
    if (variables.empty()) return {};
    prelude_.function("void", "pin_one", "float& x", R"(  asm volatile("" : "+f"(x) :: "memory");)");
    prelude_.function("void", "pin_one", "unsigned& x", R"(  asm volatile("" : "+r"(x) :: "memory");)");
    return {fmt::format(
        "{}({})", prelude_.function_template("typename... Ts", "void", "pin", "Ts&... xs", "  (pin_one(xs), ...);"),
        names_of(variables))};
  }

  /// A descriptor is given as what is known only at run time, and as two constants: what to add to that for its low
  /// word, and its high word. Addresses and distances count in 16 bytes.
  void describe(const PanelOperand& operand, Lines& constants, Lines& arguments) {
    const c::Location start = spell_.place(operand.start);
    const int swizzle = 8 - std::countr_zero(static_cast<unsigned>(operand.line_bytes));
    constants.push_back(
        fmt::format("{:#x}", start.displacement / 16 + (std::int64_t{std::max(operand.panel_bytes / 16, 1)} << 16)));
    constants.push_back(fmt::format(
        "{:#x}", static_cast<unsigned>(8 * operand.line_bytes / 16) | static_cast<unsigned>(swizzle) << 30));
    arguments.push_back(base_of(start, prelude_) + " >> 4");
  }

  std::string call_of(const GroupProduct& product) {
    Lines constants;
    Lines arguments{names_of(product.sums)};
    describe(product.right, constants, arguments);
    std::visit(Overloaded{[&](const PanelOperand& left) { describe(left, constants, arguments); },
                          [&](const std::vector<VariableId>& left) { arguments.push_back(names_of(left)); }},
               product.left);
    return fmt::format("{}<{}>({})", function_for(product), fmt::join(constants, ", "), fmt::join(arguments, ", "));
  }

  std::string function_for(const GroupProduct& product) {
    const auto sums = static_cast<int>(product.sums.size());
    const std::string_view factors = name_of(spell_.kernel.buffers[product.right.start.buffer].element);
    const auto* left = std::get_if<PanelOperand>(&product.left);
    const auto flag = [](const PanelOperand& operand) { return operand.panel_bytes > 0 ? 1 : 0; };
    const auto descriptor = [](char name, int first) {
      return fmt::format("add.u32 low, %{}, %{}; mov.b64 {}, {{low, %{}}};", first, first + 1, name, first + 2);
    };
    const std::string body = fmt::format(
        R"(  asm volatile("{{ .reg .b32 low; .reg .b64 a, b; {descriptors} "
      "wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{factors}.{factors} {{{sums}}}, {left}, b, {adds}, 1, 1, {flags}; }}"
      : {outputs}
      : "r"(b), "n"(b_low), "n"(b_high), {inputs} : "memory");)",
        fmt::arg("descriptors", descriptor('b', sums) + (left ? " " + descriptor('a', sums + 3) : "")),
        fmt::arg("n", 2 * sums), fmt::arg("factors", factors), fmt::arg("sums", listed("%{}", 0, sums)),
        fmt::arg("left", left ? "a" : "{" + listed("%{}", sums + 3, 4) + "}"), fmt::arg("adds", product.adds ? 1 : 0),
        fmt::arg("flags", fmt::format("{}{}", left ? fmt::format("{}, ", flag(*left)) : "", flag(product.right))),
        fmt::arg("outputs", listed(product.adds ? R"("+f"(d{}))" : R"("=f"(d{}))", 0, sums)),
        fmt::arg("inputs", left ? R"("r"(a), "n"(a_low), "n"(a_high))" : listed(R"("r"(a{}))", 0, 4)));
    const std::string name = fmt::format("{}_{}_{}_{}{}", product.adds ? "add_product" : "product", factors, 2 * sums,
                                         !left ? 'r' : "nt"[flag(*left)], "nt"[flag(product.right)]);
    return prelude_.function_template(
        left ? "unsigned b_low, unsigned b_high, unsigned a_low, unsigned a_high" : "unsigned b_low, unsigned b_high",
        "void", name,
        fmt::format("{}, unsigned b, {}", listed("float& d{}", 0, sums),
                    left ? "unsigned a" : listed("unsigned a{}", 0, 4)),
        body);
  }

  const c::Spellings& spell_;
  CudaPrelude& prelude_;
};

}  // namespace

Lines cuda_statements(const PipelineStatement& statement, const c::Spellings& spell, CudaPrelude& prelude) {
  if (std::holds_alternative<BoxCopy>(statement)) prelude.define("struct alignas(64) TensorMap { char opaque[128]; };");
  return std::visit(PipelinePrinter(spell, prelude), statement);
}

// The source is the key under which a loaded kernel is kept, so it has to say how each map is made.
std::string tensor_map_parameters(const Kernel& kernel, const Lines& size_names) {
  std::string text;
  for (std::size_t n = 0; n < kernel.tensor_maps.size(); ++n) {
    TensorMap map = kernel.tensor_maps[n];
    Lines numbers;
    for (const ValueId* id : references_of(map).values) {
      const Value& value = kernel.values[*id];
      numbers.push_back(value.opcode == Opcode::size ? size_names[value.target]
                                                     : ir::to_string(value.constant, DType::i64));
    }
    text += fmt::format(
        ",\n    const __grid_constant__ TensorMap map{} /* boxes of {} x {} in {}; offset, extents, strides: {} */", n,
        map.lines, map.line, kernel.buffers[map.buffer].name, fmt::join(numbers, ", "));
  }
  return text;
}

std::string barrier_setup(const Kernel& kernel, CudaPrelude& prelude) {
  std::string text;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.arrivals == 0) continue;
    const std::string start = prelude.function(
        "void", "start_barrier", "unsigned barrier, int arrivals",
        R"(  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");)");
    text += fmt::format("  if (threadIdx.x < {}) {}({}({} + threadIdx.x), {});\n", buffer.size, start,
                        shared_address(prelude), buffer.name, buffer.arrivals);
  }
  return text.empty() ? text : text + "  __syncthreads();\n";
}

}  // namespace tensorc::compiler
