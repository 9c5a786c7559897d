#include "compiler/lower/gpu/shared_matrix.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "compiler/lower/packing.hpp"
#include "compiler/schedule/lanes.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

/// The pieces that lie in all banks once.
constexpr int pieces_in_banks = 8;
constexpr int least_async_bytes = 4;

/// Whether the first read of a whole matrix in a factor has neighbouring elements along `variable`.
bool lies_along(const ir::Scalar& factor, int variable, const TileBlock& block) {
  for (const ir::Scalar& node : ir::nodes_of(factor)) {
    if (ir::is_read(node) && node.uses(variable) && node.uses(ir::tile::inner))
      return block.stride_of(node, variable) == 1;
  }
  return false;
}

}  // namespace

void Filling::start(double share) {
  for (; static_cast<double>(started_) < std::min(share, 1.0) * static_cast<double>(copies_.size()); ++started_)
    builder_.copy_async(copies_[started_].to, copies_[started_].from, copies_[started_].elements);
}

void Filling::finish() {
  start(1);
  for (const auto& [to, value] : stores_) builder_.store(to, value);
}

StagedMatrix StagedMatrix::factor(const ir::tile::Dot& dot, int variable, const Tiling& tiling) {
  const bool is_left = variable == ir::tile::row;
  const ir::Scalar& value = is_left ? dot.left : dot.right;
  const bool is_sliced = tiling.left == Tiling::Left::sliced && !dot.sums_columns();
  const int width = is_sliced ? tiling.depth : static_cast<int>(tiling.padded(dot.width()));
  // A kernel that takes slices serves any width.
  return {value,
          staged_type(dot, tiling),
          variable,
          is_left ? tiling.rows() : tiling.columns,
          width,
          is_sliced,
          is_sliced ? !dot.terms : ir::tile::width_of(value) < width};
}

StagedMatrix StagedMatrix::read(const ir::Scalar& load, const ir::tile::Extents& extents, const Tiling& tiling) {
  const bool has_columns = load.uses(ir::tile::column);
  const Size& extent = has_columns ? extents.columns : extents.rows;
  const int side = has_columns ? tiling.columns : tiling.rows();
  const Index along = Index::axis(ir::tile::inner, extent);
  return {ir::substitute(load, std::array{extents.item(), has_columns ? extents.row() : along, along}),
          stored_type(load.dtype()),
          ir::tile::row,
          has_columns && load.uses(ir::tile::row) ? tiling.rows() : 1,
          side,
          true,
          !divides(side, extent)};
}

SharedMatrix::SharedMatrix(TileBlock& block, const std::string& name, const StagedMatrix& staged, int slots)
    : block_(block),
      masked_(staged.value),
      factor_(masked_.value),
      dtype_(staged.dtype),
      variable_(staged.variable),
      runs_along_inner_(!lies_along(factor_, variable_, block)),
      is_sliced_(staged.is_sliced),
      width_(ir::tile::width_of(staged.value)),
      tests_inner_(staged.tests_inner),
      lines_(staged.positions),
      length_(staged.width) {
  if (factor_.dtype() != DType::boolean) factor_ = ir::cast(factor_, dtype_);
  if (!runs_along_inner_) std::swap(lines_, length_);
  panel_ = lines_ == 1 ? length_ : std::gcd(length_, pieces_in_banks * piece());
  pitch_ = lines_ * length_;
  ir::loop::Buffer buffer{name, ir::real_type(dtype()), ir::loop::Buffer::Space::shared};
  if (block.tiling().instruction == Tiling::Instruction::group_mma) {
    // The hardware takes its swizzle from the address itself.
    buffer.alignment = ir::loop::box_alignment(panel_ * size_of(dtype()), lines_);
    if (lines_ == 1) pitch_ = static_cast<int>(ir::round_up(pitch_, buffer.alignment / size_of(dtype())));
    const std::array axes{variable_, ir::tile::inner};
    if (masked_.is_bounded() && reads_stay_inside(factor_, block.kernel().extents.domain(width_)) &&
        (lines_ == 1 || lines_ * panel_ * size_of(dtype()) % buffer.alignment == 0))
      boxes_ = box_source(block, factor_, {axes[runs_along_inner_ ? 1 : 0], panel_},
                          {axes[runs_along_inner_ ? 0 : 1], lines_});
  }
  buffer.size = std::int64_t{slots} * pitch_ * parts_in(dtype());
  buffer_ = block.builder.add_buffer(std::move(buffer));
}

int SharedMatrix::piece() const { return piece_bytes / size_of(dtype()); }

std::pair<Index, Index> SharedMatrix::in_lines(const MatrixPoint& point) const {
  return runs_along_inner_ ? std::pair(point.position, point.inner) : std::pair(point.inner, point.position);
}

Index SharedMatrix::plain_offset(const Index& slot, const MatrixPoint& point) const {
  const auto [line, along] = in_lines(point);
  return slot * pitch_ + (floor_div(along, panel_) * lines_ + line) * panel_ + floor_mod(along, panel_);
}

