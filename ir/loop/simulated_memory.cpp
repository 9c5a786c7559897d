#include "ir/loop/simulated_memory.hpp"

#include <algorithm>
#include <utility>

#include "ir/fail.hpp"

namespace tensorc::ir::loop {

SimulatedMemory::SimulatedMemory(const Kernel& kernel, std::span<const SimulatedArgument> arguments,
                                 const AccessObserver& observer)
    : kernel_(kernel), observer_(observer) {
  const auto expected = std::ranges::count(kernel.buffers, Buffer::Space::argument, &Buffer::space);
  if (std::cmp_not_equal(expected, arguments.size()))
    bug("a kernel of {} arguments is given {}", expected, arguments.size());
  auto argument = arguments.begin();
  for (const Buffer& buffer : kernel.buffers) {
    Region& region = regions_.emplace_back(Region{&buffer, size_of(buffer.element)});
    if (buffer.space == Buffer::Space::argument) {
      region.argument = *argument++;
      continue;
    }
    const std::int64_t elements = buffer.size * (buffer.space == Buffer::Space::local ? kernel.threads : 1);
    region.bytes.resize(elements * region.element_bytes);
    region.histories.resize(elements);
  }
}

void SimulatedMemory::start_block() {
  block_start_ = ++phase_;
  if (std::ranges::none_of(kernel_.buffers, &Buffer::arrivals)) return;
  phases_.emplace(kernel_);
  for (Region& region : regions_) std::ranges::fill(region.bytes, std::byte{0xff});
}

std::byte* SimulatedMemory::shared_address(SharedPlace first, std::int64_t count) {
  Region& region = regions_[first.buffer];
  if (first.offset < 0 || first.offset + count > region.buffer->size)
    bug("{}[{}] is outside its {} elements", region.buffer->name, first.offset, region.buffer->size);
  return &region.bytes[first.offset * region.element_bytes];
}

void SimulatedMemory::check_alignment(BufferId buffer, std::int64_t offset, int alignment) const {
  const Region& region = regions_[buffer];
  // The kernel's own buffers are taken to be no better aligned than they promise.
  std::uintptr_t base = region.buffer->space == Buffer::Space::shared ? region.buffer->alignment : 64;
  if (region.buffer->space == Buffer::Space::argument) base = reinterpret_cast<std::uintptr_t>(region.argument.data);
  if ((base + offset * region.element_bytes) % alignment != 0) {
    bug("{}[{}] is not aligned to {} bytes", region.buffer->name, offset, alignment);
  }
}

std::byte* SimulatedMemory::touch(BufferId buffer, std::int64_t offset, int thread, bool is_write) {
  Region& region = regions_[buffer];
  const std::int64_t size = region.element_bytes;
  const char* const verb = is_write ? "writes" : "reads";
  if (region.buffer->space == Buffer::Space::argument) {
    const Interval reach = region.argument.reach;
    std::int64_t first = 0;
    if (__builtin_mul_overflow(offset, size, &first) || first < reach.lo || first > reach.hi - size + 1) {
      bug("thread {} {} {}[{}], outside bytes {} to {}", thread, verb, region.buffer->name, offset, reach.lo, reach.hi);
    }
    if (observer_) observer_(region.argument.data + first, static_cast<int>(size), is_write);
    return region.argument.data + first;
  }
  if (offset < 0 || offset >= region.buffer->size) {
    bug("thread {} {} {}[{}], outside its {} elements", thread, verb, region.buffer->name, offset, region.buffer->size);
  }
  if (phases_ && region.buffer->space == Buffer::Space::shared) {
    if (is_write) {
      phases_->write({buffer, offset}, thread, false);
    } else {
      phases_->start_read({buffer, offset}, thread / subgroup_size, false);
      phases_->end_read({buffer, offset}, thread / subgroup_size);
    }
    return &region.bytes[offset * size];
  }
  const std::int64_t element =
      offset + (region.buffer->space == Buffer::Space::local ? thread * region.buffer->size : 0);
  History& history = region.histories[element];
  if (history.written_in < block_start_) {
    std::fill_n(&region.bytes[element * size], size, std::byte{0xff});
    history.is_in_flight = false;
  }
  if (history.is_in_flight) {
    bug("thread {} {} {}[{}] before thread {} has waited for its copy", thread, verb, region.buffer->name, offset,
        history.writer);
  }
  record(region, offset, history, thread, is_write);
  return &region.bytes[element * size];
}

std::byte* SimulatedMemory::start_copy(BufferId shared, std::int64_t offset, int thread) {
  if (phases_) {
    std::byte* const address = shared_address({shared, offset}, 1);
    phases_->write({shared, offset}, thread, true);
    return address;
  }
  std::byte* const address = touch(shared, offset, thread, true);
  regions_[shared].histories[offset].is_in_flight = true;
  return address;
}

void SimulatedMemory::finish_copy(BufferId shared, std::int64_t offset) {
  History& history = regions_[shared].histories[offset];
  history.is_in_flight = false;
  history.written_in = phase_;
}

void SimulatedMemory::record(const Region& region, std::int64_t offset, History& history, int thread,
                             bool is_write) const {
  const bool other_wrote = history.written_in == phase_ && history.writer != thread;
  const bool other_read = history.read_in == phase_ && history.reader != thread;
  if (other_wrote || (is_write && other_read)) {
    bug("thread {} races with another for {}[{}]", thread, region.buffer->name, offset);
  }
  if (is_write) {
    history.written_in = phase_;
    history.writer = thread;
    return;
  }
  if (history.written_in < block_start_ && !region.buffer->has_gaps) {
    bug("thread {} reads {}[{}], which nothing wrote", thread, region.buffer->name, offset);
  }
  history.read_in = phase_;
  history.reader = other_read ? -1 : thread;
}

}  // namespace tensorc::ir::loop
