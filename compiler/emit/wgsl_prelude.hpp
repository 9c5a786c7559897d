#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorc::compiler {

/// The functions and values that WGSL lacks. A kernel gets only those that it asks for.
class WgslPrelude {
 public:
  /// Notes that the kernel needs this one, and returns its name.
  std::string use(std::string_view name);

  /// Their declarations.
  std::string text() const;
  /// The statements that the entry point must start with, where `grid` is its number of workgroups.
  std::string setup() const;

 private:
  std::vector<std::size_t> used_;
};

}  // namespace tensorc::compiler
