#pragma once

#include <cstddef>

#include <fmt/format.h>

namespace tensorc::runtime {

/// A vector of plain values that uses the heap only past `inline_size` of them.
template <typename T, std::size_t inline_size>
using SmallVector = fmt::basic_memory_buffer<T, inline_size>;

/// The addresses of one call's tensors, or of one launch's arguments.
using Pointers = SmallVector<void*, 64>;

}  // namespace tensorc::runtime
