#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/facts.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The indices that are bound at some place in index notation, and the conditions of the `where`s around it. It proves
/// subscripts in bounds, and turns each reducer into a definition of its own:
///
///     y[i < 5, j < 2] = where(i > 0, sum[k](A[i - 1, k]), 0)
///
///     S[i] = sum[k](where(i > 0, A[i - 1, k], 0))      # over the indices that it uses, with the guards that it needs
///     y[i, j] = where(i > 0, S[i], 0)
class IndexScope {
 public:
  /// Adds the next variable.
  ir::Index bind(Size extent);
  /// The extents of all variables.
  const Sizes& extents() const { return extents_; }

  /// What is read until `pop_guard` is chosen only where `condition` equals `truth`.
  void push_guard(const ir::Scalar& condition, bool truth);
  void pop_guard() { guards_.pop_back(); }

  /// The variables bound between these two calls are reduced. The second returns the reducer's value.
  void open_reducer();
  ir::Scalar close_reducer(std::string_view name, ir::Op combiner, ir::Scalar body);

  /// A load if the integer subscripts are all quasi-affine, and otherwise a gather. Throws if one may be out of bounds,
  /// calling the tensor `name`.
  ir::Scalar read(std::string_view name, const ir::Definition& tensor, const std::vector<ir::Scalar>& subscripts);

 private:
  struct Guard {
    ir::Scalar condition;
    bool truth;
    /// What it implies that is made of inequalities alone.
    ir::Scalar on_indices;
  };

  struct Reducer {
    std::size_t first_variable;
    std::size_t first_guard;
    bool needs_outer_guards = false;
  };

  static ir::Scalar conjunction(std::span<const Guard> guards);
  /// Facts that cover all points where the guards from `first_guard` on hold.
  std::vector<ir::Facts> cases_from(std::size_t first_guard) const;
  bool is_inside(const ir::Scalar& subscript, Size extent, std::size_t first_guard) const;
  ir::Scalar checked(const ir::Scalar& subscript, std::string_view name, const ir::Definition& tensor, int axis);

  Sizes extents_;
  std::vector<Guard> guards_;
  std::vector<Reducer> reducers_;
};

}  // namespace tensorc::compiler
