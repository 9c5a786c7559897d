#include "compiler/plan/workspace.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <variant>

#include "ir/overloaded.hpp"

namespace tensorc::compiler {
namespace {

void for_each_address(symbolic::Step& step, const std::function<void(symbolic::Address&)>& visit) {
  std::visit(Overloaded{[&](symbolic::Launch& launch) { std::ranges::for_each(launch.arguments, visit); },
                        [&](symbolic::Gemm& call) {
                          for (auto* matrix : {&call.a, &call.b, &call.c}) visit(matrix->address);
                          if (call.scales) visit(*call.scales);
                        },
                        [&](symbolic::LibraryCall& call) {
                          const std::size_t results = ir::info_of(call.routine).results.size();
                          visit(call.c.address);
                          if (results > 1 || call.routine == ir::Routine::solve_triangular) visit(call.a.address);
                          if (results > 2) visit(call.b.address);
                        },
                        [&](auto& fill_or_check) { visit(fill_or_check.address); }},
             step.action);
}

}  // namespace

symbolic::Address Workspace::take(const Size& bytes) {
  parts_.push_back({first_fit(bytes), ir::round_up(max_of(bytes, 1), workspace_alignment)});
  return {Address::Base::workspace, static_cast<int>(parts_.size()) - 1};
}

Size Workspace::first_fit(const Size& bytes) {
  if (!is_buffers_) return arena_.take(bytes);
  if (const auto spare = spare_.lower_bound(bytes); spare != spare_.end()) return spare_.extract(spare).mapped();
  const Size start = arena_.take(bytes);
  buffers_.emplace(start, arena_.size() - start);
  return start;
}

void Workspace::release(const symbolic::Address& address) {
  Part& part = parts_[address.position];
  part.end_of_life = parts_.size();
  if (!is_buffers_) return arena_.release(part.start);
  spare_.emplace(buffers_.at(part.start), part.start);
}

/// In the order of the steps, small parts that live long split the room that a later large one needs. So this places
/// the largest first, if that takes less. Gives the bytes in all.
Size Workspace::repack() {
  if (is_buffers_ || std::ranges::any_of(parts_, &Size::is_symbolic, &Part::bytes)) return arena_.size();
  const auto bytes_of = [&](std::size_t n) { return parts_[n].bytes.example(); };
  std::vector<std::size_t> by_size(parts_.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), bytes_of);

  std::vector<std::int64_t> starts(parts_.size());
  std::vector<std::size_t> by_start;
  const auto start_of = [&](std::size_t n) { return starts[n]; };
  std::int64_t total = 0;
  for (const std::size_t n : by_size) {
    for (const std::size_t other : by_start) {
      if (starts[other] >= starts[n] + bytes_of(n)) break;
      if (n < parts_[other].end_of_life && other < parts_[n].end_of_life)
        starts[n] = std::max(starts[n], starts[other] + bytes_of(other));
    }
    total = std::max(total, starts[n] + bytes_of(n));
    if (total >= arena_.size().example()) return arena_.size();
    by_start.insert(std::ranges::upper_bound(by_start, starts[n], {}, start_of), n);
  }
  for (std::size_t n = 0; n < parts_.size(); ++n) parts_[n].start = starts[n];
  return total;
}

void Workspace::settle(symbolic::Plan& plan) && {
  plan.workspace_bytes = repack();
  for (const auto& [start, size] : buffers_) plan.workspace_buffers.push_back(size);
  for (symbolic::Step& step : plan.steps) {
    for_each_address(step, [&](symbolic::Address& address) {
      if (address.base == Address::Base::workspace)
        address = {address.base, 0, parts_[address.position].start + address.offset};
    });
  }
}

}  // namespace tensorc::compiler
