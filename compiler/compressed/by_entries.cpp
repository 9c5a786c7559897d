#include "compiler/compressed/by_entries.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/duplicates.hpp"
#include "compiler/compressed/entry_sum.hpp"
#include "compiler/compressed/extremes.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/compressed/sample.hpp"
#include "compiler/compressed/terms.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// `value` with all its arithmetic in f32 or c64 done in twice the digits.
Scalar in_double_precision(const Scalar& value) {
  ir::NodeMap<Scalar, Scalar> wide;
  for (const Scalar& node : ir::nodes_of(value)) {
    const bool is_linear = node.op() == Op::neg || node.op() == Op::conj || node.op() == Op::select ||
                           (node.op() >= Op::add && node.op() <= Op::div);
    if (!ir::is_inexact(node.dtype())) {
      wide.emplace(node, node);
    } else if (!is_linear) {
      wide.emplace(node, ir::cast(node, ir::is_complex(node.dtype()) ? DType::c128 : DType::f64));
    } else {
      std::vector<Scalar> operands;
      for (const Scalar& operand : node.operands()) operands.push_back(wide.at(operand));
      wide.emplace(node, ir::with_operands(node, std::move(operands)));
    }
  }
  return wide.at(value);
}

class EntryRewriter {
 public:
  explicit EntryRewriter(const CostModel& cost) : cost_(cost) {}

