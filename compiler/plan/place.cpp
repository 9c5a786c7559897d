#include "compiler/plan/place.hpp"

#include <functional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/fuse/batched/regions.hpp"
#include "compiler/plan/contraction.hpp"
#include "compiler/plan/epilogue.hpp"
#include "compiler/plan/lapack.hpp"
#include "compiler/plan/ledger.hpp"
#include "compiler/plan/scan.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// Whether computing half of a symmetric map saves more than storing the other half transposed costs.
bool gains_from_mirror(const Definition& map) {
  if (map.rank() < 2 || likely(map.shape().back() < 64)) return false;
  const double bytes = estimate(ir::element_count(map.shape())) * size_of(map.dtype());
  return bytes_read(map.body(), map.shape()) >= bytes || operations_of(map.body()) >= 32;
}

Job gemm_job(const symbolic::Gemm& call, StoredId left, StoredId right, const LibraryRoute& route) {
  const auto count = estimate(count_of(call.batch));
  const auto m = estimate(call.m);
  const auto n = estimate(call.n);
  const auto k = estimate(call.k);
  const char* reason =
      route.product.zone.is_whole() ? "a wide product" : "boxes that cover the part of a product that counts";
  if (call.has_triangle())
    reason = call.c.part == Matrix::Part::whole ? "a triangle times a matrix: trmm"
                                                : "half of a symmetric product: syrk or herk";
  return {GemmJob{call, left, right}, reason,
          count * m * n * k * flops_per_term(call.dtype) * (call.has_triangle() ? 0.5 : 1),
          count * (m * k + k * n + m * n * (call.beta == 0.0 ? 1 : 2)) * size_of(call.dtype)};
}

class Placer {
 public:
  Placer(const ir::Program& program, std::span<const TensorLayout> inputs, std::span<const TensorLayout> outputs,
         MergedValues merged, const CostModel& cost)
      : ledger_(program, inputs, outputs, std::move(merged)), cost_(cost), calls_(program, ledger_, cost.target()) {}

  void add(BatchRegion region) {
    const std::vector<Definition> operands = operands_of(region.nest.kernel);
    const std::vector<Definition> results = results_of(region.nest.kernel);
    ledger_.add_group({GroupJob{std::move(region.nest)}, "small matrices, through all their steps in local memory",
                       region.flops, region.bytes},
                      operands, results);
  }

  void add(Region region) {
    const std::vector<Definition> operands = operands_of(region.nest.kernel);
    const std::vector<Definition> results = results_of(region.nest.kernel);
    const char* reason = region.spared.empty() ? "a product in tiles, with what is made of it"
                                               : "streamed in tiles, so that no matrix in between is stored";
    Job job{GroupJob{std::move(region.nest)}, reason, region.flops};
    for (const auto* tensors : {&operands, &results}) {
      for (const Definition& tensor : *tensors)
        job.bytes += estimate(ir::element_count(tensor.shape())) * size_of(tensor.dtype());
    }
    if (region.remainder) remainders_.emplace(results.front(), *region.remainder);
    ledger_.add_group(std::move(job), operands, results, !region.remainder);
  }

  /// Places all else.
  std::vector<Stored> finish() && {
    while (const std::optional<Wanted> wanted = ledger_.take_next()) place(*wanted);
    return std::move(ledger_).close();
  }

 private:
  void place(const Wanted& wanted) {
    const StoredId id = wanted.id;
    const Definition tensor = ledger_[id].tensor;
    if (const auto rest = remainders_.find(tensor); rest != remainders_.end() && ledger_[id].written_by)
      ledger_.add_kernel(id, rest->second.value, rest->second.where, "the part that the product does not give");
    if (ledger_[id].valid.empty() || ledger_[id].written_by) return;
    if (const std::optional<Scalar> merged = ledger_.merged_value_of(tensor)) {
      ledger_.add_kernel(id, *merged, truth(true), "the parts of a sweep, merged");
    } else if (tensor.kind() == Definition::Kind::map) {
      if (ledger_.add_as_by_product(wanted, cost_.target())) return;
      const bool is_operand = wanted.must_be_stored && !ledger_[id].home;
      add_map(id, tensor.body(), truth(true),
              is_operand ? "an operand that has to be in memory" : "elementwise work, fused");
    } else if (tensor.kind() == Definition::Kind::scan) {
      if (!ledger_.nest_scan_in_reader(wanted, cost_.target())) add_scan(ledger_, id, cost_.target());
    } else if (is_row_sum(tensor)) {
      ledger_.add_row_sum(wanted, cost_.target());
    } else if (tensor.is_scatter()) {
      add_scatter(id);
    } else if (tensor.is_call()) {
      calls_.place(id, std::bind_front(&Placer::add_map, this, id));
    } else if (const auto route = staged_in_maps_.contains(tensor)
                                      ? std::nullopt
                                      : library_route_to(tensor, ledger_[id].layout, ledger_.layouts(), cost_)) {
      if (!staging_beats_library(*route, ledger_[id].layout, false, ledger_.layouts(), cost_))
        return add_library_product(id, *route);
      ledger_.add_reduction(id, "a product that reads and writes in its own layouts");
    } else if (!ledger_.nest_in_readers(wanted, cost_.target()) && !ledger_.add_as_by_product(wanted, cost_.target())) {
      ledger_.add_reduction(id, as_product(tensor) ? "a product too thin or small for the library"
                                                   : "a reduction, with what it reads fused in");
    }
  }

