// Prints a tensor as NumPy prints an array.

#include <algorithm>
#include <vector>

#include "kernels/node.hpp"
#include "runtime/text/number_text.hpp"
#include "tensorc/block_sparse.hpp"
#include "tensorc/internal.hpp"
#include "tensorc/print.hpp"

namespace tensorc {
namespace {

// NumPy's default print options.
constexpr std::int64_t threshold = 1000;
constexpr std::int64_t edge_items = 3;
constexpr std::size_t line_width = 75;

constexpr std::int64_t ellipsis = -1;

/// For each axis, the indices to show, with an `ellipsis` for those left out.
using Outline = std::vector<std::vector<std::int64_t>>;

Outline outline_of(const Descriptor& descriptor) {
  Outline outline;
  for (const std::int64_t extent : descriptor.shape()) {
    const bool is_cut = descriptor.size() > threshold && extent > 2 * edge_items;
    std::vector<std::int64_t>& shown = outline.emplace_back();
    for (std::int64_t index = 0; index < extent; ++index) {
      if (is_cut && index == edge_items) {
        shown.push_back(ellipsis);
        index = extent - edge_items;
      }
      shown.push_back(index);
    }
  }
  return outline;
}

std::vector<ir::Number> shown_elements(const Tensor& tensor, const Outline& outline) {
  std::vector<std::int64_t> positions = {0};
  for (std::size_t axis = 0; axis < outline.size(); ++axis) {
    std::vector<std::int64_t> inner;
    for (const std::int64_t position : positions) {
      for (const std::int64_t index : outline[axis]) {
        if (index != ellipsis) inner.push_back(position + index * tensor.strides()[axis]);
      }
    }
    positions = std::move(inner);
  }
  std::vector<ir::Number> elements(positions.size());
  std::ranges::transform(positions, elements.begin(),
                         [&](std::int64_t at) { return tensor.strided({}, {}, at)().value(); });
  return elements;
}

/// Sets the words of the shown elements in nested brackets.
class Typesetter {
 public:
  Typesetter(const Outline& outline, const std::vector<std::string>& words) : outline_(outline), word_(words.begin()) {}

  std::string block(std::size_t axis) {
    if (axis + 1 == outline_.size()) return row();
    const std::string separator = std::string(outline_.size() - axis - 1, '\n') + std::string(axis + 1, ' ');
    std::string text = "[";
    for (const std::int64_t index : outline_[axis]) {
      if (index != 0) text += separator;
      text += index == ellipsis ? "..." : block(axis + 1);
    }
    return text + "]";
  }

 private:
  std::string row() {
    const std::size_t brackets = outline_.size();  // Each line leaves room for them at both ends.
    std::string text = "[";
    std::size_t column = brackets;
    for (const std::int64_t index : outline_.back()) {
      const std::string word = index == ellipsis ? "..." : *word_++;
      if (index != 0 && column + 1 + word.size() + brackets > line_width) {
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
        text.append(brackets, ' ');
        column = brackets;
      } else if (index != 0) {
        text += ' ';
        ++column;
      }
      text += word;
      column += word.size();
    }
    return text + "]";
  }

  const Outline& outline_;
  std::vector<std::string>::const_iterator word_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (const std::optional<BlockSparse> blocks = BlockSparse::of(tensor)) return to_string(blocks->to_dense());
  if (tensor.size() == 0) return "[]";
  if (tensor.rank() == 0) return internal::scalar_text(tensor().value(), tensor.dtype());
  const Outline outline = outline_of(tensor.descriptor());
  const std::vector<std::string> words = runtime::aligned_texts(shown_elements(tensor, outline), tensor.dtype());
  return Typesetter(outline, words).block(0);
}

std::string detail::text_of(const Expr& expr) {
  return kernels::current_trace() != 0 ? kernels::describe(expr) : to_string(Tensor(expr));
}

}  // namespace tensorc
