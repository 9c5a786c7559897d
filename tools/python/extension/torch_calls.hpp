#pragma once

// The quick way for a call on PyTorch's plain tensors and Python's numbers: what one call has found out serves the next
// that is laid out alike, which only reads addresses, allocates the results and launches.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tensorc/internal.hpp"
#include "tools/python/extension/operands.hpp"
#include "tools/python/extension/variant.hpp"

namespace tensorc::python {

/// The arguments of such a call.
struct PlainArguments {
  /// Nothing if one of them is not plain, if none is a tensor, or if PyTorch must see the call.
  static std::optional<PlainArguments> read(nb::handle positional);

  nb::handle positional;
  const Framework* framework = nullptr;
  std::string key;               ///< All that a plan can depend on, which includes the values of integers.
  std::vector<void*> addresses;  ///< Null for a number.
};

/// For the first results, their axes from the outermost in memory. The function gives them in that order.
using MemoryOrders = std::vector<std::vector<int>>;

/// Those of one function. The GIL guards it.
class TorchCalls {
 public:
  class Call {
   public:
    Call(internal::PreparedCall prepared, nb::handle packer, const Operands& operands, const MemoryOrders& orders);

    /// Null if the call has not been made, and the usual way may fare better.
    nb::object make(PlainArguments& arguments) const;

   private:
    void launch(const PlainArguments& arguments, std::span<void* const> outputs) const;

    internal::PreparedCall prepared_;
    nb::object packer_;
    Device device_;
    std::vector<TorchResults::Layout> results_;
    std::vector<std::pair<std::size_t, Tensor>> numbers_;  ///< By position, as they were in the first call.
  };

  std::shared_ptr<const Call> find(const PlainArguments& arguments) const;
  /// Plans the call. Null if it cannot go this way.
  std::shared_ptr<const Call> add(const PlainArguments& arguments, const Variant& variant, Operands& operands,
                                  const MemoryOrders& orders);

 private:
  std::unordered_map<std::string, std::shared_ptr<const Call>> calls_;
};

}  // namespace tensorc::python
