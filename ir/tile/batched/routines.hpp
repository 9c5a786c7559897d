#pragma once

// Each routine of `ir/tensor/routine.hpp` as a program of tiles.

#include <span>
#include <vector>

#include "ir/tile/batched/writer.hpp"

namespace tensorc::ir::tile::batched {

/// Whether a routine works in the tile of an operand, which nothing else may then read.
bool overwrites(const Call& call, int operand);

/// The shape of that tile. A band's has spare rows at the end, which the routine fills.
Sizes room_for(const Call& call, int operand);

/// Writes a call, and returns the tiles that hold its results, each from its first element on. An operand may hold
/// anything outside the triangle that is read of it.
std::vector<Array> write_call(Writer& out, const Call& call, std::span<const Array> operands);

// The routines, by the files that they are in.
std::vector<Array> write_cholesky(Writer& out, const Array& a);
std::vector<Array> write_substitution(Writer& out, const Array& t, const Array& x, Triangle triangle);
std::vector<Array> write_lu(Writer& out, const Array& a);

std::vector<Array> write_qr(Writer& out, const Array& a);
std::vector<Array> write_eigh(Writer& out, const Array& a);
std::vector<Array> write_svd(Writer& out, const Array& a);

std::vector<Array> write_band_cholesky(Writer& out, const Call& call, const Array& band);
std::vector<Array> write_band_solve(Writer& out, const Call& call, const Array& band, const Array& x);

}  // namespace tensorc::ir::tile::batched
