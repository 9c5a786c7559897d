#include "runtime/sparse/blocks.hpp"

#include <algorithm>
#include <array>

#include "ir/layout.hpp"

namespace tensorc::runtime {
namespace {

using compiler::sparse::Format;
using Piece = const Tensor::Impl*;

/// Finds two pieces that may overlap, one from each list, in a sweep up the addresses. The lists may be the same.
std::optional<std::pair<Piece, Piece>> find_overlap(std::span<const Piece> a, std::span<const Piece> b) {
  const bool are_same = a.data() == b.data();
  std::array<std::span<const Piece>, 2> waiting{a, are_same ? b.first(0) : b};
  std::array<std::vector<Piece>, 2> open;
  while (!waiting[0].empty() || !waiting[1].empty()) {
    const bool is_second = waiting[0].empty() ||
                           (!waiting[1].empty() && waiting[1].front()->range.begin < waiting[0].front()->range.begin);
    const int side = is_second ? 1 : 0;
    const Piece piece = waiting[side].front();
    waiting[side] = waiting[side].subspan(1);
    std::vector<Piece>& others = open[are_same ? 0 : 1 - side];
    std::erase_if(others, [&](Piece other) { return other->range.end <= piece->range.begin; });
    for (const Piece other : others) {
      if (piece->may_overlap(*other)) return std::pair(other, piece);
    }
    open[side].push_back(piece);
  }
  return std::nullopt;
}

Format::Kind kind_of_blocks(const ir::Pattern& pattern, const std::vector<Tensor>& blocks) {
  bool is_packed = true;
  const std::byte* next = nullptr;
  for (const Tensor& block : blocks) {
    const Descriptor& layout = block.descriptor();
    if (layout.size() == 0) continue;
    if (pattern.rank() > 0 && layout.shape().back() > 1 && layout.strides().back() != 1) return Format::Kind::scattered;
    const auto* data = static_cast<const std::byte*>(block.data());
    is_packed = is_packed && layout.is_row_major() && (next == nullptr || data == next);
    next = data + layout.size() * size_of(layout.dtype());
  }
  return is_packed ? Format::Kind::packed : Format::Kind::rows;
}

Tensor with_blocks(Blocks::Pattern pattern, Format::Kind kind, std::vector<Tensor> parts, bool is_one_vector) {
  const auto first = std::ranges::find_if(parts, [](const Tensor& part) { return part.size() > 0; });
  const Tensor::Impl& sample = Tensor::Impl::of(first == parts.end() ? parts.front() : *first);
  const Descriptor whole(sample.descriptor.dtype(), pattern->shape(), {}, sample.descriptor.alignment());
  const Tensor::Impl::Storage storage{
      &sample.context(), {}, nullptr, nullptr, std::ranges::any_of(parts, &Tensor::is_read_only)};
  auto blocks =
      std::make_shared<const Blocks>(Format{whole, kind, std::move(pattern)}, std::move(parts), is_one_vector);
  return Tensor::Impl::make({whole, nullptr, {}, storage, std::move(blocks)});
}

}  // namespace

Tensor Blocks::packed(Pattern pattern, const Tensor& values) {
  return with_blocks(std::move(pattern), Format::Kind::packed, {values}, true);
}

Tensor Blocks::scattered(Pattern pattern, std::vector<Tensor> blocks) {
  const Format::Kind kind = kind_of_blocks(*pattern, blocks);
  return with_blocks(std::move(pattern), kind, std::move(blocks), false);
}

Tensor Blocks::empty(Pattern pattern, DType dtype, Device device, const CallOptions& options) {
  const Tensor values = Tensor::empty({dtype, {pattern->size()}}, device, options.stream, options.allocator);
  return packed(std::move(pattern), values);
}

Blocks::Blocks(Format format, std::vector<Tensor> parts, bool is_one_vector)
    : format_(std::move(format)), parts_(std::move(parts)), is_one_vector_(is_one_vector) {
  for (const Tensor& part : parts_) {
    const Tensor::Impl& piece = Tensor::Impl::of(part);
    if (part.size() == 0) continue;
    if (pieces_.empty()) data_ = piece.data;
    pieces_.push_back(&piece);
    const std::intptr_t bytes = reinterpret_cast<std::intptr_t>(piece.data) - reinterpret_cast<std::intptr_t>(data_);
    has_directory_ = has_directory_ && bytes % size_of(part.dtype()) == 0;
    Buffer* const buffer = piece.storage.buffer;
    if (buffer != nullptr && piece.context().is_gpu() && (buffers_.empty() || buffers_.back() != buffer)) {
      buffers_.push_back(buffer);
    }
  }
  std::ranges::sort(pieces_, {}, [](Piece piece) { return piece->range.begin; });
}

Tensor Blocks::block(std::int64_t n) const {
  if (!is_one_vector_) return parts_[n];
  const Shape shape = pattern().shape(n);
  return parts_.front().strided(shape, ir::row_major_strides(shape), pattern().offset(n));
}

void* Blocks::bind(Submission& submission) const {
  for (Buffer* const buffer : buffers_) submission.note_use(buffer);
  return data_;
}

void* Blocks::bind_directory(Submission& submission) const {
  std::call_once(made_directory_, [&] {
    const DType dtype = format_.descriptor.dtype();
    std::vector<std::int64_t> words;
    Shape origin(pattern().rank());
    for (std::int64_t n = 0; n < pattern().count(); ++n) {
      for (int axis = 0; axis < pattern().rank(); ++axis) origin[axis] = pattern().origin(n, axis);
      Strides strides = parts_[n].strides();
      // Kernels take this stride to be 1, whatever it is for an axis of one element.
      if (format_.kind == Format::Kind::rows && !strides.empty()) strides.back() = 1;
      const std::int64_t bytes =
          reinterpret_cast<std::intptr_t>(parts_[n].data()) - reinterpret_cast<std::intptr_t>(data_);
      compiler::sparse::add_to_directory(words, bytes / size_of(dtype), origin, strides);
    }
    directory_ = std::make_unique<const Table>(words, Tensor::Impl::of(parts_.front()).context());
  });
  return directory_->bind(submission);
}

std::optional<std::pair<std::int64_t, std::int64_t>> Blocks::overlapping_blocks() const {
  if (format_.kind == Format::Kind::packed) return std::nullopt;
  std::call_once(has_overlap_, [&] {
    auto found = find_overlap(pieces_, pieces_);
    for (const Piece piece : pieces_) {
      if (!found && may_overlap_itself(piece->descriptor)) found = {piece, piece};
    }
    if (!found) return;
    const auto piece_of = [](const Tensor& part) { return &Tensor::Impl::of(part); };
    // One tensor may have been given for two blocks.
    overlap_ = {std::ranges::find(parts_, found->first, piece_of) - parts_.begin(),
                parts_.rend() - std::ranges::find(parts_.rbegin(), parts_.rend(), found->second, piece_of) - 1};
  });
  return overlap_;
}

bool may_share_memory(const Tensor& a, const Tensor& b) {
  const std::array<Piece, 2> whole{&Tensor::Impl::of(a), &Tensor::Impl::of(b)};
  if (!whole[0]->blocks && !whole[1]->blocks) return whole[0]->may_overlap(*whole[1]);
  const auto pieces_of = [](const Piece& tensor) {
    return tensor->blocks ? std::span<const Piece>(tensor->blocks->pieces()) : std::span(&tensor, 1);
  };
  if (whole[0]->blocks && whole[0]->blocks == whole[1]->blocks) return !whole[0]->blocks->pieces().empty();
  return find_overlap(pieces_of(whole[0]), pieces_of(whole[1])).has_value();
}

Format format_of(const Tensor& tensor) {
  const Blocks* blocks = Blocks::of(tensor);
  return blocks != nullptr ? blocks->format() : Format{tensor.descriptor()};
}

}  // namespace tensorc::runtime
