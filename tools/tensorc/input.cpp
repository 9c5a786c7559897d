#include "tools/tensorc/input.hpp"

#include <algorithm>

#include "tools/tensorc/files/block_file.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/loading.hpp"
#include "tools/tensorc/literal.hpp"
#include "tools/tensorc/random.hpp"
#include "tools/tensorc/scanner.hpp"

namespace tensorc::cli {
namespace {

/// An INPUT, and the type that it may have in front.
struct Prefixed {
  explicit Prefixed(const std::string& text) : body(text) {
    const std::size_t colon = text.find(':');
    if (colon == std::string::npos || file_exists(text)) return;
    dtype = dtype_named(text.substr(0, colon));
    if (dtype) body.erase(0, colon + 1);
  }

  std::optional<DType> dtype;
  std::string body;
};

Input random_input(DType dtype, std::string_view extents, const std::string& seed) {
  Scanner scanner(extents);
  const Shape shape = scanner.shape(']');
  scanner.expect_end();
  return {{dtype, shape}, [=] { return random_tensor(dtype, shape, seed); }};
}

}  // namespace

Input open_input(const std::string& text, const std::string& seed, const TableOptions& tables) {
  const auto [prefix, body] = Prefixed(text);
  if (constexpr std::string_view blocks = "blocks:"; body.starts_with(blocks) && !file_exists(body)) {
    const BlockSparse tensor = read_blocks(body.substr(blocks.size()), prefix);
    return {tensor.tensor().descriptor(), [tensor] { return tensor.tensor(); }, tensor};
  }
  if (format_named_by(split_key(body).path)) return open_stored(body, prefix, tables);
  if (is_literal(body)) return ready_input(parse_literal(body, prefix));
  const std::size_t mark = text.find_first_of(":[");
  const std::optional<DType> dtype = dtype_named(text.substr(0, mark));
  if (dtype && mark != std::string::npos && text[mark] == '[') return random_input(*dtype, text.substr(mark + 1), seed);
  if (file_exists(body)) return open_stored(body, prefix, tables);
  if (const std::string path = body.substr(0, body.rfind(':')); file_exists(path))
    refuse("'{}' takes no key: only an archive or a table does, by its ending", path);
  if (mark != std::string::npos && !dtype) {
    refuse("'{}' is not a type; these are: bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128",
           text.substr(0, mark));
  }
  refuse("'{}' is not a file, a literal such as [1, 2], or a type and shape such as f32[4,4]", body);
}

std::optional<ArchiveOfInputs> ArchiveOfInputs::open(const std::string& text) {
  const std::string path = Prefixed(text).body;
  const bool is_binding = text.find('=') != std::string::npos && !file_exists(path);
  if (is_binding || !is_archive(format_named_by(path).value_or(Format::npy))) return std::nullopt;
  ArchiveOfInputs archive;
  archive.prefix_ = text.substr(0, text.size() - path.size());
  archive.path_ = path;
  archive.keys_ = keys_to_bind(path);
  return archive;
}

std::optional<std::string> ArchiveOfInputs::input_named(const std::string& name) const {
  const bool is_dense = std::ranges::count(keys_, name) > 0;
  if (!is_dense && !holds_blocks_under(keys_, name)) return std::nullopt;
  return fmt::format("{}{}{}:{}", prefix_, is_dense ? "" : "blocks:", path_, name);
}

std::string ArchiveOfInputs::description() const { return fmt::format("'{}' holds {}", path_, some_of(keys_)); }

}  // namespace tensorc::cli
