#include "tools/tensorc/files/npy.hpp"

#include <algorithm>
#include <bit>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/descr.hpp"
#include "tools/tensorc/files/output.hpp"
#include "tools/tensorc/scanner.hpp"

namespace tensorc::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;

struct Header {
  std::string descr;
  Shape shape;
  bool is_fortran;
  std::size_t bytes;  ///< All that comes before the elements.
};

Header parse_header(std::string_view text, std::size_t bytes) {
  std::string_view type;
  std::string_view is_fortran;
  std::optional<Shape> shape;
  Scanner scanner(text);
  scanner.expect('{');
  scanner.list('}', [&] {
    const std::string_view key = scanner.quoted();
    scanner.expect(':');
    if (key == "descr") {
      if (scanner.accept('[') || scanner.accept('(')) refuse("it holds records, not numbers");
      type = scanner.quoted();
    } else if (key == "fortran_order") {
      is_fortran = scanner.word();
    } else if (key == "shape") {
      scanner.expect('(');
      shape = scanner.shape(')');
    } else {
      refuse("its header has the unknown key '{}'", key);
    }
  });
  scanner.expect_end();
  if (type.empty() || !shape || (is_fortran != "True" && is_fortran != "False")) {
    refuse("its header must give 'descr', 'fortran_order' and 'shape'");
  }
  return {std::string(type), *shape, is_fortran == "True", bytes};
}

Header read_header(const Reader& reader) {
  const auto read = [&](void* buffer, std::size_t bytes) {
    if (reader.read(buffer, bytes) != bytes) refuse("it ends within its header");
  };
  std::string start(magic.size() + 2, '\0');
  if (reader.read(start.data(), start.size()) != start.size() || !start.starts_with(magic)) {
    refuse("it is not a .npy file");
  }
  const int version = static_cast<unsigned char>(start[magic.size()]);
  if (version < 1 || version > 3) refuse("it has version {} of the format; 1 to 3 are known", version);

  std::uint32_t length = 0;
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  read(&length, length_bytes);
  if (length > longest_header) refuse("its header claims to be {} bytes long", length);
  std::string text(length, '\0');
  read(text.data(), length);
  return parse_header(text, start.size() + length_bytes + length);
}

[[noreturn]] void refuse_short(const Reader& reader, std::size_t needed, std::size_t found) {
  refuse("'{}' is cut short: its shape needs {} bytes, and it has {}", reader.name, needed, found);
}

}  // namespace

bool is_npy(std::string_view start) { return start.starts_with(magic); }

Tensor read_elements(const Reader& reader, const Descriptor& descriptor, bool is_big_endian) {
  Tensor tensor = Tensor::empty(descriptor);
  const std::size_t bytes = bytes_of(descriptor);
  if (bytes == 0) return tensor;
  const std::span data(static_cast<std::uint8_t*>(tensor.data()), bytes);
  if (const std::size_t found = reader.read(data.data(), bytes); found != bytes) refuse_short(reader, bytes, found);

  if (is_big_endian) {
    const std::size_t part = size_of(tensor.dtype()) / (family_of(tensor.dtype()) == Family::complex ? 2 : 1);
    for (std::size_t at = 0; at < bytes; at += part) std::ranges::reverse(data.subspan(at, part));
  }
  if (tensor.dtype() == DType::boolean) {
    for (std::uint8_t& byte : data) byte = byte != 0 ? 1 : 0;  // NumPy takes any byte but 0 as true.
  }
  return tensor;
}

Input open_npy(const Reader& reader, std::optional<DType> void_type) {
  const Header header = in_file(reader.name, [&] { return read_header(reader); });
  const Descriptor descriptor = in_file(reader.name, [&] {
    const DType dtype = dtype_of_descr(header.descr, void_type);
    return header.is_fortran ? column_major(dtype, header.shape) : Descriptor(dtype, header.shape);
  });
  const std::size_t needed = bytes_of(descriptor);
  if (reader.size && *reader.size < header.bytes + needed) refuse_short(reader, needed, *reader.size - header.bytes);
  return {descriptor,
          [=, is_big_endian = header.descr[0] == '>'] { return read_elements(reader, descriptor, is_big_endian); }};
}

std::string read_npy_string(const Reader& reader) {
  return in_file(reader.name, [&] {
    if (read_header(reader).descr.find_first_of("SU") > 1) refuse("it does not hold a string");
    std::string text(256, '\0');
    text.resize(reader.read(text.data(), text.size()));
    std::erase(text, '\0');  // Padding, and all but one byte of a character in UTF-32.
    return text;
  });
}

std::string npy_header(const Tensor& tensor) {
  std::string extents;
  for (const std::int64_t extent : tensor.shape()) extents += fmt::format("{}, ", extent);
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code_of(tensor.dtype()), extents);

  // Version 1.0, padded so that the elements are aligned.
  constexpr std::size_t alignment = 64;
  text.append(alignment - 1 - (magic.size() + 4 + text.size()) % alignment, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return std::string(magic) + version_and_length + text;
}

std::string_view npy_data(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), bytes_of(tensor.descriptor())};
}

void write_npy(const std::string& path, const Tensor& tensor) {
  Output output(path);
  output.write(npy_header(tensor));
  output.write(npy_data(tensor));
  output.publish();
}

}  // namespace tensorc::cli
