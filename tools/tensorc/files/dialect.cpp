#include "tools/tensorc/files/dialect.hpp"

#include <algorithm>
#include <string>

#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/files/rows.hpp"

namespace tensorc::cli {
namespace {

/// The cells of those rows that have a number.
struct Fit {
  char delimiter = any_blanks;
  std::ptrdiff_t numbers = 0;
  std::ptrdiff_t others = 0;
};

Fit fit_of(Lines sample, char delimiter) {
  Fit fit{delimiter};
  if (sample.text.find(delimiter) == std::string_view::npos) return fit;
  for (Rows rows(sample, delimiter); rows.next();) {
    const std::ptrdiff_t numbers = std::ranges::count_if(rows.cells(), may_be_number);
    if (numbers == 0 || rows.cells().size() < 2) continue;
    fit.numbers += numbers;
    fit.others += std::ssize(rows.cells()) - numbers - std::ranges::count(rows.cells(), "");
  }
  return fit;
}

bool holds(Lines lines, char character) { return lines.text.find(character) != std::string_view::npos; }

}  // namespace

Lines sample_of(Lines lines) {
  constexpr std::size_t least_lines = 8;
  constexpr std::size_t most_lines = 200;
  constexpr std::size_t most_bytes = 1 << 14;
  constexpr std::size_t most_long_lines = 3;  // A header, its units and a row.
  Lines rest = lines;
  std::size_t count = 0;
  std::size_t bytes = 0;
  std::size_t long_lines = 0;
  while (!rest.text.empty() && long_lines < most_long_lines &&
         (count < least_lines || (count < most_lines && bytes < most_bytes))) {
    const std::string_view line = rest.take();
    if (is_comment(line) || line.find_first_of("0123456789") == std::string_view::npos) {
      if (rest.first - lines.first < most_bytes) continue;
    }
    count += 1;
    bytes += line.size();
    long_lines += line.size() > most_bytes ? 1 : 0;
  }
  lines.text.remove_suffix(rest.text.size());
  return lines;
}

bool may_be_number(std::string_view cell) { return is_number(cell, '.') || is_number(cell, ','); }

char find_delimiter(Lines sample, bool may_be_comma) {
  Fit best;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    if (delimiter == ',' && !may_be_comma) continue;
    const Fit fit = fit_of(sample, delimiter);
    // Commas also stand within numbers, so they could only seem to fit better.
    if (fit.numbers > 0 && fit.others == 0 && best.numbers == 0) return delimiter;
    if (std::pair(fit.numbers, -fit.others) > std::pair(best.numbers, -best.others)) best = fit;
  }
  // Blanks also stand within cells, so they are the last choice.
  if (best.others == 0) return best.delimiter;
  const Fit blank = fit_of(sample, any_blanks);
  return blank.others < best.others && blank.numbers >= best.numbers ? any_blanks : best.delimiter;
}

char find_decimal_mark(Lines body, char delimiter, std::span<const std::size_t> columns) {
  // Where cells are set apart by semicolons, points often group thousands.
  const bool doubts_points = delimiter == ';' && holds(body, '.');
  if (!doubts_points && !(holds(body, ',') && (delimiter != ',' || holds(body, '"')))) return '.';
  std::string doubt;
  for (Rows rows(body, delimiter); rows.next();) {
    for (const std::size_t column : columns) {
      const std::string_view cell = column < rows.cells().size() ? rows.cells()[column] : "";
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool with_point = is_number(cell, '.');
      if (with_point != is_number(cell, ',')) return with_point ? '.' : ',';
      if (with_point && doubt.empty() && (doubts_points || cell.find(',') != std::string_view::npos))
        doubt = fmt::format("line {}: {}", rows.here().first, excerpt(cell));
    }
  }
  if (!doubt.empty()) refuse("{} may have decimals or thousands: pass '--decimal .' or '--decimal ,'", doubt);
  return '.';
}

}  // namespace tensorc::cli
