#include "tests/support/random_sweeps.hpp"

#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random_draft.hpp"

namespace tensorc::testing {
namespace {

/// Writes index notation over the batch `b h`, rows `i`, columns `j`, a depth `d` and a width `e`. Every tensor is
/// known by the text that reads it, such as `T3[j, b, i]`.
class SweepWriter {
 public:
  explicit SweepWriter(std::uint64_t seed) : draft_(seed, any_type), seed_(seed) {
    dtype_ = draft_.among({DType::f32, DType::f32, DType::f32, DType::f64, DType::f16, DType::bf16});
    // From 512 columns on, a mask from data gets a table of tiles.
    const bool is_long = draft_.percent(12);
    batch_ = is_long ? draft_.among<std::string>({"", "", "b"}) : draft_.among<std::string>({"", "b", "b", "bh"});
    extents_['b'] = draft_.between(1, is_long ? 2 : 3);
    extents_['h'] = draft_.among({2, 2, 4});
    extents_['i'] = is_long          ? draft_.between(8, 11)
                    : batch_.empty() ? draft_.between(8, 140)
                                     : draft_.between(2, 72 / extents_['h']);
    extents_['j'] = is_long              ? draft_.between(512, 580)
                    : draft_.percent(25) ? draft_.among({16, 32, 64})
                                         : draft_.between(16, 80);
    if (!is_long && draft_.percent(20)) extents_['i'] = extents_['j'];
    extents_['d'] = draft_.among({2, 5, 5, 6, 7, 8, 8, 9, 16, 17});
    if (!is_long && batch_.empty() && draft_.percent(15)) extents_['d'] = draft_.between(40, 150);
    shares_columns_ = draft_.percent(30);
    extents_['e'] = draft_.among({2, 3, 5, 8, 8, 9, 16, 18});
  }

  Example write() && {
    const std::string scores = changed_product();
    if (draft_.percent(20)) {
      add_stored_maps(scores);
    } else if (draft_.percent(12)) {
      results_.push_back(folded_as_tuple(scores));
    } else if (draft_.percent(8)) {
      const std::string term = draft_.percent(50) ? activated(scores) : spell("astype($ > 0.3, i32)", {scores});
      results_.push_back(define("", spell("$[$, $]($)", {draft_.among({"sum", "max"}), bound('i'), bound('j'), term})));
    } else {
      const std::string weights = draft_.percent(70) ? exponentials(scores) : matrix(activated(scores));
      results_.push_back(reduced(weights));
      if (draft_.percent(15)) results_.push_back(reduced(draft_.among({weights, scores})));
      if (draft_.percent(4)) results_.push_back(scores);
    }
    return finished();
  }

  /// Weights from saved statistics, their gradient, and sums of both along each axis.
  Example write_backward() && {
    const bool is_masked = draft_.percent(60);
    const std::string mask = is_masked ? condition() : "";
    std::string scores = changed_product();
    if (is_masked) scores = matrix(spell("where($, $, -inf)", {mask, scores}));
    const std::string weights = matrix(spell("exp($ / 16 - $) * $", {scores, input("i"), input("i")}));
    std::string gradient =
        matrix(spell(draft_.among({"$ * ($ - $)", "$ * ($ * 0.5 + $)"}), {weights, matrix(product()), input("i")}));
    if (is_masked && draft_.percent(70)) gradient = matrix(spell("where($, $, 0) / 4", {mask, gradient}));
    const auto add_sum = [&](int chance, const std::string& kept, const std::string& summed, const std::string& term) {
      if (draft_.percent(chance)) results_.push_back(summed_over(kept, summed, term));
    };
    const std::string group = batch_ == "bh" && draft_.percent(50) ? "h" : "";
    add_sum(100, "je", group + "i", gradient + " * " + factor("ie"));
    add_sum(70, "je", group + "i", weights + " * " + factor("ie"));
    add_sum(70, "ie", "j", gradient + " * " + factor("je"));
    add_sum(20, "ie", "j", spell("$ * ($ - $)", {gradient, input("ie"), input("je")}));
    add_sum(20, "j", "i", gradient);
    if (!batch_.empty())
      add_sum(70, "ij", draft_.among({batch_, batch_.substr(0, 1), batch_.substr(batch_.size() - 1)}), gradient);
    return finished();
  }

