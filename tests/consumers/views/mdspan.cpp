#undef NDEBUG
#include <array>
#include <cassert>
#include <vector>

#include <cuda/std/mdspan>
#include <tensorc/tensorc.hpp>
#include <tensorc/views.hpp>

#include "faults.hpp"

namespace tc = tensorc;
namespace md = cuda::std;

int main() {
  using Extents = md::dextents<int, 2>;
  using Floats = std::vector<float>;
  using Strided = md::mdspan<float, Extents, md::layout_stride>;
  std::array<float, 6> values{1, 2, 3, 4, 5, 6};

  const tc::Tensor right = tc::view(md::mdspan<float, md::extents<std::size_t, 2, 3>>(values.data()));
  const tc::Tensor left = tc::view(md::mdspan<const float, Extents, md::layout_left>(values.data(), 2, 3));
  const tc::Tensor corners = tc::view(Strided(values.data(), {Extents(2, 2), md::array{3, 2}}));
  assert(right.to_vector<float>() == (Floats{1, 2, 3, 4, 5, 6}) && !right.is_read_only());
  assert(left.to_vector<float>() == (Floats{1, 3, 5, 2, 4, 6}) && left.is_read_only());
  assert(corners.to_vector<float>() == (Floats{1, 3, 4, 6}));
  assert(tc::view(md::mdspan<float, md::extents<int>>(&values[4])).item() == 5);
  assert(tc::view(md::mdspan<float, Extents>(nullptr, 0, 3)).shape() == (tc::Shape{0, 3}));

  tc::as_mdspan<Strided>(corners)(1, 1) = 9;
  assert(values[5] == 9);
  assert((tc::as_mdspan<md::mdspan<const float, Extents, md::layout_left>>(left)(1, 1) == 4));
  assert(fails("layout_stride", [&] { tc::as_mdspan<md::mdspan<float, Extents>>(corners); }));
  assert(fails("const", [&] { tc::as_mdspan<Strided>(left); }));
  assert(fails("stride -3", [&] { tc::as_mdspan<Strided>(right[tc::Slice{.step = -1}]); }));
  assert(fails("fixes it at 3", [&] { tc::as_mdspan<md::mdspan<float, md::extents<int, 3, 2>>>(right); }));
}
