// The statements that random programs are made of. Each is valid for the shapes and types that it is given.

#include <algorithm>
#include <array>
#include <concepts>
#include <initializer_list>
#include <string_view>
#include <utility>

#include <fmt/args.h>
#include <fmt/format.h>

#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "tests/support/random_draft.hpp"
#include "tests/support/random_unions.hpp"

namespace tensorc::testing {
namespace {

/// Anything that can stand in a program's text.
struct Word {
  // NOLINTBEGIN(*-explicit-*)
  Word(std::string words) : text(std::move(words)) {}
  Word(const char* words) : text(words) {}
  Word(bool truth) : text(truth ? "True" : "False") {}
  Word(std::signed_integral auto number) : text(std::to_string(number)) {}
  Word(DType dtype) : text(name_of(dtype)) {}
  Word(const Operand& operand) : text(operand.name) {}
  Word(const Shape& shape) : text(ir::to_string(shape)) {}
  // NOLINTEND(*-explicit-*)

  std::string text;
};

/// The words are in braces since those, unlike arguments, make their random choices in order on every compiler.
std::string write(std::string_view format, std::initializer_list<Word> words) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const Word& word : words) arguments.push_back(word.text);
  return fmt::vformat(format, arguments);
}

bool is_number(DType t) { return t != DType::boolean; }
bool is_ordered(DType t) { return !ir::is_complex(t); }
bool is_real_number(DType t) { return is_number(t) && is_ordered(t); }
bool is_signed_word(DType t) { return t == DType::i32 || t == DType::i64; }
bool has_bits(DType t) { return !ir::is_inexact(t) && t != DType::u64; }  // u64 and a signed type promote to f64.

std::int64_t offset(Draft& d) {
  if (d.percent(45)) return 0;
  const std::int64_t reach = d.percent(75) ? 3 : d.extent() + 2;
  return d.between(-reach, reach);
}

