#pragma once

// One generated kernel that does the jobs of several, so that what they share is read and computed once:
//
//     m[i] = 0.9 * m0[i] + g[i];   w[i] = w0[i] - m[i]       both at each point
//     d[i, j] = f(x[i, j]);        s[j] = sum[i](d[i, j])    d at each term of the sum
//     a[j] = sum[i](x[i, j]);      b[j] = max[i](x[i, j])    one fold of two components
//     y = x - sum[k](x[i, k]);     s[j] = sum[i](y[i, j])    the parts of s as a GPU goes along the rows

#include <optional>
#include <span>
#include <vector>

#include "compiler/analyze/variables.hpp"
#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

class JointKernel {
 public:
  /// The job of one tensor, if it is a generated kernel that can take others in.
  static std::optional<JointKernel> of(std::span<const Stored> stored, StoredId id, const CostModel& cost);
  /// One kernel for both, if their points match and it is estimated faster. Each may read the other's results, but
  /// nothing may have to come between them.
  static std::optional<JointKernel> of_both(const JointKernel& a, const JointKernel& b);

  std::vector<StoredId> results() const;
  const ir::NodeMap<ir::Definition, StoredId>& reads() const { return reads_; }
  double bytes() const { return bytes_; }
  /// Whether its launch takes longer than its traffic.
  bool is_tiny() const;
  bool has_several_reductions() const { return reductions_.size() > 1; }

  /// The tensor whose job it is, and that job, which leaves out the results that are not `wanted` where it can.
  std::pair<StoredId, KernelJob> job(const std::set<StoredId>& wanted) const;

 private:
  enum class Role : std::uint8_t { at_points, at_rows, at_terms, down_columns };

  struct Member {
    StoredId id;
    Role role;
    ir::Scalar own_value;                         ///< Over the tensor's own axes.
    ir::NodeMap<ir::Definition, StoredId> reads;  ///< Those of the job that it comes from.
    std::vector<ir::Index> subscripts;            ///< In the kernel's axes, and then the variables of `terms_`.
    ir::Scalar value;                             ///< In those too, and from memory that the kernel does not write.
    // What `from_memory` has made so far of its own value, and of the reductions in it.
    mutable std::optional<ir::Scalar> inlined{};
    mutable ir::NodeMap<ir::Definition, ir::Definition> nested{};
  };

  /// The terms of a reduction that is computed once a row.
  struct Terms {
    Sizes extents;
    ir::Scalar condition;
    friend bool operator==(const Terms&, const Terms&) = default;
  };

  JointKernel(std::span<const Stored> stored, const CostModel& cost) : stored_(stored), cost_(&cost) {}

  Sizes row_shape() const;
  Sizes extents_for(Role role) const;
  static Terms terms_of(const ir::Definition& reduction);
  ir::Index offset_of(const ir::Scalar& load) const;
  ir::Index offset_of(const Member& member) const;

  bool reads_any_of(const JointKernel& other) const;
  /// Whether it can be the kernel's own result, which has a stride for each axis.
  bool can_own(const Member& member) const;

  bool take_at_points(const JointKernel& guest);
  bool take_at_rows(const JointKernel& guest);
  bool take_at_terms(const JointKernel& guest);
  bool take_down_columns(const JointKernel& guest);
  void take(const JointKernel& guest, std::span<const ir::Index> point, std::optional<Role> role);

  /// Works out all that follows from the members, and says whether they make a good kernel.
  bool settle();
  std::optional<ir::Scalar> from_memory(const Member& member, const ir::Scalar& value);
  std::optional<ir::Scalar> by_rows(const ir::Scalar& value, VariableSet along,
                                    ir::NodeMap<ir::Scalar, ir::Scalar>& known);
  std::optional<ir::Scalar> from_memory(const Member& member);
  bool is_short(const ir::Definition& reduction) const;
  /// A reduction over `terms_`.
  std::optional<ir::Definition> carrier_among(std::span<const ir::Definition> reductions) const;
  /// Those of `reductions_` that a kernel computes for these values.
  std::vector<ir::Definition> reductions_in(std::vector<ir::Scalar> values) const;
  bool runs_one_way() const;
  void estimate();

  std::span<const Stored> stored_;
  const CostModel* cost_;
  Sizes shape_;
  std::vector<int> row_axes_;
  std::vector<Member> members_;
  std::optional<Terms> terms_;  ///< Where the members are stored that have that role.
  /// Of the members that are sums down columns. Their subscripts go on with the row in the part, and their values are
  /// terms.
  std::int64_t rows_in_part_ = 0;

  ir::NodeMap<ir::Definition, StoredId> reads_;
  ir::NodeSet<ir::Definition> nested_;
  /// Those that are computed once a row, each after those that it reads. All have `row_shape`, and are read at its
  /// axes.
  std::vector<ir::Definition> reductions_;
  std::size_t nodes_ = 0;
  double bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace tensorc::compiler
