#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/layout.hpp"
#include "ir/size/symbols.hpp"

namespace tensorc::runtime {

/// What is known of how one extent or stride changes between calls.
struct Variation {
  /// Empty if it is fixed. Extents with equal names and equal values are one symbol.
  std::string name;
  /// Whether all of its values so far have been multiples of `aligned_extent`.
  bool is_aligned = false;
  /// The values to plan for. Without them, the plan is for those around that of the call.
  std::optional<ir::Bounds> bounds{};
};

struct TensorVariation {
  std::vector<Variation> shape;
  std::vector<Variation> strides;
};

/// Kernels take whole vectors along an axis that is a multiple of this.
inline constexpr std::int64_t aligned_extent = 16;

/// The layouts of a call's tensors, with symbols for the extents and strides that vary.
class SymbolicSignature {
 public:
  /// `are_declared` says that the user has named the symbols, so that a body may be shown them.
  SymbolicSignature(std::vector<Descriptor> example, std::span<const TensorVariation> variations, bool are_declared);

  const std::vector<TensorLayout>& layouts() const { return layouts_; }
  ir::Symbols& symbols() const { return *symbols_; }

  /// A trace may have shown that one symbol is made of others, as the rows of a flattened batch are. If it has, or if
  /// there is more to say of alignment, this starts again with new symbols, which need a new trace.
  bool refine();

  /// The value that each symbol would have in a call. The layouts must have the example's ranks.
  std::vector<std::int64_t> values_in(std::span<const Descriptor* const> call) const;
  /// Whether the call's layouts are these, at these values.
  bool describes(std::span<const Descriptor* const> call, ir::Symbols::Valuation& values) const;

  /// Whether the guards leave each symbol just one value.
  bool is_pinned() const;

 private:
  /// A symbol, and where a call has it.
  struct Source {
    Variation variation;
    std::size_t tensor;
    int axis;
    bool is_stride;
    std::int64_t scale = 1;                    ///< The extent or stride is this many times the symbol.
    std::optional<ir::Polynomial> solution{};  ///< In other symbols, before they were scaled.
  };
  /// An extent is a symbol or a constant. A stride may also be the reach of another axis.
  struct Axis {
    std::optional<std::size_t> extent{};
    std::optional<std::size_t> stride{};
    std::optional<int> continues{};
  };

  static std::int64_t value_in(const Descriptor& layout, const Source& source);
  std::size_t source_for(Source source);
  std::vector<Axis> axes_of(std::size_t tensor, const TensorVariation& variation);
  bool take_solutions();
  bool take_alignment();
  void make_symbols();

  std::vector<Descriptor> example_;
  bool are_declared_;
  std::vector<Source> sources_;
  std::vector<std::vector<Axis>> axes_;
  bool is_final_ = false;
  std::shared_ptr<ir::Symbols> symbols_;
  std::vector<TensorLayout> layouts_;
};

}  // namespace tensorc::runtime
