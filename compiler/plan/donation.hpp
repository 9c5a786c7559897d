#pragma once

#include <optional>
#include <span>

#include "compiler/arena.hpp"
#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// The one job of a temporary, as it is if it writes over `donor`. None unless the two lie alike, and each
/// element is made from the donor's at its own place alone. Nothing may read the donor afterwards.
std::optional<KernelJob> written_over(std::span<const Stored> stored, StoredId temporary, StoredId donor,
                                      const Target& target);

/// Hands out parts of the donated inputs that nothing reads any more.
class DeadInputs {
 public:
  struct Place {
    symbolic::Address address;
    std::int64_t alignment;
  };

  explicit DeadInputs(const Target& target) : is_gpu_(target.is_gpu()) {}

  /// One with gaps is of no use.
  void add(int position, const TensorLayout& layout);
  /// In the smallest input that surely has room.
  std::optional<Place> take(const Size& bytes, DType dtype);
  void release(int position, const Size& offset);

 private:
  struct Input {
    int position;
    Size bytes;
    std::int64_t alignment;
    Arena parts{workspace_alignment};
  };

  bool is_gpu_;
  std::vector<Input> inputs_;  ///< From the smallest.
};

}  // namespace tensorc::compiler
