#include "tools/tensorc/files/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <string>

#include <iconv.h>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

using namespace std::string_view_literals;

Tensor buffer_of(std::size_t bytes) { return Tensor::empty({DType::u8, {static_cast<std::int64_t>(bytes)}}); }

/// Null if the text has no byte-order mark of one.
const char* wide_encoding_of(std::string_view text) {
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ? "UTF-16" : nullptr;
}

/// Returns the part of `room` that is filled.
std::span<char> decode(const char* encoding, std::span<char> wide, std::span<char> room) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail_with_errno(fmt::format("decode {}", encoding), errno);
  const std::unique_ptr<void, decltype(&iconv_close)> converter(opened, iconv_close);
  char* from = wide.data();
  char* to = room.data();
  std::size_t unread = wide.size();
  std::size_t unfilled = room.size();
  iconv(converter.get(), &from, &unread, &to, &unfilled);
  if (unread > 0) refuse("it starts as {} text, but byte {} is not that", encoding, wide.size() - unread);
  return room.first(room.size() - unfilled);
}

/// Excel for the Mac ends lines with a carriage return alone.
void end_lines_with_newlines(std::span<char> bytes) {
  const std::string_view text(bytes.data(), bytes.size());
  for (std::size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r', at + 1)) {
    if (!text.substr(at).starts_with("\r\n")) bytes[at] = '\n';
  }
}

struct Share {
  Lines lines;
  std::size_t line_ends = 0;
  std::size_t first_record = 0;  ///< Where it may start to write.
  std::size_t records = 0;
};

std::vector<Share> shares_of(std::string_view text, bool is_one) {
  constexpr std::size_t worth_a_core = 1 << 16;
  const std::size_t most = is_one ? 1 : internal::cpu_threads();
  std::vector<Share> shares;
  for (std::size_t left = std::clamp<std::size_t>(text.size() / worth_a_core, 1, most); left > 0; --left) {
    const std::size_t end = text.find('\n', text.size() / left);
    shares.push_back({{text.substr(0, end == std::string_view::npos ? end : end + 1)}});
    text.remove_prefix(shares.back().lines.text.size());
  }
  return shares;
}

std::size_t count_line_ends(std::string_view text) {
  // Sums of one byte fill the widest vectors.
  constexpr std::size_t block = 240;
  std::size_t count = 0;
  for (; text.size() >= block; text.remove_prefix(block)) {
    std::uint8_t in_block = 0;
    for (std::size_t n = 0; n < block; ++n) in_block += text[n] == '\n' ? 1 : 0;
    count += in_block;
  }
  return count + std::ranges::count(text, '\n');
}

}  // namespace

TextFile::TextFile(const Reader& reader) {
  const std::string piped = reader.size ? "" : read_all(reader);
  const std::size_t size = reader.size.value_or(piped.size());
  bytes_ = buffer_of(size);
  std::span text(static_cast<char*>(bytes_.data()), size);
  std::ranges::copy(piped, text.begin());
  if (reader.size) text = text.first(reader.read(text.data(), size));

  if (is_binary({text.data(), text.size()}))
    refuse("it has zero bytes, and so is not text, unless it is UTF-16 with no byte-order mark: save it as UTF-8");
  if (const char* encoding = wide_encoding_of({text.data(), text.size()})) {
    const Tensor decoded = buffer_of(2 * size);
    text = decode(encoding, text, {static_cast<char*>(decoded.data()), 2 * size});
    bytes_ = decoded;
  }
  end_lines_with_newlines(text);
  text_ = {text.data(), text.size()};
  while (text_.starts_with(utf8_mark)) text_.remove_prefix(utf8_mark.size());
  if (text_.ends_with('\x1A')) text_.remove_suffix(1);  // The end of a file, to DOS's `copy`.
}

bool is_binary(std::string_view start) {
  return !wide_encoding_of(start) && start.substr(0, 512).find('\0') != std::string_view::npos;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  std::string shown(text.substr(0, longest));
  std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  return fmt::format("'{}{}'", shown, text.size() > longest ? "..." : "");
}

std::vector<Tensor> read_records(Lines lines, const RecordFormat& format) {
  std::vector<Share> shares = shares_of(lines.text, format.spans_lines);
  for_each_on_all_cores(shares, [](Share& share) { share.line_ends = count_line_ends(share.lines.text); });
  std::size_t room = 0;
  for (Share& share : shares) {
    share.lines.first = std::exchange(lines.first, lines.first + share.line_ends);
    share.first_record = room;
    const std::size_t unended = share.lines.text.ends_with('\n') ? 0 : 1;
    room += std::min(share.line_ends + unended, share.lines.text.size() / format.least_bytes + 1);
  }

  std::vector<Tensor> matrices;
  for (const Descriptor& row : format.rows)
    matrices.push_back(Tensor::empty({row.dtype(), {static_cast<std::int64_t>(room), row.size()}}));
  const auto place_of = [&](std::size_t matrix, std::size_t record) {
    return static_cast<std::byte*>(matrices[matrix].data()) + record * bytes_of(format.rows[matrix]);
  };
  for_each_on_all_cores(shares, [&](Share& share) {
    std::vector<std::byte*> places(matrices.size());
    for (std::size_t n = 0; n < places.size(); ++n) places[n] = place_of(n, share.first_record);
    share.records = format.read(share.lines, places);
  });
  // Lines without a record have left gaps.
  for (std::size_t n = 0; n < matrices.size(); ++n) {
    std::size_t records = 0;
    for (const Share& share : shares) {
      if (records != share.first_record)
        std::memmove(place_of(n, records), place_of(n, share.first_record), share.records * bytes_of(format.rows[n]));
      records += share.records;
    }
    const std::int64_t width = format.rows[n].size();
    matrices[n] = matrices[n].strided({static_cast<std::int64_t>(records), width}, {width, 1});
  }
  return matrices;
}

}  // namespace tensorc::cli
