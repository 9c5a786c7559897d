#include "compiler/sparse/phases.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "compiler/cost/occupancy.hpp"
#include "compiler/plan/instantiate.hpp"
#include "compiler/sparse/boxes.hpp"
#include "compiler/sparse/products.hpp"
#include "compiler/stages.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;

class Planner {
 public:
  Planner(const ir::Program& program, const Graph& graph, std::span<const Format> inputs,
          std::span<const TiledMask> masks, std::span<const Format> outputs, Draft& draft)
      : program_(program),
        graph_(graph),
        draft_(draft),
        first_output_(static_cast<int>(inputs.size())),
        outputs_(draft.plan().outputs) {
    outputs_.assign(outputs.begin(), outputs.end());
    for (const Definition& input : program.inputs | std::views::take(first_output_)) {
      const Format& format = inputs[input.position()];
      (format.pattern ? blocks_ : dense_).emplace(input, store_at(format, {Slot::Base::operand, input.position()}));
    }
    for (const TiledMask& mask : masks) {
      const auto [grid, tiles] = mask.add_to(draft, blocks_.at(mask.input));
      dense_.insert({{mask.grid, grid}, {mask.tiles, tiles}});
      masks_.add_input(mask.grid, {mask.share()});
    }
  }

  void plan(std::span<const ir::Check> checks) {
    // The dense copies of inputs come last in the graph, but are needed first.
    const auto densifies = [](const Vertex& vertex) { return vertex.is_copy && vertex.output < 0; };
    for (const Vertex& vertex : graph_.vertices) {
      if (densifies(vertex)) dense_.emplace(vertex.reads.front().tensor(), compute_in_blocks(vertex));
    }
    std::vector<Definition> dense_results;
    for (const Vertex& vertex : graph_.vertices) {
      if (vertex.is_input() || densifies(vertex)) continue;
      if (vertex.in_blocks) {
        const Store store = compute_in_blocks(vertex);
        if (!vertex.is_copy) (vertex.is_dense ? dense_ : blocks_).emplace(vertex.definition, store);
      } else if (vertex.output >= 0) {
        dense_results.push_back(vertex.definition);
      }
    }
    compute_densely(std::move(dense_results));
    for (const auto& [n, fault] : faults_) {
      Phase phase{.plan = {}, .inputs = {fault}};
      phase.plan.steps.push_back(check_step(Address{Address::Base::input}, checks[n].demand));
      draft_.plan().phases.push_back(std::move(phase));
    }
  }

 private:
  Store store_for(const Vertex& vertex) {
    const Definition& tensor = vertex.definition;
    if (vertex.output < 0) {
      return draft_.new_store(
          vertex.is_dense ? dense_format(tensor) : packed_format(tensor.dtype(), vertex.boxes, vertex.mesh),
          Slot::Base::workspace);
    }
    if (vertex.output >= std::ssize(outputs_)) {
      Store store = draft_.new_store(dense_format(tensor), Slot::Base::workspace);
      faults_.emplace(vertex.output - outputs_.size(), store.data);
      return store;
    }
    Format& format = outputs_[vertex.output];
    if (!vertex.is_dense && !format.pattern) format = packed_format(tensor.dtype(), vertex.pattern);
    return store_at(format, {Slot::Base::operand, first_output_ + vertex.output});
  }

