// What the bindings' transformations of functions are made of.

#include "ir/fail.hpp"
#include "ir/tensor/interpret.hpp"
#include "ir/tensor/replace.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/batch.hpp"
#include "kernels/node.hpp"
#include "runtime/function/function_impl.hpp"
#include "tensorc/internal.hpp"

namespace tensorc::internal {
namespace {

std::string digest_of(const ir::Program& program, const Options& options) {
  ir::Hasher hasher;
  hasher << options.strict << options.tf32 << options.never_wait << program.inputs.size() << program.outputs.size();
  for (const ir::Definition& input : program.inputs) hasher << input.digest();
  for (const ir::Definition& root : ir::roots_of(program)) hasher << root.digest();
  for (const ir::Check& check : program.checks) hasher << check.allowed.lo << check.allowed.hi;
  const ir::Digest digest = hasher.digest();
  return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

std::vector<Expr> replayed(const ir::Program& program, const std::vector<Expr>& inputs) {
  if (!std::ranges::equal(inputs, program.inputs, {}, kernels::to_definition))
    fail("the function was traced for inputs of other types or shapes");
  for (const ir::Check& check : program.checks) kernels::add_check(check);
  std::vector<Expr> results;
  for (const ir::Definition& output : program.outputs) results.push_back(kernels::to_expr(output));
  return results;
}

std::vector<ir::Definition> tensors_behind(const std::vector<Expr>& results) {
  std::vector<ir::Definition> roots;
  for (const Expr& result : results) roots.push_back(kernels::to_definition(result));
  return ir::definitions_of(roots);
}

}  // namespace

std::vector<Expr> batched(const Function::Body& body, const std::vector<Expr>& batches) {
  return kernels::batched(body, batches);
}

std::vector<Expr> traced_apart(const Function::Body& body, const std::vector<Expr>& arguments) {
  return kernels::traced_apart(body, arguments);
}

void without_checks(const std::function<void()>& action) { kernels::checks_made_by(action); }

std::vector<bool> are_read(const std::vector<Expr>& tensors, const std::vector<Expr>& results) {
  const std::vector<ir::Definition> listed = tensors_behind(results);
  const ir::NodeSet<ir::Definition> read(listed.begin(), listed.end());
  std::vector<bool> found;
  for (const Expr& tensor : tensors) found.push_back(read.contains(kernels::to_definition(tensor)));
  return found;
}

bool reads_only(const Expr& x, const std::vector<Expr>& inputs) {
  ir::NodeSet<ir::Definition> allowed;
  for (const Expr& input : inputs) allowed.insert(kernels::to_definition(input));
  return std::ranges::all_of(tensors_behind({x}), [&](const ir::Definition& tensor) {
    return tensor.kind() != ir::Definition::Kind::input || allowed.contains(tensor);
  });
}

std::optional<Tensor> value_of(const Expr& x, const std::vector<Expr>& inputs, Tensors values) {
  if (!reads_only(x, inputs)) return std::nullopt;
  ir::Program program;
  ir::NodeMap<ir::Definition, ir::Definition> numbered;
  std::vector<ir::HostView> views;
  for (const Tensor& value : values) {
    program.inputs.push_back(
        ir::Definition::input("value", static_cast<int>(views.size()), value.dtype(), value.shape()));
    numbered.emplace(kernels::to_definition(inputs.at(views.size())), program.inputs.back());
    views.push_back({value.descriptor(), value.data()});
  }
  program.outputs = ir::replaced(std::array{kernels::to_definition(x)}, std::move(numbered));
  Tensor result = Tensor::empty({x.dtype(), x.shape()});
  ir::interpret(program, views, std::array{ir::HostView{result.descriptor(), result.data()}});
  return result;
}

std::size_t count_tensors(const std::vector<Expr>& results) { return tensors_behind(results).size(); }

bool is_in_blocks(const Expr& result) { return kernels::is_in_blocks(result); }

void require_not_negative(const Expr& integers, const std::string& demand) {
  kernels::add_check({kernels::to_definition(astype(minimum(integers, 0), DType::i32)), {0, 0}, demand});
}

bool are_same(const Expr& a, const Expr& b) { return kernels::to_definition(a) == kernels::to_definition(b); }

Frozen freeze(const Function::Body& body, const std::vector<Descriptor>& inputs, const Options& options) {
  const Function traced(body, std::nullopt, options);
  ir::Program program = Function::Impl::of(traced).trace(inputs);
  std::string digest = digest_of(program, options);
  auto replay = [program = std::move(program)](const std::vector<Expr>& given) { return replayed(program, given); };
  return {Function(std::move(replay), std::nullopt, options), std::move(digest)};
}

}  // namespace tensorc::internal
