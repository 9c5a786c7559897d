#include "compiler/compressed/chains.hpp"

#include <algorithm>

#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/matrix.hpp"
#include "compiler/compressed/terms.hpp"
#include "compiler/rewrite/order.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

/// Longer chains are taken apart in several steps.
constexpr std::size_t most_chained_factors = 16;

class ChainOrderer {
 public:
  explicit ChainOrderer(const CostModel& cost) : cost_(cost) {}

  ir::Program run(const ir::Program& program) {
    ir::NodeMap<Definition, int> readers;
    for (const Definition& reader : ir::definitions_of(program.outputs)) {
      for (const Definition& operand : ir::operands_of(reader)) ++readers[operand];
    }
    const ir::NodeSet<Definition> outputs(program.outputs.begin(), program.outputs.end());
    return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
      const Definition ordered = current.kind() == Definition::Kind::reduce ? reordered(current) : current;
      // What has the size of a dense matrix is better computed twice than stored.
      if (outputs.contains(original) || (readers[original] > 1 && !is_as_large_as_operands(ordered)))
        kept_.insert(ordered);
      return ordered;
    });
  }

 private:
  bool is_as_large_as_operands(const Definition& product) {
    return product.kind() == Definition::Kind::reduce &&
           std::ranges::any_of(compressed_loads(reads_.opened(product.body())), [&](const Scalar& load) {
             const Size shorter = min_of(load.tensor().shape().back(), load.tensor().shape().end()[-2]);
             return points_in(product.shape()) >= estimate(shorter) * estimate(shorter);
           });
  }

  Compression compression_of(const Scalar& factor) {
    Scalar rest = reads_.opened(factor);
    Compression compression{.share = 0};
    // A dense part that is added has a cost, but seldom that of its square: it is a diagonal, or has low rank.
    for (const Scalar& load : compressed_loads(rest)) {
      if (std::ranges::count(ir::nodes_of(rest), load) == 0) continue;
      const std::optional<Terms> terms = split_by_load(rest, load);
      if (!terms) return {};
      const Compressed matrix = Compressed::of(load.tensor()).value();
      compression.share += estimate(matrix.count()) / estimate(matrix.height()) / estimate(matrix.width());
      compression.row = load.subscripts()[matrix.batch_rank()].as_variable();
      if (!terms->rest) break;
      rest = *terms->rest;
    }
    return compression.share > 0 && compression.share < 1 ? compression : Compression{};
  }

  /// Whether it is a matrix that is larger than the result, and so may be worth doing without.
  bool is_bulky(const Definition& product, const Definition& result) const {
    const auto is_long = [](const Size& extent) { return likely(extent > 1); };
    return product.kind() == Definition::Kind::reduce && !kept_.contains(product) &&
           std::ranges::count_if(product.shape(), is_long) > 1 &&
           points_in(product.shape()) > points_in(result.shape());
  }

  Definition reordered(const Definition& sum) {
    std::optional<Contraction> open = as_contraction(sum);
    if (!open) return sum;
    // A map that only multiplies may stand between two products.
    const auto leads_on = [&](const Definition& tensor) {
      const auto is_product = [&](const Definition& operand) { return is_bulky(operand, sum); };
      return is_product(tensor) || (tensor.kind() == Definition::Kind::map && !kept_.contains(tensor) &&
                                    std::ranges::any_of(ir::operands_of(tensor), is_product));
    };
    for (std::size_t factor = 0; factor < open->factors.size() && open->factors.size() < most_chained_factors;) {
      const std::optional<Definition> tensor = open->tensor_of(factor);
      if (!tensor || !leads_on(*tensor) || !open->expand(factor)) ++factor;
    }
    const CompressionOf compressions = [&](const Scalar& factor) { return compression_of(factor); };
    const auto is_sparse = [&](const Scalar& factor) { return compression_of(factor).share < 1; };
    const auto varies = [](const Scalar& factor) { return factor.variables() != 0; };
    if (std::ranges::count_if(open->factors, varies) < 3 || std::ranges::none_of(open->factors, is_sparse)) return sum;
    const std::vector<Definition> steps = order_products(*open, cost_, compressions);
    return steps.empty() ? sum : steps.back();
  }

  const CostModel& cost_;
  CompressedReads reads_;
  ir::NodeSet<Definition> kept_;
};

}  // namespace

ir::Program order_compressed_chains(const ir::Program& program, const CostModel& cost) {
  return has_compressed(program) ? ChainOrderer(cost).run(program) : program;
}

}  // namespace tensorc::compiler
