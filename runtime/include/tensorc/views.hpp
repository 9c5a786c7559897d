#pragma once

// Views between tensors and Eigen's matrices or `mdspan`s. Nothing is copied, and a view of const elements is
// read-only. This header includes neither library, and takes any `mdspan` that has the standard's interface.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "tensorc/error.hpp"
#include "tensorc/tensor.hpp"

// NOLINTBEGIN(readability-identifier-naming)
namespace Eigen {
template <int, int>
class Stride;
template <typename, int, typename>
class Map;
}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)

namespace tensorc {
namespace detail {

template <typename T>
concept EigenWithStorage = requires(T& matrix) {
  typename T::PlainObject;
  matrix.data();
  matrix.rowStride();
};

template <typename T>
concept Mdspan = std::is_pointer_v<typename T::data_handle_type> && std::is_lvalue_reference_v<typename T::reference> &&
                 requires(const T& span) { span.is_strided(); };

/// The address of a tensor's elements, which are to be used as `Element`s of an array of this rank.
template <typename Element>
Element* elements_of(const Tensor& tensor, int rank) {
  constexpr DType dtype = dtype_of<std::remove_const_t<Element>>();
  if (tensor.dtype() != dtype || tensor.rank() != rank) {
    throw Error("a tensor of " + std::string(name_of(tensor.dtype())) + " and rank " + std::to_string(tensor.rank()) +
                " cannot be viewed as one of " + std::string(name_of(dtype)) + " and rank " + std::to_string(rank));
  }
  if (tensor.is_read_only() && !std::is_const_v<Element>)
    throw Error("this tensor views const data, so ask for a view of const elements");
  return static_cast<Element*>(tensor.data());
}

inline void check_fixed_extent(const Tensor& tensor, std::size_t axis, std::int64_t fixed) {
  if (fixed < 0 || tensor.shape()[axis] == fixed) return;
  throw Error("axis " + std::to_string(axis) + " of the tensor has extent " + std::to_string(tensor.shape()[axis]) +
              ", but the view's type fixes it at " + std::to_string(fixed));
}

template <typename Span>
Strides strides_of(const Span& span) {
  Strides strides;
  if constexpr (Span::rank() > 0) {
    for (std::size_t axis = 0; axis < Span::rank(); ++axis)
      strides.push_back(static_cast<std::int64_t>(span.stride(axis)));
  }
  return strides;
}

/// Any library's `layout_stride` converts from this, whereas each takes strides in its own kind of array.
template <typename Extents>
struct StridedMapping {
  struct Layout {
    template <typename Other>
    using mapping = StridedMapping<Other>;
  };
  using layout_type = Layout;
  using extents_type = Extents;
  using index_type = typename Extents::index_type;

  static constexpr bool is_always_strided() { return true; }
  static constexpr bool is_always_unique() { return true; }
  static constexpr bool is_always_exhaustive() { return false; }

  const Extents& extents() const { return shape; }
  index_type stride(std::size_t axis) const { return strides[axis]; }
  index_type operator()(auto... indices) const {
    index_type offset = 0;
    [[maybe_unused]] std::size_t axis = 0;
    ((offset += static_cast<index_type>(indices) * strides[axis++]), ...);
    return offset;
  }
  index_type required_span_size() const {
    index_type size = 1;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (shape.extent(axis) == 0) return 0;
      size += (shape.extent(axis) - 1) * strides[axis];
    }
    return size;
  }

  Extents shape;
  std::array<index_type, Extents::rank()> strides;
};

inline constexpr int eigen_dynamic = -1;

template <typename Matrix>
using StridedMap = Eigen::Map<Matrix, 0, Eigen::Stride<eigen_dynamic, eigen_dynamic>>;

}  // namespace detail

/// Views a matrix, an array, a map, a block or a transpose of Eigen's. A vector by its type gets rank 1.
template <typename Matrix>
  requires detail::EigenWithStorage<std::remove_cvref_t<Matrix>>
Tensor view(Matrix&& matrix) {
  using Type = std::remove_cvref_t<Matrix>;
  static_assert(std::is_lvalue_reference_v<Matrix> || !std::is_base_of_v<typename Type::PlainObject, Type>,
                "a temporary matrix would be gone before its view");
  constexpr DType dtype = dtype_of<typename Type::Scalar>();
  if constexpr (Type::IsVectorAtCompileTime) {
    const std::int64_t stride = Type::ColsAtCompileTime == 1 ? matrix.rowStride() : matrix.colStride();
    return Tensor::view(matrix.data(), {dtype, {matrix.size()}, {stride}});
  } else {
    return Tensor::view(matrix.data(),
                        {dtype, {matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()}});
  }
}

