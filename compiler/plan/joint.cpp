#include "compiler/plan/joint.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/segment.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/cost/parts.hpp"
#include "compiler/plan/by_products.hpp"
#include "compiler/plan/nesting.hpp"
#include "compiler/plan/shared_sweeps.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

// A larger kernel takes long to compile, and runs out of registers.
constexpr std::size_t most_joint_results = 8;
constexpr std::size_t most_joint_nodes = 320;
constexpr std::size_t most_joint_reductions = 16;
/// What has less than this share of the largest load or reduction need not suit the schedule.
constexpr double light_share = 1.0 / 8;

/// The subscripts in `coarse` of each point of `fine`, if it only merges neighbouring axes.
std::optional<std::vector<Index>> merged_axes(const Sizes& fine, const Sizes& coarse) {
  std::vector<Index> point;
  int axis = 0;
  for (const Size& extent : coarse) {
    Index subscript;
    Size covered = 1;
    for (; covered != extent && likely(covered < extent) && axis < std::ssize(fine); ++axis) {
      subscript = subscript * fine[axis] + Index::axis(axis, fine[axis]);
      covered *= fine[axis];
    }
    if (covered != extent) return std::nullopt;
    point.push_back(subscript);
  }
  return ir::element_count(fine) == ir::element_count(coarse) ? std::optional(point) : std::nullopt;
}

/// Whether `place` takes each value under `count` at just one of the points of a box where `condition` holds. That may
/// cut off the last part of a split axis.
bool counts_through(const Index& place, const Sizes& extents, const Scalar& condition, const Size& count) {
  if (!place.is_linear() || place.constant() != 0) return false;
  Sizes lengths = extents;
  if (!is_true(condition)) {
    if (condition.op() != Op::inequality) return false;
    const Index& limit = condition.index();
    if (!limit.is_linear() || limit.terms().size() != 2) return false;
    const int part = limit.terms()[0].atom->id;
    const int within = limit.terms()[1].atom->id;
    if (limit.coefficient(within) != -1 || limit.coefficient(part) != -extents[within] ||
        place.coefficient(part) != place.coefficient(within) * extents[within])
      return false;
    lengths[part] = 1;
    lengths[within] = limit.constant() + 1;
  }
  Size covered = 1;
  for (const int variable : std::views::reverse(by_stride(members_of(first_variables(extents.size())), place))) {
    if (lengths[variable] == 1) continue;
    if (place.coefficient(variable) != covered) return false;
    covered *= lengths[variable];
  }
  return covered == count;
}

/// The variable along which an offset takes its shortest steps, or -1.
int fastest_variable(const Index& offset) {
  int fastest = -1;
  for (const Index::Term& term : offset.terms()) {
    if (term.atom->kind != Index::Atom::Kind::variable) return -1;
    if (fastest < 0 || std::abs(typical(term.coefficient)) < std::abs(typical(offset.coefficient(fastest))))
      fastest = term.atom->id;
  }
  return fastest;
}

/// Such a product has schedules of its own.
bool is_of_matrices(const Definition& reduction) {
  const std::optional<Product> product = as_product(reduction);
  return product && !product->rows.empty() && !product->columns.empty();
}

/// Arithmetic on f16 and bf16 leaves its result in f32, but a reader in memory would get it rounded.
Scalar as_stored(const Scalar& value) {
  return ir::is_half(value.dtype()) ? ir::cast(ir::cast(value, DType::f32), value.dtype()) : value;
}

}  // namespace

std::optional<JointKernel> JointKernel::of(std::span<const Stored> stored, StoredId id, const CostModel& cost) {
  const std::vector<Job>& jobs = stored[id].jobs;
  const auto* job = jobs.size() == 1 && !stored[id].written_by ? std::get_if<KernelJob>(&jobs.front().work) : nullptr;
  if (job == nullptr || job->scan || job->mirror || job->overlay || job->scatters || job->compressed_axis ||
      !is_true(job->active) || job->shape != stored[id].layout.shape() || job->value.op() == Op::constant)
    return std::nullopt;

  JointKernel kernel(stored, cost);
  kernel.shape_ = job->shape;
  kernel.row_axes_ = job->row_axes;
  const Scalar value = without_nested_maps(job->value, *job);
  kernel.members_.push_back({id, Role::at_points, value, job->reads, ir::axes_of(job->shape), value});
  for (const FurtherResult& extra : job->by_products) {
    const Scalar own = without_nested_maps(ir::whole_load(stored[extra.id].tensor), *job);
    const Role role = job->row_axes.empty() ? Role::at_points : Role::at_rows;
    kernel.members_.push_back({extra.id, role, own, job->reads, extra.subscripts, own});
  }
  return kernel.settle() ? std::optional(std::move(kernel)) : std::nullopt;
}

