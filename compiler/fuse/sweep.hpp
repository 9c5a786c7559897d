#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/fuse/coverage.hpp"
#include "compiler/fuse/expand.hpp"
#include "compiler/fuse/factor.hpp"
#include "compiler/fuse/merge.hpp"
#include "compiler/fuse/term_masks.hpp"
#include "compiler/fuse/tuples.hpp"

namespace tensorc::compiler {

/// A definition in a tile kernel's variables: a reduction over the columns, a map of such, or a matrix.
struct Member {
  ir::Scalar read;  ///< The load of its tensor at the item, the row, and maybe the inner variable or the column.
  ir::Scalar term;  ///< Its body, expanded, and without `right`.
  /// If it is a product along the columns, the factor that uses the inner variable.
  std::optional<ir::Scalar> right{};
  std::optional<Coverage> coverage{};  ///< If it is a matrix, and the only member.
  /// If that factor uses the row too, as a difference of positions does, its value for each value of the variable.
  std::vector<ir::Scalar> components{};
};

/// Builds the kernel that computes several definitions in one sweep. Its copies share the expander.
class SweepBuilder {
 public:
  /// With `summed_items`, the members are sums of matrices over so many items, and maps of those.
  explicit SweepBuilder(std::shared_ptr<Expander> expander, Size summed_items = 1)
      : extents_(expander->extents()), summed_items_(summed_items), expander_(std::move(expander)) {}

  Expander& expander() const { return *expander_; }

  /// Returns false, and is then of no more use, if it reads earlier reductions in a way that does not factor.
  bool add(const Member& member);

  /// Whether this load is of something that was added.
  bool gives(const ir::Scalar& read) const { return finals_.contains(read) || matrices_.contains(read); }
  /// Whether the rules cover all that it carries.
  bool can_have_parts() const { return third_pass_.empty(); }
  const std::optional<Coverage>& coverage() const { return coverage_; }
  const MergeRules& merge_rules() const { return merge_rules_; }

  /// The kernel that stores these of the loads that it gives. Its tile set has literals and nothing else, and the
  /// matrices of its dots may be any expression.
  ir::tile::Kernel finish(std::span<const ir::Scalar> stored) const;

 private:
  /// The running maximum of an exponent.
  struct Peak {
    ir::tile::Tile exponent;
    ir::tile::Tile greatest;
  };
  /// What sums of exponentials are kept relative to, and what moves them there from the step before.
  struct Base {
    ir::tile::Tile mark;  ///< A value that the peak has had.
    ir::tile::Tile base;  ///< The same, but finite.
    ir::tile::Tile correction;
    double rate;
  };

  ir::tile::Tile new_tile(std::string_view name, DType dtype, const std::optional<ir::Index>& across = {});
  /// The tile that holds `value`, which `statements` computes unless something has already.
  ir::tile::Tile mapped(std::string_view name, const ir::Scalar& value, ir::tile::Statements& statements);
  ir::tile::Tile folded(std::string_view name, ir::Op combiner, const ir::Scalar& value,
                        const std::optional<Base>& base);
  /// The tile that holds the fold of the columns of one step alone, in one of the passes.
  ir::tile::Tile folded_in_step(std::string_view name, ir::Op combiner, const ir::Scalar& value,
                                ir::tile::Statements& pass);
  /// Notes that a tile goes from step to step, and starts from the identity of its combiner.
  void carry(const ir::tile::Tile& tile, ir::Op combiner, const std::optional<Base>& base);
  /// Makes each sum carry what its additions round away, so that its error does not grow with its length.
  void compensate_totals();
  Peak peak_of(const Peeled& peeled, ir::Op combiner);
  Base base_of(const Peak& peak, double rate);

  ir::Scalar add_extreme(const Member& reduction);
  /// One whose term reads no other reduction of the sweep.
  ir::Scalar add_plain_sum(const Member& reduction);
  ir::Scalar add_sum_over_items(const Member& reduction);
  std::optional<ir::Scalar> add_sum(const Member& reduction);
  std::optional<ir::Scalar> add_factored(const Member& reduction, Factored factored);
  /// The sum of positive weights times a deviation a + u. It is kept as the sum for a - c, where c follows the weighted
  /// mean of a, so that nothing cancels in adding the sum for c + u.
  ir::Scalar about_mean(const Member& product, const ir::Scalar& weights, const Literals& masks,
                        const Deviation& deviation, const Base& base);
  /// A reduction of integers or truths.
  ir::Scalar add_exact(const Member& reduction);
  ir::Scalar add_tuple(const Member& fold);
  std::vector<ir::Scalar> extremum_in_step(ir::Op combiner, const ir::Scalar& value, const ir::Scalar& place);
  std::vector<ir::Scalar> moments_in_step(std::span<const ir::Scalar> terms);
  ir::Scalar accumulated(const Member& reduction, const ir::Scalar& term, const std::optional<Base>& base);
  /// The factor, or 1 in a row where its masks choose nothing, since that sums to 0 even if the factor is inf or NaN.
  ir::Scalar unless_hidden(const MaskedFactor& factor);
  /// Notes that a term changes nothing unless all of these hold.
  void note_support(const Literals& literals);
  bool is_late(const ir::Scalar& value) const;
  /// Whether it is made of products that the program rounds to bf16, and of nothing else.
  bool is_coarse(const ir::Scalar& value) const;
  ir::tile::Kernel assembled(std::span<const ir::Scalar> stored) const;
  ir::Scalar with_finals(const ir::Scalar& value) const;

  ir::tile::Extents extents_;
  Size summed_items_;
  std::shared_ptr<Expander> expander_;
  ir::tile::Statements before_;
  /// The parts of a step, in order. The first pass over its columns finds the maxima, the second one the sums, and
  /// the third one the deviations from means.
  ir::tile::Statements on_entry_, first_pass_, between_, second_pass_, third_pass_, on_exit_;
  ir::tile::Statements after_;
  ir::NodeMap<ir::tile::Tile, ir::tile::Tile> corrections_;  ///< Of the sums that have a base.
  std::optional<Literals> support_;
  std::vector<NearMask> near_masks_;
  ir::NodeMap<ir::Scalar, ir::tile::Tile> maps_;
  ir::NodeMap<ir::Digest, ir::tile::Tile> folds_;
  ir::NodeMap<ir::Scalar, ir::Scalar> finals_;
  ir::NodeMap<ir::Scalar, ir::Scalar> matrices_;
  std::optional<Coverage> coverage_;
  ir::NodeMap<ir::Scalar, std::vector<ir::tile::Tile>> tuples_;  ///< By the load of their first component.
  MergeRules merge_rules_;
};

}  // namespace tensorc::compiler
