#pragma once

// The books that placing keeps: which tensors are wanted, where, by which kernels, and the jobs made so far.

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/plan/nesting.hpp"
#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// A kernel job that is still taking in reductions.
struct OpenKernel {
  StoredId owner;
  std::size_t job;
  Host host;
  int nested = 0;
  std::map<StoredId, std::vector<ir::Zone>> read{};  ///< What it reads of each tensor.
  ir::NodeSet<ir::Definition> gathered{};
  double share_read = 1;  ///< Of those zones, where its masks say more than a zone can.
};

/// The reads so far of a tensor that has not been placed yet.
struct Wanted {
  StoredId id;
  std::map<OpenKernel*, std::vector<Use>> uses{};
  bool must_be_stored = false;
};

class Ledger {
 public:
  /// Starts with the outputs wanted. The tensors that are `merged` have those values in place of their definitions.
  Ledger(const ir::Program& program, std::span<const TensorLayout> inputs, std::span<const TensorLayout> outputs,
         MergedValues merged);

  const Layouts& layouts() const { return layouts_; }
  Stored& operator[](StoredId id) { return stored_[id]; }
  /// Whether it is an output, a group reads or writes it, or several definitions read it.
  bool is_shared(const ir::Definition& tensor) const { return shared_.contains(tensor); }

  std::optional<ir::Scalar> merged_value_of(const ir::Definition& tensor) const;

  /// Adds the job of a group, before anything is placed. A result may be an input that the program does not have.
  /// Unless it `writes_all` of its results, those are wanted only where they are read.
  void add_group(Job job, std::span<const ir::Definition> operands, std::span<const ir::Definition> results,
                 bool writes_all = true);

  /// The next tensor to place. They come from the outputs back to the inputs, so all its reads are known.
  std::optional<Wanted> take_next();
  /// Notes that part of a tensor must be in memory with this layout.
  StoredId want_stored(const ir::Definition& tensor, const TensorLayout& layout, const ir::Zone& demand);

  /// Memory for a result that a job cannot help writing.
  StoredId add_unread(const ir::Definition& tensor);

  /// The condition that a point of a tensor is both demanded and `wanted`.
  ir::Scalar active_in(StoredId id, const ir::Scalar& wanted) const;

  /// Adds a kernel job, and notes what it reads. `row_identity` is as in `Host`.
  void add_job(StoredId id, KernelJob job, std::string reason, std::optional<VariableSet> row_identity = {});
  /// The same for `value` where a point is demanded and `wanted`, unless there is no such point.
  void add_kernel(StoredId id, const ir::Scalar& value, const ir::Scalar& wanted, std::string reason,
                  std::optional<std::pair<ir::Definition, Sizes>> overlay = {});
  /// A kernel for a tensor that is a reduction.
  void add_reduction(StoredId id, std::string reason);
  /// A kernel whose `value` is one load, maybe cast or masked, of a temporary that nothing else shares.
  void add_copy(StoredId id, const ir::Scalar& value, std::string reason);
  /// Computes a reduction inside the kernels that read it, if that is no more work than a kernel of its own.
  bool nest_in_readers(const Wanted& wanted, const Target& target);
  /// The same for a scan that one kernel reads, a row for each of its own.
  bool nest_scan_in_reader(const Wanted& wanted, const Target& target);
  /// Computes a sum over the entries of each row inside the one map that reads it, or else in a kernel of its own.
  void add_row_sum(const Wanted& wanted, const Target& target);

  /// Has a kernel that reads a statistic of each of its rows compute and store it.
  bool add_as_by_product(const Wanted& wanted, const Target& target);

  std::vector<Stored> close() &&;

 private:
  using Key = std::tuple<int, ir::Digest, Sizes, Size>;
  using UsesOf = std::function<std::vector<Use>(const ir::Scalar& load)>;

  /// More than that of anything that it reads. A product leaves room for the packed copies between them. A call's
  /// other results come before the one whose job writes them.
  int height_of(const ir::Definition& definition);
  Key key_of(const ir::Definition& tensor, const TensorLayout& layout);
  /// Notes that part of a tensor is read. Returns null for an input, which needs no placing.
  Wanted* want(const ir::Definition& tensor, const TensorLayout& layout, const ir::Zone& demand);

  OpenKernel& open_kernel(StoredId id, KernelJob job, std::string reason);
  KernelJob& job_of(const OpenKernel& kernel);
  /// Notes what `value` reads at the points `zone` of a kernel, or of a reduction in it.
  void note_reads(OpenKernel& kernel, const ir::Scalar& value, const ir::Zone& zone, const UsesOf& uses_of);
  /// Whether a kernel has room for one more reduction, with these uses, and for so many more arguments.
  bool has_room(const OpenKernel& kernel, const ir::Definition& reduction, std::size_t uses, int added,
                const Target& target);
  /// Whether `tensor` has to be written before `reader` is, by way of anything but a kernel's own read of it.
  bool is_needed_before(StoredId tensor, const OpenKernel& reader);
  void nest(OpenKernel& kernel, const ir::Definition& reduction, const ir::Zone& demand, const std::vector<Use>& uses);

  Layouts layouts_;
  MergedValues merged_;
  ir::NodeMap<ir::Definition, StoredId> inputs_;
  ir::NodeMap<ir::Definition, int> heights_;
  ir::NodeSet<ir::Definition> shared_;
  std::deque<Stored> stored_;
  std::deque<OpenKernel> kernels_;
  std::map<Key, Wanted> waiting_;
};

}  // namespace tensorc::compiler