std::optional<JointKernel> JointKernel::of_both(const JointKernel& a, const JointKernel& b) {
  if (a.members_.size() + b.members_.size() > most_joint_results) return std::nullopt;
  for (const auto& [host, guest] : {std::pair{&a, &b}, {&b, &a}}) {
    JointKernel both = *host;
    if (!both.take_at_points(*guest) && !both.take_at_rows(*guest) && !both.take_at_terms(*guest) &&
        !both.take_down_columns(*guest))
      continue;
    if (!both.settle() || both.nodes_ > most_joint_nodes || both.reductions_.size() > most_joint_reductions ||
        std::cmp_greater(both.reads_.size() + both.members_.size(), a.cost_->target().most_arguments))
      return std::nullopt;
    // Large kernels that share next to nothing would only hold their memory for longer.
    const bool shares = a.bytes_ + b.bytes_ - both.bytes_ >= light_share * std::min(a.bytes_, b.bytes_);
    if ((shares || a.is_tiny() || b.is_tiny()) && both.seconds_ < a.seconds_ + b.seconds_) return both;
    break;
  }
  return std::nullopt;
}

std::vector<StoredId> JointKernel::results() const {
  std::vector<StoredId> ids;
  for (const Member& member : members_) ids.push_back(member.id);
  return ids;
}

bool JointKernel::reads_any_of(const JointKernel& other) const {
  return std::ranges::any_of(
      reads_, [&](const auto& read) { return std::ranges::count(other.members_, read.second, &Member::id) > 0; });
}

bool JointKernel::can_own(const Member& member) const {
  return member.role == Role::at_points && offset_of(member).is_linear();
}

bool JointKernel::is_tiny() const { return cost_->moving(bytes_) < cost_->launch(); }

Sizes JointKernel::row_shape() const {
  Sizes shape = shape_;
  for (const int axis : row_axes_) shape[axis] = 1;
  return shape;
}

Sizes JointKernel::extents_for(Role role) const {
  Sizes extents = role == Role::at_points || role == Role::down_columns ? shape_ : row_shape();
  if (role == Role::at_terms && terms_) extents.insert(extents.end(), terms_->extents.begin(), terms_->extents.end());
  return extents;
}

JointKernel::Terms JointKernel::terms_of(const Definition& reduction) {
  return {reduction.reduced(), simplify(split_term(reduction).condition, ir::Facts(ir::Zone(reduction.domain())))};
}

Index JointKernel::offset_of(const Scalar& load) const {
  return ir::offset_of(load.subscripts(), stored_[reads_.at(load.tensor())].layout.strides());
}

Index JointKernel::offset_of(const Member& member) const {
  return ir::offset_of(member.subscripts, stored_[member.id].layout.strides());
}

void JointKernel::take(const JointKernel& guest, std::span<const Index> point, std::optional<Role> role) {
  for (Member member : guest.members_) {
    for (Index& subscript : member.subscripts) subscript = subscript.substitute(point);
    member.role = role.value_or(member.role);
    members_.push_back(std::move(member));
  }
}

bool JointKernel::take_at_points(const JointKernel& guest) {
  std::optional<std::vector<Index>> point = merged_axes(shape_, guest.shape_);
  if (!point || guest.rows_in_part_ != 0) return false;
  std::vector<int> along;
  for (const int axis : guest.row_axes_) {
    for (const Index::Term& term : (*point)[axis].terms()) along.push_back(term.atom->id);
  }
  const auto only_maps = [](const JointKernel& kernel) { return kernel.row_axes_.empty() && kernel.nested_.empty(); };
  if (along != row_axes_ && !only_maps(*this) && !only_maps(guest)) return false;
  if (guest.terms_) {
    std::ranges::copy(ir::axes_of(guest.terms_->extents, static_cast<int>(shape_.size())), std::back_inserter(*point));
    Sizes domain = shape_;
    domain.insert(domain.end(), guest.terms_->extents.begin(), guest.terms_->extents.end());
    const Scalar condition = simplify(ir::substitute(guest.terms_->condition, *point), ir::Facts(ir::Zone(domain)));
    const Terms terms{guest.terms_->extents, condition};
    if (terms_ && terms_ != terms) return false;
    terms_ = terms;
  }
  if (!along.empty()) row_axes_ = along;
  take(guest, *point, std::nullopt);
  return true;
}