 private:
  Example finished() {
    for (std::string& result : results_) result = result.substr(0, result.find('['));
    Example example{.text = fmt::format("{}{}", text_, fmt::join(results_, ", ")), .inputs = {}, .seed = seed_};
    example.inputs = draft_.inputs_of(example.text);
    for (const ir::Definition& output : program_of(example.text, example.inputs).outputs)
      example.outputs.push_back(draft_.layout(output.dtype(), output.shape(), false));
    return example;
  }

  std::string changed_product() {
    std::string scores = matrix(product());
    for (int steps = draft_.among({0, 1, 1, 2, 2, 3}); steps > 0; --steps) scores = matrix(changed(scores));
    return scores;
  }

  /// Some of the axes that it sums may be those of the batch.
  std::string summed_over(const std::string& own_axes, const std::string& summed, const std::string& term) {
    std::vector<std::string> bounds;
    for (const char axis : in_some_order(summed)) bounds.push_back(bound(axis));
    const std::string whole_batch = batch_;
    std::erase_if(batch_, [&](char axis) { return summed.find(axis) != std::string::npos; });
    std::string sum = define(own_axes, fmt::format("sum[{}]({})", fmt::join(bounds, ", "), term));
    batch_ = whole_batch;
    return sum;
  }

  std::string in_some_order(const std::string& axes) {
    if (draft_.percent(75)) return axes;
    std::string shuffled;
    for (const int n : draft_.permutation(static_cast<int>(axes.size()))) shuffled += axes[n];
    return shuffled;
  }

  /// It may be shared by items of the batch, and be read at every other place or backwards.
  std::string input(const std::string& own_axes, DType dtype) {
    std::string axes;
    const bool is_shared = shares_columns_ && own_axes.find('i') == std::string::npos;
    for (const char axis : batch_)
      axes += draft_.percent(is_shared && axis == 'b' ? 30 : 80) ? std::string(1, axis) : "";
    Shape shape;
    std::vector<std::string> subscripts;
    for (const char axis : in_some_order(axes + own_axes)) {
      const std::int64_t extent = extents_.at(axis);
      const int kind = is_shared && axis == 'h' ? 0 : draft_.below(40);
      shape.push_back(kind == 0 ? (extent + 1) / 2 : kind == 1 ? 2 * extent : extent);
      subscripts.push_back(kind == 0   ? fmt::format("{} // 2", axis)
                           : kind == 1 ? fmt::format("2 * {} + 1", axis)
                           : kind == 2 ? fmt::format("{} - {}", extent - 1, axis)
                                       : std::string(1, axis));
    }
    const std::string name = draft_.new_input(dtype, shape).name;
    return subscripts.empty() ? name : fmt::format("{}[{}]", name, fmt::join(subscripts, ", "));
  }

  std::string input(const std::string& own_axes) { return input(own_axes, dtype_); }

  std::string bound(char axis) const { return fmt::format("{} < {}", axis, extents_.at(axis)); }

  std::string define(const std::string& own_axes, const std::string& value) {
    const std::string axes = in_some_order(batch_ + own_axes);
    std::string name = fmt::format("T{}", defined_++);
    std::vector<std::string> bounds;
    for (const char axis : axes) bounds.push_back(bound(axis));
    if (axes.empty()) {
      text_ += fmt::format("{} = {}\n", name, value);
      return name;
    }
    text_ += fmt::format("{}[{}] = {}\n", name, fmt::join(bounds, ", "), value);
    return fmt::format("{}[{}]", name, fmt::join(axes, ", "));
  }

  std::string matrix(const std::string& value) { return define("ij", value); }

  std::string over_columns(const char* reducer, const std::string& term) {
    return define("i", fmt::format("{}[{}]({})", reducer, bound('j'), term));
  }

