#include "compiler/plan/place.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <tuple>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/plan/epilogue.hpp"
#include "compiler/plan/nesting.hpp"
#include "compiler/plan/split.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Facts;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// A kernel takes in no more reductions than this.
constexpr int most_nested = 16;

/// A kernel job that is still taking in reductions.
struct OpenKernel {
  StoredId owner;
  std::size_t job;
  Host host;
  int nested = 0;
  std::map<StoredId, Zone> read{};  ///< What it reads of each tensor.
  double share_read = 1;            ///< Of those zones, where its masks say more than a zone can.
};

/// The reads so far of a tensor that has not been placed yet.
struct Wanted {
  StoredId id;
  std::map<OpenKernel*, std::vector<Use>> uses{};
  bool must_be_stored = false;
};

Scalar whole_load(const Definition& tensor) { return ir::load(tensor, ir::axes_of(tensor.shape())); }

/// Whether computing half of a symmetric map saves more than storing the other half transposed costs.
bool gains_from_mirror(const Definition& map) {
  if (map.rank() < 2 || map.shape().back() < 64) return false;
  const double bytes = static_cast<double>(ir::element_count(map.shape())) * size_of(map.dtype());
  return bytes_read(map.body(), map.shape()) >= bytes || operations_of(map.body()) >= 32;
}

/// Places tensors from the outputs back to the inputs, so that all reads of each are known when its turn comes.
class Placer {
 public:
  Placer(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> outputs,
         const CostModel& cost)
      : layouts_(program, inputs, outputs), cost_(cost) {
    for (const Definition& definition : ir::definitions_of(program.outputs)) {
      height_of(definition);
      for (const Definition& operand : ir::operands_of(definition)) ++readers_[operand];
    }
    for (const Definition& input : program.inputs) {
      stored_.push_back(
          {input, inputs[input.position()], Address{Address::Base::input, input.position()}, Zone(input.shape())});
    }
    std::vector<StoredId> copies;
    for (int n = 0; n < std::ssize(outputs); ++n) {
      const Definition& output = program.outputs[n];
      const auto id = static_cast<StoredId>(stored_.size());
      stored_.push_back({output, outputs[n], Address{Address::Base::output, n}, Zone(output.shape())});
      readers_[output] += 2;
      const bool is_first = output.kind() != Definition::Kind::input &&
                            std::ranges::find(program.outputs, output) - program.outputs.begin() == n;
      if (is_first) waiting_.emplace(key_of(output, outputs[n]), Wanted{id, {}, true});
      if (!is_first && outputs[n].size() > 0) copies.push_back(id);
    }
    for (const StoredId id : copies)
      add_kernel(id, whole_load(stored_[id].tensor), truth(true), "a copy, since the result is also elsewhere");
  }

  std::vector<Stored> run() && {
    while (!waiting_.empty()) place(std::move(waiting_.extract(std::prev(waiting_.end())).mapped()));
    for (OpenKernel& kernel : kernels_) {
      Job& job = stored_[kernel.owner].jobs[kernel.job];
      std::get<KernelJob>(job.work).row_axes = kernel.host.row_axes();
      for (const auto& [id, zone] : kernel.read)
        job.bytes += kernel.share_read * zone.volume() * size_of(stored_[id].tensor.dtype());
    }
    return {stored_.begin(), stored_.end()};
  }

 private:
  /// More than that of anything that it reads. A product leaves room for the packed copies between them.
  int height_of(const Definition& definition) {
    if (const auto known = heights_.find(definition); known != heights_.end()) return known->second;
    int below = 0;
    for (const Definition& operand : ir::operands_of(definition)) below = std::max(below, height_of(operand));
    return heights_[definition] = below + (definition.kind() == Definition::Kind::reduce ? 2 : 1);
  }

  using Key = std::tuple<int, ir::Digest, Strides, std::int64_t>;
  Key key_of(const Definition& tensor, const Descriptor& layout) {
    return {height_of(tensor), tensor.digest(), layout.strides(), layout.alignment()};
  }

