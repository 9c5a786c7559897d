#include "runtime/cuda/library.hpp"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include "tensorc/error.hpp"

namespace tensorc::runtime::cuda {
namespace {

using std::filesystem::path;

constexpr int open_flags = RTLD_LAZY | RTLD_LOCAL;

/// The empty path leaves the search to the loader.
std::vector<path> toolkit_folders() {
  std::vector<path> folders{path()};
  if (const char* home = std::getenv("CUDA_HOME"); home != nullptr && *home != '\0') {
    folders.push_back(path(home) / "lib64");
    folders.push_back(path(home) / "lib");
  }
  folders.emplace_back(TENSORC_CUDA_LIBRARY_DIR);
  return folders;
}

}  // namespace

Library Library::driver() {
  if (void* handle = dlopen("libcuda.so.1", open_flags))
    return {handle, "update the NVIDIA driver to version 525 or newer"};
  throw Error(fmt::format("CUDA needs an NVIDIA GPU and its driver, version 525 or newer ({})", dlerror()),
              Error::Kind::unavailable);
}

Library Library::toolkit(std::string_view stem, int major, int lag) {
  constexpr std::string_view remedy = "update or reinstall the CUDA Toolkit";
  std::vector<std::string> files;
  for (int version = major; version >= oldest_major; --version)
    files.push_back(fmt::format("lib{}.so.{}", stem, version - lag));
  for (const std::string& file : files) {
    if (void* handle = dlopen(file.c_str(), open_flags | RTLD_NOLOAD)) return {handle, remedy};
  }
  std::string reason;
  for (const auto& folder : toolkit_folders()) {
    for (const std::string& file : files) {
      if (void* handle = dlopen((folder / file).c_str(), open_flags)) return {handle, remedy};
      std::error_code ignored;
      if (reason.empty() || std::filesystem::exists(folder / file, ignored)) reason = dlerror();
    }
  }
  throw Error(fmt::format("cannot load {}: install CUDA Toolkit {}{}, or set CUDA_HOME to its folder ({})",
                          fmt::join(files, " or "), major,
                          major < newest_major ? ", the newest that suits this GPU and its driver" : "", reason),
              Error::Kind::unavailable);
}

void Library::preload_neighbour(std::string_view file) const {
  dlopen(std::filesystem::path(path()).replace_filename(file).c_str(), open_flags);
}

void* Library::address_of(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  fail_without(symbol);
}

void Library::fail_without(const char* symbol) const {
  throw Error(fmt::format("{} lacks {}: {}", path(), symbol, remedy_), Error::Kind::unavailable);
}

std::string Library::path() const {
  link_map* entry = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : "a CUDA library";
}

}  // namespace tensorc::runtime::cuda
