#include "tools/tensorc/files/loading.hpp"

#include <algorithm>
#include <memory>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/matrix_market.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/npz.hpp"
#include "tools/tensorc/files/safetensors.hpp"
#include "tools/tensorc/files/scipy_sparse.hpp"
#include "tools/tensorc/files/table.hpp"
#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {
namespace {

/// The first bytes, which the reader then gives again. A pipe cannot be opened twice.
std::string peek(Reader& reader) {
  std::string start(512, '\0');
  start.resize(reader.read(start.data(), start.size()));
  reader.read = [unread = std::make_shared<std::string>(start), read = reader.read](void* buffer, std::size_t bytes) {
    const std::size_t count = unread->copy(static_cast<char*>(buffer), bytes);
    unread->erase(0, count);
    return count + read(static_cast<char*>(buffer) + count, bytes - count);
  };
  return start;
}

Format format_by_content(Reader& reader) {
  const std::string start = peek(reader);
  if (is_npy(start)) return Format::npy;
  if (start.starts_with("\x1F\x8B")) refuse("'{}' is compressed: unpack it with gunzip", reader.name);
  if (start.starts_with("PK\3\4")) {
    refuse("'{}' is a zip archive: if it is a spreadsheet, save it as CSV; if it is NumPy's, end its name in .npz",
           reader.name);
  }
  if (is_binary(start)) {
    refuse("'{}' is neither text nor a .npy file, and its name does not end in .npz or .safetensors", reader.name);
  }
  return is_matrix_market(start) ? Format::matrix_market : Format::table;
}

Input open_as_stored(const FileName& name, std::optional<DType> dtype, const TableOptions& options) {
  const auto& [path, key] = name;
  const std::optional<Format> named = format_named_by(path);
  if (named == Format::safetensors) return open_safetensors(path, key);
  if (named == Format::npz) {
    if (!key && is_scipy_sparse(npz_keys(path))) return open_scipy_sparse(path);
    return open_npy(open_npz_member(path, key), dtype);
  }
  Reader reader = open_file(path);
  const Format format = named ? *named : format_by_content(reader);
  if (format == Format::npy) return open_npy(reader, dtype);
  if (format == Format::matrix_market) return in_file(path, [&] { return open_matrix_market(reader, dtype); });
  return ready_input(in_file(path, [&] { return read_table(reader, name.key, dtype, options); }));
}

}  // namespace

Input open_stored(const std::string& text, std::optional<DType> dtype, const TableOptions& options) {
  Input stored = open_as_stored(split_key(text), dtype, options);
  if (!dtype || *dtype == stored.descriptor.dtype()) return stored;
  Input converted{{*dtype, stored.descriptor.shape()},
                  [load = stored.load, wanted = *dtype] { return convert(load(), wanted); }};
  if (stored.load_compressed) {
    converted.load_compressed = [load = stored.load_compressed, wanted = *dtype] {
      std::array<Tensor, 3> parts = load();
      parts[0] = convert(parts[0], wanted);
      return parts;
    };
  }
  return converted;
}

std::vector<std::string> keys_to_bind(const std::string& path) {
  if (format_named_by(path) == Format::safetensors) return safetensors_keys(path);
  std::vector<std::string> keys = npz_keys(path);
  if (is_scipy_sparse(keys)) refuse("'{0}' is one sparse matrix: give it a name, as in A={0}", path);
  return keys;
}

}  // namespace tensorc::cli