bool JointKernel::take_at_rows(const JointKernel& guest) {
  if (row_axes_.empty() || !guest.row_axes_.empty() || guest.terms_) return false;
  const std::optional<std::vector<Index>> point = merged_axes(row_shape(), guest.shape_);
  if (point) take(guest, *point, Role::at_rows);
  return point.has_value();
}

bool JointKernel::take_at_terms(const JointKernel& guest) {
  if (!row_axes_.empty() || !guest.row_axes_.empty() || !guest.nested_.empty()) return false;
  const Size count = ir::element_count(guest.shape_);
  // A few blocks would have to do what the guest shares out among many.
  constexpr double most_terms_of_few_rows = 8192;
  const Target& target = cost_->target();
  if (target.is_gpu() && points_in(shape_) < target.processors / 16.0 &&
      points_in(guest.shape_) > most_terms_of_few_rows * points_in(shape_))
    return false;
  const std::vector<StoredId> results = guest.results();
  for (const Definition& reduction : reductions_) {
    const Terms terms = terms_of(reduction);
    if (!can_share_sweep(reduction) || (terms_ && terms_ != terms)) continue;
    for (const Scalar& node : ir::nodes_of(reduction.body())) {
      if (node.op() != Op::load || !reads_.contains(node.tensor())) continue;
      const Sizes& shape = node.tensor().shape();
      const bool is_common =
          guest.reads_.contains(node.tensor()) || std::ranges::count(results, reads_.at(node.tensor())) > 0;
      if (!is_common || ir::element_count(shape) != count) continue;
      const Index place = ir::offset_of(node.subscripts(), ir::row_major_strides(shape));
      if (!counts_through(place, reduction.domain(), terms.condition, count)) continue;
      const std::vector<Index> point = shape == guest.shape_ ? node.subscripts() : ir::unflatten(place, guest.shape_);
      if (!guest.reads_any_of(*this)) {
        terms_ = terms;
        take(guest, point, Role::at_terms);
        return true;
      }
      // It needs the totals, so the terms become a row, which is passed over once more.
      const Sizes domain = reduction.domain();
      if (terms_ || !is_true(terms.condition) ||
          !has_enough_rows(domain, first_variables(shape_.size()), cost_->target()))
        continue;
      for (int axis = reduction.rank(); axis < std::ssize(domain); ++axis) {
        if (upper_bound(domain[axis]) > 1) row_axes_.push_back(axis);
      }
      shape_ = domain;
      for (Member& member : members_) member.role = Role::at_rows;
      take(guest, point, Role::at_points);
      return true;
    }
  }
  return false;
}

