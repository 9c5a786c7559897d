// A storage that PyTorch takes through DLPack can never be resized, and one of its own allocator has fresh pages. But
// `torch.UntypedStorage` takes any allocator by its address, so this file gives it one over tensorc's pool.

#include "tools/python/extension/torch_storage.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "tools/python/extension/framework.hpp"
#include "tools/python/extension/memory.hpp"

namespace tensorc::python {
namespace {

/// The tensors whose memory PyTorch has, by address. It frees them on any thread, with or without the GIL.
class Adopted {
 public:
  static void* add(Tensor tensor) {
    void* const data = tensor.data();
    const std::lock_guard lock(all().mutex_);
    all().tensors_.emplace(data, std::move(tensor));
    return data;
  }

  static void remove(void* data) {
    std::unique_lock lock(all().mutex_);
    const auto removed = all().tensors_.extract(data);
    lock.unlock();
  }

 private:
  Adopted() {
    const auto unlock = [] { all().mutex_.unlock(); };
    pthread_atfork([] { all().mutex_.lock(); }, unlock, unlock);
  }

  static Adopted& all() {
    static auto* const adopted = new Adopted;
    return *adopted;
  }

  std::mutex mutex_;
  std::unordered_map<void*, Tensor> tensors_;
};

using Deleter = void (*)(void*);

/// Laid out as `c10::DataPtr`.
struct DataPtr {
  void* data = nullptr;
  std::unique_ptr<void, Deleter> context;
  std::int8_t device_type = 0;  ///< The CPU.
  std::int8_t device_index = -1;
};

/// Has the virtual functions of `c10::Allocator`, in their order.
class PoolAllocator {
 public:
  /// What the next allocation on this thread takes over.
  static inline thread_local Tensor* offered = nullptr;

  /// Whether the PyTorch in this process has as many. A table also has an offset, a type, and two destructors.
  static bool suits_pytorch() {
    constexpr std::size_t table_entries = 4 + 4;
    const std::unique_ptr<void, int (*)(void*)> library(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), dlclose);
    const void* const table = library ? dlsym(library.get(), "_ZTVN3c109AllocatorE") : nullptr;
    Dl_info info{};
    void* symbol = nullptr;
    return table != nullptr && dladdr1(table, &info, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
           static_cast<const ElfW(Sym)*>(symbol)->st_size == table_entries * sizeof(void*);
  }

  virtual ~PoolAllocator() = default;

