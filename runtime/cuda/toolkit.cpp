#include "runtime/cuda/toolkit.hpp"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>

#include "runtime/system/locks.hpp"
#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"

namespace tensorc::runtime::cuda {
namespace {

using std::filesystem::path;

std::vector<path>& preferred_folders() {
  return lasting([] { return std::vector<path>(); });
}

/// The empty path leaves the search to the loader.
std::vector<path> toolkit_folders() {
  std::vector<path> folders;
  {
    const std::vector<path>& preferred = preferred_folders();
    const auto lock = lock_of(&preferred);
    folders = preferred;
  }
  folders.emplace_back();
  if (const char* home = secure_getenv("CUDA_HOME"); home != nullptr && *home != '\0') {
    folders.push_back(path(home) / "lib64");
    folders.push_back(path(home) / "lib");
  }
  folders.emplace_back(TENSORC_CUDA_LIBRARY_DIR);
  return folders;
}

}  // namespace

SharedLibrary open_toolkit_library(std::string_view stem, int major) {
  const int lag = stem == "cusolver" ? 1 : 0;  // By this, the number in its file's name is less than CUDA's.
  constexpr std::string_view remedy = "update or reinstall the CUDA Toolkit";
  std::vector<std::string> files;
  for (int version = major; version >= oldest_major; --version)
    files.push_back(fmt::format("lib{}.so.{}", stem, version - lag));
  for (const std::string& file : files) {
    if (const auto loaded = SharedLibrary::try_open(file.c_str(), remedy, RTLD_NOLOAD)) return *loaded;
  }
  std::string reason;
  for (const auto& folder : toolkit_folders()) {
    for (const std::string& file : files) {
      if (const auto found = SharedLibrary::try_open((folder / file).c_str(), remedy)) return *found;
      std::error_code ignored;
      if (reason.empty() || std::filesystem::exists(folder / file, ignored)) reason = dlerror();
    }
  }
  throw Error(fmt::format("cannot load {}: install CUDA Toolkit {}{}, or set CUDA_HOME to its folder; for Python, "
                          "`pip install 'tensorc[cu{}]'` is enough ({})",
                          fmt::join(files, " or "), major,
                          major < newest_major ? ", the newest that suits this GPU and its driver" : "", major, reason),
              Error::Kind::unavailable);
}

}  // namespace tensorc::runtime::cuda

namespace tensorc {

void internal::set_cuda_folders(const std::vector<std::string>& folders) {
  auto& preferred = runtime::cuda::preferred_folders();
  const auto lock = runtime::lock_of(&preferred);
  preferred.assign(folders.begin(), folders.end());
}

std::string internal::find_cuda_library(std::string_view stem) {
  return runtime::cuda::open_toolkit_library(stem, runtime::cuda::newest_major).path();
}

}  // namespace tensorc