bool JointKernel::take_down_columns(const JointKernel& guest) {
  const Target& target = cost_->target();
  if (!target.has_subgroups || row_axes_.size() != 1 || row_axes_.front() + 1 != std::ssize(shape_) ||
      shape_.back().is_symbolic() || !guest.row_axes_.empty() || guest.terms_ || guest.reductions_.empty())
    return false;
  const Definition& first = guest.reductions_.front();
  if (guest.shape_.size() < 2 || first.reduced().size() != 1 || first.reduced().front().is_symbolic()) return false;
  const Sizes columns(guest.shape_.begin() + 1, guest.shape_.end());
  const std::int64_t length = typical(first.reduced().front());
  const Size rows = ir::element_count(row_shape());
  if ((length != short_column_part && length != 2 * short_column_part) ||
      (rows_in_part_ != 0 && rows_in_part_ != length) || !surely(ir::element_count(columns) == shape_.back()) ||
      !surely(guest.shape_.front() == ir::ceil_div(rows, length)))
    return false;

  const Index row_in_guest = Index::axis(0, guest.shape_.front()) * length + Index::axis(first.rank(), length);
  const Terms terms{first.reduced(),
                    simplify(ir::inequality(rows - 1 - row_in_guest), ir::Facts(ir::Zone(first.domain())))};
  const auto is_part = [&](const Member& member) {
    const Stored& part = stored_[member.id];
    return member.own_value == ir::whole_load(part.tensor) && part.tensor.rank() >= 2 &&
           part.tensor.shape().front() == guest.shape_.front() && member.value.op() == Op::load &&
           !member.reads.contains(part.tensor) && !part.home && part.tensor.kind() == Definition::Kind::reduce &&
           part.tensor.combiner() == Op::add && part.tensor.dtype() == DType::f32 && part.layout.is_row_major() &&
           terms_of(member.value.tensor()) == terms;
  };
  const auto lines = std::ranges::count(members_, Role::down_columns, &Member::role) + std::ssize(guest.members_);
  if (!std::ranges::all_of(guest.members_, is_part) ||
      lines * typical(shape_.back()) * size_of(DType::f32) > target.local_bytes / 2)
    return false;

  const Index row = ir::offset_of(ir::axes_of(row_shape()), ir::row_major_strides(row_shape()));
  for (Member member : guest.members_) {
    const Sizes& shape = stored_[member.id].tensor.shape();
    member.role = Role::down_columns;
    member.subscripts =
        ir::unflatten(Index::axis(row_axes_.front(), shape_.back()), Sizes(shape.begin() + 1, shape.end()));
    member.subscripts.insert(member.subscripts.begin(), floor_div(row, length));
    member.subscripts.push_back(floor_mod(row, length));
    members_.push_back(std::move(member));
  }
  rows_in_part_ = length;
  return true;
}

// Puts the values of other members in place of their loads, and notes all else that is read.
std::optional<Scalar> JointKernel::from_memory(const Member& member, const Scalar& value) {
  bool is_possible = true;
  std::set<StoredId> recomputed;
  const Scalar result = ir::rewrite(value, [&](const Scalar& node) {
    if (!ir::is_read(node) || !is_possible) return node;
    const Definition& tensor = node.tensor();
    const auto read = member.reads.find(tensor);
    if (read == member.reads.end()) {
      auto known = member.nested.find(tensor);
      if (known == member.nested.end()) {
        const std::optional<Scalar> body = from_memory(member, tensor.body());
        is_possible =
            body && node.op() == Op::load && tensor.kind() != Definition::Kind::scan && !segment_length(tensor);
        if (!is_possible) return node;
        known = member.nested.emplace(tensor, tensor.with_body(*body)).first;
        nested_.insert(known->second);
      }
      return ir::load(known->second, node.subscripts());
    }
    const auto source = std::ranges::find(members_, read->second, &Member::id);
    if (source == members_.end()) {
      is_possible = reads_.try_emplace(tensor, read->second).first->second == read->second;
      return node;
    }
    const std::optional<Scalar> inlined =
        node.op() == Op::load && source->role != Role::down_columns ? from_memory(*source) : std::nullopt;
    // Each further place would bring masks of its own, as when a stencil reads the sweep before it.
    is_possible = inlined && (recomputed.insert(source->id).second || !has_mask(*inlined));
    return inlined ? ir::substitute(as_stored(*inlined), node.subscripts()) : node;
  });
  return is_possible ? std::optional(result) : std::nullopt;
}

std::optional<Scalar> JointKernel::from_memory(const Member& member) {
  if (!member.inlined) member.inlined = from_memory(member, member.own_value);
  return member.inlined;
}

bool JointKernel::is_short(const Definition& reduction) const {
  const auto is_short_or_stored = [&](const Definition& read) { return reads_.contains(read) || is_short(read); };
  return Indexer::usual(ir::element_count(reduction.reduced())) <= longest_unrolled && !is_of_matrices(reduction) &&
         std::ranges::all_of(ir::operands_of(reduction), is_short_or_stored);
}

