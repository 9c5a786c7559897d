#include "tools/tensorc/files/npz.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <set>
#include <vector>

#include <fmt/format.h>
#include <zip.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/output.hpp"

namespace tensorc::cli {
namespace {

constexpr std::string_view suffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

[[noreturn]] void fail_with(std::string_view action, zip_error_t* error) {
  if (zip_error_system_type(error) == ZIP_ET_SYS && zip_error_code_system(error) != 0) {
    fail_with_errno(action, zip_error_code_system(error));
  }
  refuse("cannot {}: {}", action, zip_error_strerror(error));
}

Archive open_archive(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  fail_with(fmt::format("read '{}'", path), &error);
}

std::vector<std::string> names_of(zip_t* archive) {
  std::vector<std::string> names(zip_get_num_entries(archive, 0));
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const char* name = zip_get_name(archive, i, 0)) names[i] = name;
  }
  return names;
}

/// Each only once, though appending to an archive can repeat a name.
std::vector<std::string> keys_of(const std::vector<std::string>& names) {
  std::vector<std::string> keys;
  std::set<std::string> seen;
  for (std::string key : names) {
    if (key.ends_with(suffix)) key.resize(key.size() - suffix.size());
    if (seen.insert(key).second) keys.push_back(key);
  }
  return keys;
}

/// As NumPy chooses: the last member of just that name, or else the last with ".npy" added.
std::optional<std::size_t> member_for(const std::string& key, const std::vector<std::string>& names) {
  for (const std::string& name : {key, key + std::string(suffix)}) {
    if (const auto found = std::find(names.rbegin(), names.rend(), name); found != names.rend())
      return names.rend() - found - 1;
  }
  return std::nullopt;
}

/// One open file of an archive.
class Member {
 public:
  Member(Archive archive, std::size_t index, std::string action)
      : archive_(std::move(archive)),
        file_(zip_fopen_index(archive_.get(), index, 0), zip_fclose),
        action_(std::move(action)) {
    zip_stat_t status;
    if (!file_ || zip_stat_index(archive_.get(), index, 0, &status) != 0) {
      fail_with(action_, zip_get_error(archive_.get()));
    }
    unread_ = status.size;
  }

  std::uint64_t unread() const { return unread_; }

  std::size_t read(void* buffer, std::size_t bytes) {
    constexpr std::size_t most_at_once = 1 << 30;  // zlib counts in 32 bits.
    std::size_t count = 0;
    while (count < bytes) {
      const std::size_t more = read_some(static_cast<char*>(buffer) + count, std::min(bytes - count, most_at_once));
      if (more == 0) break;
      count += more;
    }
    unread_ -= std::min<std::uint64_t>(count, unread_);
    // libzip compares the checksum only when a read finds the end.
    if (char beyond = 0; unread_ == 0) read_some(&beyond, 1);
    return count;
  }

 private:
  std::size_t read_some(char* buffer, std::size_t bytes) {
    const zip_int64_t count = zip_fread(file_.get(), buffer, bytes);
    if (count < 0) fail_with(action_, zip_file_get_error(file_.get()));
    return count;
  }

  Archive archive_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::string action_;
  std::uint64_t unread_ = 0;
};

/// An empty file that allows seeking, as the place where libzip writes an archive. It must outlive the archive.
class Sink {
 public:
  /// It is the output itself, unless there is a `spool`.
  Sink(Output& output, std::FILE* spool) : output_(output), file_(spool ? spool : output.stream()) {}

