#include "tools/python/extension/memory.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tensorc/error.hpp"
#include "tensorc/opencl.hpp"
#include "tools/python/extension/torch_inputs.hpp"
#include "tools/python/extension/torch_storage.hpp"

namespace tensorc::python {
namespace {

constexpr const char* dlpack_name = "dltensor";
constexpr std::uint8_t dlpack_bool = 6;  // DLPack has named it since 0.8.

struct Encoding {
  DType dtype;
  std::uint8_t dlpack_code;
  char numpy_kind;
};

// clang-format off
constexpr std::array<Encoding, 15> encodings{{
    {DType::f32, kDLFloat, 'f'}, {DType::f64, kDLFloat, 'f'}, {DType::f16, kDLFloat, 'f'}, {DType::bf16, kDLBfloat, 0},
    {DType::c64, kDLComplex, 'c'}, {DType::c128, kDLComplex, 'c'}, {DType::boolean, dlpack_bool, 'b'},
    {DType::i8, kDLInt, 'i'}, {DType::i16, kDLInt, 'i'}, {DType::i32, kDLInt, 'i'}, {DType::i64, kDLInt, 'i'},
    {DType::u8, kDLUInt, 'u'}, {DType::u16, kDLUInt, 'u'}, {DType::u32, kDLUInt, 'u'}, {DType::u64, kDLUInt, 'u'},
}};
// clang-format on

template <typename Code>
std::optional<DType> decode_if_known(Code Encoding::* field, Code code, int bits) {
  for (const Encoding& encoding : encodings) {
    if (encoding.*field == code && 8 * size_of(encoding.dtype) == bits) return encoding.dtype;
  }
  return std::nullopt;
}

template <typename Code>
DType decode(Code Encoding::* field, Code code, int bits) {
  if (const std::optional<DType> dtype = decode_if_known(field, code, bits)) return *dtype;
  throw Error("tensorc has no type for its elements of " + std::to_string(bits) + " bits");
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return Device::cuda(device.device_id);
  throw Error("it is on neither the CPU nor a CUDA device");
}

/// `strides` count bytes.
Descriptor layout_of_bytes(DType dtype, Shape shape, Strides strides) {
  const int element = size_of(dtype);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] % element != 0) throw Error("its strides are not whole elements");
    strides[axis] /= element;
  }
  return {dtype, std::move(shape), std::move(strides)};
}

/// The C side of NumPy's array interface, whose layout is fixed.
struct ArrayStruct {
  static constexpr int aligned = 0x100;
  static constexpr int native = 0x200;
  static constexpr int writable = 0x400;

  int two;
  int rank;
  char kind;
  int element_bytes;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;
  void* data;
};

Tensor view_of_struct(const ArrayStruct& array) {
  return Tensor::view(array.data, layout_of_bytes(decode(&Encoding::numpy_kind, array.kind, 8 * array.element_bytes),
                                                  Shape(array.shape, array.shape + array.rank),
                                                  Strides(array.strides, array.strides + array.rank)));
}

Tensor view_of_tuple(nb::handle fields) {
  void* const data = PyLong_AsVoidPtr(item(fields, 0).ptr());
  const Descriptor layout = layout_of_bytes(dtype_from(item(fields, 1)), nb::cast<Shape>(item(fields, 2)),
                                            nb::cast<Strides>(item(fields, 3)));
  const nb::handle gpu = item(fields, 4);
  if (gpu.is_none()) return Tensor::view(data, layout);
  if (nb::len(fields) == 5) return Tensor::view(data, layout, Device::cuda(nb::cast<int>(gpu)));
  return opencl::view({static_cast<opencl::Buffer>(data), nb::cast<std::size_t>(item(fields, 5))}, layout,
                      Device::opencl(nb::cast<int>(gpu)));
}

/// Holds no Python object, so that any thread may delete it, even after the interpreter has gone.
struct Loan {
  Tensor tensor;
  DLManagedTensor managed{};
};

void end_loan(DLManagedTensor* managed) { delete static_cast<Loan*>(managed->manager_ctx); }

/// A consumer that takes the tensor renames the capsule.
void destroy_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, dlpack_name) == 0) return;
  end_loan(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, dlpack_name)));
}

struct Buffer {
  explicit Buffer(const nb::capsule& capsule) {
    const auto* managed = static_cast<const DLManagedTensor*>(capsule.data(dlpack_name));
    if (managed->deleter != end_loan) throw Error("the capsule is not one of tensorc's");
    tensor = static_cast<const Loan*>(managed->manager_ctx)->tensor;
  }

  Tensor tensor;
};

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = nb::inst_ptr<Buffer>(self)->tensor;
  return PyBuffer_FillInfo(view, self, tensor.data(), tensor.size() * size_of(tensor.dtype()), 0, flags);
}

/// What a capsule of DLPack 1 holds. Its layout is fixed, and the headers of the systems that we support are older.
struct VersionedTensor {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  std::array<const void*, 2> owner;
  std::uint64_t flags;
  DLTensor tensor;
};

