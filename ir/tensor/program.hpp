#pragma once

// The tensor IR. A program is a graph of definitions, each of which gives the elements of a box by one scalar
// expression. A reduction is always a whole definition, so a scalar binds no variable and substitution cannot capture:
//
//     P[i, j] = sum[k < 4](A[i, k] * B[k, j])
//     C[i, j] = where(j <= i, P[i, j], 0)
//
// Nodes are immutable, cheap to copy, and equal when their content is. Constructors check types and fold nothing.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/index.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/op.hpp"
#include "ir/tensor/routine.hpp"

namespace tensorc::ir {

class Definition;
struct Combiner;

class Scalar {
 public:
  struct Node;
  explicit Scalar(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  Op op() const;
  DType dtype() const;
  const std::vector<Scalar>& operands() const;
  const Scalar& operand(int n) const { return operands()[n]; }

  const Number& value() const;                   ///< Of a constant.
  const Index& index() const;                    ///< Of an index or inequality.
  const Definition& tensor() const;              ///< Of a load or gather.
  const std::vector<Index>& subscripts() const;  ///< Of a load.

  /// Bit n is set if variable n occurs anywhere below.
  std::uint64_t variables() const;
  bool uses(int variable) const { return (variables() >> variable & 1U) != 0; }

  /// The greatest depth of the tensors that it reads, or 0.
  int depth() const;

  /// A hash of the expression that leaves out all extents, offsets and strides.
  std::uint64_t form() const;
  const Digest& digest() const;
  friend bool operator==(const Scalar& a, const Scalar& b) { return a.digest() == b.digest(); }

 private:
  std::shared_ptr<const Node> node_;
};

/// The most index variables in one definition, its axes and those that it reduces together.
inline constexpr int max_variables = 64;

/// How a scatter brings together the terms that go to one element. The compiler settles it.
enum class Collisions : std::uint8_t {
  unsettled,
  in_order,     ///< One thread adds them up.
  compensated,  ///< Likewise, at subscript 0 of a last axis of 2. Element 1 gets what rounding has left out.
  atomic,       ///< They come in any order, which cannot change an integer or a maximum.
  none,         ///< No element gets two terms.
  permutation,  ///< Each element gets just one.
};

/// A tensor. In its body, variable n is axis n, and the reduced variables follow the axes.
/// The body is evaluated at every point of the box, and each load must stay inside its tensor wherever the
/// inequalities in the conditions of the selects above it let it be chosen.
class Definition {
 public:
  enum class Kind : std::uint8_t {
    input,
    map,     ///< T[i] = body(i)
    reduce,  ///< T[i] = the combination of body(i, k) over all k
    scan,    ///< T[i, j] = the combination of body(i, k) over k <= j, where j is `scan_axis`: a sum, or as in `fold`
    /// One result of a routine, for each item of a batch. The body is the tuple of the operands, over the batch, a
    /// row and a column; each operand has as many of those as the call says.
    call,
    fold,  ///< As `reduce`, but the terms are tuples, and T is one component of their combination
    /// T[i] = the sum of the terms whose subscripts are i. Its variables are not its axes, but those of its `domain`.
    /// The body is the tuple of a term and an i64 for each axis; a term whose subscripts are outside the box is
    /// dropped.
    scatter,
  };

  /// `name` is for messages and dumps alone, and has no part in equality.
  static Definition input(std::string name, int position, DType dtype, Sizes shape);
  static Definition map(std::string name, Sizes shape, Scalar body);
  /// `combiner` is add, mul, minimum or maximum.
  static Definition reduce(std::string name, Sizes shape, Op combiner, Sizes reduced, Scalar body);
  static Definition scan(std::string name, Sizes shape, int axis, Scalar body);
  /// These carry a tuple, and give its first component. A combiner that does not commute folds just one variable.
  static Definition fold(std::string name, Sizes shape, Combiner combiner, Sizes reduced, Scalar body);
  static Definition scan(std::string name, Sizes shape, Combiner combiner, int axis, Scalar body);
  /// The first result. The operands are maps over one batch, whose bodies it takes; it notes their shapes in `call`.
  static Definition call(std::string name, Call call, std::span<const Definition> operands);
  /// `combiner` is add; or maximum, of terms that are not negative, and from 0.
  static Definition scatter(std::string name, Sizes shape, Sizes domain, Scalar body,
                            Collisions collisions = Collisions::unsettled, Op combiner = Op::add);

