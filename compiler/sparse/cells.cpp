#include "compiler/sparse/cells.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tensorc::compiler::sparse {
namespace {

using ir::Index;
using ir::Interval;

std::int32_t section_at(const ir::Cuts& cuts, std::int64_t position) {
  if (position < 0 || position >= cuts.back()) return -1;
  return static_cast<std::int32_t>(std::ranges::upper_bound(cuts, position) - cuts.begin() - 1);
}

/// Calls `visit` for each section that has any of these positions.
template <typename Visit>
void for_each_section(const ir::Cuts& cuts, Interval positions, const Visit& visit) {
  positions = intersect(positions, {0, cuts.back() - 1});
  if (positions.empty()) return;
  for (std::int32_t section = section_at(cuts, positions.lo); cuts[section] <= positions.hi; ++section) {
    if (cuts[section] < cuts[section + 1]) visit(section);
  }
}

/// Adds the cells that meet `box`, which has a range for each variable of the mesh, and that begin with `cell`.
void add_cells(Relation& cells, const std::vector<Interval>& box, const Mesh& mesh, std::vector<std::int32_t>& cell) {
  if (cell.size() == cells.variables.size()) return cells.add(cell);
  const int variable = cells.variables[cell.size()];
  for_each_section(mesh[variable], box[variable], [&](std::int32_t section) {
    cell.push_back(section);
    add_cells(cells, box, mesh, cell);
    cell.pop_back();
  });
}

/// The positions of `variable` at which the constraints may hold, in one row of `cells`.
Interval allowed_range(int variable, std::span<const Index> constraints, const Relation& cells, Row cell,
                       const Mesh& mesh) {
  Interval allowed{0, mesh[variable].back() - 1};
  for (const Index& constraint : constraints) {
    const std::int64_t coefficient = constraint.coefficient(variable);
    const std::int64_t rest = greatest_in(constraint, cells, cell, mesh, variable);
    if (coefficient > 0) allowed.lo = max_of(allowed.lo, ir::ceil_div(-rest, coefficient));
    if (coefficient < 0) allowed.hi = min_of(allowed.hi, ir::floor_div(rest, -coefficient));
  }
  return allowed;
}

Relation with_variable(const Relation& cells, int variable, std::span<const Index> constraints, const Mesh& mesh) {
  const ir::Cuts& cuts = mesh[variable];
  std::vector<Interval> allowed(cells.count);
  std::int64_t rows = 0;
  for (std::int64_t n = 0; n < cells.count; ++n) {
    allowed[n] = allowed_range(variable, constraints, cells, cells.row(n), mesh);
    if (!allowed[n].empty()) rows += section_at(cuts, allowed[n].hi) - section_at(cuts, allowed[n].lo) + 1;
  }
  if (rows >= most_rows) refuse_rows();

  Relation wider{cells.variables};
  wider.variables.push_back(variable);
  for (std::int64_t n = 0; n < cells.count; ++n) {
    for_each_section(cuts, allowed[n], [&](std::int32_t section) {
      wider.add(cells.row(n));
      wider.sections.push_back(section);
    });
  }
  return wider;
}

}  // namespace

Relation blocks_of(const ir::Pattern& pattern) {
  return {variables_from(0, pattern.rank()), pattern.coordinates(), pattern.count()};
}

Sizes extents_of(const Mesh& mesh) {
  Sizes extents;
  for (const ir::Cuts& cuts : mesh) extents.push_back(cuts.back());
  return extents;
}

std::int64_t greatest_in(const Index& index, const Relation& cells, Row cell, const Mesh& mesh, int except) {
  std::int64_t greatest = index.constant();
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom->id == except) continue;
    const int column = cells.column_of(atom->id);
    const Interval range = column < 0 ? atom->range : range_of(mesh[atom->id], cell[column]);
    greatest += (coefficient * (coefficient > 0 ? range.hi : range.lo)).example();
  }
  return greatest;
}

std::vector<Interval> box_of(const Relation& relation, std::int64_t row, const Mesh& mesh) {
  std::vector<Interval> box(relation.variables.size());
  for (std::size_t n = 0; n < box.size(); ++n) box[n] = range_of(mesh[relation.variables[n]], relation.row(row)[n]);
  return box;
}