/// An `Eigen::Map` that keeps its tensor alive.
template <typename Matrix>
class EigenView : public detail::StridedMap<Matrix> {
 public:
  using Map = detail::StridedMap<Matrix>;
  using Map::operator=;

  EigenView(const Map& map, Tensor tensor) : Map(map), tensor_(std::move(tensor)) {}
  EigenView(const EigenView&) = default;
  ~EigenView() = default;
  /// It copies elements, as that of a map does, and so keeps its own tensor.
  EigenView& operator=(const EigenView& other) {  // NOLINT(*-self-assignment)
    Map::operator=(other);
    return *this;
  }

 private:
  Tensor tensor_;
};

/// A tensor on the CPU as a `Matrix`, such as `Eigen::MatrixXf` or `const Eigen::Vector3d`, whatever its strides.
template <typename Matrix>
EigenView<Matrix> as_eigen(const Tensor& tensor) {
  using Element = std::conditional_t<std::is_const_v<Matrix>, const typename Matrix::Scalar, typename Matrix::Scalar>;
  using Map = detail::StridedMap<Matrix>;
  if (tensor.device() != Device::cpu())
    throw Error("Eigen cannot view a tensor on " + to_string(tensor.device()) + ": copy it with to(Device::cpu())");
  Element* const data = detail::elements_of<Element>(tensor, Matrix::IsVectorAtCompileTime ? 1 : 2);
  const Shape& shape = tensor.shape();
  const Strides& strides = tensor.strides();
  if constexpr (Matrix::IsVectorAtCompileTime) {
    detail::check_fixed_extent(tensor, 0, Matrix::SizeAtCompileTime);
    return {Map(data, shape[0], {shape[0] * strides[0], strides[0]}), tensor};
  } else {
    detail::check_fixed_extent(tensor, 0, Matrix::RowsAtCompileTime);
    detail::check_fixed_extent(tensor, 1, Matrix::ColsAtCompileTime);
    const int outer = Matrix::IsRowMajor ? 0 : 1;
    return {Map(data, shape[0], shape[1], {strides[outer], strides[1 - outer]}), tensor};
  }
}

/// Views an `mdspan` of any layout that has strides. Its elements are on `device`.
template <detail::Mdspan Span>
Tensor view(const Span& span, Device device = {}) {
  if (!span.is_strided()) throw Error("a tensor cannot view an mdspan whose layout has no strides");
  Shape shape;
  for (std::size_t axis = 0; axis != Span::rank(); ++axis)
    shape.push_back(static_cast<std::int64_t>(span.extent(axis)));
  const auto offset_of_first = [&]<std::size_t... axes>(std::index_sequence<axes...>) {
    return span.mapping()(static_cast<typename Span::index_type>(0 * axes)...);
  };
  return Tensor::view(
      span.data_handle() + (span.empty() ? 0 : offset_of_first(std::make_index_sequence<Span::rank()>())),
      {dtype_of<typename Span::value_type>(), std::move(shape), detail::strides_of(span)}, device);
}

/// A tensor as a `Span`, which does not keep it alive. Its strides must be positive, and suit the layout.
template <detail::Mdspan Span>
Span as_mdspan(const Tensor& tensor) {
  using Index = typename Span::index_type;
  using Mapping = typename Span::mapping_type;
  using Indices = std::array<Index, Span::rank()>;
  auto* const data = detail::elements_of<typename Span::element_type>(tensor, Span::rank());
  Indices shape{};
  Indices strides{};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t extent = tensor.shape()[axis];
    const std::int64_t stride = extent > 1 && tensor.size() > 0 ? tensor.strides()[axis] : 1;
    detail::check_fixed_extent(tensor, axis, static_cast<std::int64_t>(Span::static_extent(axis)));
    if (stride <= 0 || !std::in_range<Index>(extent * stride))
      throw Error("this mdspan cannot index axis " + std::to_string(axis) + ", of stride " + std::to_string(stride));
    shape[axis] = static_cast<Index>(extent);
    strides[axis] = static_cast<Index>(stride);
  }
  return [&]<std::size_t... axes>(std::index_sequence<axes...>) {
    const typename Span::extents_type extents(shape[axes]...);
    if constexpr (std::is_constructible_v<Mapping, typename Span::extents_type>) {
      const Span span(data, Mapping(extents));
      const Strides fixed = detail::strides_of(span);
      if (tensor.size() > 0 && ((shape[axes] > 1 && fixed[axes] != tensor.strides()[axes]) || ...))
        throw Error("the tensor's strides are not those of the mdspan's layout: ask for layout_stride");
      return span;
    } else {
      return Span(data, Mapping(detail::StridedMapping<typename Span::extents_type>{extents, strides}));
    }
  }(std::make_index_sequence<Span::rank()>());
}

}  // namespace tensorc
