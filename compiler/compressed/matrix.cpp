#include "compiler/compressed/matrix.hpp"

#include <algorithm>

#include "compiler/analyze/intricacy.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr std::size_t most_opened_nodes = 200;

/// Looks through casts, and through the clamps that a derivative puts around a subscript.
Scalar bare_subscript(Scalar subscript) {
  const auto wraps = [](const Scalar& node) {
    return node.op() == Op::cast || node.op() == Op::minimum || node.op() == Op::maximum;
  };
  while (wraps(subscript)) subscript = Scalar(*std::ranges::max_element(subscript.operands(), {}, &Scalar::depth));
  return subscript;
}

}  // namespace

bool holds_rows(const Definition& tensor) {
  return ir::has_span(tensor) && tensor.collisions() == ir::Collisions::none;
}

bool has_compressed(const ir::Program& program) {
  return std::ranges::any_of(ir::definitions_of(program.outputs), holds_rows);
}

ir::NodeSet<Definition> unstored_among(std::span<const Definition> tensors) {
  ir::NodeSet<Definition> unstored;
  for (const Definition& tensor : tensors) {
    const std::optional<Compressed> matrix = Compressed::of(tensor);
    if (!matrix) continue;
    unstored.insert(matrix->rows);
    const Shape sides = typical(Sizes{matrix->height(), matrix->width()});
    for (const Definition& other : tensors) {
      if (other.rank() >= 2 && other.kind() != Definition::Kind::input && !other.is_call() &&
          std::ranges::is_permutation(typical(Sizes(other.shape().end() - 2, other.shape().end())), sides))
        unstored.insert(other);
    }
  }
  return unstored;
}

std::optional<Compressed> Compressed::of(const Definition& tensor) {
  if (!tensor.is_scatter() || tensor.collisions() != ir::Collisions::unsettled || tensor.combiner() != Op::add ||
      tensor.rank() < 2)
    return std::nullopt;
  const ir::Scatter parts = ir::Scatter::of(tensor);
  const int entry = tensor.rank() - 2;
  if (std::ssize(parts.domain) != entry + 1) return std::nullopt;
  const std::vector<Index> variables = ir::axes_of(parts.domain);
  for (int axis = 0; axis < entry; ++axis) {
    if (kernels::as_index(parts.subscripts[axis]) != variables[axis] || parts.domain[axis] != parts.shape[axis] ||
        parts.subscripts.back().uses(axis))
      return std::nullopt;
  }
  const Scalar row = bare_subscript(parts.subscripts[entry]);
  if (row.op() != Op::load || !holds_rows(row.tensor()) || row.subscripts() != std::vector{variables.back()} ||
      row.tensor().domain() != Sizes{parts.shape[entry], parts.domain.back()})
    return std::nullopt;
  return Compressed{tensor, row.tensor(), parts.subscripts.back(), parts.term};
}

Scalar Compressed::row_at(const Index& entry) const { return ir::cast(ir::load(rows, {entry}), DType::i64); }

Scalar Compressed::column_at(const Index& entry) const {
  return ir::substitute(column, std::vector(batch_rank() + 1, entry));
}

Scalar Compressed::value_at(std::span<const Index> batch, const Index& entry) const {
  std::vector<Index> point(batch.begin(), batch.end());
  point.push_back(entry);
  return ir::substitute(value, point);
}

ir::Scatter::Span Compressed::span_of(const Index& row) const {
  const ir::Scatter::Span span = ir::Scatter::of(rows).span.value();
  const std::vector<Index> point{row, 0};
  return {ir::substitute(span.begin, point), ir::substitute(span.end, point)};
}

Definition Compressed::with_values(const std::string& name, const Sizes& batch, const Scalar& values) const {
  ir::Scatter parts{batch, batch, variable_values(batch), values};
  const Index entry = Index::axis(static_cast<int>(batch.size()), count());
  parts.shape.insert(parts.shape.end(), {height(), width()});
  parts.domain.push_back(count());
  parts.subscripts.insert(parts.subscripts.end(), {row_at(entry), column_at(entry)});
  return parts.defined(name);
}

std::vector<Scalar> compressed_loads(const Scalar& value) {
  std::vector<Scalar> loads = ir::nodes_of(value);
  std::erase_if(loads, [](const Scalar& node) { return node.op() != Op::load || !Compressed::of(node.tensor()); });
  return loads;
}

Scalar CompressedReads::opened(const Scalar& value) {
  return ir::rewrite(value, [&](const Scalar& node) {
    if (node.op() != Op::load || node.tensor().kind() != Definition::Kind::map) return node;
    const Definition& map = node.tensor();
    if (!bodies_.contains(map)) {
      const Scalar body = opened(map.body());
      const bool is_open = !compressed_loads(body).empty() && ir::nodes_of(body).size() <= most_opened_nodes &&
                           !has_intricate_index(body);
      bodies_.emplace(map, is_open ? std::optional(body) : std::nullopt);
    }
    const std::optional<Scalar>& body = bodies_.at(map);
    return body ? ir::substitute(*body, node.subscripts()) : node;
  });
}

}  // namespace tensorc::compiler
