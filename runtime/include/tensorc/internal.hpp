#pragma once

// Not for users: what tensorc's own bindings and tools need. It is not installed, and may change at any time.

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensorc/function.hpp"

namespace tensorc::internal {

/// An argument of an op: None, a tensor or a number, a string, a type, or a tuple.
struct Argument {
  std::variant<std::monostate, Expr, std::string, DType, std::vector<Argument>> content;
};

/// Calls an op of `list_ops`, or an operator such as "//" or ".mT". The last arguments are named by `keywords`. It
/// gives one result, or several.
TENSORC_API std::variant<Expr, std::vector<Expr>> call_op(std::string_view name, const std::vector<Argument>& arguments,
                                                          const std::vector<std::string>& keywords);

/// A tensor as one that promotes like a literal, whatever its values.
TENSORC_API Expr as_number(const Expr& x);

/// The same values. The derivative of a `max` or `min` of them goes to the first of equal extrema, and is not shared.
TENSORC_API Expr favouring_first(const Expr& x);

/// The square matrices `x`, of which an element and its mirror image share their derivatives.
TENSORC_API Expr as_hermitian(const Expr& x);

/// Whether it promotes like a literal.
TENSORC_API bool is_weak(const Expr& x);
/// Whether it is a number or an extent, as an axis or a shape must be.
TENSORC_API bool is_literal(const Expr& x);

/// The value, if `expr` is a literal of the real kind.
TENSORC_API std::optional<double> real_literal(const Expr& expr);

/// Whether the inputs at the positions `numbers`, which are on the CPU and went through `as_number`, give what literals
/// of their values would. If not, an integer would wrap.
TENSORC_API bool computes_like_literals(const Function& function, Tensors inputs, std::span<const std::size_t> numbers);

/// False only if no element of one is an element of the other.
TENSORC_API bool may_share_memory(const Tensor& a, const Tensor& b);

/// As their namesakes in kernels/batch.hpp.
TENSORC_API std::vector<Expr> batched(const Function::Body& body, const std::vector<Expr>& batches);
TENSORC_API std::vector<Expr> traced_apart(const Function::Body& body, const std::vector<Expr>& arguments);

/// Runs `action` in the current trace, and drops the checks on data that it makes.
TENSORC_API void without_checks(const std::function<void()>& action);

/// For each of `tensors`, whether any of `results` is it or is computed from it.
TENSORC_API std::vector<bool> are_read(const std::vector<Expr>& tensors, const std::vector<Expr>& results);

/// Whether `x` is computed from no inputs but these.
TENSORC_API bool reads_only(const Expr& x, const std::vector<Expr>& inputs);

/// The elements of `x`, from the reference interpreter, where each of `inputs` has its one of `values`, which are on
/// the CPU. Nothing if `x` reads any other input.
TENSORC_API std::optional<Tensor> value_of(const Expr& x, const std::vector<Expr>& inputs, Tensors values);

/// Whether it is written `to_blocks(X)`.
TENSORC_API bool is_in_blocks(const Expr& result);

/// Of the tensors that go into them.
TENSORC_API std::size_t count_tensors(const std::vector<Expr>& results);

/// Makes each call of the program that is being traced fail, with `demand` in its message, if one of them is negative.
TENSORC_API void require_not_negative(const Expr& integers, const std::string& demand);

/// Whether they are computed in the same way.
TENSORC_API bool are_same(const Expr& a, const Expr& b);

/// One trace, as a function that takes only inputs of that signature, and never runs the body again.
struct Frozen {
  Function function;
  std::string digest;  ///< Of the program and the options. It is the same in every process.
};

TENSORC_API Frozen freeze(const Function::Body& body, const std::vector<Descriptor>& inputs, const Options& options);

/// "kernel", "library" and so on.
TENSORC_API std::string_view name_of(PlanInfo::Step::Kind kind);

/// Whether any result that the function has traced so far is written `to_blocks(X)`.
TENSORC_API bool gives_blocks(const Function& function);

/// `Function::call` for programs with blocks. `allocate` provides each dense result, or the values of a block-sparse
/// one.
TENSORC_API std::vector<Tensor> call_with_blocks(const Function& function, Tensors inputs, const CallOptions& options,
                                                 const std::function<Tensor(const Descriptor&)>& allocate);

/// Rounds down. The divisor must be positive.
TENSORC_API Size floor_div(const Size& a, const Size& b);
/// Such as "2 * n + 1".
TENSORC_API std::string expression_of(const Size& size);
/// Whether it is symbolic, and comes from `Function::with_dynamic_axes`.
TENSORC_API bool is_declared(const Size& size);

/// A call that has been planned, and can be made again on other memory that is laid out and aligned alike.
class TENSORC_API PreparedCall {
 public:
  /// Nothing if an input or a result has blocks.
  static std::optional<PreparedCall> of(const Function& function, Tensors inputs);

  /// They are row-major.
  const std::vector<Descriptor>& results() const;

  /// Checks nothing. No output may overlap anything, and each is aligned to 64 bytes. On a GPU, none of the memory may
  /// be that of tensorc's pool.
  void run(std::span<void* const> inputs, std::span<void* const> outputs, const CallOptions& options) const;

 private:
  struct Impl;

  std::shared_ptr<const Impl> impl_;
};

/// While it lives, a long call that this thread makes on the CPU calls `check` about ten times a second. If that
/// throws, the call ends with the same exception, and its outputs are partly written.
class TENSORC_API Interruptible {
 public:
  using Check = void (*)();

  explicit Interruptible(Check check);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  Check outer_;
};

/// One number of this type as NumPy prints it alone: "2.0", "1e-05", "(1+2j)", "True".
TENSORC_API std::string scalar_text(const detail::Number& number, DType dtype);

/// Folders to search for CUDA's libraries before the system's.
TENSORC_API void set_cuda_folders(const std::vector<std::string>& folders);
/// Opens "nvrtc", "cublas" or "cusolver" as a call on the newest GPU would, and gives the file's path.
TENSORC_API std::string find_cuda_library(std::string_view stem);

/// The threads that calls on the CPU use.
TENSORC_API int cpu_threads();

/// The machine's memory, within a container's limit.
TENSORC_API std::int64_t usable_memory_bytes();

/// The version of the OpenBLAS that is built in, and the kernels that it chose.
TENSORC_API std::string describe_blas();

/// What `compile` makes a function of.
struct Program {
  std::vector<std::string> input_names;
  Function::Body body;
  /// The same, which also gives the results' names. They are empty where the program has none.
  std::function<std::vector<Expr>(const std::vector<Expr>&, std::vector<std::string>& names)> body_with_names;
  std::vector<std::string> like_indices;  ///< The inputs that only stand where indices do.
};

TENSORC_API Program parse(std::string_view text);

/// The main rates of a named target, for all of its processors together, by their names in `compiler::Target`.
TENSORC_API std::map<std::string, double> assumed_rates(std::string_view target);

}  // namespace tensorc::internal
