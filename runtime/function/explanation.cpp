#include "runtime/function/explanation.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "ir/layout.hpp"
#include "ir/wide.hpp"
#include "tensorc/internal.hpp"

namespace tensorc::runtime {
namespace {

using compiler::Portrait;
using ir::Zone;
using Lines = std::vector<std::string>;

constexpr std::int64_t most_cells = 8;  // Along each side of a picture.
constexpr std::size_t page_width = 100;
constexpr std::size_t gap = 3;

// A cell is two characters, which makes it about square.
constexpr std::string_view needed_cell = "██";
constexpr std::string_view unread_cell = "░░";
constexpr std::string_view zero_cell = "· ";

/// In characters of UTF-8.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

std::size_t width_of_all(const Lines& lines) {
  std::size_t width = 0;
  for (const std::string& line : lines) width = std::max(width, width_of(line));
  return width;
}

std::string side_by_side(std::span<const Lines> columns) {
  Lines page;
  std::size_t margin = 0;
  for (const Lines& column : columns) {
    page.resize(std::max(page.size(), column.size()));
    for (std::size_t n = 0; n < column.size(); ++n) page[n] += std::string(margin - width_of(page[n]), ' ') + column[n];
    margin += width_of_all(column) + gap;
  }
  for (std::string& line : page) line.erase(line.find_last_not_of(' ') + 1);
  return fmt::format("{}\n", fmt::join(page, "\n"));
}

std::vector<ir::Interval> cells_along(std::int64_t extent) {
  const std::int64_t count = std::min(extent, most_cells);
  const auto start = [&](std::int64_t cell) { return static_cast<std::int64_t>(ir::Wide{extent} * cell / count); };
  std::vector<ir::Interval> cells;
  for (std::int64_t cell = 0; cell < count; ++cell) cells.push_back({start(cell), start(cell + 1) - 1});
  return cells;
}

/// A cell stands for a block of the matrix, and shows the most that any element of it needs.
std::string_view cell_of(const Portrait& portrait, ir::Interval rows, ir::Interval columns) {
  Zone block = portrait.support;
  block.restrict(0, rows);
  block.restrict(1, columns);
  if (block.empty()) return zero_cell;
  const auto meets = [&](const Zone& zone) { return !intersect(zone, block).empty(); };
  return std::ranges::any_of(portrait.demand, meets) ? needed_cell : unread_cell;
}

/// A zone of a matrix that is not the whole of it, in words.
std::string form_of(const Zone& zone) {
  if (zone.empty()) return "nothing";
  const ir::Interval rows = zone.range(0);
  const ir::Interval columns = zone.range(1);
  const ir::Interval offsets = zone.difference(1, 0);
  const bool is_cut_above = offsets.hi < columns.hi - rows.lo;
  const bool is_cut_below = offsets.lo > columns.lo - rows.hi;
  if (is_cut_above && is_cut_below) {
    return offsets.size() == 1 ? "a diagonal" : fmt::format("{} diagonals", offsets.size());
  }
  if (is_cut_above || is_cut_below) return is_cut_above ? "lower part" : "upper part";
  return fmt::format("{} x {} block", rows.size(), columns.size());
}

Lines captions_of(const Portrait& portrait) {
  Lines captions;
  if (!portrait.support.is_whole()) captions.push_back("non-zero: " + form_of(portrait.support));
  const std::vector<Zone>& demand = portrait.demand;
  if (!std::ranges::any_of(demand, [&](const Zone& zone) { return zone.contains(portrait.support); })) {
    for (const Zone& zone : demand) captions.push_back("read: " + form_of(zone));
    if (demand.empty() && !portrait.support.empty()) captions.emplace_back("never read");
  }
  for (const compiler::Interchangeable& set : portrait.symmetries) {
    const compiler::Symmetry& swap = set.swaps[0];
    captions.emplace_back(swap.conjugates ? (swap.negates ? "anti-Hermitian" : "Hermitian")
                                          : (swap.negates ? "antisymmetric" : "symmetric"));
    if (set.axes[0] != portrait.tensor.rank() - 2)
      captions.back() += fmt::format(" in axes {}", fmt::join(set.axes, ", "));
    if (set.moves_other_axes()) captions.back() += ", with others";
  }
  return captions;
}

Lines picture_of(const Portrait& portrait) {
  Lines lines{portrait.name, ir::to_string(portrait.tensor.dtype(), portrait.tensor.shape())};
  const Shape& extents = portrait.support.extents();
  for (const ir::Interval& rows : cells_along(extents[0])) {
    std::string& line = lines.emplace_back();
    for (const ir::Interval& columns : cells_along(extents[1])) line += cell_of(portrait, rows, columns);
  }
  for (std::string& caption : captions_of(portrait)) lines.push_back(std::move(caption));
  return lines;
}

/// The last two axes are drawn, with a cell for each section or run of them.
Lines picture_of(const BlockPortrait& portrait) {
  const ir::Pattern& pattern = *portrait.pattern;
  Lines lines{portrait.name, ir::to_string(portrait.dtype, pattern.shape())};
  if (const int row = pattern.rank() - 2; row >= 0) {
    const std::array sections{std::ssize(pattern.cuts()[row]) - 1, std::ssize(pattern.cuts()[row + 1]) - 1};
    const std::array cells{std::min(sections[0], most_cells), std::min(sections[1], most_cells)};
    std::vector marks(cells[0], std::vector(cells[1], zero_cell));
    for (std::int64_t block = 0; block < pattern.count(); ++block) {
      const auto at = pattern.coordinates(block).last(2);
      marks[at[0] * cells[0] / sections[0]][at[1] * cells[1] / sections[1]] = needed_cell;
    }
    for (const auto& line : marks) lines.push_back(fmt::format("{}", fmt::join(line, "")));
  }
  const auto size = static_cast<double>(std::max<std::int64_t>(ir::element_count(pattern.shape()), 1));
  lines.push_back(
      fmt::format("{} blocks, {:.3g}% stored", pattern.count(), 100 * static_cast<double>(pattern.size()) / size));
  return lines;
}

template <typename Subject>
std::string gallery_of(std::span<const Subject> portraits) {
  if (portraits.empty()) return "";
  std::string text;
  std::vector<Lines> shelf;
  std::size_t width = 0;
  for (const Subject& portrait : portraits) {
    Lines picture = picture_of(portrait);
    if (!shelf.empty() && width + width_of_all(picture) > page_width) {
      text += side_by_side(shelf) + '\n';
      shelf.clear();
      width = 0;
    }
    width += width_of_all(picture) + gap;
    shelf.push_back(std::move(picture));
  }
  return fmt::format("{}{}\n{} needed   {} never read   {}zero\n\n", text, side_by_side(shelf), needed_cell,
                     unread_cell, zero_cell);
}

/// Three digits and a metric prefix: "68.7 Gflop".
std::string amount(double value, std::string_view unit) {
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t power = 0;
  for (; value >= 999.5 && power + 1 < prefixes.size(); ++power) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, prefixes[power], unit);
}

/// Steps in a row that differ only in their size share a line.
std::string table_of(std::span<const PlanInfo::Step> steps) {
  if (steps.empty()) return "";
  std::array<Lines, 5> columns{{{"step"}, {"route"}, {"work"}, {"traffic"}, {"why"}}};
  for (auto step = steps.begin(); step != steps.end();) {
    const auto first = step;
    double flops = 0;
    double bytes = 0;
    const auto is_alike = [&] {
      return step->kind == first->kind && step->name == first->name && step->reason == first->reason;
    };
    for (; step != steps.end() && is_alike(); ++step) {
      flops += step->flops;
      bytes += step->bytes;
    }
    const std::string times = step - first > 1 ? fmt::format(" x {}", step - first) : "";
    const std::array cells{first->name, fmt::format("{}{}", internal::name_of(first->kind), times),
                           amount(flops, "flop"), amount(bytes, "B"), first->reason};
    for (std::size_t n = 0; n < cells.size(); ++n) columns[n].push_back(cells[n]);
  }
  return side_by_side(columns) + '\n';
}

/// How the work compares with that of the program as written.
std::string comparison_of(const PlanInfo& plan) {
  if (plan.flops == plan.dense_flops) return "as written";
  const std::string written = amount(plan.dense_flops, "flop") + " as written";
  if (plan.flops == 0 || plan.dense_flops == 0) return "against " + written;
  if (const double saving = plan.dense_flops / plan.flops; saving >= 10) {
    return fmt::format("1/{:.0f} of the {}", saving, written);
  }
  return fmt::format("{:.0f}% of the {}", 100 * plan.flops / plan.dense_flops, written);
}

std::string account_of(const PlanInfo& plan) {
  const std::string identities = plan.identities.empty() ? "" : fmt::format("{}\n\n", fmt::join(plan.identities, "\n"));
  return fmt::format("{}{}work        {}, {}\ntraffic     {}\nworkspace   {}\n", identities, table_of(plan.steps),
                     amount(plan.flops, "flop"), comparison_of(plan), amount(plan.bytes, "B"),
                     amount(static_cast<double>(plan.workspace_bytes), "B"));
}

}  // namespace

std::string explanation(std::span<const Portrait> portraits, const PlanInfo& plan) {
  return gallery_of(portraits) + account_of(plan);
}

std::string explanation(std::span<const BlockPortrait> portraits, const PlanInfo& plan) {
  return gallery_of(portraits) + account_of(plan);
}

}  // namespace tensorc::runtime
