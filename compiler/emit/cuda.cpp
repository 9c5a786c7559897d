// The CUDA dialect of the C printer. Every expression has exactly the C++ type of its value, so overloads and
// conversions mean what they appear to.

#include "compiler/emit/cuda.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "compiler/emit/cuda_pipeline.hpp"
#include "compiler/emit/emit.hpp"
#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using namespace ir::loop;
using c::Code;

constexpr int widest_access = 16;
constexpr std::int64_t static_shared_limit = std::int64_t{48} * 1024;

/// Where each shared buffer starts, and then where the last one ends. The most aligned come first, which leaves no
/// gaps.
std::vector<std::int64_t> shared_offsets(const Kernel& kernel) {
  std::vector<std::size_t> order(kernel.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t n) { return kernel.buffers[n].alignment; });
  std::vector<std::int64_t> offsets(order.size() + 1);
  for (const std::size_t n : order) {
    const Buffer& buffer = kernel.buffers[n];
    if (buffer.space != Buffer::Space::shared) continue;
    offsets[n] = ir::round_up(offsets.back(), buffer.alignment);
    offsets.back() = offsets[n] + ir::round_up(buffer.size * size_of(buffer.element), widest_access);
  }
  return offsets;
}

/// Whether the access needs one of the prelude's single instructions.
bool is_wide_and_global(const c::Location& location) {
  return location.buffer.space == Buffer::Space::argument && location.type.lanes > 1 &&
         location.type.lanes * size_of(location.type.element) >= 8;
}

std::string displaced(std::string_view function, const c::Location& location) {
  return fmt::format("{}<{}>", function, location.displacement);
}

class CudaDialect final : public c::PointerDialect {
 public:
  explicit CudaDialect(const Target& target) : prelude_(cuda_capability(target)) {}

  int pack_bytes() const override { return widest_access; }

  Code constant(const ir::Number& value, DType type) override {
    const ir::Number number = ir::convert(value, type);
    if (type == DType::boolean) return {std::get<bool>(number) ? "true" : "false"};
    if (ir::is_float(type)) return float_constant(std::get<double>(number), type);
    if (c::is_promoted(type)) return c::call(prelude_.type(type), Code{ir::to_string(number, type)});
    return c::integer_literal(number, type, "ll");
  }

  Code operation(const c::Operation& operation) override {
    const auto& [opcode, type, operand_type, operands, may_overflow] = operation;
    if (opcode == Opcode::cast) return cast(operands[0], operand_type, type);
    if (opcode == Opcode::bitcast) return c::call(prelude_.bit_cast({type}), operands);
    if (c::needs_wrapping(operation)) return c::call(prelude_.wrapping(opcode, type), operands);
    const std::optional<Code> with_operator = c::apply_operator(opcode, operand_type, operands);
    if (with_operator && (opcode == Opcode::select || type == DType::boolean)) return *with_operator;
    const Code code = with_operator ? *with_operator : function_call(operation);
    return c::is_promoted(type) ? c::call(prelude_.type(type), code) : code;
  }

  Code coordinate(Opcode opcode) override { return {opcode == Opcode::block ? "blockIdx.x" : "threadIdx.x"}; }

  Code pack(Type type, const std::vector<Code>& lanes) override {
    return {fmt::format("{}{{{}}}", prelude_.type(type), c::comma_separated(lanes))};
  }

  Code narrow(Type to, const Code& pack) override { return c::call(prelude_.narrow(to), pack); }

  Code reinterpret(Type to, const Code& words) override { return c::call(prelude_.bit_cast(to), words); }

  Code lane(const Code& pack, int n) override { return {fmt::format("{}.at[{}]", pack.text, n)}; }

  Code load(const c::Location& from) override {
    if (is_wide_and_global(from))
      return masked_call(prelude_.load(from.type, !from.buffer.written, from.prefetches), {}, from);
    return PointerDialect::load(from);
  }

