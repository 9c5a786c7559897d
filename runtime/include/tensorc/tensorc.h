/* The C99 API, on DLPack's tensors. builder.h, caches.h, codegen.h and managed.h add to it, by the same rules.

   Every function is safe from several threads, and none throws. One that fails sets its last argument, if that is for
   a new handle, to null. Each `_free` takes null, and each accessor answers null or a bad position with 0 or null.

   Binaries keep working with later versions. A struct that the caller fills starts with its own size, and grows only at
   its end, by members for which zero means the old behaviour. Those without a size never grow. There may be new
   statuses. */

#ifndef TENSORC_TENSORC_H
#define TENSORC_TENSORC_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorc/visibility.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

typedef int32_t tensorc_status;
enum {
  TENSORC_OK = 0,
  TENSORC_INVALID = 1,       /* The program or the arguments are at fault. */
  TENSORC_UNAVAILABLE = 2,   /* A device or library is missing, too old, or failed. */
  TENSORC_OUT_OF_MEMORY = 3, /* On the host or a device. */
  TENSORC_INTERNAL = 4       /* A bug in tensorc. */
};

/* The cause of this thread's last failure, valid until its next one. Never null. */
TENSORC_API const char* tensorc_last_error(void);

/* It grows at its end. No string is null. */
typedef struct tensorc_error {
  tensorc_status status; /* TENSORC_OK if nothing has failed yet. */
  const char* message;   /* That of `tensorc_last_error`. */
  const char* cause;     /* The message without the position and the quoted line. */
  const char* op;        /* In a built program, the op that refused its arguments. Otherwise it is empty. */
  /* The place in a program's text, or all 0. Lines and columns count from 1; columns and the length count characters.
   */
  int64_t line, column, length;
} tensorc_error;

/* The same failure as data, valid as long. Never null. */
TENSORC_API const tensorc_error* tensorc_last_error_info(void);

/* "MAJOR.MINOR.PATCH". */
TENSORC_API const char* tensorc_version(void);

/* A program for inputs of any types, shapes and strides, on any device. */
typedef struct tensorc_function tensorc_function;

enum {
  TENSORC_STRICT = 1, /* Keeps products grouped as written, and NumPy's inf and NaN. */
  TENSORC_TF32 = 2    /* Lets f32 products on a GPU round their operands to TF32. */
};

/* Parses a program. `flags` is 0, or those above joined by |. */
TENSORC_API tensorc_status tensorc_compile(const char* text, uint32_t flags, tensorc_function** function);
/* The same program, with plans that serve a range of extents. For each of the first `count` inputs, `axes` names its
   axes, as "rows,columns" does, or ",columns" if the first is fixed. It is null for an input with none. */
TENSORC_API tensorc_status tensorc_with_dynamic_axes(const tensorc_function* function, const char* const* axes,
                                                     size_t count, tensorc_function** dynamic);
TENSORC_API void tensorc_function_free(tensorc_function* function);

/* The inputs, in the order in which a call takes them. A name lives as long as its function. */
TENSORC_API size_t tensorc_input_count(const tensorc_function* function);
TENSORC_API const char* tensorc_input_name(const tensorc_function* function, size_t position);

/* An array of row-major tensors. It owns their shapes, strides and data. */
typedef struct tensorc_tensors tensorc_tensors;

TENSORC_API size_t tensorc_tensors_count(const tensorc_tensors* tensors);
TENSORC_API const DLTensor* tensorc_tensors_array(const tensorc_tensors* tensors);
TENSORC_API void tensorc_tensors_free(tensorc_tensors* tensors);

/* The results' types and shapes, with null data, on the first input's device. It reads no data, and compiles nothing.
 */
TENSORC_API tensorc_status tensorc_describe_outputs(const tensorc_function* function, const DLTensor* inputs,
                                                    size_t input_count, tensorc_tensors** outputs);

enum { TENSORC_STEP_KERNEL = 0, TENSORC_STEP_LIBRARY = 1, TENSORC_STEP_FILL = 2, TENSORC_STEP_CHECK = 3 };

/* It grows at its end, as `tensorc_costs` does. */
typedef struct tensorc_step_cost {
  int32_t kind;       /* One of those above. There may be new ones. */
  const char* name;   /* What it computes. */
  const char* reason; /* Why it goes this way. */
  double flops;       /* What it executes. */
  double bytes;       /* What it must read and write. */
} tensorc_step_cost;

typedef struct tensorc_costs {
  double flops; /* Of all steps, as are the `bytes`. */
  double bytes;
  double dense_flops; /* Of the program as written, with every element of every tensor computed. */
  int64_t workspace_bytes;
  const tensorc_step_cost* const* steps;
  size_t step_count;
  const char* const* identities; /* Those of linear algebra that it uses, each as a sentence that says why. */
  size_t identity_count;
} tensorc_costs;

/* What a call would do. It plans, but reads no data and compiles nothing. Null data counts as aligned as a new
   result's. `target` is a device, such as "cuda:1", a target of codegen.h, or null for the first input's device. */
