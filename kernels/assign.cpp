// NumPy's `a[subscripts] = values`, as a new tensor.

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "kernels/indexing.hpp"
#include "kernels/promote.hpp"
#include "kernels/subscripts.hpp"

namespace tensorc {
namespace {

using namespace kernels;

constexpr std::string_view assignment = "assignment";

/// `values` with the type and the shape of their `place`.
Expr fitted_to(const Expr& place, Expr values) {
  if (ir::is_complex(values.dtype()) && !ir::is_complex(place.dtype()))
    fail("{}: {} cannot hold the values {}; take their real part", assignment, describe(place), describe(values));
  while (values.rank() > place.rank() && values.extents()[0] == 1) values = values[0];
  if (broadcast(values.extents(), place.extents()) != place.extents())
    fail("{}: the values {} do not broadcast to their place, {}", assignment, describe(values), describe(place));
  return define("full", place.extents(), [&](const Indices& i) {
    return promoted(assignment, element_at(values, broadcast_subscripts(values.extents(), i)), place.dtype());
  });
}

/// Slices and integers make conditions on indices, so each side is computed only where it is chosen.
Expr assigned_to_slices(const Expr& a, const Subscripts& subscripts, const Expr& values) {
  if (ir::element_count(values.extents()) == 0) return unchanged(a);
  return define("assigned", a.extents(), [&](const Indices& i) {
    std::vector<ir::Index> not_negative;
    Indices source;
    int axis = 0;
    for (const AdvancedSubscript& subscript : subscripts) {
      if (is_a<NewAxis>(subscript)) {
        source.emplace_back(0);
        continue;
      }
      const Size extent = a.extents()[axis];
      const auto* position = std::get_if<std::int64_t>(&subscript);
      const Run run = position == nullptr ? run_of(std::get<Slice>(subscript), extent)
                                          : Run{*position < 0 ? *position + extent : Size(*position), 1, 1};
      const std::int64_t stride = std::abs(run.step);
      const ir::Index distance = (i[axis++] - run.start) * (run.step / stride);
      not_negative.insert(not_negative.end(),
                          {distance, ir::Index((run.count - 1) * stride) - distance, -floor_mod(distance, stride)});
      if (position == nullptr) source.push_back(floor_div(distance, stride));
    }
    ir::Scalar is_inside = ir::constant(true, DType::boolean);
    for (const ir::Index& each : not_negative) {
      if (surely(each.bounds().lo >= 0)) continue;
      const bool is_first = is_inside.op() == ir::Op::constant;
      is_inside = is_first ? ir::inequality(each) : ir::binary(ir::Op::bit_and, is_inside, ir::inequality(each));
    }
    return folded_select(is_inside, at(values, source), at(a, i));
  });
}

/// For each of `count` places, one more than the last position in the vector `places` that names it, or else 0.
/// The compiler knows this reduction for a scatter.
Expr last_entries(const Expr& places, const Size& count) {
  const DType word =
      range_of(DType::i32).contains(ir::Wide{places.extents()[0].example()} + 1) ? DType::i32 : DType::i64;
  return define_reduction("max", {count}, ir::Op::maximum, places.extents(), [&](const Indices& i) {
    const ir::Scalar is_named = ir::binary(ir::Op::equal, at(places, {i[1]}), ir::index_value(i[0]));
    return ir::select(is_named, ir::cast(ir::index_value(i[1] + 1), word), ir::zero(word));
  });
}

/// `indices` are for the axes from `first` on, and `values` has the shape that they pick.
Expr assigned_at_indices(const Expr& a, const std::vector<Expr>& indices, const Expr& values, int first) {
  Sizes shape = a.extents();
  Expr places = astype(0, DType::i64);
  Size count = 1;
  for (const Expr& each : indices) {
    const Size extent = shape[first];
    const Expr index = astype(each, DType::i64);
    places = places * extent + where(index < 0, index + extent, index);
    count = count * extent;
    shape.erase(shape.begin() + first);
  }
  const auto with_axis = [&](const Expr& x, const Sizes& others, const Size& extent) {
    return reshape(x, merged(others, {first}, {extent}));
  };
  const Size entries = ir::element_count(places.extents());
  const Expr last = last_entries(reshape(places, {entries}), count);
  const Expr chosen = take(with_axis(values, shape, entries), last - 1, first, TakeMode::clip);
  return reshape(where(with_axis(last, Sizes(shape.size(), 1), count) > 0, chosen, with_axis(a, shape, count)),
                 a.extents());
}

/// Takes the view that the other subscripts give, assigns at the tensors' indices in it, and puts it back.
Expr assigned_to_picked(const Expr& a, const Subscripts& given, const Expr& values) {
  Subscripts slices = spelled_out(given, a);
  std::vector<int> indexed;
  int axis = 0;
  for (AdvancedSubscript& subscript : slices) {
    if (is_a<Expr>(subscript)) {
      indexed.push_back(axis);
      subscript = Slice{};
    }
    if (!is_a<std::int64_t>(subscript)) ++axis;
  }
  const Expr view = a[slices];
  const int first = picks_together(given) ? indexed.front() : 0;
  std::vector<int> order = without(axes_of(assignment, view, {}), indexed);
  order.insert(order.begin() + first, indexed.begin(), indexed.end());
  const Expr changed = assigned_at_indices(transpose(view, order), tensors_among(given), values, first);
  return assigned_to_slices(a, slices, transpose(changed, merged({}, order, axes_of(assignment, view, {}))));
}

bool is_mask(const AdvancedSubscript& subscript) {
  return is_a<Expr>(subscript) && std::get<Expr>(subscript).dtype() == DType::boolean;
}

/// All elements that the mask picks get the same values, so their number does not matter.
Expr assigned_under_mask(const Expr& a, Subscripts subscripts, const Expr& values) {
  const auto position = std::ranges::find_if(subscripts, is_mask);
  const Expr mask = std::get<Expr>(*position);
  const auto after = std::next(position);
  const auto is_view_axis = [](const AdvancedSubscript& each) { return is_a<Slice>(each) || is_a<NewAxis>(each); };
  const bool follows_ellipsis = std::any_of(subscripts.begin(), position, is_a<Ellipsis>);
  const auto axes_before = std::count_if(subscripts.begin(), position, is_view_axis);
  const auto axes_after = std::count_if(after, subscripts.end(), is_view_axis);
  const bool stays_in_place = picks_together(subscripts);
  subscripts.insert(subscripts.erase(position), mask.rank(), Slice{});
  if (std::ranges::any_of(subscripts, is_a<Expr>))
    fail("{}: a mask cannot stand beside other tensors in a subscript; use where", assignment);

  const Expr view = a[subscripts];
  const auto first = static_cast<int>(follows_ellipsis ? view.rank() - axes_after - mask.rank() : axes_before);
  const auto begin = view.extents().begin() + first;
  if (!std::equal(begin, begin + mask.rank(), mask.extents().begin()))
    fail("{}: the mask {} does not match its axes of {}", assignment, describe(mask), describe(a));
  Sizes one_pick(view.extents().begin(), begin);
  one_pick.insert(one_pick.end(), begin + mask.rank(), view.extents().end());
  Sizes spread = one_pick;
  spread.insert(spread.begin() + first, mask.rank(), 1);
  const int pick_axis = stays_in_place ? first : 0;
  const int own_axis = pick_axis + values.rank() - static_cast<int>(one_pick.size()) - 1;
  if (own_axis >= 0 && values.extents()[own_axis] != 1) {
    fail("{}: how many of the values {} a mask takes would depend on the data; use where", assignment,
         describe(values));
  }
  const Expr fitted = fitted_to(zeros(merged(one_pick, {pick_axis}, {1}), a.dtype()), values);
  Sizes aligned = mask.extents();
  aligned.resize(view.rank() - first, 1);
  return assigned(a, subscripts, where(reshape(mask, aligned), reshape(fitted, spread), view));
}

}  // namespace

Expr assigned(const Expr& a, const std::vector<AdvancedSubscript>& subscripts, const Expr& values) {
  if (std::ranges::any_of(subscripts, is_mask)) return assigned_under_mask(a, subscripts, values);
  // Reading the place checks the subscripts.
  const Expr fitted = fitted_to(a[subscripts], values);
  if (std::ranges::none_of(subscripts, is_a<Expr>)) return assigned_to_slices(a, spelled_out(subscripts, a), fitted);
  return ir::element_count(fitted.extents()) == 0 ? unchanged(a) : assigned_to_picked(a, subscripts, fitted);
}

}  // namespace tensorc
