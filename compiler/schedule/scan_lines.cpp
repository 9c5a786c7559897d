#include "compiler/schedule/scan_lines.hpp"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "compiler/schedule/lanes.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

/// A power of two, so that one kernel serves many lengths.
std::int64_t length_of_line(const ir::Definition& scan) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(upper_bound(scan.shape()[scan.scan_axis()])));
}

bool has_step(const ir::Index& place, int step) {
  return place.is_linear_in(Indexer::lane) && surely(place.coefficient(Indexer::lane) == step);
}

}  // namespace

std::int64_t bytes_of_line(const ir::Definition& scan) {
  return length_of_line(scan) * size_of(ir::compute_type(scan.dtype()));
}

ScanLines::ScanLines(ir::loop::Builder& builder, Indexer& indexer, const Schedule& schedule, const Grid& grid,
                     const Target& target)
    : builder_(builder),
      indexer_(indexer),
      is_shared_(target.is_gpu()),
      teams_(schedule.threads / schedule.team),
      team_(floor_div(grid.thread, schedule.team)) {}

ir::Index ScanLines::place_of(const ir::Definition& scan, const Point& point) const {
  return team_ * length_of_line(scan) + point.at[scan.scan_axis()];
}

ir::loop::Access ScanLines::access_to(const ir::Definition& scan, const ir::Index& place, Ref mask) {
  constexpr int widest_bytes = 16;
  const DType type = ir::compute_type(scan.dtype());
  const auto [buffer, is_new] = buffers_.try_emplace(scan);
  if (is_new) {
    using Space = ir::loop::Buffer::Space;
    buffer->second = builder_.add_buffer({fmt::format("line{}", buffers_.size() - 1), type,
                                          is_shared_ ? Space::shared : Space::local, teams_ * length_of_line(scan)});
  }
  const int lanes = compiler::lanes_of(place);
  if (!has_step(place, 1))
    return {buffer->second, indexer_.evaluate(place).id, (lanes == 1 ? any(mask) : mask).id, size_of(type)};
  const ir::Index first = place.substitute(Indexer::lane, 0);
  const int together = std::min(lanes, widest_bytes / size_of(type));
  return {buffer->second, indexer_.evaluate(first).id, mask.id,
          (divides(together, first.common_factor()) ? together : 1) * size_of(type)};
}

void ScanLines::write(const ir::Definition& scan, const Tile& points, std::span<const Element> elements) {
  for (std::size_t n = 0; n < points.size(); ++n) {
    const ir::Index place = place_of(scan, points[n]);
    const Ref rounded = widened(convert(elements[n], scan.dtype())).real;
    builder_.store(access_to(scan, place, points[n].mask), broadcast(rounded, compiler::lanes_of(place)));
  }
}

void ScanLines::end_line() {
  if (is_shared_) builder_.barrier();
}

Element ScanLines::read(const ir::Definition& scan, const Point& point) {
  const ir::Index place = place_of(scan, point);
  const int lanes = compiler::lanes_of(place);
  if (!has_step(place, -1)) return {builder_.load(access_to(scan, place, point.mask), lanes)};
  const ir::Index rising = place.substitute(Indexer::lane, lanes - 1) + ir::Index::axis(Indexer::lane, lanes);
  return {reversed(builder_.load(access_to(scan, rising, reversed(point.mask)), lanes))};
}

}  // namespace tensorc::compiler
