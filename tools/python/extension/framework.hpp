#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tensorc/graph_allocator.hpp"
#include "tensorc/tensor.hpp"
#include "tools/python/extension/interpreter.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/torch_inputs.hpp"
#include "tools/python/extension/torch_storage.hpp"

namespace tensorc::python {

/// What an argument is to a call. The Python enum `Role` has the same values.
enum class Role : std::uint8_t { array, number, scalar, traced, blocks, nested };

/// Whether any in a tuple of callables gives a true value.
bool any_is_true(nb::handle probes);

/// A `Framework` of tensorc/_frameworks, where its methods are described, with those that every call needs looked up.
struct Framework {
  explicit Framework(nb::handle adapter);

  /// The one for an object's type. Throws if there is none. It lives as long as the process.
  static const Framework& of(nb::handle object);
  /// Null if there is none.
  static const Framework* if_any(nb::handle object);
  /// NumPy's, for a call that has no arrays.
  static const Framework& fallback();

  /// Whether it must see each call that is made now, or each that has this array.
  bool is_watching() const;
  bool must_see(nb::handle array) const { return !is_watched.is_none() && invoke(is_watched, array).ptr() == Py_True; }

  /// An array's memory by the quickest way, or nothing if it takes `export_input` or `export_output`.
  std::optional<Tensor> view_if_plain(nb::handle array, Access access) const;

  /// An array for a result on the CPU.
  nb::object array_of(Tensor result) const;

  /// Its current one on a GPU.
  Stream stream_on(Device device) const;

  /// Where an array starts that `factory` or `full` made.
  void* address_of(nb::handle array) const { return PyLong_AsVoidPtr(invoke(address, array).ptr()); }

  Role role;
  bool has_streams;
  bool knows_graphs;
  bool has_array_struct;
  nb::object name;
  const TorchInputs* torch_inputs;
  TorchResults* torch_results;
  nb::object mode_probes;
  nb::object is_tracing;
  nb::object is_watched;
  nb::object divert;
  nb::object export_input;
  nb::object export_output;
  nb::object note_writes;
  nb::object from_capsule;
  nb::object current_stream;
  nb::object factory;
  nb::object full;
  nb::object address;
  nb::object borrow;
  nb::object give_back;
  nb::object free_cache;
  nb::object before_call;
  nb::object after_call;
  nb::object finish;
};

/// The workspace that one call on a GPU has borrowed from a framework. It goes back when this is destroyed, which takes
/// the GIL. The framework then knows of all memory, as it must to capture a graph or to free its caches under pressure.
class Loans {
 public:
  explicit Loans(const Framework& framework) : framework_(framework) {}
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  /// It lives as long as this.
  std::shared_ptr<Allocator> allocator();

 private:
  template <typename Base>
  struct Lender final : Base {
    explicit Lender(Loans& owner) : loans(owner) {}
    void* allocate(std::size_t bytes, Device device, Stream stream) override {
      return loans.borrow(bytes, device, stream);
    }
    void deallocate(void* /*memory*/, std::size_t /*bytes*/, Device /*device*/, Stream /*stream*/) noexcept override {}

    Loans& loans;
  };

  void* borrow(std::size_t bytes, Device device, Stream stream);

  const Framework& framework_;
  std::vector<nb::object> receipts_;
  Lender<Allocator> outside_graphs_{*this};
  Lender<GraphAllocator> anywhere_{*this};
};

}  // namespace tensorc::python
