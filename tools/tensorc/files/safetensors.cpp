#include "tools/tensorc/files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <functional>

#include <nlohmann/json.hpp>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/output.hpp"
#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {
namespace {

using LengthBytes = std::array<char, sizeof(std::uint64_t)>;

/// The format names a type as tensorc does, in capitals.
std::string in_capitals(DType dtype) {
  std::string name(name_of(dtype));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

struct Contents {
  explicit Contents(const std::string& path) {
    const Reader reader = open_file(path);
    in_file(path, [&] { read(reader); });
  }

  void read(const Reader& reader) {
    constexpr std::uint64_t longest = 100'000'000;  // The format's own limit.
    if (!reader.size) refuse("a .safetensors file cannot come through a pipe");
    LengthBytes bytes{};
    if (reader.read(bytes.data(), bytes.size()) != bytes.size()) refuse("it is too short for a .safetensors file");
    const auto length = std::bit_cast<std::uint64_t>(bytes);
    if (length > longest) refuse("it is not a .safetensors file, but may be a pointer of Git LFS, or a pickle");
    data_start = bytes.size() + length;
    if (data_start > *reader.size) refuse("it ends within its header");
    data_bytes = *reader.size - data_start;
    std::string text(length, '\0');
    reader.read(text.data(), length);
    tensors = nlohmann::json::parse(text, nullptr, false);
    if (!tensors.is_object()) refuse("its header is not a JSON object");
    tensors.erase(safetensors_metadata);
  }

  std::vector<std::string> keys() const {
    std::vector<std::string> found;
    for (const auto& item : tensors.items()) found.push_back(item.key());
    return found;
  }

  nlohmann::json tensors;
  std::uint64_t data_start = 0;
  std::uint64_t data_bytes = 0;
};

std::vector<std::int64_t> naturals_in(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  const auto is_natural = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
  };
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_natural))
    refuse("its '{}' must be a list of whole numbers", key);
  return list->get<std::vector<std::int64_t>>();
}

Descriptor descriptor_in(const nlohmann::json& entry) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) refuse("it has no 'dtype'");
  const std::optional<DType> dtype = dtype_named(lowercase(type->get<std::string>()));
  if (!dtype) refuse("it holds {}, a type that tensorc lacks", excerpt(type->get<std::string>()));
  return {*dtype, naturals_in(entry, "shape")};
}

}  // namespace

std::vector<std::string> safetensors_keys(const std::string& path) { return Contents(path).keys(); }

Input open_safetensors(const std::string& path, const std::optional<std::string>& key) {
  const Contents contents(path);
  const std::string wanted = key ? *key : only_key(path, contents.keys());
  if (!contents.tensors.contains(wanted)) refuse_key(path, wanted, contents.keys());
  const nlohmann::json& entry = contents.tensors[wanted];
  return in_file(fmt::format("{}:{}", path, wanted), [&] {
    const Descriptor descriptor = descriptor_in(entry);
    const std::vector<std::int64_t> offsets = naturals_in(entry, "data_offsets");
    if (offsets.size() != 2 || std::cmp_not_equal(offsets[1] - offsets[0], bytes_of(descriptor)))
      refuse("its 'data_offsets' must span the {} bytes of its shape", bytes_of(descriptor));
    if (std::cmp_greater(offsets[1], contents.data_bytes))
      refuse("the file is cut short by {} bytes or more", offsets[1] - contents.data_bytes);
    const Reader reader = open_file(path, contents.data_start + offsets[0]);
    return Input{descriptor, [reader, descriptor] { return read_elements(reader, descriptor); }};
  });
}

void write_safetensors(const std::string& path, std::vector<NamedArray> arrays) {
  // The format allows no gaps, so the widest elements go first, where they are aligned.
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const NamedArray& array) { return size_of(array.tensor.dtype()); });
  nlohmann::json tensors = nlohmann::json::object();
  std::size_t offset = 0;
  for (const auto& [key, tensor] : arrays) {
    const std::size_t begin = std::exchange(offset, offset + bytes_of(tensor.descriptor()));
    tensors[key] = {
        {"dtype", in_capitals(tensor.dtype())}, {"shape", tensor.shape()}, {"data_offsets", {begin, offset}}};
  }
  std::string header = tensors.dump();
  header.append((8 - header.size() % 8) % 8, ' ');
  const auto length = std::bit_cast<LengthBytes>(std::uint64_t{header.size()});

  Output output(path);
  output.write({length.data(), length.size()});
  output.write(header);
  for (const NamedArray& array : arrays) output.write(npy_data(array.tensor));
  output.publish();
}

}  // namespace tensorc::cli
