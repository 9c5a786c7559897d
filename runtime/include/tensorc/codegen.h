/* The C99 twin of <tensorc/codegen.hpp>, which gives each member's meaning.

   A plan owns all that it points to. Plans, kernels, checks, steps and their actions are reached through pointers,
   since they grow at their ends: a plan's `revision` tells which members it has. Addresses, arguments, matrices,
   batch axes, formulas and ranges never grow. */

#ifndef TENSORC_CODEGEN_H
#define TENSORC_CODEGEN_H

#include "tensorc/tensorc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

enum {
  TENSORC_KERNELS_ONLY = 1, /* No steps for BLAS: products are generated kernels too. */
  TENSORC_SOURCE_ONLY = 2   /* Leaves each kernel's `code` empty. */
};

/* Zero it, and set `size` to its sizeof. A null pointer to one means the defaults. */
typedef struct tensorc_codegen_options {
  size_t size;
  const char* target; /* Null means "cpu". */
  const char* name;   /* Null means "tensorc". */
  uint32_t flags;     /* Those above, joined by |. */
  int32_t processors;
  int64_t alignment; /* Of every input and output; 0 means that of an element. */
} tensorc_codegen_options;

typedef struct tensorc_argument {
  DLDataType dtype;
  int32_t written;
} tensorc_argument;

typedef struct tensorc_kernel {
  const char* name;
  const char* source;
  const char* code; /* Followed by a zero byte, as PTX must be. */
  size_t code_bytes;
  const tensorc_argument* arguments;
  size_t argument_count;
  const DLDataType* sizes;
  size_t size_count;
  int64_t threads;
  int64_t shared_bytes;
} tensorc_kernel;

enum { TENSORC_BASE_INPUT = 0, TENSORC_BASE_OUTPUT = 1, TENSORC_BASE_WORKSPACE = 2 };

typedef struct tensorc_address {
  int32_t base;
  int32_t position;
  int64_t offset;
} tensorc_address;

typedef struct tensorc_launch {
  size_t kernel;
  const tensorc_address* arguments; /* As many as the kernel has; so are the sizes. */
  const int64_t* sizes;
  int64_t blocks;
  int64_t workgroups[2];
} tensorc_launch;

typedef struct tensorc_fill {
  tensorc_address address;
  int64_t bytes;
} tensorc_fill;

enum { TENSORC_FORM_PLAIN = 0, TENSORC_FORM_TRANSPOSED = 1, TENSORC_FORM_ADJOINT = 2 };

typedef struct tensorc_matrix {
  tensorc_address address;
  int64_t leading;
  int32_t form;
} tensorc_matrix;

typedef struct tensorc_batch_axis {
  int64_t count, a, b, c;
} tensorc_batch_axis;

typedef struct tensorc_gemm {
  DLDataType dtype;
  int32_t tf32;
  int64_t m, n, k;
  tensorc_matrix a, b, c;
  double alpha[2], beta[2];      /* The real and imaginary parts. */
  const tensorc_address* scales; /* Or null. */
  const tensorc_batch_axis* batch;
  size_t batch_rank;
} tensorc_gemm;

/* Exactly one of its actions is not null. */
typedef struct tensorc_step {
  const char* name;
  const tensorc_launch* launch;
  const tensorc_fill* fill;
  const tensorc_gemm* gemm;
} tensorc_step;

typedef struct tensorc_check {
  tensorc_address address;
  const char* demand;
} tensorc_check;

enum { TENSORC_LANGUAGE_LLVM = 0, TENSORC_LANGUAGE_CUDA = 1, TENSORC_LANGUAGE_OPENCL = 2, TENSORC_LANGUAGE_WGSL = 3 };

typedef struct tensorc_formula {
  const char* place;
  const char* expression;
} tensorc_formula;

/* A member that was not in the first names the revision that brings it. */
enum { TENSORC_PLAN_REVISION = 3 };

typedef struct tensorc_plan {
  int32_t revision;
  int32_t language;
  const DLTensor* outputs; /* Their types, shapes and strides. */
  size_t output_count;
  int64_t workspace_bytes;
  int64_t workspace_alignment;
  const tensorc_kernel* const* kernels;
  size_t kernel_count;
  const tensorc_step* const* steps;
  size_t step_count;
  const int64_t* workspace_buffers;
  size_t workspace_buffer_count;
  const tensorc_check* const* checks; /* From revision 2, as is their count. */
  size_t check_count;
  const tensorc_formula* formulas; /* From revision 3, as is the rest. Only a general plan has any. */
  size_t formula_count;
  const char* const* conditions;
  size_t condition_count;

} tensorc_plan;

/* Reads only the tensors' types, shapes and strides. With no outputs given, it plans for row-major ones. */
TENSORC_API tensorc_status tensorc_generate(const tensorc_function* function, const DLTensor* inputs,
                                            size_t input_count, const DLTensor* outputs, size_t output_count,
                                            const tensorc_codegen_options* options, const tensorc_plan** plan);

typedef struct tensorc_range {
  const char* name;
  int64_t least;
  int64_t most;
} tensorc_range;

/* One set of kernels for all sizes of a function's dynamic axes, with the steps for those of `inputs`. */
TENSORC_API tensorc_status tensorc_generate_general(const tensorc_function* function, const DLTensor* inputs,
                                                    size_t input_count, const tensorc_range* ranges, size_t range_count,
                                                    const tensorc_codegen_options* options, const tensorc_plan** plan);
/* The steps of a general plan for other inputs. The new plan has no kernels: its launches name those of `general`. */
TENSORC_API tensorc_status tensorc_plan_at(const tensorc_plan* general, const DLTensor* inputs, size_t input_count,
                                           const tensorc_plan** plan);

TENSORC_API void tensorc_plan_free(const tensorc_plan* plan);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
