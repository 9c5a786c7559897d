#pragma once

#include <cstdint>
#include <vector>

#include "tensorc/dtype.hpp"

namespace tensorc::compiler::sparse {

/// Matrices of unequal sizes, each of which is a sum of products. All offsets and leading dimensions count elements,
/// from three pointers a, b and c.
struct PairList {
  /// An m x k matrix in a times a k x n one in b.
  struct Pair {
    std::int64_t a;
    std::int64_t a_leading;
    std::int64_t b;
    std::int64_t b_leading;
    std::int64_t k;
  };

  /// A row-major m x n matrix in c, which is set to the sum of the pairs from `first` up to `end`: to zero, if none.
  struct Sum {
    std::int64_t c;
    std::int64_t c_leading;
    std::int64_t m;
    std::int64_t n;
    std::int64_t first;
    std::int64_t end;
  };

  DType dtype = DType::f32;
  bool a_is_transposed = false;  ///< Whether its matrices are stored by columns.
  bool b_is_transposed = false;
  std::vector<Pair> pairs{};
  std::vector<Sum> sums{};
};

}  // namespace tensorc::compiler::sparse
