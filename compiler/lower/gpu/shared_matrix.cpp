#include "compiler/lower/gpu/shared_matrix.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/analyze/gathers.hpp"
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
    if (!ir::is_read(node) || !node.uses(variable) || !node.uses(ir::tile::inner)) continue;
    const std::vector<Index> subscripts = node.op() == ir::Op::load ? node.subscripts() : split_subscripts(node).affine;
    return block.view_of(node.tensor()).offset_of(subscripts).coefficient(variable) == 1;
  }
  return false;
}

/// What a factor is where it is not masked. The conditions for that go to `masks`.
ir::Scalar unmasked(const ir::Scalar& factor, std::vector<ir::Scalar>& masks) {
  const ir::Scalar value = unwidened(factor);
  if (value.op() != ir::Op::select || value.operand(2) != ir::zero(value.dtype())) return value;
  masks.push_back(value.operand(0));
  return unmasked(value.operand(1), masks);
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

SharedMatrix::SharedMatrix(TileBlock& block, const std::string& name, const ir::tile::Dot& dot, int variable)
    : block_(block),
      factor_(ir::cast(unmasked(variable == ir::tile::row ? dot.left : dot.right, masks_),
                       staged_type(dot, block.tiling()))),
      variable_(variable),
      runs_along_inner_(!lies_along(factor_, variable, block)),
      is_sliced_(block.tiling().left == Tiling::Left::sliced && !dot.sums_columns()),
      lines_(variable == ir::tile::row ? block.tiling().rows() : block.tiling().columns),
      length_(is_sliced_ ? block.tiling().depth : static_cast<int>(block.tiling().padded(dot.width()))) {
  // A kernel that takes slices serves any width.
  width_ = ir::tile::width_of(variable == ir::tile::row ? dot.left : dot.right);
  tests_inner_ = is_sliced_ ? !dot.terms : width_ < length_;
  if (!runs_along_inner_) std::swap(lines_, length_);
  panel_ = std::gcd(length_, pieces_in_banks * piece());
  const std::int64_t size = std::int64_t{is_sliced_ ? block.tiling().stages : 1} * lines_ * length_ * parts_in(dtype());
  buffer_ = block.builder.add_buffer({name, ir::real_type(dtype()), ir::loop::Buffer::Space::shared, size});
}

int SharedMatrix::piece() const { return piece_bytes / size_of(dtype()); }

ir::loop::Access SharedMatrix::place_of(const Index& slot, const MatrixPoint& point, int elements) const {
  const auto [line, along] =
      runs_along_inner_ ? std::pair(point.position, point.inner) : std::pair(point.inner, point.position);
  // Threads that take runs of lines read, at one time, lines that are a run apart.
  const ir::tile::Layout& layout = block_.tiling().layout;
  const bool takes_runs = runs_along_inner_ && block_.tiling().instruction == Tiling::Instruction::thread_fma;
  const int pieces = panel_ / piece();
  const int run = takes_runs ? (variable_ == ir::tile::row ? layout.rows : layout.across).run() : 1;
  const int lines_alike = std::max(run, pieces_in_banks / pieces);
  const int orders = std::min({pieces * run, pieces_in_banks, lines_ % lines_alike == 0 ? pieces_in_banks : pieces});

  const Index plain = (floor_div(along, panel_) * lines_ + line) * panel_ + floor_mod(along, panel_);
  const Index number = floor_div(plain, piece());
  const Index key = floor_mod(floor_div(line, lines_alike), orders);
  const Index rest = floor_div(number, orders) * orders * piece() + floor_mod(plain, piece()) + slot * lines_ * length_;
  Indexer& indexer = block_.indexer;
  const int parts = parts_in(dtype());
  const Ref swizzled = indexer.evaluate_fixed(floor_mod(number, orders)) ^ indexer.evaluate_fixed(key);
  const Ref varying = swizzled * (piece() * parts) + indexer.evaluate_fixed((rest - rest.constant()) * parts);
  return {buffer_, (varying + rest.constant() * parts).id, ir::loop::no_value, elements * size_of(dtype())};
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
  for (const ir::Scalar& mask : masks_) block_.evaluator.restrict(points, mask);
  return {own, points.front()};
}

void SharedMatrix::fill(Filling& filling, const Index& slot, const MatrixPoint& corner, Ref wanted) {
  ir::loop::Builder& builder = block_.builder;
  Evaluator& evaluator = block_.evaluator;
  evaluator.allow_rough_exponentials(false);
  const auto access_for = [&](const Index& number, int lanes) {
    return evaluator.whole_vector(factor_, vector_at(number, lanes, corner).second, lanes);
  };
  // A factor that is only read goes in the widest vectors that it allows. Any other is computed, a piece at a time.
  int lanes = piece();
  while (lanes > 0 && !access_for(block_.thread(), lanes)) lanes /= 2;
  const bool is_read = lanes > 0;
  if (!is_read) lanes = piece();
  const bool is_asynchronous =
      is_read && block_.target().has_async_copies && lanes * size_of(dtype()) >= least_async_bytes;

  const int vectors = lines_ * length_ / lanes;
  for (int first = 0; first < vectors; first += block_.tiling().layout.threads()) {
    // Threads that are left over read what others do, and write nothing.
    const Index turn = block_.thread() + first;
    const Index number = floor_mod(turn, vectors);
    const auto [own, point] = vector_at(number, lanes, corner);
    ir::loop::Access to = place_of(slot, own, lanes);
    to.mask = both(is_asynchronous ? wanted : Ref{},
                   turn.bounds().hi < vectors ? Ref{} : block_.indexer.test(vectors - 1 - turn))
                  .id;
    const int reals = lanes * parts_in(dtype());
    if (is_asynchronous) {
      filling.add({to, access_for(number, lanes).value(), reals});
    } else if (is_read) {
      filling.add(to, builder.load_unchanging(access_for(number, lanes).value(), reals, false));
    } else {
      const Ref mask = point.mask;
      const Element value = evaluator.evaluate(factor_, {point}, {}).front().map([&](Ref part) {
        return broadcast(cast(mask ? select(mask, part, part.like(0.0)) : part, ir::real_type(dtype())), lanes);
      });
      filling.add(to, interleaved(value));
    }
  }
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
