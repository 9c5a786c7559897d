#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "tensorc/error.hpp"
#include "tensorc/tensor.hpp"

namespace tensorc::cli {

/// The kinds of element, by the letters that NumPy gives them.
enum class Family : char { boolean = 'b', signed_integer = 'i', unsigned_integer = 'u', real = 'f', complex = 'c' };

Family family_of(DType dtype);

/// One element, in the widest type of its family.
using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// The element at this position of a row-major tensor on the host.
Number element_at(const Tensor& tensor, std::int64_t position);

/// Calls `action` with a zero of the C++ type that holds the elements. That of bool is a byte. f16 and bf16 have none.
template <class Action>
void with_element_type(DType dtype, const Action& action) {
  const auto acts_on_one_of = [&](auto... zeros) {
    const DType held = dtype == DType::boolean ? DType::u8 : dtype;
    return ((dtype_of<decltype(zeros)>() == held && (action(zeros), true)) || ...);
  };
  if (!acts_on_one_of(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{}, std::uint16_t{},
                      std::uint32_t{}, std::uint64_t{}, float{}, double{}, std::complex<float>{},
                      std::complex<double>{}))
    throw Error("C++ has no type for these elements", Error::Kind::internal);
}

/// Those of a tensor without gaps on the host, in the order of memory.
template <class Element>
std::span<Element> elements_of(const Tensor& tensor) {
  return {static_cast<Element*>(tensor.data()), static_cast<std::size_t>(tensor.size())};
}

Descriptor column_major(DType dtype, const Shape& shape);

/// The bytes of a tensor without gaps.
std::size_t bytes_of(const Descriptor& descriptor);

/// A tensor on the host as another type, by the rules of `astype`.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace tensorc::cli
