#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensorc/expr.hpp"
#include "tensorc/options.hpp"
#include "tensorc/tensor.hpp"

namespace tensorc {

namespace detail {

/// A tensor, dense or block-sparse.
template <typename T>
concept IsTensor = std::convertible_to<const T&, Tensor> && !std::same_as<T, Expr>;

/// The arguments of a call inside a trace: some `Expr`s, and perhaps numbers.
template <typename... Inputs>
concept AreTraced = (std::same_as<Inputs, Expr> || ...) && (std::convertible_to<Inputs, Expr> && ...);

}  // namespace detail

struct CallOptions {
  Stream stream{};
  /// For results and workspace. Null means the device's pool.
  std::shared_ptr<Allocator> allocator{};
  /// Where a call without tensors runs, if not on the CPU. Any tensors must be on it.
  std::optional<Device> device{};
};

/// A tensor, or a number, which promotes like a literal: an f32 tensor times 0.5 is f32. An `Expr` here has no inputs,
/// and is compiled in.
struct CallInput {
  // NOLINTBEGIN(*-explicit-*)
  template <detail::IsTensor T>
  CallInput(const T& tensor) : content(static_cast<const Tensor&>(tensor)) {}
  template <detail::IsNumber T>
  CallInput(T number) : content(detail::widened(number)) {}
  template <std::same_as<Expr> Constant>
  CallInput(const Constant& constant) : content(std::in_place_type<Expr>, constant) {}
  CallInput(const TensorElement& element) : content(element.tensor()) {}
  // NOLINTEND(*-explicit-*)

  std::variant<Tensor, detail::Number, Expr> content;
};

/// A braced list, a vector, an array or a span of them.
class CallInputs : public std::span<const CallInput> {
 public:
  using std::span<const CallInput>::span;
  CallInputs(std::initializer_list<CallInput> list) : span(list.begin(), list.size()) {}
};

/// The forms that a program takes on its way to machine code.
enum class Stage : std::uint8_t { ir, plan, loops, source, assembly, tiles };

/// What a call would do.
struct PlanInfo {
  struct Step {
    enum class Kind : std::uint8_t { kernel, library, fill, check };

    Kind kind = Kind::kernel;
    std::string name;    ///< What it computes.
    std::string reason;  ///< Why it goes this way.
    double flops = 0;    ///< What it executes.
    double bytes = 0;    ///< What it must read and write.
  };

  std::vector<Step> steps;
  double flops = 0;  ///< Of all steps, as are the `bytes`.
  double bytes = 0;
  std::int64_t workspace_bytes = 0;
  double dense_flops = 0;                 ///< Of the program as written, with every element of every tensor computed.
  std::vector<std::string> identities{};  ///< Those of linear algebra that it uses, each as a sentence that says why.
};

/// For each input, a name for each axis whose extent varies between calls, and "" for the others. An input whose list
/// is empty or missing has none. Axes with one name are expected to have one extent.
using DynamicAxes = std::vector<std::vector<std::string>>;

/// A program for inputs of any types, shapes and strides, on any device. The first call with each such signature
/// compiles it, and later ones only launch. Once an extent has had eight values, one plan serves a range of them.
/// Copies share their cache. Every member is safe from several threads.
class TENSORC_API Function {
 public:
  /// Builds the results from the inputs. It runs for each new signature, perhaps on several threads at once.
  using Body = std::function<std::vector<Expr>(const std::vector<Expr>&)>;

  /// Without names, it takes any number of inputs. `compile` and `jit` are the usual ways to make one.
  Function(Body body, std::optional<std::vector<std::string>> input_names, const Options& options = {});

  /// The same program, whose plans serve a range of these extents from the first call on. Its body should read
  /// `Expr::extents` in the place of `shape`.
  Function with_dynamic_axes(DynamicAxes axes) const;

  /// In the order in which a call takes them. Empty if it takes any number.
  const std::vector<std::string>& input_names() const;