TENSORC_API tensorc_status tensorc_explain(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                           const char* target, const tensorc_costs** costs);
TENSORC_API void tensorc_costs_free(const tensorc_costs* costs);

/* Zero it, and set `size` to its sizeof. A null pointer to one means the defaults. */
typedef struct tensorc_call_options {
  size_t size;
  /* A cudaStream_t or an in-order cl_command_queue, where null is the default stream or tensorc's own queue. The CPU
     ignores it, and finishes a call before it returns. */
  void* stream;
  /* Where a call without tensors runs, if not on the CPU. */
  DLDevice device;
  /* Both or neither: the source of results and workspace, in place of tensorc's pool. `allocate` returns memory aligned
     to 256 bytes (for OpenCL, a cl_mem), or null. `deallocate` gets the same arguments, perhaps while work on `stream`
     is still queued. */
  void* (*allocate)(void* context, size_t bytes, DLDevice device, void* stream);
  void (*deallocate)(void* context, void* memory, size_t bytes, DLDevice device, void* stream);
  void* allocator_context;
} tensorc_call_options;

/* Runs on the device where the inputs are, and returns new results. Null strides mean row-major; bool has type code 6.
   The first call with each set of types, shapes and strides compiles. */
TENSORC_API tensorc_status tensorc_call(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                        const tensorc_call_options* options, tensorc_tensors** outputs);

/* Writes into the caller's outputs, which may be strided, and must not overlap themselves or each other. Where one
   overlaps an input, the result is as if all inputs had been read first. */
TENSORC_API tensorc_status tensorc_call_into(const tensorc_function* function, const DLTensor* inputs,
                                             size_t input_count, const DLTensor* outputs, size_t output_count,
                                             const tensorc_call_options* options);

/* The kDLOpenCL device that stands for a cl_device_id in the caller's cl_context, which is retained from then on.
   A tensor there has a cl_mem of that context for `data`, and element (0, ..., 0) at `byte_offset`. */
TENSORC_API tensorc_status tensorc_opencl_device(void* context, void* device_id, DLDevice* device);

/* A tensor whose axes are cut into sections, and of which only some blocks are stored. The rest is zero. */
typedef struct tensorc_blocks tensorc_blocks;

typedef struct tensorc_sections {
  int32_t rank;           /* At most 8. */
  const int64_t* counts;  /* The number of sections of each axis. */
  const int64_t* extents; /* Those of the first axis's sections, then of the second's, and so on. */
} tensorc_sections;

/* Zero it, and set `size` to its sizeof. The blocks may be in any order. */
typedef struct tensorc_blocks_descriptor {
  size_t size;
  DLDataType dtype;
  DLDevice device;
  tensorc_sections sections;
  size_t block_count;
  const int64_t* coordinates; /* For each block, its section on each axis. */
  void* const* pointers;      /* For each block, its first element. */
  const int64_t* strides;     /* For each block, its stride on each axis, in elements. Null means row-major. */
} tensorc_blocks_descriptor;

/* Views the blocks, which must outlive the handle; the descriptor and its arrays need not. */
TENSORC_API tensorc_status tensorc_blocks_create(const tensorc_blocks_descriptor* descriptor, tensorc_blocks** blocks);
/* Copies the blocks that are not all zero. It waits for the stream. */
TENSORC_API tensorc_status tensorc_blocks_from_dense(const DLTensor* dense, const tensorc_sections* sections,
                                                     void* stream, tensorc_blocks** blocks);
TENSORC_API tensorc_status tensorc_blocks_to_dense(const tensorc_blocks* blocks, const DLTensor* dense, void* stream);
/* It lives as long as the handle. On OpenCL, where blocks have no pointers, it is null and sets the last error. */
TENSORC_API const tensorc_blocks_descriptor* tensorc_blocks_describe(const tensorc_blocks* blocks);
TENSORC_API void tensorc_blocks_free(tensorc_blocks* blocks);

/* Null unless this result is written `to_blocks(X)`; its DLTensor then has null data. `tensors` owns it. */
TENSORC_API const tensorc_blocks* tensorc_tensors_blocks(const tensorc_tensors* tensors, size_t position);

/* A tensor of either kind: one member is null. */
typedef struct tensorc_operand {
  const DLTensor* dense;
  const tensorc_blocks* blocks;
} tensorc_operand;

/* As `tensorc_call` and `tensorc_call_into`. Of a block-sparse output, only the listed blocks are computed. */
TENSORC_API tensorc_status tensorc_call_operands(const tensorc_function* function, const tensorc_operand* inputs,
                                                 size_t input_count, const tensorc_call_options* options,
                                                 tensorc_tensors** outputs);
TENSORC_API tensorc_status tensorc_call_operands_into(const tensorc_function* function, const tensorc_operand* inputs,
                                                      size_t input_count, const tensorc_operand* outputs,
                                                      size_t output_count, const tensorc_call_options* options);

/* Waits for all work on the stream. */
TENSORC_API tensorc_status tensorc_synchronize(DLDevice device, void* stream);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
