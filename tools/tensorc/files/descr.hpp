#pragma once

// NumPy's spellings of types, as in the `descr` of a .npy file.

#include <optional>
#include <string>
#include <string_view>

#include "tensorc/dtype.hpp"

namespace tensorc::cli {

/// The spelling that NumPy saves, without the byte order.
std::string code_of(DType dtype);

/// Takes what `numpy.dtype` does on 64-bit Linux, such as "<f4", "f" or "float32". NumPy saves bf16 as a two-byte void,
/// whose type is then `void_type`.
DType dtype_of_descr(std::string_view descr, std::optional<DType> void_type);

}  // namespace tensorc::cli
