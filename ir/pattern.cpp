#include "ir/pattern.hpp"

#include <utility>

namespace tensorc::ir {
namespace {

template <typename Word>
Digest digest_of_words(const std::vector<Word>& words) {
  return digest_of({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)});
}

}  // namespace

Pattern::Pattern(std::vector<Cuts> cuts, std::vector<std::int32_t> coordinates, std::int64_t count)
    : cuts_(std::move(cuts)), coordinates_(std::move(coordinates)) {
  offsets_.reserve(count + 1);
  for (std::int64_t block = 0; block < count; ++block) {
    std::int64_t elements = 1;
    for (int axis = 0; axis < rank(); ++axis) elements *= extent(block, axis);
    offsets_.push_back(offsets_.back() + elements);
  }
  Hasher hasher;
  hasher << count << digest_of_words(coordinates_);
  for (const Cuts& axis : cuts_) hasher << digest_of_words(axis);
  digest_ = hasher.digest();
}

Shape Pattern::shape() const {
  Shape extents;
  for (const Cuts& axis : cuts_) extents.push_back(axis.back());
  return extents;
}

Shape Pattern::shape(std::int64_t block) const {
  Shape extents(rank());
  for (int axis = 0; axis < rank(); ++axis) extents[axis] = extent(block, axis);
  return extents;
}

}  // namespace tensorc::ir
