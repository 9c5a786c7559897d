#pragma once

// A plan is what the compiler hands to whoever runs a program: steps to take in order, as plain data.
// The planner makes one whose numbers are `Size`s, and `instantiate` gives the plain integers for one call.

#include <algorithm>
#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/arena.hpp"
#include "ir/layout.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/tensor/routine.hpp"

namespace tensorc::compiler {

enum class AddressBase : std::uint8_t { input, output, workspace };
enum class MatrixForm : std::uint8_t { plain, transposed, adjoint };
enum class MatrixPart : std::uint8_t { whole, lower, upper };

std::string fault_message(const std::string& demand, std::int32_t fault);
std::string_view lapack_name_of(ir::Routine routine);

/// A place in memory, in bytes from element (0, ..., 0) of an input or output, or from the start of the workspace.
template <typename Int>
struct BasicAddress {
  using Base = AddressBase;

  Base base = Base::workspace;
  int position = 0;  ///< Of the input or output.
  Int offset = 0;

  friend bool operator==(const BasicAddress&, const BasicAddress&) = default;
};

template <typename Int>
struct BasicLaunch {
  int kernel = 0;  ///< In `Plan::kernels`.
  std::vector<BasicAddress<Int>> arguments;
  std::vector<Int> sizes;
  Int blocks = 1;       ///< From 1 to 2^31 - 1. Blocks may run in any order, or at once.
  std::string tiles{};  ///< For dumps: the kernel in the tile IR, if it came from there.
};

/// A row-major matrix as BLAS takes it.
template <typename Int>
struct BasicMatrix {
  using Form = MatrixForm;
  using Part = MatrixPart;

  BasicAddress<Int> address;
  Int leading = 1;  ///< Elements from one stored row to the next: at least a row's length, and at least 1.
  Form form = Form::plain;
  Part part = Part::whole;  ///< Of the square matrix once its form is applied. The rest is not touched.
};

/// One axis of a batch of library calls, with its strides in elements. Those of `a` and `b` may be 0; none is negative.
template <typename Int>
struct BasicBatchAxis {
  Int count = 1;
  Int a = 0;
  Int b = 0;
  Int c = 0;
};

/// c = alpha * a * b + beta * c, with a of m x k and b of k x n once their forms are applied; `c` is plain, and is not
/// read when beta is 0. Extents, leading dimensions and counts are from 1 to 2^31 - 1.
///
/// One of the three may be a triangle, unless the type has 16 bits:
/// - `a` or `b`, as in trmm: the rest of it counts as zero, the other factor is plain, and beta is 0;
/// - `c`, as in syrk and herk: the factors are one matrix, once plain and once not, and for herk the scales are real.
template <typename Int>
struct BasicGemm {
  DType dtype =
      DType::f32;  ///< Of all three, unless it `widens`. f16 and bf16 occur only on GPUs, and accumulate in f32.
  Int m = 1;
  Int n = 1;
  Int k = 1;
  BasicMatrix<Int> a;
  BasicMatrix<Int> b;
  BasicMatrix<Int> c;
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  /// If set, alpha and beta are instead read from here: two numbers of the type that the product accumulates in.
  std::optional<BasicAddress<Int>> scales;
  std::vector<BasicBatchAxis<Int>> batch;  ///< Outermost first.
  bool tf32 = false;
  bool widens = false;  ///< Whether `c` is f32, where the factors have 16 bits.

  DType result_type() const { return widens ? DType::f32 : dtype; }
  bool has_triangle() const {
    return a.part != MatrixPart::whole || b.part != MatrixPart::whole || c.part != MatrixPart::whole;
  }
};

/// A routine of LAPACK's kind. It takes its last operand in the m x n matrix `c`, and leaves a result there. Sizes are
/// as in `Gemm`, but counts have no limit.
///
/// | routine | c | a | b |
/// |---|---|---|---|
/// | cholesky | a lower triangle, not adjoint; the other may be overwritten | | |
/// | solve_triangular | not adjoint | the triangle, which is adjoint only if `c` is plain | |
/// | argsort, sort | one contiguous row, on a CPU | | |
/// | lu | the factors | the order | the sign |
/// | qr | Q | R, with anything below its diagonal | |
/// | eigh | the vectors | the values | |
/// | svd | U | the values | V |
///
/// In the last four, matrices are transposed and vectors are contiguous, and the last three take finite numbers only.
template <typename Int>
struct BasicLibraryCall {
  ir::Routine routine = ir::Routine::cholesky;
  DType dtype = DType::f32;  ///< As `ir::Routine` allows.
  Int m = 1;
  Int n = 1;
  BasicMatrix<Int> a{};
  BasicMatrix<Int> b{};
  BasicMatrix<Int> c{};
  std::vector<BasicBatchAxis<Int>> batch{};
  bool unit = false;        ///< Whether the diagonal of a triangle counts as ones, and is not read.
  bool has_vectors = true;  ///< If not, qr, eigh and svd leave anything in `c` and `b`.

