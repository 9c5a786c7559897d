#include "compiler/plan/assemble.hpp"

#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/compressed/row_kernel.hpp"
#include "compiler/cost/product_tiles.hpp"
#include "compiler/plan/bindings.hpp"
#include "compiler/plan/by_products.hpp"
#include "compiler/plan/donation.hpp"
#include "compiler/plan/gemm_tiles.hpp"
#include "compiler/plan/workspace.hpp"
#include "compiler/schedule/scatter.hpp"
#include "ir/fail.hpp"
#include "ir/loop/verify.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

std::vector<StoredId> order_of(std::span<const Stored> stored, std::span<const StoredId> first) {
  std::vector<StoredId> order;
  std::vector<bool> seen(stored.size());
  std::vector<bool> reads_only_inputs;
  const auto is_input = [&](StoredId id) { return stored[id].home && stored[id].home->base == Address::Base::input; };
  for (const Stored& each : stored) reads_only_inputs.push_back(std::ranges::all_of(reads_of(each), is_input));
  std::vector<std::pair<StoredId, bool>> stack;
  for (auto id = static_cast<StoredId>(stored.size()); id-- > 0;) {
    if (stored[id].home) stack.emplace_back(id, false);
  }
  for (const StoredId id : std::views::reverse(first)) stack.emplace_back(id, false);
  while (!stack.empty()) {
    const auto [id, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) order.push_back(id);
    if (seen[id]) continue;
    seen[id] = true;
    stack.emplace_back(id, true);
    // What is made of inputs alone, as a packed weight is, waits until the other operands are there.
    const std::set<StoredId> reads = reads_of(stored[id]);
    for (const bool can_wait : {true, false}) {
      for (const StoredId read : reads) {
        if (reads_only_inputs[read] == can_wait) stack.emplace_back(read, false);
      }
    }
  }
  return order;
}

std::vector<StoredId> faults_in(std::span<const Stored> stored, std::size_t checks) {
  const auto has_home = [](const Stored& each) { return each.home.has_value(); };
  std::vector<StoredId> faults(checks);
  std::iota(faults.begin(), faults.end(), std::ranges::count_if(stored, has_home) - std::ssize(faults));
  return faults;
}

namespace {

symbolic::Address operator+(symbolic::Address base, const symbolic::Address& relative) {
  base.offset += relative.offset;
  return base;
}

class Assembler {
 public:
  Assembler(std::span<Stored> stored, std::span<const ir::Check> checks, const Target& target)
      : stored_(stored),
        checks_(checks),
        target_(target),
        addresses_(stored.size()),
        first_fault_(static_cast<StoredId>(std::ranges::count_if(stored, has_home) - std::ssize(checks))) {}

  symbolic::Plan run(std::span<const int> donated) && {
    const std::vector<StoredId> faults = faults_in(stored_, checks_.size());
    const std::vector<StoredId> order = order_of(stored_, faults);
    std::size_t faults_found = 0;
    std::vector<StoredId> last_reader(stored_.size(), -1);
    for (const StoredId id : order) {
      // A tensor with no job only waits for the one whose job writes it, and need not keep that alive.
      for (const StoredId read : reads_of(stored_[id])) {
        if (!stored_[id].jobs.empty() || last_reader[read] < 0) last_reader[read] = id;
      }
    }

    for (const StoredId id : order) {
      const Stored& stored = stored_[id];
      const auto takes_place_of = [&](StoredId donor) { return last_reader[donor] == id && write_over(id, donor); };
      const auto replaces = [&](StoredId read) { return is_worth_replacing(read, id) && takes_place_of(read); };
      if (!stored.written_by && std::ranges::none_of(donated, takes_place_of) &&
          std::ranges::none_of(reads_of(stored), replaces))
        allot(id);
      for (const Job& job : stored.jobs) add_step(id, job);
      if (is_fault(id) && ++faults_found == faults.size()) {
        for (const StoredId fault : faults) {
          const ir::Check& check = checks_[fault - first_fault_];
          plan_.steps.push_back(check_step(addresses_[fault], check.demand, check.is_doubt));
        }
      }
      for (const StoredId read : reads_of(stored)) {
        if (last_reader[read] == id) release(read, donated);
      }
    }
    std::move(workspace_).settle(plan_);
    for (const Stored& stored : stored_.first(first_fault_))
      (stored.home.value().base == Address::Base::input ? plan_.inputs : plan_.outputs).push_back(stored.layout);
    return std::move(plan_);
  }

 private:
  using Action = decltype(symbolic::Step::action);

  static bool has_home(const Stored& stored) { return stored.home.has_value(); }
  bool is_fault(StoredId id) const { return id >= first_fault_ && has_home(stored_[id]); }

  void allot(StoredId id) {
    const Stored& stored = stored_[id];
    const Size bytes = ir::offset_range(stored.layout).size() * size_of(stored.layout.dtype());
    if (stored.home && !is_fault(id)) {
      addresses_[id] = *stored.home;
      return;
    }
    const std::optional<DeadInputs::Place> spare =
        stored.home ? std::nullopt : dead_inputs_.take(bytes, stored.layout.dtype());
    if (spare) note_overwrite(id, spare->alignment);
    addresses_[id] = spare ? spare->address : workspace_.take(bytes);
    addresses_[id].offset += bytes_before_origin(id);
  }

