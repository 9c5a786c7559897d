#include "compiler/sparse/formula.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/sparse/tile_set.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;
using Column = TileSet::Column;

/// What a load reaches in one box: a tensor of its own, which starts at the box's corner.
struct Window {
  Scalar read;
  int argument;
  Quantity offset = 0;
  std::vector<Quantity> strides{};
  Quantity is_present = 0;
  bool counts_from_origin = false;  ///< Whether the offset is that of the subscripts 0, and not of the corner.
};

bool has_window(const Source& source) {
  return keeps_boxes(source.read) && (!source.store.is_dense() || is_kept_inside(source.read));
}

/// A float that may be an extent, as a mean's divisor is. It should not be part of a kernel that serves any pattern.
std::optional<std::int64_t> as_count(const Scalar& node) {
  constexpr double least = 3;
  constexpr double most = 1 << 20;
  if (node.op() != ir::Op::constant || !ir::is_float(node.dtype())) return std::nullopt;
  const double value = std::get<double>(node.value());
  return value >= least && value <= most && value == std::floor(value) ? std::optional(static_cast<std::int64_t>(value))
                                                                       : std::nullopt;
}

/// Writes a formula as the nest of one box.
class BoxNest {
 public:
  BoxNest(const Formula& formula, std::vector<Column> origins, std::vector<Column> extents,
          const std::vector<Column>& blocks, bool fits_kernel)
      : formula_(formula), variables_(formula.axes), tiles_(std::ssize(blocks.front()), fits_kernel) {
    variables_.insert(variables_.end(), formula.reduced.begin(), formula.reduced.end());
    for (Column& column : extents) extents_.push_back(tiles_.add(std::move(column)));
    add_window({stand_in(formula.result.dtype(), formula.axes), formula.result}, blocks.front(), origins);
    for (std::size_t n = 0; n < formula.sources.size(); ++n) {
      const Source& source = formula.sources[n];
      if (has_window(source)) {
        add_window(source, blocks[1 + n], origins);
      } else {
        whole_.emplace(source.read.tensor(), View{pass(source.store), layout_of(source.store).strides()});
      }
    }
    for (const Scalar& node : ir::nodes_of(formula.body)) {
      if (const std::optional<std::int64_t> count = as_count(node))
        counts_.emplace_back(node, tiles_.add(Column(blocks.front().size(), *count)));
    }
    for (Column& column : origins) origins_.push_back(tiles_.add(std::move(column)));
  }

  void launch(Draft& draft, const Step& step) const {
    tiles_.launch(draft, std::bind_front(&BoxNest::nest_for, this), slots_, step);
  }

 private:
  static TensorLayout layout_of(const Store& store) { return layouts_of({&store.format.descriptor, 1}).front(); }

  /// Its position among the ranges of a box, or -1 for a constant.
  std::ptrdiff_t place_of(const Index& subscript) const {
    return subscript.is_constant() ? -1
                                   : std::ranges::find(variables_, shifted_variable(subscript)) - variables_.begin();
  }

  int pass(const Slot& slot, const Argument& argument) {
    const auto known = std::ranges::find(slots_, slot);
    if (known != slots_.end() && arguments_[known - slots_.begin()].dtype == argument.dtype)
      return static_cast<int>(known - slots_.begin());
    slots_.push_back(slot);
    arguments_.push_back(argument);
    return static_cast<int>(slots_.size()) - 1;
  }

  int pass(const Store& store) {
    const DType dtype = store.dtype();
    if (!store.is_fixed()) return pass(store.data, {dtype, size_of(ir::real_type(dtype)), {0, 0}});
    const ir::Interval reach =
        store.is_dense() ? ir::offset_range(layout_of(store)) : ir::Interval{0, store.size() - 1};
    return pass(store.data, {dtype, store.format.descriptor.alignment(), reach});
  }