bool relabel_bf16(nb::handle capsule) {
  constexpr const char* versioned_name = "dltensor_versioned";
  DLTensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), dlpack_name) != 0) {
    tensor = &static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), dlpack_name))->dl_tensor;
  } else if (PyCapsule_IsValid(capsule.ptr(), versioned_name) != 0) {
    auto* versioned = static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), versioned_name));
    if (versioned->major_version == 1) tensor = &versioned->tensor;
  }
  if (tensor == nullptr || tensor->dtype.code != kDLBfloat || tensor->dtype.bits != 16) return false;
  tensor->dtype.code = kDLUInt;
  return true;
}

}  // namespace

Tensor view_of_dlpack(const DLTensor& tensor) {
  if (tensor.dtype.lanes != 1) throw Error("tensorc has no type for its packed elements");
  const DType dtype = decode(&Encoding::dlpack_code, tensor.dtype.code, tensor.dtype.bits);
  Strides strides = tensor.strides ? Strides(tensor.strides, tensor.strides + tensor.ndim) : Strides();
  return Tensor::view(data_of(tensor), {dtype, Shape(tensor.shape, tensor.shape + tensor.ndim), std::move(strides)},
                      device_of(tensor.device));
}

Tensor view_of(nb::handle exported) {
  if (PyTuple_Check(exported.ptr())) return view_of_tuple(exported);
  const char* name = PyCapsule_GetName(exported.ptr());
  const void* content = PyCapsule_GetPointer(exported.ptr(), name);
  if (content == nullptr) throw nb::python_error();
  if (name == nullptr) return view_of_struct(*static_cast<const ArrayStruct*>(content));
  if (std::strcmp(name, dlpack_name) != 0) throw Error(std::string("it gave a capsule of the unknown kind ") + name);
  return view_of_dlpack(static_cast<const DLManagedTensor*>(content)->dl_tensor);
}

std::optional<Tensor> view_of_plain_struct(nb::handle array, Access access) {
  static const nb::handle name = PyUnicode_InternFromString("__array_struct__");
  const nb::object capsule = array.attr(name);
  const auto* fields = static_cast<const ArrayStruct*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (fields == nullptr) throw nb::python_error();
  const int needed = ArrayStruct::aligned | ArrayStruct::native | (access == Access::write ? ArrayStruct::writable : 0);
  const auto is_whole = [&](Py_intptr_t stride) { return stride % fields->element_bytes == 0; };
  const bool is_plain = (fields->flags & needed) == needed &&
                        decode_if_known(&Encoding::numpy_kind, fields->kind, 8 * fields->element_bytes) &&
                        std::all_of(fields->strides, fields->strides + fields->rank, is_whole);
  return is_plain ? std::optional(view_of_struct(*fields)) : std::nullopt;
}

/// DLPack 1.2 fixed this layout, and the headers of the systems that we support are older.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  std::array<const void*, 4> unused;
  int (*view)(void* array, DLTensor* tensor);
};

const ExchangeApi* exchange_api_in(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return api->major_version == 1 && api->view != nullptr ? api : nullptr;
}

std::optional<DLTensor> view_through(const ExchangeApi& api, nb::handle array) {
  if (DLTensor tensor{}; api.view(array.ptr(), &tensor) == 0 && tensor.data != nullptr) {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(data_of(tensor)) % std::max(tensor.dtype.bits / 8, 1) == 0;
    if (is_aligned && (tensor.strides != nullptr || tensor.ndim == 0)) return tensor;
  }
  PyErr_Clear();
  return std::nullopt;
}

nb::object to_capsule(Tensor tensor) {
  auto loan = std::make_unique<Loan>(Loan{std::move(tensor)});
  const Descriptor& layout = loan->tensor.descriptor();
  const std::uint8_t code = std::ranges::find(encodings, layout.dtype(), &Encoding::dtype)->dlpack_code;
  loan->managed = {.dl_tensor = {.data = loan->tensor.data(),
                                 .device = {kDLCPU, 0},
                                 .ndim = layout.rank(),
                                 .dtype = {code, static_cast<std::uint8_t>(8 * size_of(layout.dtype())), 1},
                                 .shape = const_cast<std::int64_t*>(layout.shape().data()),
                                 .strides = const_cast<std::int64_t*>(layout.strides().data()),
                                 .byte_offset = 0},
                   .manager_ctx = loan.get(),
                   .deleter = end_loan};
  PyObject* capsule = PyCapsule_New(&loan->managed, dlpack_name, destroy_capsule);
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = loan.release();
  return nb::steal(capsule);
}

DType dtype_from(nb::handle member) {
  const auto name = nb::cast<std::string>(member.attr("_name_"));
  if (const std::optional<DType> dtype = dtype_named(name)) return *dtype;
  throw Error("there is no type " + name);
}

nb::str to_python(DType dtype) { return nb::str(name_of(dtype).data(), name_of(dtype).size()); }

nb::tuple to_python(const Shape& shape) { return nb::tuple(nb::cast(shape)); }

void define_buffer(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}}};
  nb::class_<Buffer>(module, "Buffer", nb::type_slots(slots.data()))
      .def(nb::init<const nb::capsule&>())
      .def_prop_ro("dtype", [](const Buffer& buffer) { return to_python(buffer.tensor.dtype()); })
      .def_prop_ro("shape", [](const Buffer& buffer) { return to_python(buffer.tensor.shape()); });
  module.def("relabel_bf16", relabel_bf16);
  define_torch_inputs(module);
  define_torch_results(module);
}

}  // namespace tensorc::python
