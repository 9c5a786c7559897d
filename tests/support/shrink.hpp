#pragma once

#include <functional>

#include "tests/support/trial.hpp"

namespace tensorc::testing {

/// The simplest example found that still `fails`: fewer results and statements, plainer layouts, shorter axes.
/// The text must have a statement on each line, and its results on the last.
Example shrink(Example example, const std::function<bool(const Trial&)>& fails);

}  // namespace tensorc::testing
