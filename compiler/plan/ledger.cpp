#include "compiler/plan/ledger.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/segment.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/plan/by_products.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Facts;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// A kernel takes in no more reductions than this.
constexpr int most_nested = 16;
/// A search for what a kernel waits for gives up after this many tensors, which keeps planning linear.
constexpr std::size_t most_searched = 256;

/// At most.
double points_in_any(const std::vector<Zone>& zones) {
  Zone all = zones.front();
  double apart = 0;
  for (const Zone& zone : zones) {
    all = hull(all, zone);
    apart += zone.volume();
  }
  return zones.size() == 1 ? apart : std::min(apart, all.volume());
}

/// Whether only a thin part of a large kernel reads a reduction. That is not worth giving the kernel rows, with which
/// it could no longer transpose.
bool is_read_in_sliver(const KernelJob& job, const Definition& reduction) {
  constexpr double fewest_points = 1 << 16;
  constexpr double largest_share = 1.0 / 64;
  if (points_in(job.shape) < fewest_points || !has_mask(job.value)) return false;
  const double points = zone_of(conjoin(job.active, split_guard(job.value, false).condition), job.shape).volume();
  double reading = 0;
  for (const auto& [read, guard] : guards_of_reads(job.value)) {
    if (read.tensor() == reduction) reading = std::max(reading, zone_of(guard, job.shape).volume());
  }
  return reading > 0 && reading <= largest_share * points;
}

}  // namespace

Ledger::Ledger(const ir::Program& program, std::span<const TensorLayout> inputs, std::span<const TensorLayout> outputs,
               MergedValues merged)
    : layouts_(program, inputs, outputs),
      merged_(std::move(merged)),
      shared_(program.outputs.begin(), program.outputs.end()) {
  for (const auto& [tensor, value] : merged_) shared_.insert(tensor);
  ir::NodeSet<Definition> read;
  for (const Definition& definition : ir::definitions_of(program.outputs)) {
    height_of(definition);
    for (const Definition& operand : ir::operands_of(definition)) {
      if (!read.insert(operand).second) shared_.insert(operand);
    }
  }
  for (const Definition& input : program.inputs) {
    inputs_.emplace(input, input.position());
    stored_.push_back({input, inputs[input.position()], symbolic::Address{Address::Base::input, input.position()},
                       Zone(input.shape())});
  }
  std::vector<StoredId> copies;
  for (int n = 0; n < std::ssize(outputs); ++n) {
    const Definition& output = program.outputs[n];
    const auto id = static_cast<StoredId>(stored_.size());
    stored_.push_back({output, outputs[n], symbolic::Address{Address::Base::output, n}, Zone(output.shape())});
    const bool is_first = output.kind() != Definition::Kind::input &&
                          std::ranges::find(program.outputs, output) - program.outputs.begin() == n;
    if (is_first) waiting_.emplace(key_of(output, outputs[n]), Wanted{id, {}, true});
    if (!is_first && outputs[n].size() > 0) copies.push_back(id);
  }
  for (const StoredId id : copies)
    add_kernel(id, ir::whole_load(stored_[id].tensor), truth(true), "a copy, since the result is also elsewhere");
}

std::optional<Scalar> Ledger::merged_value_of(const Definition& tensor) const {
  const auto found = merged_.find(tensor);
  return found == merged_.end() ? std::nullopt : std::optional(found->second);
}

void Ledger::add_group(Job job, std::span<const Definition> operands, std::span<const Definition> results,
                       bool writes_all) {
  auto& work = std::get<GroupJob>(job.work);
  const auto want_in_memory = [&](const Definition& tensor, bool is_whole) {
    shared_.insert(tensor);
    if (tensor.kind() == Definition::Kind::input && inputs_.emplace(tensor, std::ssize(stored_)).second)
      stored_.push_back({tensor, layouts_.of(tensor), std::nullopt, Zone(tensor.shape())});
    return want_stored(tensor, layouts_.of(tensor), is_whole ? Zone(tensor.shape()) : Zone::nothing(tensor.shape()));
  };
  for (const Definition& operand : operands) work.reads.push_back(want_in_memory(operand, true));
  for (const Definition& result : results) work.results.push_back(want_in_memory(result, writes_all));
  const StoredId owner = work.results.back();
  for (const StoredId id : work.results) stored_[id].written_by = owner;
  stored_[owner].jobs.push_back(std::move(job));
}

