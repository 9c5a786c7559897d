#include "ir/tensor/print.hpp"

#include <fmt/format.h>

#include "ir/tile/batched/kernel.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// As it is printed among subscripts.
std::string text_of(const Index& index) {
  const std::string element = ir::to_string(load(Definition::input("x", 0, DType::f32, {1}), {index}));
  return element.substr(2, element.size() - 3);
}

std::string text_of(std::span<const Range> ranges) {
  std::vector<std::string> texts;
  for (const auto& [id, begin, end] : ranges) {
    const bool is_from_zero = begin.is_constant() && begin.constant() == 0;
    texts.push_back(fmt::format("{}{} < {}", is_from_zero ? "" : text_of(begin) + " <= ", text_of(Index::axis(id, 2)),
                                text_of(end)));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string lines_of(const Map& map, const std::string& indent) {
  std::vector<std::string> lines;
  if (const auto& choice = map.choice)
    lines.push_back(fmt::format("choose {} as {}", text_of({&choice->range, 1}), ir::to_string(choice->value)));
  for (const auto& [total, combiner, term, position] : map.folds) {
    lines.push_back(fmt::format("{}{} = fold {}[{}]({})", ir::to_string(total),
                                position ? " at " + ir::to_string(*position) : "", name_of(combiner),
                                text_of(map.along), ir::to_string(term)));
  }
  for (const auto& [place, value] : map.assignments) {
    lines.push_back(
        fmt::format("{}{} = {}", is_tile(place.tensor()) ? "" : "store ", ir::to_string(place), ir::to_string(value)));
  }
  const std::string head = map.over.empty() ? "at once" : "each " + text_of(map.over);
  if (lines.size() == 1) return fmt::format("{}{}{}\n", indent, map.over.empty() ? "" : head + ": ", lines.front());
  return fmt::format("{0}{1}:\n{0}  {2}\n", indent, head, fmt::join(lines, "\n" + indent + "  "));
}

std::string lines_of(const Statements& statements, const std::string& indent) {
  std::string text;
  for (const Statement& statement : statements) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      text += fmt::format("{}for {}{}\n{}", indent, text_of({&loop->range, 1}),
                          loop->condition ? " while " + ir::to_string(*loop->condition) : "",
                          lines_of(loop->body, indent + "  "));
    } else {
      text += lines_of(std::get<Map>(statement), indent);
    }
  }
  return text;
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  std::vector<std::string> axes;
  for (const Size& extent : kernel.batch)
    axes.push_back(fmt::format("{} < {}", text_of(Index::axis(static_cast<int>(axes.size()), 2)), extent));
  return fmt::format("for {}{}\n{}", axes.empty() ? "one item" : "items ", fmt::join(axes, ", "),
                     lines_of(kernel.body, "  "));
}

}  // namespace tensorc::ir::tile::batched