  /// Notes that part of a tensor is read. Returns null for an input, which needs no placing.
  Wanted* want(const Definition& tensor, const Descriptor& layout, const Zone& demand) {
    if (tensor.kind() == Definition::Kind::input) return nullptr;
    const auto [entry, is_new] =
        waiting_.try_emplace(key_of(tensor, layout), Wanted{static_cast<StoredId>(stored_.size())});
    if (is_new) stored_.push_back({tensor, layout, std::nullopt, demand});
    Zone& valid = stored_[entry->second.id].valid;
    valid = hull(valid, demand);
    return &entry->second;
  }

  KernelJob& job_of(const OpenKernel& kernel) {
    return std::get<KernelJob>(stored_[kernel.owner].jobs[kernel.job].work);
  }

  /// Notes what `value` reads at the points `zone`, in a kernel where a load stands at the uses that `uses_of` gives.
  void note_reads(OpenKernel& kernel, const Scalar& value, const Zone& zone,
                  const std::function<std::vector<Use>(const Scalar&)>& uses_of) {
    ir::NodeMap<Scalar, Zone> demands;
    ir::for_each_read(value, Facts(zone), [&](const Scalar& read, const Facts& facts) {
      const Shape& shape = read.tensor().shape();
      const Zone demand = read.op() == Op::load ? facts.zone().image(read.subscripts(), shape) : Zone(shape);
      const auto [known, is_new] = demands.try_emplace(read, demand);
      if (!is_new) known->second = hull(known->second, demand);
    });
    for (const Scalar& read : ir::nodes_of(value)) {
      if (read.op() != Op::load && read.op() != Op::gather) continue;
      const Definition& tensor = read.tensor();
      const Zone demand = demands.contains(read) ? demands.at(read) : Zone::nothing(tensor.shape());
      const auto& overlay = job_of(kernel).overlay;
      StoredId id = kernel.owner;
      if (!overlay || overlay->first != tensor) {
        Wanted* wanted = want(tensor, layouts_.of(tensor), demand);
        id = wanted != nullptr ? wanted->id : tensor.position();
        job_of(kernel).reads[tensor] = id;
        if (wanted != nullptr && read.op() == Op::gather) wanted->must_be_stored = true;
        if (wanted != nullptr && read.op() == Op::load)
          std::ranges::copy(uses_of(read), std::back_inserter(wanted->uses[&kernel]));
      }
      const auto [known, is_new] = kernel.read.try_emplace(id, demand);
      if (!is_new && id != kernel.owner) known->second = hull(known->second, demand);
    }
  }

  OpenKernel& open_kernel(StoredId id, KernelJob job, std::string reason) {
    Stored& stored = stored_[id];
    if (job.shape.empty()) std::tie(job.shape, job.strides) = std::tie(stored.layout.shape(), stored.layout.strides());
    const Shape shape = job.shape;
    const Scalar computed = masked(job.active, job.value);
    const double points = zone_of(job.mirror ? truth(true) : job.active, shape).volume();
    const double flops =
        zone_of(split_guard(computed, false).condition, shape).volume() * (flops_of(job.value) + (job.scans ? 1 : 0));
    stored.jobs.push_back({std::move(job), std::move(reason), flops, points * size_of(stored.tensor.dtype())});
    return kernels_.emplace_back(OpenKernel{id, stored.jobs.size() - 1, Host{shape}});
  }

  void note_own_reads(OpenKernel& kernel) {
    const Shape& shape = kernel.host.shape;
    note_reads(kernel, masked(job_of(kernel).active, job_of(kernel).value), Zone(shape),
               [&](const Scalar& load) { return std::vector<Use>{{shape, load.subscripts()}}; });
  }

  /// The condition that a point is both demanded and `wanted`.
  Scalar active_in(StoredId id, const Scalar& wanted) const {
    const Shape& shape = stored_[id].tensor.shape();
    return simplify(conjoin(lies_in(stored_[id].valid, ir::axes_of(shape)), wanted), Facts(Zone(shape)));
  }