  DType type_of_a() const {
    return ir::result_type_of({routine}, routine == ir::Routine::lu || routine == ir::Routine::svd ? 1 : 0, dtype);
  }
};

/// Sets consecutive bytes to zero.
template <typename Int>
struct BasicFill {
  BasicAddress<Int> address;
  Int bytes = 0;
};

/// Stops the plan unless the i32 at `address` is 0. Any other is a value that fails a demand on the data, or the
/// nearest i32 to it. No later step overwrites it, and all are safe to take anyway, so it can be read at the end
/// instead.
template <typename Int>
struct BasicCheck {
  BasicAddress<Int> address;
  std::string demand;
  bool falls_back = false;  ///< Whether the plan is to give way to another, and not to report a fault.

  std::string message_for(std::int32_t fault) const { return fault_message(demand, fault); }
};

template <typename Int>
struct BasicStep {
  std::variant<BasicLaunch<Int>, BasicGemm<Int>, BasicLibraryCall<Int>, BasicFill<Int>, BasicCheck<Int>> action;
  std::string name;    ///< What it computes, for people.
  std::string reason;  ///< Why it goes this way.
  double flops = 0;    ///< What it executes.
  double bytes = 0;    ///< What it must read and write.
};

/// Outputs must not overlap inputs, themselves or each other. Every element of every output is written.
template <typename Int>
struct BasicPlan {
  using Layout = std::conditional_t<std::same_as<Int, Size>, TensorLayout, Descriptor>;

  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  Int workspace_bytes = 0;
  std::vector<ir::loop::Kernel> kernels;
  std::vector<BasicStep<Int>> steps;
  /// If the target binds buffers, the sizes of those that the workspace is, end to end. Each temporary starts one.
  std::vector<Int> workspace_buffers{};
  /// The first step that writes over an input that was donated. From then on, the plan cannot start again.
  std::optional<std::size_t> first_overwrite{};
  std::vector<std::string> notes{};  ///< For people: the identities that it uses, and why.

  bool may_fall_back() const {
    return std::ranges::any_of(steps, [](const BasicStep<Int>& step) {
      const auto* const check = std::get_if<BasicCheck<Int>>(&step.action);
      return check != nullptr && check->falls_back;
    });
  }
};

using Address = BasicAddress<std::int64_t>;
using Launch = BasicLaunch<std::int64_t>;
using Matrix = BasicMatrix<std::int64_t>;
using BatchAxis = BasicBatchAxis<std::int64_t>;
using Gemm = BasicGemm<std::int64_t>;
using LibraryCall = BasicLibraryCall<std::int64_t>;
using Fill = BasicFill<std::int64_t>;
using Check = BasicCheck<std::int64_t>;
using Step = BasicStep<std::int64_t>;
using Plan = BasicPlan<std::int64_t>;

namespace symbolic {
using Address = BasicAddress<Size>;
using Launch = BasicLaunch<Size>;
using Matrix = BasicMatrix<Size>;
using BatchAxis = BasicBatchAxis<Size>;
using Gemm = BasicGemm<Size>;
using LibraryCall = BasicLibraryCall<Size>;
using Fill = BasicFill<Size>;
using Check = BasicCheck<Size>;
using Step = BasicStep<Size>;
using Plan = BasicPlan<Size>;
}  // namespace symbolic

std::int64_t count_of(std::span<const BatchAxis> batch);
Size count_of(std::span<const symbolic::BatchAxis> batch);
/// The offsets of the operands of member `n` of a batch, counted in row-major order.
BatchAxis member_of(std::span<const BatchAxis> batch, std::int64_t n);

template <typename Int>
BasicStep<Int> check_step(BasicAddress<Int> address, std::string demand, bool falls_back = false) {
  return {BasicCheck<Int>{std::move(address), demand, falls_back}, "check", std::move(demand), 0, sizeof(std::int32_t)};
}

/// The steps, one a line, with the memory that they use.
std::string to_string(const Plan& plan);
std::string to_string(const symbolic::Plan& plan);

}  // namespace tensorc::compiler
