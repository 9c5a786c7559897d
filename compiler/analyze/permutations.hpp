#pragma once

// Groups of permutations of a tensor's axes, each of which may change its sign or conjugate it.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace tensorc::compiler {

/// T[x[order[0]], x[order[1]], ...] is T[x], or its negative, or the conjugate of either.
struct Symmetry {
  std::vector<int> order;
  bool negates = false;
  bool conjugates = false;

  int moved_axes() const;
};

/// A symmetry that swaps just two axes.
struct Mirror {
  int row;
  int column;
  bool conjugates = false;
  bool negates = false;
};

/// Axes whose indices a tensor's symmetries can bring into any order. So its **wedge**, where those do not rise, tells
/// all of it.
struct Interchangeable {
  std::vector<int> axes;
  /// Swap n exchanges `axes[n]` with the next, and leaves the rest of them. It may move other axes along.
  std::vector<Symmetry> swaps;

  bool moves_other_axes() const;
};

class SymmetryGroup {
 public:
  explicit SymmetryGroup(int rank);

  /// The identity comes first.
  const std::vector<Symmetry>& elements() const { return elements_; }
  bool is_trivial() const { return elements_.size() == 1; }
  bool has(std::span<const int> order) const;
  /// The first axis to which a symmetry takes this one.
  int orbit_of(int axis) const;

  /// Adds a symmetry and all that follow from it, unless those are too many to list.
  void add(const Symmetry& symmetry);

  SymmetryGroup fixing(std::span<const int> axes) const;
  SymmetryGroup without_conjugation() const;

  /// The symmetry that swaps just these two axes.
  std::optional<Mirror> mirror(int row, int column) const;
  /// The most of these axes that are interchangeable, in their order. Those that move no others are preferred.
  std::optional<Interchangeable> largest_among(std::span<const int> axes) const;
  /// Sets whose wedges can all be taken at once, each from one of the `kinds`. Their swaps leave the earlier sets
  /// alone.
  std::vector<Interchangeable> sets_among(std::span<const std::vector<int>> kinds) const;

 private:
  std::optional<Symmetry> swap_extending(const Interchangeable& set, int axis) const;

  std::vector<Symmetry> generators_;
  std::vector<Symmetry> elements_;
};

/// The numbers from `first` up to `end`.
std::vector<int> axes_from(int first, int end);

}  // namespace tensorc::compiler