/// Two different axes, most often the last two.
std::pair<int, int> two_axes(Draft& d, int rank) {
  const std::vector<int> order = d.permutation(rank);
  return d.percent(60) ? std::pair(rank - 2, rank - 1) : std::pair(order[0], order[1]);
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// The operand, and often only a triangle or band of it, or two.
std::string masked(Draft& d, const std::string& x) {
  switch (d.below(8)) {
    case 0:
    case 1: return write("tril({}, {})", {x, offset(d)});
    case 2: return write("triu({}, {})", {x, offset(d)});
    case 3: return write("triu(tril({}, {}), {})", {x, d.between(0, 4), d.between(-4, 0)});
    case 4:
      if (d.percent(60)) return x;
      return write("(triu(tril({0}, {1}), {1}) + triu({0}, {2}))", {x, offset(d), d.between(0, d.extent())});
    default: return x;
  }
}

/// Square matrices, made symmetric or antisymmetric, maybe along with the axis before them.
std::string reflected(Draft& d, const Operand& x) {
  const bool has_third = x.rank() > 2 && x.shape[x.rank() - 3] == x.shape.back();
  const int form = d.below(200);
  return write("{}symmetric({}, {}, ({}-2, -1))",
               {is_number(x.dtype) && form >= 100 ? "anti" : "", x, form % 100 < 50, has_third ? "-3, " : ""});
}

/// An expression for a batch of matrices, often with some structure.
std::string matrix(Draft& d, const Shape& batch, std::int64_t rows, std::int64_t columns) {
  if (rows == columns && d.percent(10)) return write("diag_embed({})", {d.shaped(joined(batch, {rows}))});
  if (rows == columns && d.percent(10)) return reflected(d, d.shaped(joined(batch, {rows, rows})));
  if (d.percent(3)) return write("eye({}, {}, {}, {})", {rows, columns, offset(d), d.dtype()});
  if (d.percent(8)) {
    const std::string mask =
        random_union(d, write("arange({})[:, None]", {rows}), write("arange({})", {columns}), rows, columns);
    return write("where({}, {}, 0)", {mask, d.shaped(joined(batch, {rows, columns}))});
  }
  if (d.percent(25))
    return write("{}.{}", {masked(d, d.shaped(joined(batch, {columns, rows})).name), d.among({"mT", "mT", "mH"})});
  return masked(d, d.shaped(joined(batch, {rows, columns})).name);
}

std::string triangle(Draft& d) {
  const Operand x = d.operand(2);
  if (x.shape.back() == x.shape[x.rank() - 2] && d.percent(25)) return reflected(d, x);
  const auto [row, column] = two_axes(d, x.rank());
  const char* const fill = d.percent(70) ? "0" : ir::is_float(x.dtype) ? d.among({"1", "-inf", "nan", "0.5"}) : "1";
  return write("{}({}, {}, {}, ({}, {}))", {d.among({"tril", "triu"}), x, offset(d), fill, row, column});
}

std::string diagonal(Draft& d) {
  const Operand x = d.operand(2);
  const auto [a, b] = two_axes(d, x.rank());
  if (x.shape[a] == x.shape[b] && d.percent(30)) return write("extract_diagonal({}, {}, {})", {x, a, b});
  return write("{}({}, {}, {}, {})", {d.among({"diagonal", "diagonal", "trace"}), x, offset(d), a, b});
}

std::string embedding(Draft& d) {
  const Operand x = d.operand(1);
  if (d.percent(30)) return write("embed_diagonal({}, {}, {})", {x, d.below(x.rank()), d.below(x.rank() + 1)});
  const auto [a, b] = two_axes(d, x.rank() + 1);
  return write("diag_embed({}, {}, {}, {})", {x, offset(d), a, b});
}

std::string product(Draft& d) {
  const Operand x = d.operand(2);
  const Shape batch = d.percent(70) ? Shape(x.shape.begin(), x.shape.end() - 2) : Shape{};
  std::string text = masked(d, x.name);
  std::int64_t columns = x.shape.back();
  switch (d.below(10)) {
    case 0: return masked(d, write("({0} @ {0}.{1})", {text, d.among({"mT", "mH"})}));
    case 1: return masked(d, write("({0}.mT @ {0})", {text}));
    case 2: return write("{} @ {}", {text, d.shaped({columns})});
    case 3: return write("{} @ {}", {d.shaped({x.shape[x.rank() - 2]}), text});
    default: break;
  }
  for (int factors = d.among({1, 1, 1, 2, 2, 3}); factors > 0; --factors) {
    const std::int64_t inner = std::exchange(columns, d.extent());
    text = write("({} @ {})", {text, matrix(d, batch, inner, columns)});
    if (d.percent(60)) text = masked(d, text);
  }
  return d.percent(12) ? write("{}({}, {})", {d.among({"diagonal", "trace"}), text, offset(d)}) : text;
}

/// Long and thin, so that chunks pay.
std::string attention(Draft& d) {
  const std::int64_t rows = d.percent(40) ? d.among({128, 192, 256}) : d.between(100, 300);
  const std::int64_t columns = d.percent(60) ? rows : d.between(100, 300);
  const std::int64_t depth = d.between(1, 3);
  const Shape batch = d.percent(25) ? Shape{2} : Shape{};
  const auto scale = [&]() -> std::string {
    if (rows != columns || d.percent(40)) return d.among({"", "", " * 2"});
    return write(" * exp(({0}[..., None] - {0}[..., None, :]) / 16)", {d.shaped(joined(batch, {rows}), is_number)});
  };
  const std::string scores = write(
      "{}({} @ {}{}, {})", {d.among({"tril", "triu"}), matrix(d, batch, rows, depth), matrix(d, batch, depth, columns),
                            scale(), d.percent(75) ? offset(d) : d.between(-150, 150)});
  if (d.percent(20)) return write("sum({}, {})", {scores, d.among({-1, -2})});
  if (d.percent(30)) return write("{}.mH @ {}", {scores, matrix(d, batch, rows, d.between(1, 3))});
  return write("{} @ {}", {scores, matrix(d, batch, columns, d.between(1, 3))});
}

std::string gemm(Draft& d) {
  const Shape batch = d.batch();
  const std::array extents{d.extent(), d.extent(), d.extent()};
  const auto [m, n, k] = extents;
  const bool trans_a = d.percent(40);
  const bool trans_b = d.percent(40);
  const auto scale = [&]() -> Word {
    return d.percent(20) ? Word(d.shaped({})) : Word(d.among({"0", "1", "1", "2", "0.5"}));
  };
  return write("gemm({}, {}, {}, {}, {}, {}, {}, conj_a={}, conj_b={}, conj_c={})",
               {matrix(d, batch, trans_a ? k : m, trans_a ? m : k), matrix(d, batch, trans_b ? n : k, trans_b ? k : n),
                d.shaped(joined(batch, {m, n})), scale(), scale(), trans_a, trans_b, d.percent(30), d.percent(30),
                d.percent(30)});
}

std::string einsum(Draft& d) {
  const Operand x = d.operand(1);
  Shape extents = joined(x.shape, {d.extent(), d.between(1, 4)});
  std::string labels = std::string("abcdefg").substr(0, x.rank());
  std::string operands = x.name;
  for (int more = d.among({0, 1, 1, 1, 2}); more > 0; --more) {
    Shape shape(d.between(1, 3));
    labels += ',';
    for (std::int64_t& extent : shape) {
      const int label = d.below(std::ssize(extents));
      labels += static_cast<char>('a' + label);
      extent = extents[label];
    }
    operands += ", " + d.shaped(shape).name;
  }
  std::string kept;
  for (const int label : d.permutation(static_cast<int>(extents.size()))) {
    const auto letter = static_cast<char>('a' + label);
    if (labels.find(letter) != std::string::npos && d.percent(55)) kept += letter;
  }
  return write(R"(einsum("{}{}", {}))", {labels, d.percent(85) ? "->" + kept : "", operands});
}

std::string tensordot(Draft& d) {
  const Operand x = d.operand(1);
  if (d.percent(25)) return write("outer({}, {})", {x, d.shaped({d.extent()})});
  const int axis = d.below(x.rank());
  if (d.percent(50)) return write("tensordot({}, {}, (({},), (1,)))", {x, d.shaped({d.extent(), x.shape[axis]}), axis});
  const Shape summed(x.shape.begin() + axis, x.shape.end());
  return write("tensordot({}, {}, {})", {x, d.shaped(joined(summed, {d.extent()})), x.rank() - axis});
}

std::string rearrangement(Draft& d) {
  const Operand x = d.operand();
  const std::vector<int> order = d.permutation(x.rank());
  switch (d.below(x.rank() == 0 ? 1 : 6)) {
    case 0: {
      Shape shape = joined(d.batch(), x.shape);
      for (std::int64_t& extent : shape) extent = extent == 1 ? d.extent() : extent;
      return write("broadcast_to({}, {})", {x, shape});
    }
    case 1: return x.name + ".T";
    case 2: return d.percent(30) ? write("flip({})", {x}) : write("flip({}, {})", {x, order[0]});
    case 3: return write("transpose({}, {})", {x, Shape(order.begin(), order.end())});
    default: {
      Shape shape{ir::element_count(x.shape)};
      for (int splits = d.below(4); splits > 0; --splits) {
        std::int64_t factor = d.between(1, std::max<std::int64_t>(std::min<std::int64_t>(shape[0], 70), 1));
        while (shape[0] % factor != 0) --factor;
        shape[0] /= factor;
        shape.push_back(factor);
      }
      return write("reshape({}, {})", {x, shape});
    }
  }
}

std::string subscripts(Draft& d) {
  const Operand x = d.operand(1);
  const int skipped = d.percent(30) ? d.below(x.rank()) : 0;
  std::string text = skipped > 0 ? "..., " : "";
  for (int axis = skipped; axis < x.rank(); ++axis) {
    const std::int64_t n = x.shape[axis];
    const auto end = [&](std::int64_t near) {
      return d.percent(40) ? "" : std::to_string(d.percent(90) ? near : d.between(-n - 1, n + 1));
    };
    const int step = d.among({1, 1, 1, 1, 2, 3, -1, -2});
    const std::array ends{end(d.between(0, n / 3)), end(-d.between(1, n / 3 + 1))};
    if (d.percent(8)) text += "None, ";
    text += n > 0 && d.percent(15) ? write("{}, ", {d.between(-n, n - 1)})
                                   : write("{}:{}:{}, ", {ends[step > 0 ? 0 : 1], ends[step > 0 ? 1 : 0], step});
  }
  return write("{}[{}]", {x, text.substr(0, text.size() - 2)});
}

std::string extension(Draft& d) {
  const Operand x = d.operand(1);
  std::string parts;
  if (d.percent(40)) {
    for (int axis = 0; axis < x.rank(); ++axis)
      parts += write("({}, {}), ", {d.among({0, 0, 1, 3}), d.among({0, 0, 2, 5})});
    return write("pad({}, ({}), constant_values={})", {x, parts, d.among({0, 0, 1})});
  }
  const int axis = d.below(x.rank());
  Shape shape = x.shape;
  for (int more = d.among({1, 1, 2, 3}); more > 0; --more) {
    if (d.percent(60)) shape[axis] = d.percent(50) ? d.extent() : d.between(0, 3);
    parts += ", " + d.shaped(shape).name;
  }
  return write("concat(({}{}), {})", {x, parts, axis});
}

std::string function(Draft& d) {
  switch (d.below(8)) {
    case 0:
      return write("astype({}, {})", {d.operand(), static_cast<DType>(d.below(static_cast<int>(DType::c128) + 1))});
    case 1:
      return write("{}({})", {d.among({"-", "abs", "sign", "conj", "real", "imag", "isnan"}), d.operand(0, is_number)});
    case 2: return write("{}({} / {})", {d.among({"floor", "ceil", "erf"}), d.operand(0, is_ordered), d.among({2, 4})});
    case 3: return write("{}(abs({}) + 1)", {d.among({"sqrt", "rsqrt", "log"}), d.operand(0, is_number)});
    case 4: return write("{}({})", {d.among({"sqrt", "log", "log1p"}), d.operand()});
    case 5: return write("{} ** {}", {d.operand(0, is_number), d.among({2, 2, 3})});
    default: return write("{}({} * 0.125)", {d.among({"exp", "expm1", "sin", "cos", "tanh", "sigmoid"}), d.operand()});
  }
}

std::string arithmetic(Draft& d) {
  const auto pair = [&](TypeFilter filter, std::string_view format, const char* op) {
    const Operand x = d.operand(0, filter);
    const Word first = x.rank() >= 2 && d.percent(30) ? masked(d, x.name) : x.name;
    const Word second = d.percent(15) ? Word(d.between(1, 3)) : Word(d.broadcasting(x.shape, filter));
    return d.percent(50) ? write(format, {first, op, second}) : write(format, {second, op, first});
  };
  switch (d.below(12)) {
    case 0: return pair(any_type, "{1}({0}, {2})", d.among({"minimum", "maximum"}));
    case 1: return pair(any_type, "{} {} {}", d.among({"<", "<=", ">", ">=", "==", "!="}));
    case 2: return pair(is_real_number, "{} {} {}", d.among({"//", "%"}));
    case 3: return pair(has_bits, "~({} {} {})", d.among({"&", "|"}));
    case 4: return pair(is_number, "{} {} (abs({}) + 1)", "/");
    case 5: return pair(ir::is_inexact, "(abs({}) + 0.5) {} {}", "**");
    case 6: {
      const Operand x = d.operand();
      return write("where({} > 0, {}, {})",
                   {d.broadcasting(x.shape), x, d.percent(40) ? Word(0) : Word(d.broadcasting(x.shape))});
    }
    default: return pair(is_number, "{} {} {}", d.among({"+", "+", "-", "*", "*"}));
  }
}

std::string reduction(Draft& d) {
  const Operand x = d.operand(1);
  const std::vector<int> order = d.permutation(x.rank());
  const int count = d.percent(70) ? 1 : 1 + d.below(x.rank());
  const bool has_terms = std::all_of(order.begin(), order.begin() + count, [&](int axis) { return x.shape[axis] > 0; });
  const Shape axes(order.begin(), order.begin() + count);
  if (d.percent(15)) return write("cumsum({}, {})", {x, order[0]});
  if (has_terms && is_ordered(x.dtype) && d.percent(15)) {
    const bool is_causal = x.rank() >= 2 && ir::is_float(x.dtype) && d.percent(40);
    return write(is_causal ? "softmax(tril({} * 0.125, fill=-inf), {})" : "softmax({} * 0.125, {})", {x, order[0]});
  }
  const char* const op =
      has_terms ? d.among({"sum", "sum", "sum", "max", "min", "mean", "prod"}) : d.among({"sum", "prod"});
  if (is_number(x.dtype) && d.percent(20)) return write("{0} - {1}({0}, {2}, keepdims=True)", {x, op, axes});
  return write("{}({}, {}, {})", {op, x.rank() >= 2 ? masked(d, x.name) : x.name, axes, d.percent(25)});
}

/// The ops that carry a tuple, and their kin.
std::string statistic(Draft& d) {
  const Operand x = d.operand(1);
  const std::vector<int> order = d.permutation(x.rank());
  const Shape axes(order.begin(), order.begin() + (d.percent(70) ? 1 : 1 + d.below(x.rank())));
  const std::string operand = x.rank() >= 2 ? masked(d, x.name) : x.name;
  const int choice = d.below(8);
  if (choice < 2 && ir::element_count(x.shape) > 0) {
    return write("{}({}, {}, {})", {d.among({"argmax", "argmin"}), operand,
                                    d.percent(20) ? Word("None") : Word(order[0]), d.percent(25)});
  }
  if (choice == 2 && is_ordered(x.dtype))
    return write("{}({} * 0.125, {})", {d.among({"logsumexp", "log_softmax"}), x, axes});
  // Factors of modulus 1 keep a long product exact.
  const auto unit = [&](const Operand& y) {
    return write("where(real({}) > 0, 1, astype(-1, {}))",
                 {y, ir::is_unsigned(x.dtype) || !is_number(x.dtype) ? DType::i32 : x.dtype});
  };
  switch (choice) {
    case 3: return write("{}({}, {}, {})", {d.among({"any", "all"}), operand, axes, d.percent(25)});
    case 4: return write("cumprod({}, {})", {d.percent(40) ? operand : unit(x), order[0]});
    case 5: {
      const Operand a = d.broadcasting(x.shape);
      return write("recurrence({}, {}, {})", {d.percent(20)   ? "0.5"
                                              : d.percent(20) ? a.name
                                                              : unit(a),
                                              operand, order[0] - x.rank()});
    }
    default:
      return write("{}({}, {}, {}, {})", {d.among({"var", "var", "std"}), operand, axes, d.below(2), d.percent(25)});
  }
}

/// Integers of this shape, more varied than an input's own.
std::string varied_indices(Draft& d, const Shape& shape) {
  return write("({} * {} + {})",
               {d.shaped(shape, is_signed_word), d.among({1, 5, 7}), d.shaped(shape, is_signed_word)});
}

std::string scatter(Draft& d, const Operand& x) {
  const int axis = d.below(x.rank());
  const int count = axis + 1 < x.rank() && d.percent(30) ? 2 : 1;
  const Shape inner = d.percent(70) ? Shape{d.extent()} : joined(d.batch(), {d.extent()});
  const Shape picked =
      joined(joined({x.shape.begin(), x.shape.begin() + axis}, inner), {x.shape.begin() + axis + count, x.shape.end()});
  const std::string indices = count == 1
                                  ? varied_indices(d, inner)
                                  : write("({}, {})", {varied_indices(d, inner), varied_indices(d, {inner.back()})});
  const Operand values = d.percent(70) ? d.shaped(picked, is_ordered) : d.broadcasting(picked, is_ordered);
  return write(R"(scatter_add({}, {}, astype({}, {}), {}, "{}"))",
               {x, indices, values.rank() >= 2 ? masked(d, values.name) : values.name, x.dtype, axis,
                d.among({"drop", "drop", "clip", "wrap"})});
}

/// They stay in range, since an input that no result needs may hold anything.
std::string tensor_subscripts(Draft& d, const Operand& x) {
  if (d.percent(40)) {
    const int axis = d.below(x.rank());
    Shape shape = x.shape;
    shape[axis] = d.extent();
    return write(R"(take_along_axis({}, {}, {}, "{}"))",
                 {x, varied_indices(d, shape), axis, d.among({"fill", "clip"})});
  }
  const Shape joint{d.extent()};
  std::string items;
  for (const std::int64_t extent : x.shape) {
    items += d.percent(55) ? write("{0} % {1} - {2}", {varied_indices(d, joint), extent, d.among({0, 1})})
                           : std::string(d.among({":", "::-1", "0"}));
    items += ", ";
  }
  return write("{}[{}]", {x, items});
}

std::string gather(Draft& d) {
  const Operand x = d.operand(d.among({1, 2}));
  if (ir::element_count(x.shape) > 0 && d.percent(55)) return d.percent(70) ? scatter(d, x) : tensor_subscripts(d, x);
  if (x.rank() >= 2 && d.percent(40)) return write("pack_tril({}, {})", {masked(d, x.name), offset(d)});
  if (d.percent(30)) {
    const std::int64_t side = d.extent();
    const std::int64_t k = offset(d);
    std::int64_t length = 0;
    for (std::int64_t row = 0; row < side; ++row) length += std::clamp<std::int64_t>(row + k + 1, 0, side);
    return write("unpack_tril({}, {})", {d.shaped(joined(d.batch(), {length})), k});
  }
  const Operand places = d.shaped(d.percent(60) ? Shape{d.extent()} : d.batch(), ir::is_integer);
  const bool is_empty = ir::element_count(x.shape) == 0;  // Then there may be no place to clip or wrap to.
  return write(R"(take({}, {} * {}, {}, "{}"))",
               {x.rank() >= 2 ? masked(d, x.name) : x.name, places, d.among({1, 1, 5}),
                d.percent(15) ? Word("None") : Word(d.below(x.rank())),
                is_empty ? "fill" : d.among({"fill", "fill", "clip", "wrap"})});
}

/// The matrices are dominated by their diagonals, as long as the operands are not large.
std::string solver(Draft& d) {
  const std::int64_t n = std::min<std::int64_t>(d.extent(), 96);
  const Shape batch = d.batch();
  const auto dominated = [&](const std::string& x) {
    return write("({0} / {1} + 2 * eye({2}, dtype=i8))", {x, 64 * (n + 1), n});
  };
  const auto factor = [&] {
    if (d.percent(50)) return write("cholesky({})", {dominated(matrix(d, batch, n, n))});
    return write("cholesky({})", {dominated(write("({0} @ {0}.mH / 64)", {matrix(d, batch, n, d.extent())}))});
  };
  if (d.percent(35)) return factor();
  const bool lower = d.percent(60);
  const std::string t =
      d.percent(30) ? factor() + (lower ? "" : ".mH") : dominated(matrix(d, d.percent(70) ? batch : Shape{}, n, n));
  const std::string b = d.percent(15) ? d.shaped({n}).name : matrix(d, d.percent(70) ? batch : Shape{}, n, d.extent());
  return write("solve_triangular({}, {}, {}, {})", {t, b, lower, d.percent(25)});
}

/// Routines whose results have one right value. A matrix that is inverted has a large element in each row and column,
/// which is not always on its diagonal.
std::string factorization(Draft& d) {
  const std::int64_t n = std::min<std::int64_t>(d.extent(), 40);
  const Shape batch = d.batch();
  if (d.percent(20)) return write("eigvalsh({})", {matrix(d, batch, n, n)});
  if (d.percent(20)) return write("svdvals({})", {matrix(d, batch, n, std::min<std::int64_t>(d.extent(), 40))});
  const std::string small = write("{} / {}", {matrix(d, d.percent(80) ? batch : Shape{}, n, n), 64 * (n + 1)});
  const std::string a = d.percent(30) ? write("tril(triu({} + 2 * eye({}, dtype=i8), -{}), {})",
                                              {small, n, d.between(0, 2), d.between(0, 2)})
                                      : write("({} + 2 * eye({}, dtype=i8){})", {small, n, d.among({"", "[::-1]"})});
  switch (d.below(6)) {
    case 0: return write("inv({})", {a});
    case 1: return write("det({})", {a});
    case 2: return write("slogdet({})[{}]", {a, d.below(2)});
    default:
      return write("solve({}{}, {})",
                   {a, d.among({"", "", ".mH"}), matrix(d, d.percent(70) ? batch : Shape{}, n, d.extent())});
  }
}

/// A condition on the indices i and j.
std::string guard(Draft& d, int depth = 1) {
  if (depth > 0 && d.percent(35))
    return write("{}({}) {} ({})", {d.among({"", "", "~"}), guard(d, depth - 1), d.among({"&", "|"}), guard(d, 0)});
  const char* const relation = d.among({"<", "<=", ">", ">=", "==", "!="});
  switch (d.below(8)) {
    case 0: return write("{} {} {}", {d.among({"i", "j", "i + j"}), relation, d.extent() / 2});
    case 1: return write("(i + j) % {} {} 1", {d.between(2, 4), relation});
    case 2: return write("i // {0} {1} j // {0}", {d.among({2, 4, 5, 16}), relation});
    case 3: return write("2 * i {} j", {relation});
    default: return write("j {} i + {}", {relation, offset(d)});
  }
}

std::string index_notation(Draft& d) {
  const std::array extents{d.extent(), d.extent(), d.extent()};
  const auto [m, n, k] = extents;
  const Operand x = d.shaped({m, n}, is_number);
  switch (d.below(m == 0 || n == 0 ? 3 : 9)) {
    case 0: return write("[i, j] = where({}, {}[i, j], {})", {guard(d), x, d.among({"0", "0", "1", "i - j"})});
    case 1: return write("[i, j] = where({}, sum[k]({}[i, k] * {}[k, j]), 0)", {guard(d), x, d.shaped({n, k})});
    case 2: return write("[i] = sum[j](where({}, {}[i, j] * {}[j], 0))", {guard(d), x, d.shaped({n})});
    case 3: {
      const std::int64_t width = d.between(1, std::min<std::int64_t>(n, 5));
      const int step = d.among({1, 1, 2});
      return write("[i, j < {}] = sum[k]({}[k] * {}[i, {} * j + k])",
                   {(n - width) / step + 1, d.shaped({width}), x, step});
    }
    case 4:
      return write(
          "[i < {0}, j < {1}] = where(i >= 1, {2}[i - 1, j], 0) + where(j + {3} < {1}, {2}[i, j + {3}], 0) - {2}[i, j]",
          {m, n, x, d.between(1, 3)});
    case 5:
      return write("[i < {0}, j < {1}] = {2}[(i + {3}) % {0}, j // {4}] + i",
                   {m, n, x, d.between(0, 5), d.between(1, 3)});
    case 6: return write("[j] = {}[i](where({}, {}[i, j], 1))", {d.among({"max", "min", "prod"}), guard(d), x});
    case 7: return write("[i < {0}, j < {1}] = where((j <= i) & (i - j < {2}), {3}[i, i - j], 0)", {m, k, n, x});
    default: return write("[i, j] = {0}[i, j] - max[k]({0}[i, k]) * sum[l]({0}[l, j])", {x});
  }
}

}  // namespace

std::string random_statement(Draft& draft) {
  if (draft.percent(12)) return index_notation(draft);
  if (draft.percent(2)) return " = " + attention(draft);
  if (draft.percent(8)) return " = " + statistic(draft);
  if (draft.percent(6)) return " = " + factorization(draft);
  return " = " +
         draft.among({triangle,  triangle,  diagonal,  embedding,  product,       product,       product,
                      product,   gemm,      einsum,    tensordot,  rearrangement, rearrangement, subscripts,
                      extension, function,  function,  arithmetic, arithmetic,    arithmetic,    arithmetic,
                      reduction, reduction, reduction, gather,     gather,        solver,        solver})(draft);
}

}  // namespace tensorc::testing
