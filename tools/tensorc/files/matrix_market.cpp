#include "tools/tensorc/files/matrix_market.hpp"

#include <algorithm>
#include <charconv>
#include <complex>
#include <string>
#include <tuple>

#include <fmt/format.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/sparse_entries.hpp"
#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {
namespace {

/// Empty at the line's end.
std::string_view take_word(std::string_view& line) {
  skip_blanks(line);
  const std::string_view word(line.begin(), std::ranges::find_if(line, is_blank));
  line.remove_prefix(word.size());
  return word;
}

bool has_data(std::string_view line) {
  skip_blanks(line);
  return !line.empty() && !line.starts_with('%');
}

bool is_between_words(std::string_view rest) { return rest.empty() || is_blank(rest.front()); }

[[noreturn]] void refuse_count(std::string_view line, std::int64_t least, std::int64_t most) {
  if (line.empty()) refuse("a number is missing");
  refuse("{} is not a whole number from {} to {}", excerpt(take_word(line)), least, most);
}

std::int64_t take_count(std::string_view& line, std::int64_t least, std::int64_t most) {
  skip_blanks(line);
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), count);
  const std::string_view rest = line.substr(end - line.data());
  if (error != std::errc() || !is_between_words(rest) || count < least || count > most) refuse_count(line, least, most);
  line = rest;
  return count;
}

void take_value(std::string_view& line, const CellReader& reader, std::byte* place) {
  skip_blanks(line);
  if (std::string_view rest = line; reader.take_plain(rest, '.', place) && is_between_words(rest)) {
    line = rest;
    return;
  }
  const std::string_view word = take_word(line);
  if (word.empty()) refuse("a number is missing");
  if (word.find(',') != std::string_view::npos) refuse("{} has a comma; decimals follow a point", excerpt(word));
  reader.read(word, '.', place);
}

void expect_line_end(std::string_view line) {
  if (has_data(line)) refuse("{} is more than the first line allows", excerpt(take_word(line)));
}

/// All that comes before the entries.
struct Banner {
  explicit Banner(Lines lines) : body(lines) {
    const std::string first = lowercase(body.take());
    std::string_view rest = first;
    if (const std::string_view word = take_word(rest); !is_matrix_market(word) || !word.ends_with("market"))
      refuse("it does not start with the word %%MatrixMarket");
    const auto choice = [&](std::initializer_list<std::string_view> known) {
      const std::string_view word = take_word(rest);
      if (std::ranges::count(known, word) == 0)
        refuse("line 1: {} is none of {}", excerpt(word), fmt::join(known, ", "));
      return std::string(word);
    };
    shape.resize(choice({"matrix", "vector"}) == "matrix" ? 2 : 1);
    is_listed = choice({"coordinate", "array"}) == "coordinate";
    field = choice({"real", "double", "complex", "integer", "unsigned-integer", "pattern"});
    symmetry = choice({"general", "symmetric", "skew-symmetric", "hermitian"});
    if (field == "pattern" && !is_listed) refuse("line 1: an array cannot be a pattern");

    std::string_view sizes;
    while (!has_data(sizes)) {
      if (body.text.empty()) refuse("it ends before its line of sizes");
      sizes = body.take();
    }
    in_context(fmt::format("line {}, of sizes", body.first - 1), [&] { read_sizes(sizes); });
  }

  void read_sizes(std::string_view line) {
    constexpr std::int64_t most = std::int64_t{1} << 62;
    for (std::int64_t& extent : shape) extent = take_count(line, 0, most);
    if (symmetry != "general" && (shape.size() != 2 || shape[0] != shape[1])) refuse("a {} matrix is square", symmetry);
    entries = Descriptor(DType::u8, shape).size();
    if (symmetry != "general") entries = (entries - shape[0]) / 2 + (symmetry == "skew-symmetric" ? 0 : shape[0]);
    if (is_listed) entries = take_count(line, 0, most);
    expect_line_end(line);
  }

  /// SciPy's, or single precision if that is wanted.
  DType dtype_for(std::optional<DType> wanted) const {
    if (field == "complex") return wanted == DType::c64 ? DType::c64 : DType::c128;
    if (field.ends_with("integer")) return field == "integer" ? DType::i64 : DType::u64;
    return wanted == DType::f32 ? DType::f32 : DType::f64;
  }

  Lines body;
  Shape shape;
  bool is_listed;  ///< Whether entries have coordinates. If not, they go down the columns.
  std::string field;
  std::string symmetry;
  std::int64_t entries = 0;
};