  /// Frees the memory of a tensor after its last reader, unless that has taken its place.
  void release(StoredId id, std::span<const int> donated) {
    const symbolic::Address& address = addresses_[id];
    if (replaced_.contains(id)) return;
    if (!stored_[id].home && address.base == Address::Base::workspace) return workspace_.release(address);
    if (const auto tenant = tenants_.find(id); tenant != tenants_.end()) return add_dead_input(tenant->second);
    if (!stored_[id].home) return dead_inputs_.release(address.position, address.offset - bytes_before_origin(id));
    if (std::ranges::count(donated, id) > 0) add_dead_input(id);
  }

  void add_dead_input(StoredId id) {
    if (!target_.bindings) dead_inputs_.add(id, stored_[id].layout);
  }

  void note_overwrite(StoredId id, std::int64_t alignment) {
    TensorLayout& layout = stored_[id].layout;
    layout = {layout.dtype(), layout.shape(), layout.strides(), std::gcd(layout.alignment(), alignment)};
    if (!plan_.first_overwrite) plan_.first_overwrite = plan_.steps.size();
  }

  /// A kernel that works in place may need masks where another would not, which a small temporary does not repay.
  bool is_worth_replacing(StoredId temporary, StoredId by) const {
    constexpr std::int64_t fewest_bytes = 1 << 22;
    const TensorLayout& layout = stored_[temporary].layout;
    return !stored_[temporary].home && likely(layout.size() * size_of(layout.dtype()) >= fewest_bytes) &&
           is_zero(layout.size() - stored_[by].layout.size());
  }

  bool write_over(StoredId id, StoredId donor) {
    Stored& stored = stored_[id];
    const std::optional<KernelJob> job = stored.home ? std::nullopt : written_over(stored_, id, donor, target_);
    if (!job) return false;
    stored.jobs.front().work = *job;
    addresses_[id] = addresses_[donor];
    if (addresses_[id].base == Address::Base::input) note_overwrite(id, stored_[donor].layout.alignment());
    if (stored_[donor].home) tenants_.emplace(id, donor);
    if (const auto tenant = tenants_.find(donor); tenant != tenants_.end()) tenants_.emplace(id, tenant->second);
    replaced_.insert(donor);
    return true;
  }

  Size bytes_before_origin(StoredId id) const {
    const TensorLayout& layout = stored_[id].layout;
    return layout.size() == 0 ? Size(0) : -ir::offset_range(layout).lo * size_of(layout.dtype());
  }

  /// Gives a kernel a pointer to a tensor.
  View pass(StoredId id, std::vector<Argument>& arguments, symbolic::Launch& launch) const {
    const TensorLayout& layout = stored_[id].layout;
    check_binding(stored_[id].tensor.name(), layout, target_);
    const ir::Interval reach = ir::offset_range(layout);
    const Size origin = target_.bindings ? -reach.lo : Size(0);
    const Size bytes = origin * size_of(layout.dtype());
    arguments.push_back({layout.dtype(),
                         std::gcd(layout.alignment(), constant_divisor(bytes)),
                         {reach.lo + origin, reach.hi + origin}});
    launch.arguments.push_back(addresses_[id] + symbolic::Address{.offset = -bytes});
    return {static_cast<int>(arguments.size()) - 1, layout.strides(), origin};
  }

  symbolic::Launch with_kernel(symbolic::Launch launch, LoweredNest lowered) {
    limit_sizes(lowered.code, target_);
    ir::loop::verify(lowered.code.kernel);
    check_bindings(lowered.code.kernel, target_);
    launch.kernel = static_cast<int>(plan_.kernels.size());
    plan_.kernels.push_back(std::move(lowered.code.kernel));
    launch.sizes = std::move(lowered.code.sizes);
    launch.blocks = lowered.blocks;
    return launch;
  }

  void add_step(StoredId id, const Job& job) {
    Action action = std::visit([&](const auto& work) { return action_for(id, work); }, job.work);
    plan_.steps.push_back({std::move(action), stored_[id].tensor.name(), job.reason, job.flops, job.bytes});
  }

  symbolic::Launch tiled_launch(StoredId id, const GemmJob& job) {
    symbolic::Gemm call = job.call;
    symbolic::Launch launch;
    std::vector<Argument> arguments;
    for (const auto& [matrix, source] : {std::pair{&call.c, id}, {&call.a, job.left}, {&call.b, job.right}})
      matrix->address.offset += pass(source, arguments, launch).offset * size_of(call.dtype);
    if (job.scales) call.scales = launch.arguments.emplace_back(addresses_[*job.scales]);
    const TileNest nest = gemm_in_tiles(call, arguments, target_);
    launch.tiles = to_string(nest.kernel);
    return with_kernel(std::move(launch), lower(nest, target_));
  }

