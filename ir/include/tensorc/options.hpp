#pragma once

namespace tensorc {

/// What the compiler may do with floating-point numbers.
struct Options {
  /// Keeps products grouped as written, and NumPy's inf and NaN where they meet a structural zero.
  bool strict = false;
  /// Lets f32 products round their operands to TF32 on GPUs that have it.
  bool tf32 = false;
};

}  // namespace tensorc
