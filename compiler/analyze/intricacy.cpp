#include "compiler/analyze/intricacy.hpp"

#include <algorithm>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// Room for any one reshape.
constexpr int most_terms = 2 * max_rank;

bool exceeds(const ir::Index& index, int& terms_left) {
  return std::ranges::any_of(index.terms(), [&](const ir::Index::Term& term) {
    return --terms_left < 0 || exceeds(term.atom->dividend, terms_left);
  });
}

bool is_intricate(const ir::Index& index) {
  int terms_left = most_terms;
  return exceeds(index, terms_left);
}

}  // namespace

bool has_intricate_index(const ir::Scalar& value) {
  return std::ranges::any_of(ir::nodes_of(value), [](const ir::Scalar& node) {
    if (node.op() == ir::Op::load) return std::ranges::any_of(node.subscripts(), is_intricate);
    return (node.op() == ir::Op::index || node.op() == ir::Op::inequality) && is_intricate(node.index());
  });
}

}  // namespace tensorc::compiler
