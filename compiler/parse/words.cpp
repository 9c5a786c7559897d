#include "compiler/parse/words.hpp"

#include <limits>

#include <fmt/core.h>

namespace tensorc::compiler {
namespace {

/// The ops of the first release. Any other is known only by the bracket after it, so that adding an op takes no name
/// away from the programs that exist.
constexpr std::string_view reserved_ops =
    " tril triu symmetric pack_tril unpack_tril diagonal diag_embed trace eye extract_diagonal embed_diagonal matmul "
    "einsum tensordot outer gemm transpose reshape broadcast_to flip concat pad take astype where abs sign sqrt rsqrt "
    "exp expm1 log log1p sin cos tanh erf sigmoid floor ceil minimum maximum isnan conj real imag sum prod max min "
    "mean cumsum softmax cholesky solve_triangular to_blocks ";

}  // namespace

std::optional<kernels::Value> constant_named(std::string_view name) {
  if (name == "None") return kernels::Value{};
  if (name == "True" || name == "False") return kernels::Value{Expr(name == "True")};
  if (const std::optional<DType> dtype = dtype_named(name)) return kernels::Value{*dtype};
  const bool imaginary = name.ends_with('j');
  if (imaginary) name.remove_suffix(1);
  if (name != "inf" && name != "nan") return std::nullopt;
  const double value =
      name == "inf" ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  return kernels::Value{imaginary ? Expr(std::complex(0.0, value)) : Expr(value)};
}

std::optional<ir::Op> reducer_named(std::string_view name) {
  if (name == "sum") return ir::Op::add;
  if (name == "prod") return ir::Op::mul;
  if (name == "max") return ir::Op::maximum;
  if (name == "min") return ir::Op::minimum;
  return std::nullopt;
}

std::optional<syntax::Property::Kind> property_named(std::string_view name) {
  using enum syntax::Property::Kind;
  if (name == "shape") return shape;
  if (name == "ndim") return ndim;
  if (name == "size") return size;
  if (name == "dtype") return dtype;
  return std::nullopt;
}

bool is_reserved(std::string_view name) {
  return reserved_ops.find(fmt::format(" {} ", name)) != std::string_view::npos || constant_named(name);
}

}  // namespace tensorc::compiler
