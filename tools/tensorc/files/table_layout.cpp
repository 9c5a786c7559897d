#include "tools/tensorc/files/table_layout.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/files/dialect.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/rows.hpp"

namespace tensorc::cli {
namespace {

using Cells = std::vector<std::string>;

struct Row {
  Cells cells;
  Lines here;
  Lines after;

  std::size_t filled() const { return cells.size() - std::ranges::count(cells, ""); }
  std::string_view first_line() const { return Lines(here).take(); }
};

std::vector<Row> rows_of(Lines lines, char delimiter) {
  std::vector<Row> found;
  for (Rows rows(lines, delimiter); rows.next();)
    found.push_back({{rows.cells().begin(), rows.cells().end()}, rows.here(), rows.rest()});
  return found;
}

bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Neither a number, nor a failed attempt at one such as "1O", "$5" or "#REF!".
bool is_word(std::string_view cell) {
  if (cell.empty() || may_be_number(cell) || (cell.starts_with('#') && !is_comment(cell))) return false;
  const std::size_t digit = cell.find_first_of("0123456789");
  return digit == std::string_view::npos || std::ranges::any_of(cell.substr(0, digit), is_ascii_letter) ||
         std::ranges::count_if(cell, is_ascii_letter) > 2;
}

/// Whether a row above the numbers is a title or a header, and not numbers with a fault among them.
bool is_heading(const Row& row, const Row& typical) {
  if (std::ranges::none_of(row.cells, may_be_number)) return std::ranges::any_of(row.cells, is_word);
  const auto first = std::ranges::find_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
  return is_word(*first) && row.filled() != typical.filled() && std::ranges::none_of(typical.cells, is_word);
}

/// Whether they are 0, 1, 2 and so on, which is how pandas names rows and columns that have no names. R starts at 1.
bool counts_up(std::span<const std::string> cells, std::size_t n = 0) {
  return !cells.empty() &&
         std::ranges::all_of(cells, [&](const std::string& cell) { return cell == std::to_string(n++); });
}

bool is_all_digits(std::string_view cell) {
  return !cell.empty() && cell.find_first_not_of("-0123456789") == std::string_view::npos;
}

class LayoutFinder {
 public:
  LayoutFinder(Lines lines, const std::string& path, const TableOptions& options) : path_(path), options_(options) {
    // Excel's way to name the delimiter.
    const std::string_view first = Lines(lines).take();
    const bool is_named = first.size() == 5 && lowercase(first).starts_with("sep=");
    if (is_named) lines.take();
    all_ = lines;
    sample_ = sample_of(lines);
    const bool may_be_comma = sample_.text.find('"') != std::string_view::npos ||
                              (options.decimal ? options.decimal != ',' : !has_ending(path, ".tsv"));
    layout_.delimiter = is_named ? first.back() : find_delimiter(sample_, may_be_comma);
    doubts_commas_ = !is_named && !options.decimal && layout_.delimiter == ',';
    rows_ = rows_of(sample_, layout_.delimiter);
  }

  TableLayout run(const std::optional<std::string>& chosen) {
    if (chosen) {
      choose_columns(*chosen);
    } else {
      skip_headings();
      take_all_columns();
    }
    if (options_.missing) layout_.kept_width = std::max<std::size_t>(layout_.end_column, 2);
    const Lines first = first_row();
    layout_.body = {all_.text.substr(first.text.data() - all_.text.data()), first.first};
    layout_.mark =
        options_.decimal ? *options_.decimal : find_decimal_mark(layout_.body, layout_.delimiter, layout_.columns);
    for (const Row& row : body()) {
      for (const std::size_t column : layout_.columns)
        layout_.is_complex |= column < row.cells.size() && is_complex_number(row.cells[column], layout_.mark);
    }
    return layout_;
  }

 private:
  std::span<const Row> headings() const { return std::span(rows_).first(start_); }

  std::span<const Row> body() const {
    if (rows_.empty()) refuse("it has no rows");
    if (start_ == rows_.size()) {
      refuse("it has no row of numbers; line {} is {}", rows_.back().here.first, excerpt(rows_.back().first_line()));
    }
    return std::span(rows_).subspan(start_);
  }

  /// It may be one of empty cells, which `rows_` lacks.
  Lines first_row() const {
    const Lines filled = body().front().here;
    Rows rows(start_ > 0 ? headings().back().after : sample_, layout_.delimiter, layout_.kept_width);
    return rows.next() ? rows.here() : filled;
  }

  void note(const std::string& doubt) const { report(fmt::format("note: '{}': {}", path_, doubt)); }

