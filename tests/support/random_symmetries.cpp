#include "tests/support/random_symmetries.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>

#include <fmt/format.h>

#include "ir/types.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random_draft.hpp"

namespace tensorc::testing {
namespace {

class SymmetricDraft {
 public:
  explicit SymmetricDraft(std::uint64_t seed)
      : draft_(seed, any_type),
        dtype_(draft_.among(
            {DType::f32, DType::f32, DType::f64, DType::f64, DType::c64, DType::c128, DType::f16, DType::bf16})),
        seed_(seed) {}

  Example write() && {
    const std::string value = draft_.percent(50) ? contraction() : draft_.percent(65) ? moment() : reduction();
    Example example{.text = text_ + "R = " + value + "\n" + draft_.among({"R", "R", "R", "1 + 2 * R", "R, sum(R * R)"}),
                    .inputs = {},
                    .seed = seed_};
    example.inputs = draft_.inputs_of(example.text);
    for (const ir::Definition& output : program_of(example.text, example.inputs).outputs)
      example.outputs.push_back(draft_.layout(output.dtype(), output.shape(), false));
    return example;
  }

 private:
  /// Labels of one extent, among which an operand may be symmetric.
  struct Group {
    std::string labels;
    bool negates;
  };

  /// Extents shrink as the program grows, so that it stays quick to interpret.
  std::string labels(int count, std::int64_t most) {
    constexpr double most_points = 40000;
    std::int64_t extent = draft_.percent(8) ? draft_.between(1, most) : draft_.between(most / 2 + 1, most);
    while (extent > 1 && points_ * std::pow(extent, count) > most_points) --extent;
    points_ *= std::pow(extent, count);
    std::string found;
    for (int n = 0; n < count; ++n) {
      found += static_cast<char>('a' + extents_.size());
      extents_[found.back()] = extent;
    }
    return found;
  }

  std::string shuffled(const std::string& all) {
    if (draft_.percent(50)) return all;
    std::string moved;
    for (const int n : draft_.permutation(static_cast<int>(all.size()))) moved += all[n];
    return moved;
  }

  std::string input(const std::string& all) {
    Shape shape;
    for (const char label : all) shape.push_back(extents_.at(label));
    return draft_.new_input(dtype_, shape).name;
  }

  std::string named(const std::string& value) {
    const std::string name = fmt::format("S{}", std::ranges::count(text_, '\n'));
    text_ += name + " = " + value + "\n";
    return name;
  }

  /// By the ops, or as a sum over all orders of the labels.
  std::string symmetrized(const std::string& x, const std::string& all, const Group& group) {
    std::vector<std::size_t> axes;
    for (const char label : group.labels) axes.push_back(all.find(label));
    if (axes.size() > 3 || draft_.percent(60)) {
      return named(fmt::format("{}symmetric({}, {}, ({}))", group.negates ? "anti" : "", x,
                               draft_.among({"True", "False"}), fmt::join(axes, ", ")));
    }
    std::string sum = x;
    for (std::string order = group.labels; std::ranges::next_permutation(order).found;) {
      std::string moved = all;
      int inversions = 0;
      for (std::size_t n = 0; n < axes.size(); ++n) {
        moved[axes[n]] = order[n];
        for (const char earlier : order.substr(0, n)) inversions += earlier > order[n] ? 1 : 0;
      }
      sum += fmt::format(" {} einsum('{}->{}', {})", group.negates && inversions % 2 != 0 ? '-' : '+', moved, all, x);
    }
    return named(sum);
  }

  static std::string labels_of(const std::vector<Group>& groups) {
    std::string all;
    for (const Group& group : groups) all += group.labels;
    return all;
  }

  /// Its labels, and its name.
  std::pair<std::string, std::string> operand(std::vector<Group> groups) {
    const std::string all = shuffled(labels_of(groups));
    std::string x = input(all);
    for (Group& group : groups) {
      if (draft_.percent(6)) group.negates = !group.negates;
      if (group.labels.size() > 1 && draft_.percent(94)) x = symmetrized(x, all, group);
    }
    if (draft_.percent(10)) x = named(fmt::format(fmt::runtime(draft_.among({"-{}", "2 * {}", "{0} * {0}"})), x));
    return {all, x};
  }