std::optional<Wanted> Ledger::take_next() {
  if (waiting_.empty()) return std::nullopt;
  return std::move(waiting_.extract(std::prev(waiting_.end())).mapped());
}

std::vector<Stored> Ledger::close() && {
  for (OpenKernel& kernel : kernels_) {
    Job& job = stored_[kernel.owner].jobs[kernel.job];
    std::get<KernelJob>(job.work).row_axes = kernel.host.row_axes();
    for (const auto& [id, zones] : kernel.read)
      job.bytes += kernel.share_read * points_in_any(zones) * size_of(stored_[id].tensor.dtype());
  }
  return {stored_.begin(), stored_.end()};
}

int Ledger::height_of(const Definition& definition) {
  if (const auto known = heights_.find(definition); known != heights_.end()) return known->second;
  int below = 0;
  // What is merged from a tile kernel's parts also waits for all that the kernel reads.
  std::vector<Definition> operands = ir::operands_of(definition);
  if (const std::optional<Scalar> merged = merged_value_of(definition))
    std::ranges::copy(ir::tensors_in(*merged), std::back_inserter(operands));
  for (const Definition& operand : operands) below = std::max(below, height_of(operand));
  if (definition.is_call()) return heights_[definition] = below + (definition == in_place_result(definition) ? 2 : 3);
  return heights_[definition] = below + (definition.kind() == Definition::Kind::reduce ? 2 : 1);
}

Ledger::Key Ledger::key_of(const Definition& tensor, const TensorLayout& layout) {
  return {height_of(tensor), tensor.digest(), layout.strides(), layout.alignment()};
}

Wanted* Ledger::want(const Definition& tensor, const TensorLayout& layout, const Zone& demand) {
  if (tensor.kind() == Definition::Kind::input) return nullptr;
  const auto [entry, is_new] =
      waiting_.try_emplace(key_of(tensor, layout), Wanted{static_cast<StoredId>(stored_.size())});
  if (is_new) stored_.push_back({tensor, layout, std::nullopt, demand});
  Zone& valid = stored_[entry->second.id].valid;
  valid = hull(valid, demand);
  return &entry->second;
}

StoredId Ledger::want_stored(const Definition& tensor, const TensorLayout& layout, const Zone& demand) {
  Wanted* wanted = want(tensor, layout, demand);
  if (wanted == nullptr) return inputs_.at(tensor);
  wanted->must_be_stored = true;
  return wanted->id;
}

StoredId Ledger::add_unread(const Definition& tensor) {
  stored_.push_back({tensor, Layouts::temporary(tensor), std::nullopt, Zone(tensor.shape())});
  return static_cast<StoredId>(stored_.size()) - 1;
}

KernelJob& Ledger::job_of(const OpenKernel& kernel) {
  return std::get<KernelJob>(stored_[kernel.owner].jobs[kernel.job].work);
}

void Ledger::note_reads(OpenKernel& kernel, const Scalar& value, const Zone& zone, const UsesOf& uses_of) {
  ir::NodeMap<Scalar, Zone> demands;
  ir::for_each_read(value, Facts(zone), [&](const Scalar& read, const Facts& facts) {
    const Zone demand = reach_of(read, facts.zone());
    const auto [known, is_new] = demands.try_emplace(read, demand);
    if (!is_new) known->second = hull(known->second, demand);
  });
  for (const Scalar& read : ir::nodes_of(value)) {
    if (!ir::is_read(read)) continue;
    const Definition& tensor = read.tensor();
    const Zone demand = demands.contains(read) ? demands.at(read) : Zone::nothing(tensor.shape());
    const auto& overlay = job_of(kernel).overlay;
    StoredId id = kernel.owner;
    if (!overlay || overlay->first != tensor) {
      Wanted* wanted = want(tensor, layouts_.of(tensor), demand);
      id = wanted != nullptr ? wanted->id : inputs_.at(tensor);
      job_of(kernel).reads[tensor] = id;
      if (read.op() == Op::gather) kernel.gathered.insert(tensor);
      const bool nests_nothing = job_of(kernel).scatters || job_of(kernel).compressed_axis;
      if (wanted != nullptr && (read.op() == Op::gather || nests_nothing)) wanted->must_be_stored = true;
      if (wanted != nullptr && read.op() == Op::load)
        std::ranges::copy(uses_of(read), std::back_inserter(wanted->uses[&kernel]));
    }
    if (std::vector<Zone>& zones = kernel.read[id]; zones.empty() || id != kernel.owner) zones.push_back(demand);
  }
}

