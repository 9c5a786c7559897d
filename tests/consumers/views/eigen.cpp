#undef NDEBUG
#include <cassert>
#include <complex>

// The view header may come first.
#include <Eigen/Core>
#include <tensorc/tensorc.hpp>
#include <tensorc/views.hpp>

#include "faults.hpp"

namespace tc = tensorc;

namespace {

template <typename Matrix>
void check_round_trip(Matrix&& matrix) {
  const tc::Tensor tensor = tc::view(matrix);
  assert(tensor.data() == matrix.data());
  assert(tc::as_eigen<const Eigen::MatrixXd>(tensor) == matrix);
  assert(tc::as_eigen<Eigen::MatrixXd>(tensor * 2) == 2 * matrix);
}

template <int order>
void check_order() {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, order>;
  Matrix m = Matrix::Random(4, 5);
  check_round_trip(m);
  check_round_trip(m.transpose());
  check_round_trip(m.block(1, 2, 3, 2));
  check_round_trip(Eigen::Map<const Matrix, 0, Eigen::Stride<Eigen::Dynamic, 2>>(m.data(), 2, 2, {7, 2}));
  assert(tc::as_eigen<Eigen::RowVectorXd>(tc::view(m.row(1))) == m.row(1));
  assert(tc::as_eigen<Eigen::Vector4d>(tc::view(m.col(2))) == m.col(2));
  assert(tc::as_eigen<Eigen::VectorXd>(tc::view(m.diagonal())) == m.diagonal());
  assert(tc::as_eigen<Matrix>(tc::view(m)[tc::Slice{.step = -1}]) == m.colwise().reverse());

  const Matrix before = m;
  tc::view(m.topRows(2)) += 1.0;
  tc::as_eigen<Matrix>(tc::view(m.bottomRows(2))) = before.bottomRows(2).array() + 1;
  assert(m == (before.array() + 1).matrix());
  assert(!tc::view(m).is_read_only() && tc::view(before).is_read_only() && tc::view(before.row(0)).is_read_only());
  assert(fails("const", [&] { tc::as_eigen<Matrix>(tc::view(before)); }));
}

}  // namespace

int main() {
  check_order<Eigen::ColMajor>();
  check_order<Eigen::RowMajor>();

  Eigen::Array2cf z(std::complex<float>(1, 2), 3);
  const auto kept = tc::as_eigen<Eigen::ArrayXcf>(tc::conj(tc::view(z)));
  const tc::Tensor later = tc::view(z) * 0.0;  // It would take the same memory, were that free.
  assert((kept == z.conjugate()).all());

  Eigen::MatrixXd none(0, 3);
  assert(tc::as_eigen<Eigen::MatrixXd>(tc::view(none)).cols() == 3);
  assert(fails("as one of f32 and rank 2", [&] { tc::as_eigen<Eigen::MatrixXf>(tc::view(none)); }));
  assert(fails("fixes it at 3", [&] { tc::as_eigen<Eigen::Vector3cf>(later); }));
}