  Archive open() {
    zip_source_t* source = zip_source_function_create(obey, this, nullptr);
    Archive archive(source ? zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
    if (archive) return archive;
    zip_source_free(source);
    throw std::bad_alloc();
  }

 private:
  static zip_int64_t obey(void* self, void* data, zip_uint64_t bytes, zip_source_cmd_t command) {
    Sink& sink = *static_cast<Sink*>(self);
    const zip_int64_t result = sink.perform(data, bytes, command);
    if (result < 0) zip_error_set(&sink.error_, ZIP_ER_WRITE, errno);
    return result;
  }

  zip_int64_t perform(void* data, zip_uint64_t bytes, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, bytes);
      case ZIP_SOURCE_WRITE:
        return write({static_cast<const char*>(data), bytes}) ? static_cast<zip_int64_t>(bytes) : -1;
      case ZIP_SOURCE_TELL_WRITE: return ftello(file_);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto& seek = *static_cast<const zip_source_args_seek_t*>(data);
        return fseeko(file_, seek.offset, seek.whence);
      }
      case ZIP_SOURCE_COMMIT_WRITE: return std::fflush(file_);
      default: return 0;  // There is nothing to read, and the file's owner opens and removes it.
    }
  }

  bool write(std::string_view bytes) {
    if (file_ == output_.stream()) return output_.try_write(bytes);
    return std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

  Output& output_;
  std::FILE* file_;
  zip_error_t error_{};
};

/// Writes all of `file` to `output`.
void pour(std::FILE* file, Output& output) {
  std::rewind(file);
  std::array<char, 1 << 16> buffer{};
  while (const std::size_t count = std::fread(buffer.data(), 1, buffer.size(), file))
    output.write({buffer.data(), count});
  if (std::ferror(file)) output.fail(errno);
}

zip_buffer_fragment_t fragment_of(std::string_view bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

/// The bytes are read only when the archive is closed.
bool add_member(zip_t* archive, const std::string& name, std::string_view header, std::string_view data) {
  const std::array fragments = {fragment_of(header), fragment_of(data)};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), data.empty() ? 1 : 2, 0);
  if (!source) return false;
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, 0);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

Reader open_npz_member(const std::string& path, const std::optional<std::string>& key) {
  Archive archive = open_archive(path);
  const std::vector<std::string> names = names_of(archive.get());
  const std::vector<std::string> keys = keys_of(names);
  const std::string wanted = key ? *key : only_key(path, keys);
  const std::optional<std::size_t> index = member_for(wanted, names);
  if (!index) refuse_key(path, wanted, keys);

  const std::string name = fmt::format("{}:{}", path, wanted);
  const auto member = std::make_shared<Member>(std::move(archive), *index, fmt::format("read '{}'", name));
  return {name, member->unread(), [member](void* buffer, std::size_t bytes) { return member->read(buffer, bytes); }};
}

std::vector<std::string> npz_keys(const std::string& path) { return keys_of(names_of(open_archive(path).get())); }

Tensor read_npz_integers(const std::string& path, const std::string& key) {
  Tensor stored = open_npy(open_npz_member(path, key), std::nullopt).load().to(Device::cpu());
  if (stored.dtype() == DType::i64) return stored;
  Tensor wide = Tensor::empty({DType::i64, stored.shape()});
  if (stored.size() == 0) return wide;
  const Family family = family_of(stored.dtype());
  if (family != Family::signed_integer && family != Family::unsigned_integer)
    refuse("'{}' must hold integers, but is {}", key, name_of(stored.dtype()));
  // This is done before `convert` would have compiled its kernel.
  with_element_type(stored.dtype(), [&]<class Element>(Element) {
    if constexpr (std::is_integral_v<Element>)
      std::ranges::copy(elements_of<Element>(stored), elements_of<std::int64_t>(wide).begin());
  });
  return wide;
}

void write_npz(const std::string& path, const std::vector<NamedArray>& arrays) {
  const std::string action = fmt::format("write '{}'", path);
  Output output(path);
  const Stdio spool(output.is_draft() ? nullptr : std::tmpfile(), std::fclose);  // libzip must be able to seek.
  if (!output.is_draft() && !spool) output.fail(errno);
  Sink sink(output, spool.get());
  Archive archive = sink.open();
  std::vector<std::string> headers(arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    headers[i] = npy_header(arrays[i].tensor);
    if (!add_member(archive.get(), fmt::format("{}{}", arrays[i].key, suffix), headers[i],
                    npy_data(arrays[i].tensor))) {
      fail_with(action, zip_get_error(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) fail_with(action, zip_get_error(archive.get()));
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
  if (spool) pour(spool.get(), output);
  output.publish();
}

}  // namespace tensorc::cli