ir::loop::Access SharedMatrix::plain_place(const Index& slot, const MatrixPoint& point) const {
  const Index offset = plain_offset(slot, point);
  return {buffer_, (block_.indexer.evaluate_fixed(offset - offset.constant()) + std::int64_t{offset.constant()}).id};
}

ir::loop::PanelOperand SharedMatrix::operand_at(const Index& slot, const MatrixPoint& point, bool sums_inner) const {
  const int line_bytes = panel_ * size_of(dtype());
  return {plain_place(slot, point), line_bytes, sums_inner == runs_along_inner_ ? 0 : lines_ * line_bytes};
}

void SharedMatrix::fill_by_boxes(const Index& slot, const MatrixPoint& corner, const ir::loop::Access& barrier) {
  const auto [line, along] = in_lines(corner);
  for (int first = 0; first < length_; first += panel_) {
    const MatrixPoint own = runs_along_inner_ ? MatrixPoint{0, first} : MatrixPoint{first, 0};
    boxes_.value().copy(block_, along + first, lines_ == 1 ? Index() : line, plain_place(slot, own), barrier);
  }
}

ir::loop::Access SharedMatrix::place_of(const Index& slot, const MatrixPoint& point, int elements) const {
  if (lines_ == 1) return {buffer_, plain_place(slot, point).offset, ir::loop::no_value, elements * size_of(dtype())};
  const Index line = in_lines(point).first;
  // Threads that take runs of lines read, at one time, lines that are a run apart.
  const ir::tile::Layout& layout = block_.tiling().layout;
  const bool takes_runs = runs_along_inner_ && block_.tiling().instruction == Tiling::Instruction::thread_fma;
  const int pieces = panel_ / piece();
  const int run = takes_runs ? (variable_ == ir::tile::row ? layout.rows : layout.across).run() : 1;
  const int lines_alike = std::max(run, pieces_in_banks / pieces);
  const int orders = std::min({pieces * run, pieces_in_banks, lines_ % lines_alike == 0 ? pieces_in_banks : pieces});

  const Index plain = plain_offset(0, point);
  const Index number = floor_div(plain, piece());
  const Index key = floor_mod(floor_div(line, lines_alike), orders);
  const Index rest = floor_div(number, orders) * orders * piece() + floor_mod(plain, piece()) + slot * pitch_;
  Indexer& indexer = block_.indexer;
  const int parts = parts_in(dtype());
  const Ref swizzled = indexer.evaluate_fixed(floor_mod(number, orders)) ^ indexer.evaluate_fixed(key);
  const Ref varying = swizzled * (piece() * parts) + indexer.evaluate_fixed((rest - rest.constant()) * parts);
  return {buffer_, (varying + std::int64_t{rest.constant() * parts}).id, ir::loop::no_value,
          elements * size_of(dtype())};
}

// Neighbouring threads take neighbouring vectors of a panel.
std::pair<MatrixPoint, Point> SharedMatrix::vector_at(const Index& number, int lanes, const MatrixPoint& corner) const {
  const Index first = number * lanes;
  const Index line = floor_mod(floor_div(first, panel_), lines_);
  const Index along = floor_div(first, std::int64_t{lines_} * panel_) * panel_ + floor_mod(first, panel_);
  const MatrixPoint own = runs_along_inner_ ? MatrixPoint{line, along} : MatrixPoint{along, line};

  Point point{{block_.item(), 0, 0, corner.inner + own.inner}};
  point.at[variable_] = corner.position + own.position;
  Index& contiguous = point.at[runs_along_inner_ ? ir::tile::inner : variable_];
  contiguous = contiguous + Index::axis(Indexer::lane, lanes);
  const Index& position = point.at[variable_];
  point.mask = variable_ == ir::tile::row ? block_.has_row(position) : block_.has_column(position, {{}, false});
  if (tests_inner_) {
    const Index& inner = point.at[ir::tile::inner];
    const Index end = is_sliced_ ? block_.indexer.extent_variable(width_, lanes_of(inner), ir::tile::inner) : width_;
    point.mask = both(point.mask, block_.indexer.test(end - 1 - inner));
  }
  Tile points{point};
  for (std::size_t n = 0; !is_unmasked_ && n < masked_.masks.size(); ++n)
    block_.evaluator.restrict(points, masked_.masks[n]);
  return {own, points.front()};
}

// A factor that is only read goes in the widest vectors that it allows. Any other is computed, a piece at a time.
SharedMatrix::Way SharedMatrix::way_from(const MatrixPoint& corner) const {
  for (int lanes = piece(); lanes > 0; lanes /= 2) {
    if (block_.evaluator.whole_vector(factor_, vector_at(block_.thread(), lanes, corner).second, lanes))
      return {lanes, true, block_.target().has_async_copies && lanes * size_of(dtype()) >= least_async_bytes};
  }
  return {piece(), false, false};
}