  void add_scatter(StoredId id) {
    const Definition tensor = ledger_[id].tensor;
    ledger_[id].valid = Zone(tensor.shape());
    const char* reason = "a scatter, with each element's terms in order";
    if (tensor.collisions() == ir::Collisions::atomic) reason = "a scatter, by atomic updates that commute exactly";
    if (tensor.collisions() == ir::Collisions::none) reason = "a scatter of at most one term to each element";
    if (tensor.collisions() == ir::Collisions::permutation) {
      reason = "a permutation";
    } else {
      ledger_.add_kernel(id, ir::zero(tensor.dtype()), truth(true), "what a scatter starts from");
    }
    ledger_.add_job(id,
                    {.shape = tensor.domain(),
                     .strides = ledger_[id].layout.strides(),
                     .value = tensor.body(),
                     .active = truth(true),
                     .scatters = true},
                    reason);
  }

  /// Writes `value` where `wanted` holds.
  void add_map(StoredId id, const Scalar& value, const Scalar& wanted, const char* reason) {
    const bool is_whole = is_true(wanted) && ledger_[id].valid.is_whole();
    const auto staged =
        is_whole ? product_to_stage_in(value, ledger_[id].layout, ledger_.layouts(), cost_) : std::nullopt;
    if (staged && !ledger_.is_shared(*staged)) {
      staged_in_maps_.insert(*staged);
      return ledger_.add_kernel(id, value, wanted, reason);
    }
    if (add_as_epilogue(id, value, wanted) || (is_true(wanted) && add_mirrored(id, value))) return;
    const AroundInsets rest = is_true(wanted) ? add_insets(id, value) : AroundInsets{wanted, value};
    ledger_.add_kernel(id, rest.value, rest.condition, reason);
  }

  /// Lets the library write products straight into their boxes of a map that puts them side by side.
  AroundInsets add_insets(StoredId id, const Scalar& value) {
    const auto is_sum = [](const Definition& tensor) { return tensor.kind() == Definition::Kind::reduce; };
    if (value.op() != Op::select || std::ranges::none_of(ir::tensors_in(value), is_sum)) return {truth(true), value};
    const TensorLayout whole = ledger_[id].layout;
    return offer_insets(value, whole.shape(), [&](const Epilogue& inset, const Sizes& corner) {
      const Definition& product = inset.product.tensor();
      const auto is_read = [&](const Scalar& node) { return ir::is_read(node) && node.tensor() == product; };
      if (ledger_.is_shared(product) || std::ranges::count_if(ir::nodes_of(value), is_read) > 1) return false;
      const std::optional<LibraryRoute> route = library_route(product, cost_);
      if (!route || !route->product.zone.is_whole() || route->cover.starts_from_zero) return false;
      const std::vector<ir::Index> first(corner.begin(), corner.end());
      const Size offset = ir::offset_of(first, whole.strides()).constant() * size_of(whole.dtype());
      // Tensor cores need rows that start at multiples of 16 bytes.
      const auto is_aligned = [](const Size& stride) { return surely(stride == 1) || divides(8, stride); };
      if (ir::is_half(whole.dtype()) && !(divides(16, offset) && std::ranges::all_of(whole.strides(), is_aligned)))
        return false;
      std::optional<GemmCalls> fitted =
          fit_gemm(*route, layout_through(whole, inset.product), ledger_.layouts(), cost_);
      if (!fitted) return false;
      for (symbolic::Gemm& call : fitted->calls) call.c.address.offset += offset;
      add_product(id, inset, *route, *fitted, truth(true));
      return true;
    });
  }

