#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "tensorc/descriptor.hpp"
#include "tensorc/device.hpp"
#include "tensorc/memory.hpp"

namespace tensorc {

/// The type that holds a `T`. C++20 has none for f16 and bf16: pass those as bytes.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool is_signed = std::is_signed_v<T>;
    if (sizeof(T) == 1) return is_signed ? DType::i8 : DType::u8;
    if (sizeof(T) == 2) return is_signed ? DType::i16 : DType::u16;
    if (sizeof(T) == 4) return is_signed ? DType::i32 : DType::u32;
    return is_signed ? DType::i64 : DType::u64;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return std::is_same_v<T, float> ? DType::f32 : DType::f64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "tensorc has no such element type");
    return std::is_same_v<T, std::complex<float>> ? DType::c64 : DType::c128;
  }
}

/// A shared handle to elements on a device. Copies are cheap, and see the same memory.
class TENSORC_API Tensor {
 public:
  /// A handle to nothing. Any use but assignment throws.
  Tensor() = default;

  /// Owns new memory with undefined content, from `allocator` or else the pool, for use on `stream`.
  static Tensor empty(const Descriptor& descriptor, Device device = {}, Stream stream = {},
                      const std::shared_ptr<Allocator>& allocator = nullptr);

  /// Views the caller's memory, where `data` is the address of element (0, ..., 0) and may be null if there is none.
  /// `owner` is kept alive as long as any view is.
  static Tensor view(void* data, const Descriptor& descriptor, Device device = {},
                     std::shared_ptr<const void> owner = nullptr);

  /// Copies row-major elements from the host.
  static Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device = {});
  template <typename T>
  static Tensor from_values(const std::vector<T>& values, const Shape& shape, Device device = {});

  /// Its alignment is that of `data`, up to `Allocator::alignment`.
  const Descriptor& descriptor() const;
  DType dtype() const { return descriptor().dtype(); }
  const Shape& shape() const { return descriptor().shape(); }
  const Strides& strides() const { return descriptor().strides(); }
  int rank() const { return descriptor().rank(); }
  std::int64_t size() const { return descriptor().size(); }
  Device device() const;
  /// The address of element (0, ..., 0). For OpenCL it only stands for a place in a buffer: see `opencl::place_of`.
  void* data() const;

  /// Another view of the same memory, which it must not leave. It starts `offset` elements from `data`.
  Tensor strided(const Shape& shape, const Strides& strides, std::int64_t offset = 0) const;

  /// The same elements in row-major order on `device`: this tensor itself if it already is that, and otherwise a copy.
  Tensor to(Device device, Stream stream = {}) const;

  /// Copies the elements to a tensor of the same type and shape, with any strides and on any device; the two may
  /// overlap. A copy between devices is complete on return. `stream` is the source's, unless that is the CPU.
  void copy_to(const Tensor& destination, Stream stream = {}) const;

  /// The elements in row-major order, once the work on `stream` is done. `T` must match the tensor's type.
  template <typename T>
  std::vector<T> to_vector(Stream stream = {}) const;

  /// Private to the library.
  struct Impl;

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Tensors for one call: a braced list, a vector, an array or a span.
class Tensors : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  Tensors(std::initializer_list<Tensor> list) : span(list.begin(), list.size()) {}
  Tensors(std::span<const Tensor> tensors) : span(tensors) {}  // NOLINT(*-explicit-*): it is only a span
};

template <typename T>
Tensor Tensor::from_values(const std::vector<T>& values, const Shape& shape, Device device) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(bytes)), DType::boolean, shape, device);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), dtype_of<T>(), shape, device);
  }
}

template <typename T>
std::vector<T> Tensor::to_vector(Stream stream) const {
  constexpr bool is_bool = std::is_same_v<T, bool>;
  std::vector<std::conditional_t<is_bool, std::uint8_t, T>> values(static_cast<std::size_t>(size()));
  copy_to(view(values.data(), Descriptor(dtype_of<T>(), shape())), stream);
  if constexpr (is_bool) {
    return std::vector<bool>(values.begin(), values.end());
  } else {
    return values;
  }
}

}  // namespace tensorc
