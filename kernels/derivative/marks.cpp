#include "kernels/derivative/marks.hpp"

#include <algorithm>
#include <atomic>

#include "ir/tensor/walk.hpp"

namespace tensorc::kernels::derivative {
namespace {

constexpr std::int64_t stop_mark = -1;
constexpr std::int64_t auxiliary_mark = -2;
constexpr std::int64_t first_mark = -3;
constexpr std::int64_t hermitian_mark = -4;
std::atomic<std::int64_t> last_distinct_mark = 0;

ir::Definition marked_copy(const ir::Definition& tensor, std::int64_t mark) {
  return ir::Definition::map(tensor.name(), tensor.shape(), ir::whole_load(tensor)).marked(mark);
}

}  // namespace

ir::Definition distinct(const ir::Definition& tensor) { return marked_copy(tensor, ++last_distinct_mark); }
ir::Definition stopped(const ir::Definition& tensor) { return marked_copy(tensor, stop_mark); }
bool is_stopped(const ir::Definition& tensor) { return tensor.mark() == stop_mark; }
ir::Definition favouring_first(const ir::Definition& tensor) { return marked_copy(tensor, first_mark); }
bool favours_first(const ir::Definition& tensor) { return tensor.mark() == first_mark; }
ir::Definition as_hermitian(const ir::Definition& tensor) { return marked_copy(tensor, hermitian_mark); }
bool counts_as_hermitian(const ir::Definition& tensor) { return tensor.mark() == hermitian_mark; }
ir::Definition auxiliary(const ir::Definition& tensor) { return tensor.marked(auxiliary_mark); }

ir::Program without_marks(const ir::Program& program) {
  ir::Program result = ir::rewrite(
      ir::Program{program.inputs, ir::roots_of(program)}, [](const ir::Definition&, const ir::Definition& tensor) {
        if (tensor.mark() == 0) return tensor;
        const ir::Scalar& body = tensor.body();
        const bool copies = tensor.kind() == ir::Definition::Kind::map && ir::is_whole_load(body, tensor.shape());
        return copies ? body.tensor() : tensor.marked(0);
      });
  result.checks = program.checks;
  for (auto check = result.checks.rbegin(); check != result.checks.rend(); ++check) {
    check->values = result.outputs.back();
    result.outputs.pop_back();
  }
  return result;
}

}  // namespace tensorc::kernels::derivative
