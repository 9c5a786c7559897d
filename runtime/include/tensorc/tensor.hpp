#pragma once

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "tensorc/descriptor.hpp"
#include "tensorc/device.hpp"
#include "tensorc/expr.hpp"
#include "tensorc/memory.hpp"
#include "tensorc/number.hpp"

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

namespace detail {

/// The caller's memory, with all that its C++ type tells of it.
struct ViewedMemory {
  template <typename T>
  explicit ViewedMemory(T* first, std::optional<std::size_t> length = std::nullopt)
      : data(first), is_const(std::is_const_v<T>), bytes(length) {
    using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
    if constexpr (IsNumber<Element>) dtype = dtype_of<Element>();
  }

  const void* data;
  bool is_const;
  std::optional<std::size_t> bytes;
  std::optional<DType> dtype{};
};

/// A span, or a container that is not a temporary.
template <typename Range>
concept Viewable = std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range> &&
                   std::is_class_v<std::remove_reference_t<Range>>;

}  // namespace detail

class TensorElement;

/// A shared handle to elements on a device. Copies are cheap, and see the same memory.
class TENSORC_API Tensor {
 public:
  /// A handle to nothing. Any use but assignment throws.
  Tensor() = default;
  /// Computes an expression without inputs, such as `zeros({2, 3})`, on the CPU.
  template <std::same_as<Expr> Constant>
  Tensor(const Constant& constant) : Tensor(computed(constant)) {}  // NOLINT(*-explicit-*)

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;
  /// Assignment changes the handle, and no element. So `a[0] = b` is refused: write `b.copy_to(a[0])`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  /// Owns new memory with undefined content, from `allocator` or else the pool, for use on `stream`.
  static Tensor empty(const Descriptor& descriptor, Device device = {}, Stream stream = {},
                      const std::shared_ptr<Allocator>& allocator = nullptr);

  /// Views the caller's memory, where `data` is the address of element (0, ..., 0) and may be null if there is none.
  /// `owner` is kept alive as long as any view is.
  static Tensor view(void* data, const Descriptor& descriptor, Device device = {},
                     std::shared_ptr<const void> owner = nullptr);
  /// A view of const data is read-only. A pointer to numbers must suit the descriptor's type: it points to that type,
  /// to bytes, to the parts of complex numbers, or to 16-bit integers that hold f16 or bf16.
  template <typename Value>
  static Tensor view(Value* data, const Descriptor& descriptor, Device device = {},
                     std::shared_ptr<const void> owner = nullptr) {
    return view_of(detail::ViewedMemory(data), descriptor, device, std::move(owner));
  }
  /// Row-major, and of the pointer's type.
  template <typename Value>
  static Tensor view(Value* data, const Shape& shape, Device device = {}, std::shared_ptr<const void> owner = nullptr) {
    return view(data, Descriptor(dtype_of<std::remove_const_t<std::remove_all_extents_t<Value>>>(), shape), device,
                std::move(owner));
  }
  /// Views a span, a vector or an array from its first element on, and checks that the view stays inside it.
  template <detail::Viewable Range>
  static Tensor view(Range&& range, const Descriptor& descriptor, Device device = {},
                     std::shared_ptr<const void> owner = nullptr) {
    const std::span elements(range);
    return view_of(detail::ViewedMemory(elements.data(), elements.size_bytes()), descriptor, device, std::move(owner));
  }
  template <detail::Viewable Range>
  static Tensor view(Range&& range, const Shape& shape, Device device = {},
                     std::shared_ptr<const void> owner = nullptr) {
    return view(range, Descriptor(dtype_of<std::ranges::range_value_t<Range>>(), shape), device, std::move(owner));
  }
  template <detail::Viewable Range>
  static Tensor view(Range&& range) {
    return view(range, Shape{std::ranges::ssize(range)});
  }

