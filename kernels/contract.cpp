#include "kernels/contract.hpp"

#include <map>
#include <span>

#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc::kernels {
namespace {

/// The output's labels, then the others in order of first use.
Labels all_labels(std::span<const Factor> factors, Labels labels) {
  for (const Factor& factor : factors) {
    for (const int label : factor.labels) {
      if (std::ranges::find(labels, label) == labels.end()) labels.push_back(label);
    }
  }
  return labels;
}

Sizes extents_of(std::span<const Factor> factors, const Labels& labels) {
  std::map<int, Size> extents;
  for (const Factor& factor : factors) {
    for (int axis = 0; axis < factor.tensor.rank(); ++axis) {
      Size& extent = extents.try_emplace(factor.labels[axis], 1).first->second;
      if (extent == 1) extent = factor.tensor.extents()[axis];
    }
  }
  Sizes shape;
  for (const int label : labels) shape.push_back(extents.at(label));
  return shape;
}

Expr sum_of_products(std::string_view op, std::span<const Factor> factors, const Labels& output, DType dtype) {
  const Labels labels = all_labels(factors, output);
  const Sizes reduced = extents_of(factors, Labels(labels.begin() + std::ssize(output), labels.end()));
  return define_reduction(op, extents_of(factors, output), ir::Op::add, reduced, [&](const Indices& i) {
    const auto element_of = [&](const Factor& factor) {
      Indices subscripts;
      for (const int label : factor.labels) subscripts.push_back(i[std::ranges::find(labels, label) - labels.begin()]);
      return promoted(op, element_at(factor.tensor, broadcast_subscripts(factor.tensor.extents(), subscripts)), dtype);
    };
    ir::Scalar product = element_of(factors.front());
    for (const Factor& factor : factors.subspan(1)) {
      product = ir::binary(binary_op_for(ir::Op::mul, dtype), product, element_of(factor));
    }
    return product;
  });
}

/// Replaces the first two factors by their product, summed over the labels that nothing else has.
void contract_first_pair(std::string_view op, std::vector<Factor>& factors, const Labels& output, DType dtype) {
  const std::span<const Factor> pair = std::span(factors).first(2);
  const Labels needed = all_labels(std::span(factors).subspan(2), output);
  Labels kept = all_labels(pair, {});
  std::erase_if(kept, [&](int label) { return std::ranges::find(needed, label) == needed.end(); });
  factors[1] = {sum_of_products(op, pair, kept, dtype), kept};
  factors.erase(factors.begin());
}

}  // namespace

Expr contract(std::string_view op, std::vector<Factor> factors, const Labels& output) {
  std::vector<Expr> tensors;
  for (const Factor& factor : factors) tensors.push_back(factor.tensor);
  const DType dtype = common_type(tensors);
  const auto is_too_wide = [&] { return all_labels(factors, output).size() > ir::max_variables && factors.size() > 2; };
  // An intermediate that the user did not write has at least the range of f32.
  const DType inner = dtype == DType::f16 && is_too_wide() ? DType::f32 : dtype;
  while (is_too_wide()) contract_first_pair(op, factors, output, inner);
  const Expr product = sum_of_products(op, factors, output, inner);
  return inner == dtype ? product : astype(product, dtype);
}

}  // namespace tensorc::kernels
