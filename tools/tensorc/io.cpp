#include "tools/tensorc/io.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <sys/stat.h>

namespace tensorc::cli {
namespace {

bool put(std::FILE* file, std::string_view bytes) {
  return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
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
