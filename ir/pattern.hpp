#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/digest.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::ir {

/// The bounds of an axis's sections, from 0 to its extent. One that repeats bounds an empty section.
using Cuts = std::vector<std::int64_t>;

/// Which blocks a block-sparse tensor has. It never changes, and says nothing of where they are.
class Pattern {
 public:
  /// `coordinates` has a row of section numbers for each of `count` blocks. They must be in range.
  Pattern(std::vector<Cuts> cuts, std::vector<std::int32_t> coordinates, std::int64_t count);

  int rank() const { return static_cast<int>(cuts_.size()); }
  const std::vector<Cuts>& cuts() const { return cuts_; }
  Shape shape() const;

  std::int64_t count() const { return std::ssize(offsets_) - 1; }
  const std::vector<std::int32_t>& coordinates() const { return coordinates_; }
  std::span<const std::int32_t> coordinates(std::int64_t block) const {
    return std::span(coordinates_).subspan(block * rank(), rank());
  }
  std::int64_t origin(std::int64_t block, int axis) const { return cuts_[axis][coordinates(block)[axis]]; }
  std::int64_t extent(std::int64_t block, int axis) const {
    return cuts_[axis][coordinates(block)[axis] + 1] - origin(block, axis);
  }
  Shape shape(std::int64_t block) const;

  /// Where a block starts when they are packed: in order, each row-major, with no gaps.
  std::int64_t offset(std::int64_t block) const { return offsets_[block]; }
  /// The number of stored elements.
  std::int64_t size() const { return offsets_.back(); }

  const Digest& digest() const { return digest_; }

 private:
  std::vector<Cuts> cuts_;
  std::vector<std::int32_t> coordinates_;
  std::vector<std::int64_t> offsets_{0};
  Digest digest_;
};

}  // namespace tensorc::ir
