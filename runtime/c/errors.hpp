#pragma once

// Exceptions as statuses, and each thread's last error.

#include <string_view>

#include "tensorc/error.hpp"
#include "tensorc/tensorc.h"

namespace tensorc::runtime::c {

/// What an op has refused while a program was built.
class OpError : public Error {
 public:
  /// `op` must last as long as the process.
  OpError(const Error& error, std::string_view op) : Error(error), op_(op) {}

  std::string_view op() const { return op_; }

 private:
  std::string_view op_;
};

/// Throws for TENSORC_OK, and for what is no status.
Error::Kind kind_of_status(tensorc_status status);

/// Makes the exception being handled this thread's last error.
tensorc_status report_exception() noexcept;

template <typename Action>
tensorc_status guarded(const Action& action) noexcept {
  try {
    action();
    return TENSORC_OK;
  } catch (...) {
    return report_exception();
  }
}

}  // namespace tensorc::runtime::c
