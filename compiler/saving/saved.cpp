#include "compiler/saving/saved.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/matrix.hpp"
#include "compiler/saving/factorizations.hpp"
#include "compiler/saving/min_cut.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;

constexpr double never = std::numeric_limits<double>::infinity();

// These count passes over a tensor's bytes.
/// What it is worth not to hold the memory between the calls.
constexpr double holding_passes = 0.5;
/// A matrix that tile kernels would stream is written and read at several steps of both passes, once it is stored.
constexpr double unfused_passes = 6;
/// A product that is more than this many times as large as its factors costs a pass for each further time.
constexpr double free_growth = 4;
/// Of the arithmetic of a map, what does not hide behind the waits for memory in the kernel that reads it.
constexpr double unhidden_share = 0.3;
/// A tile kernel holds the factor of a sum up to this long, and then streams the product at no extra traffic.
constexpr std::int64_t longest_streamed_sum = 256;

/// The tensor that this one shows all of, transposed, reshaped or repeated; or else itself.
Definition whole_behind(Definition tensor) {
  while (tensor.kind() == Definition::Kind::map && tensor.body().op() == ir::Op::load &&
         points_in(tensor.body().tensor().shape()) <= points_in(tensor.shape()))
    tensor = Definition(tensor.body().tensor());
  return tensor;
}

/// Once it is an input, nothing shows where it is constant.
bool is_masked_by_indices(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map || tensor.body().op() != ir::Op::select) return false;
  const std::vector<ir::Scalar>& parts = tensor.body().operands();
  return parts[0].depth() == 0 && (parts[1].op() == ir::Op::constant || parts[2].op() == ir::Op::constant);
}

/// To store a tensor rounds it anyway.
bool only_rounds(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map || tensor.body().op() != ir::Op::cast) return false;
  const ir::Scalar& wide = tensor.body().operand(0);
  return wide.op() == ir::Op::cast && wide.operand(0).op() == ir::Op::load && wide.operand(0).dtype() == tensor.dtype();
}

/// The rounded tensor that this one only widens, if that can be saved in its place; or else itself.
Definition narrowest_form(const Definition& tensor, const Passes& passes) {
  const auto is_cast = [](const Definition& map) {
    return map.kind() == Definition::Kind::map && map.body().op() == ir::Op::cast;
  };
  if (!is_cast(tensor) || tensor.dtype() != DType::f32 || !ir::is_whole_load(tensor.body().operand(0), tensor.shape()))
    return tensor;
  const Definition& narrow = tensor.body().operand(0).tensor();
  return ir::is_half(narrow.dtype()) && is_cast(narrow) && passes.can_be_saved(narrow) && !only_rounds(narrow) ? narrow
                                                                                                               : tensor;
}

/// Rounding, or another kernel, may give such vectors other signs, and then the cotangents would not fit them.
bool has_arbitrary_signs(const Definition& tensor) {
  return tensor.calls(ir::Routine::eigh) || tensor.calls(ir::Routine::svd) || tensor.calls(ir::Routine::qr);
}

/// The size of a sum as a product of matrices, if it is one.
std::optional<GemmSize> size_as_product(const Definition& sum) {
  if (sum.kind() != Definition::Kind::reduce || sum.combiner() != ir::Op::add) return std::nullopt;
  std::vector<ir::Scalar> reads = ir::nodes_of(sum.body());
  std::erase_if(reads,
                [&](const ir::Scalar& node) { return !ir::is_read(node) || node.variables() >> sum.rank() == 0; });
  if (reads.size() < 2) return std::nullopt;
  GemmSize size{1, 1, ir::element_count(sum.reduced())};
  for (int axis = 0; axis < sum.rank(); ++axis) {
    const bool is_row = reads.front().uses(axis);
    if (is_row == reads.back().uses(axis)) {
      size.count *= estimate(sum.shape()[axis]);
    } else {
      (is_row ? size.m : size.n) *= typical(sum.shape()[axis]);
    }
  }
  return size.m > 1 && size.n > 1 && size.k > 0 ? std::optional(size) : std::nullopt;
}