  void add_kernel(StoredId id, const Scalar& value, const Scalar& wanted, std::string reason,
                  std::optional<std::pair<Definition, Strides>> overlay = {}) {
    const Scalar active = active_in(id, wanted);
    if (is_false(active)) return;
    const Scalar simple = simplify(value, Facts(zone_of(active, stored_[id].tensor.shape())));
    note_own_reads(
        open_kernel(id, {.value = simple, .active = active, .overlay = std::move(overlay)}, std::move(reason)));
  }

  void nest(OpenKernel& kernel, const Definition& reduction, const Zone& demand, const std::vector<Use>& uses) {
    ++kernel.nested;
    const Shape domain = reduction.domain();
    Zone zone(domain);
    for (const ir::Index& constraint : demand.constraints()) zone.constrain(constraint);
    const double share = share_of_zone(
        split_guard(reduction.body(), ir::identity_of(reduction.combiner(), reduction.dtype())).condition, domain);
    if (reduction == stored_[kernel.owner].tensor) kernel.share_read = share;
    const double combining = ir::is_complex(reduction.dtype()) ? 2 : 1;
    stored_[kernel.owner].jobs[kernel.job].flops +=
        share * intersect(zone, working_zone(reduction)).volume() * (flops_of(reduction.body()) + combining);
    note_reads(kernel, reduction.body(), zone, [&](const Scalar& load) {
      std::vector<Use> inner;
      for (const Use& use : uses) inner.push_back(use.inside(reduction, load, kernel.host));
      return inner;
    });
  }

  bool try_nesting_in_reader(const Wanted& wanted) {
    if (wanted.must_be_stored || wanted.uses.size() != 1) return false;
    const auto& [kernel, uses] = *wanted.uses.begin();
    const Stored& stored = stored_[wanted.id];
    if (kernel->nested >= most_nested || uses.size() > most_nested ||
        !try_nesting(kernel->host, stored.tensor, uses, cost_.target()))
      return false;
    job_of(*kernel).reads.erase(stored.tensor);
    kernel->read.erase(wanted.id);
    if (kernel->nested == 0) {
      stored_[kernel->owner].jobs[kernel->job].reason +=
          as_product(stored.tensor) ? ", with a thin product inside" : ", with a reduction inside";
    }
    nest(*kernel, stored.tensor, stored.valid, uses);
    return true;
  }

  void add_reduction(StoredId id) {
    const Definition tensor = stored_[id].tensor;
    const char* reason =
        as_product(tensor) ? "a product too thin or small for the library" : "a reduction, with what it reads fused in";
    OpenKernel& kernel = open_kernel(id, {.value = whole_load(tensor), .active = active_in(id, truth(true))}, reason);
    kernel.host.row_identity = (std::uint64_t{1} << tensor.rank()) - 1;
    nest(kernel, tensor, stored_[id].valid, {{tensor.shape(), ir::axes_of(tensor.shape())}});
  }

  void add_scan(StoredId id) {
    const Definition tensor = stored_[id].tensor;
    KernelJob job{.value = tensor.body(), .active = truth(true), .scans = true};
    int axis = tensor.scan_axis();
    if (const std::optional<SplitScan> split = split_scan(tensor, cost_.target())) {
      Strides strides = stored_[id].layout.strides();
      strides.insert(strides.begin() + axis, strides[axis] * split->shape[axis + 1]);
      job = {.shape = split->shape, .strides = strides, .value = split->value, .active = split->active, .scans = true};
      ++axis;
    }
    OpenKernel& kernel = open_kernel(id, std::move(job), "a running sum");
    kernel.host.row_identity = ((std::uint64_t{1} << kernel.host.shape.size()) - 1) & ~(std::uint64_t{1} << axis);
    note_own_reads(kernel);
  }

  StoredId want_stored(const GemmOperand& operand) {
    Wanted* wanted = want(operand.tensor, operand.layout, operand.demand);
    if (wanted == nullptr) return operand.tensor.position();
    wanted->must_be_stored = true;
    return wanted->id;
  }

  /// Alpha and beta in memory, for a call whose alpha has a factor that is known only when it runs.
  StoredId want_scales(const Gemm& call, const Scalar& factor) {
    const DType dtype = ir::compute_type(call.dtype);
    const Scalar alpha = ir::binary(Op::mul, ir::cast(factor, dtype), ir::constant(call.alpha, dtype));
    const Scalar body = ir::select(ir::at_most(ir::Index::axis(0, 2), 0), alpha, ir::constant(call.beta, dtype));
    const Definition scales = simplify(Definition::map("scales", {2}, body));
    return want_stored({scales, Layouts::temporary(scales), Zone(scales.shape())});
  }

