#pragma once

// What the analyses find in a program as it was written, for showing to people.

#include <optional>
#include <string>
#include <vector>

#include "compiler/analyze/permutations.hpp"
#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"
#include "tensorc/options.hpp"

namespace tensorc::compiler {

/// The structure of a matrix, or of a batch of them. The zones are over the last two axes.
struct Portrait {
  std::string name;  ///< A variable, or how it is made: "tril(A) @ B".
  ir::Definition tensor;
  ir::Zone support;              ///< It is zero everywhere else.
  std::vector<ir::Zone> demand;  ///< Nothing else is read. None of these holds another.
  std::vector<Interchangeable> symmetries;
};

/// Of the inputs, variables, products, factors with zeros, and results that are matrices, in the program's order.
std::vector<Portrait> portraits_of(const ir::Program& program, const Options& options);

/// What it takes to compute every definition over its whole box.
double dense_flops(const ir::Program& program);

}  // namespace tensorc::compiler