/// What it costs to save each tensor, and to compute it again.
class SavingCosts {
 public:
  SavingCosts(const Passes& passes, const std::vector<Definition>& tensors, const CostModel& cost) : cost_(cost) {
    ir::Program both{{}, passes.forward};
    both.outputs.insert(both.outputs.end(), passes.backward.begin(), passes.backward.end());
    demands_ = demands_of(both);
    const std::vector<Definition> forward = ir::definitions_of(passes.forward);
    forward_.insert(forward.begin(), forward.end());
    for (const Definition& tensor : passes.kept) kept_.insert(whole_behind(tensor));
    for (const Definition& tensor : forward) describe(tensor);
    for (const Definition& tensor : tensors) describe(tensor);
  }

  double saving(const Definition& tensor) const {
    const Traits& traits = traits_.at(tensor);
    const bool is_kept = kept_.contains(tensor);
    const bool is_written = is_kept || (!traits.is_streamed && traits.is_factor_in_forward);
    const double passes = (is_written ? 1 : 2) + holding_passes + std::max(traits.growth - free_growth, 0.0);
    const double unfusing = traits.is_streamed ? unfused_passes * (one_pass(tensor) + cost_.launch()) : 0;
    // The forward pass would have to compute all of it, and not just what it reads.
    const double unread = forward_.contains(tensor) ? 1 - share_read(tensor) : 1;
    return passes * one_pass(tensor) + unfusing +
           (tensor.kind() == Definition::Kind::input ? 0 : unread * arithmetic(tensor));
  }

  double computing(const Definition& tensor) const {
    if (tensor.kind() == Definition::Kind::input) return never;
    const Traits& traits = traits_.at(tensor);
    const bool is_stored = tensor.kind() != Definition::Kind::map || traits.is_factor_in_backward;
    const double traffic = is_stored && !traits.is_streamed ? 2 * one_pass(tensor) + cost_.launch() : 0;
    const bool is_hidden = !is_stored && !traits.is_streamed;
    return share_read(tensor) * ((is_hidden ? unhidden_share : 1) * arithmetic(tensor) + traffic);
  }

  bool is_too_large_to_save(const Definition& tensor) const {
    return traits_.at(tensor).is_streamed && traits_.at(tensor).growth > free_growth;
  }

 private:
  struct Traits {
    /// How many times as large it is as the factors of the product, or the broadcast tensors, that it comes from.
    double growth = 1;
    bool is_streamed = false;  ///< Whether a kernel that reads it would rather compute it.
    bool is_factor_in_forward = false;
    bool is_factor_in_backward = false;
  };

  void describe(const Definition& tensor) {
    if (traits_.contains(tensor)) return;
    if (tensor.kind() == Definition::Kind::input) kept_.insert(tensor);
    const std::optional<GemmSize> size = size_as_product(tensor);
    for (const Definition& factor : size ? ir::operands_of(tensor) : std::vector<Definition>{}) {
      Traits& traits = traits_.at(whole_behind(factor));
      (forward_.contains(tensor) ? traits.is_factor_in_forward : traits.is_factor_in_backward) = true;
    }
    const bool is_stored = kept_.contains(tensor) || tensor.is_call();
    traits_.emplace(tensor, is_stored ? Traits{} : size ? of_product(*size) : inherited_by(tensor));
  }

  Traits of_product(const GemmSize& size) const {
    const auto [m, n, k] = std::array{estimate(size.m), estimate(size.n), estimate(size.k)};
    const double growth = m * n / (k * (m + n));
    return {growth, growth > 1 && size.k <= longest_streamed_sum};
  }

  /// Masks do not count, so masked scores are as those without one.
  Traits inherited_by(const Definition& tensor) const {
    const double elements = points_in(tensor.shape());
    Traits traits{elements, ir::element_count(tensor.reduced()) <= longest_streamed_sum};
    for (const Definition& operand : ir::operands_of(tensor)) {
      if (operand.dtype() == DType::boolean && tensor.dtype() != DType::boolean) continue;
      const Traits& inner = traits_.at(operand);
      const double spread = elements / std::max(points_in(operand.shape()), 1.0);
      traits.growth = std::min(traits.growth, inner.growth * spread);
      traits.is_streamed = traits.is_streamed && (inner.is_streamed || spread > 1);
    }
    return traits.growth > 1 ? traits : Traits{};
  }