OpenKernel& Ledger::open_kernel(StoredId id, KernelJob job, std::string reason) {
  Stored& stored = stored_[id];
  if (job.shape.empty()) std::tie(job.shape, job.strides) = std::tie(stored.layout.shape(), stored.layout.strides());
  const Sizes shape = job.shape;
  const Scalar computed = masked(job.active, job.value);
  const bool has_span = job.scatters && ir::has_span(stored.tensor);
  const double points =
      has_span ? terms_in_spans(stored.tensor) : zone_of(job.mirror ? truth(true) : job.active, shape).volume();
  const double terms = has_span ? points : zone_of(split_guard(computed, false).condition, shape).volume();
  const double flops = terms * (has_span ? flops_of_term(stored.tensor) : flops_of(job.value) + (job.scan ? 1 : 0));
  stored.jobs.push_back({std::move(job), std::move(reason), flops, points * size_of(stored.tensor.dtype())});
  return kernels_.emplace_back(OpenKernel{id, stored.jobs.size() - 1, Host{shape}});
}

void Ledger::add_job(StoredId id, KernelJob job, std::string reason, std::optional<VariableSet> row_identity) {
  const Scalar computed = masked(job.active, job.value);
  OpenKernel& kernel = open_kernel(id, std::move(job), std::move(reason));
  kernel.host.row_identity = row_identity;
  const Sizes& shape = kernel.host.shape;
  note_reads(kernel, computed, Zone(shape),
             [&](const Scalar& load) { return std::vector<Use>{{shape, load.subscripts()}}; });
}

Scalar Ledger::active_in(StoredId id, const Scalar& wanted) const {
  const Sizes& shape = stored_[id].tensor.shape();
  return simplify(conjoin(lies_in(stored_[id].valid, ir::axes_of(shape)), wanted), Facts(Zone(shape)));
}

void Ledger::add_kernel(StoredId id, const Scalar& value, const Scalar& wanted, std::string reason,
                        std::optional<std::pair<Definition, Sizes>> overlay) {
  const Scalar active = active_in(id, wanted);
  const Zone zone = zone_of(active, stored_[id].tensor.shape());
  if (is_false(active) || zone.empty()) return;
  const Scalar simple = simplify(value, Facts(zone));
  add_job(id, {.value = simple, .active = active, .overlay = std::move(overlay)}, std::move(reason));
}

void Ledger::add_reduction(StoredId id, std::string reason) {
  const Definition tensor = stored_[id].tensor;
  OpenKernel& kernel =
      open_kernel(id, {.value = ir::whole_load(tensor), .active = active_in(id, truth(true))}, std::move(reason));
  kernel.host.row_identity = first_variables(tensor.rank());
  nest(kernel, tensor, stored_[id].valid, {{tensor.shape(), ir::axes_of(tensor.shape())}});
}

void Ledger::add_copy(StoredId id, const Scalar& value, std::string reason) {
  OpenKernel& kernel = open_kernel(id, {.value = value, .active = active_in(id, truth(true))}, std::move(reason));
  const auto [mask, copied] = split_guard(value, false);
  const Scalar& load = copied.op() == Op::cast ? copied.operand(0) : copied;
  const Zone& valid = stored_[id].valid;
  const Zone demand = reach_of(load, intersect(valid, zone_of(mask, valid.extents())));
  const StoredId temporary = want_stored(load.tensor(), Layouts::temporary(load.tensor()), demand);
  job_of(kernel).reads.emplace(load.tensor(), temporary);
  kernel.read[temporary] = {demand};
}

void Ledger::nest(OpenKernel& kernel, const Definition& reduction, const Zone& demand, const std::vector<Use>& uses) {
  ++kernel.nested;
  const Sizes domain = reduction.domain();
  const Zone zone = domain_over(reduction, demand);
  const double share = share_of_zone(split_term(reduction).condition, domain);
  if (reduction == stored_[kernel.owner].tensor) kernel.share_read = share;
  // A segment ends where the data says, after about one term on average.
  const double taken = segment_length(reduction) ? 1 / points_in(reduction.reduced()) : 1;
  stored_[kernel.owner].jobs[kernel.job].flops +=
      share * taken * intersect(zone, working_zone(reduction)).volume() * flops_per_point(reduction);
  note_reads(kernel, reduction.body(), zone, [&](const Scalar& load) {
    std::vector<Use> inner;
    for (const Use& use : uses) inner.push_back(use.inside(reduction, load, kernel.host));
    return inner;
  });
}