  void add_window(const Source& source, const Column& blocks, const std::vector<Column>& origins) {
    const auto& [read, store] = source;
    const int rank = read.tensor().rank();
    const auto for_each_box = [&](const auto& value_in) {
      Column column(blocks.size());
      for (std::size_t box = 0; box < blocks.size(); ++box)
        column[box] = value_in(box, std::max<std::int64_t>(blocks[box], 0));
      return tiles_.add(std::move(column));
    };
    Window& window = windows_.emplace_back(read, pass(store));
    window.is_present = std::ranges::count(blocks, -1) == 0
                            ? tiles_.add(1)
                            : for_each_box([&](std::size_t box, std::int64_t) { return blocks[box] >= 0 ? 1 : 0; });
    if (store.is_dense()) {
      for (const std::int64_t stride : store.format.descriptor.strides()) window.strides.push_back(tiles_.add(stride));
    }
    if (!store.is_fixed()) {
      const int directory = pass(store.directory, {DType::i64, size_of(DType::i64), {0, 0}});
      const Quantity entry = for_each_box([&](std::size_t, std::int64_t block) { return block * (1 + rank); });
      window.counts_from_origin = true;
      window.offset = tiles_.add(TileSet::Lookup{directory, entry, 0});
      for (int axis = 0; axis < rank; ++axis) {
        window.strides.push_back(axis == store.unit_axis() ? tiles_.add(1)
                                                           : tiles_.add(TileSet::Lookup{directory, entry, 1 + axis}));
      }
      return;
    }
    window.offset = for_each_box([&](std::size_t box, std::int64_t block) {
      const std::span<const std::int64_t> entry = store.entry(block);
      std::int64_t offset = entry[0];
      for (int axis = 0; axis < rank; ++axis) {
        const Index& subscript = read.subscripts()[axis];
        const std::ptrdiff_t place = place_of(subscript);
        offset += (subscript.constant().example() + (place < 0 ? 0 : origins[place][box])) * entry[1 + axis];
      }
      return blocks[box] >= 0 ? offset : 0;
    });
    for (int axis = 0; axis < rank && !store.is_dense(); ++axis) {
      const auto stride_in = [&](std::size_t, std::int64_t block) { return store.entry(block)[1 + axis]; };
      window.strides.push_back(axis == store.unit_axis() ? tiles_.add(1) : for_each_box(stride_in));
    }
  }

  View view_of(const Window& window, const Sizes& sizes) const {
    View view{window.argument, {}, sizes[window.offset]};
    for (const Index& subscript : window.read.subscripts()) {
      view.strides.push_back(sizes[window.strides[view.strides.size()]]);
      const std::ptrdiff_t place = place_of(subscript);
      if (window.counts_from_origin)
        view.offset += (subscript.constant() + (place < 0 ? 0 : sizes[origins_[place]])) * view.strides.back();
    }
    return view;
  }

  /// The load from a window, in the variables of the box. An absent block is one in which a variable has no values.
  Scalar load_from(std::size_t number, const Sizes& sizes, const std::vector<Index>& local, Nest& nest) const {
    const Window& window = windows_[number];
    Sizes shape;
    std::vector<Index> subscripts;
    for (const Index& subscript : window.read.subscripts()) {
      const std::ptrdiff_t place = place_of(subscript);
      shape.push_back(place < 0 ? 1 : sizes[extents_[place]]);
      subscripts.push_back(place < 0 ? 0 : local[place]);
    }
    const Definition tensor = Definition::input("block", -1 - static_cast<int>(number), window.read.dtype(), shape);
    nest.stored.emplace(tensor, view_of(window, sizes));
    const auto varies = [](const Index& index) { return !index.is_constant(); };
    const auto own = std::ranges::find_if(subscripts, varies);
    const auto other = std::ranges::find_if(local, varies);
    const Index& tested = own != subscripts.end() ? *own : other != local.end() ? *other : Index(0);
    return masked(ir::at_most(tested + 1, sizes[window.is_present] * tested.bounds().size()),
                  ir::load(tensor, subscripts));
  }

  Nest nest_for(const Sizes& sizes) const {
    Sizes domain;
    for (const Quantity extent : extents_) domain.push_back(sizes[extent]);
    const std::vector<Index> local = ir::axes_of(domain);
    std::vector<Index> global(ir::max_variables);
    for (std::size_t place = 0; place < local.size(); ++place)
      global[variables_[place]] = local[place] + sizes[origins_[place]];

    const auto rank = std::ssize(formula_.axes);
    Nest nest{{domain.begin(), domain.begin() + rank}, formula_.body, truth(true)};
    nest.arguments = arguments_;
    nest.result = view_of(windows_.front(), sizes);
    nest.stored = whole_;
    // Loads that have moved with their variables may have become alike, so each first gets a mark of its own.
    ir::NodeMap<Scalar, Scalar> marks;
    ir::NodeMap<Scalar, Scalar> loads;
    for (std::size_t n = 1; n < windows_.size(); ++n) {
      const Scalar mark =
          ir::whole_load(Definition::input("mark", -1 - static_cast<int>(n), windows_[n].read.dtype(), {}));
      marks.emplace(windows_[n].read, mark);
      loads.emplace(mark, load_from(n, sizes, local, nest));
    }
    for (const auto& [constant, count] : counts_)
      loads.emplace(constant, ir::size_value(sizes[count], constant.dtype()));
    const Scalar body =
        simplify(replaced(ir::substitute(replaced(formula_.body, marks), global), loads), ir::Facts(ir::Zone(domain)));

    const DType dtype = formula_.result.dtype();
    if (formula_.reduced.empty()) {
      nest.value = ir::cast(body, dtype);
    } else {
      nest.value = ir::whole_load(
          Definition::reduce("part", nest.shape, formula_.combiner, {domain.begin() + rank, domain.end()},
                             ir::cast(body, size_of(dtype) > size_of(body.dtype()) ? dtype : body.dtype())));
      nest.value = ir::cast(nest.value, dtype);
    }
    return nest;
  }

