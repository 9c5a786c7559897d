#include "ir/loop/phase_order.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/interval.hpp"

namespace tensorc::ir::loop {
namespace {

constexpr int tracked_bytes = 16;

template <typename Clock>
void merge(Clock& into, const Clock& other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

}  // namespace

PhaseOrder::PhaseOrder(const Kernel& kernel)
    : kernel_(kernel), subgroups_(ceil_div(kernel.threads, subgroup_size)), writers_(kernel.threads) {
  if (subgroups_.size() > most_subgroups) bug("a pipeline of {} threads cannot be simulated", kernel.threads);
  for (const Buffer& buffer : kernel.buffers) {
    const bool is_shared = buffer.space == Buffer::Space::shared;
    pieces_.emplace_back(is_shared ? ceil_div(buffer.size * size_of(buffer.element), tracked_bytes) : 0);
  }
}

PhaseOrder::Piece& PhaseOrder::piece_at(SharedPlace place) {
  return pieces_[place.buffer][place.offset * size_of(kernel_.buffers[place.buffer].element) / tracked_bytes];
}

PhaseOrder::Barrier& PhaseOrder::barrier_at(SharedPlace place) {
  const Buffer& buffer = kernel_.buffers[place.buffer];
  if (place.offset < 0 || place.offset >= buffer.size) bug("there is no barrier {}[{}]", buffer.name, place.offset);
  return barriers_[place];
}

void PhaseOrder::publish(std::vector<Piece*>& pieces, SharedPlace barrier) {
  for (Piece* piece : pieces) std::tie(piece->barrier, piece->phase) = std::pair(barrier, barrier_at(barrier).phase);
  pieces.clear();
}

void PhaseOrder::arrive(SharedPlace barrier, int thread) {
  publish(writers_[thread].stores, barrier);
  Clock& heard = subgroups_[thread / subgroup_size].heard;
  ++heard[thread / subgroup_size];
  merge(barrier_at(barrier).heard, heard);
  count_arrival(barrier);
}

void PhaseOrder::arrive_after_copies(SharedPlace barrier, int thread) {
  publish(writers_[thread].copies, barrier);
  count_arrival(barrier);
}

void PhaseOrder::count_arrival(SharedPlace barrier) {
  Barrier& state = barrier_at(barrier);
  if (++state.arrivals == kernel_.buffers[barrier.buffer].arrivals)
    state = {state.phase + 1, 0, state.heard, state.heard};
}

bool PhaseOrder::await(SharedPlace barrier, int parity, int subgroup) {
  const Barrier& state = barrier_at(barrier);
  if (state.phase % 2 == parity) return false;
  merge(subgroups_[subgroup].heard, state.heard_by_last_phase);
  subgroups_[subgroup].awaited[barrier] = state.phase;
  return true;
}

void PhaseOrder::fence(int subgroup) { subgroups_[subgroup].fenced = subgroups_[subgroup].awaited; }

bool PhaseOrder::set_registers(int count) {
  const int wanted = count - starting_registers(kernel_.threads);
  if (wanted > spare_registers_) return false;
  spare_registers_ -= wanted;
  return true;
}

PhaseOrder::Piece& PhaseOrder::overwrite(SharedPlace place, int thread) {
  Piece& piece = piece_at(place);
  const Clock& heard = subgroups_[thread / subgroup_size].heard;
  if (piece.readers > 0 || !std::ranges::equal(piece.read_before, heard, std::less_equal())) {
    bug("thread {} writes {}[{}] while others may still read it", thread, kernel_.buffers[place.buffer].name,
        place.offset);
  }
  return piece;
}

void PhaseOrder::write(SharedPlace place, int thread, bool is_copy) {
  Piece& piece = overwrite(place, thread);
  piece.barrier.buffer = -1;
  piece.needs_fence = true;
  (is_copy ? writers_[thread].copies : writers_[thread].stores).push_back(&piece);
}

void PhaseOrder::write_box(SharedPlace place, int thread, SharedPlace barrier) {
  overwrite(place, thread) = {barrier, barrier_at(barrier).phase};
}

void PhaseOrder::start_read(SharedPlace place, int subgroup, bool is_product) {
  Piece& piece = piece_at(place);
  Subgroup& reader = subgroups_[subgroup];
  const std::string& name = kernel_.buffers[place.buffer].name;
  if (piece.barrier.buffer < 0 || reader.awaited[piece.barrier] <= piece.phase)
    bug("subgroup {} reads {}[{}] without having awaited its write", subgroup, name, place.offset);
  if (is_product && piece.needs_fence && reader.fenced[piece.barrier] <= piece.phase)
    bug("a product of subgroup {} reads {}[{}] with no fence after its write", subgroup, name, place.offset);
  ++piece.readers;
}

void PhaseOrder::end_read(SharedPlace place, int subgroup) {
  Piece& piece = piece_at(place);
  --piece.readers;
  piece.read_before[subgroup] = subgroups_[subgroup].heard[subgroup] + 1;
}

}  // namespace tensorc::ir::loop
