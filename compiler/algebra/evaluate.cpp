#include "compiler/algebra/evaluate.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "compiler/algebra/operators.hpp"
#include "compiler/cost/solver_route.hpp"
#include "kernels/call.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {
namespace {

using Factors = std::span<const Factor>;

/// Multiplying a sum out must win by more than the model's error.
constexpr double distribution_penalty = 1.25;
/// No sum is multiplied out once this many products have been considered.
constexpr std::size_t most_considered = 3000;
/// How many times larger than a sum its terms may be, where it is multiplied out on trial.
constexpr double most_cancelled = 4;
constexpr double never = std::numeric_limits<double>::infinity();

Expr scaled(Expr value, const std::vector<Expr>& scales) {
  for (const Expr& scale : scales) value = scale * value;
  return value;
}

/// Whether it is stored, and no diagonal.
bool is_dense(const Factor& factor) {
  return !factor.action && factor.density * estimate(max_of(factor.rows(), factor.columns())) > 1.5;
}

/// Whether a term has a factorization, whose error is larger than any that the order of the sum makes.
bool has_factorization(const Factor& sum) {
  return std::ranges::any_of(sum.terms, [](const Chain& term) {
    return std::ranges::any_of(term.inverses, [](const Inverse* inverse) { return inverse->seconds > 0; });
  });
}

/// The terms of a sum may cancel, which loses digits if each has been multiplied by something first. Without a
/// factorization, the sum is multiplied out on trial, and only if all terms but one are products with long sums.
bool may_distribute(const Factor& sum, const Context& context) {
  if (has_factorization(sum)) return std::ranges::count_if(sum.terms, &Chain::is_plain) <= 1;
  const Size order = max_of(sum.rows(), sum.columns());
  const auto is_short = [&](const Chain& term) {
    const auto is_long = [&](const Factor& factor) { return likely(4 * factor.rows() >= order); };
    const auto dense = std::ranges::count_if(term.factors, is_dense);
    return dense < 2 || std::none_of(term.factors.begin() + 1, term.factors.end(), is_long);
  };
  return !sum.terms.empty() && context.may_speculate() && likely(order > most_small_rows) &&
         std::ranges::count_if(sum.terms, is_short) <= 1;
}

std::vector<Factor> with_term(Factors factors, std::size_t position, const Chain& term) {
  std::vector<Factor> spliced(factors.begin(), factors.end());
  const auto place = spliced.erase(spliced.begin() + static_cast<std::ptrdiff_t>(position));
  spliced.insert(place, term.factors.begin(), term.factors.end());
  return spliced;
}

class ChainOrder {
 public:
  ChainOrder(DType dtype, Context& context) : dtype_(dtype), context_(context) {}

  /// There is at least one factor.
  Expr build(Factors factors) {
    if (const auto known = context_.products.find(key_of(factors)); known != context_.products.end())
      return known->second;
    if (const auto known = context_.products.find(key_of(factors, true)); known != context_.products.end())
      return known->second.mH();
    Expr value = factors.size() == 1 ? elements_of(factors.front(), dtype_) : built_as(factors, best_for(factors));
    context_.products.emplace(key_of(factors), value);
    return value;
  }

 private:
  struct Choice {
    enum class Step : std::uint8_t { multiply, apply_first, apply_last, distribute };

    double seconds = never;
    Step step = Step::multiply;
    std::size_t position = 1;  ///< Of the first factor on the right, or of the sum.
  };
  using Step = Choice::Step;

  Expr built_as(Factors factors, const Choice& choice) {
    if (choice.step == Step::apply_first) return times(factors.front(), build(factors.subspan(1)));
    if (choice.step == Step::apply_last)
      return times(factors.back().adjoint(), build(factors.first(factors.size() - 1)).mH()).mH();
    if (choice.step == Step::multiply) {
      const Expr left = build(factors.first(choice.position));
      const Expr product = matmul(left, build(factors.subspan(choice.position)));
      return takes_half(factors) ? mirrored(product) : product;
    }
    return multiplied_out(factors, choice.position);
  }

  Expr multiplied_out(Factors factors, std::size_t position) {
    std::optional<Expr> total;
    std::optional<Expr> largest;
    for (const Chain& term : factors[position].terms) {
      const Expr part = scaled(build(with_term(factors, position, term)), term.scales);
      total = total ? *total + part : part;
      largest = largest ? maximum(*largest, abs(part)) : abs(part);
    }
    const std::string note = "A sum is multiplied out, so that its products are never formed.";
    if (has_factorization(factors[position])) return context_.remark(total.value(), note);
    return context_.remark(total.value(), note + " If its terms cancel, the call starts again as written.",
                           ~(sum(largest.value(), {-2, -1}) <= most_cancelled * sum(abs(total.value()), {-2, -1})));
  }

  static bool takes_half(Factors factors) {
    return likely(factors.front().rows() > most_small_rows) && key_of(factors) == key_of(factors, true);
  }