  /// Copies row-major elements from the host.
  static Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device = {});
  template <typename Value>
  static Tensor from_values(const std::vector<Value>& values, const Shape& shape, Device device = {});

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
  /// Whether it views const data. Nothing in tensorc writes to it then, and you must not write through `data`.
  bool is_read_only() const;

  /// One element, by an index for each axis. Negative ones count from the end, and one out of range throws.
  template <std::integral... Indices>
  TensorElement operator()(Indices... indices) const;
  /// The value of a tensor of one element, as `TensorElement::as` gives it.
  template <typename Value = double>
  Value item() const;
  /// The truth of a tensor of one element, as in `if (all(a == b))`.
  explicit operator bool() const;

  /// Views with all axes reversed, and with the last two swapped.
  Tensor T() const;
  Tensor mT() const;
  /// A conjugated copy of `mT`.
  Tensor mH() const;

  /// As for an `Expr`. The result is a view, unless a subscript is a tensor.
  using Subscript = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Tensor>;
  Tensor operator[](std::span<const Subscript> subscripts) const;
  Tensor operator[](std::initializer_list<Subscript> subscripts) const;
  Tensor operator[](const Subscript& subscript) const;
  Tensor operator[](std::int64_t index) const;
  template <std::unsigned_integral Index>
  Tensor operator[](Index index) const {
    return (*this)[detail::saturated(index)];
  }

  /// Another view of the same memory, which it must not leave. It starts `offset` elements from `data`.
  Tensor strided(const Shape& shape, const Strides& strides, std::int64_t offset = 0) const;

  /// The same elements in row-major order on `device`: this tensor itself if it already is that, and otherwise a copy.
  Tensor to(Device device, Stream stream = {}) const;

  /// Copies the elements to a tensor of the same type and shape, with any strides and on any device; the two may
  /// overlap. A copy between devices is complete on return. `stream` is the source's, unless that is the CPU.
  void copy_to(const Tensor& destination, Stream stream = {}) const;

  /// The elements in row-major order, once the work on `stream` is done. `Value` must match the tensor's type.
  template <typename Value>
  std::vector<Value> to_vector(Stream stream = {}) const;

  /// Private to the library.
  struct Impl;

 private:
  friend class TensorElement;

  static Tensor computed(const Expr& constant);
  static Tensor view_of(const detail::ViewedMemory& memory, const Descriptor& descriptor, Device device,
                        std::shared_ptr<const void> owner);
  TensorElement element_at(std::span<const std::int64_t> indices) const;
  TensorElement only_element() const;

  std::shared_ptr<const Impl> impl_;
};

/// Refers to one element of a tensor, and reads or writes it when it is used. On a GPU that is a copy, which waits for
/// the default stream. In arithmetic it is a `double`.
class TENSORC_API TensorElement {
 public:
  TensorElement(const TensorElement&) = default;
  ~TensorElement() = default;

  /// Floats round, and lose their fractions to an integer. It throws if an integer is out of the range of `T`, or
  /// would lose digits in a `double`, or if a complex number would lose its imaginary part.
  template <detail::IsNumber T>
  T as() const {
    T value{};
    read(dtype_of<T>(), &value);
    return value;
  }
  // NOLINTBEGIN(*-explicit-*)
  operator double() const { return as<double>(); }
  template <std::floating_point Float>
  operator std::complex<Float>() const {
    return as<std::complex<Float>>();
  }
  // NOLINTEND(*-explicit-*)
  template <std::integral Integer>
  explicit operator Integer() const {
    return as<Integer>();
  }

  /// These convert by the rules of `as`.
  template <detail::IsNumber T>
  TensorElement& operator=(T value) {
    write(detail::widened(value));
    return *this;
  }
  TensorElement& operator=(const TensorElement& other) {  // NOLINT(*-self-assignment)
    write(other.value());
    return *this;
  }
  template <typename T>
  TensorElement& operator+=(const T& other) {
    return update('+', other);
  }
  template <typename T>
  TensorElement& operator-=(const T& other) {
    return update('-', other);
  }
  template <typename T>
  TensorElement& operator*=(const T& other) {
    return update('*', other);
  }
  template <typename T>
  TensorElement& operator/=(const T& other) {
    return update('/', other);
  }

  /// In the widest C++ type of its kind.
  detail::Number value() const;
  /// A view of rank 0.
  Tensor tensor() const { return whole_.strided({}, {}, offset_); }

 private:
  friend class Tensor;

  TensorElement(Tensor whole, std::int64_t offset) : whole_(std::move(whole)), offset_(offset) {}

  void read(DType dtype, void* destination) const;
  void write(const detail::Number& number) const;
  TensorElement& update(char op, const detail::Number& other);
  TensorElement& update(char op, const TensorElement& other) { return update(op, other.value()); }
  template <detail::IsNumber T>
  TensorElement& update(char op, T other) {
    return update(op, detail::widened(other));
  }

  Tensor whole_;
  std::int64_t offset_;
};

/// Tensors for one call: a braced list, a vector, an array or a span.
class Tensors : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  Tensors(std::initializer_list<Tensor> list) : span(list.begin(), list.size()) {}
  Tensors(std::span<const Tensor> tensors) : span(tensors) {}  // NOLINT(*-explicit-*): it is only a span
};

template <std::integral... Indices>
TensorElement Tensor::operator()(Indices... indices) const {
  return element_at(std::array<std::int64_t, sizeof...(Indices)>{detail::saturated(indices)...});
}

template <typename Value>
Value Tensor::item() const {
  return only_element().as<Value>();
}

template <typename Value>
Tensor Tensor::from_values(const std::vector<Value>& values, const Shape& shape, Device device) {
  if constexpr (std::is_same_v<Value, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(bytes)), DType::boolean, shape, device);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), dtype_of<Value>(), shape, device);
  }
}

template <typename Value>
std::vector<Value> Tensor::to_vector(Stream stream) const {
  constexpr bool is_bool = std::is_same_v<Value, bool>;
  std::vector<std::conditional_t<is_bool, std::uint8_t, Value>> values(static_cast<std::size_t>(size()));
  copy_to(view(values.data(), Descriptor(dtype_of<Value>(), shape())), stream);
  if constexpr (is_bool) {
    return std::vector<bool>(values.begin(), values.end());
  } else {
    return values;
  }
}

}  // namespace tensorc