  virtual DataPtr allocate(std::size_t bytes) {
    void* data = nullptr;
    if (offered != nullptr) {
      data = Adopted::add(std::move(*std::exchange(offered, nullptr)));
    } else if (bytes > 0) {
      data = Adopted::add(Tensor::empty({DType::u8, {static_cast<std::int64_t>(bytes)}}));
    }
    return {data, {data, Adopted::remove}};
  }
  virtual bool is_simple_data_ptr(const DataPtr& pointer) const { return pointer.data == pointer.context.get(); }
  virtual Deleter raw_deleter() const { return Adopted::remove; }
  virtual void copy_data(void* to, const void* from, std::size_t bytes) const { std::memcpy(to, from, bytes); }
};

/// Those that PyTorch would give.
Strides contiguous_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::size_t bytes_of(const Descriptor& layout) {
  return static_cast<std::size_t>(layout.size() * size_of(layout.dtype()));
}

/// Whether a result on the CPU keeps its memory in tensorc's pool.
bool is_adopted(const Descriptor& layout) {
  // Up to here a copy is quicker than making a storage.
  constexpr std::size_t most_copied = 64 << 10;
  static const bool can_adopt = PoolAllocator::suits_pytorch();
  return bytes_of(layout) > most_copied && can_adopt;
}

}  // namespace

TorchResults::TorchResults(nb::handle parts)
    : dtype_named_(parts.attr("dtype_named")),
      empty_(parts.attr("empty")),
      empty_on_gpu_(parts.attr("empty_on_gpu")),
      current_gpu_(parts.attr("current_gpu")),
      address_(parts.attr("address")),
      storage_(parts.attr("storage")),
      set_(parts.attr("set")),
      set_unseen_(parts.attr("set_unseen")),
      watchers_(parts.attr("watchers")) {
  static auto* const allocator = new PoolAllocator;  // Storages may outlive the interpreter.
  keywords_["allocator"] = reinterpret_cast<std::intptr_t>(allocator);
}

TorchResults::Layout TorchResults::layout(const Descriptor& descriptor, std::span<const int> order) const {
  const auto permuted = [&](const Shape& stored) {
    Shape seen = stored;
    for (std::size_t n = 0; n < order.size(); ++n) seen.at(order[n]) = stored.at(n);
    return to_python(seen);
  };
  return {descriptor, permuted(descriptor.shape()), permuted(contiguous_strides(descriptor.shape())),
          invoke(dtype_named_, to_python(descriptor.dtype()))};
}

nb::object TorchResults::make(Tensor result) {
  const std::shared_ptr<const Layout> layout = layout_of(result.descriptor());
  if (is_adopted(result.descriptor())) return view(adopt(std::move(result)), *layout);
  auto [array, address] = allocate_with(empty_, *layout);
  if (result.size() > 0) std::memcpy(address, result.data(), bytes_of(result.descriptor()));
  return std::move(array);
}

bool TorchResults::can_allocate_on(Device device) const {
  if (device == Device::cpu()) return true;
  return !empty_on_gpu_.is_none() && nb::cast<int>(invoke(current_gpu_)) == device.index();
}

std::pair<nb::object, void*> TorchResults::allocate(const Layout& layout, Device device) const {
  if (device != Device::cpu()) return allocate_with(empty_on_gpu_, layout);
  if (!is_adopted(layout.descriptor)) return allocate_with(empty_, layout);
  Tensor result = Tensor::empty(layout.descriptor);
  void* const address = result.data();
  return {view(adopt(std::move(result)), layout), address};
}

std::pair<nb::object, void*> TorchResults::allocate_with(nb::handle empty, const Layout& layout) const {
  nb::object array = invoke(empty, layout.shape, layout.strides, layout.dtype);
  void* const address = PyLong_AsVoidPtr(invoke(address_, array).ptr());
  return {std::move(array), address};
}

std::shared_ptr<const TorchResults::Layout> TorchResults::layout_of(const Descriptor& descriptor) {
  constexpr std::size_t most_layouts = 1024;
  const Shape& shape = descriptor.shape();
  auto hash = static_cast<std::size_t>(descriptor.dtype());
  for (const std::int64_t extent : shape) hash = hash * 1'000'003 + static_cast<std::size_t>(extent);
  if (const auto known = layouts_.find(hash); known != layouts_.end()) {
    const Descriptor& same = known->second->descriptor;
    if (same.dtype() == descriptor.dtype() && same.shape() == shape) return known->second;
  }
  auto made = std::make_shared<const Layout>(layout(descriptor));
  if (layouts_.size() >= most_layouts) layouts_.clear();
  return layouts_[hash] = std::move(made);
}

/// Not in Python, where `torch.compile` would trace it after a break in its graph.
nb::object TorchResults::view(nb::handle storage, const Layout& layout) const {
  const nb::object tensor = invoke(empty_, nb::tuple(), nb::tuple(), layout.dtype);
  return invoke(any_is_true(watchers_) ? set_unseen_ : set_, tensor, storage, nb::int_(0), layout.shape,
                layout.strides);
}

/// No Python runs between the offer and the allocation.
nb::object TorchResults::adopt(Tensor result) const {
  const nb::object size = nb::make_tuple(bytes_of(result.descriptor()));
  PoolAllocator::offered = &result;
  PyObject* const storage = PyObject_Call(storage_.ptr(), size.ptr(), keywords_.ptr());
  PoolAllocator::offered = nullptr;
  if (storage == nullptr) throw nb::python_error();
  return nb::steal(storage);
}

void define_torch_results(nb::module_& module) {
  nb::class_<TorchResults>(module, "TorchResults").def(nb::init<nb::handle>());
}

}  // namespace tensorc::python