bool Ledger::has_room(const OpenKernel& kernel, const Definition& reduction, std::size_t uses, int added,
                      const Target& target) {
  const KernelJob& job = job_of(kernel);
  added += static_cast<int>(std::ranges::count_if(ir::operands_of(reduction),
                                                  [&](const Definition& read) { return !job.reads.contains(read); }));
  // The reduction's own argument goes, and the result has one.
  return std::ssize(job.reads) + std::ssize(job.by_products) + added <= target.most_arguments &&
         kernel.nested < most_nested && uses <= most_nested && (!job.compressed_axis || is_row_sum(reduction));
}

bool Ledger::is_needed_before(StoredId tensor, const OpenKernel& reader) {
  std::set<StoredId> reached = reads_of(stored_[reader.owner]);
  reached.erase(tensor);
  for (std::vector<StoredId> open(reached.begin(), reached.end()); !open.empty();) {
    const Stored& next = stored_[open.back()];
    std::set<StoredId> reads = reads_of(next);
    // What merges a tile kernel's parts takes them for inputs, and so has no job yet.
    for (const Definition& operand : next.jobs.empty() ? ir::operands_of(next.tensor) : std::vector<Definition>()) {
      if (const auto part = inputs_.find(operand); part != inputs_.end()) reads.insert(part->second);
    }
    open.pop_back();
    if (reads.contains(tensor) || reached.size() > most_searched) return true;
    std::ranges::copy_if(reads, std::back_inserter(open), [&](StoredId id) { return reached.insert(id).second; });
  }
  return false;
}

bool Ledger::add_as_by_product(const Wanted& wanted, const Target& target) {
  const Definition tensor = stored_[wanted.id].tensor;
  const std::optional<Definition> statistic = statistic_in(tensor);
  if (!statistic || (*statistic != tensor && is_shared(*statistic))) return false;
  std::vector<OpenKernel*> readers;
  for (const auto& [kernel, uses] : wanted.uses) readers.push_back(kernel);
  std::ranges::sort(readers, std::greater(), &OpenKernel::owner);
  for (OpenKernel* kernel : readers) {
    KernelJob& job = job_of(*kernel);
    const std::vector<Use>& uses = wanted.uses.at(kernel);
    const auto is_read_anyway = [&](const Definition& operand) {
      return job.reads.contains(operand) && points_in(operand.shape()) >= points_in(statistic->domain());
    };

    Host host = kernel->host;
    if (stored_[kernel->owner].jobs.size() > 1 || !is_true(job.active) || job.scan || job.mirror || job.scatters ||
        kernel->gathered.contains(tensor) || std::ranges::none_of(ir::operands_of(*statistic), is_read_anyway) ||
        !has_room(*kernel, tensor, uses.size(), 1, target) || !try_nesting(host, tensor, uses, target))
      continue;
    const std::optional<Scalar> load = load_for_each_row(tensor, host, uses);
    if (!load || is_needed_before(wanted.id, *kernel)) continue;
    kernel->host = host;
    job.reads.erase(tensor);
    kernel->read.erase(wanted.id);
    job.by_products.push_back({wanted.id, *load, load->subscripts()});
    stored_[wanted.id].written_by = kernel->owner;
    stored_[wanted.id].valid = Zone(tensor.shape());
    if (job.by_products.size() == 1)
      stored_[kernel->owner].jobs[kernel->job].reason += ", which stores its rows' statistics too";
    nest(*kernel, tensor, Zone(tensor.shape()), uses);
    return true;
  }
  return false;
}

