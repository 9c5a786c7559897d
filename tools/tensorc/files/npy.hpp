#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/tensorc/input.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// Whether a file that starts so is one.
bool is_npy(std::string_view start);

/// Reads the header of a .npy file. NumPy saves bf16 as a two-byte void, whose type is then `void_type`.
Input open_npy(const Reader& reader, std::optional<DType> void_type);

/// Reads a .npy file that holds one short string of ASCII.
std::string read_npy_string(const Reader& reader);

/// Reads the elements of a tensor without gaps.
Tensor read_elements(const Reader& reader, const Descriptor& descriptor, bool is_big_endian = false);

/// A .npy file is these two, one after the other. The tensor is row-major, on the host.
std::string npy_header(const Tensor& tensor);
std::string_view npy_data(const Tensor& tensor);

/// Saves a row-major host tensor. The file is written whole or not at all.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace tensorc::cli
