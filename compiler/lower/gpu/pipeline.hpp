// Tile kernels as pipelines. A block stays on its processor, and works through tile after tile. Its last group of
// threads is the producer, which fills rings of shared memory. The others are consumers, with 64 rows or more each.
//
// Where whole widths are at hand, consumers take turns at the tensor cores, so that one's exponentials go with
// another's products:
//
//     first consumer     o += p V,  s = q K'    p = f(s)               o += p V,  s = q K'
//     second consumer    p = f(s)               o += p V,  s = q K'    p = f(s)
#pragma once

#include <memory>

#include "compiler/lower/backend.hpp"

namespace tensorc::compiler {

/// The registers that each thread of so many consumers may plan on.
int consumer_registers(int consumers);

std::unique_ptr<Dots> pipelined_dots(TileBlock& block);

}  // namespace tensorc::compiler
