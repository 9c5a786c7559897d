#pragma once

// What every function of the C API does on its way in and out.

#include <algorithm>
#include <cstring>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "ir/fail.hpp"
#include "runtime/c/call_views.hpp"
#include "runtime/c/errors.hpp"
#include "tensorc/block_sparse.hpp"
#include "tensorc/function.hpp"
#include "tensorc/tensorc.h"

struct tensorc_function {  // NOLINT(readability-identifier-naming)
  explicit tensorc_function(tensorc::Function wrapped) : function(std::move(wrapped)) {}

  tensorc::Function function;
  mutable tensorc::runtime::c::SpareViews views;
};

struct tensorc_blocks {  // NOLINT(readability-identifier-naming)
 public:
  explicit tensorc_blocks(tensorc::BlockSparse blocks) : blocks_(std::move(blocks)) {}

  const tensorc::Tensor& tensor() const { return blocks_; }
  /// Made at first need, since it takes time for each block.
  const tensorc_blocks_descriptor& descriptor() const;

 private:
  tensorc::BlockSparse blocks_;
  mutable std::once_flag is_described_;
  mutable tensorc_blocks_descriptor descriptor_{};
  mutable std::vector<std::int64_t> counts_;
  mutable std::vector<std::int64_t> extents_;
  mutable std::vector<std::int64_t> coordinates_;
  mutable std::vector<std::int64_t> strides_;
  mutable std::vector<void*> pointers_;
};

namespace tensorc::runtime::c {

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("`{}` is null", name);
  return *pointer;
}

template <typename T>
std::span<const T> array_of(const T* first, std::size_t count, std::string_view name) {
  if (count > 0 && first == nullptr) fail("`{}` is null, but their count is {}", name, count);
  return {first, count};
}

/// Runs `action`, and lays its faults at one "input" or "output".
template <typename Action>
void blaming(std::string_view role, std::size_t position, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}: {}", role, position, error.what()), error.kind());
  }
}

/// Sets `*handle` to what `make` returns in a unique_ptr, or to null if that fails.
template <typename Handle, typename Make>
tensorc_status create(Handle** handle, std::string_view name, const Make& make) noexcept {
  return guarded([&] {
    required(handle, name) = nullptr;
    *handle = make().release();
  });
}

template <typename Struct>
std::size_t checked_size(const Struct& given) {
  constexpr std::size_t greatest_growth = 4096;
  if (given.size == 0 || given.size % alignof(Struct) != 0 || given.size > sizeof given + greatest_growth) {
    fail("`size` is {}: set it to the sizeof its struct", given.size);
  }
  return given.size;
}

/// Reads a struct that starts with its size, from a caller built with an older or a newer header.
template <typename Struct>
Struct read_sized(const Struct* given) {
  Struct known_part{};
  if (given == nullptr) return known_part;
  const std::span bytes(reinterpret_cast<const char*>(given), checked_size(*given));
  const std::size_t known = std::min(bytes.size(), sizeof known_part);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    fail("the struct sets a member that this version of tensorc lacks");
  }
  std::memcpy(&known_part, given, known);
  return known_part;
}

/// Fills such a struct, as far as both sides know it.
template <typename Struct>
void write_sized(Struct& given, Struct whole) {
  whole.size = checked_size(given);
  std::memcpy(&given, &whole, std::min(whole.size, sizeof whole));
}

Options options_of(std::uint32_t flags);

DLDataType to_dlpack(DType dtype);
DLDevice to_dlpack(Device device);
/// It points into `layout`.
DLTensor to_dlpack(const Descriptor& layout, void* data, DLDevice device);
DLTensor to_dlpack(const Tensor& tensor);

DType dtype_of(DLDataType type);
Device device_of(DLDevice device);
Tensor view_of(const DLTensor& tensor);

/// `role` is "input" or "output", for messages.
std::vector<Descriptor> descriptors_of(const DLTensor* tensors, std::size_t count, std::string_view role);
/// The same, with the alignment of each one's address.
std::vector<Descriptor> aligned_descriptors_of(const DLTensor* tensors, std::size_t count, std::string_view role);
std::vector<Tensor> views_of(const tensorc_operand* operands, std::size_t count, std::string_view role);

}  // namespace tensorc::runtime::c