// Gives the reductions that do not change `along` the innermost loop the shape of the rows, so that equal ones meet.
std::optional<Scalar> JointKernel::by_rows(const Scalar& value, VariableSet along, ir::NodeMap<Scalar, Scalar>& known) {
  const Sizes rows = row_shape();
  bool is_possible = true;
  const Scalar result = ir::rewrite(value, [&](const Scalar& node) {
    if (node.op() != Op::load || reads_.contains(node.tensor()) || !is_possible) return node;
    const Definition& tensor = node.tensor();
    if ((node.variables() & along) != 0) {
      is_possible = is_short(tensor);
      return node;
    }
    if (const auto found = known.find(node); found != known.end()) return found->second;
    is_possible = ir::reads_only_inside(node) && std::ssize(rows) + std::ssize(tensor.reduced()) <= max_rank;
    if (!is_possible) return node;
    std::vector<Index> point = node.subscripts();
    std::ranges::copy(ir::axes_of(tensor.reduced(), static_cast<int>(rows.size())), std::back_inserter(point));
    const std::optional<Scalar> body =
        by_rows(ir::substitute(tensor.body(), point), ~first_variables(rows.size()), known);
    is_possible = body && !is_of_matrices(tensor);
    if (!is_possible) return node;
    const Definition reduction = tensor.with_domain(rows, tensor.reduced(), *body);
    if (std::ranges::count(reductions_, reduction) == 0) reductions_.push_back(reduction);
    return known.emplace(node, ir::whole_load(reduction)).first->second;
  });
  return is_possible ? std::optional(result) : std::nullopt;
}

bool JointKernel::settle() {
  reads_.clear();
  nested_.clear();
  reductions_.clear();
  for (Member& member : members_) {
    member.inlined.reset();
    member.nested.clear();
  }
  for (Member& member : members_) {
    const std::optional<Scalar> value = from_memory(member);
    if (!value) return false;
    const Scalar own = member.role == Role::down_columns ? split_term(value->tensor()).value : *value;
    const auto is_intricate = [](const Index& subscript) { return has_intricate_index(ir::index_value(subscript)); };
    if (members_.size() > 1 && (has_intricate_index(own) || std::ranges::any_of(member.subscripts, is_intricate)))
      return false;
    member.value = ir::substitute(own, member.subscripts);
  }
  if (std::ranges::any_of(nested_, [&](const Definition& tensor) { return reads_.contains(tensor); })) return false;

  VariableSet along = ~first_variables(shape_.size());
  for (const int axis : row_axes_) along |= VariableSet{1} << axis;
  ir::NodeMap<Scalar, Scalar> known;
  for (Member& member : members_) {
    const std::optional<Scalar> value = by_rows(member.value, along, known);
    if (!value) return false;
    member.value = *value;
    // Without a row to be ahead of, a reduction is computed anew under each guard. At a term, none is ready.
    for (const auto& [read, guard] : guards_of_reads(member.value)) {
      if (reads_.contains(read.tensor())) continue;
      if (member.role == Role::at_terms || (row_axes_.empty() && !is_true(guard))) return false;
    }
  }
  if ((terms_ && !carrier_among(reductions_)) ||
      std::ranges::none_of(members_, std::bind_front(&JointKernel::can_own, this)))
    return false;
  estimate();
  return runs_one_way();
}

std::optional<Definition> JointKernel::carrier_among(std::span<const Definition> reductions) const {
  const auto found = std::ranges::find_if(reductions, [&](const Definition& reduction) {
    return can_share_sweep(reduction) && terms_of(reduction) == terms_;
  });
  return found == reductions.end() ? std::nullopt : std::optional(*found);
}

std::vector<Definition> JointKernel::reductions_in(std::vector<Scalar> values) const {
  ir::NodeSet<Definition> reached;
  while (!values.empty()) {
    const std::vector<Definition> tensors = ir::tensors_in(values.back());
    values.pop_back();
    for (const Definition& tensor : tensors) {
      if (!reads_.contains(tensor) && reached.insert(tensor).second) values.push_back(tensor.body());
    }
  }
  std::vector<Definition> found;
  std::ranges::copy_if(reductions_, std::back_inserter(found),
                       [&](const Definition& reduction) { return reached.contains(reduction); });
  return found;
}

