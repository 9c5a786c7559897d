#include "tools/tensorc/files/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <complex>
#include <limits>
#include <string>

#include <fast_float/fast_float.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/text_file.hpp"
#include "tools/tensorc/literal.hpp"

namespace tensorc::cli {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// Removes the number that `text` starts with. One out of range is inf or 0, as in NumPy.
template <class Real>
[[gnu::flatten]] bool take_real(std::string_view& text, char mark, Real& value) {
  const auto [end, error] =
      fast_float::from_chars_advanced(text.data(), text.data() + text.size(), value,
                                      fast_float::parse_options(fast_float::chars_format::general, mark));
  if (error == std::errc::invalid_argument) return false;
  text.remove_prefix(end - text.data());
  return true;
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size())
    text.replace(at, old.size(), replacement);
}

/// Removes what groups the thousands of the whole part, if it does so properly.
void ungroup(std::string& number, char mark) {
  const std::size_t first = number.starts_with('-') ? 1 : 0;
  std::size_t at = number.find_first_not_of(decimal_digits, first);
  if (at == std::string::npos || at == first || at > first + 3 || number[first] == '0') return;
  const char separator = number[at];
  if (separator == mark || std::string_view(".,' ").find(separator) == std::string_view::npos) return;
  for (; at < number.size() && number[at] == separator; at += 4) {
    if (std::min(number.find_first_not_of(decimal_digits, at + 1), number.size()) != at + 4) return;
  }
  if (number.find(separator, at) == std::string::npos) std::erase(number, separator);
}

/// With what spreadsheets, R and Fortran write in C's spelling. It keeps the decimal mark.
std::string in_plain_spelling(std::string_view cell, char mark) {
  constexpr auto lookalikes = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\u2212", "-"}, {"\u00a0", " "}, {"\u202f", " "}, {"\u2019", "'"}, {"\u221e", "inf"}});
  std::string text = lowercase(cell);
  if (std::ranges::any_of(text, [](unsigned char c) { return c >= 0x80; })) {
    for (const auto& [character, plain] : lookalikes) replace_all(text, character, plain);
  }
  text.erase(0, text.find_first_not_of(" \t"));
  text.erase(text.find_last_not_of(" \t") + 1);
  if (text == "true") return "1";
  if (text == "false") return "0";
  if (text == "na" || text == "n/a" || text == "#n/a" || text == "<na>") return "nan";
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  std::ranges::replace(text, 'd', 'e');
  ungroup(text, mark);
  return text;
}

/// "(1+2j)" as Python has it, "1+2i" as R and MATLAB do, or "2j".
template <class Real>
std::optional<std::complex<Real>> complex_in(std::string_view text, char mark) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  if (!text.ends_with('j') && !text.ends_with('i')) return std::nullopt;
  text.remove_suffix(1);
  Real first{};
  Real second{};
  if (!take_real(text, mark, first)) return std::nullopt;
  if (text.empty()) return std::complex<Real>(0, first);
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  if (!take_real(text, mark, second) || !text.empty()) return std::nullopt;
  return std::complex(first, second);
}

template <class Real>
bool read_whole(std::string_view text, char mark, Real& value) {
  return take_real(text, mark, value) && text.empty();
}

[[noreturn]] void refuse_cell(std::string_view cell, char mark) {
  if (is_complex_number(cell, mark)) refuse("{} is complex: use the prefix 'c64:' or 'c128:'", excerpt(cell));
  if (is_number(cell, mark == '.' ? ',' : '.'))
    refuse("{} is not a number where the decimal mark is '{}'", excerpt(cell), mark);
  if (cell.ends_with('%')) refuse("{} is a percentage: save it as a plain number", excerpt(cell));
  refuse("{} is not a number", excerpt(cell));
}

template <class Real>
void store_real(std::string_view cell, char mark, std::byte* place) {
  Real& value = *reinterpret_cast<Real*>(place);
  if (!read_whole(cell, mark, value) && !read_whole(in_plain_spelling(cell, mark), mark, value))
    refuse_cell(cell, mark);
}