int SharedMatrix::turns(const Way& way) const {
  return static_cast<int>(ir::ceil_div(lines_ * length_ / way.lanes, block_.thread().bounds().size()));
}

void SharedMatrix::add_turn(Filling& filling, const Way& way, const Index& turn, const Index& slot,
                            const MatrixPoint& corner, Ref wanted) const {
  // Threads that are left over read what others do, and write nothing.
  const int vectors = lines_ * length_ / way.lanes;
  const Index number = turn * block_.thread().bounds().size() + block_.thread();
  const auto [own, point] = vector_at(floor_mod(number, vectors), way.lanes, corner);
  ir::loop::Access to = place_of(slot, own, way.lanes);
  to.mask = both(way.is_asynchronous ? wanted : Ref{},
                 number.bounds().hi < vectors ? Ref{} : block_.indexer.test(vectors - 1 - number))
                .id;
  Evaluator& evaluator = block_.evaluator;
  // One that straddles the edge of a mask is computed.
  if (const auto from = way.is_read ? evaluator.whole_vector(factor_, point, way.lanes) : std::nullopt) {
    const int reals = way.lanes * parts_in(dtype());
    return way.is_asynchronous ? filling.add({to, *from, reals})
                               : filling.add(to, block_.builder.load_unchanging(*from, reals, false));
  }
  evaluator.allow_rough_exponentials(false);
  const Element value = evaluator.evaluate(factor_, {point}, {}).front().map([&, mask = point.mask](Ref part) {
    return broadcast(cast(mask ? select(mask, part, part.like(0.0)) : part, ir::real_type(dtype())), way.lanes);
  });
  filling.add(to, interleaved(value));
}

void SharedMatrix::fill(Filling& filling, const Index& slot, const MatrixPoint& corner, Ref wanted) {
  const Way way = way_from(corner);
  for (int turn = 0; turn < turns(way); ++turn) add_turn(filling, way, turn, slot, corner, wanted);
}

void SharedMatrix::fill_now(const Index& slot, const MatrixPoint& corner) {
  const Way way = way_from(corner);
  const int at_once = way.is_asynchronous ? turns(way) : std::gcd(turns(way), ir::is_read(factor_) ? 8 : 2);
  const int rounds = turns(way) / at_once;
  const Ref zero = block_.builder.constant(std::int64_t{0}, DType::i32);
  block_.builder.loop(zero, zero.like(std::int64_t{rounds}), [&](Ref round) {
    const Index first = block_.indexer.variable_for(round, {0, rounds - 1}) * at_once;
    Filling filling(block_.builder);
    for (int turn = 0; turn < at_once; ++turn) add_turn(filling, way, first + turn, slot, corner, {});
    filling.finish();
    return round + 1;
  });
}

void SharedMatrix::fill_for_pipeline(const Index& slot, const MatrixPoint& corner, const ir::loop::Access& barrier) {
  const auto masked = [&] { fill_now(slot, corner); };
  const auto whole = [&] {
    is_unmasked_ = true;
    boxes_ ? fill_by_boxes(slot, corner, barrier) : masked();
    is_unmasked_ = false;
  };
  if (!masked_.is_bounded()) return masked();
  const auto [positions, width] = runs_along_inner_ ? std::pair(lines_, length_) : std::pair(length_, lines_);
  const std::array box{Stretch{block_.item(), 1}, Stretch{corner.position, positions},
                       Stretch{corner.position, positions}, Stretch{corner.inner, width}};
  Ref is_whole;
  for (const Index& bound : masked_.bounds)
    is_whole = both(is_whole, block_.indexer.test(extreme_over(bound, box, false)));
  block_.builder.branch(is_whole, whole, masked);
}

void SharedFactors::add(TileBlock& block, const std::string& name, const StagedMatrix& staged, int slots) {
  if (find(staged.value) != nullptr) return;
  matrices_.emplace_back(block, name + std::to_string(factors_.size()), staged, slots);
  factors_.push_back(staged.value);
}

const SharedMatrix* SharedFactors::find(const ir::Scalar& factor) const {
  const auto found = std::ranges::find(factors_, factor);
  return found == factors_.end() ? nullptr : &matrices_[found - factors_.begin()];
}

Element ElementReader::at(MatrixPoint point, int run) {
  const SharedMatrix& matrix = factor_.matrix;
  Index& along = matrix.runs_along_inner() ? point.inner : point.position;
  const int lanes = std::min(run, matrix.piece());
  const auto lane = static_cast<int>(floor_mod(along, lanes).constant());
  along = along - lane;
  const ir::loop::Access access = matrix.place_of(factor_.slot, point, lanes);
  const int parts = parts_in(matrix.dtype());
  Ref& vector = loaded_[access.offset];
  if (!vector) vector = builder_.load(access, lanes * parts);
  return {slice(vector, lane * parts, 1), parts > 1 ? slice(vector, lane * parts + 1, 1) : Ref{}};
}

}  // namespace tensorc::compiler
