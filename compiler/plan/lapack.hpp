#pragma once

// Fits a call that goes to the library onto the layouts of its operands and results.

#include <functional>

#include "compiler/plan/ledger.hpp"

namespace tensorc::compiler {

/// Adds the jobs that write `value` into a stored tensor, wherever `wanted` holds.
using MapWriter = std::function<void(const ir::Scalar& value, const ir::Scalar& wanted, const char* reason)>;

class LibraryCalls {
 public:
  LibraryCalls(const ir::Program& program, Ledger& ledger, const Target& target);

  /// Places one result of a call. That which the library makes in place must come last. For it, `write` puts the
  /// operand into its memory, and the call follows.
  void place(StoredId id, const MapWriter& write);

 private:
  TensorLayout layout_for_library(const ir::Definition& result) const;
  void add_decomposition(StoredId id, const MapWriter& write);

  Ledger& ledger_;
  const Target& target_;
  ir::NodeSet<ir::Definition> used_;
  ir::NodeMap<ir::Definition, StoredId> further_results_;
};

}  // namespace tensorc::compiler