  /// The descriptors of the results that `call` would return.
  std::vector<Descriptor> output_descriptors(const std::vector<Descriptor>& inputs) const;

  /// Runs a program that has one result, on the device where the inputs are.
  template <std::convertible_to<CallInput>... Inputs>
    requires(!detail::AreTraced<Inputs...>)
  Tensor operator()(const Inputs&... inputs) const {
    using Input = std::conditional_t<(detail::IsTensor<Inputs> && ...), Tensor, CallInput>;
    return call_one(std::array<Input, sizeof...(Inputs)>{inputs...});
  }
  Tensor call_one(Tensors inputs, const CallOptions& options = {}) const;

  /// Runs a program with any number of results, which are new and row-major.
  std::vector<Tensor> call(Tensors inputs, const CallOptions& options = {}) const;

  /// Writes the results into `outputs`, which may be strided, and must not overlap themselves or each other.
  /// Where one overlaps an input, the result is as if all inputs had been read first.
  void call_into(Tensors inputs, Tensors outputs, const CallOptions& options = {}) const;

  /// The same three, with numbers among the inputs. A new value compiles nothing, unless it stands where a literal
  /// must, or is an integer that would wrap. They are templates so that a list of tensors is not ambiguous.
  template <typename = void>
  Tensor call_one(CallInputs inputs, const CallOptions& options = {}) const {
    return call_one_mixed(inputs, options);
  }
  template <typename = void>
  std::vector<Tensor> call(CallInputs inputs, const CallOptions& options = {}) const {
    return call_mixed(inputs, options);
  }
  template <typename = void>
  void call_into(CallInputs inputs, Tensors outputs, const CallOptions& options = {}) const {
    call_into_mixed(inputs, outputs, options);
  }

  /// Inside the body of another function, makes this program a part of that one, whose options then apply.
  template <typename... Inputs>
    requires detail::AreTraced<Inputs...>
  Expr operator()(const Inputs&... inputs) const {
    return call_one_traced({Expr(inputs)...});
  }
  std::vector<Expr> call_traced(const std::vector<Expr>& inputs) const;

  /// Runs the program in the slow reference interpreter. The inputs may be anywhere; the results are on the CPU.
  std::vector<Tensor> interpret(Tensors inputs) const;

  /// These three need no GPU. `target` is a device, or a target of <tensorc/codegen.hpp>; "cuda" and "opencl" are
  /// the first such device if there is one. The descriptors' alignment counts: a new tensor's is
  /// `Allocator::alignment`.
  std::string dump(const std::vector<Descriptor>& inputs, Stage stage = Stage::source,
                   std::string_view target = "cpu") const;
  PlanInfo plan(const std::vector<Descriptor>& inputs, std::string_view target = "cpu") const;
  /// For people, in UTF-8: a picture of where each matrix is zero or never read, and the steps with their reasons.
  std::string explain(const std::vector<Descriptor>& inputs, std::string_view target = "cpu") const;

  /// Private to the library.
  class Impl;

 private:
  Tensor call_one_mixed(CallInputs inputs, const CallOptions& options) const;
  std::vector<Tensor> call_mixed(CallInputs inputs, const CallOptions& options) const;
  void call_into_mixed(CallInputs inputs, Tensors outputs, const CallOptions& options) const;
  Expr call_one_traced(const std::vector<Expr>& inputs) const;

  std::shared_ptr<Impl> impl_;
};

/// Parses a program in tensorc's language.
TENSORC_API Function compile(std::string_view text, const Options& options = {});

/// The kernels that this process has compiled, which all functions share.
struct CacheInfo {
  std::int64_t compilations = 0;
  std::int64_t hits = 0;     ///< The times that a new plan found a kernel already compiled.
  std::int64_t kernels = 0;  ///< In the cache now.
};

TENSORC_API CacheInfo cache_info();

}  // namespace tensorc
