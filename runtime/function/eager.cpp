#include "tensorc/eager.hpp"

#include <atomic>
#include <string_view>
#include <vector>

#include "ir/layout.hpp"
#include "ir/number.hpp"
#include "kernels/node.hpp"
#include "runtime/cache/lru_cache.hpp"
#include "runtime/function/mixed_call.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc {
namespace {

/// alpha or beta of `gemm`.
struct Scale {
  Expr value;
  double usual = 0;
};

}  // namespace

/// The usual value stays in the program, which can then leave out work; any other becomes an input.
template <>
struct detail::OpParameter<Scale> {
  using Given = Scale;
  static void write(OpArguments& to, const Scale& scale) {
    const std::optional<ir::Number> number = kernels::as_literal(scale.value);
    if (!number) {
      fail("gemm: on tensors, {} must be a plain number, not {}", scale.usual == 1 ? "alpha" : "beta",
           kernels::describe(scale.value));
    }
    CallInput& input = to.inputs.emplace_back(scale.value);
    if (ir::as_complex(*number) != scale.usual) input.content = *number;
  }
  static Scale read(TracedArguments& from) { return {*from.inputs++}; }
};

namespace {

constexpr std::size_t max_functions = 1024;
/// Up to this, integers are compiled in, since they often simplify a program: `pow(a, 2)`.
constexpr std::int64_t greatest_small_integer = 4;

runtime::LruCache<const Function>& functions() {
  return runtime::lasting([] { return runtime::LruCache<const Function>(max_functions); });
}

std::uint64_t number_of(detail::CachedOp& op) {
  static std::atomic<std::uint64_t> count = 0;
  if (std::uint64_t none = 0; op.number.load() == none) op.number.compare_exchange_strong(none, ++count);
  return op.number.load();
}

template <typename Op, typename... Values>
Tensor run_eagerly(const Values&... values) {
  return detail::Eager<Op>::run(values...);
}

struct IdentityOp {
  using Signature = Expr(const Expr&);
  static Expr build(const Expr& x) { return x; }
};

struct GemmOp {
  static Expr build(const Expr& a, const Expr& b, const std::optional<Expr>& c, const Scale& alpha, const Scale& beta,
                    bool trans_a, bool trans_b, bool conj_a, bool conj_b, bool conj_c) {
    return gemm(a, b, c, {alpha.value, beta.value, trans_a, trans_b, conj_a, conj_b, conj_c});
  }
  using Signature = decltype(build);
};

/// bool, integer, float and complex, in that order.
int kind_rank(DType dtype) {
  return ir::is_complex(dtype) ? 3 : ir::is_float(dtype) ? 2 : ir::is_integer(dtype) ? 1 : 0;
}

}  // namespace

std::vector<Tensor> detail::run_op(CachedOp& op, const OpArguments& arguments, const CallOptions& options) {
  ir::Digest key = ir::digest_of(arguments.bytes);
  key.low += number_of(op);
  std::shared_ptr<const Function> function = functions().find(key);
  if (!function) {
    const auto body = [build = op.body, bytes = arguments.bytes](const std::vector<Expr>& inputs) {
      return build({inputs.data(), bytes.data()});
    };
    function = functions().insert(key, std::make_shared<const Function>(body, std::nullopt));
  }
  const runtime::MixedCall call(*function, arguments.inputs, {}, options);
  return call.function().call(call.inputs(), options);
}

void detail::add_input(OpArguments& arguments, const CallInput& input) {
  const auto* const number = std::get_if<ir::Number>(&input.content);
  const auto* const integer = number ? std::get_if<std::int64_t>(number) : nullptr;
  const bool is_small = integer && *integer >= -greatest_small_integer && *integer <= greatest_small_integer;
  arguments.inputs.push_back(is_small ? CallInput(Expr(*integer)) : input);
}

void detail::assign_result(const Tensor& target, const Tensor& result, std::string_view op) {
  Tensor::Impl::check_writable(target, "this tensor");
  if (result.shape() != target.shape() || kind_rank(result.dtype()) > kind_rank(target.dtype())) {
    fail("{}: the result is {}, and cannot be written over {}", op, ir::to_string(result.dtype(), result.shape()),
         ir::to_string(target.dtype(), target.shape()));
  }
  (result.dtype() == target.dtype() ? result : astype(result, target.dtype())).copy_to(target);
}

Tensor Tensor::computed(const Expr& constant) { return run_eagerly<IdentityOp>(constant); }

Tensor tril(const Tensor& a, std::int64_t k, const Expr& fill, std::pair<int, int> axes, const CallOptions& call) {
  return run_eagerly<detail::tril_op>(a, k, fill, axes, call);
}

Tensor triu(const Tensor& a, std::int64_t k, const Expr& fill, std::pair<int, int> axes, const CallOptions& call) {
  return run_eagerly<detail::triu_op>(a, k, fill, axes, call);
}

Tensor symmetric(const Tensor& a, bool lower, const CallOptions& call) {
  return run_eagerly<detail::symmetric_op>(a, lower, Axes{-2, -1}, call);
}

Tensor diagonal(const Tensor& a, std::int64_t offset, int axis1, int axis2, const CallOptions& call) {
  return run_eagerly<detail::diagonal_op>(a, offset, axis1, axis2, call);
}

Tensor diag_embed(const Tensor& v, std::int64_t offset, int axis1, int axis2, const CallOptions& call) {
  return run_eagerly<detail::diag_embed_op>(v, offset, axis1, axis2, call);
}

Tensor trace(const Tensor& a, std::int64_t offset, int axis1, int axis2, const CallOptions& call) {
  return run_eagerly<detail::trace_op>(a, offset, axis1, axis2, call);
}

Tensor extract_diagonal(const Tensor& x, int a, int b, const CallOptions& call) {
  return run_eagerly<detail::extract_diagonal_op>(x, a, b, call);
}

Tensor embed_diagonal(const Tensor& x, int a, int b, const CallOptions& call) {
  return run_eagerly<detail::embed_diagonal_op>(x, a, b, call);
}

Tensor matmul(const Tensor& a, const Tensor& b, const CallOptions& call) {
  return run_eagerly<detail::matmul_op>(a, b, call);
}

Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c, const GemmOptions& options,
            const CallOptions& call) {
  return run_eagerly<GemmOp>(a, b, c, Scale{options.alpha, 1}, Scale{options.beta, 0}, options.trans_a, options.trans_b,
                             options.conj_a, options.conj_b, options.conj_c, call);
}

}  // namespace tensorc
