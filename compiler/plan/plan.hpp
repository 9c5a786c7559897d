#pragma once

// A plan is what the compiler hands to whoever runs a program: steps to take in order, as plain data.

#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/arena.hpp"
#include "ir/loop/kernel.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::compiler {

/// A place in memory, in bytes from element (0, ..., 0) of an input or output, or from the start of the workspace.
struct Address {
  enum class Base : std::uint8_t { input, output, workspace };

  Base base = Base::workspace;
  int position = 0;  ///< Of the input or output.
  std::int64_t offset = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

struct Launch {
  int kernel = 0;  ///< In `Plan::kernels`.
  std::vector<Address> arguments;
  std::vector<std::int64_t> sizes;
  std::int64_t blocks = 1;  ///< From 1 to 2^31 - 1. Blocks may run in any order, or at once.
  std::string tiles{};      ///< For dumps: the kernel in the tile IR, if it came from there.
};

/// A row-major matrix as BLAS takes it.
struct Matrix {
  enum class Form : std::uint8_t { plain, transposed, adjoint };
  enum class Part : std::uint8_t { whole, lower, upper };

  Address address;
  std::int64_t leading = 1;  ///< Elements from one stored row to the next: at least a row's length, and at least 1.
  Form form = Form::plain;
  Part part = Part::whole;  ///< Of the square matrix once its form is applied. The rest is not touched.
};

/// One axis of a batch of library calls, with its strides in elements. Those of `a` and `b` may be 0; none is negative.
struct BatchAxis {
  std::int64_t count = 1;
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t c = 0;
};

std::int64_t count_of(std::span<const BatchAxis> batch);
/// The offsets of the operands of member `n` of a batch, counted in row-major order.
BatchAxis member_of(std::span<const BatchAxis> batch, std::int64_t n);

/// c = alpha * a * b + beta * c, with a of m x k and b of k x n once their forms are applied; `c` is plain, and is not
/// read when beta is 0. Extents, leading dimensions and counts are from 1 to 2^31 - 1.
///
/// One of the three may be a triangle, unless the type has 16 bits:
/// - `a` or `b`, as in trmm: the rest of it counts as zero, the other factor is plain, and beta is 0;
/// - `c`, as in syrk and herk: the factors are one matrix, once plain and once not, and for herk the scales are real.
struct Gemm {
  DType dtype = DType::f32;  ///< Of all three. f16 and bf16 occur only on GPUs, and accumulate in f32.
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  Matrix a;
  Matrix b;
  Matrix c;
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  /// If set, alpha and beta are instead read from here: two numbers of the type that the product accumulates in.
  std::optional<Address> scales;
  std::vector<BatchAxis> batch;  ///< Outermost first.
  bool tf32 = false;

  bool has_triangle() const {
    return a.part != Matrix::Part::whole || b.part != Matrix::Part::whole || c.part != Matrix::Part::whole;
  }
};

/// Replaces the lower triangle of the n x n matrix `c` by its Cholesky factor, or by NaN if a pivot is not > 0. `c` is
/// not adjoint, and its other triangle may be overwritten. Sizes are as in `Gemm`, but counts have no limit.
struct Factorization {
  DType dtype = DType::f32;  ///< f32, f64, c64 or c128.
  std::int64_t n = 1;
  Matrix c;
  std::vector<BatchAxis> batch;
};

/// Replaces the n x m matrix `c` by the x with a * x = c, where `a` is a triangle, which is adjoint only if `c` is
/// plain. The rest is as above.
struct Solve {
  DType dtype = DType::f32;
  std::int64_t n = 1;
  std::int64_t m = 1;
  Matrix a;
  bool unit = false;  ///< Whether the diagonal of `a` counts as ones, and is not read.
  Matrix c;
  std::vector<BatchAxis> batch;
};

/// Sets consecutive bytes to zero.
struct Fill {
  Address address;
  std::int64_t bytes = 0;
};

/// Stops the plan unless the i32 at `address` is 0. Any other is a value that fails a demand on the data, or the
/// nearest i32 to it. No later step overwrites it, and all are safe to take anyway, so it can be read at the end
/// instead.
struct Check {
  Address address;
  std::string demand;

  std::string message_for(std::int32_t fault) const;
};

struct Step {
  std::variant<Launch, Gemm, Factorization, Solve, Fill, Check> action;
  std::string name;    ///< What it computes, for people.
  std::string reason;  ///< Why it goes this way.
  double flops = 0;    ///< What it executes.
  double bytes = 0;    ///< What it must read and write.
};

Step check_step(Address address, std::string demand);

/// Outputs must not overlap inputs, themselves or each other. Every element of every output is written.
struct Plan {
  std::vector<Descriptor> inputs;
  std::vector<Descriptor> outputs;
  std::int64_t workspace_bytes = 0;
  std::vector<ir::loop::Kernel> kernels;
  std::vector<Step> steps;
  /// If the target binds buffers, the sizes of those that the workspace is, end to end. Each temporary starts one.
  std::vector<std::int64_t> workspace_buffers{};
  /// The first step that writes over an input that was donated. From then on, the plan cannot start again.
  std::optional<std::size_t> first_overwrite{};
};

/// The steps, one a line, with the memory that they use.
std::string to_string(const Plan& plan);

}  // namespace tensorc::compiler
