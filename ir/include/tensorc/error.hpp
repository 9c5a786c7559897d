#pragma once

#include <stdexcept>
#include <string>

#include "tensorc/visibility.h"

namespace tensorc {

/// Every fault that tensorc reports. The message names the cause.
class TENSORC_API Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid,        ///< The program, its arguments or a file are at fault.
    unavailable,    ///< A device or library is missing, too old, or failed.
    out_of_memory,  ///< An allocation failed, on the host or a device.
    internal,       ///< A bug in tensorc.
  };

  explicit Error(const std::string& message, Kind kind = Kind::invalid) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace tensorc
