#include <map>
#include <string>

#include "ir/fail.hpp"
#include "kernels/build.hpp"
#include "kernels/contract.hpp"

namespace tensorc {
namespace {

using namespace kernels;

// A letter is its own label. The axes under "..." are labelled -1, -2, ... from the right, so that they broadcast.
constexpr std::string_view ellipsis = "...";

/// One operand's subscripts, or the output's.
struct Term {
  std::string text;
  Labels letters;
  std::optional<std::ptrdiff_t> ellipsis_at;

  Labels labels(int ellipsis_rank) const {
    Labels all = letters;
    for (int n = 1; n <= ellipsis_rank; ++n) all.insert(all.begin() + ellipsis_at.value_or(0), -n);
    return all;
  }
};

Term parse_term(std::string_view text) {
  Term term{std::string(text), {}, {}};
  for (std::size_t n = 0; n < text.size(); ++n) {
    const char c = text[n];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      term.letters.push_back(c);
    } else if (text.substr(n).starts_with(ellipsis) && !term.ellipsis_at) {
      term.ellipsis_at = std::ssize(term.letters);
      n += ellipsis.size() - 1;
    } else if (c != ' ') {
      fail(R"(einsum: "{}" may hold only letters and one "...")", text);
    }
  }
  return term;
}

std::vector<Factor> label_operands(std::string_view text, const std::vector<Expr>& operands) {
  const auto terms = static_cast<std::size_t>(std::ranges::count(text, ',')) + 1;
  if (terms != operands.size()) fail(R"(einsum: "{}" is for {} operands, but got {})", text, terms, operands.size());
  std::vector<Factor> factors;
  for (const Expr& operand : operands) {
    const Term term = parse_term(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(term.text.size() + 1, text.size()));
    const int spare = operand.rank() - static_cast<int>(term.letters.size());
    if (spare < 0 || (spare > 0 && !term.ellipsis_at)) {
      fail(R"(einsum: "{}" does not fit {}, which has rank {})", term.text, describe(operand), operand.rank());
    }
    factors.push_back({operand, term.labels(spare)});
  }
  return factors;
}

std::string spelled(int label) { return label < 0 ? std::string(ellipsis) : std::string(1, static_cast<char>(label)); }

/// An extent of 1 broadcasts between operands, but not along a diagonal of one.
void check_extents(const std::vector<Factor>& factors) {
  std::map<int, std::pair<Size, const Expr*>> seen;
  for (const auto& [tensor, labels] : factors) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const int label = labels[axis];
      const Size extent = tensor.extents()[axis];
      if (extent != tensor.extents()[std::ranges::find(labels, label) - labels.begin()]) {
        fail("einsum: '{}' repeats over different extents of {}", spelled(label), describe(tensor));
      }
      if (extent == 1) continue;
      const auto [known, owner] = seen.try_emplace(label, extent, &tensor).first->second;
      if (known != extent) {
        fail("einsum: '{}' has extent {} in {}, but {} in {}", spelled(label), known, describe(*owner), extent,
             describe(tensor));
      }
    }
  }
}

/// `uses` counts each label's axes among the operands.
Labels implicit_output(const std::map<int, int>& uses) {
  Labels output;
  for (const auto& [label, count] : uses) {
    if (label < 0 || count == 1) output.push_back(label);
  }
  return output;
}

Labels explicit_output(const Term& term, const std::map<int, int>& uses) {
  for (const int label : term.letters) {
    if (!uses.contains(label)) fail("einsum: the output's '{}' is in no operand", spelled(label));
    if (std::ranges::count(term.letters, label) > 1) fail("einsum: the output repeats '{}'", spelled(label));
  }
  const int ellipsis_rank = uses.empty() ? 0 : std::max(-uses.begin()->first, 0);
  if (ellipsis_rank > 0 && !term.ellipsis_at) {
    fail(R"(einsum: the output "{}" needs "..." for the operands' other axes)", term.text);
  }
  return term.labels(ellipsis_rank);
}

}  // namespace

Expr einsum(std::string_view subscripts, const std::vector<Expr>& operands) {
  const std::size_t arrow = subscripts.find("->");
  const std::vector<Factor> factors = label_operands(subscripts.substr(0, arrow), operands);
  check_extents(factors);
  std::map<int, int> uses;
  for (const Factor& factor : factors) {
    for (const int label : factor.labels) ++uses[label];
  }
  if (arrow == std::string_view::npos) return contract("einsum", factors, implicit_output(uses));
  return contract("einsum", factors, explicit_output(parse_term(subscripts.substr(arrow + 2)), uses));
}

}  // namespace tensorc