void skip_cells_in(Row box, const Relation& cells, std::int64_t& cell) {
  while (cell < cells.count && std::ranges::equal(box, cells.row(cell).first(box.size()))) ++cell;
}

std::int64_t volume_of(std::span<const Interval> box) {
  std::int64_t volume = 1;
  for (const Interval& range : box) volume *= range.size().example();
  return volume;
}

void add_cuts(ir::Cuts& cuts, const ir::Cuts& more, std::int64_t shift) {
  ir::Cuts inside;
  for (const std::int64_t cut : more) {
    if (cut + shift >= 0 && cut + shift <= cuts.back()) inside.push_back(cut + shift);
  }
  ir::Cuts merged;
  std::ranges::set_union(cuts, inside, std::back_inserter(merged));
  cuts = std::move(merged);
}

Relation cells_reading(const ir::Scalar& load, const Relation& blocks, const Mesh& tensor, const Mesh& reader) {
  Relation cells;
  std::vector<int> variables;
  for (const int axis : blocks.variables) {
    const int variable = variables.emplace_back(shifted_variable(load.subscripts()[axis]));
    if (variable >= 0 && cells.column_of(variable) < 0) cells.variables.push_back(variable);
  }
  std::vector<Interval> box(reader.size());
  std::vector<std::int32_t> cell;
  for (std::int64_t n = 0; n < blocks.count; ++n) {
    for (const int variable : cells.variables) box[variable] = {0, reader[variable].back() - 1};
    bool is_read = true;
    for (std::size_t column = 0; column < variables.size(); ++column) {
      const int axis = blocks.variables[column];
      const Interval range = range_of(tensor[axis], blocks.row(n)[column]);
      const std::int64_t shift = load.subscripts()[axis].constant();
      if (const int variable = variables[column]; variable >= 0) {
        box[variable] = intersect(box[variable], {range.lo - shift, range.hi - shift});
        is_read = is_read && !box[variable].empty();
      } else {
        is_read = is_read && range.contains({shift, shift});
      }
    }
    if (is_read) add_cells(cells, box, reader, cell);
  }
  return cells;
}

SectionMap::SectionMap(const Index& subscript, const ir::Cuts& axis, const Relation& cells, const Mesh& reader)
    : column_(cells.column_of(shifted_variable(subscript))) {
  const ir::Cuts origin{0};
  for (const std::int64_t start : column_ < 0 ? origin : reader[cells.variables[column_]]) {
    sections_.push_back(section_at(axis, start + subscript.constant()));
  }
}

Relation blocks_read(const ir::Scalar& load, const Relation& cells, const Mesh& reader, const Mesh& tensor) {
  Relation blocks{variables_from(0, load.tensor().rank())};
  std::vector<SectionMap> maps;
  for (const int axis : blocks.variables) maps.emplace_back(load.subscripts()[axis], tensor[axis], cells, reader);
  std::vector<std::int32_t> block(maps.size());
  for (std::int64_t n = 0; n < cells.count; ++n) {
    for (std::size_t axis = 0; axis < maps.size(); ++axis) block[axis] = maps[axis](cells.row(n));
    if (std::ranges::count(block, -1) == 0) blocks.add(block);
  }
  return project(blocks, blocks.variables);
}

Relation expand(Relation cells, const std::vector<int>& variables, std::span<const Index> constraints,
                const Mesh& mesh) {
  for (const int variable : variables) {
    if (cells.column_of(variable) < 0) cells = with_variable(cells, variable, constraints, mesh);
  }
  if (constraints.empty()) return cells;
  Relation kept{cells.variables};
  for (std::int64_t n = 0; n < cells.count; ++n) {
    const auto may_hold = [&](const Index& constraint) {
      return greatest_in(constraint, cells, cells.row(n), mesh) >= 0;
    };
    if (std::ranges::all_of(constraints, may_hold)) kept.add(cells.row(n));
  }
  return kept;
}

}  // namespace tensorc::compiler::sparse
