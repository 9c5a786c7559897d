#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tensorc::cli {

using Stdio = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// A file that is written whole or not at all. The bytes go to a draft, which takes the file's place in `publish`.
/// Symbolic links stay, and so do an old file's owner and permissions.
/// A device, a pipe or a descriptor such as /dev/stdout cannot be replaced, and gets the bytes as they come.
class Output {
 public:
  explicit Output(std::string path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// Only a draft allows seeking.
  bool is_draft() const { return !target_.empty(); }
  std::FILE* stream() { return stream_.get(); }

  void write(std::string_view bytes);
  /// For C's callbacks: the same, but a failure is false, with its cause in `errno`.
  bool try_write(std::string_view bytes) noexcept;
  /// Stores all that was written. Files that belong together are all finished before any is published.
  void finish();
  void publish();

  /// Reports that writing failed with this `errno`.
  [[noreturn]] void fail(int code) const;

 private:
  void open_draft();
  std::filesystem::path draft_name() const;

  std::string path_;
  std::filesystem::path target_;  ///< What the draft replaces.
  std::filesystem::path draft_;   ///< Empty while the draft has no name.
  std::size_t unstored_ = 0;
  std::vector<char> buffer_ = std::vector<char>(1 << 18);
  Stdio stream_{nullptr, std::fclose};
};

}  // namespace tensorc::cli