  /// Lets the library write a product straight into the one map that reads it.
  bool add_as_epilogue(StoredId id, const Scalar& value, const Scalar& wanted) {
    std::optional<LibraryRoute> route;
    std::optional<GemmCalls> fitted;
    // Such is the gradient of a weight in f32 that is multiplied in 16 bits.
    const bool widens = value.op() == Op::cast && value.dtype() == DType::f32 &&
                        ir::is_half(value.operand(0).dtype()) && cost_.target().blas_widens &&
                        !cost_.options().strict && ledger_[id].home &&
                        cost_.target().has_blas_for(value.operand(0).dtype());
    const auto fits = [&](const Epilogue& found) {
      const Definition& product = found.product.tensor();
      route = ledger_.is_shared(product) ? std::nullopt : library_route(product, cost_);
      if (!route) return false;
      if (widens && (found.addend || !route->product.zone.is_whole())) return false;
      // The triangular routines do not take every alpha and beta.
      if (route->cover.runs[0].triangle && (found.addend || found.factor || found.scale.imag() != 0)) return false;
      fitted = fit_gemm(*route, layout_through(ledger_[id].layout, found.product), ledger_.layouts(), cost_);
      return fitted.has_value();
    };
    const bool allows_factor = !cost_.options().strict && cost_.target().blas_reads_scales;
    const std::optional<Epilogue> epilogue =
        find_epilogue(widens ? value.operand(0) : value, ledger_[id].tensor.shape(), allows_factor, fits);
    if (!epilogue || !route || !fitted || (widens && (epilogue->otherwise || route->cover.starts_from_zero)))
      return false;
    for (symbolic::Gemm& call : fitted->calls) {
      call.widens = widens;
      if (widens) call.c.address.offset *= size_of(DType::f32) / size_of(call.dtype);
    }
    add_product(id, *epilogue, *route, *fitted, wanted);
    return true;
  }

  bool add_mirrored(StoredId id, const Scalar& value) {
    const Definition tensor = ledger_[id].tensor;
    if (tensor.kind() != Definition::Kind::map || value != tensor.body() || !ledger_[id].valid.is_whole()) return false;
    const std::optional<Mirror> symmetry = gains_from_mirror(tensor) ? symmetries_.mirror_of(tensor) : std::nullopt;
    if (!symmetry) return false;
    const std::vector<ir::Index> axes = ir::axes_of(tensor.shape());
    const Scalar is_lower = ir::at_most(axes[symmetry->column], axes[symmetry->row]);
    const Scalar lower = simplify(value, ir::Facts(zone_of(is_lower, tensor.shape())));
    ledger_.add_job(id, {.value = lower, .active = is_lower, .mirror = symmetry},
                    "symmetric, so each tile is stored with its mirror image", first_variables(tensor.rank()));
    return true;
  }

  void add_library_product(StoredId id, const LibraryRoute& route) {
    const Stored& stored = ledger_[id];
    const Scalar load = ir::whole_load(stored.tensor);
    const std::optional<GemmCalls> fitted = fit_gemm(route, stored.layout, ledger_.layouts(), cost_);
    const Scalar plain = through_plain_product(route, cost_);
    const double copying = cost_.kernel(0, 2 * stored.valid.volume() * size_of(load.dtype()), load.dtype());
    const bool is_plain = plain == load && stored.layout == Layouts::temporary(stored.tensor);
    if (fitted && (is_plain || fitted->seconds <= 1.5 * route.seconds + copying)) {
      add_product(id, {truth(true), 1, std::nullopt, load, std::nullopt, std::nullopt}, route, *fitted, truth(true));
    } else if (is_plain) {
      ledger_.add_reduction(id, "a product whose sizes the library does not take");
    } else {
      ledger_.add_copy(id, plain, "a product, from the layout and type that the library writes");
    }
  }

