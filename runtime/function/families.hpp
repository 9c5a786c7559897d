#pragma once

// A family is one plan with symbolic sizes, which serves every call that passes its guards.

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "runtime/function/executable.hpp"
#include "runtime/function/symbolic_signature.hpp"
#include "tensorc/function.hpp"

namespace tensorc::runtime {

struct SymbolicPlan {
  SymbolicSignature signature;
  compiler::symbolic::Plan plan;
};

/// The layouts of a call's inputs, and then of the outputs that it is given.
using CallLayouts = std::span<const Descriptor* const>;

/// Gives the fallback for the call at hand. It is asked only if the plan needs one.
using FallbackSource = std::function<Executable::Fallback()>;

class Family {
 public:
  Family(SymbolicPlan planned, Backend& backend);

  /// Null if the call is none of the family's.
  std::shared_ptr<const Executable> member_for(CallLayouts call, const FallbackSource& fallback) const;

 private:
  Executable::Kernels kernels_;
  SymbolicPlan planned_;
  ir::Symbols symbols_;  ///< A copy, which a size that a body has kept cannot add guards to.
  Backend* backend_;
};

/// How the axes that are declared to vary do so, for a function that has had no other call.
std::vector<TensorVariation> declared_variations(CallLayouts call, const DynamicAxes& declared);

/// The families of one function for one device and one list of types, ranks and alignments. It also watches the calls
/// that none of them serves, to see which sizes vary. Safe from several threads.
class Families {
 public:
  std::shared_ptr<const Executable> find(CallLayouts call, const FallbackSource& fallback) const;

  /// Notes a call that needs a new plan. Returns how its sizes vary, or nothing if it is to get a plan of its own.
  std::vector<TensorVariation> note_miss(CallLayouts call, const DynamicAxes& declared, bool may_guess);

  void add(std::shared_ptr<const Family> family);
  /// Says that a symbolic plan has served no more than its own call. Tries then grow rarer, until one succeeds.
  void note_failure();

 private:
  /// The first few distinct values of an extent or stride.
  using Values = std::set<std::int64_t>;
  struct Seen {
    Values extents;
    Values strides;
    bool are_aligned = true;
  };

  std::vector<std::shared_ptr<const Family>> families_;
  std::vector<Seen> seen_;  ///< For each axis of each tensor.
  int failures_ = 0;        ///< In a row.
  std::int64_t misses_to_skip_ = 0;
};

}  // namespace tensorc::runtime
