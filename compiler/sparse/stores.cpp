#include "compiler/sparse/stores.hpp"

#include <algorithm>
#include <utility>

#include "compiler/plan/bindings.hpp"
#include "ir/loop/verify.hpp"

namespace tensorc::compiler::sparse {
namespace {

std::vector<std::int64_t> directory_of(const Format& format) {
  const Descriptor& whole = format.descriptor;
  std::vector<std::int64_t> directory;
  Shape origin(whole.rank());
  Strides strides = whole.strides();
  // A kernel looks at the first entry even for a block that is absent.
  if (!format.pattern || format.pattern->count() == 0) add_to_directory(directory, 0, origin, strides);
  for (std::int64_t block = 0; format.pattern && block < format.pattern->count(); ++block) {
    std::int64_t stride = 1;
    for (int axis = whole.rank(); axis-- > 0; stride *= format.pattern->extent(block, axis)) {
      origin[axis] = format.pattern->origin(block, axis);
      strides[axis] = stride;
    }
    add_to_directory(directory, format.pattern->offset(block), origin, strides);
  }
  return directory;
}

}  // namespace

void add_to_directory(std::vector<std::int64_t>& directory, std::int64_t offset, std::span<const std::int64_t> origin,
                      std::span<const std::int64_t> strides) {
  for (std::size_t axis = 0; axis < origin.size(); ++axis) offset -= origin[axis] * strides[axis];
  directory.push_back(offset);
  directory.insert(directory.end(), strides.begin(), strides.end());
}

std::span<const std::int64_t> Store::entry(std::int64_t block) const {
  const int width = 1 + format.descriptor.rank();
  return std::span(*entries).subspan(block * width, width);
}

int Store::unit_axis() const {
  const Descriptor& whole = format.descriptor;
  if (!is_dense()) return format.kind == Format::Kind::scattered ? -1 : whole.rank() - 1;
  int axis = whole.rank() - 1;
  while (axis >= 0 && (whole.strides()[axis] != 1 || whole.shape()[axis] == 1)) --axis;
  return axis;
}

Locator::Locator(const Source& source, const Relation& cells, const Mesh& mesh) {
  if (source.store.is_dense()) return;
  const ir::Pattern& pattern = *source.store.format.pattern;
  for (int axis = 0; axis < pattern.rank(); ++axis) {
    maps_.emplace_back(source.read.subscripts()[axis], pattern.cuts()[axis], cells, mesh);
  }
  index_.emplace(pattern.coordinates(), pattern.count(), variables_from(0, pattern.rank()));
  key_.resize(maps_.size());
}

std::int64_t Locator::operator()(Row cell) {
  if (!index_) return 0;
  for (std::size_t axis = 0; axis < maps_.size(); ++axis) key_[axis] = maps_[axis](cell);
  return index_->find(key_);
}

Slot Draft::allocate(Slot::Base base, std::int64_t bytes) {
  if (bytes == 0) return {.base = Slot::Base::scratch};
  const Slot slot{.base = base, .offset = (base == Slot::Base::scratch ? scratch_ : workspace_).take(bytes)};
  plan_.workspace_bytes = workspace_.size();
  plan_.scratch_bytes = max_of(plan_.scratch_bytes, scratch_.size());
  return slot;
}

Slot Draft::add_table(const std::vector<std::int64_t>& words) {
  const Slot slot{.base = Slot::Base::tables, .offset = std::ssize(plan_.tables) * size_of(DType::i64)};
  plan_.tables.insert(plan_.tables.end(), words.begin(), words.end());
  return slot;
}

Store store_at(const Format& format, Slot data) {
  if (format.kind != Format::Kind::dense && format.kind != Format::Kind::packed)
    return {format, data, {Slot::Base::directory, data.position}};
  return {format, data, {}, std::make_shared<const std::vector<std::int64_t>>(directory_of(format))};
}

Store Draft::new_store(const Format& format, Slot::Base base) {
  Store store = store_at(format, {});
  store.data = allocate(base, store.size() * size_of(store.dtype()));
  return store;
}

void Draft::clear(const Store& store, const std::string& name, const std::string& reason) {
  const std::int64_t bytes = store.size() * size_of(store.dtype());
  Phase phase{.plan = {}, .outputs = {store.data}};
  phase.plan.steps.push_back({Fill{{Address::Base::output}, bytes}, name, reason, 0, static_cast<double>(bytes)});
  plan_.phases.push_back(std::move(phase));
}

void Draft::launch(ir::loop::SizedKernel code, std::int64_t blocks, const std::vector<Slot>& arguments, Step step) {
  limit_sizes(code, target_);
  ir::loop::verify(code.kernel);
  // Kernels in a row share a phase, and so are compiled together.
  if (plan_.phases.empty() || !plan_.phases.back().outputs.empty()) plan_.phases.emplace_back();
  Phase& phase = plan_.phases.back();
  Launch launch{static_cast<int>(phase.plan.kernels.size()), {}, std::move(code.sizes), blocks};
  phase.plan.kernels.push_back(std::move(code.kernel));
  if (blocks == 0) return;
  for (const Slot& argument : arguments) {
    launch.arguments.push_back({Address::Base::input, static_cast<int>(phase.inputs.size())});
    phase.inputs.push_back(argument);
  }
  step.action = std::move(launch);
  phase.plan.steps.push_back(std::move(step));
}

Format dense_format(const ir::Definition& tensor) {
  return {{tensor.dtype(), tensor.shape(), {}, workspace_alignment}};
}

Format packed_format(DType dtype, const std::shared_ptr<const ir::Pattern>& pattern) {
  return {{dtype, pattern->shape(), {}, workspace_alignment}, Format::Kind::packed, pattern};
}

Format packed_format(DType dtype, const Relation& blocks, const Mesh& mesh) {
  Mesh cuts;
  for (const int variable : blocks.variables) cuts.push_back(mesh[variable]);
  return packed_format(dtype, std::make_shared<const ir::Pattern>(std::move(cuts), blocks.sections, blocks.count));
}

ir::Scalar stand_in(DType dtype, const std::vector<int>& variables) {
  std::vector<ir::Index> subscripts;
  subscripts.reserve(variables.size());
  for (const int variable : variables) subscripts.push_back(ir::Index::axis(variable, 2));
  return ir::load(ir::Definition::input("temporary", -1, dtype, Shape(variables.size(), 2)), subscripts);
}

}  // namespace tensorc::compiler::sparse
