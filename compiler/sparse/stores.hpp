#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/arena.hpp"
#include "compiler/sparse/cells.hpp"
#include "compiler/sparse/plan.hpp"
#include "ir/loop/builder.hpp"

namespace tensorc::compiler::sparse {

/// A tensor in memory. A dense one is a single block.
struct Store {
  Format format;
  Slot data;
  Slot directory;                                              ///< Unless it is fixed.
  std::shared_ptr<const std::vector<std::int64_t>> entries{};  ///< Its directory, if it is.

  DType dtype() const { return format.descriptor.dtype(); }
  bool is_dense() const { return format.kind == Format::Kind::dense; }
  /// Whether the plan knows where each block is.
  bool is_fixed() const { return entries != nullptr; }
  /// The words of one block in the directory of such a store.
  std::span<const std::int64_t> entry(std::int64_t block) const;
  /// The elements that are stored.
  std::int64_t size() const { return format.pattern ? format.pattern->size() : format.descriptor.size(); }
  /// An axis whose stride is 1 in every block, or -1.
  int unit_axis() const;
};

/// A load or gather, and where its tensor is.
struct Source {
  ir::Scalar read;
  Store store;
};

/// Finds the block that a load reads in each cell.
class Locator {
 public:
  Locator(const Source& source, const Relation& cells, const Mesh& mesh);

  /// -1 if it is absent.
  std::int64_t operator()(Row cell);

 private:
  std::vector<SectionMap> maps_;
  std::optional<RowIndex> index_;  ///< None for a dense tensor.
  std::vector<std::int32_t> key_;
};

/// A plan under construction, which hands out its memory.
class Draft {
 public:
  Draft(const Target& target, const Options& options) : target_(target), options_(options) {}

  const Target& target() const { return target_; }
  const Options& options() const { return options_; }
  BlockPlan& plan() { return plan_; }

  Slot allocate(Slot::Base base, std::int64_t bytes);
  /// Lets a part of the workspace be used again.
  void release(const Slot& slot) { workspace_.release(slot.offset); }
  /// Likewise for all scratch memory.
  void release_scratch() { scratch_ = Arena(workspace_alignment); }

  Slot add_table(const std::vector<std::int64_t>& words);
  Store new_store(const Format& format, Slot::Base base);

  void clear(const Store& store, const std::string& name, const std::string& reason);

  /// Adds a launch. With no blocks it is only loaded, so that another pattern will find it compiled.
  void launch(ir::loop::SizedKernel code, std::int64_t blocks, const std::vector<Slot>& arguments, Step step);

 private:
  const Target& target_;
  Options options_;
  BlockPlan plan_;
  Arena workspace_{workspace_alignment};
  Arena scratch_{workspace_alignment};
};

Store store_at(const Format& format, Slot data);

Format dense_format(const ir::Definition& tensor);
Format packed_format(DType dtype, const std::shared_ptr<const ir::Pattern>& pattern);
/// A packed tensor with an axis for each variable of `blocks`.
Format packed_format(DType dtype, const Relation& blocks, const Mesh& mesh);

/// A load at these variables from a tensor that is not the program's, and has no shape but that of its store.
ir::Scalar stand_in(DType dtype, const std::vector<int>& variables);

}  // namespace tensorc::compiler::sparse
