#include "runtime/opencl/generated_gemm.hpp"

#include <array>
#include <bit>
#include <numeric>

#include "compiler/emit/emit.hpp"
#include "compiler/plan/bindings.hpp"
#include "compiler/plan/gemm_tiles.hpp"
#include "compiler/plan/instantiate.hpp"
#include "runtime/cache/kernel_cache.hpp"
#include "runtime/oversize.hpp"

namespace tensorc::runtime::cl {
namespace {

ir::Digest digest_of_call(const compiler::Gemm& call, std::int64_t alignment) {
  ir::Hasher key;
  key << call.dtype << call.m << call.n << call.k << alignment;
  for (const compiler::Matrix& matrix : {call.a, call.b, call.c}) key << matrix.leading << matrix.form;
  for (const double part : {call.alpha.real(), call.alpha.imag(), call.beta.real(), call.beta.imag()})
    key << std::bit_cast<std::uint64_t>(part);
  for (const compiler::BatchAxis& axis : call.batch) key << axis.count << axis.a << axis.b << axis.c;
  return key.digest();
}

}  // namespace

void GeneratedGemm::run(compiler::Gemm call, const GemmPointers& pointers, void* stream) {
  call.a.address = call.b.address = call.c.address = {};  // The pointers include them.
  const std::array operands{pointers.c, const_cast<void*>(pointers.a), const_cast<void*>(pointers.b)};
  std::int64_t alignment = backend_.target().vector_bytes;
  for (const void* operand : operands) alignment = std::gcd(alignment, reinterpret_cast<std::intptr_t>(operand));

  const auto load = [&](const compiler::Target& target) {
    const compiler::Argument argument{call.dtype, alignment, {}};
    auto [code, blocks] = lower(
        compiler::gemm_in_tiles(compiler::as_symbolic(call), std::array{argument, argument, argument}, target), target);
    compiler::limit_sizes(code, target);
    const std::string source = compiler::emit(code.kernel, target, kernel_entry);
    return std::make_shared<const Launch>(
        Launch{KernelCache::global().load(backend_, code.kernel, source), std::move(code.sizes), blocks});
  };
  const ir::Digest key = digest_of_call(call, alignment);
  std::shared_ptr<const Launch> launch = launches_.find(key);
  if (!launch) launch = launches_.insert(key, load_to_fit(backend_.target(), load));
  launch->kernel->launch(operands, launch->sizes, launch->blocks, stream);
}

}  // namespace tensorc::runtime::cl