  /// The text with each `$` replaced by the next of the parts, which a braced list evaluates in order.
  static std::string spell(std::string text, std::initializer_list<std::string> parts) {
    for (const std::string& part : parts) text.replace(text.find('$'), 1, part);
    return text;
  }

  std::string number(std::int64_t lo, std::int64_t hi) { return std::to_string(draft_.between(lo, hi)); }

  std::string factor(const std::string& axes) {
    switch (draft_.below(10)) {
      case 0: return define(axes, spell("$ * $ - $", {input(axes), input(axes.substr(1)), input(axes)}));
      case 1: return spell("($ * $)", {input(axes), input(axes.substr(0, 1))});
      case 2: return define(axes, input(axes) + " / 2");
      default: return input(axes);
    }
  }

  std::string product() {
    const char* const form = draft_.among({"sum[$]($ * $) / 8", "sum[$]($ * $) / 8", "sum[$]($ * $) * 0.1",
                                           "sum[$]($ * $)", "-sum[$](($ - $) ** 2) / 16"});
    return spell(form, {bound('d'), factor("id"), factor("jd")});
  }

  std::string condition() {
    const std::int64_t columns = extents_.at('j');
    switch (draft_.below(14)) {
      case 0: return "(j <= i)";
      case 1: return spell("(j <= i + $)", {number(-9, columns)});
      case 2: return spell("($ * j >= $ * i + $)", {number(1, 3), number(-2, 3), number(-9, columns)});
      case 3: return spell("(abs(i - j) < $)", {number(1, columns)});
      case 4: return spell("(j // $ <= i // $)", {number(2, 16), number(2, 16)});
      case 5: return spell("($ == $)", {input("i", DType::i32), input("j", DType::i32)});
      case 6: return spell("(j < $ * $ + $)", {input("", DType::i32), std::to_string(columns / 6), number(0, columns)});
      case 7: return input(draft_.among<std::string>({"ij", "ij", "j", "i"}), DType::boolean);
      case 8: return spell("($ & $)", {condition(), condition()});
      case 9: return spell("($ | $)", {condition(), condition()});
      case 10: return "~" + condition();
      case 11: return spell("(i >= $)", {number(1, 7)});
      case 12: return spell("(j < $)", {number(1, columns)});
      default: return spell("(j - $ < i * $)", {input("i", DType::i32), number(1, columns / 8)});
    }
  }

  std::string changed(const std::string& scores) {
    switch (draft_.below(14)) {
      case 0: return scores + draft_.among({" * 0.5", " / 3", " * -0.25"});
      case 1: return scores + " + " + input(draft_.among<std::string>({"ij", "j", "i"}));
      case 2: return scores + " * " + input(draft_.among<std::string>({"", "j", "i"}));
      case 3: return spell("4 * tanh($ / 4)", {scores});
      case 4: return scores + " + " + matrix(product());
      case 5: return spell("$ + astype(where($, 0, -inf), $)", {scores, condition(), std::string(name_of(dtype_))});
      case 6: return spell("where($, $, -1000)", {condition(), scores});
      case 7: return spell("where($, -inf, $)", {condition(), scores});
      case 8: return spell("where($ > -1, $, -inf)", {scores, scores});
      case 9: {
        // The outer mask keeps the inner one's reads in bounds.
        const std::string columns = number(1, extents_.at('j'));
        const std::string mask = draft_.new_input(DType::boolean, {std::stoll(columns)}).name;
        return spell("where(j < $, where($[j], $, -inf), -inf)", {columns, mask, scores});
      }
      default: return spell("where($, $, -inf)", {condition(), scores});
    }
  }

  std::string activated(const std::string& scores) {
    return spell(draft_.among({"sigmoid($)", "maximum($, 0)", "maximum($, -2) ** 2", "exp(minimum($, 2))"}), {scores});
  }

