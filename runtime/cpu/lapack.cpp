#include "runtime/cpu/lapack.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <tuple>
#include <vector>

#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/pieces.hpp"
#include "runtime/cpu/triangles.hpp"
#include "runtime/system/interrupt.hpp"

// LAPACK has no C header that every distribution ships. Fortran passes all by address, and the lengths of strings last.
// NOLINTBEGIN(readability-*, bugprone-reserved-identifier)
extern "C" {
using In = const void*;
using Out = void*;
using Getrf = void(In m, In n, Out a, In lda, Out exchanges, Out info);
using Geqrf = void(In m, In n, Out a, In lda, Out scales, Out work, In lwork, Out info);
using Orgqr = void(In m, In n, In k, Out a, In lda, In scales, Out work, In lwork, Out info);
Getrf sgetrf_, dgetrf_, cgetrf_, zgetrf_;
Geqrf sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_;
Orgqr sorgqr_, dorgqr_, cungqr_, zungqr_;
using Syevd = void(In job, In triangle, In n, Out a, In lda, Out w, Out work, In lwork, Out iwork, In liwork, Out info,
                   std::size_t, std::size_t);
using Heevd = void(In job, In triangle, In n, Out a, In lda, Out w, Out work, In lwork, Out rwork, In lrwork, Out iwork,
                   In liwork, Out info, std::size_t, std::size_t);
Syevd ssyevd_, dsyevd_;
Heevd cheevd_, zheevd_;
using Gesdd = void(In job, In m, In n, Out a, In lda, Out s, Out u, In ldu, Out vh, In ldvh, Out work, In lwork,
                   Out iwork, Out info, std::size_t);
using ComplexGesdd = void(In job, In m, In n, Out a, In lda, Out s, Out u, In ldu, Out vh, In ldvh, Out work, In lwork,
                          Out rwork, Out iwork, Out info, std::size_t);
Gesdd sgesdd_, dgesdd_;
ComplexGesdd cgesdd_, zgesdd_;

/// All that those routines need of Fortran's library: `to = a // b`, padded with blanks.
void _gfortran_concat_string(std::size_t length, char* to, std::size_t a_length, const char* a, std::size_t b_length,
                             const char* b) {
  for (std::size_t n = 0; n < length; ++n)
    to[n] = n < a_length ? a[n] : n - a_length < b_length ? b[n - a_length] : ' ';
}
}
// NOLINTEND(readability-*, bugprone-reserved-identifier)

namespace tensorc::runtime::cpu {
namespace {

using compiler::LibraryCall;

/// The routines on one member of a batch, for elements of `T`.
template <typename T>
class Decomposer {
 public:
  Decomposer(const LibraryCall& call, const CallPointers& at) : call_(call), at_(at), c_(static_cast<T*>(at.c)) {}

  void run() {
    switch (call_.routine) {
      case ir::Routine::lu: return lu();
      case ir::Routine::qr: return qr();
      case ir::Routine::eigh: return eigh();
      case ir::Routine::svd: return svd();
      default: bug("{} is no decomposition", ir::info_of(call_.routine).name);
    }
  }

 private:
  using Real = decltype(std::abs(T()));
  static constexpr bool is_complex = !std::same_as<T, Real>;

  static auto* among(auto* single, auto* twice, auto* complex_single, auto* complex_twice) {
    return std::get<(is_complex ? 2 : 0) + (std::same_as<Real, double> ? 1 : 0)>(
        std::tuple(single, twice, complex_single, complex_twice));
  }

  /// Memory that a routine asks for. Its length is -1 until then.
  template <typename Element>
  struct Work {
    std::vector<Element> memory = std::vector<Element>(1);
    int length = -1;

    void grow() {
      const double asked = std::real(memory[0]) * (1 + 0x1p-22);  // A float may have been rounded down.
      if (asked > std::numeric_limits<int>::max()) throw std::length_error("LAPACK");
      length = std::max(static_cast<int>(asked), 1);
      memory.resize(length);
    }
  };

  static void ask_and_run(const auto& routine, auto&... works) {
    routine();
    (works.grow(), ...);
    routine();
  }

  void lu() {
    std::vector<int> exchanges(n_);
    among(sgetrf_, dgetrf_, cgetrf_, zgetrf_)(&n_, &n_, c_, &leading_, exchanges.data(), &info_);
    auto* const order = static_cast<std::int32_t*>(at_.a);
    T& sign = *static_cast<T*>(at_.b) = 1;
    std::iota(order, order + n_, 0);
    for (int k = 0; k < n_; ++k) {
      std::swap(order[k], order[exchanges[k] - 1]);
      if (exchanges[k] - 1 != k) sign = -sign;
    }
  }

