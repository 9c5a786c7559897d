#include "tools/tensorc/input.hpp"

#include <filesystem>

#include "tools/tensorc/block_file.hpp"
#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/file_names.hpp"
#include "tools/tensorc/literal.hpp"
#include "tools/tensorc/npy.hpp"
#include "tools/tensorc/npz.hpp"
#include "tools/tensorc/random.hpp"
#include "tools/tensorc/scanner.hpp"

namespace tensorc::cli {
namespace {

constexpr std::string_view archive_suffix = ".npz";

bool exists(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

bool has_file_suffix(const std::string& text) {
  return has_ending(text, ".npy") || has_ending(text, archive_suffix) || key_colon(text);
}

Reader open_array_file(const std::string& text) {
  if (const auto colon = key_colon(text)) return open_npz_member(text.substr(0, *colon), text.substr(*colon + 1));
  return has_ending(text, archive_suffix) ? open_npz_member(text, std::nullopt) : open_file(text);
}

Input file_input(const std::string& text, std::optional<DType> dtype) {
  Input stored = open_npy(open_array_file(text), dtype);
  if (!dtype || *dtype == stored.descriptor.dtype()) return stored;
  return {{*dtype, stored.descriptor.shape()},
          [load = stored.load, wanted = *dtype] { return convert(load(), wanted); }};
}

Input literal_input(const std::string& text, std::optional<DType> dtype) {
  const Tensor tensor = parse_literal(text, dtype);
  return {tensor.descriptor(), [tensor] { return Tensor(tensor); }};
}

Input random_input(DType dtype, std::string_view extents, const std::string& seed) {
  Scanner scanner(extents);
  const Shape shape = scanner.shape(']');
  scanner.expect_end();
  return {{dtype, shape}, [=] { return random_tensor(dtype, shape, seed); }};
}

}  // namespace

Input open_input(const std::string& text, const std::string& seed) {
  const std::size_t mark = text.find_first_of(":[");
  const std::optional<DType> dtype = dtype_named(text.substr(0, mark));
  const char after_type = mark == std::string::npos ? '\0' : text[mark];
  const bool has_prefix = dtype && after_type == ':' && !exists(text);
  const std::string body = has_prefix ? text.substr(mark + 1) : text;
  const std::optional<DType> prefix = has_prefix ? dtype : std::nullopt;

  if (constexpr std::string_view blocks = "blocks:"; body.starts_with(blocks) && !exists(body)) {
    const BlockSparse tensor = read_blocks(body.substr(blocks.size()), prefix);
    return {tensor.tensor().descriptor(), [tensor] { return tensor.tensor(); }, tensor};
  }
  if (has_file_suffix(body)) return file_input(body, prefix);
  if (is_literal(body)) return literal_input(body, prefix);
  if (dtype && after_type == '[') return random_input(*dtype, text.substr(mark + 1), seed);
  if (exists(body)) return file_input(body, prefix);
  if (mark != std::string::npos && !dtype) {
    refuse("'{}' is not a type; these are: bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128",
           text.substr(0, mark));
  }
  refuse("'{}' is not a file, a literal such as [1, 2], or a type and shape such as f32[4,4]", body);
}

}  // namespace tensorc::cli
