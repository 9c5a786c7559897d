#include "ir/tensor/replace.hpp"

#include "ir/tensor/walk.hpp"

namespace tensorc::ir {

std::vector<Definition> replaced(std::span<const Definition> roots, NodeMap<Definition, Definition> replacements) {
  const auto redirect = [&](const Scalar& node) {
    if (!is_read(node)) return node;
    const Definition& tensor = replacements.at(node.tensor());
    return node.op() == Op::load ? load(tensor, node.subscripts()) : gather(tensor, node.operands());
  };
  for (const Definition& old : definitions_of(roots)) {
    if (replacements.contains(old)) continue;
    replacements.emplace(old,
                         old.kind() == Definition::Kind::input ? old : old.with_body(rewrite(old.body(), redirect)));
  }
  std::vector<Definition> results;
  for (const Definition& root : roots) results.push_back(replacements.at(root));
  return results;
}

}  // namespace tensorc::ir
