#include "compiler/schedule/local/solvers.hpp"

#include <complex>
#include <limits>

#include "compiler/schedule/accumulator.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The matrix of the thread's own item.
class LocalMatrix {
 public:
  LocalMatrix(const Workshop& shop, const Definition& tensor) : shop_(shop), tensor_(tensor) {}

  /// Row by row.
  std::vector<Element> block(const Index& row, const Index& column, std::int64_t height, std::int64_t width) const {
    return shop_.load(tensor_, places(row, column, height, width));
  }
  void set_block(const Index& row, const Index& column, std::int64_t width, std::span<const Element> elements) const {
    shop_.store(tensor_, places(row, column, std::ssize(elements) / width, width), elements);
  }
  Element at(const Index& row, const Index& column) const { return block(row, column, 1, 1)[0]; }
  void set(const Index& row, const Index& column, const Element& value) const {
    set_block(row, column, 1, {&value, 1});
  }

 private:
  std::vector<LocalPlace> places(const Index& row, const Index& column, std::int64_t height, std::int64_t width) const {
    std::vector<LocalPlace> all;
    for (std::int64_t n = 0; n < height * width; ++n)
      all.push_back({shop_.item(), {row + n / width, column + n % width}});
    return all;
  }

  const Workshop& shop_;
  const Definition& tensor_;
};

/// from - a * b
Element less_product(const Element& from, const Element& a, const Element& b) {
  return from.imag ? apply(Op::sub, from, apply(Op::mul, a, b)) : Element{mul_add(-a.real, b.real, from.real)};
}

Ref is_positive(Ref pivot) { return pivot.like(0.0) < pivot; }

}  // namespace

// Column by column. Each thread finds the pivot for itself, so a column needs one barrier; and no row is written while
// others read it, even where a GPU's assembler loads ahead of a loop's test.
void emit_cholesky(const Workshop& shop, const Definition& factor) {
  const LocalMatrix matrix(shop, factor);
  const std::int64_t n = factor.shape().back();
  const Element zero = constant_element(shop.builder(), false, factor.dtype());
  const auto less_earlier_columns = [&](const Index& i, const Index& j) {
    const Register rest(shop.builder(), matrix.at(i, j), shop.lanes());
    shop.loop(shop.number(0), shop.number(j), {0, n - 2}, [&](const Index& k) {
      const Element above = matrix.at(j, k);
      rest.assign(less_product(rest.read(), matrix.at(i, k), above.imag ? apply(Op::conj, above) : above));
    });
    return rest.read();
  };

  // NaN from a bad pivot reaches the last one.
  const Register last_root(shop.builder(), {zero.real}, shop.lanes());
  shop.loop(shop.number(0), shop.number(n), {0, n - 1}, [&](const Index& j) {
    const Ref pivot = less_earlier_columns(j, j).real;
    const Ref root = select(is_positive(pivot), apply(ir::loop::Opcode::sqrt, pivot), pivot.like(not_a_number));
    shop.share(j + 1, n, [&](const Index& i) {
      matrix.set(i, j, less_earlier_columns(i, j).map([&](Ref part) { return part / root; }));
    });
    shop.barrier();
    shop.share(0, 1, [&](const Index& /*once*/) { matrix.set(j, j, {root, zero.imag}); });
    last_root.assign({root});
  });

  const Ref succeeded = is_positive(last_root.read().real);
  const Element failure = constant_element(shop.builder(), std::complex(not_a_number, not_a_number), factor.dtype());
  shop.barrier();
  shop.share(0, n, [&](const Index& i) {
    shop.loop(shop.number(0), shop.number(i + 1), {0, n - 1},
              [&](const Index& j) { matrix.set(i, j, select(succeeded, matrix.at(i, j), failure)); });
  });
}

// Each thread takes some columns from top to bottom, a tile at a time.
void emit_substitution(const Workshop& shop, const Definition& solution, const Definition& matrix) {
  const LocalMatrix unknowns(shop, solution);
  const LocalMatrix coefficients(shop, matrix);
  const std::int64_t n = matrix.shape().back();
  const std::int64_t columns = solution.shape().back();
  const std::int64_t height = shop.target().is_gpu() || shop.target().vector_bytes == 64 ? local_side : 3;
  const std::int64_t step = local_run(solution.dtype(), shop.target());
  std::int64_t width = ir::is_complex(solution.dtype()) ? 2 : local_side;
  while (width > 1 && (columns % width != 0 || columns / width < shop.team())) width /= 2;

  const auto solve_tile = [&](const Index& band, std::int64_t rows, const Index& column) {
    const Index top = band * height;
    std::vector<Register> rests;
    for (const Element& given : unknowns.block(top, column, rows, width))
      rests.emplace_back(shop.builder(), given, shop.lanes());
    const Index steps = band * (height / step);
    shop.loop(shop.number(0), shop.number(steps), {0, steps.bounds().hi - 1}, [&](const Index& k) {
      const std::vector<Element> left = coefficients.block(top, k * step, rows, step);
      const std::vector<Element> known = unknowns.block(k * step, column, step, width);
      for (std::int64_t at = 0; at < rows * width; ++at) {
        Element rest = rests[at].read();
        for (std::int64_t d = 0; d < step; ++d)
          rest = less_product(rest, left[at / width * step + d], known[d * width + at % width]);
        rests[at].assign(rest);
      }
    });

    const std::vector<Element> corner = coefficients.block(top, top, rows, rows);
    std::vector<Element> solved;
    for (std::int64_t at = 0; at < rows * width; ++at) {
      const std::int64_t row = at / width;
      Element rest = rests[at].read();
      for (std::int64_t k = 0; k < row; ++k)
        rest = less_product(rest, corner[row * rows + k], solved[k * width + at % width]);
      solved.push_back(solution.call().triangle.unit ? rest : apply(Op::div, rest, corner[row * rows + row]));
    }
    unknowns.set_block(top, column, width, solved);
  };

  shop.share(0, columns / width, [&](const Index& strip) {
    shop.loop(shop.number(0), shop.number(n / height), {0, n / height - 1},
              [&](const Index& band) { solve_tile(band, height, strip * width); });
    if (n % height != 0) solve_tile(n / height, n % height, strip * width);
  });
}

}  // namespace tensorc::compiler
