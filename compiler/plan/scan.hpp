#pragma once

#include "compiler/plan/ledger.hpp"

namespace tensorc::compiler {

/// Adds the kernel for a tensor that is a scan: in parts, if it has too few rows to keep the machine busy.
void add_scan(Ledger& ledger, StoredId id, const Target& target);

}  // namespace tensorc::compiler