bool Ledger::nest_in_readers(const Wanted& wanted, const Target& target) {
  if (wanted.must_be_stored || wanted.uses.empty()) return false;
  const Stored& stored = stored_[wanted.id];
  bool repeats = true;
  std::vector<OpenKernel*> readers;
  for (const auto& [kernel, uses] : wanted.uses) {
    if (!has_room(*kernel, stored.tensor, uses.size(), 0, target) || is_read_in_sliver(job_of(*kernel), stored.tensor))
      return false;
    repeats = repeats && can_repeat_at_points(kernel->host, stored.tensor, uses, target);
    readers.push_back(kernel);
  }
  if (!repeats && (readers.size() > 1 ||
                   !try_nesting(readers.front()->host, stored.tensor, wanted.uses.at(readers.front()), target)))
    return false;
  std::ranges::sort(readers, {}, [](const OpenKernel* kernel) { return std::pair(kernel->owner, kernel->job); });
  for (OpenKernel* kernel : readers) {
    job_of(*kernel).reads.erase(stored.tensor);
    kernel->read.erase(wanted.id);
    if (kernel->nested == 0) {
      stored_[kernel->owner].jobs[kernel->job].reason +=
          as_product(stored.tensor) ? ", with a thin product inside" : ", with a reduction inside";
    }
    nest(*kernel, stored.tensor, stored.valid, wanted.uses.at(kernel));
  }
  return true;
}

void Ledger::add_row_sum(const Wanted& wanted, const Target& target) {
  const Definition sum = stored_[wanted.id].tensor;
  const int axis = row_axis_of(sum);
  const auto is_in_place = [&](const Use& use) { return use.subscripts == ir::axes_of(sum.shape()); };
  const auto can_take = [&](const OpenKernel& reader, const std::vector<Use>& uses) {
    const KernelJob& job = job_of(reader);
    return job.shape == sum.shape() && std::ranges::all_of(uses, is_in_place) && is_true(job.active) && !job.scan &&
           !job.mirror && !job.overlay && (reader.nested == 0 || job.compressed_axis == axis) &&
           has_room(reader, sum, 1, 0, target);
  };
  OpenKernel* kernel = wanted.must_be_stored || wanted.uses.size() != 1 ? nullptr : wanted.uses.begin()->first;
  if (kernel != nullptr && can_take(*kernel, wanted.uses.begin()->second)) {
    job_of(*kernel).reads.erase(sum);
    kernel->read.erase(wanted.id);
    if (kernel->nested == 0) stored_[kernel->owner].jobs[kernel->job].reason += ", with a sum over each row's entries";
  } else {
    stored_[wanted.id].valid = Zone(sum.shape());
    kernel =
        &open_kernel(wanted.id, {.value = ir::whole_load(sum), .active = truth(true)}, "a sum over each row's entries");
  }
  ++kernel->nested;
  job_of(*kernel).compressed_axis = axis;
  stored_[kernel->owner].jobs[kernel->job].flops += terms_in_spans(sum) * flops_of_term(sum);
  note_reads(*kernel, sum.body(), Zone(sum.domain()), [](const Scalar& /*load*/) { return std::vector<Use>(); });
}

bool Ledger::nest_scan_in_reader(const Wanted& wanted, const Target& target) {
  if (wanted.must_be_stored || wanted.uses.size() != 1) return false;
  const auto& [kernel, uses] = *wanted.uses.begin();
  const Definition scan = stored_[wanted.id].tensor;
  const Sizes& shape = scan.shape();
  KernelJob& job = job_of(*kernel);
  const ir::Index leading = layouts_.leading_offset(scan.body(), shape);
  const bool runs_along_memory = std::abs(typical(leading.coefficient(scan.scan_axis()))) <= 1 &&
                                 stored_[kernel->owner].layout.is_row_major() &&
                                 ir::row_major_strides(shape)[scan.scan_axis()] == 1;
  if (!runs_along_memory || !is_true(job.active) || job.mirror || job.overlay ||
      2 * stored_[wanted.id].valid.volume() < points_in(shape) || !has_room(*kernel, scan, uses.size(), 0, target))
    return false;
  const std::optional<Use> terms = try_nesting_scan(kernel->host, scan, uses, target);
  if (!terms) return false;
  job.reads.erase(scan);
  kernel->read.erase(wanted.id);
  ++kernel->nested;
  Job& step = stored_[kernel->owner].jobs[kernel->job];
  step.reason += ", with a scan inside";
  step.flops += points_in(shape) * flops_per_point(scan);
  note_reads(*kernel, scan.body(), Zone(shape), [&](const Scalar& load) {
    Use use{terms->extents, {}};
    for (const ir::Index& subscript : load.subscripts())
      use.subscripts.push_back(subscript.substitute(terms->subscripts));
    return std::vector{use};
  });
  return true;
}

}  // namespace tensorc::compiler
