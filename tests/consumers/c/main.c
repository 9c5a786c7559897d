/* Asks for a product's shape, computes it into its own memory and prints it, and then prints a fault's message. */

#include <stdio.h>
#include <stdlib.h>
#include <tensorc/tensorc.h>

static void check(tensorc_status status) {
  if (status == TENSORC_OK) return;
  fprintf(stderr, "%s\n", tensorc_last_error());
  exit(1);
}

int main(void) {
  float values[] = {1, 2, 3, 4};
  int64_t shape[] = {2, 2};
  const DLTensor a = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor inputs[] = {a, a};

  tensorc_function* f;
  tensorc_tensors* described;
  check(tensorc_compile("tril(A) @ B", 0, &f));
  check(tensorc_describe_outputs(f, inputs, 2, &described));

  DLTensor c = tensorc_tensors_array(described)[0];
  const size_t count = (size_t)(c.shape[0] * c.shape[1]);
  c.data = malloc(count * sizeof(float));
  check(tensorc_call_into(f, inputs, 2, &c, 1, NULL));
  for (size_t i = 0; i < count; ++i) printf("%g ", ((float*)c.data)[i]);
  if (tensorc_call_into(f, inputs, 1, &c, 1, NULL) == TENSORC_INVALID) puts(tensorc_last_error());

  free(c.data);
  tensorc_tensors_free(described);
  tensorc_function_free(f);
  return 0;
}