  std::string store(const c::Location& to, const Code& value, bool streaming) override {
    if (is_wide_and_global(to)) return masked_call(prelude_.store(to.type, streaming), value, to).text;
    return PointerDialect::store(to, value, streaming);
  }

  std::string update_atomically(const c::Location& to, Opcode combiner, const Code& value) override {
    const Code update =
        c::call(combiner == Opcode::add ? "atomicAdd" : "atomicMax", std::array{c::address_of(to), value});
    return to.mask ? fmt::format("if ({}) {}", to.mask->text, update.text) : update.text;
  }

  std::string barrier(bool /*orders_arguments*/) override { return "__syncthreads()"; }

  Code load_matrices(const c::Location& row, int count, bool transposed) override {
    return c::call(displaced(prelude_.load_matrices(count, transposed), row), c::address_of(row));
  }

  std::string copy_async(const c::Location& to, const c::Location& from) override {
    std::vector<Code> arguments{c::address_of(to), c::address_of(from)};
    if (from.mask) arguments.push_back(*from.mask);
    const int bytes = to.type.lanes * size_of(to.type.element);
    const Code copy =
        c::call(displaced(prelude_.copy_async(bytes, from.mask.has_value(), from.prefetches), to), arguments);
    return to.mask ? fmt::format("if ({}) {}", to.mask->text, copy.text) : copy.text;
  }

  std::string commit_copies() override { return R"(asm volatile("cp.async.commit_group;" ::: "memory"))"; }

  std::string wait_copies(int pending_groups) override {
    return fmt::format(R"(asm volatile("cp.async.wait_group {};" ::: "memory"))", pending_groups);
  }

  std::vector<std::string> pipeline(const PipelineStatement& statement, const c::Spellings& spell) override {
    return cuda_statements(statement, spell, prelude_);
  }

