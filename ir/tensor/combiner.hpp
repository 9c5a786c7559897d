#pragma once

// A fold or scan carries a tuple of numbers, and an associative function says how two tuples make one. The function is
// data, so passes and lowerings treat all of them alike. For the first place of a maximum it is, but for NaN:
//
//     (x, i), (y, j) -> where((x < y) | ((x == y) & (j < i)), (y, j), (x, i))        from (-inf, the greatest i32)
//
// The body of such a definition is a `tuple` node, maybe under masks: where(condition on indices, tuple, identity).

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

struct Combiner {
  using Function = std::function<std::vector<Scalar>(std::span<const Scalar> left, std::span<const Scalar> right)>;
  /// Calls `function` once, on parameters that have the types of `identity`.
  static Combiner of(std::vector<Scalar> identity, bool commutes, const Function& function);

  int size() const { return static_cast<int>(identity.size()); }
  /// What `combined` is written in: first the components of the left, earlier tuple, and then those of the right.
  Scalar parameter(int n) const;
  /// `combined`, with these in place of its parameters.
  std::vector<Scalar> operator()(std::span<const Scalar> left, std::span<const Scalar> right) const;

  std::vector<Scalar> identity;  ///< Constants, none of them f16 or bf16.
  std::vector<Scalar> combined;  ///< Expressions of the parameters and of constants.
  bool commutes = false;         ///< Whether the terms may also be taken in any order.

  /// A cheaper way to the totals up to each term of a run. They are right if `holds` for all of them.
  struct Shortcut {
    std::vector<Scalar> combined;
    Scalar holds;  ///< Of the left parameters.
  };
  std::optional<Shortcut> shortcut{};  ///< It changes no value, and so has no part in equality.
};

/// The number of the parameter that a node of `Combiner::combined` is, if it is one.
std::optional<int> parameter_number(const Scalar& node);

/// Whether `combined` has the identity's types, and depends on nothing but the parameters.
bool is_well_formed(const Combiner& combiner);

/// The components of a body, each under its own copy of the masks.
std::vector<Scalar> components_of(const Scalar& body);

/// The term that adds nothing to a reduction, fold or scan.
Scalar identity_term(const Definition& definition);

}  // namespace tensorc::ir
