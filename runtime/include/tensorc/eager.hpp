#pragma once

// The diagonal, triangle and gemm ops of <tensorc/ops.hpp>, run at once on tensors. Each is a cached Function, and
// returns a new row-major tensor on its operands' device. A `fill`, `alpha` or `beta` must be a plain number here.

#include <cstdint>
#include <optional>
#include <utility>

#include "tensorc/function.hpp"
#include "tensorc/ops.hpp"

namespace tensorc {

TENSORC_API Tensor tril(const Tensor& a, std::int64_t k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1},
                        const CallOptions& call = {});
TENSORC_API Tensor triu(const Tensor& a, std::int64_t k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1},
                        const CallOptions& call = {});
TENSORC_API Tensor symmetric(const Tensor& a, bool lower = true, const CallOptions& call = {});

TENSORC_API Tensor diagonal(const Tensor& a, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                            const CallOptions& call = {});
TENSORC_API Tensor diag_embed(const Tensor& v, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                              const CallOptions& call = {});
TENSORC_API Tensor trace(const Tensor& a, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                         const CallOptions& call = {});
TENSORC_API Tensor extract_diagonal(const Tensor& x, int a, int b, const CallOptions& call = {});
TENSORC_API Tensor embed_diagonal(const Tensor& x, int a, int b, const CallOptions& call = {});

TENSORC_API Tensor matmul(const Tensor& a, const Tensor& b, const CallOptions& call = {});
/// New values of alpha and beta compile nothing new.
TENSORC_API Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c = std::nullopt,
                        const GemmOptions& options = {}, const CallOptions& call = {});

}  // namespace tensorc
