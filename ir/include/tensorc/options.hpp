#pragma once

namespace tensorc {

/// What the compiler may do with floating-point numbers.
struct Options {
  /// Keeps products grouped as written, and NumPy's inf and NaN where they meet a structural zero.
  bool strict = false;
  /// Lets f32 products round their operands to TF32 on GPUs that have it.
  bool tf32 = false;
  /// Leaves out the identities of linear algebra whose check would make the host wait for a GPU.
  bool never_wait = false;
};

}  // namespace tensorc
