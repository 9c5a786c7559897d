#include "tools/tensorc/io.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/tensorc/cores.hpp"

namespace tensorc::cli {
namespace {

bool put(std::FILE* file, std::string_view bytes) {
  return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
}

class OpenFile {
 public:
  OpenFile(const std::string& path, std::uint64_t start)
      : action_(fmt::format("read '{}'", path)), descriptor_(open(path.c_str(), O_RDONLY)), position_(start) {
    if (descriptor_ < 0) fail_with_errno(action_, errno);
    struct stat status{};
    if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  std::optional<std::uint64_t> size() const { return size_; }

  /// One core cannot copy from the page cache as fast as memory allows.
  std::size_t read(char* buffer, std::size_t bytes) {
    std::atomic<std::size_t> count = 0;
    const auto read_share = [&](std::size_t at, std::size_t end) {
      while (at < end) {
        const ssize_t more = size_ ? pread(descriptor_, buffer + at, end - at, static_cast<off_t>(position_ + at))
                                   : ::read(descriptor_, buffer + at, end - at);
        if (more == 0) break;
        if (more < 0) fail_with_errno(action_, errno);
        at += more;
        count += more;
      }
    };
    on_all_cores(bytes, read_share, size_ ? bytes_worth_a_core : bytes);
    position_ += count;
    return count;
  }

 private:
  std::string action_;
  int descriptor_;
  std::uint64_t position_;
  std::optional<std::uint64_t> size_;
};

}  // namespace

void fail_with_errno(std::string_view action, int code) {
  const bool is_disk = code == ENOSPC || code == EDQUOT || code == EFBIG || code == EIO;
  throw Error(fmt::format("cannot {}: {}", action, std::generic_category().message(code)),
              is_disk ? Error::Kind::unavailable : Error::Kind::invalid);
}

Reader open_file(const std::string& path, std::uint64_t start) {
  const auto file = std::make_shared<OpenFile>(path, start);
  return {path, file->size(),
          [file](void* buffer, std::size_t bytes) { return file->read(static_cast<char*>(buffer), bytes); }};
}

std::string read_all(const Reader& reader) {
  std::string text;
  std::array<char, 1 << 16> buffer{};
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
