#pragma once

// The syntax tree. The grammar builds it, `resolve` fills in the fields marked "resolved", and `evaluate` runs it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "compiler/parse/source.hpp"
#include "ir/tensor/op.hpp"
#include "kernels/signature.hpp"

namespace tensorc::compiler::syntax {

struct Expression;

/// An index that a definition or a reducer introduces: `k`, or `k < bound`.
struct Binding {
  /// Where the index is the whole of subscript `axis`.
  struct Use {
    const Expression* subscripted;
    std::size_t axis;
  };

  Span name;
  std::unique_ptr<Expression> bound{};
  std::vector<Use> uses{};  ///< Resolved.
};

// The forms of an expression. Each says what the expression's operands are.

struct Constant {
  kernels::Value value;
};

struct Name {
  const Binding* index = nullptr;  ///< Resolved: the index that it names, if any;
  std::size_t variable = 0;        ///< if none, the number of the variable.
};

/// Its items.
struct Tuple {};

/// The arguments of an op, or of an operator that does not chain.
struct Call {
  const kernels::Operation* op;
  std::vector<std::size_t> slots;  ///< Each argument's parameter.
};

/// `a + b - c`, from the left. It is flat so that a long sum makes no deep tree.
struct Chain {
  struct Link {
    const kernels::Operation* op;
    Span span;
  };

  std::vector<Link> links;  ///< Link n stands before operand n + 1.

  /// How many operands, from the first on, go into an `@` and so are whole tensors.
  std::size_t whole_operands() const;
};

/// The tensor, then its subscripts.
struct Subscripted {};

/// Start, stop and step, each None if it is left out.
struct Slice {};

struct Ellipsis {};

/// `A.shape` and its kin, which are literals: the tensor.
struct Property {
  enum class Kind : std::uint8_t { shape, ndim, size, dtype };

  Kind kind;
};

/// The body of `T[i, j] = body`, or with a combiner of `sum[k](body)`.
struct Indexed {
  std::vector<Binding> bindings;
  std::optional<ir::Op> combiner;
};

/// `fold(lambda parameters: combined, terms, identity, axis, component, commutes)`, or the same with `scan`: those six.
struct Carrying {
  bool scans;
  std::vector<Span> parameters{};
  std::size_t first_variable = 0;  ///< Resolved: that of the first parameter, which the others follow.
};

struct Expression {
  std::variant<Constant, Name, Tuple, Call, Chain, Subscripted, Slice, Ellipsis, Property, Indexed, Carrying> form;
  /// Where the caret goes: the name, operator or subscripted tensor.
  Span span;
  std::vector<Expression> operands{};
};

/// Whether a subscripted tensor has no slice, `None` or `...`.
bool picks_one_element(const Expression& subscripted);

struct Statement {
  std::vector<Span> targets;  ///< Several share out a tuple.
  Expression value;
  bool is_result = false;
  std::size_t first_variable = 0;  ///< Resolved: that of the first target, which the others follow.
};

struct Program {
  Source source;
  std::optional<std::vector<Span>> declared{};  ///< The inputs, if a `lambda` names them.
  std::vector<Statement> statements{};
  std::vector<std::size_t> inputs{};    ///< Resolved: the number of each input's variable.
  std::size_t variables = 0;            ///< Resolved: how many there are.
  std::set<std::size_t> independent{};  ///< Resolved: the variables that a derivative is taken by.
};

}  // namespace tensorc::compiler::syntax
