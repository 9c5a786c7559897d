#pragma once

// Writes a kernel statement by statement, in something near a textbook's notation:
//
//     out.loop({0, n}, [&](const Index& k) {
//       out.each({k + 1, n}, [&](const Index& i) { out.set(a(i, k), a(i, k) / a(k, k)); });
//     });

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "ir/tile/batched/kernel.hpp"

namespace tensorc::ir::tile::batched {

/// A tile, which gives its elements when it is called.
struct Array {
  Tile tile;

  template <typename... Subscripts>
  Scalar operator()(const Subscripts&... subscripts) const {
    return load(tile, {Index(subscripts)...});
  }
  DType dtype() const { return tile.dtype(); }
  std::int64_t rows() const { return tile.shape().front(); }
  std::int64_t columns() const { return tile.shape().back(); }
};

/// From `begin` up to `end`.
struct Span {
  Index begin;
  Index end;
};

class Writer {
 public:
  using Body = std::function<void(const Index&)>;
  using Term = std::function<Scalar(const Index&)>;

  explicit Writer(Sizes batch) : kernel_{std::move(batch)}, next_variable_(kernel_.rank()) {}

  /// A new tile. A number is added to a name that is taken.
  Array array(const std::string& name, DType dtype, Sizes shape);
  /// The load of a new tile with no axes, which is set to `value`.
  Scalar variable(const std::string& name, const Scalar& value);

  void add(Map map);
  void loop(const Span& span, const Body& body);
  /// See `Loop::condition`.
  void loop_while(const Scalar& condition, std::int64_t most_passes, const std::function<void()>& body);

  /// Each of these is one map, made of the assignments and the folds in its body.
  void at_once(const std::function<void()>& body);
  void each(const Span& span, const Body& body);
  void each(const Span& rows, const Span& columns, const std::function<void(const Index&, const Index&)>& body);

  /// Outside those, it is a map of its own, with the folds that its value was made of.
  void set(const Scalar& place, const Scalar& value);
  void swap(const Scalar& first, const Scalar& second);
  /// See `Choice`.
  Index choose(const Span& span, const Scalar& value);

  /// All folds of one map have the same span.
  Scalar fold(Op combiner, const Span& span, const Term& term);
  Scalar sum(const Span& span, const Term& term) { return fold(Op::add, span, term); }
  /// See `Fold::position`. The span is not empty.
  Scalar argmax(const Span& span, const Term& term);

  /// Without what no store depends on.
  Kernel finish() &&;

 private:
  void open_map(std::initializer_list<Span> spans, const std::function<void(std::span<const Range>)>& body);
  void add_loop(const Span& span, const std::optional<Scalar>& condition, const Body& body);
  void close_map();

  Kernel kernel_;  ///< Its body is that of the innermost loop that is being written.
  Map map_;
  bool is_in_map_ = false;
  int next_variable_;
  int tiles_ = 0;
  std::map<std::string, int> names_;
};

// Arithmetic for routines. A real operand or a number takes the type of the other one.
Scalar operator+(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a, const Scalar& b);
Scalar operator*(const Scalar& a, const Scalar& b);
Scalar operator/(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a);
Scalar operator&(const Scalar& a, const Scalar& b);
Scalar operator|(const Scalar& a, const Scalar& b);
Scalar below(const Scalar& a, const Scalar& b);
Scalar larger(const Scalar& a, const Scalar& b);
/// `number` in the type of `like`. NaN is so in both parts.
Scalar like(const Scalar& like, double number);
Scalar is_nought(const Scalar& a);
Scalar is_negative(const Scalar& a);
/// These take real numbers too.
Scalar conjugate(const Scalar& a);
Scalar real_part(const Scalar& a);
Scalar imaginary_part(const Scalar& a);
Scalar squared_modulus(const Scalar& a);
/// The magnitudes of the two parts, combined.
Scalar size_by(Op combiner, const Scalar& a);
/// `value` where `condition` holds, and otherwise NaN.
Scalar nan_unless(const Scalar& condition, const Scalar& value);

}  // namespace tensorc::ir::tile::batched