  double one_pass(const Definition& tensor) const {
    return cost_.moving(points_in(tensor.shape()) * static_cast<double>(size_of(tensor.dtype())));
  }

  double share_read(const Definition& tensor) const {
    if (tensor.is_call()) return 1;
    const double elements = points_in(tensor.shape());
    return elements == 0 || demands_.at(tensor).empty() ? 0 : std::min(demands_.at(tensor).volume() / elements, 1.0);
  }

  double arithmetic(const Definition& tensor) const {
    const double points = points_in(tensor.domain());
    if (tensor.is_call()) {
      const double rows = estimate(tensor.call().operands.back().rows);
      return cost_.lapack(rows, points_in(ir::batch_of(tensor)), flops_of_call(tensor), tensor.body().dtype());
    }
    if (const std::optional<GemmSize> size = size_as_product(tensor)) return cost_.gemm(*size, tensor.dtype());
    const double combining = tensor.kind() == Definition::Kind::map ? 0 : 1;
    return cost_.computing(points * (operations_of(tensor.body()) + combining), tensor.dtype());
  }

  const CostModel& cost_;
  ir::NodeMap<Definition, ir::Zone> demands_;
  ir::NodeSet<Definition> forward_;
  ir::NodeSet<Definition> kept_;  ///< The inputs, and what the forward pass stores in any case.
  ir::NodeMap<Definition, Traits> traits_;
};

}  // namespace

// A tensor has two vertices. The first is on the sink's side if the backward pass computes it, and the second if it has
// its values.
Saving choose_saving(const Passes& passes, const CostModel& cost) {
  const std::vector<Definition> tensors = ir::definitions_of(passes.backward);
  const SavingCosts costs(passes, tensors, cost);
  ir::NodeSet<Definition> late = passes.late;
  ir::NodeSet<Definition> decided;
  for (const Definition& tensor : passes.decided) decided.insert(narrowest_form(tensor, passes));
  const ir::NodeSet<Definition> structured = structured_tensors(passes, cost);
  const ir::NodeSet<Definition> unstored = unstored_among(tensors);
  FlowNetwork network;
  struct Vertices {
    FlowNetwork::Vertex computed;
    FlowNetwork::Vertex needed;
  };
  ir::NodeMap<Definition, Vertices> vertices;
  for (const Definition& tensor : tensors) {
    const std::vector<Definition> operands = ir::operands_of(tensor);
    if (std::ranges::any_of(operands, [&](const Definition& operand) { return late.contains(operand); }))
      late.insert(tensor);
    Vertices own{FlowNetwork::sink, FlowNetwork::sink};
    if (!late.contains(tensor)) {
      own = {network.add_vertex(), network.add_vertex()};
      const bool is_too_large = costs.is_too_large_to_save(tensor) || unstored.contains(tensor);
      const bool must_be_saved =
          (decided.contains(tensor) && !is_too_large) || (has_arbitrary_signs(tensor) && passes.can_be_saved(tensor));
      const bool can_be_saved =
          must_be_saved || (passes.can_be_saved(tensor) && !is_masked_by_indices(tensor) && !only_rounds(tensor) &&
                            !structured.contains(tensor) && !unstored.contains(tensor));
      network.add_edge(FlowNetwork::source, own.computed,
                       must_be_saved               ? never
                       : unstored.contains(tensor) ? 0
                                                   : costs.computing(tensor));
      network.add_edge(own.computed, own.needed, can_be_saved ? costs.saving(tensor) : never);
    }
    for (const Definition& operand : operands) {
      if (!late.contains(operand)) network.add_edge(vertices.at(operand).needed, own.computed, never);
    }
    vertices.emplace(tensor, own);
  }
  for (const Definition& tensor : passes.backward) {
    if (!late.contains(tensor)) network.add_edge(vertices.at(tensor).needed, FlowNetwork::sink, never);
  }

  const std::vector<bool> is_in_backward = network.sink_side();
  Saving saving;
  for (const Definition& tensor : tensors) {
    const auto [computed, needed] = vertices.at(tensor);
    if (is_in_backward[needed]) (is_in_backward[computed] ? saving.computed : saving.saved).push_back(tensor);
  }
  return saving;
}

}  // namespace tensorc::compiler