  ByEntries run(const ir::Program& program) && {
    ir::Program rewritten = cost_.options().strict
                                ? program
                                : ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
                                    return of(current);
                                  });
    if (doubt_) rewritten.outputs.push_back(Definition::map("doubt", {}, *doubt_));
    if (cost_.target().is_gpu()) {
      rewritten = ir::rewrite(rewritten, [](const Definition& /*original*/, const Definition& current) {
        return holds_rows(current) ? rows_by_counting(current) : current;
      });
    }
    if (!doubt_) return {rewritten};
    const Definition doubt = rewritten.outputs.back();
    rewritten.outputs.pop_back();
    return {rewritten, doubt};
  }

 private:
  Definition of(const Definition& given) {
    Definition tensor = given.with_body(with_thin_reads(with_samples(given), given.domain()));
    if (tensor.kind() != Definition::Kind::reduce || tensor.combiner() == Op::mul) return tensor;
    const Scalar term = reads_.opened(tensor.body());
    const std::optional<Scalar> sum = tensor.combiner() == Op::add ? summed(tensor, term) : extremum(tensor, term);
    if (!sum) return tensor;
    const Scalar element = ir::cast(*sum, tensor.dtype());
    return ir::is_whole_load(element, tensor.shape()) ? element.tensor()
                                                      : Definition::map(tensor.name(), tensor.shape(), element);
  }

  /// Subscripts gather from a compressed matrix, and the derivative by its values from a dense formula at its entries.
  Scalar with_samples(const Definition& tensor) {
    return ir::rewrite(tensor.body(), [&](const Scalar& node) {
      if (node.op() != Op::gather) return node;
      const auto reads_rows = [](const Scalar& place) {
        return std::ranges::any_of(ir::tensors_in(place), holds_rows);
      };
      const bool is_from_matrix = !compressed_loads(reads_.opened(ir::whole_load(node.tensor()))).empty();
      return is_from_matrix || std::ranges::any_of(node.operands(), reads_rows) ? sampled(node, tensor.domain()) : node;
    });
  }

  /// A row, a column or a diagonal is a sum of the entries that lie in it.
  Scalar with_thin_reads(const Scalar& body, const Sizes& domain) {
    const auto is_thin = [](const Scalar& load) {
      const std::span<const ir::Index> place = std::span(load.subscripts()).last(2);
      const VariableSet used = ir::index_value(place[0]).variables() | ir::index_value(place[1]).variables();
      const Sizes& shape = load.tensor().shape();
      return std::popcount(used) < 2 && likely(shape.back() > 1) && likely(shape.end()[-2] > 1);
    };
    const Scalar open = reads_.opened(body);
    if (std::ranges::none_of(compressed_loads(open), is_thin)) return body;
    return ir::rewrite(open, [&](const Scalar& node) {
      const std::optional<Compressed> matrix = node.op() == Op::load ? Compressed::of(node.tensor()) : std::nullopt;
      if (!matrix || !is_thin(node)) return node;
      const ChosenAxes axes(members_of(node.variables()), domain);
      const Scalar load = ir::substitute(node, axes.renaming);
      const EntrySum line{node.tensor().name(), axes.shape, axes.shape, load, load};
      return is_worthwhile(line) ? ir::substitute(line.over_entries(*matrix, cost_), axes.subscripts) : node;
    });
  }

  static bool is_worthwhile(const EntrySum& sum) {
    const Definition& matrix = sum.load.tensor();
    return sum.terms_at_entries() <=
           2 * (points_in(sum.domain) + points_in(matrix.shape()) + points_in(matrix.domain()));
  }

  /// The element of `sum`, with this term in the place of its own, if it has a part that goes over entries.
  std::optional<Scalar> summed(const Definition& sum, const Scalar& term) {
    std::optional<std::pair<Scalar, Terms>> best;
    for (const Scalar& load : compressed_loads(term)) {
      const std::optional<Terms> terms = split_by_load(term, load);
      if (!terms || !is_worthwhile({{}, sum.shape(), sum.domain(), term, load})) continue;
      if (!best || (best->second.rest && !terms->rest)) best.emplace(load, *terms);
    }
    if (!best) return std::nullopt;
    const auto& [load, terms] = *best;
    // Sums that were one may cancel.
    if (terms.rest && ir::is_inexact(term.dtype()) && size_of(ir::real_type(term.dtype())) < size_of(DType::f64) &&
        cost_.target().types.has(DType::f64))
      return summed(sum, in_double_precision(term));

    const Compressed matrix = Compressed::of(load.tensor()).value();
    const DType wide = ir::compute_type(term.dtype());
    const EntrySum part{sum.name(), sum.shape(), sum.domain(), ir::cast(terms.at_entries, wide), load};
    Scalar own = part.over_entries(terms.is_linear ? matrix : with_distinct_places(matrix), cost_);
    if (!terms.rest) return own;
    const std::optional<Scalar> rest = summed(sum, *terms.rest);
    return ir::binary(Op::add, own, ir::cast(rest ? *rest : dense_sum(sum, *terms.rest), wide));
  }

  std::optional<Scalar> extremum(const Definition& reduction, const Scalar& term) {
    if (ir::is_complex(term.dtype()) || (cost_.target().is_gpu() && !cost_.target().has_atomics)) return std::nullopt;
    for (const Scalar& load : compressed_loads(term)) {
      const std::optional<Terms> terms = split_by_load(term, load);
      const EntrySum all{reduction.name(), reduction.shape(), reduction.domain(), term, load};
      if (!terms || terms->rest || !is_worthwhile(all)) continue;
      return extremum_over_entries(reduction.combiner(), all,
                                   with_distinct_places(Compressed::of(load.tensor()).value()), cost_);
    }
    return std::nullopt;
  }

  /// It has only the axes that the term depends on.
  static Scalar dense_sum(const Definition& sum, const Scalar& term) {
    std::vector<int> variables = members_of(term.variables() & first_variables(sum.rank()));
    const ChosenAxes result(variables, sum.domain());
    for (int n = 0; n < std::ssize(sum.reduced()); ++n) variables.push_back(sum.rank() + n);
    const Scalar renamed = ir::substitute(term, ChosenAxes(variables, sum.domain()).renaming);
    return ir::load(simplify(sum.with_domain(result.shape, sum.reduced(), renamed)), result.subscripts);
  }

  /// Most matrices have rising columns, which is much quicker to see than to bring about.
  Compressed with_distinct_places(const Compressed& matrix) {
    if (!cost_.target().can_fall_back || cost_.options().never_wait) return without_duplicates(matrix);
    const Definition worst =
        Definition::reduce("doubt", {}, Op::maximum, {matrix.height()}, disorder_of(matrix, cost_.target()));
    doubt_ = doubt_ ? ir::binary(Op::maximum, *doubt_, ir::whole_load(worst)) : ir::whole_load(worst);
    return matrix;
  }

  const CostModel& cost_;
  CompressedReads reads_;
  std::optional<Scalar> doubt_;
};

}  // namespace

ByEntries sum_by_entries(const ir::Program& program, const CostModel& cost) {
  return has_compressed(program) ? EntryRewriter(cost).run(program) : ByEntries{program};
}

}  // namespace tensorc::compiler