  std::string exponentials(const std::string& scores) {
    // A sink is one more column, which only the maximum and the total see.
    const std::string sink = draft_.percent(10) ? input("i") : "";
    const auto over_all = [&](const char* reducer, const std::string& term, const std::string& last) {
      if (sink.empty()) return over_columns(reducer, term);
      const std::int64_t columns = extents_.at('j');
      return define("i", fmt::format("{}[j < {}](where(j < {}, {}, {}))", reducer, columns + 1, columns, term, last));
    };
    const std::string peak = over_all("max", scores, sink);
    std::string terms = matrix(
        spell(draft_.among({"exp($ - $)", "exp($ - $)", "exp(($ - $) / 2)", "exp($ * 2 - 2 * $)"}), {scores, peak}));
    if (draft_.percent(15)) terms = matrix(spell("where($, $, 0)", {condition(), terms}));
    if (draft_.percent(10)) results_.push_back(peak);
    if (draft_.percent(15)) return terms;
    const std::string total = over_all("sum", terms, spell("exp($ - $)", {sink, peak}));
    if (draft_.percent(10)) results_.push_back(define("i", spell("$ + log($)", {peak, total})));
    if (draft_.percent(30)) {
      divisor_ = total;
      return terms;
    }
    if (draft_.percent(20)) return matrix(spell("exp($ - $ - log($))", {scores, peak, total}));
    return matrix(spell(draft_.among({"$ / $", "$ * (1 / $)"}), {terms, total}));
  }

  void add_stored_maps(const std::string& scores) {
    std::string map = matrix(activated(scores));
    if (draft_.percent(30)) map = matrix(map + " * " + matrix(product()));
    results_.push_back(map);
    if (draft_.percent(25)) results_.push_back(draft_.percent(50) ? scores : matrix(activated(scores)));
    if (draft_.percent(30)) results_.push_back(over_columns(draft_.among({"sum", "max"}), draft_.among({map, scores})));
  }

  std::string folded_as_tuple(const std::string& scores) {
    std::string name = fmt::format("T{}", defined_++);
    const std::string_view subscripts = std::string_view(scores).substr(scores.find('['));
    const auto axis = std::ranges::count(subscripts.substr(0, subscripts.find('j')), ',');
    text_ += fmt::format("{} = {}({}, {})\n", name, draft_.among({"argmax", "argmin", "var"}),
                         scores.substr(0, scores.find('[')), axis);
    return name;
  }

  std::string reduced(std::string weights) {
    if (draft_.percent(10)) {
      const std::string other = matrix(product());
      weights = matrix(spell("$ * ($ - $)", {weights, other, over_columns("sum", weights + " * " + other)}));
    }
    if (draft_.percent(15)) weights = matrix(spell("where($, $, 0)", {condition(), weights}));
    if (draft_.percent(10)) weights = matrix(weights + " * " + input(draft_.among<std::string>({"ij", "j", "i"})));
    if (draft_.percent(15)) return over_columns(draft_.among({"sum", "max", "min"}), weights + " * " + input("j"));
    std::string term = weights + " * " + factor("je");
    if (draft_.percent(8)) term = spell("where($, $, 0)", {condition(), term});
    std::string sums = define("ie", spell("sum[$]($)", {bound('j'), term}));
    if (!divisor_.empty()) sums = define("ie", sums + " / " + divisor_);
    return draft_.percent(75)
               ? sums
               : define("ie", spell("maximum($ + $, 0)", {sums, input(draft_.among<std::string>({"ie", "e", "i"}))}));
  }

  Draft draft_;
  std::uint64_t seed_;
  DType dtype_;
  std::string batch_;
  bool shares_columns_;  ///< Whether items of the batch tend to have the same keys, so that they can be rows.
  std::map<char, std::int64_t> extents_;
  std::string text_;
  int defined_ = 0;
  std::string divisor_;  ///< If the weights are to be normalized after the product.
  std::vector<std::string> results_;
};

}  // namespace

Example random_sweep(std::uint64_t seed) { return SweepWriter(seed).write(); }

Example random_backward_sweep(std::uint64_t seed) { return SweepWriter(seed).write_backward(); }

}  // namespace tensorc::testing