/// The values, and then the coordinates on each axis, if the file has those.
std::vector<Tensor> read_entry_lines(const Banner& banner, DType dtype) {
  const std::size_t axes = banner.is_listed ? banner.shape.size() : 0;
  const bool is_pattern = banner.field == "pattern";
  const std::size_t parts = banner.field == "complex" ? 2 : 1;
  const CellReader reader(parts == 1 ? dtype : dtype == DType::c64 ? DType::f32 : DType::f64);
  const std::size_t part_bytes = size_of(reader.dtype);
  const auto read = [&](Lines lines, std::span<std::byte* const> places) {
    std::size_t count = 0;
    try {
      while (!lines.text.empty()) {
        std::string_view line = lines.take();
        if (!has_data(line)) continue;
        for (std::size_t axis = 0; axis < axes; ++axis)
          reinterpret_cast<std::int64_t*>(places[axis + 1])[count] = take_count(line, 1, banner.shape[axis]) - 1;
        std::string_view one = "1";
        for (std::size_t part = 0; part < parts; ++part)
          take_value(is_pattern ? one : line, reader, places[0] + (count * parts + part) * part_bytes);
        expect_line_end(line);
        ++count;
      }
    } catch (const Error& error) {
      refuse("line {}: {}", lines.first - 1, error.what());
    }
    return count;
  };
  RecordFormat format{.rows = {{dtype, {}}}, .least_bytes = 2, .spans_lines = false, .read = read};
  format.rows.resize(1 + axes, {DType::i64, {}});
  std::vector<Tensor> arrays = read_records(banner.body, format);
  if (arrays[0].size() != banner.entries)
    refuse("its sizes promise {} entries, but it has {}", banner.entries, arrays[0].size());
  return arrays;
}

/// Those of a lower triangle, down its columns.
std::vector<Tensor> coordinates_of_triangle(const Banner& banner) {
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  for (std::int64_t j = 0; j < banner.shape[0]; ++j) {
    for (std::int64_t i = j + (banner.symmetry == "skew-symmetric" ? 1 : 0); i < banner.shape[0]; ++i)
      rows.push_back(i);
    columns.resize(rows.size(), j);
  }
  return {Tensor::from_values(rows, {banner.entries}), Tensor::from_values(columns, {banner.entries})};
}

template <class Element>
Element mirror_image(Element value, bool negates, bool conjugates) {
  if constexpr (std::is_integral_v<Element>) {
    return negates ? static_cast<Element>(0 - static_cast<std::uint64_t>(value)) : value;
  } else if constexpr (std::is_floating_point_v<Element>) {
    return negates ? -value : value;
  } else {
    return negates ? -value : conjugates ? std::conj(value) : value;
  }
}

/// With the images of the entries that are off the diagonal.
SparseEntries mirrored(const SparseEntries& half, const std::string& symmetry) {
  const std::span<std::int64_t> rows = elements_of<std::int64_t>(half.coordinates[0]);
  const std::span<std::int64_t> columns = elements_of<std::int64_t>(half.coordinates[1]);
  std::int64_t count = 0;
  for (std::size_t n = 0; n < rows.size(); ++n) count += rows[n] == columns[n] ? 1 : 2;
  const auto vector_of = [&](DType dtype) { return Tensor::empty({dtype, {count}}); };
  SparseEntries whole{half.shape, {vector_of(DType::i64), vector_of(DType::i64)}, vector_of(half.values.dtype())};
  const bool negates = symmetry == "skew-symmetric";
  const bool conjugates = symmetry == "hermitian";
  with_element_type(half.values.dtype(), [&]<class Element>(Element) {
    const std::span<Element> values = elements_of<Element>(half.values);
    std::int64_t* row = elements_of<std::int64_t>(whole.coordinates[0]).data();
    std::int64_t* column = elements_of<std::int64_t>(whole.coordinates[1]).data();
    Element* value = elements_of<Element>(whole.values).data();
    const auto add = [&](std::int64_t i, std::int64_t j, Element x) {
      std::tie(*row++, *column++, *value++) = std::tuple(i, j, x);
    };
    for (std::size_t n = 0; n < values.size(); ++n) {
      add(rows[n], columns[n], values[n]);
      if (rows[n] != columns[n]) add(columns[n], rows[n], mirror_image(values[n], negates, conjugates));
    }
  });
  return whole;
}

SparseEntries read_market_entries(const Banner& banner, DType dtype) {
  const std::vector<Tensor> arrays = read_entry_lines(banner, dtype);
  SparseEntries entries{banner.shape, {arrays.begin() + 1, arrays.end()}, arrays[0]};
  if (!banner.is_listed) entries.coordinates = coordinates_of_triangle(banner);
  return banner.symmetry == "general" ? entries : mirrored(entries, banner.symmetry);
}

}  // namespace

bool is_matrix_market(std::string_view start) {
  if (start.starts_with(utf8_mark)) start.remove_prefix(utf8_mark.size());
  // Some collections have files with one percent sign.
  const std::string word = lowercase(start.substr(0, 14));
  return word == "%%matrixmarket" || word.starts_with("%matrixmarket");
}

Input open_matrix_market(const Reader& reader, std::optional<DType> dtype) {
  const TextFile file(reader);
  const Banner banner(file.lines());
  const DType stored = banner.dtype_for(dtype);
  if (banner.is_listed || banner.symmetry != "general") {
    Input input = sparse_input(reader.name, {stored, banner.shape},
                               [file, banner, stored] { return read_market_entries(banner, stored); });
    if (!banner.is_listed) input.load_compressed = nullptr;
    return input;
  }
  const Descriptor descriptor = column_major(stored, banner.shape);
  return {descriptor, [file, banner, descriptor, path = reader.name] {
            const Tensor values = in_file(path, [&] { return read_entry_lines(banner, descriptor.dtype())[0]; });
            return values.strided(descriptor.shape(), descriptor.strides());
          }};
}

}  // namespace tensorc::cli