  static Scalar replaced(const Scalar& value, const ir::NodeMap<Scalar, Scalar>& replacements) {
    return ir::rewrite(value, [&](const Scalar& node) {
      const auto found = replacements.find(node);
      return found == replacements.end() ? node : found->second;
    });
  }

  const Formula& formula_;
  std::vector<int> variables_;
  TileSet tiles_;
  std::vector<Quantity> origins_;
  std::vector<Quantity> extents_;
  std::vector<Window> windows_;          ///< The result's comes first.
  ir::NodeMap<Definition, View> whole_;  ///< The dense tensors that are read in other ways.
  std::vector<std::pair<Scalar, Quantity>> counts_;
  std::vector<Argument> arguments_;
  std::vector<Slot> slots_;
};

/// Groups the boxes by which sources have a block, so that a sum of two tensors needs no masks. Nothing if that would
/// make more kernels.
std::vector<Column> by_present_sources(const std::vector<Column>& blocks) {
  constexpr std::size_t most_groups = 3;
  std::vector<std::uint64_t> keys;
  std::vector<Column> groups;
  for (std::int64_t box = 0; box < std::ssize(blocks.front()); ++box) {
    std::uint64_t present = 0;
    for (const Column& column : blocks) present = 2 * present + (column[box] >= 0 ? 1 : 0);
    const auto group = static_cast<std::size_t>(std::ranges::find(keys, present) - keys.begin());
    if (group == most_groups) return {};
    if (group == keys.size()) keys.push_back(present);
    groups.resize(keys.size());
    groups[group].push_back(box);
  }
  return groups;
}

std::vector<Column> rows_of(const std::vector<Column>& columns, const Column& rows) {
  std::vector<Column> chosen(columns.size());
  for (std::size_t n = 0; n < columns.size(); ++n) {
    for (const std::int64_t row : rows) chosen[n].push_back(columns[n][row]);
  }
  return chosen;
}

}  // namespace

Boxes::Boxes(Formula formula)
    : formula_(std::move(formula)),
      origins_(formula_.axes.size() + formula_.reduced.size()),
      extents_(origins_.size()),
      blocks_(1 + formula_.sources.size()) {}

void Boxes::add(std::span<const ir::Interval> ranges, std::int64_t result_block, std::span<const std::int64_t> blocks) {
  if (volume_of(ranges) == 0) return;
  for (std::size_t n = 0; n < ranges.size(); ++n) {
    origins_[n].push_back(ranges[n].lo);
    extents_[n].push_back(ranges[n].size());
  }
  blocks_.front().push_back(result_block);
  for (std::size_t n = 0; n < blocks.size(); ++n) blocks_[1 + n].push_back(blocks[n]);
  elements_ += static_cast<double>(volume_of(ranges.first(formula_.axes.size())));
  points_ += static_cast<double>(volume_of(ranges));
}

void Boxes::launch(Draft& draft, const std::string& name, const std::string& reason, double flops) && {
  if (blocks_.front().empty()) return;
  double bytes = elements_ * size_of(formula_.result.dtype());
  for (const auto& [read, store] : formula_.sources)
    bytes += std::min(points_, static_cast<double>(store.size())) * size_of(store.dtype());
  // Less work would not repay a compilation for each new pattern.
  constexpr double fewest_points_to_fit = 1 << 17;
  const bool fits_kernel = points_ >= fewest_points_to_fit;
  const std::vector<Column> groups = fits_kernel ? by_present_sources(blocks_) : std::vector<Column>();
  if (groups.size() < 2)
    return BoxNest(formula_, std::move(origins_), std::move(extents_), blocks_, fits_kernel)
        .launch(draft, {{}, name, reason, flops, bytes});
  for (const Column& boxes : groups) {
    const double share = static_cast<double>(boxes.size()) / static_cast<double>(blocks_.front().size());
    BoxNest(formula_, rows_of(origins_, boxes), rows_of(extents_, boxes), rows_of(blocks_, boxes), true)
        .launch(draft, {{}, name, reason, share * flops, share * bytes});
  }
}

int Boxes::most_sources(const Target& target) {
  constexpr int most_that_compile_quickly = 32;
  // The result and each source may have a directory.
  return std::min((target.most_arguments - TileSet::own_arguments) / 2 - 1, most_that_compile_quickly);
}

}  // namespace tensorc::compiler::sparse