  /// Makes one dense plan of all that these tensors need and that is not stored yet.
  void compute_densely(std::vector<Definition> tensors) {
    std::erase_if(tensors, [&](const Definition& tensor) { return dense_.contains(tensor); });
    if (tensors.empty()) return;
    Phase phase;
    std::vector<Descriptor> inputs;
    std::vector<Definition> arguments;
    const auto add_input = [&](const Definition& tensor) {
      const auto stored = dense_.find(tensor);
      inputs.push_back((stored == dense_.end() ? dense_format(tensor) : stored->second.format).descriptor);
      phase.inputs.push_back(stored == dense_.end() ? Slot{} : stored->second.data);
      const int position = static_cast<int>(arguments.size());
      return arguments.emplace_back(Definition::input(tensor.name(), position, tensor.dtype(), tensor.shape()));
    };
    for (const Definition& input : program_.inputs) add_input(input);
    ir::Program part = ir::rewrite({{}, tensors}, [&](const Definition& original, const Definition& current) {
      return dense_.contains(original) ? add_input(original) : current;
    });
    part.inputs = arguments;

    std::vector<Descriptor> outputs;
    for (const Definition& tensor : tensors) {
      const Store& store = dense_.emplace(tensor, store_for(graph_.vertices[graph_.places.at(tensor)])).first->second;
      outputs.push_back(store.format.descriptor);
      phase.outputs.push_back(store.data);
    }
    phase.plan = instantiate_whole(plan_steps({part}, layouts_of(inputs), layouts_of(outputs),
                                              CostModel(draft_.target(), draft_.options(), &masks_)));
    phase.workspace = draft_.allocate(Slot::Base::scratch, phase.plan.workspace_bytes);
    draft_.release_scratch();
    draft_.plan().phases.push_back(std::move(phase));
  }

  std::vector<Source> sources_of(const Vertex& vertex) {
    const auto is_by_blocks = [&](const ir::Scalar& read) {
      return keeps_boxes(read) && blocks_.contains(read.tensor());
    };
    std::vector<Definition> dense;
    for (const ir::Scalar& read : vertex.reads) {
      if (!is_by_blocks(read) && std::ranges::count(dense, read.tensor()) == 0) dense.push_back(read.tensor());
    }
    compute_densely(std::move(dense));
    std::vector<Source> sources;
    for (const ir::Scalar& read : vertex.reads) {
      sources.push_back({read, (is_by_blocks(read) ? blocks_ : dense_).at(read.tensor())});
    }
    return sources;
  }

  void clear_gaps(const Vertex& vertex, const Store& store) {
    if (packed_format(store.dtype(), vertex.boxes, vertex.mesh).pattern->size() < store.size())
      draft_.clear(store, vertex.definition.name(), "it is dense, and some blocks are absent");
  }

  Store compute_in_blocks(const Vertex& vertex) {
    const Definition& definition = vertex.definition;
    const Formula formula{definition.body(),
                          sources_of(vertex),
                          store_for(vertex),
                          variables_from(0, definition.rank()),
                          variables_from(definition.rank(), static_cast<int>(vertex.mesh.size())),
                          definition.combiner()};
    if (formula.result.is_dense()) clear_gaps(vertex, formula.result);
    if (formula.reduced.empty()) {
      add_map(draft_, formula, vertex.boxes, vertex.cells, vertex.mesh, definition.name());
    } else if (!add_product(draft_, vertex, formula)) {
      add_reduction(draft_, formula, vertex.boxes, vertex.cells, vertex.mesh, definition.name());
    }
    draft_.release_scratch();
    release_operands(vertex);
    return formula.result;
  }

  /// Dense temporaries are kept, since a dense plan that reads them may be made at any later time.
  void release_operands(const Vertex& reader) {
    for (const ir::Scalar& read : reader.reads) {
      const Vertex& source = graph_.vertices[graph_.places.at(read.tensor())];
      if (++reads_done_[read.tensor()] < source.readers || source.is_dense) continue;
      if (const Slot& data = blocks_.at(read.tensor()).data; data.base == Slot::Base::workspace) draft_.release(data);
    }
  }

  const ir::Program& program_;
  const Graph& graph_;
  Draft& draft_;
  int first_output_;
  std::vector<Format>& outputs_;
  Occupancy masks_;
  ir::NodeMap<Definition, Store> blocks_;
  ir::NodeMap<Definition, Store> dense_;
  ir::NodeMap<Definition, int> reads_done_;
  std::map<std::size_t, Slot> faults_;  ///< By their checks.
};

}  // namespace

void add_phases(Draft& draft, const ir::Program& program, const Graph& graph, std::span<const Format> inputs,
                std::span<const TiledMask> masks, std::span<const Format> outputs, std::span<const ir::Check> checks) {
  Planner(program, graph, inputs, masks, outputs, draft).plan(checks);
}

}  // namespace tensorc::compiler::sparse
