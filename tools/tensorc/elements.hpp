#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <variant>

#include "tensorc/tensor.hpp"

namespace tensorc::cli {

/// The kinds of element, by the letters that NumPy gives them.
enum class Family : char { boolean = 'b', signed_integer = 'i', unsigned_integer = 'u', real = 'f', complex = 'c' };

Family family_of(DType dtype);

/// One element, in the widest type of its family.
using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// The element at this position of a row-major tensor on the host.
Number element_at(const Tensor& tensor, std::int64_t position);

/// The bytes of a tensor without gaps.
std::size_t bytes_of(const Descriptor& descriptor);

/// A tensor on the host as another type, by the rules of `astype`.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace tensorc::cli
