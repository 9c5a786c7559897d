#include "compiler/parse/advice.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "compiler/parse/words.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler {
namespace {

// In these lists, each entry has a bar on either side.

constexpr std::string_view modules = "|np|numpy|jnp|jax|xp|cp|cupy|torch|F|sp|scipy|math|linalg|la|LA|tc|tensorc|";

/// Ops that NumPy or PyTorch has under another name, with the same arguments.
constexpr std::string_view synonyms =
    "|arcsin=asin|arccos=acos|arctan=atan|arctan2=atan2|arcsinh=asinh|arccosh=acosh|arctanh=atanh|concatenate=concat"
    "|cat=concat|absolute=abs|fabs=abs|amax=max|amin=min|conjugate=conj|around=round|rint=round|fix=trunc|clamp=clip"
    "|permute=transpose|permute_dims=transpose|cumulative_sum=cumsum|cumulative_prod=cumprod|product=prod"
    "|identity=eye|expit=sigmoid|ln=log|";

/// What is not an op here.
constexpr std::string_view formulas =
    "|add=a + b|subtract=a - b|multiply=a * b|divide=a / b|true_divide=a / b|floor_divide=a // b|mod=a % b"
    "|remainder=a % b|power=a ** b|pow=a ** b|square=a ** 2|negative=-a|reciprocal=1 / a|dot=a @ b|mm=a @ b|bmm=a @ b"
    "|equal=a == b|not_equal=a != b|less=a < b|less_equal=a <= b|greater=a > b|greater_equal=a >= b"
    "|logical_and=a & b|logical_not=~a|logical_xor=a ^ b|bitwise_and=a & b|bitwise_xor=a ^ b|invert=~a"
    "|left_shift=a << b|right_shift=a >> b|relu=maximum(a, 0)|ravel=reshape(a, -1)|flatten=reshape(a, -1)"
    "|diag=diagonal(A) or diag_embed(v)|len=a.shape[0]|shape=a.shape|matrix_transpose=a.mT"
    "|zeros_like=zeros(a.shape, a.dtype)|ones_like=ones(a.shape, a.dtype)|newaxis=None|pi=3.141592653589793|e=exp(1)"
    "|float16=f16|bfloat16=bf16|float32=f32|float64=f64|complex64=c64|complex128=c128|int8=i8|int16=i16|int32=i32"
    "|int64=i64|uint8=u8|uint16=u16|uint32=u32|uint64=u64|";

std::optional<std::string_view> entry_of(std::string_view list, std::string_view name) {
  const std::size_t at = list.find(fmt::format("|{}=", name));
  if (at == std::string_view::npos) return std::nullopt;
  list.remove_prefix(at + name.size() + 2);
  return list.substr(0, list.find('|'));
}

const kernels::Operation* op_meant_by(std::string_view name) {
  const kernels::Operation* op = kernels::find_op(name);
  return op ? op : kernels::find_op(entry_of(synonyms, name).value_or(""));
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t corner = row[0]++;
    for (std::size_t n = 1; n < row.size(); ++n) {
      corner = std::exchange(row[n], std::min({row[n] + 1, row[n - 1] + 1, corner + (c == b[n - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

/// The arguments of a method, as the op takes them after the tensor. `call` starts with their bracket.
std::string arguments_after_tensor(const Source& source, const kernels::Operation& op, std::span<const Token> call) {
  if (call[0].text != "(" || call[1].text == ")") return "";
  std::size_t close = 1;
  bool has_several = false;
  for (int depth = 1; depth > 1 || call[close].text != ")"; ++close) {
    const std::string_view text = call[close].text;
    depth += static_cast<int>(text == "(" || text == "[") - static_cast<int>(text == ")" || text == "]");
    has_several = has_several || (depth == 1 && text == ",");
  }
  const std::string_view text = source.text({call[1].span.begin, call[close - 1].span.end});
  const bool takes_tuple = op.name == "reshape" || op.name == "transpose";
  return has_several && takes_tuple ? fmt::format(", ({})", text) : fmt::format(", {}", text);
}

}  // namespace

std::string advice_on_unknown_op(std::string_view name) {
  if (name == "lambda") return "the inputs are declared without brackets, as in lambda A, B: A @ B";
  if (const kernels::Operation* op = op_meant_by(name)) return fmt::format("unknown op '{}': write {}", name, op->name);
  if (const auto formula = entry_of(formulas, name)) return fmt::format("unknown op '{}': write {}", name, *formula);

  // A name that merely goes on or stops short, such as "cholesky_ex" or "diago", is as near as one slip of the fingers.
  const auto distance = [&](const kernels::Operation& op) {
    const bool is_part = name.starts_with(op.name) || (name.size() >= 4 && op.name.starts_with(name));
    return std::pair(is_part ? 1 : edit_distance(name, op.name), -std::ssize(op.name));
  };
  const kernels::Operation& nearest = *std::ranges::min_element(kernels::named_ops(), {}, distance);
  if (distance(nearest).first > (name.size() + 2) / 3) return fmt::format("unknown op '{}'", name);
  return fmt::format("unknown op '{}'; did you mean '{}'?", name, nearest.name);
}

std::optional<std::string> advice_on_attribute(const Source& source, Span owner, std::span<const Token> rest) {
  const bool is_module = modules.find(fmt::format("|{}|", source.text(owner))) != std::string_view::npos;
  while (is_module && rest[1].text == "." && rest[2].kind == Token::Kind::name) rest = rest.subspan(2);
  const std::string_view name = rest[0].text;
  if (const kernels::Operation* op = op_meant_by(name)) {
    if (is_module) return fmt::format("ops have no prefix: write {}(...)", op->name);
    return fmt::format("ops are not methods: write {}({}{})", op->name, source.text(owner),
                       arguments_after_tensor(source, *op, rest.subspan(1)));
  }
  const std::string_view cause = is_module ? "names have no prefix" : "a tensor has no methods";
  if (const auto formula = entry_of(formulas, name)) return fmt::format("{}: for {}, write {}", cause, name, *formula);
  if (is_module && constant_named(name)) return fmt::format("{}: write {}", cause, name);
  if (rest[1].text == "(") return fmt::format("{}; {}", cause, advice_on_unknown_op(name));
  return std::nullopt;
}

}  // namespace tensorc::compiler
