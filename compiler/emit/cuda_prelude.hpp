#pragma once

#include <string>
#include <string_view>

#include "compiler/emit/c_code.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::compiler {

/// `pattern` for each number in a range, with commas between.
std::string listed(std::string_view pattern, int first, int count);

/// The types and functions that a CUDA kernel needs in place of headers, which are slow to compile. Each member
/// returns a name, and sees to it that the name is defined.
class CudaPrelude : public c::Prelude {
 public:
  /// `capability` is 90 for sm_90.
  explicit CudaPrelude(int capability) : capability_(capability) {}

  /// f16 and bf16 are held as their bits.
  std::string type(DType element);
  std::string type(ir::loop::Type type);

  std::string bit_cast(ir::loop::Type to);
  /// An expression, for f32 or f64.
  std::string infinity(DType element);
  /// Casts between f32 and f16 or bf16.
  std::string widen(DType half);
  std::string narrow(DType half);
  std::string narrow(ir::loop::Type halves);
  /// Casts a float to an integer.
  std::string saturate(DType from, DType to);
  /// `neg`, `add`, `sub`, `mul` or `shift_left` on integers, with no undefined overflow.
  std::string wrapping(ir::loop::Opcode opcode, DType element);
  /// `min` or `max` on floats.
  std::string extremum(ir::loop::Opcode opcode, DType element);
  /// One of the opcodes that end in `_approximate`.
  std::string approximation(ir::loop::Opcode opcode);
  /// `matrix_f16`, `matrix_bf16` or `matrix_f64`.
  std::string matrix_mul_add(DType factors);

  /// Move a pack of 8 or 16 bytes in global memory, as `load(from, mask = true)` and `store(to, pack, mask = true)`.
  /// Each is one predicated instruction. Written in C++, the compiler would be free to split it, and at times does.
  /// A load that `prefetches` brings its whole cache line nearer.
  std::string load(ir::loop::Type pack, bool read_only, bool prefetches);
  std::string store(ir::loop::Type pack, bool streaming);
  /// Called as `load_matrices<d>(row)`, and as `copy_async<d>(to, from)` or, if it `fills`, `copy_async<d>(to, from,
  /// reads)`, where the place in shared memory is d bytes further on.
  std::string load_matrices(int count, bool transposed);
  std::string copy_async(int bytes, bool fills, bool prefetches);

  /// These define any other function.
  std::string function_template(std::string_view constants, std::string_view result, std::string name,
                                std::string_view parameters, std::string_view body);
  std::string function(std::string_view result, std::string name, std::string_view parameters, std::string_view body);

 private:
  int capability_;
};

}  // namespace tensorc::compiler
