#include "compiler/scatter/expand.hpp"

#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

ir::Program expand_scatters(const ir::Program& program) {
  return ir::rewrite(program, [](const ir::Definition& /*original*/, const ir::Definition& current) {
    return current.is_scatter() ? ir::Scatter::of(current).as_reduction(current.name()) : current;
  });
}

}  // namespace tensorc::compiler