  Action action_for(StoredId id, const GemmJob& job) {
    if (generates_gemm(job.call.dtype, target_)) return tiled_launch(id, job);
    symbolic::Gemm call = job.call;
    call.a.address = addresses_[job.left] + call.a.address;
    call.b.address = addresses_[job.right] + call.b.address;
    call.c.address = addresses_[id] + call.c.address;
    if (job.scales) call.scales = addresses_[*job.scales];
    return call;
  }

  Action action_for(StoredId id, const CallJob& job) {
    symbolic::LibraryCall call = job.call;
    call.c.address = addresses_[id];
    if (job.triangle) call.a.address = addresses_[*job.triangle] + call.a.address;
    for (const StoredId result : job.further_results) {
      allot(result);
      (result == job.further_results.front() ? call.a : call.b).address = addresses_[result];
    }
    return call;
  }

  Action action_for(StoredId id, const GroupJob& job) {
    symbolic::Launch launch;
    const auto lowered = [&](auto nest) {
      for (const StoredId result : job.results) {
        allot(result);
        nest.views.emplace(stored_[result].tensor, pass(result, nest.arguments, launch));
      }
      for (const StoredId read : job.reads)
        nest.views.emplace(stored_[read].tensor, pass(read, nest.arguments, launch));
      launch.tiles = to_string(nest.kernel);
      return lower(nest, target_);
    };
    LoweredNest code = std::visit(lowered, job.kernel);
    if (const auto* nest = std::get_if<BatchNest>(&job.kernel)) {
      const std::vector<TensorLayout> scratch = nest->scratch();
      for (const TensorLayout& part : scratch) {
        check_binding(stored_[id].tensor.name(), part, target_);
        launch.arguments.push_back(workspace_.take(part.size() * size_of(part.dtype())));
      }
      for (const symbolic::Address& part : std::span(launch.arguments).last(scratch.size())) workspace_.release(part);
    }
    return with_kernel(std::move(launch), std::move(code));
  }

  Action action_for(StoredId id, const KernelJob& job) {
    const TensorLayout& layout = stored_[id].layout;
    if (job.value == ir::zero(layout.dtype()) && !job.mirror && !job.has_further_results() && is_true(job.active) &&
        layout.is_row_major()) {
      return symbolic::Fill{addresses_[id], layout.size() * size_of(layout.dtype())};
    }

    Nest nest{job.shape, without_nested_maps(job.value, job), job.active, job.row_axes, job.scan, job.mirror};
    symbolic::Launch launch;
    nest.result = pass(id, nest.arguments, launch);
    nest.result.strides = job.strides;
    if (job.overlay)
      nest.stored.emplace(job.overlay->first, View{nest.result.argument, job.overlay->second, nest.result.offset});
    // Arguments go in order of use, so that their numbers do not depend on the tensors' sizes.
    const std::function<void(const ir::Scalar&)> bind = [&](const ir::Scalar& value) {
      for (const ir::Scalar& node : ir::nodes_of(value)) {
        if (!ir::is_read(node) || nest.stored.contains(node.tensor())) continue;
        const auto read = job.reads.find(node.tensor());
        if (read == job.reads.end()) {
          bind(node.tensor().body());
        } else {
          nest.stored.emplace(node.tensor(), pass(read->second, nest.arguments, launch));
        }
      }
    };
    bind(nest.value);
    const auto pass_all = [&](const std::vector<FurtherResult>& results, std::vector<ByProduct>& passed) {
      for (const auto& [other, value, subscripts] : results) {
        allot(other);
        passed.push_back({without_nested_maps(value, job), subscripts, pass(other, nest.arguments, launch)});
        bind(passed.back().value);
      }
    };
    pass_all(job.by_products, nest.by_products);
    pass_all(job.companions, nest.companions);
    pass_all(job.at_terms, nest.at_terms);
    pass_all(job.column_sums, nest.column_sums);
    nest.carrier = job.carrier;
    nest.rows_in_part = job.rows_in_part;

    if (job.compressed_axis) return with_kernel(std::move(launch), lower_row_sums(nest, *job.compressed_axis, target_));
    return with_kernel(std::move(launch),
                       job.scatters ? lower_scatter(stored_[id].tensor, nest, target_) : lower(nest, target_));
  }

  std::span<Stored> stored_;
  std::span<const ir::Check> checks_;
  const Target& target_;
  std::vector<symbolic::Address> addresses_;
  StoredId first_fault_;
  Workspace workspace_{target_};
  DeadInputs dead_inputs_{target_};
  std::map<StoredId, StoredId> tenants_;  ///< The input that each of these was written over, element by element.
  std::set<StoredId> replaced_;           ///< Those whose last readers have taken their places.
  symbolic::Plan plan_;
};

}  // namespace

symbolic::Plan assemble(std::vector<Stored> stored, std::span<const ir::Check> checks, std::span<const int> donated,
                        const Target& target) {
  return Assembler(stored, checks, target).run(donated);
}

}  // namespace tensorc::compiler
