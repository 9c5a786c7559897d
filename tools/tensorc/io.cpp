#include "tools/tensorc/io.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

namespace tensorc::cli {
namespace {

namespace fs = std::filesystem;

bool put(std::FILE* file, std::string_view bytes) {
  return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
}

/// Returns `errno`, or 0 once all is stored.
int write_and_close(std::FILE* file, std::initializer_list<std::string_view> parts) {
  bool written = true;
  for (const std::string_view part : parts) written = written && put(file, part);
  // Pipes and terminals have nothing to sync, and say so with EINVAL.
  written = written && std::fflush(file) == 0 && (fsync(fileno(file)) == 0 || errno == EINVAL);
  const int code = written ? 0 : errno;
  return std::fclose(file) != 0 && written ? errno : code;
}

int write_in_place(const fs::path& path, std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  return file ? write_and_close(file, parts) : errno;
}

int write_by_renaming(const fs::path& path, std::initializer_list<std::string_view> parts) {
  const fs::path temporary = path.parent_path() / fmt::format(".tensorc-{:08x}", std::random_device()());
  std::FILE* file = std::fopen(temporary.c_str(), "wbx");
  if (!file) return errno;
  struct stat old{};
  if (stat(path.c_str(), &old) == 0) fchmod(fileno(file), old.st_mode);

  int code = write_and_close(file, parts);
  if (code == 0 && std::rename(temporary.c_str(), path.c_str()) != 0) code = errno;
  if (code != 0) unlink(temporary.c_str());
  return code;
}

}  // namespace

void fail_with_errno(std::string_view action, int code) {
  const bool is_disk = code == ENOSPC || code == EDQUOT || code == EFBIG || code == EIO;
  throw Error(fmt::format("cannot {}: {}", action, std::generic_category().message(code)),
              is_disk ? Error::Kind::unavailable : Error::Kind::invalid);
}

Reader open_file(const std::string& path) {
  const std::string action = fmt::format("read '{}'", path);
  std::FILE* opened = std::fopen(path.c_str(), "rb");
  if (!opened) fail_with_errno(action, errno);
  const std::shared_ptr<std::FILE> file(opened, [](std::FILE* done) { std::fclose(done); });

  std::optional<std::uint64_t> size;
  struct stat status{};
  if (fstat(fileno(opened), &status) == 0 && S_ISREG(status.st_mode)) size = status.st_size;
  return {path, size, [file, action](void* buffer, std::size_t bytes) {
            const std::size_t count = std::fread(buffer, 1, bytes, file.get());
            if (std::ferror(file.get())) fail_with_errno(action, errno);
            return count;
          }};
}

std::string read_text_file(const std::string& path) {
  const Reader reader = open_file(path);
  std::string text;
  std::array<char, 4096> buffer{};
  while (const std::size_t count = reader.read(buffer.data(), buffer.size())) text.append(buffer.data(), count);
  return text;
}

std::string behind_links(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return error ? path : target.string();
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::error_code error;
  const bool is_device_or_pipe = fs::is_other(path, error);
  const int code = is_device_or_pipe ? write_in_place(path, parts) : write_by_renaming(behind_links(path), parts);
  if (code != 0) fail_with_errno(fmt::format("write '{}'", path), code);
}

void print(std::string_view text) {
  if (put(stdout, text) && (text.ends_with('\n') || put(stdout, "\n")) && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw ClosedPipe();
  fail_with_errno("write to standard output", errno);
}

void report(std::string_view text) noexcept {
  put(stderr, text);
  if (!text.ends_with('\n')) put(stderr, "\n");
}

}  // namespace tensorc::cli