  void qr() {
    std::vector<T> scales(n_);
    Work<T> work;
    const auto factor = among(sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_);
    ask_and_run([&] { factor(&m_, &n_, c_, &leading_, scales.data(), work.memory.data(), &work.length, &info_); },
                work);
    T* const r = static_cast<T*>(at_.a);
    for (std::int64_t j = 0; j < n_; ++j) std::copy_n(c_ + j * leading_, n_, r + j * call_.a.leading);
    if (!call_.has_vectors) return;
    work = {};
    const auto form = among(sorgqr_, dorgqr_, cungqr_, zungqr_);
    ask_and_run([&] { form(&m_, &n_, &n_, c_, &leading_, scales.data(), work.memory.data(), &work.length, &info_); },
                work);
  }

  void eigh() {
    Work<T> work;
    Work<Real> real;
    Work<int> whole;
    const auto routine = [&](auto... more) {
      among(ssyevd_, dsyevd_, cheevd_, zheevd_)(call_.has_vectors ? "V" : "N", "L", &n_, c_, &leading_, values(),
                                                work.memory.data(), &work.length, more..., whole.memory.data(),
                                                &whole.length, &info_, 1, 1);
    };
    if constexpr (is_complex) ask_and_run([&] { routine(real.memory.data(), &real.length); }, work, real, whole);
    if constexpr (!is_complex) ask_and_run(routine, work, whole);
    if (info_ != 0) std::fill_n(values(), n_, std::numeric_limits<Real>::quiet_NaN());
  }

  void svd() {
    const std::int64_t n = n_;
    std::vector<T> adjoint(call_.has_vectors ? n * n : 1);
    std::vector<Real> real(!is_complex ? 0 : call_.has_vectors ? n * (5 * n + 2 * call_.m + 7) : 7 * n);
    std::vector<int> whole(8 * n);
    Work<T> work;
    const auto routine = [&](auto... more) {
      among(sgesdd_, dgesdd_, cgesdd_, zgesdd_)(call_.has_vectors ? "O" : "N", &m_, &n_, c_, &leading_, values(), c_,
                                                &leading_, adjoint.data(), &n_, work.memory.data(), &work.length,
                                                more..., whole.data(), &info_, 1);
    };
    if constexpr (is_complex) ask_and_run([&] { routine(real.data()); }, work);
    if constexpr (!is_complex) ask_and_run(routine, work);
    if (info_ != 0) std::fill_n(values(), n_, std::numeric_limits<Real>::quiet_NaN());
    T* const v = static_cast<T*>(at_.b);
    for (std::int64_t at = 0; call_.has_vectors && at < n * n; ++at) {
      T& element = v[at % n * call_.b.leading + at / n] = adjoint[at];
      if constexpr (is_complex) element = std::conj(element);
    }
  }

  Real* values() const { return static_cast<Real*>(at_.a); }

  const LibraryCall& call_;
  CallPointers at_;
  T* c_;
  int m_ = narrow(call_.m);
  int n_ = narrow(call_.n);
  int leading_ = narrow(call_.c.leading);
  int info_ = 0;
};

template <typename T>
void decompose_all(const LibraryCall& call, const CallPointers& pointers, ThreadPool& pool, double piece_cost) {
  const std::int64_t members = count_of(call.batch);
  const double each = ir::info_of(call.routine).flops(static_cast<double>(call.m), static_cast<double>(call.n), {}) / 2;
  const double cost = (each + call_cost) * multiplication_cost(call.dtype);
  const auto together = std::max<std::int64_t>(static_cast<std::int64_t>(piece_cost / cost), pool.threads());
  for (std::int64_t first = 0; first < members; first += together) {
    std::atomic<bool> lacks_memory = false;
    share_out(std::min(together, members - first), each, pool, [&](std::int64_t task) {
      try {
        Decomposer<T>(call, member_of(call, pointers, first + task)).run();
      } catch (const std::exception&) {
        lacks_memory = true;
      }
    });
    if (lacks_memory) {
      throw Error(fmt::format("{} of {} by {} needs more memory than LAPACK can get", ir::info_of(call.routine).name,
                              call.m, call.n),
                  Error::Kind::out_of_memory);
    }
    allow_interrupt();
  }
}

}  // namespace

void call_lapack(const LibraryCall& call, const CallPointers& pointers, ThreadPool& pool, double piece_cost) {
  if (call.routine == ir::Routine::cholesky) return factor(call, pointers.c, pool, piece_cost);
  if (call.routine == ir::Routine::solve_triangular) return solve(call, pointers.a, pointers.c, pool, piece_cost);
  switch (call.dtype) {
    case DType::f32: return decompose_all<float>(call, pointers, pool, piece_cost);
    case DType::f64: return decompose_all<double>(call, pointers, pool, piece_cost);
    case DType::c64: return decompose_all<std::complex<float>>(call, pointers, pool, piece_cost);
    case DType::c128: return decompose_all<std::complex<double>>(call, pointers, pool, piece_cost);
    default: bug("LAPACK has no routines for {}", name_of(call.dtype));
  }
}

}  // namespace tensorc::runtime::cpu
