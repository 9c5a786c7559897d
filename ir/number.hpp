#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <variant>

#include "tensorc/dtype.hpp"

namespace tensorc::ir {

/// One value, held in the widest type of its family: bool, signed, unsigned, float or complex.
using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// `value` as a `dtype`, in that type's alternative. This is the meaning of every cast:
/// - integers wrap, and anything but zero is true;
/// - a float becomes an integer by truncation, saturating at the type's limits, and NaN becomes 0;
/// - floats round to nearest, ties to even; a complex number becomes real by losing its imaginary part.
Number convert(const Number& value, DType dtype);

/// Reads or writes one element, at any alignment. Writing converts.
Number read_element(DType dtype, const void* address);
void write_element(DType dtype, void* address, const Number& value);

/// Any number as a complex double, which may round a 64-bit integer.
std::complex<double> as_complex(const Number& value);

/// The shortest text in the language that reads back as the same `dtype`: "2", "0.1", "-inf", "(1+2j)", "True".
std::string to_string(const Number& value, DType dtype);

}  // namespace tensorc::ir
