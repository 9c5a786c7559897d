#pragma once

#include <string>
#include <string_view>

namespace tensorc::runtime::cuda {

/// The major versions of CUDA whose libraries can be used.
inline constexpr int oldest_major = 12;
inline constexpr int newest_major = 13;

/// A shared library, opened for the rest of the process's life. What is missing is reported as `unavailable`.
class Library {
 public:
  static Library driver();

  /// A part of the Toolkit, such as "cublas", from CUDA `major` or an older one. A copy that the process already has
  /// comes first; then the loader's own path, CUDA_HOME, and the Toolkit that tensorc was built with. The number
  /// in its file's name is `lag` less than CUDA's.
  static Library toolkit(std::string_view stem, int major, int lag = 0);

  /// Opens a library that lies beside this one, if it does, so that the loader finds it by name from then on.
  void preload_neighbour(std::string_view file) const;

  std::string path() const;
  [[noreturn]] void fail_without(const char* symbol) const;

  template <typename Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  Library(void* handle, std::string_view remedy) : handle_(handle), remedy_(remedy) {}

  void* address_of(const char* symbol) const;

  void* handle_;
  std::string_view remedy_;  ///< For a missing symbol.
};

}  // namespace tensorc::runtime::cuda
