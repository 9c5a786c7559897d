#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "compiler/schedule/element.hpp"
#include "compiler/target.hpp"
#include "ir/index.hpp"

namespace tensorc::compiler {

/// Turns indices into loop values.
///
/// Here the variables of an index are a kernel's own: counters, thread numbers, and the lane in a vector. Large
/// numbers become launch parameters, one for each place where they occur, so that one kernel serves many shapes.
/// An index is computed in 32 bits where its bounds allow, unless it is a scalar on a CPU, where 64 cost no more.
class Indexer {
 public:
  /// The id of the variable that counts lanes. An index that uses it is a vector.
  static constexpr int lane = 0;
  /// A kernel is made for the very extent of an axis up to this long.
  static constexpr std::int64_t largest_fixed = 64;

  static bool is_fixed(const Size& extent) { return !extent.is_symbolic() && extent <= largest_fixed; }
  /// The extent that a kernel is shaped for. A symbolic one counts as long.
  static std::int64_t usual(const Size& extent) {
    return extent.is_symbolic() ? std::max(typical(extent), largest_fixed + 1) : extent.example();
  }

  /// Strides, offsets and divisors up to `fixed_up_to` all stay in the code.
  Indexer(ir::loop::Builder& builder, const Target& target, std::int64_t fixed_up_to = largest_fixed / 2)
      : builder_(builder),
        is_gpu_(target.is_gpu()),
        has_i64_(target.types.has(DType::i64)),
        fixed_up_to_(fixed_up_to) {}

  /// A new variable, to be bound before an index that uses it is evaluated.
  ir::Index variable(const ir::Interval& range);
  void bind(const ir::Index& variable, Ref value);
  ir::Index variable_for(Ref value, const ir::Interval& range);

  /// A long extent as a variable, so that the kernel does not depend on where its last tile ends. A GPU still gets to
  /// know whether it is whole vectors. `axis` tells it from other extents that happen to be equal.
  ir::Index extent_variable(const Size& extent, int lanes, int axis);
  /// `dividend // divisor` as a variable, so that the kernel does not depend on what the two have in common.
  ir::Index quotient_variable(const ir::Index& dividend, int divisor);

  /// The lesser of a scalar index that is never negative and `most`, which stays in the code only if it is `fixed`.
  ir::Index capped(const ir::Index& index, const Size& most, bool fixed);

  bool has_quotient_variable(const ir::Index& index) const;
  /// As `Index::is_linear_in`, but seeing into such quotients.
  bool is_linear_in(const ir::Index& index, int variable) const;

  /// The type in which scalars up to `reach` are computed.
  DType scalar_type(const Size& reach) const;

  Ref evaluate(const ir::Index& index);
  /// For an index that does not follow from the sizes of tensors, so that all its numbers stay in the code.
  Ref evaluate_fixed(const ir::Index& index);
  /// The bool `index >= 0`, a scalar if all lanes must agree. None if it always holds.
  Ref test(const ir::Index& index);

  /// A number that follows from the sizes of tensors: a constant if it is `fixed` and not symbolic, and otherwise a
  /// parameter.
  Ref number(const Size& value, DType type, bool fixed);
  /// Rounds down. The dividend must not be negative, unless it is divided by a fixed power of two.
  Ref divide(Ref dividend, const Size& by, bool fixed);

 private:
  Ref evaluate(const ir::Index& index, DType type);
  Ref evaluate(const ir::Index::Atom& atom, DType type);
  Ref divide_by_symbolic(Ref dividend, const Size& divisor);
  Ref occurrence(const Size& value, DType type, const ir::Digest& place);
  DType type_for(const ir::Index& index) const;

  ir::loop::Builder& builder_;
  bool is_gpu_;
  bool has_i64_;
  std::int64_t fixed_up_to_;
  std::vector<Ref> bound_{Ref{}};
  std::map<int, std::pair<ir::Index, int>> quotients_;
  std::map<int, std::pair<ir::Index, Ref>> caps_;
  ir::NodeMap<ir::Digest, ir::Index> shared_variables_;
  ir::NodeMap<ir::Digest, Ref> parameters_;
};

/// Whether `index >= 0` always holds, and for reasons that would not change with a tensor's long extents.
bool is_certain(const ir::Index& index);

/// The number of lanes that an index's lane variable runs over; 1 if it has none.
int lanes_of(const ir::Index& index);

}  // namespace tensorc::compiler
