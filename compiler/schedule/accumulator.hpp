#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/element.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

class Strip;

/// An element that changes as a loop runs. With a `strip`, there is one for each of its steps.
class Register {
 public:
  Register(ir::loop::Builder& builder, const Element& initial, int lanes, Strip* strip = nullptr);

  Element read() const;
  void assign(const Element& value) const;

 private:
  ir::loop::Builder* builder_;
  Strip* strip_;
  std::vector<ir::loop::VariableId> parts_;
};

/// Adds `gain` to a `total` that stood at `before`, and keeps in `error` what rounding leaves out (Kahan's method).
void add_compensated(const Register& total, const Register& error, const Element& before, const Element& gain);

/// The running result of a reduction.
class Accumulator {
 public:
  /// A `compensated` sum carries its rounding error forward, so that its accuracy does not depend on its length.
  /// If it `joins_lanes` at each step, it keeps just one total, which suits a thread that works through them one by
  /// one.
  Accumulator(ir::loop::Builder& builder, ir::Op combiner, DType dtype, int lanes, bool compensated,
              Strip* strip = nullptr, bool joins_lanes = false);

  bool joins_lanes() const { return joined_lanes_ > 1; }

  /// Takes in the lanes of each term that its mask lets through.
  void add(std::span<const Element> terms, std::span<const Ref> masks);

  using Evaluate = std::function<std::vector<Element>(const ir::Scalar&)>;
  /// Gives each of `sums`, which are alike, its run of the points at which `evaluate` computes `term`. A plain sum
  /// takes a product of real floats in one instruction.
  static void add_terms(std::span<Accumulator> sums, const ir::Scalar& term, std::span<const Ref> masks,
                        const Evaluate& evaluate);

  Element result() const { return total_.read(); }

 private:
  void add_products(std::span<const Element> left, std::span<const Element> right, std::span<const Ref> masks);

  ir::Op combiner_;
  int joined_lanes_;
  Element identity_;
  Register total_;
  std::optional<Register> error_;
};

}  // namespace tensorc::compiler
