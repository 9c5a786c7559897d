#pragma once

#include <complex>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/function/function_impl.hpp"

namespace tensorc::runtime {

/// Turns a call with numbers and constants among its inputs into one on tensors alone, of a variant of the function.
/// A number becomes an input of rank 0 where that computes what a literal would, and is otherwise compiled in.
class MixedCall {
 public:
  MixedCall(const Function& function, CallInputs inputs, Tensors outputs, const CallOptions& options);
  MixedCall(const MixedCall&) = delete;
  MixedCall& operator=(const MixedCall&) = delete;

  const Function& function() const { return *variant_; }
  Tensors inputs() const { return tensors_; }

 private:
  /// Sets the members for the variant that takes the numbers as inputs, or that has them compiled in.
  void bind(Function::Impl& function, CallInputs inputs, bool as_literals);
  bool numbers_can_be_inputs() const;

  std::shared_ptr<const Function> variant_;
  std::vector<Tensor> tensors_;
  std::vector<std::size_t> numbers_;           ///< Their positions among the tensors.
  std::vector<std::complex<double>> storage_;  ///< Room for a number of any type at each position.
};

}  // namespace tensorc::runtime
