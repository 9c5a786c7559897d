#include "compiler/plan/scan.hpp"

#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/cost/parts.hpp"

namespace tensorc::compiler {

void add_scan(Ledger& ledger, StoredId id, const Target& target) {
  const ir::Definition tensor = ledger[id].tensor;
  Scan scan = Scan::of(tensor);
  KernelJob job{.value = tensor.body(), .active = truth(true), .scan = scan};
  int axis = tensor.scan_axis();
  int rank = tensor.rank();
  if (const std::optional<SplitScan> split = split_scan(tensor, target)) {
    Sizes strides = ledger[id].layout.strides();
    strides.insert(strides.begin() + axis, strides[axis] * split->shape[axis + 1]);
    scan.end = split->end;
    job = {.shape = split->shape, .strides = strides, .value = split->value, .active = split->active, .scan = scan};
    ++axis;
    ++rank;
  }
  ledger.add_job(id, std::move(job), tensor.carries_tuple() ? "a scan of tuples" : "a running sum",
                 first_variables(rank) & ~(VariableSet{1} << axis));
}

}  // namespace tensorc::compiler
