#include "ir/tile/batched/routines.hpp"

#include "ir/fail.hpp"

namespace tensorc::ir::tile::batched {

bool overwrites(const Call& call, int operand) {
  return call.routine != Routine::eigh && (call.routine != Routine::solve_triangular || operand == 1);
}

Sizes room_for(const Call& call, int operand) {
  const auto& [rows, columns] = call.operands.at(operand);
  const bool is_band = call.routine == Routine::band_cholesky || call.routine == Routine::band_solve;
  return Shape(Sizes{rows + (is_band ? call.operands.front().columns : Size(0)), columns});
}

std::vector<Array> write_call(Writer& out, const Call& call, std::span<const Array> operands) {
  const Array& a = operands.front();
  switch (call.routine) {
    case Routine::cholesky: return write_cholesky(out, a);
    case Routine::solve_triangular: return write_substitution(out, a, operands.back(), call.triangle);
    case Routine::lu: return write_lu(out, a);
    case Routine::qr: return write_qr(out, a);
    case Routine::eigh: return write_eigh(out, a);
    case Routine::svd: return write_svd(out, a);
    case Routine::band_cholesky: return write_band_cholesky(out, call, a);
    case Routine::band_solve: return write_band_solve(out, call, a, operands.back());
    default: bug("the routine {} has no program of tiles", info_of(call.routine).name);
  }
}

}  // namespace tensorc::ir::tile::batched