  std::string finish(const Kernel& kernel, std::string_view name, const std::vector<std::string>& size_names,
                     std::string_view body) override {
    // A kernel can move registers between its threads only if it knows how many it starts with.
    const std::string setup = barrier_setup(kernel, prelude_);
    const std::string function =
        fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}) {}({}{}) {{\n{}{}{}}}\n", kernel.threads,
                    setup.empty() ? "" : ", 1", name, parameters(kernel, size_names),
                    tensor_map_parameters(kernel, size_names), arrays(kernel), setup, body);
    return prelude_.text() + function;
  }

 private:
  std::string type_name(Type type) override { return prelude_.type(type); }
  std::string_view qualifier_of(Buffer::Space /*space*/) const override { return ""; }
  Code zero_pack(Type type) override { return pack(type, {}); }

  std::string parameter_for(const Buffer& buffer) override {
    // A compiler may move accesses through a restricted pointer across a barrier.
    return fmt::format("{}{}* {}{}", buffer.written ? "" : "const ", prelude_.type(buffer.element),
                       buffer.is_scratch() ? "" : "__restrict__ ", buffer.name);
  }

  Code float_constant(double value, DType type) {
    if (const std::optional<Code> literal = c::float_literal(value, type)) return *literal;
    if (std::isinf(value) && !ir::is_half(type)) {
      return value > 0 ? Code{prelude_.infinity(type)} : c::prefix("-", {prelude_.infinity(type)});
    }
    std::uint64_t bits = 0;  // Hosts of CUDA are little-endian, so a narrower float fills the low bits.
    ir::write_element(type, &bits, value);
    const std::string make = ir::is_half(type) ? prelude_.type(type) : prelude_.bit_cast({type});
    if (bits == 0) return c::call(make, Code{"0"});
    return {fmt::format("{}({:#x}{} /* {} */)", make, bits, type == DType::f64 ? "ull" : "u", value)};
  }

  Code cast(const Code& value, DType from, DType to) {
    if (from == to) return value;
    if (ir::is_half(from)) return cast(c::call(prelude_.widen(from), value), DType::f32, to);
    if (ir::is_half(to)) return c::call(prelude_.narrow(to), cast(value, from, DType::f32));
    if (ir::is_float(from) && ir::is_integer(to)) return c::call(prelude_.saturate(from, to), value);
    return c::call(prelude_.type(to), value);
  }

  Code function_call(const c::Operation& operation) {
    if (operation.opcode == Opcode::exchange) {
      return {fmt::format("__shfl_sync(0xffffffff, {})", c::comma_separated(operation.operands))};
    }
    return c::call(function_name(operation.opcode, operation.type), operation.operands);
  }

  std::string function_name(Opcode opcode, DType type) {
    const std::string suffix = type == DType::f32 ? "f" : "";
    switch (opcode) {
      case Opcode::min:
      case Opcode::max: return ir::is_float(type) ? prelude_.extremum(opcode, type) : std::string(name_of(opcode));
      case Opcode::matrix_f16: return prelude_.matrix_mul_add(DType::f16);
      case Opcode::matrix_bf16: return prelude_.matrix_mul_add(DType::bf16);
      case Opcode::matrix_f64: return prelude_.matrix_mul_add(DType::f64);
      case Opcode::exp2_approximate:
      case Opcode::reciprocal_approximate:
      case Opcode::tanh_approximate:
      case Opcode::div_approximate: return prelude_.approximation(opcode);
      case Opcode::mul_high: return type == DType::u64 ? "__umul64hi" : "__umulhi";
      case Opcode::abs: return "fabs" + suffix;
      case Opcode::rem: return "fmod" + suffix;
      case Opcode::mul_add: return "fma" + suffix;
      default: return std::string(name_of(opcode)) + suffix;  // The others are named after C's functions.
    }
  }

  static Code masked_call(std::string_view function, const std::optional<Code>& value, const c::Location& location) {
    std::vector<Code> arguments{c::address_of(location)};
    if (value) arguments.push_back(*value);
    if (location.mask) arguments.push_back(*location.mask);
    return c::call(function, arguments);
  }

  /// Declares the shared and local buffers.
  std::string arrays(const Kernel& kernel) {
    const bool dynamic = dynamic_shared_bytes(kernel) > 0;
    int alignment = widest_access;
    for (const Buffer& buffer : kernel.buffers) alignment = std::max(alignment, buffer.alignment);
    std::string text =
        dynamic ? fmt::format("  extern __shared__ __align__({}) char dynamic_shared[];\n", alignment) : "";
    const std::vector<std::int64_t> offsets = shared_offsets(kernel);
    for (std::size_t n = 0; n < kernel.buffers.size(); ++n) {
      const Buffer& buffer = kernel.buffers[n];
      if (buffer.space == Buffer::Space::argument) continue;
      const bool shared = buffer.space == Buffer::Space::shared;
      const std::string type = prelude_.type(buffer.element);
      if (shared && dynamic) {
        text += fmt::format("  {0}* const {1} = ({0}*)(dynamic_shared + {2});\n", type, buffer.name, offsets[n]);
      } else {
        text += fmt::format("  {}__align__({}) {} {}[{}];\n", shared ? "__shared__ " : "", buffer.alignment, type,
                            buffer.name, buffer.size);
      }
    }
    return text;
  }

  CudaPrelude prelude_;
};

}  // namespace

int cuda_capability(const Target& target) {
  const std::string_view prefix = "sm_";
  const std::string& name = target.architecture;
  int capability = 0;
  if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), capability);
  if (capability <= 0) fail("'{}' is not a CUDA architecture such as sm_90", name);
  return capability;
}

std::int64_t dynamic_shared_bytes(const Kernel& kernel) {
  const std::int64_t bytes = shared_offsets(kernel).back();
  return bytes > static_shared_limit ? bytes : 0;
}

std::string emit_cuda(const Kernel& kernel, const Target& target, std::string_view name) {
  CudaDialect dialect(target);
  return c::print_kernel(kernel, name, dialect);
}

}  // namespace tensorc::compiler