template <class Integer>
bool read_digits(std::string_view text, Integer& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

void store_unrounded(std::string_view cell, char mark, std::byte* place) {
  store_real<double>(cell, mark, place);
  const double magnitude = std::abs(*reinterpret_cast<double*>(place));
  if (!(magnitude >= 0x1p53)) return;
  const std::string text = in_plain_spelling(cell, mark);
  std::uint64_t exact = 0;
  if (!read_digits(std::string_view(text).substr(text.starts_with('-') ? 1 : 0), exact)) return;
  if (magnitude >= 0x1p64 || static_cast<std::uint64_t>(magnitude) != exact)
    refuse("f64 would round {}: use the prefix 'i64:' or 'u64:' to keep it, or 'f64:' to round it", excerpt(cell));
}

template <class Real>
void store_complex(std::string_view cell, char mark, std::byte* place) {
  auto& value = *reinterpret_cast<std::complex<Real>*>(place);
  std::optional<std::complex<Real>> found = complex_in<Real>(cell, mark);
  if (!found) found = complex_in<Real>(in_plain_spelling(cell, mark), mark);
  value = found.value_or(std::complex<Real>());
  if (!found) store_real<Real>(cell, mark, place);
}

template <class Integer>
void store_integer(std::string_view cell, char mark, std::byte* place) {
  Integer& value = *reinterpret_cast<Integer*>(place);
  if (read_digits(cell, value)) return;
  std::string text = in_plain_spelling(cell, mark);
  if (double real = 0; !read_whole(text, mark, real)) refuse_cell(cell, mark);
  std::ranges::replace(text, mark, '.');
  value = static_cast<Integer>(read_integer(text, dtype_of<Integer>()));
}

template <class Element>
bool take_element(std::string_view& text, char mark, std::byte* place) {
  Element& value = *reinterpret_cast<Element*>(place);
  if constexpr (std::is_integral_v<Element>) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    text.remove_prefix(end - text.data());
    return error == std::errc();
  } else if constexpr (std::is_floating_point_v<Element>) {
    if (take_real(text, mark, value)) return true;
    if (!text.starts_with("NA")) return false;
    text.remove_prefix(2);
    value = std::numeric_limits<Element>::quiet_NaN();
    return true;
  } else {
    return false;
  }
}

bool take_unrounded(std::string_view& text, char mark, std::byte* place) {
  return take_element<double>(text, mark, place) && !(std::abs(*reinterpret_cast<double*>(place)) >= 0x1p53);
}

}  // namespace

bool is_number(std::string_view cell, char mark) {
  double value = 0;
  if (read_whole(cell, mark, value)) return !cell.ends_with(',');  // As in "1, 2" split at blanks.
  return read_whole(in_plain_spelling(cell, mark), mark, value) || is_complex_number(cell, mark);
}

bool is_complex_number(std::string_view cell, char mark) {
  if (std::ranges::none_of(cell, [](char c) { return c == 'j' || c == 'J' || c == 'i' || c == 'I'; })) return false;
  return complex_in<double>(in_plain_spelling(cell, mark), mark).has_value();
}

CellReader::CellReader(std::optional<DType> wanted)
    : dtype(DType::f64), read(store_unrounded), take_plain(take_unrounded) {
  if (!wanted) return;
  if (*wanted != DType::boolean && *wanted != DType::f16 && *wanted != DType::bf16) dtype = *wanted;
  with_element_type(dtype, [&]<class Element>(Element) {
    take_plain = take_element<Element>;
    if constexpr (std::is_floating_point_v<Element>) {
      read = store_real<Element>;
    } else if constexpr (std::is_integral_v<Element>) {
      read = store_integer<Element>;
    } else {
      read = store_complex<typename Element::value_type>;
    }
  });
}

}  // namespace tensorc::cli
