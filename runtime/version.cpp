#include "tensorc/version.hpp"

namespace tensorc {

std::string_view version() { return TENSORC_VERSION; }

}  // namespace tensorc
