#pragma once

// Estimates of how much of each tensor is stored, in a program with block-sparse inputs. They follow from a few numbers
// for each pattern, so a pass can try many rewrites without listing a block. Where they err, it is towards too much.

#include <span>
#include <vector>

#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "ir/pattern.hpp"

namespace tensorc::compiler {

/// The share of a box that lies in stored blocks.
struct Density {
  struct Axis {
    double sections = 1;
    /// The root mean square of the sections' shares, over their mean. It is large if a few have most of the blocks.
    double skew = 1;
  };

  double share = 1;
  std::vector<Axis> axes{};  ///< Of a tensor, or of a value's variables. Those past the end are not cut.

  static Density of(const ir::Pattern& pattern);

  /// Where this and `other` both have blocks.
  Density meeting(const Density& other) const;
  /// After summing over all other variables.
  Density keeping(VariableSet variables) const;
};

class Occupancy {
 public:
  void add_input(const ir::Definition& input, const Density& density) { known_.insert_or_assign(input, density); }

  /// Outside these blocks a value is zero.
  Density of(const ir::Scalar& value) const;
  const Density& of(const ir::Definition& tensor) const;

  /// The share of points at which a condition may hold. It tests an input's elements, of which a share are present.
  double share_where(const ir::Scalar& condition) const;

  /// The time for a definition that would take `dense_seconds` if nothing were block-sparse.
  double seconds_for(const ir::Definition& definition, double dense_seconds, const CostModel& cost) const;

  /// For each of these definitions, the share of its work that is done if the others among them are all that read it.
  /// That is less than 1 for the product in `S * (X @ Y)`.
  std::vector<double> shares_read(std::span<const ir::Definition> definitions) const;

 private:
  Density of_load(const ir::Scalar& load) const;
  bool is_sparse(const ir::Scalar& read) const;

  mutable ir::NodeMap<ir::Definition, Density> known_;
};

}  // namespace tensorc::compiler
