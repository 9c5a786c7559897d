#include "tools/tensorc/files/rows.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace tensorc::cli {
namespace {

/// A remark may follow the numbers, as in "1 2  # metres".
std::string_view without_remark(std::string_view line) {
  if (line.find('"') != std::string_view::npos) return line;
  return line.substr(0, std::min(line.find(" # "), line.find("\t# ")));
}

}  // namespace

bool is_comment(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  if (!line.starts_with('#')) return false;
  const auto is_of_error = [](char c) { return (c >= 'A' && c <= 'Z') || c == '/'; };
  return line.size() < 3 || !is_of_error(line[1]) || !is_of_error(line[2]);
}

Rows::Rows(Lines lines, char delimiter, std::optional<std::size_t> kept_width)
    : delimiter_(delimiter),
      kept_width_(kept_width),
      has_hashes_(lines.text.find('#') != std::string_view::npos),
      rest_(lines) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, delimiter);
  csv_set_blk_size(&parser_, 1 << 16);  // It grows a cell's buffer in steps of this size.
}

bool Rows::next() {
  while (!rest_.text.empty()) {
    here_ = rest_;
    const std::string_view line = rest_.take();
    if (has_hashes_ && is_comment(line)) continue;
    count_ = fed_ = 0;
    is_ended_ = false;
    split(has_hashes_ ? without_remark(line) : line);
    while (!is_ended_ && !rest_.text.empty()) split(rest_.take());

    cells_.clear();
    cells_.reserve(count_);
    for (std::size_t n = 0; n < count_; ++n) cells_.emplace_back(content_.data() + ends_[n], ends_[n + 1] - ends_[n]);
    // pandas quotes a missing value that has its row to itself.
    if (ends_[count_] > 0 || !is_ended_ || line == "\"\"") return true;
    if (kept_width_ && count_ >= *kept_width_) return true;
  }
  return false;
}

void Rows::split(std::string_view line) {
  if (delimiter_ == any_blanks && line.find('\t') != std::string_view::npos) {
    std::ranges::replace(spaced_.assign(line), '\t', ' ');
    line = spaced_;
  }
  // With room for the worst, the callbacks cannot throw through libcsv.
  fed_ += line.size() + 1;
  const auto may_end_cell = [&](char c) { return c == delimiter_ || c == '\r'; };
  const std::size_t most_ends = count_ + std::ranges::count_if(line, may_end_cell) + 2;
  if (content_.size() < fed_) content_.resize(fed_);
  if (ends_.size() < most_ends) ends_.resize(most_ends);
  for (const std::string_view part : {line, std::string_view("\n")}) {
    if (csv_parse(&parser_, part.data(), part.size(), end_cell, end_row, this) != part.size()) throw std::bad_alloc();
  }
}

void Rows::end_cell(void* text, std::size_t size, void* self) noexcept {
  Rows& rows = *static_cast<Rows*>(self);
  if (size == 0 && rows.delimiter_ == any_blanks) return;
  const std::size_t start = rows.ends_[rows.count_];
  if (size > 0) std::memcpy(rows.content_.data() + start, text, size);
  rows.ends_[++rows.count_] = start + size;
}

void Rows::end_row(int /*end*/, void* self) noexcept { static_cast<Rows*>(self)->is_ended_ = true; }

}  // namespace tensorc::cli