  static double count_of(Factors factors) { return std::ranges::max(factors | std::views::transform(&Factor::count)); }
  static double elements_in(Factors factors) {
    return count_of(factors) * estimate(factors.front().rows()) * estimate(factors.back().columns());
  }
  static double density_of(Factors factors) { return factors.size() == 1 ? factors.front().density : 1; }

  double step_seconds(double flops, double elements) const {
    return context_.seconds_for(1, flops, elements * size_of(dtype_), dtype_);
  }

  double seconds_of(Factors factors) {
    if (factors.empty() || context_.products.contains(key_of(factors)) ||
        context_.products.contains(key_of(factors, true)))
      return 0;
    if (factors.size() > 1) return best_for(factors).seconds;
    const Factor& only = factors.front();
    if (only.action) {
      const double flops =
          only.action->flops_of_elements.value_or(only.action->flops_per_column * estimate(only.rows()));
      return step_seconds(only.count() * flops, elements_in(factors) * only.density);
    }
    double seconds = only.terms.empty() ? 0 : step_seconds(0, 3 * elements_in(factors));
    for (const Chain& term : only.terms) seconds += seconds_of(term.factors);
    return seconds;
  }

  /// Whether the best order for `right` makes the adjoint of `left`, as for `X.mH @ (M @ X)`.
  bool is_made_on_the_way(Factors left, Factors right) {
    if (left.size() > right.size() || key_of(left, true) != key_of(right.last(left.size()))) return false;
    while (right.size() > left.size()) {
      const Choice choice = best_for(right);
      if (seconds_of(right) == 0 || (choice.step != Step::multiply && choice.step != Step::apply_first)) return false;
      right = right.subspan(choice.step == Step::multiply ? choice.position : 1);
    }
    return right.size() == left.size();
  }

  Choice best_for(Factors factors) {
    const ir::Digest key = key_of(factors);
    if (const auto known = choices_.find(key); known != choices_.end()) return known->second;
    // A product with a stored inverse is less accurate than a solve.
    const bool has_dense = std::ranges::any_of(factors, is_dense);
    const auto may_store = [&](Factors part) {
      return !has_dense || std::ranges::any_of(part, is_dense) ||
             std::ranges::none_of(part, [](const Factor& each) { return each.action != nullptr; });
    };
    Choice best;
    const auto consider = [&](double seconds, Step step, std::size_t position = 0) {
      if (seconds < best.seconds) best = {seconds, step, position};
    };
    const double count = count_of(factors);
    const double rows = estimate(factors.front().rows());
    const double columns = estimate(factors.back().columns());
    const auto applying = [&](const Factor& factor, Factors rest, double width) {
      if (!factor.action || !may_store(rest)) return never;
      const double flops = factor.action->flops_per_column;
      return seconds_of(rest) +
             step_seconds(count * flops * width, factor.count() * flops / 2 + 2 * elements_in(factors));
    };
    consider(applying(factors.front(), factors.subspan(1), columns), Step::apply_first);
    consider(applying(factors.back(), factors.first(factors.size() - 1), rows), Step::apply_last);
    for (std::size_t cut = 1; cut < factors.size(); ++cut) {
      const Factors left = factors.first(cut);
      const Factors right = factors.subspan(cut);
      if (!may_store(left) || !may_store(right)) continue;
      const double share = std::min(density_of(left), density_of(right)) * (takes_half(factors) ? 0.5 : 1);
      const double operands =
          seconds_of(left) + seconds_of(right) - (is_made_on_the_way(left, right) ? seconds_of(left) : 0);
      consider(operands + step_seconds(2 * share * count * rows * columns * estimate(right.front().rows()),
                                       elements_in(left) * density_of(left) + elements_in(right) * density_of(right) +
                                           elements_in(factors)),
               Step::multiply, cut);
    }
    for (std::size_t position = 0; position < factors.size() && choices_.size() < most_considered; ++position) {
      if (!may_distribute(factors[position], context_) || seconds_of(factors.subspan(position, 1)) == 0) continue;
      double seconds = step_seconds(0, 3 * elements_in(factors));
      for (const Chain& term : factors[position].terms) seconds += seconds_of(with_term(factors, position, term));
      consider(distribution_penalty * seconds, Step::distribute, position);
    }
    return choices_[key] = best;
  }

  DType dtype_;
  Context& context_;
  ir::NodeMap<ir::Digest, Choice> choices_;
};

}  // namespace

Expr evaluate(const Chain& chain, const Matrix& like, Context& context) {
  if (chain.factors.empty()) return scaled(eye(like.rows(), std::nullopt, 0, like.dtype()), chain.scales);
  return scaled(ChainOrder(like.dtype(), context).build(chain.factors), chain.scales);
}

Expr applied(const Chain& chain, const Expr& b) {
  Expr product = b;
  for (const Factor& factor : std::views::reverse(chain.factors)) product = times(factor, product);
  return scaled(product, chain.scales);
}

}  // namespace tensorc::compiler::algebra