  void add_product(StoredId id, const Epilogue& epilogue, const LibraryRoute& route, const GemmCalls& fitted,
                   const Scalar& wanted) {
    const Definition& product = epilogue.product.tensor();
    // The other part may be read off any part of the product, demanded or not.
    if (epilogue.otherwise && reads(*epilogue.otherwise, product)) ledger_[id].valid = Zone(ledger_[id].tensor.shape());
    const Scalar inside = conjoin(wanted, epilogue.condition);

    const Scalar written = lies_in(results_of(product, route.product.zone), epilogue.product.subscripts());
    const Scalar rest = epilogue.addend.value_or(ir::zero(product.dtype()));

    // Beta can scale the addend only if every call that starts a sum applies it.
    const bool starts_from_rest = epilogue.addend || route.cover.starts_from_zero;
    const Scaled start = route.cover.starts_from_zero || !epilogue.addend ? Scaled{1, rest} : split_scale(rest);
    if (starts_from_rest) add_map(id, start.rest, conjoin(inside, written), "what the product is added to");

    const StoredId left = ledger_.want_stored(fitted.left.tensor, fitted.left.layout, fitted.left.demand);
    const StoredId right = ledger_.want_stored(fitted.right.tensor, fitted.right.layout, fitted.right.demand);
    for (symbolic::Gemm call : fitted.calls) {
      call.alpha *= epilogue.scale;
      if (starts_from_rest && call.beta == 0.0) call.beta = start.scale;
      Job job = gemm_job(call, left, right, route);
      if (epilogue.factor) std::get<GemmJob>(job.work).scales = want_scales(call, *epilogue.factor);
      ledger_[id].jobs.push_back(std::move(job));
    }

    ledger_.add_kernel(id, rest, conjoin(inside, negate(written)), "where the product is zero");
    if (!epilogue.otherwise) return;
    const std::pair overlay(product, layout_through(ledger_[id].layout, epilogue.product).strides());
    ledger_.add_kernel(id, *epilogue.otherwise, conjoin(wanted, negate(epilogue.condition)),
                       "the part that the product does not give", overlay);
  }

  /// Alpha and beta in memory, for a call whose alpha has a factor that is known only when it runs.
  StoredId want_scales(const symbolic::Gemm& call, const Scalar& factor) {
    const DType dtype = ir::compute_type(call.dtype);
    const Scalar alpha = ir::binary(Op::mul, ir::cast(factor, dtype), ir::constant(call.alpha, dtype));
    const Scalar body = ir::select(ir::at_most(ir::Index::axis(0, 2), 0), alpha, ir::constant(call.beta, dtype));
    const Definition scales = simplify(Definition::map("scales", {2}, body));
    return ledger_.want_stored(scales, Layouts::temporary(scales), Zone(scales.shape()));
  }

  Ledger ledger_;
  const CostModel& cost_;
  LibraryCalls calls_;
  ir::NodeMap<Definition, Remainder> remainders_;
  Symmetries symmetries_{false};
  ir::NodeSet<Definition> staged_in_maps_;
};

}  // namespace

std::set<StoredId> reads_of(const Stored& stored) {
  std::set<StoredId> ids;
  if (stored.written_by && stored.jobs.empty()) ids.insert(*stored.written_by);
  for (const Job& job : stored.jobs) {
    std::visit(
        Overloaded{[&](const KernelJob& kernel) {
                     for (const auto& [tensor, id] : kernel.reads) ids.insert(id);
                   },
                   [&](const GroupJob& group) { ids.insert(group.reads.begin(), group.reads.end()); },
                   [&](const GemmJob& gemm) { ids.insert({gemm.left, gemm.right, gemm.scales.value_or(gemm.left)}); },
                   [&](const CallJob& call) {
                     if (call.triangle) ids.insert(*call.triangle);
                   }},
        job.work);
  }
  return ids;
}

std::vector<Stored> place(const ir::Program& program, std::vector<Region> regions, std::span<const TensorLayout> inputs,
                          std::span<const TensorLayout> outputs, const CostModel& cost) {
  const Layouts layouts(program, inputs, outputs);
  const Rival is_beaten = [&](std::span<const Definition> members, double seconds) {
    return std::ranges::none_of(members, &Definition::is_call) && is_better_apart(members, seconds, layouts, cost);
  };
  std::vector<BatchRegion> batches = find_batch_regions(program, regions, is_beaten, layouts, cost);
  if (!batches.empty() && !regions.empty()) {
    std::vector<OtherKernel> others;
    for (const BatchRegion& batch : batches)
      others.push_back({operands_of(batch.nest.kernel), results_of(batch.nest.kernel)});
    regions = find_regions(program, layouts, others, cost);
  }
  std::erase_if(regions,
                [&](const Region& region) { return is_better_apart(region.members, region.seconds, layouts, cost); });
  MergedValues merged;
  for (Region& region : regions) merged.merge(region.merged);

  Placer placer(program, inputs, outputs, std::move(merged), cost);
  for (BatchRegion& batch : batches) placer.add(std::move(batch));
  for (Region& region : regions) placer.add(std::move(region));
  return std::move(placer).finish();
}

}  // namespace tensorc::compiler
