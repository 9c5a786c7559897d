#pragma once

// What the generator of random programs knows while it writes one.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tensorc/descriptor.hpp"
#include "tests/support/random.hpp"

namespace tensorc::testing {

/// An input, or the result of an earlier statement.
struct Operand {
  std::string name;
  DType dtype;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
};

using TypeFilter = bool (*)(DType);
inline bool any_type(DType /*dtype*/) { return true; }

class Draft : public Random {
 public:
  /// Nearly all its tensors have `favoured` types.
  Draft(std::uint64_t seed, TypeFilter favoured);

  /// One of the few extents that this program favours, so that shapes often match.
  std::int64_t extent() { return among(extents_); }
  /// Short leading axes.
  Shape batch();
  /// Mostly the one type that this program favours.
  DType dtype(TypeFilter filter = any_type);

  /// These prefer what the program already has, the newest most, and otherwise add an input.
  Operand operand(int least_rank = 0, TypeFilter filter = any_type);
  Operand shaped(const Shape& shape, TypeFilter filter = any_type);
  /// Something that broadcasts to `shape`.
  Operand broadcasting(Shape shape, TypeFilter filter = any_type);

  Operand new_input(DType dtype, const Shape& shape);
  /// Dense or transposed, stepped, reversed, padded, misaligned; for an input, also broadcast.
  Descriptor layout(DType dtype, const Shape& shape, bool is_input);

  /// Adds the statement that `write` gives, as the text after the name, unless it would take too long to test.
  bool try_statement(const std::function<std::string(Draft&)>& write);

  const std::string& text() const { return text_; }
  const std::vector<std::string>& defined() const { return defined_; }
  std::vector<Descriptor> inputs_of(const std::string& text) const;

 private:
  DType random_type();
  Operand choose(const std::function<bool(const Operand&)>& fits, const std::function<Operand()>& otherwise);

  std::vector<std::int64_t> extents_;
  TypeFilter favoured_;
  DType dtype_;
  Shape common_batch_;  ///< If not empty, the program is mostly about this batch of small matrices.
  std::vector<Operand> operands_;
  std::map<std::string, Descriptor> inputs_;
  std::vector<std::string> defined_;
  std::string text_;
};

/// One statement of any family, from just after its name.
std::string random_statement(Draft& draft);

}  // namespace tensorc::testing
