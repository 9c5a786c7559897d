#pragma once

// tensorc as another system's code generator. Nothing here touches a device or a file.
//
// Plans grow by new members, and by new kinds of steps and addresses. A new kind appears only for a new target, or
// under a new option that is off by default, so a host never meets one that it did not ask for.

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tensorc/function.hpp"

namespace tensorc::codegen {

struct Options {
  /// "cpu" (this one), "x86-64", "x86-64-v3", "x86-64-v4", "aarch64", "opencl", "wgsl", "wgsl-f16", "sm_NN", "sm_90a",
  /// or "cuda", which means sm_90. Code for sm_90a is faster on a GPU of compute capability 9.0, and runs on no other.
  std::string target = "cpu";
  /// Without them, a plan has no steps for BLAS: products are generated kernels too.
  bool library_calls = true;
  /// Whether to fill `Kernel::code`. For CUDA that needs NVRTC.
  bool compile = true;
  /// The threads or multiprocessors that will share a launch's blocks. 0 leaves it to the target.
  int processors = 0;
  /// A power of two that will divide the address of every input and output, if their descriptors promise less.
  std::int64_t alignment = 0;
  /// A C identifier. Kernels are named NAME_kernel_0, NAME_kernel_1, ...
  std::string name = "tensorc";
};

enum class Language : std::uint8_t { llvm, cuda, opencl, wgsl };

/// On a CPU, it runs a range of blocks on the calling thread, and needs only C's math library:
///
///     void name(void* const* arguments, const int64_t* sizes, int64_t first_block, int64_t end_block)
///
/// For CUDA, its parameters are the arguments and then the sizes, and its grid has one dimension.
///
/// For OpenCL, each argument is two parameters: a `cl_mem`, and the offset in it in bytes as a `cl_long`. The sizes
/// follow. Its range has one dimension, with a work-group for each block.
///
/// For WGSL, binding n of group 0 is argument n: a storage buffer, which is read-only unless it is `written`. The next
/// binding is a uniform buffer of the sizes, with 32 bits for each.
struct Kernel {
  struct Argument {
    DType dtype = DType::f32;  ///< What the pointer points to.
    bool written = false;
  };

  std::string name;
  std::string source;  ///< LLVM IR, OpenCL C 1.2, WGSL, or CUDA C++ that must be compiled with --fmad=false.
  std::string code;    ///< The bytes of a position-independent object file, or PTX. Others have none.
  std::vector<Argument> arguments;
  std::vector<DType> sizes;       ///< The type in which a GPU takes each.
  int threads = 1;                ///< In a block.
  std::int64_t shared_bytes = 0;  ///< The dynamic shared memory that a launch must ask for.
};

/// A place in memory, in bytes from element (0, ..., 0) of an input or output, or from the start of the workspace.
struct Address {
  enum class Base : std::uint8_t { input, output, workspace };

  Base base = Base::workspace;
  int position = 0;  ///< Of the input or output.
  std::int64_t offset = 0;
};

struct Launch {
  int kernel = 0;  ///< In `Plan::kernels`.
  std::vector<Address> arguments;
  std::vector<std::int64_t> sizes;
  std::int64_t blocks = 1;                   ///< From 1 to 2^31 - 1. They may run in any order, or at once.
  std::array<std::int64_t, 2> workgroups{};  ///< For WGSL: the counts to dispatch along x and y.
};

/// Sets consecutive bytes to zero.
struct Fill {
  Address address;
  std::int64_t bytes = 0;
};

/// A row-major matrix as BLAS takes it.
struct Matrix {
  enum class Form : std::uint8_t { plain, transposed, adjoint };

  Address address;
  std::int64_t leading = 1;  ///< Elements from one stored row to the next.
  Form form = Form::plain;
};

/// One axis of a batch of calls, with the strides of the three matrices in elements.
struct BatchAxis {
  std::int64_t count = 1;
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t c = 0;
};

/// c = alpha * a * b + beta * c, with a of m x k and b of k x n once their forms are applied. `c` is plain, and is not
/// read when beta is 0. Extents, leading dimensions and counts are from 1 to 2^31 - 1.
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
};

/// Exactly one of its actions is set.
struct Step {
  std::string name;  ///< What it computes, for people.
  std::optional<Launch> launch;
  std::optional<Fill> fill;
  std::optional<Gemm> gemm;
};

/// A demand on the data, such as that indices are in range. Once all steps are done, the 32-bit integer at `address` is
/// 0 if it was met. Otherwise it is a value that fails it, or the nearest to that, and the outputs are not to be used.
struct Check {
  Address address;
  std::string demand;  ///< For people.
};

/// Steps to take in order. Outputs must not overlap inputs or each other, and every element of them is written.
struct Plan {
  Language language = Language::llvm;
  /// How the tensors must lie, alignment included.
  std::vector<Descriptor> inputs;
  std::vector<Descriptor> outputs;
  std::int64_t workspace_bytes = 0;
  std::int64_t workspace_alignment = 1;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  /// For WGSL, the sizes of the buffers that the workspace is. There each address is a whole buffer: one of these, by
  /// its `position`, or a tensor's own, which starts at its lowest element and is padded to a multiple of 16 bytes.
  std::vector<std::int64_t> workspace_buffers{};
  std::vector<Check> checks{};
};

/// Plans for row-major outputs, or for the given ones.
TENSORC_API Plan generate(const Function& function, const std::vector<Descriptor>& inputs, const Options& options = {});
TENSORC_API Plan generate(const Function& function, const std::vector<Descriptor>& inputs,
                          const std::vector<Descriptor>& outputs, const Options& options);

/// The values that a dynamic axis with this name is to have.
struct Range {
  std::string name;
  std::int64_t least = 2;
  std::int64_t most = 1 << 20;
};

/// One set of kernels for many sizes. Its expressions are in the names of the dynamic axes, with `+`, `-`, `*`, `max`,
/// and `//` for division that rounds down.
struct GeneralPlan {
  /// A number of the plan that depends on the sizes.
  struct Formula {
    std::string place;  ///< As in "steps[0].launch.blocks".
    std::string expression;
  };

  Plan plan;  ///< For the sizes that it was made with.
  std::vector<Formula> formulas;
  /// All must hold of the sizes, as "n >= 2" does. Besides the ranges, they are what the kernels cannot do without.
  std::vector<std::string> conditions;
  /// The plan for other inputs, without its kernels, which are those of `plan`. Throws unless they meet the conditions.
  std::function<Plan(const std::vector<Descriptor>& inputs)> at;
};

/// Plans a function that has dynamic axes, with row-major outputs. The kernels are tuned for the sizes of `inputs`.
/// An axis without a range gets the default one.
TENSORC_API GeneralPlan generate_general(const Function& function, const std::vector<Descriptor>& inputs,
                                         const std::vector<Range>& ranges = {}, const Options& options = {});

struct File {
  std::string name;
  std::string content;
};

/// NAME.h and either NAME.o or NAME.cu: a C function that needs no tensorc, with row-major outputs. On a CPU it runs
/// its kernels on the calling thread. Of the options, it uses `target`, `library_calls` and `name`. It assumes the
/// alignment of an element on a CPU and 16 bytes on a GPU, whatever the descriptors say.
TENSORC_API std::vector<File> export_function(const Function& function, const std::vector<Descriptor>& inputs,
                                              const Options& options);

}  // namespace tensorc::codegen
