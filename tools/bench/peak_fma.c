/* Independent multiply-adds on the widest vectors: enough chains to hide their latency, and all in registers. */

typedef float Vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

#if defined(__AVX512F__) || defined(__aarch64__)
enum { chains = 24 };
#else
enum { chains = 12 };
#endif

static volatile Vector sink;

/* Returns the flops that it did. */
long multiply_add(long rounds) {
  const Vector factor = sink;
  Vector sums[chains];
  for (int n = 0; n < chains; ++n) sums[n] = sink;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int n = 0; n < chains; ++n) sums[n] += sums[n] * factor;
  }
  for (int n = 0; n < chains; ++n) sink = sums[n];
  return rounds * chains * 2 * (long)(sizeof(Vector) / sizeof(float));
}
