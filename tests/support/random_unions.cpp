#include "tests/support/random_unions.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace tensorc::testing {

std::string random_union(Random& random, const std::string& i, const std::string& j, std::int64_t rows,
                         std::int64_t columns) {
  const auto member = [&] {
    const std::int64_t row = random.between(0, rows);
    const std::int64_t column = random.between(0, columns);
    const std::int64_t few = random.between(0, 2);
    const std::int64_t block = random.between(2, std::max<std::int64_t>(rows / 2, 2));
    const char* const form = random.among(
        {"({i} == {row})", "~({j} != {column})", "({i} <= {few})", "({j} == {i} - {few})",
         "({j} - {i} == {column} - {row})", "(abs({i} - {j}) <= {few})", "(abs({j} - {i}) > {row})",
         "(abs({j} - {i}) == {column})", "(({i} < {row}) & ({j} < {column}))", "(({i} >= {row}) & ({j} >= {column}))",
         "(({i} < {row}) == ({j} < {column}))", "(({i} < {row}) ^ ({j} <= {i}))",
         "(({j} - {i} + 1) % {period} <= {few})", "({i} // {block} == {j} // {block})",
         "(({i} // {block} == {j} // {block}) & ({j} <= {i}))", "(abs({i} // {block} - {j} // {block}) <= 1)",
         "({i} % {block} == {j} % {block})", "({i} // {block} == {j})", "(2 * {i} == {j})"});
    return fmt::format(fmt::runtime(form), fmt::arg("i", i), fmt::arg("j", j), fmt::arg("row", row),
                       fmt::arg("column", column), fmt::arg("few", few), fmt::arg("block", block),
                       fmt::arg("period", columns + (columns == 0 ? 1 : 0)));
  };
  std::string condition = member();
  for (int more = random.among({0, 1, 1, 1, 2, 3}); more > 0; --more) condition += " | " + member();
  return "(" + condition + ")";
}

}  // namespace tensorc::testing
