#pragma once

#include "ir/loop/kernel.hpp"

namespace tensorc::compiler::c {

/// The same kernel with a scalar for each lane, as a GPU thread runs it. Shuffles become renaming.
///
/// Vectors remain only as *packs*: what one naturally aligned access of at most `pack_bytes` moves, under a scalar
/// mask or none. A loaded pack is used only by shuffles that pick one lane; a stored one is a shuffle of scalars, in
/// order, or such a shuffle of f32 cast to f16 or bf16. With 8 lanes of f32 aligned to 16 bytes,
///
///     y[i] = -x[i]     becomes     p = x[i], q = x[i + 4], y[i] = {-p.0, ..., -p.3}, y[i + 4] = {-q.0, ..., -q.3}
///
/// Matrix products and their loads keep their vectors as packs too, and a bitcast to u32 takes a pack of two.
ir::loop::Kernel split_lanes(const ir::loop::Kernel& kernel, int pack_bytes);

}  // namespace tensorc::compiler::c
