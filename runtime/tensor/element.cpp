// Reading and writing one element of a tensor.

#include <array>
#include <cmath>

#include "ir/layout.hpp"
#include "ir/number.hpp"
#include "ir/overloaded.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc {
namespace {

using runtime::widest_type_of;
using ElementBytes = std::array<std::byte, sizeof(std::complex<double>)>;

/// A `long double` holds any 64-bit integer exactly.
long double real_part_of(const ir::Number& number) {
  return std::visit(Overloaded{[](std::complex<double> value) { return static_cast<long double>(value.real()); },
                               [](auto value) { return static_cast<long double>(value); }},
                    number);
}

/// `number` as a `dtype`, if that loses no more than a float's last digits or its fraction.
ir::Number checked_conversion(const ir::Number& number, DType dtype) {
  const ir::Number converted = ir::convert(number, dtype);
  const DType from = widest_type_of(number);
  const bool loses_part = !ir::is_complex(dtype) && dtype != DType::boolean && ir::as_complex(number).imag() != 0;
  const bool must_be_exact = ir::is_integer(dtype) || (ir::is_integer(from) && dtype == DType::f64);
  if (loses_part || (must_be_exact && real_part_of(converted) != std::trunc(real_part_of(number))))
    fail("the element {} does not fit in {}", ir::to_string(number, from), name_of(dtype));
  return converted;
}

}  // namespace

TensorElement Tensor::element_at(std::span<const std::int64_t> indices) const {
  const Descriptor& layout = Impl::of_dense(*this).descriptor;
  const auto name = [&] { return ir::to_string(layout.dtype(), layout.shape()); };
  if (std::ssize(indices) != layout.rank())
    fail("an element of {} takes {} indices, but got {}; use [] for a slice", name(), layout.rank(), indices.size());
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const std::int64_t index = indices[axis];
    const std::int64_t extent = layout.shape()[axis];
    if (index < -extent || index >= extent) fail("index {} is out of range for axis {} of {}", index, axis, name());
    offset += (index < 0 ? index + extent : index) * layout.strides()[axis];
  }
  return {*this, offset};
}

TensorElement Tensor::only_element() const {
  if (Impl::of_dense(*this).descriptor.size() != 1)
    fail("a tensor of {} is not one value: index it, or reduce it as with all or any", ir::to_string(dtype(), shape()));
  return {*this, 0};
}

Tensor::operator bool() const { return item<bool>(); }

detail::Number TensorElement::value() const {
  const Tensor::Impl& whole = Tensor::Impl::of(whole_);
  const DType dtype = whole.descriptor.dtype();
  if (whole.context().device() == Device::cpu()) return ir::read_element(dtype, whole.data + offset_ * size_of(dtype));
  alignas(double) ElementBytes bytes{};
  tensor().copy_to(Tensor::view(bytes.data(), {dtype, {}}));
  return ir::read_element(dtype, bytes.data());
}

void TensorElement::read(DType dtype, void* destination) const {
  ir::write_element(dtype, destination, checked_conversion(value(), dtype));
}

void TensorElement::write(const detail::Number& number) const {
  Tensor::Impl::check_writable(whole_, "this tensor");
  const Tensor::Impl& whole = Tensor::Impl::of(whole_);
  const DType dtype = whole.descriptor.dtype();
  const ir::Number converted = checked_conversion(number, dtype);
  if (whole.context().device() == Device::cpu())
    return ir::write_element(dtype, whole.data + offset_ * size_of(dtype), converted);
  alignas(double) ElementBytes bytes{};
  ir::write_element(dtype, bytes.data(), converted);
  Tensor::view(bytes.data(), {dtype, {}}).copy_to(tensor());
}

TensorElement& TensorElement::update(char op, const detail::Number& other) {
  const auto apply = [op](auto a, auto b) { return op == '+' ? a + b : op == '-' ? a - b : op == '*' ? a * b : a / b; };
  const ir::Number old = value();
  if (ir::is_complex(widest_type_of(old)) || ir::is_complex(widest_type_of(other))) {
    write(apply(ir::as_complex(old), ir::as_complex(other)));
    return *this;
  }
  const long double result = apply(real_part_of(old), real_part_of(other));
  if (ir::is_integer(whole_.dtype()) && result >= -0x1p63L && result < 0x1p64L) {
    write(result < 0 ? ir::Number(static_cast<std::int64_t>(result)) : ir::Number(static_cast<std::uint64_t>(result)));
  } else {
    write(apply(ir::as_complex(old).real(), ir::as_complex(other).real()));
  }
  return *this;
}

}  // namespace tensorc
