#include "ir/tensor/print.hpp"

#include <fmt/format.h>

#include "ir/overloaded.hpp"
#include "ir/tile/kernel.hpp"

namespace tensorc::ir::tile {
namespace {

std::string text_of(const Statement& statement) {
  using ir::to_string;
  const std::string target = to_string(target_of(statement));
  return std::visit(
      Overloaded{[&](const Map& map) { return fmt::format("{} = {}", target, to_string(map.value)); },
                 [&](const Fold& fold) {
                   return fmt::format("{} = fold {}[k]({})", target, name_of(fold.combiner), to_string(fold.value));
                 },
                 [&](const Dot& dot) {
                   std::string kept;
                   if (dot.sums_columns()) kept = target + (dot.scale ? " * " + to_string(*dot.scale) : "") + " + ";
                   std::string summed = dot.sums_columns() ? "k" : "l";
                   if (dot.terms)
                     summed = fmt::format("{} <= l < {}", to_string(dot.terms->begin), to_string(dot.terms->end));
                   return fmt::format("{} = {}dot[{}]({}, {}){}", target, kept, summed, to_string(dot.left),
                                      to_string(dot.right), dot.pieces.empty() ? "" : ", in pieces of bf16");
                 },
                 [&](const RowSum& sum) {
                   return fmt::format("add to {}: dot[j]({}, {})", target, to_string(sum.left), to_string(sum.right));
                 },
                 [&](const Store& store) {
                   return fmt::format("store {} = {}{}", target, to_string(store.value),
                                      store.condition ? " where " + to_string(*store.condition) : "");
                 }},
      statement);
}

std::string lines_of(const Statements& statements, std::string_view indent) {
  std::string text;
  for (const Statement& statement : statements) text += fmt::format("{}{}\n", indent, text_of(statement));
  return text;
}

std::string text_of(const TileSet& tiles) {
  std::string text;
  for (const Literal& literal : tiles.literals)
    text += fmt::format(" {} {}", text.empty() ? "where" : "and", ir::to_string(literal.holds()));
  return tiles.table ? text + ", by a table" : text;
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  const std::string parts = upper_bound(kernel.parts) > 1 ? fmt::format(", parts m < {}", kernel.parts) : "";
  const std::string columns = fmt::format("tiles of k < {}{}", kernel.extents.columns, text_of(kernel.tiles));
  const std::string items = fmt::format("i < {}", kernel.extents.batch);
  const bool sweeps_items = kernel.sweeps_items();
  return fmt::format("for {}, tiles of j < {}{}{}\n{}  for {}\n{}{}",
                     sweeps_items ? fmt::format("runs of {} of {}", kernel.summed_items, items) : items,
                     kernel.extents.rows, sweeps_items ? ", " + columns : "", parts, lines_of(kernel.before, "  "),
                     sweeps_items ? "i in the run" : columns, lines_of(kernel.sweep, "    "),
                     lines_of(kernel.after, "  "));
}

}  // namespace tensorc::ir::tile