  /// The layout that a product has if `load` of it is what tensor `id` holds.
  Descriptor layout_through(StoredId id, const Scalar& load) const {
    const Descriptor& layout = stored_[id].layout;
    Strides strides;
    for (const ir::Index& subscript : load.subscripts()) {
      strides.push_back(subscript.is_constant() ? 0 : layout.strides()[subscript.as_variable()]);
    }
    return {layout.dtype(), load.tensor().shape(), strides, layout.alignment()};
  }

  void add_product(StoredId id, const Epilogue& epilogue, const LibraryRoute& route, const GemmCalls& fitted,
                   const Scalar& wanted) {
    const Definition& product = epilogue.product.tensor();
    const Scalar inside = conjoin(wanted, epilogue.condition);
    std::vector<int> axes(product.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const Scalar written = lies_in(projection(route.product.zone, axes), epilogue.product.subscripts());
    const Scalar rest = epilogue.addend.value_or(ir::zero(product.dtype()));

    // Beta can scale the addend only if every call that starts a sum applies it.
    const bool starts_from_rest = epilogue.addend || route.cover.starts_from_zero;
    const Scaled start = route.cover.starts_from_zero || !epilogue.addend ? Scaled{1, rest} : split_scale(rest);
    if (starts_from_rest) add_map(id, start.rest, conjoin(inside, written), "what the product is added to");

    const StoredId left = want_stored(fitted.left);
    const StoredId right = want_stored(fitted.right);
    for (Gemm call : fitted.calls) {
      call.alpha *= epilogue.scale;
      if (starts_from_rest && call.beta == 0.0) call.beta = start.scale;
      Job job = gemm_job(call, left, right, route);
      if (epilogue.factor) std::get<GemmJob>(job.work).scales = want_scales(call, *epilogue.factor);
      stored_[id].jobs.push_back(std::move(job));
    }

    add_kernel(id, rest, conjoin(inside, negate(written)), "where the product is zero");
    if (!epilogue.otherwise) return;
    const std::pair overlay(product, layout_through(id, epilogue.product).strides());
    add_kernel(id, *epilogue.otherwise, conjoin(wanted, negate(epilogue.condition)),
               "the part that the product does not give", overlay);
  }

  static Job gemm_job(const Gemm& call, StoredId left, StoredId right, const LibraryRoute& route) {
    double count = 1;
    for (const BatchAxis& axis : call.batch) count *= static_cast<double>(axis.count);
    const auto m = static_cast<double>(call.m);
    const auto n = static_cast<double>(call.n);
    const auto k = static_cast<double>(call.k);
    const bool is_half = std::max({call.a.part, call.b.part, call.c.part}) != Matrix::Part::whole;
    const char* reason =
        route.product.zone.is_whole() ? "a wide product" : "boxes that cover the part of a product that counts";
    if (is_half)
      reason = call.c.part == Matrix::Part::whole ? "a triangle times a matrix: trmm"
                                                  : "half of a symmetric product: syrk or herk";
    return {GemmJob{call, left, right}, reason, count * m * n * k * flops_per_term(call.dtype) * (is_half ? 0.5 : 1),
            count * (m * k + k * n + m * n * (call.beta == 0.0 ? 1 : 2)) * size_of(call.dtype)};
  }

  /// Lets the library write a product straight into the one map that reads it.
  void add_map(StoredId id, const Scalar& value, const Scalar& wanted, const char* reason) {
    std::optional<LibraryRoute> route;
    std::optional<GemmCalls> fitted;
    const std::optional<Epilogue> epilogue =
        find_epilogue(value, stored_[id].tensor.shape(), !cost_.options().strict, [&](const Epilogue& found) {
          const Scalar& load = found.product;
          if (readers_[load.tensor()] > 1 || !(route = library_route(load.tensor(), cost_))) return false;
          // The triangular routines do not take every alpha and beta.
          if (route->cover.runs[0].triangle && (found.addend || found.factor || found.scale.imag() != 0)) return false;
          fitted = fit_gemm(*route, layout_through(id, load), layouts_, cost_);
          return fitted.has_value();
        });
    if (epilogue && route && fitted) return add_product(id, *epilogue, *route, *fitted, wanted);
    const Definition& tensor = stored_[id].tensor;
    const bool is_whole = is_true(wanted) && stored_[id].valid.is_whole() && tensor.kind() == Definition::Kind::map;
    if (const auto symmetry = is_whole && gains_from_mirror(tensor) ? symmetries_.of(tensor) : std::nullopt) {
      const std::vector<ir::Index> axes = ir::axes_of(tensor.shape());
      const Scalar is_lower = ir::at_most(axes[symmetry->column], axes[symmetry->row]);
      const Scalar lower = simplify(value, Facts(zone_of(is_lower, tensor.shape())));
      OpenKernel& kernel = open_kernel(id, {.value = lower, .active = is_lower, .mirror = symmetry},
                                       "symmetric, so each tile is stored with its mirror image");
      kernel.host.row_identity = (std::uint64_t{1} << tensor.rank()) - 1;
      return note_own_reads(kernel);
    }
    add_kernel(id, value, wanted, reason);
  }

  void add_library_product(StoredId id, const LibraryRoute& route) {
    const Scalar load = whole_load(stored_[id].tensor);
    const std::optional<GemmCalls> fitted = fit_gemm(route, stored_[id].layout, layouts_, cost_);
    const Scalar plain = through_plain_product(route, cost_);
    const double copying = cost_.kernel(0, 2 * stored_[id].valid.volume() * size_of(load.dtype()), load.dtype());
    const bool is_plain = plain == load && stored_[id].layout == Layouts::temporary(load.tensor());
    if (fitted && (is_plain || fitted->seconds <= 1.5 * route.seconds + copying)) {
      return add_product(id, {truth(true), 1, std::nullopt, load, std::nullopt, std::nullopt}, route, *fitted,
                         truth(true));
    }
    if (is_plain) return add_reduction(id);

    OpenKernel& kernel = open_kernel(id, {.value = plain, .active = active_in(id, truth(true))},
                                     "a product, from the layout and type that the library writes");
    const Scalar source = plain.op() == Op::cast ? plain.operand(0) : plain;
    const Zone demand = stored_[id].valid.image(source.subscripts(), source.tensor().shape());
    const StoredId temporary = want_stored({source.tensor(), Layouts::temporary(source.tensor()), demand});
    job_of(kernel).reads.emplace(source.tensor(), temporary);
    kernel.read.emplace(temporary, demand);
  }

  void place(const Wanted& wanted) {
    const Definition tensor = stored_[wanted.id].tensor;
    if (stored_[wanted.id].valid.empty()) return;
    const bool is_operand = wanted.must_be_stored && !stored_[wanted.id].home;
    const char* reason = is_operand ? "an operand that has to be in memory" : "elementwise work, fused";
    if (tensor.kind() == Definition::Kind::map) return add_map(wanted.id, tensor.body(), truth(true), reason);
    if (tensor.kind() == Definition::Kind::scan) return add_scan(wanted.id);
    if (const std::optional<LibraryRoute> route = library_route(tensor, cost_))
      return add_library_product(wanted.id, *route);
    if (!try_nesting_in_reader(wanted)) add_reduction(wanted.id);
  }

  Layouts layouts_;
  const CostModel& cost_;
  Symmetries symmetries_{false};
  ir::NodeMap<Definition, int> heights_;
  ir::NodeMap<Definition, int> readers_;
  std::deque<Stored> stored_;
  std::deque<OpenKernel> kernels_;
  std::map<Key, Wanted> waiting_;
};

}  // namespace

std::vector<Stored> place(const ir::Program& program, std::span<const Descriptor> inputs,
                          std::span<const Descriptor> outputs, const CostModel& cost) {
  return Placer(program, inputs, outputs, cost).run();
}

}  // namespace tensorc::compiler
