#include "compiler/compile.hpp"

#include "compiler/plan/assemble.hpp"
#include "compiler/plan/fuse.hpp"
#include "compiler/plan/split.hpp"
#include "ir/tensor/verify.hpp"

namespace tensorc::compiler {

Plan compile(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> outputs,
             const Target& target, const Options& options) {
  const CostModel cost(target, options);
  ir::Program current = inline_views(program);
  current = fuse(current, cost);
  current = split_reductions(current, Layouts(current, inputs, outputs), cost);
  ir::verify(current);
  return assemble(place(current, inputs, outputs, cost), target);
}

}  // namespace tensorc::compiler
