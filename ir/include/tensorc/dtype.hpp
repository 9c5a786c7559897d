#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorc/visibility.h"

namespace tensorc {

/// The type of a tensor's elements. `boolean` takes one byte, and is spelled "bool" in programs.
enum class DType : std::uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128 };

/// The bytes that one element takes.
TENSORC_API int size_of(DType dtype);

/// The type's spelling in programs, such as "f32".
TENSORC_API std::string_view name_of(DType dtype);

/// The type with that spelling, if there is one.
TENSORC_API std::optional<DType> dtype_named(std::string_view name);

}  // namespace tensorc
