// Tile kernels as pipelines. A block stays on its processor, and works through tile after tile. Its last group of
// threads is the producer, which fills rings of shared memory. The others are consumers, with 64 rows or more each.
//
// Where whole widths are at hand, a consumer starts the products of the next step with the last ones of this step, and
// computes on the first while the second go on:
//
//     start s = q K' and o += p V;  wait for s;  p = f(s);  wait for o
#pragma once

#include <memory>

#include "compiler/lower/backend.hpp"

namespace tensorc::compiler {

/// The loads that a sweep's maps, folds and stores make along its columns, and that the producer can make instead.
std::vector<ir::Scalar> swept_loads(const ir::tile::Kernel& kernel);

/// The registers that each thread of so many consumers may plan on.
int consumer_registers(int consumers);

std::unique_ptr<Dots> pipelined_dots(TileBlock& block);

}  // namespace tensorc::compiler
