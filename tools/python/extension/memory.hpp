#pragma once

// How memory passes between tensors and Python objects.

#include <cstdint>
#include <optional>

#include <dlpack/dlpack.h>

#include "tensorc/tensor.hpp"
#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// Views what a framework exported: a DLPack capsule, NumPy's `__array_struct__`, or a tuple of an address, a type, a
/// shape, strides in bytes and a GPU's index or None. For OpenCL the address is a `cl_mem`, and an offset in bytes
/// comes last. The caller keeps the memory alive.
Tensor view_of(nb::handle exported);

enum class Access : std::uint8_t { read, write };

/// Views one of NumPy's arrays without running Python. Gives nothing if it needs a copy or an error message.
std::optional<Tensor> view_of_plain_struct(nb::handle array, Access access);

/// The table in a type's `__dlpack_c_exchange_api__`.
struct ExchangeApi;

/// Null for None, and for a table that tensorc cannot use.
const ExchangeApi* exchange_api_in(nb::handle capsule);

/// Views an array without running Python. Gives nothing if its framework refuses, or if it is misaligned.
std::optional<DLTensor> view_through(const ExchangeApi& api, nb::handle array);

Tensor view_of_dlpack(const DLTensor& tensor);
inline void* data_of(const DLTensor& tensor) { return static_cast<std::byte*>(tensor.data) + tensor.byte_offset; }

/// A DLPack capsule that owns a tensor on the CPU.
nb::object to_capsule(Tensor tensor);

/// Types cross as members of the Python enum `DType` in one direction, and as their names in the other.
DType dtype_from(nb::handle member);
nb::str to_python(DType dtype);
nb::tuple to_python(const Shape& shape);

/// Defines what the frameworks use on capsules, such as `Buffer`, which shows one of `to_capsule` through the buffer
/// protocol.
void define_buffer(nb::module_& module);

}  // namespace tensorc::python
