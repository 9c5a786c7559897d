#include "runtime/text/number_text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "ir/types.hpp"
#include "tensorc/internal.hpp"

namespace tensorc {
namespace {

using ir::Number;

constexpr int max_decimals = 8;

int width_of(std::string_view text) { return static_cast<int>(text.size()); }

/// The nearest number of the type's precision, were its range without limit.
double rounded(double value, DType dtype) {
  const auto round_to = [value](int fraction_bits, int least_exponent) {
    const double step = std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) - fraction_bits);
    return std::nearbyint(value / step) * step;
  };
  if (dtype == DType::f16) return round_to(10, -14);
  if (dtype == DType::bf16) return round_to(7, -126);
  if (dtype == DType::f32 || dtype == DType::c64) return round_to(23, -126);
  return value;
}

/// The shortest decimal that stands for a finite number of some type.
struct Decimal {
  double value;
  int decimals;  ///< After the point, in scientific notation.
  int exponent;
};

Decimal shortest(double value, DType dtype) {
  for (int decimals = 0;; ++decimals) {
    const std::string text = fmt::format("{:.{}e}", value, decimals);
    double read = 0;  // It stays so if the text is out of range.
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (rounded(read, dtype) == value) return {read, decimals, std::stoi(text.substr(text.find('e') + 1))};
  }
}

/// Never "-nan".
double unsigned_nan(double value) { return std::isnan(value) ? std::abs(value) : value; }

/// Spells floats so that all of those that it was made from line up.
class Column {
 public:
  Column(std::span<const double> values, DType dtype, bool shows_plus)
      : dtype_(dtype), shows_plus_(shows_plus), is_scientific_(needs_exponents(values)) {
    for (const double value : values) {
      if (std::isfinite(value)) widen_for(value);
    }
    const bool has_sign = shows_plus || std::ranges::count(values, -std::numeric_limits<double>::infinity()) > 0;
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
      left_ = std::max(left_, (has_sign ? 4 : 3) - right());
    }
  }

  std::string spell(double value) const {
    if (!std::isfinite(value)) return fmt::format("{:>{}}", printed(unsigned_nan(value), 'f', 0), left_ + right());
    const std::string text = is_scientific_ ? scientific(value) : positional(value);
    const std::size_t point = text.find('.');
    return fmt::format("{:>{}}{:<{}}", text.substr(0, point), left_, text.substr(point), right());
  }

 private:
  bool needs_exponents(std::span<const double> values) const {
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    for (const double value : values) {
      if (!std::isfinite(value) || value == 0) continue;
      least = std::min(least, std::abs(value));
      most = std::max(most, std::abs(value));
    }
    return most >= 1e8 || least < rounded(1e-4, dtype_) || rounded(most / least, dtype_) > 1000;
  }

  void widen_for(double value) {
    const Decimal decimal = shortest(value, dtype_);
    const std::string text =
        is_scientific_ ? printed(value, 'e', std::min(decimal.decimals, max_decimals)) : positional(value);
    const std::size_t point = text.find('.');
    const std::size_t exponent = std::min(text.find('e'), text.size());
    left_ = std::max(left_, static_cast<int>(point));
    decimals_ = std::max(decimals_, static_cast<int>(text.find_last_not_of('0', exponent - 1) - point));
    exponent_width_ = std::max(exponent_width_, width_of(text.substr(exponent)));
  }

  /// A finite number always gets a point. `notation` is 'e' or 'f'. Unlike `printf`, it ignores the locale.
  std::string printed(double value, char notation, int decimals) const {
    std::string text =
        notation == 'e' ? fmt::format("{:+.{}e}", value, decimals) : fmt::format("{:+.{}f}", value, decimals);
    if (decimals == 0 && std::isfinite(value)) text.insert(std::min(text.find('e'), text.size()), ".");
    return text.substr(text[0] == '+' && !shows_plus_ ? 1 : 0);
  }

  std::string positional(double value) const {
    const Decimal decimal = shortest(value, dtype_);
    const int decimals = std::clamp(decimal.decimals - decimal.exponent, 0, max_decimals);
    const std::string text = printed(value, 'f', decimals);
    return text.substr(0, text.find_last_not_of('0') + 1);
  }

  std::string scientific(double value) const {
    std::string text = printed(value, 'e', decimals_);
    const std::size_t exponent = text.find('e');
    return text.insert(exponent + 2, std::max(0, exponent_width_ - width_of(text.substr(exponent))), '0');
  }

  /// The width of the point and all after it.
  int right() const { return 1 + decimals_ + exponent_width_; }

  DType dtype_;
  bool shows_plus_;
  bool is_scientific_;
  int left_ = 0;
  int decimals_ = 0;
  int exponent_width_ = 0;
};

std::vector<std::string> aligned_floats(std::span<const Number> numbers, DType dtype) {
  std::vector<double> real_parts;
  std::vector<double> imaginary_parts;
  for (const Number& number : numbers) {
    const auto* complex = std::get_if<std::complex<double>>(&number);
    real_parts.push_back(complex ? complex->real() : std::get<double>(number));
    if (complex) imaginary_parts.push_back(complex->imag());
  }
  const Column real(real_parts, dtype, false);
  const Column imaginary(imaginary_parts, dtype, true);

  std::vector<std::string> texts(numbers.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    texts[i] = real.spell(real_parts[i]);
    if (imaginary_parts.empty()) continue;
    texts[i] += imaginary.spell(imaginary_parts[i]);
    texts[i].insert(texts[i].find_last_not_of(' ') + 1, 1, 'j');
  }
  return texts;
}

/// With no more digits than the type needs, and no point in a whole number.
std::string brief(double value, DType dtype) {
  return fmt::format("{}", std::isfinite(value) ? shortest(value, dtype).value : unsigned_nan(value));
}

std::string complex_text(std::complex<double> value, DType dtype) {
  const std::string real = brief(value.real(), dtype);
  const std::string imaginary = brief(value.imag(), dtype);
  if (real == "0") return imaginary + "j";
  return fmt::format("({}{}{}j)", real, imaginary.starts_with('-') ? "" : "+", imaginary);
}

}  // namespace

std::string internal::scalar_text(const Number& number, DType dtype) {
  if (const auto* truth = std::get_if<bool>(&number)) return *truth ? "True" : "False";
  if (const auto* integer = std::get_if<std::int64_t>(&number)) return std::to_string(*integer);
  if (const auto* natural = std::get_if<std::uint64_t>(&number)) return std::to_string(*natural);
  if (const auto* complex = std::get_if<std::complex<double>>(&number)) return complex_text(*complex, dtype);
  const std::string text = brief(std::get<double>(number), dtype);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::vector<std::string> runtime::aligned_texts(std::span<const Number> numbers, DType dtype) {
  if (ir::is_inexact(dtype)) return aligned_floats(numbers, dtype);
  std::vector<std::string> texts;
  int width = dtype == DType::boolean ? width_of("False") : 0;
  for (const Number& number : numbers)
    width = std::max(width, width_of(texts.emplace_back(internal::scalar_text(number, dtype))));
  for (std::string& text : texts) text = fmt::format("{:>{}}", text, width);
  return texts;
}

}  // namespace tensorc
