#pragma once

// Decides what is stored, in which part of its box, and by which kernels and library calls.

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "compiler/analyze/permutations.hpp"
#include "compiler/fuse/regions.hpp"
#include "compiler/lower/batched/lower.hpp"
#include "compiler/plan/gemm.hpp"

namespace tensorc::compiler {

/// A position in the list of stored tensors.
using StoredId = int;

/// Another tensor that a kernel writes. See `ByProduct`.
struct FurtherResult {
  StoredId id;
  ir::Scalar value;
  std::vector<ir::Index> subscripts;
};

/// A generated kernel that writes its tensor where `active` holds. See `Nest`.
struct KernelJob {
  Sizes shape{};
  Sizes strides{};  ///< Those of the tensor, unless the kernel sees it in another shape.
  ir::Scalar value;
  ir::Scalar active;
  std::vector<int> row_axes{};
  std::optional<Scan> scan{};
  /// Where the tensors are that it reads from memory. The other loads are of reductions that it computes itself.
  ir::NodeMap<ir::Definition, StoredId> reads{};
  /// A tensor that earlier jobs have written into this one's own memory, and its strides there.
  std::optional<std::pair<ir::Definition, Sizes>> overlay{};
  std::optional<Mirror> mirror{};
  bool scatters = false;  ///< Whether its tensor is a scatter, whose domain and body are `shape` and `value`.
  /// If set, the loads that are not from memory are of sums over the entries of rows, which lie along this axis.
  std::optional<int> compressed_axis{};
  std::vector<FurtherResult> by_products{};
  std::vector<FurtherResult> companions{};
  std::vector<FurtherResult> at_terms{};
  std::optional<ir::Definition> carrier{};
  std::vector<FurtherResult> column_sums{};
  std::int64_t rows_in_part = 0;

  bool has_further_results() const {
    return !by_products.empty() || !companions.empty() || !at_terms.empty() || !column_sums.empty();
  }
};

struct GemmJob {
  symbolic::Gemm call;  ///< Its addresses are offsets from element (0, ..., 0) of each tensor.
  StoredId left;
  StoredId right;
  std::optional<StoredId> scales{};
};

/// A generated kernel that writes several tensors, of which its own is the last.
struct GroupJob {
  std::variant<BatchNest, TileNest> kernel;
  std::vector<StoredId> reads{};
  std::vector<StoredId> results{};
};

struct CallJob {
  symbolic::LibraryCall call;  ///< Its addresses are offsets, as above.
  std::optional<StoredId> triangle{};
  std::vector<StoredId> further_results{};  ///< In `a` and then in `b`.
};

struct Job {
  std::variant<KernelJob, GroupJob, GemmJob, CallJob> work;
  std::string reason;
  double flops = 0;
  double bytes = 0;
};

struct Stored {
  ir::Definition tensor;
  TensorLayout layout;
  std::optional<symbolic::Address> home{};  ///< Unless it is a temporary.
  ir::Zone valid;                           ///< Where its jobs write it, which is all that anything reads.
  std::vector<Job> jobs{};
  std::optional<StoredId> written_by{};  ///< If the job of another tensor writes it, that tensor.
};

/// The tensors that have to be written before one is.
std::set<StoredId> reads_of(const Stored& stored);

/// The stored tensors, of which the first are the program's inputs, and the next its outputs. A region
/// gives way to a kernel for small matrices that is faster.
std::vector<Stored> place(const ir::Program& program, std::vector<Region> regions, std::span<const TensorLayout> inputs,
                          std::span<const TensorLayout> outputs, const CostModel& cost);

}  // namespace tensorc::compiler
