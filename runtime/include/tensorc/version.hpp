#pragma once

#include <string_view>

#include "tensorc/visibility.h"

namespace tensorc {

/// The library's version, as "MAJOR.MINOR.PATCH".
TENSORC_API std::string_view version();

}  // namespace tensorc
