/* A host that runs tensorc's CPU code itself: it links each object in the current folder, loads it, and takes the
   plan's steps with its own memory and BLAS. It computes tril(A) @ B + 1 with library calls and without, and
   then at several sizes with one set of kernels. */

#include <cblas.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorc/codegen.h>

#define N 200

typedef void (*kernel_entry)(void* const* arguments, const int64_t* sizes, int64_t first_block, int64_t end_block);

static float a[N * N], b[N * N], c[N * N];
static char* workspace;

static void require(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tensorc_status status) { require(status == TENSORC_OK, tensorc_last_error()); }

static void* at(tensorc_address address) {
  void* const inputs[] = {a, b};
  char* base = workspace;
  if (address.base == TENSORC_BASE_INPUT) base = inputs[address.position];
  if (address.base == TENSORC_BASE_OUTPUT) base = (char*)c;
  return base + address.offset;
}

/* The system's linker is the shortest way to load an object. A host with a JIT linker needs no file. */
static kernel_entry load(const tensorc_kernel* kernel) {
  FILE* object = fopen("kernel.o", "wb");
  require(object && fwrite(kernel->code, kernel->code_bytes, 1, object) == 1 && fclose(object) == 0, "cannot write");
  char library[128], command[256];
  snprintf(library, sizeof library, "./%s.so", kernel->name);
  snprintf(command, sizeof command, "cc -shared kernel.o -lm -o %s", library);
  require(system(command) == 0, "cannot link");

  void* handle = dlopen(library, RTLD_NOW);
  void* symbol = handle ? dlsym(handle, kernel->name) : NULL;
  require(symbol != NULL, dlerror());
  kernel_entry entry;
  memcpy(&entry, &symbol, sizeof entry);
  return entry;
}

static void launch(const tensorc_launch* step, const tensorc_kernel* kernel, kernel_entry entry) {
  void* arguments[kernel->argument_count];
  for (size_t n = 0; n < kernel->argument_count; ++n) arguments[n] = at(step->arguments[n]);
  /* Blocks are independent: a thread pool would give each thread a range of them. */
  for (int64_t block = 0; block < step->blocks; ++block) entry(arguments, step->sizes, block, block + 1);
}

/* Loops over the batch from `axis` on. This program has only f32. */
static void gemm(const tensorc_gemm* g, size_t axis, const float* left, const float* right, float* result) {
  if (axis < g->batch_rank) {
    const tensorc_batch_axis batch = g->batch[axis];
    for (int64_t n = 0; n < batch.count; ++n) {
      gemm(g, axis + 1, left + n * batch.a, right + n * batch.b, result + n * batch.c);
    }
    return;
  }
  const float constants[] = {(float)g->alpha[0], (float)g->beta[0]};
  const float* scales = g->scales ? at(*g->scales) : constants;
  cblas_sgemm(CblasRowMajor, g->a.form == TENSORC_FORM_PLAIN ? CblasNoTrans : CblasTrans,
              g->b.form == TENSORC_FORM_PLAIN ? CblasNoTrans : CblasTrans, (int)g->m, (int)g->n, (int)g->k, scales[0],
              left, (int)g->a.leading, right, (int)g->b.leading, scales[1], result, (int)g->c.leading);
}

/* Returns the number of library calls. */
static int run(const tensorc_plan* plan, const tensorc_kernel* const* kernels, const kernel_entry* entries) {
  void* memory = NULL;
  require(posix_memalign(&memory, plan->workspace_alignment, plan->workspace_bytes) == 0, "out of memory");
  workspace = memory;

  int calls = 0;
  for (size_t n = 0; n < plan->step_count; ++n) {
    const tensorc_step* step = plan->steps[n];
    if (step->launch) launch(step->launch, kernels[step->launch->kernel], entries[step->launch->kernel]);
    if (step->fill) memset(at(step->fill->address), 0, step->fill->bytes);
    if (step->gemm) {
      gemm(step->gemm, 0, at(step->gemm->a.address), at(step->gemm->b.address), at(step->gemm->c.address));
      ++calls;
    }
  }
  free(memory);
  return calls;
}

static void fill(int n) {
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      a[i * n + j] = (float)((i + 2 * j) % 7);
      b[i * n + j] = (float)((3 * i + j) % 5);
    }
  }
  memset(c, 0xff, sizeof c);
}

static int count_wrong(int n) {
  int wrong = 0;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      float sum = 1;
      for (int k = 0; k <= i; ++k) sum += a[i * n + k] * b[k * n + j];
      wrong += c[i * n + j] != sum;
    }
  }
  return wrong;
}

static int64_t shape[] = {N, N};
static const DLTensor inputs[] = {{.ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape},
                                  {.ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape}};

static void demonstrate(const tensorc_function* function, const char* name, uint32_t flags) {
  const tensorc_codegen_options options = {.size = sizeof options, .name = name, .flags = flags};
  const tensorc_plan* plan;
  check(tensorc_generate(function, inputs, 2, NULL, 0, &options, &plan));
  kernel_entry entries[plan->kernel_count + 1];
  for (size_t n = 0; n < plan->kernel_count; ++n) entries[n] = load(plan->kernels[n]);

  fill(N);
  const int calls = run(plan, plan->kernels, entries);
  printf("%s: %s, %d wrong\n", name, calls > 0 ? "BLAS" : "no BLAS", count_wrong(N));
  tensorc_plan_free(plan);
}

static void demonstrate_sizes(const tensorc_function* function) {
  const char* const axes[] = {"n,n", "n,n"};
  const tensorc_range range = {"n", 2, N};
  const tensorc_codegen_options options = {.size = sizeof options, .name = "general"};
  tensorc_function* dynamic;
  const tensorc_plan* general;
  check(tensorc_with_dynamic_axes(function, axes, 2, &dynamic));
  check(tensorc_generate_general(dynamic, inputs, 2, &range, 1, &options, &general));
  kernel_entry entries[general->kernel_count + 1];
  for (size_t n = 0; n < general->kernel_count; ++n) entries[n] = load(general->kernels[n]);

  int wrong = 0;
  for (int n = 2; n <= N; n += 11) {
    shape[0] = shape[1] = n;
    const tensorc_plan* plan;
    check(tensorc_plan_at(general, inputs, 2, &plan));
    fill(n);
    run(plan, general->kernels, entries);
    wrong += count_wrong(n);
    tensorc_plan_free(plan);
  }
  printf("general: %s, %d wrong\n", general->formula_count > 0 ? "formulas" : "no formulas", wrong);
  tensorc_plan_free(general);
  tensorc_function_free(dynamic);
}

int main(void) {
  tensorc_function* function;
  check(tensorc_compile("tril(A) @ B + 1", 0, &function));
  demonstrate(function, "mixed", 0);
  demonstrate(function, "generated", TENSORC_KERNELS_ONLY);
  demonstrate_sizes(function);
  tensorc_function_free(function);
  return 0;
}