  std::vector<Group> groups(int count) {
    std::vector<Group> found;
    for (int n = 0; n < count; ++n)
      found.push_back({labels(draft_.among({1, 2, 2, 2, 2, 2, 2, 3, 3, 4}), 5), draft_.percent(50)});
    return found;
  }

  static std::vector<Group> both(std::vector<Group> a, const std::vector<Group>& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }

  std::string contraction() {
    const std::vector<Group> inner = groups(draft_.among({1, 1, 1, 2}));
    const std::vector<Group> rows = groups(1);
    const bool is_gram = draft_.percent(15);
    const std::vector<Group> columns = groups(is_gram ? 0 : draft_.among({0, 1, 1, 1, 1}));
    const std::vector<Group> batch = groups(draft_.percent(20) ? 1 : 0);
    const auto [left, x] = operand(both(both(batch, rows), inner));
    std::string result = labels_of(both(both(batch, rows), columns));
    if (!is_gram || points_ * std::pow(extents_.at(rows[0].labels[0]), rows[0].labels.size()) > 1e5) {
      const auto [right, y] = operand(both(both(batch, inner), columns));
      return fmt::format("einsum('{},{}->{}', {}, {})", left, right, shuffled(result), x, y);
    }
    std::string right = left;
    for (const char label : rows[0].labels) result += right[left.find(label)] = static_cast<char>(label - 'a' + 'A');
    return fmt::format("einsum('{},{}->{}', {}, conj({}))", left, right, shuffled(result), x, x);
  }

  /// One factor, repeated. Each may bring two axes.
  std::string moment() {
    const bool has_pairs = draft_.percent(25);
    const int order = has_pairs ? draft_.among({2, 2, 3}) : draft_.among({3, 3, 3, 4, 4, 5});
    const std::string first = labels(order, has_pairs ? 9 : 17);
    const std::string second = has_pairs ? labels(order, 3) : "";
    points_ /= 8;
    const std::string samples = labels(1, 12);
    const std::string batch = draft_.percent(20) ? labels(1, 3) : "";
    std::vector<std::string> subscripts;
    for (int n = 0; n < order; ++n)
      subscripts.push_back(batch + samples + first[n] + (has_pairs ? second.substr(n, 1) : ""));
    std::vector<std::string> factors(order, input(subscripts[0]));
    if (has_pairs && order == 2 && draft_.percent(50)) factors[1] = "conj(" + factors[1] + ")";
    if (draft_.percent(25)) {
      subscripts.push_back(samples);
      factors.push_back(input(samples));
    }
    return fmt::format("einsum('{}->{}', {})", fmt::join(subscripts, ","), shuffled(batch + first + second),
                       fmt::join(factors, ", "));
  }

  /// No product.
  std::string reduction() {
    const std::vector<Group> summed = groups(1);
    const std::vector<Group> kept = groups(draft_.among({0, 1, 2}));
    const auto [all, x] = operand(both(kept, summed));
    std::vector<std::size_t> axes;
    for (const char label : summed[0].labels) axes.push_back(all.find(label));
    const char* const op = ir::is_complex(dtype_) ? "sum" : draft_.among({"sum", "sum", "max"});
    return fmt::format("{}({}({}), ({},))", op, draft_.among({"", "abs", "sin", "cos", "exp"}), x,
                       fmt::join(axes, ", "));
  }

  Draft draft_;
  DType dtype_;
  std::uint64_t seed_;
  std::map<char, std::int64_t> extents_;
  double points_ = 1;
  std::string text_;
};

}  // namespace

Example random_symmetric_example(std::uint64_t seed) { return SymmetricDraft(seed).write(); }

std::vector<Executor> symmetry_executors(std::uint64_t seed) {
  const auto slowed = [=](compiler::Target target) {
    compiler::Rates& rates = target.rates;
    target.processors = 1;
    rates.flops_per_second /= 1e9;
    rates.kernels.share_of_peak *= 1e9;
    rates.kernels.load_wait_operations = seed % 4 != 3 ? 1e12 : 1e8;
    rates.kernels.edge_tile_width = 0;
    rates.kernels.register_tiles_above = std::numeric_limits<std::int64_t>::max();
    // The library wastes nothing on small matrices.
    rates.blas = compiler::PanelBlas{1, 1, 1e30, 0, 1, 0};
    return target;
  };
  return with_targets(executors(), slowed, [](const Executor&, const compiler::Plan&) {});
}

}  // namespace tensorc::testing