  Definition renamed(std::string name) const;
  Definition with_body(Scalar body) const;
  /// A reduction like this one, over another domain; or a call, for another batch.
  Definition with_domain(Sizes shape, Sizes reduced, Scalar body) const;
  /// Another result of the same call, or component of the same tuple, which is converted to `dtype` if one is given.
  /// Anything else stays as it is.
  Definition with_component(int component, std::optional<DType> dtype = std::nullopt) const;
  /// The same sum, with leave to round its f32 factors to TF32.
  Definition allowing_tf32() const;
  /// The same tensor, but equal only to those with this mark. Marks are for derivatives, and end with the trace.
  Definition marked(std::int64_t mark) const;

  Kind kind() const;
  bool is_call() const { return kind() == Kind::call; }
  bool calls(Routine routine) const { return is_call() && call().routine == routine; }
  bool is_scatter() const { return kind() == Kind::scatter; }
  bool carries_tuple() const { return combiner() == Op::tuple; }
  const std::string& name() const;
  DType dtype() const;
  const Sizes& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }

  /// The length of the longest chain of definitions that ends in this one.
  int depth() const;
  bool allows_tf32() const;
  std::int64_t mark() const;  ///< 0 if it has none.

  int position() const;                    ///< Of an input.
  const Scalar& body() const;              ///< Of anything else.
  Op combiner() const;                     ///< Of a reduction, scan or scatter. `Op::tuple` if it carries one.
  const Combiner& tuple_combiner() const;  ///< Of what carries a tuple.
  int component() const;                   ///< Of that, or of a call.
  int scan_axis() const;                   ///< Of a scan.
  const Call& call() const;
  Collisions collisions() const;  ///< Of a scatter.
  const Sizes& reduced() const;   ///< Empty unless this is a reduction or fold.
  /// The extents of all variables: the shape, then the reduced extents. For a call, a box that holds each
  /// operand. For a scatter, a box with one point for each term.
  Sizes domain() const;

  const Digest& digest() const;
  friend bool operator==(const Definition& a, const Definition& b) { return a.digest() == b.digest(); }

 private:
  struct Node;
  explicit Definition(Node node);

  std::shared_ptr<const Node> node_;
};

/// An operand of a call, as a map of its own shape.
Definition argument_of(const Definition& call, int position);
/// The extents of a call's batch.
Sizes batch_of(const Definition& call);
/// All results of a call.
std::vector<Definition> results_of(const Definition& call);

/// `value` is converted to `dtype`.
Scalar constant(const Number& value, DType dtype);
Scalar zero(DType dtype);
Scalar index_value(const Index& index);
/// A constant, unless the size is symbolic.
Scalar size_value(const Size& size, DType dtype = DType::i64);
/// The condition `index >= 0`.
Scalar inequality(const Index& index);
/// The conditions `a <= b` and `a == b`, made of inequalities.
Scalar at_most(const Index& a, const Index& b);
Scalar same(const Index& a, const Index& b);
/// That an element is among those that `triangle` reads.
Scalar in_triangle(Triangle triangle, const Index& row, const Index& column);
Scalar load(const Definition& tensor, std::vector<Index> subscripts);
Scalar gather(const Definition& tensor, std::vector<Scalar> subscripts);
/// The nearest subscript that is inside an axis.
Scalar clamped(const Scalar& subscript, Size extent);
/// Returns `operand` itself if it has that type.
Scalar cast(const Scalar& operand, DType dtype);
Scalar select(const Scalar& condition, const Scalar& chosen, const Scalar& otherwise);
Scalar unary(Op op, const Scalar& operand);
Scalar binary(Op op, const Scalar& a, const Scalar& b);
/// It counts as having the type of its first component.
Scalar tuple(std::vector<Scalar> components);
/// A node like `scalar`, over other operands.
Scalar with_operands(const Scalar& scalar, std::vector<Scalar> operands);

/// A demand on the data: that every element of an integer tensor lies in an interval, which holds 0. A program still
/// has a meaning where it is not met, so that kernels need not stop; whoever runs it reports the fault.
struct Check {
  Definition values;
  Interval allowed;
  std::string demand;     ///< For people, as in "take: an index must be from -3 to 2".
  bool is_doubt = false;  ///< Whether a failure is no fault, but says that the plan does not suit the data.
};

/// The message for a check that `value` has failed.
std::string fault_message(std::string_view demand, const std::optional<Number>& value);

struct Program {
  std::vector<Definition> inputs;  ///< In order of position, used or not.
  std::vector<Definition> outputs;
  std::vector<Check> checks{};
};

}  // namespace tensorc::ir