// A schedule suits just one order of the axes.
bool JointKernel::runs_one_way() const {
  const auto rank = static_cast<int>(shape_.size());
  double most = points_in(shape_);
  for (const Definition& reduction : reductions_) most = std::max(most, points_in(reduction.domain()));
  std::set<int> ways;
  const auto note = [&](const Index& offset) {
    const int variable = fastest_variable(offset);
    if (variable >= 0) ways.insert(std::ranges::count(row_axes_, variable) > 0 ? rank : std::min(variable, rank));
  };
  const auto note_loads = [&](const Scalar& value, const Sizes& extents) {
    for (const Scalar& node : ir::nodes_of(value)) {
      if (node.op() == Op::load && reads_.contains(node.tensor()) &&
          points_in(extents, node.variables()) > light_share * most)
        note(offset_of(node));
    }
  };
  for (const Definition& reduction : reductions_) note_loads(reduction.body(), reduction.domain());
  for (const Member& member : members_) {
    if (points_in(extents_for(member.role)) <= light_share * most) continue;
    if (member.role != Role::down_columns) note(offset_of(member));
    note_loads(member.value, extents_for(member.role));
  }
  return ways.size() <= 1;
}

void JointKernel::estimate() {
  // A load takes about as long as this many operations, even from the nearest cache.
  constexpr double load_operations = 3;
  ir::NodeMap<Definition, double> read;
  ir::NodeSet<Scalar> seen;
  double operations = 0;
  nodes_ = 0;
  // What several loops over the same terms compute, they compute once when they become one.
  const std::function<void(const Scalar&, const Sizes&, double)> count = [&](const Scalar& value, const Sizes& extents,
                                                                             double times) {
    for (const Scalar& node : ir::nodes_of(value)) {
      if (!seen.insert(node).second) continue;
      ++nodes_;
      const double points = points_in(extents, node.variables());
      operations += times * points * (ir::is_read(node) ? load_operations : weight_of(node));
      if (!ir::is_read(node)) continue;
      const Definition& tensor = node.tensor();
      if (reads_.contains(tensor)) {
        read[tensor] += times * points;
      } else if (std::ranges::count(reductions_, tensor) == 0) {
        count(tensor.body(), tensor.domain(), times * points / points_in(tensor.shape()));
      }
    }
  };
  for (const Definition& reduction : reductions_) count(reduction.body(), reduction.domain(), 1);
  bytes_ = 0;
  for (const Member& member : members_) {
    count(member.value, extents_for(member.role), 1);
    bytes_ += points_in(stored_[member.id].tensor.shape()) * size_of(member.value.dtype());
  }
  for (const auto& [tensor, points] : read)
    bytes_ += std::min(points, points_in(tensor.shape())) * size_of(tensor.dtype());
  // Much of the arithmetic hides behind the waits for memory.
  seconds_ = cost_->launch() + cost_->moving(bytes_) + 0.5 * cost_->computing(operations, DType::f32);
}

std::pair<StoredId, KernelJob> JointKernel::job(const std::set<StoredId>& wanted) const {
  const Member& owner = *std::ranges::max_element(
      members_, {}, [&](const Member& member) { return std::pair(can_own(member), wanted.contains(member.id)); });
  KernelJob job{.shape = shape_, .value = owner.value, .active = truth(true), .row_axes = row_axes_, .reads = reads_};
  for (int axis = 0; axis < std::ssize(shape_); ++axis) job.strides.push_back(offset_of(owner).coefficient(axis));
  std::vector<Scalar> values{owner.value};
  for (const Member& member : members_) {
    if (&member == &owner || !wanted.contains(member.id)) continue;
    values.push_back(member.value);
    const std::array lists{&job.companions, &job.by_products, &job.at_terms, &job.column_sums};
    auto& list = *lists[static_cast<std::size_t>(member.role)];
    list.push_back({member.id, member.value, member.subscripts});
  }
  job.rows_in_part = rows_in_part_;
  const std::vector<Definition> computed = reductions_in(values);
  if (!job.at_terms.empty()) {
    job.carrier = carrier_among(computed);
    // The results at the terms need a reduction that only the unwanted ones compute.
    if (const std::vector<StoredId> all = results(); !job.carrier) return this->job({all.begin(), all.end()});
  }
  share_sweeps(job, computed, cost_->target());
  return {owner.id, std::move(job)};
}

}  // namespace tensorc::compiler
