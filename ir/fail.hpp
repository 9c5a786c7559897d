#pragma once

#include <utility>

#include <fmt/core.h>

#include "tensorc/error.hpp"

namespace tensorc {

/// Reports a fault in what the user gave.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Reports a broken invariant: a bug in tensorc.
template <typename... Args>
[[noreturn]] void bug(fmt::format_string<Args...> message, Args&&... args) {
  throw Error("internal error: " + fmt::format(message, std::forward<Args>(args)...), Error::Kind::internal);
}

}  // namespace tensorc
