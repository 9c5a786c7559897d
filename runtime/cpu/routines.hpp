#pragma once

// The routines of the BLAS and LAPACK that tensorc is linked with. Another library in the process may offer the same
// names and come first, as conda's NumPy does with MKL; but then tensorc would set the threads of one and call the
// other.

#include <cstddef>

#include <cblas.h>

// LAPACK has no C header that every distribution ships. Fortran passes the length of a string last.
extern "C" {
using Potrf = void(const char* triangle, const int* n, void* a, const int* leading, int* info, std::size_t length);
Potrf spotrf_, dpotrf_, cpotrf_, zpotrf_;  // NOLINT(readability-*)
}

namespace tensorc::runtime::cpu::routines {

void* find_in_own_libraries(const char* name);

/// A function that only some libraries have, or null.
template <typename Signature>
Signature* find(const char* name) {
  return reinterpret_cast<Signature*>(find_in_own_libraries(name));
}

/// A library that is linked statically has no names to find, and needs none.
template <typename Signature>
Signature* own(Signature* linked, const char* name) {
  auto* const found = find<Signature>(name);
  return found != nullptr ? found : linked;
}

inline auto* const sgemm = own(cblas_sgemm, "cblas_sgemm");
inline auto* const dgemm = own(cblas_dgemm, "cblas_dgemm");
inline auto* const cgemm = own(cblas_cgemm, "cblas_cgemm");
inline auto* const zgemm = own(cblas_zgemm, "cblas_zgemm");
inline auto* const strmm = own(cblas_strmm, "cblas_strmm");
inline auto* const dtrmm = own(cblas_dtrmm, "cblas_dtrmm");
inline auto* const ctrmm = own(cblas_ctrmm, "cblas_ctrmm");
inline auto* const ztrmm = own(cblas_ztrmm, "cblas_ztrmm");
inline auto* const ssyrk = own(cblas_ssyrk, "cblas_ssyrk");
inline auto* const dsyrk = own(cblas_dsyrk, "cblas_dsyrk");
inline auto* const csyrk = own(cblas_csyrk, "cblas_csyrk");
inline auto* const zsyrk = own(cblas_zsyrk, "cblas_zsyrk");
inline auto* const strsm = own(cblas_strsm, "cblas_strsm");
inline auto* const dtrsm = own(cblas_dtrsm, "cblas_dtrsm");
inline auto* const ctrsm = own(cblas_ctrsm, "cblas_ctrsm");
inline auto* const ztrsm = own(cblas_ztrsm, "cblas_ztrsm");
inline auto* const strsv = own(cblas_strsv, "cblas_strsv");
inline auto* const dtrsv = own(cblas_dtrsv, "cblas_dtrsv");
inline auto* const ctrsv = own(cblas_ctrsv, "cblas_ctrsv");
inline auto* const ztrsv = own(cblas_ztrsv, "cblas_ztrsv");
inline auto* const cherk = own(cblas_cherk, "cblas_cherk");
inline auto* const zherk = own(cblas_zherk, "cblas_zherk");
inline auto* const spotrf = own(spotrf_, "spotrf_");
inline auto* const dpotrf = own(dpotrf_, "dpotrf_");
inline auto* const cpotrf = own(cpotrf_, "cpotrf_");
inline auto* const zpotrf = own(zpotrf_, "zpotrf_");

}  // namespace tensorc::runtime::cpu::routines