  void skip_headings() {
    if (options_.header == false) return;
    for (std::size_t n = 0; n < rows_.size(); ++n) {
      if (rows_[n].filled() == 0) continue;
      if (!is_heading(rows_[n], rows_.back())) break;
      start_ = n + 1;
    }
    const Row& first = body().front();
    const auto names_all = [&](const Row& row) {
      return row.filled() + 1 >= first.filled() && row.cells.size() == first.cells.size();
    };
    if (std::ranges::any_of(headings(), names_all)) return doubt_second_header(first);
    if (options_.header == true && start_ > 0 && header_lacks_labels()) return;
    const bool has_corner = first.cells.size() > 1 && first.cells[0].empty() && body().back().cells.size() > 1 &&
                            !body().back().cells[0].empty();
    if (options_.header == true || (has_corner && counts_up(std::span(first.cells).subspan(1)))) {
      ++start_;
    } else if (counts_up(first.cells) && body().size() > 1) {
      doubt_counting_row(first, body()[1]);
    }
  }

  /// A row of words under the header may give units, or stand for numbers that are lacking.
  void doubt_second_header(const Row& first) const {
    const auto is_full = [&](const Row& row) { return row.filled() >= first.filled(); };
    const Row& last = headings().back();
    if (options_.header || !is_full(last) || std::ranges::count_if(headings(), is_full) < 2) return;
    note(fmt::format("line {} is {}, which is skipped as part of the header. Pass --header if that is right",
                     last.here.first, excerpt(last.first_line())));
  }

  /// pandas writes all floats with a point or an exponent. Above integers, such a row is more often data.
  void doubt_counting_row(const Row& first, const Row& second) const {
    const bool above_floats = std::ranges::none_of(second.cells, is_all_digits);
    const std::string doubt = fmt::format("line {} is {}, which may be numbers, or pandas's names for the columns",
                                          first.here.first, excerpt(first.first_line()));
    if (above_floats && first.cells.size() > 1) refuse("{}: pass --header or --no-header", doubt);
    if (above_floats || first.cells.size() > 1) note(doubt + ". It is read as numbers, unless you pass --header");
  }

  /// Spreadsheets pad a table with empty columns on either side.
  void find_edges() {
    const auto is_empty = [&](std::size_t column) {
      const auto lacks = [&](const Cells& cells) { return column >= cells.size() || cells[column].empty(); };
      return lacks(layout_.names) && std::ranges::all_of(body(), lacks, &Row::cells);
    };
    std::size_t& first = layout_.first_column;
    std::size_t& end = layout_.end_column = std::max<std::size_t>(body().front().cells.size(), 1);
    while (end > 1 && is_empty(end - 1)) --end;
    while (first + 1 < end && is_empty(first)) ++first;
  }

  /// R's `write.table` has no name for the column of the rows' labels, and pandas's is lost among blanks.
  bool header_lacks_labels() const {
    if (start_ == 0) return false;
    const Row& header = headings().back();
    const Row& first = body().front();
    if (header.cells.size() + 1 != first.cells.size() || first.cells.size() < 2) return false;
    const auto is_quoted = [](const Row& row) { return row.first_line().starts_with('"'); };
    if (is_quoted(header) && is_quoted(first) && !first.first_line().ends_with('"')) return true;
    Cells labels;
    for (const Row& row : body()) labels.push_back(row.cells.empty() ? "" : row.cells.front());
    if (std::ranges::all_of(labels, is_word) || (header.first_line().starts_with(' ') && counts_up(labels)))
      return true;
    if (header.filled() < 2 || !(counts_up(labels) || counts_up(labels, 1))) return false;
    // The header may as well be a title, above rows that are numbered.
    if (!options_.header) {
      note(
          fmt::format("line {} is {}, which may be a title, or name all columns but the first. That column is read, "
                      "unless you pass --header",
                      header.here.first, excerpt(header.first_line())));
    }
    return options_.header == true;
  }

  void take_all_columns() {
    const std::size_t width = body().front().cells.size();
    for (const Row& row : headings()) {
      const std::size_t named = layout_.names.size() - std::ranges::count(layout_.names, "");
      if (row.cells.size() == width && row.filled() > named) layout_.names = row.cells;
    }
    if (header_lacks_labels()) {
      layout_.names = headings().back().cells;
      layout_.names.emplace(layout_.names.begin());
    }
    find_edges();
    for (std::size_t n = layout_.first_column + (has_index() ? 1 : 0); n < layout_.end_column; ++n)
      layout_.columns.push_back(n);
    check_commas();
  }

