#include "compiler/plan/bands.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

/// Keeps every row as aligned as it was.
constexpr std::int64_t pitch_multiple = 64;

/// One matrix of a library call, as it is stored.
struct CallMatrix {
  symbolic::Matrix* matrix;
  Size rows;
  Size columns;
  std::span<symbolic::BatchAxis> batch;
  Size symbolic::BatchAxis::* stride;
};

CallMatrix call_matrix(symbolic::Gemm& call, symbolic::Matrix& matrix, Size down, Size across,
                       Size symbolic::BatchAxis::* stride) {
  if (matrix.form != Matrix::Form::plain) std::swap(down, across);
  return {&matrix, down, across, call.batch, stride};
}

/// What depends on a tensor's layout, beside the loads of kernels, which take it as they find it.
struct Dependents {
  std::vector<CallMatrix> matrices{};
  std::vector<Sizes*> strides{};
  bool is_pinned = false;
};

std::vector<Dependents> dependents_in(std::span<Stored> stored) {
  std::vector<Dependents> found(stored.size());
  for (std::size_t id = 0; id < stored.size(); ++id) {
    for (Job& job : stored[id].jobs) {
      if (auto* kernel = std::get_if<KernelJob>(&job.work)) {
        found[id].strides.push_back(&kernel->strides);
        if (kernel->overlay) found[id].strides.push_back(&kernel->overlay->second);
      } else if (auto* gemm = std::get_if<GemmJob>(&job.work)) {
        symbolic::Gemm& call = gemm->call;
        found[gemm->left].matrices.push_back(call_matrix(call, call.a, call.m, call.k, &symbolic::BatchAxis::a));
        found[gemm->right].matrices.push_back(call_matrix(call, call.b, call.k, call.n, &symbolic::BatchAxis::b));
        found[id].matrices.push_back(call_matrix(call, call.c, call.m, call.n, &symbolic::BatchAxis::c));
      } else {
        found[id].is_pinned = true;
        if (const auto* call = std::get_if<CallJob>(&job.work); call && call->triangle)
          found[*call->triangle].is_pinned = true;
      }
    }
  }
  return found;
}

/// A place in a dense batch of matrices, or a step forward in it.
struct Cell {
  Size item;
  Size row;
  Size column;
};

class BandedTensor {
 public:
  explicit BandedTensor(Stored& stored)
      : stored_(stored),
        rank_(stored.layout.rank()),
        rows_(stored.layout.shape()[rank_ - 2]),
        columns_(stored.layout.shape()[rank_ - 1]),
        bytes_(size_of(stored.layout.dtype())) {}

  void compact(const Dependents& dependents) {
    if (rows_.is_symbolic() || columns_.is_symbolic()) return;
    const std::optional<ir::Interval> band = touched_band(dependents.matrices);
    if (!band) return;
    const Size pitch = ir::round_up(band->size(), pitch_multiple);
    if (2 * pitch > std::min(rows_, columns_)) return;
    const Size item = ir::round_up((rows_ - 1) * pitch + columns_, pitch_multiple);
    const auto moved = [&](Size offset) {
      const Cell cell = cell_at(offset);
      return cell.item * item + cell.row * pitch + cell.column;
    };

    Sizes strides = stored_.layout.strides();
    for (Size& stride : strides) stride = moved(stride);
    stored_.layout = {stored_.layout.dtype(), stored_.layout.shape(), strides, stored_.layout.alignment()};
    for (Sizes* own : dependents.strides) *own = strides;
    for (const CallMatrix& use : dependents.matrices) {
      use.matrix->address.offset = moved(use.matrix->address.offset / bytes_) * bytes_;
      use.matrix->leading = pitch;
      for (symbolic::BatchAxis& axis : use.batch) axis.*use.stride = moved(axis.*use.stride);
    }
  }

 private:
  Cell cell_at(Size offset) const { return {offset / columns_ / rows_, offset / columns_ % rows_, offset % columns_}; }

  /// The diagonals that are written or read. Fails if a call does not take the tensor as the matrices that it is.
  std::optional<ir::Interval> touched_band(std::span<const CallMatrix> matrices) const {
    ir::Interval band = stored_.valid.difference(rank_ - 1, rank_ - 2);
    for (const CallMatrix& use : matrices) {
      const Cell first = cell_at(use.matrix->address.offset / bytes_);
      Cell end{0, first.row + use.rows, first.column + use.columns};
      ir::Interval own{first.column - (end.row - 1), end.column - 1 - first.row};
      for (const symbolic::BatchAxis& axis : use.batch) {
        const Cell step = cell_at(axis.*use.stride);
        end.row += (axis.count - 1) * step.row;
        end.column += (axis.count - 1) * step.column;
        (step.column < step.row ? own.lo : own.hi) += (axis.count - 1) * (step.column - step.row);
      }
      if ((use.rows > 1 && use.matrix->leading != columns_) || end.row > rows_ || end.column > columns_)
        return std::nullopt;
      band = {std::min(band.lo, own.lo), std::max(band.hi, own.hi)};
    }
    return band;
  }

  Stored& stored_;
  int rank_;
  Size rows_;
  Size columns_;
  Size bytes_;
};

bool can_be_compacted(const Stored& stored, const Dependents& dependents) {
  const Sizes dense = ir::row_major_strides(stored.layout.shape());
  return !stored.home && !stored.written_by && !dependents.is_pinned && stored.layout.rank() >= 2 &&
         !stored.valid.empty() && stored.layout.strides() == dense &&
         std::ranges::all_of(dependents.strides, [&](const Sizes* own) { return *own == dense; });
}

}  // namespace

std::vector<Stored> compact_bands(std::vector<Stored> stored) {
  const std::vector<Dependents> dependents = dependents_in(stored);
  for (std::size_t id = 0; id < stored.size(); ++id) {
    if (can_be_compacted(stored[id], dependents[id])) BandedTensor(stored[id]).compact(dependents[id]);
  }
  return stored;
}

}  // namespace tensorc::compiler
