#include "tools/tensorc/files/output.hpp"

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* own_descriptors = "/proc/self/fd";

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

bool is_in_proc(const fs::path& path) {
  struct statfs system{};
  return statfs(folder_of(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/// The regular file that `path` leads to, which need not exist yet. Empty if it leads to anything else.
fs::path replaceable_file(fs::path path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type != fs::file_type::regular && type != fs::file_type::not_found) return {};
  for (; !is_in_proc(path); path = path.parent_path() / fs::read_symlink(path)) {
    if (!fs::is_symlink(path, error)) return path;
  }
  return {};
}

/// As far as this user and the file system allow.
void copy_owner_and_permissions(const fs::path& from, int to) {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  [[maybe_unused]] const int of_group = fchown(to, static_cast<uid_t>(-1), old.st_gid);
  [[maybe_unused]] const int of_user = fchown(to, old.st_uid, static_cast<gid_t>(-1));
  fchmod(to, old.st_mode & ACCESSPERMS);
}

}  // namespace

Output::Output(std::string path) : path_(std::move(path)), target_(replaceable_file(path_)) {
  if (is_draft()) {
    open_draft();
  } else {
    stream_.reset(std::fopen(path_.c_str(), "ab"));
  }
  if (!stream_) fail(errno);
  std::setvbuf(stream(), buffer_.data(), _IOFBF, buffer_.size());
}

Output::~Output() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void Output::open_draft() {
  // A rename would not ask whether the old file may be written.
  if (access(target_.c_str(), W_OK) != 0 && errno != ENOENT) fail(errno);

  // A draft with no name vanishes even if the process is killed, but not every file system has those.
  const fs::path folder = folder_of(target_);
  int file = access(own_descriptors, X_OK) == 0 ? open(folder.c_str(), O_WRONLY | O_TMPFILE, DEFFILEMODE) : -1;
  if (file < 0) {
    draft_ = draft_name();
    file = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE);
  }
  if (const int code = errno; file < 0) {
    fail_with_errno(fmt::format("write '{}' in the folder '{}'", path_, folder.string()), code);
  }
  copy_owner_and_permissions(target_, file);
  stream_.reset(fdopen(file, "wb"));
}

fs::path Output::draft_name() const {
  return folder_of(target_) / fmt::format(".tensorc-{:08x}", std::random_device()());
}

void Output::write(std::string_view bytes) {
  if (!try_write(bytes)) fail(errno);
}

bool Output::try_write(std::string_view bytes) noexcept {
  constexpr std::size_t batch = 1 << 22;
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), batch);
    if (std::fwrite(bytes.data(), 1, count, stream()) != count) return false;
    bytes.remove_prefix(count);
    unstored_ += count;
    if (unstored_ < batch) continue;
    // The disk then works while the rest is written, and not all in `finish`.
    sync_file_range(fileno(stream()), 0, 0, SYNC_FILE_RANGE_WRITE);
    unstored_ = 0;
  }
  return true;
}

void Output::finish() {
  // Pipes and terminals have nothing to sync, and say so with EINVAL.
  if (std::fflush(stream()) != 0 || (fsync(fileno(stream())) != 0 && errno != EINVAL)) fail(errno);
}

void Output::publish() {
  finish();
  if (!is_draft()) return;
  if (draft_.empty()) {
    const fs::path name = draft_name();
    const std::string unnamed = fmt::format("{}/{}", own_descriptors, fileno(stream()));
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail(errno);
    draft_ = name;
  }
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail(errno);
  draft_.clear();
}

void Output::fail(int code) const { fail_with_errno(fmt::format("write '{}'", path_), code); }

}  // namespace tensorc::cli