  /// pandas and R give the column of the rows' labels no name.
  bool has_index() const {
    if (layout_.names.empty() || layout_.end_column - layout_.first_column < 2) return false;
    const auto names = std::span(layout_.names).first(layout_.end_column).subspan(layout_.first_column);
    return (names[0].empty() || names[0] == "Unnamed: 0") && std::ranges::count(names.subspan(1), "") == 0;
  }

  /// Decimal commas that are not quoted would make two numbers of one.
  void check_commas() const {
    if (!doubts_commas_) return;
    const auto is_pair = [](const Row& row) {
      return !row.cells.empty() && row.cells.size() <= 2 && row.first_line().find('"') == std::string_view::npos &&
             std::ranges::all_of(row.cells, is_all_digits) && (row.cells.size() == 1 || !row.cells[1].starts_with('-'));
    };
    const auto is_odd = [](const Row& row) {
      return row.cells.size() == 1 || (row.cells[1].size() > 1 && row.cells[1][0] == '0');
    };
    const std::size_t named = start_ > 0 && layout_.names.empty() ? headings().back().filled() : 0;
    if (std::ranges::all_of(body(), is_pair)) {
      const Row& pair = *std::ranges::max_element(body(), {}, &Row::filled);
      const std::string doubt = fmt::format("line {}: {} may be two numbers, or one with a decimal comma",
                                            pair.here.first, excerpt(pair.first_line()));
      if (named == 1 || std::ranges::any_of(body(), is_odd)) refuse("{}: pass '--decimal .' or '--decimal ,'", doubt);
      const auto is_longer_behind = [](const Row& row) { return row.cells[1].size() > row.cells[0].size(); };
      if (layout_.names.empty() && std::ranges::any_of(body(), is_longer_behind))
        note(doubt + ". It is read as two, unless you pass '--decimal ,'");
    }
    const bool has_points = body().front().here.text.find('.') != std::string_view::npos;
    if (named > 1 && named < layout_.columns.size() && !has_points) {
      refuse(
          "line {} names {} columns, but line {} has {}. Decimal commas need semicolons between the cells; "
          "if there are none, pass '--decimal .'",
          headings().back().here.first, named, body().front().here.first, layout_.columns.size());
    }
  }

  /// `numpy.savetxt` writes a header as a comment.
  std::vector<Row> commented_rows() const {
    std::vector<Row> found;
    for (Lines rest = sample_; !rest.text.empty() && is_comment(Lines(rest).take());) {
      const std::string_view line = rest.take();
      std::ranges::move(rows_of({line.substr(line.find('#') + 1)}, layout_.delimiter), std::back_inserter(found));
    }
    return found;
  }

  void choose_columns(const std::string& chosen) {
    const std::vector<Row> listed = rows_of({chosen}, ',');
    if (listed.empty()) refuse("a column's name must follow the colon");
    const Cells& wanted = listed.front().cells;
    const auto has_all = [&](const Row& row) {
      return std::ranges::all_of(wanted,
                                 [&](const std::string& name) { return std::ranges::count(row.cells, name) > 0; });
    };
    const std::vector<Row> comments = commented_rows();
    if (const auto header = std::ranges::find_if(rows_, has_all); header != rows_.end()) {
      layout_.names = header->cells;
      start_ = header - rows_.begin() + 1;
    } else if (const auto comment = std::ranges::find_if(comments, has_all); comment != comments.end()) {
      layout_.names = comment->cells;
    } else {
      const Row& widest = *std::ranges::max_element(body(), {}, &Row::filled);
      refuse("no header has the names {}; line {} has {}", excerpt(chosen), widest.here.first,
             fmt::join(widest.cells, ", "));
    }
    if (header_lacks_labels()) layout_.names.emplace(layout_.names.begin());
    for (const std::string& name : wanted) {
      if (std::ranges::count(layout_.names, name) > 1) refuse("several columns are named {}", excerpt(name));
      layout_.columns.push_back(std::ranges::find(layout_.names, name) - layout_.names.begin());
    }
    layout_.end_column = layout_.names.size();
    while (layout_.end_column - 1 > std::ranges::max(layout_.columns) && layout_.names[layout_.end_column - 1].empty())
      --layout_.end_column;
  }

  const std::string& path_;
  const TableOptions& options_;
  Lines all_;
  Lines sample_;
  bool doubts_commas_;
  std::vector<Row> rows_;  ///< Of the sample.
  std::size_t start_ = 0;  ///< The first of them that is data.
  TableLayout layout_;
};

}  // namespace

TableLayout find_layout(Lines lines, const std::string& path, const std::optional<std::string>& chosen,
                        const TableOptions& options) {
  return LayoutFinder(lines, path, options).run(chosen);
}

}  // namespace tensorc::cli
