#include "tools/tensorc/literal.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/io.hpp"
#include "tools/tensorc/scanner.hpp"

namespace tensorc::cli {
namespace {

/// The spelling of each element, in row-major order.
struct Words {
  Shape shape;
  std::vector<std::string> elements;
};

Words read_words(Scanner& scanner, int depth) {
  if (!scanner.accept('[')) {
    const bool in_parentheses = scanner.accept('(');  // As Python prints complex numbers.
    Words number = {{}, {std::string(scanner.word())}};
    if (in_parentheses) scanner.expect(')');
    return number;
  }
  if (depth == max_rank) refuse("lists are nested more than {} deep", max_rank);
  Words list;
  std::int64_t length = 0;
  scanner.list(']', [&] {
    const Words item = read_words(scanner, depth + 1);
    if (length++ > 0 && item.shape != list.shape) {
      refuse("the literal is ragged: one list has items of shapes [{}] and [{}]", fmt::join(list.shape, ", "),
             fmt::join(item.shape, ", "));
    }
    list.shape = item.shape;
    list.elements.insert(list.elements.end(), item.elements.begin(), item.elements.end());
  });
  list.shape.insert(list.shape.begin(), length);
  return list;
}

/// Reads "True", "-2.5e3", "nan", "2j" or "1 - 2j".
std::optional<std::complex<double>> try_number(std::string word) {
  if (word == "True" || word == "true") return 1;
  if (word == "False" || word == "false") return 0;
  for (std::size_t at = 0; (at = word.find_first_of("+-", at)) != std::string::npos;) {
    ++at;
    word.erase(at, word.find_first_not_of(' ', at) - at);
  }
  char* end = nullptr;
  const double first = std::strtod(word.c_str(), &end);
  if (end == word.c_str()) return std::nullopt;
  const std::string_view rest = end;
  if (rest.empty()) return first;
  if (rest == "j") return std::complex<double>(0, first);
  if (rest.find_first_of("+-") != rest.find_first_not_of(' ')) return std::nullopt;
  const double second = std::strtod(end, &end);
  if (std::string_view(end) != "j") return std::nullopt;
  return std::complex<double>(first, second);
}

/// Without the blanks around it, or a pair of parentheses.
std::string_view unwrapped(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  text = text.substr(0, text.find_last_not_of(spaces) + 1);
  return text.starts_with('(') && text.ends_with(')') ? unwrapped(text.substr(1, text.size() - 2)) : text;
}

std::complex<double> read_complex(const std::string& word, DType /*dtype*/) {
  const auto number = try_number(word);
  if (!number) refuse("'{}' is not a number", word);
  return *number;
}

double read_real(const std::string& word, DType dtype) {
  const std::complex<double> number = read_complex(word, dtype);
  if (number.imag() != 0)
    refuse("{} is complex, and {} is not: use the prefix 'c64:' or 'c128:'", word, name_of(dtype));
  return number.real();
}

/// Where the user has named no type, a number must not become 0 or inf.
double read_single(const std::string& word, DType dtype) {
  const double number = read_real(word, dtype);
  if (const auto single = static_cast<float>(number); number != single && (single == 0 || std::isinf(single)))
    refuse("{} is out of the range of f32: use the prefix 'f64:'", word);
  return number;
}

template <class Wide>
Tensor tensor_of(const Words& words, DType dtype, Wide (*read)(const std::string&, DType)) {
  std::vector<Wide> values;
  values.reserve(words.elements.size());
  for (const std::string& word : words.elements) values.push_back(read(word, dtype));
  return convert(Tensor::from_values(values, words.shape), dtype);
}

}  // namespace

std::uint64_t read_integer(const std::string& word, DType dtype) {
  const double real = read_real(word, dtype);
  const std::string_view digits = std::string_view(word).substr(word.find_first_not_of("+- "));
  std::uint64_t magnitude = 0;
  auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), magnitude);
  if (end != digits.data() + digits.size()) {
    // Such as 1e3 or True, which went through a double.
    if (real != std::trunc(real)) refuse("{} is not a whole number, as {} needs", word, name_of(dtype));
    if (std::abs(real) > 0x1p53) refuse("{} must be written digit by digit to be an exact {}", word, name_of(dtype));
    magnitude = static_cast<std::uint64_t>(std::abs(real));
    error = {};
  }
  const bool is_signed = family_of(dtype) == Family::signed_integer;
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_signed ? 1 : 0));
  const std::uint64_t most_negative = is_signed ? most + 1 : 0;
  if (error != std::errc() || magnitude > (real < 0 ? most_negative : most)) {
    refuse("{} is out of the range of {}", word, name_of(dtype));
  }
  return real < 0 ? 0 - magnitude : magnitude;
}

bool is_literal(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  return start == std::string_view::npos || text[start] == '[' || text[start] == '(' ||
         try_number(std::string(text)).has_value();
}

std::optional<Number> bare_number(std::string_view text) {
  const std::string word(unwrapped(text));
  const std::optional<std::complex<double>> value = try_number(word);
  if (!value) return std::nullopt;
  if (word.ends_with('j')) return *value;
  if (word == "True" || word == "true" || word == "False" || word == "false") return value->real() != 0;

  std::string_view digits = std::string_view(word).substr(word.find_first_not_of("+- "));
  const bool is_hexadecimal = digits.starts_with("0x") || digits.starts_with("0X");
  digits.remove_prefix(is_hexadecimal ? 2 : 0);
  std::uint64_t magnitude = 0;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, magnitude, is_hexadecimal ? 16 : 10);
  constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;
  if (error != std::errc() || end != last || (value->real() < 0 && magnitude > sign_bit)) return value->real();
  if (value->real() < 0) return static_cast<std::int64_t>(0 - magnitude);
  return magnitude < sign_bit ? Number(static_cast<std::int64_t>(magnitude)) : magnitude;
}

Tensor parse_literal(std::string_view text, std::optional<DType> named) {
  Scanner scanner(text);
  const Words words = read_words(scanner, 0);
  scanner.expect_end();
  if (!named) return tensor_of(words, DType::f32, read_single);
  const DType dtype = *named;
  const Family family = family_of(dtype);
  if (family == Family::complex) return tensor_of(words, dtype, read_complex);
  if (family == Family::real || family == Family::boolean) return tensor_of(words, dtype, read_real);
  return tensor_of(words, dtype, read_integer);
}

}  // namespace tensorc::cli
