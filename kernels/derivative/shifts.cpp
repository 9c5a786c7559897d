#include "kernels/derivative/shifts.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/derivative/arithmetic.hpp"
#include "kernels/derivative/marks.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// How a value changes if `d` is added to one element of the extremum: it gains `rate * d`, or is multiplied by the
/// exponential of that. A rate of 0 is both.
struct Response {
  double rate = 0;
  bool multiplies = false;
  std::optional<Scalar> element{};  ///< The load of that element, unless the rate is 0.

  bool adds() const { return rate == 0 || !multiplies; }
  bool scales() const { return rate == 0 || multiplies; }
  Response with(double new_rate, bool now_multiplies) const {
    return new_rate == 0 ? Response{} : Response{new_rate, now_multiplies, element};
  }
  friend bool operator==(const Response&, const Response&) = default;
};

/// Nothing if the value changes in any other way.
using MaybeResponse = std::optional<Response>;

std::optional<double> real_constant(const Scalar& x) {
  return x.op() == Op::constant && ir::is_float(x.dtype()) ? std::optional(std::get<double>(x.value())) : std::nullopt;
}

/// Whether a constant stays what it is under a response, as 0 does when it is scaled.
bool absorbs(const Scalar& x, const Response& response) {
  const std::optional<double> value = real_constant(x);
  return value && (std::isinf(*value) || (*value == 0 && response.multiplies));
}

/// Of a node that gives one of two operands, or with `multiplies` their sum.
MaybeResponse common_response(const Scalar& a, const Response& of_a, const Scalar& b, const Response& of_b) {
  if (of_a == of_b || absorbs(b, of_a)) return of_a;
  return absorbs(a, of_b) ? MaybeResponse(of_b) : std::nullopt;
}

MaybeResponse response_of_binary(const Scalar& node, const Response& a, const Response& b) {
  if (a.element && b.element && a.element != b.element) return std::nullopt;
  const Response& either = a.element ? a : b;
  const Op op = node.op();
  const double rate = op == Op::sub || op == Op::div ? a.rate - b.rate : a.rate + b.rate;
  if (op == Op::add || op == Op::sub) {
    if (a.adds() && b.adds()) return either.with(rate, false);
    return common_response(node.operand(0), a, node.operand(1), b);
  }
  if (op == Op::minimum || op == Op::maximum) return common_response(node.operand(0), a, node.operand(1), b);
  if (op != Op::mul && op != Op::div) return std::nullopt;
  if (a.scales() && b.scales()) return either.with(rate, true);
  if (const auto c = real_constant(node.operand(1))) return a.with(op == Op::mul ? a.rate * *c : a.rate / *c, false);
  const std::optional<double> c = real_constant(node.operand(0));
  return c && op == Op::mul ? MaybeResponse(b.with(b.rate * *c, false)) : std::nullopt;
}

MaybeResponse response_of_node(const Scalar& node, const std::vector<Response>& of) {
  if (std::ranges::count(of, Response{}) == std::ssize(of)) return Response{};
  if (!ir::is_float(node.dtype()) || ir::is_read(node)) return std::nullopt;
  if (ir::is_binary(node.op())) return response_of_binary(node, of[0], of[1]);
  const Response& a = of[0];
  switch (node.op()) {
    case Op::select: return common_response(node.operand(1), of[1], node.operand(2), of[2]);
    case Op::cast: return a;
    case Op::neg: return a.multiplies ? a : a.with(-a.rate, false);
    case Op::exp: return a.adds() ? MaybeResponse(a.with(a.rate, true)) : std::nullopt;
    case Op::log: return a.scales() ? MaybeResponse(a.with(a.rate, false)) : std::nullopt;
    default: return std::nullopt;
  }
}

using Responses = ir::NodeMap<Definition, Response>;

MaybeResponse response_of_tensor(const Definition& tensor, const Responses& known) {
  ir::NodeMap<Scalar, Response> responses;
  for (const Scalar& node : ir::nodes_of(tensor.body())) {
    std::vector<Response> of;
    for (const Scalar& operand : node.operands()) of.push_back(responses.at(operand));
    MaybeResponse response = response_of_node(node, of);
    if (const auto read = ir::is_read(node) ? known.find(node.tensor()) : known.end(); read != known.end()) {
      response = read->second;
      if (node.op() == Op::gather || !response->element) return std::nullopt;
      response->element = ir::substitute(*response->element, node.subscripts());
    }
    if (!response) return std::nullopt;
    responses.emplace(node, *response);
  }
  const Response& term = responses.at(tensor.body());
  if (!term.element || tensor.kind() == Definition::Kind::map) return term;
  const bool is_one_element = std::bit_width(term.element->variables()) <= tensor.shape().size();
  const bool keeps = tensor.combiner() == Op::add ? term.multiplies : tensor.combiner() != Op::mul;
  return tensor.kind() == Definition::Kind::reduce && is_one_element && keeps ? MaybeResponse(term) : std::nullopt;
}

bool is_extremum(Op op) { return op == Op::maximum || op == Op::minimum; }

bool only_moves(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::map && (tensor.body().op() == Op::load || tensor.body().op() == Op::cast);
}

/// Whether a tensor is an extremum, or one of `peaks` that is moved, bounded or replaced where it is infinite.
bool is_peak(const Definition& tensor, const ir::NodeSet<Definition>& peaks) {
  if (!ir::is_float(tensor.dtype())) return false;
  if (tensor.kind() != Definition::Kind::map)
    return tensor.kind() == Definition::Kind::reduce && is_extremum(tensor.combiner());
  const auto is_like_peak = [&](const Definition& operand) {
    return peaks.contains(operand) && ir::element_count(operand.shape()) == ir::element_count(tensor.shape());
  };
  return (only_moves(tensor) || is_extremum(tensor.body().op()) || tensor.body().op() == Op::select) &&
         std::ranges::any_of(ir::operands_of(tensor), is_like_peak);
}

}  // namespace

std::vector<Definition> harmless_shifts(const std::vector<Definition>& definitions,
                                        std::span<const Definition> results) {
  ir::NodeMap<Definition, std::vector<std::size_t>> readers;
  for (std::size_t n = 0; n < definitions.size(); ++n) {
    for (const Definition& operand : ir::operands_of(definitions[n])) readers[operand].push_back(n);
  }
  const ir::NodeSet<Definition> shown(results.begin(), results.end());
  const auto is_harmless = [&](const Definition& shift) {
    Responses responses{{shift, {1, false, ir::whole_load(shift)}}};
    std::set<std::size_t> open(readers[shift].begin(), readers[shift].end());
    while (!open.empty()) {
      const Definition& tensor = definitions[open.extract(open.begin()).value()];
      const MaybeResponse response = is_stopped(tensor) ? Response{} : response_of_tensor(tensor, responses);
      if (!response || (response->element && shown.contains(tensor))) return false;
      if (!response->element) continue;
      responses.emplace(tensor, *response);
      open.insert(readers[tensor].begin(), readers[tensor].end());
    }
    return !shown.contains(shift);
  };
  std::vector<Definition> shifts;
  ir::NodeSet<Definition> peaks;
  for (const Definition& tensor : definitions) {
    if (!is_peak(tensor, peaks)) continue;
    peaks.insert(tensor);
    if (!only_moves(tensor) && is_harmless(tensor)) shifts.push_back(tensor);
  }
  return shifts;
}

}  // namespace tensorc::kernels::derivative
