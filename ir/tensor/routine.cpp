#include "ir/tensor/routine.hpp"

#include <array>
#include <cmath>

#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

using Form = RoutineInfo::Form;
using ResultType = RoutineInfo::Type;

/// Exchanges of rows widen the upper band by the lower one.
double flops_of_band_solve(double n, double columns, const Call& call) {
  const auto below = static_cast<double>(call.below);
  const double above = estimate(call.operands.front().columns) - 1 - (call.pivots ? 0 : below);
  return n * (below * (2 * above + 1) + columns * (2 * below + 2 * above + 1));
}

double comparisons(double /*rows*/, double n, const Call& /*call*/) { return n * std::log2(n); }

template <int thirds>
double cubes(double n, double /*columns*/, const Call& /*call*/) {
  return thirds * n * n * n / 3;
}

}  // namespace

const RoutineInfo& info_of(Routine routine) {
  constexpr RoutineInfo::Result matrix{Form::like_last_operand};
  constexpr RoutineInfo::Result square{Form::square};
  constexpr RoutineInfo::Result number{Form::number};
  constexpr RoutineInfo::Result spectrum{Form::vector, ResultType::real};
  constexpr int abstract = -1;
  using Given = const Call&;
  static const auto* const table = new std::array<RoutineInfo, static_cast<int>(Routine::posdef) + 1>{{
      {"cholesky", {matrix}, 0, cubes<1>},
      {"solve_triangular", {matrix}, 0, [](double n, double m, Given) { return n * n * m; }},
      {"lu", {matrix, {Form::vector, ResultType::subscript}, number}, 0, cubes<2>},
      {"qr", {matrix, square}, 0, [](double m, double n, Given) { return 4 * n * n * (m - n / 3); }},
      {"eigh", {spectrum, matrix}, 1, cubes<14>},
      {"svd", {matrix, spectrum, square}, 0, [](double m, double n, Given) { return n * n * (6 * m + 8 * n); }},
      {"argsort", {matrix}, 0, comparisons},
      {"sort", {matrix}, 0, comparisons},
      {"band_cholesky", {matrix}, 0, [](double n, double width, Given) { return n * width * width; }},
      {"band_solve", {matrix, {Form::vector}}, 0, flops_of_band_solve},
      {"solve", {matrix}, abstract, [](double n, double m, Given) { return 2 * n * n * (n / 3 + m); }},
      {"det", {number}, abstract, cubes<2>},
      {"slogdet", {number, {Form::number, ResultType::real}}, abstract, cubes<2>},
      {"adjugate", {matrix}, abstract, cubes<6>},
      {"posdef", {matrix}, abstract, cubes<0>},
  }};
  return (*table)[static_cast<int>(routine)];
}

Sizes item_shape_of(const Call& call, int result) {
  const auto& [rows, columns] = call.operands.back();
  const Size side = call.routine == Routine::band_solve ? rows : columns;
  switch (info_of(call.routine).results.at(result).form) {
    case Form::like_last_operand: return {rows, columns};
    case Form::square: return {side, side};
    case Form::vector: return {side};
    case Form::number: break;
  }
  return {};
}

DType result_type_of(const Call& call, int result, DType dtype) {
  const ResultType type = info_of(call.routine).results.at(result).type;
  if (type == ResultType::subscript) return DType::i32;
  return type == ResultType::real ? real_type(dtype) : dtype;
}

}  // namespace tensorc::ir
