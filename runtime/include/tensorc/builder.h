/* Programs that are built op by op, with no text. C99.

   The host gives a body: a callback that builds the results from the inputs. It runs when the function first meets a
   set of types and shapes, so it may look at them, and build something else for each.

   Values belong to their builder, and both last until the body returns. Use them only on the body's thread. What cannot
   be made is a **fault**, and so is each value that is made from it. So a body needs no checks: if it returns a fault,
   the call fails with that cause. */

#ifndef TENSORC_BUILDER_H
#define TENSORC_BUILDER_H

#include "tensorc/tensorc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

typedef struct tensorc_builder tensorc_builder;
/* A tensor, or anything else that an op takes or gives. Null counts as a fault. */
typedef const struct tensorc_node* tensorc_value;

/* Zero it, and set `size` to its sizeof. */
typedef struct tensorc_program {
  size_t size;
  /* Returns the result, or a tuple of several. It runs on the thread that uses the function, so perhaps on several at
     once, and perhaps more than once for the same inputs. It must return: no longjmp, exception or panic may leave it.
   */
  tensorc_value (*body)(void* context, tensorc_builder* builder, const tensorc_value* inputs, size_t input_count);
  void* context;
  /* Or null. It is called once, when the last function that has this body is freed, and not if `tensorc_build` fails.
   */
  void (*release)(void* context);
  /* They are copied. Null means any number of inputs, which are called x0, x1 and so on. */
  const char* const* input_names;
  size_t input_count;
  uint32_t flags; /* As for `tensorc_compile`. */
} tensorc_program;

/* Makes a function like that of `tensorc_compile`. The body does not run yet. */
TENSORC_API tensorc_status tensorc_build(const tensorc_program* program, tensorc_function** function);

/* In C, this stands for the two arguments that give some values: tensorc_op(b, "@", TENSORC_VALUES(x, y)). */
#define TENSORC_VALUES(...) \
  (const tensorc_value[]){__VA_ARGS__}, sizeof((const tensorc_value[]){__VA_ARGS__}) / sizeof(tensorc_value)

/* Calls an op, such as "tril", or an operator, such as "@" or ".mT". One with several results gives a tuple. */
TENSORC_API tensorc_value tensorc_op(tensorc_builder* builder, const char* name, const tensorc_value* arguments,
                                     size_t count);
/* The argument `name=value`. Such arguments come last. */
TENSORC_API tensorc_value tensorc_keyword(tensorc_builder* builder, const char* name, tensorc_value value);
/* Makes another function part of this one. If it has several results, they are a tuple. */
TENSORC_API tensorc_value tensorc_apply(tensorc_builder* builder, const tensorc_function* function,
                                        const tensorc_value* inputs, size_t count);

/* Literals. A number takes the type of the tensor that it meets. Strings are copied. */
TENSORC_API tensorc_value tensorc_bool(tensorc_builder* builder, int32_t truth);
TENSORC_API tensorc_value tensorc_int(tensorc_builder* builder, int64_t number);
TENSORC_API tensorc_value tensorc_uint(tensorc_builder* builder, uint64_t number);
TENSORC_API tensorc_value tensorc_float(tensorc_builder* builder, double number);
TENSORC_API tensorc_value tensorc_complex(tensorc_builder* builder, double real, double imaginary);
TENSORC_API tensorc_value tensorc_string(tensorc_builder* builder, const char* text);
TENSORC_API tensorc_value tensorc_dtype(tensorc_builder* builder, DLDataType dtype);
TENSORC_API tensorc_value tensorc_none(tensorc_builder* builder);

TENSORC_API tensorc_value tensorc_tuple(tensorc_builder* builder, const tensorc_value* items, size_t count);
/* A negative position counts from the end. */
TENSORC_API tensorc_value tensorc_item(tensorc_builder* builder, tensorc_value tuple, int64_t position);

/* NumPy's `tensor[subscripts]`. Each is an integer, a tensor of integers, a slice, the ellipsis, or None for a new
 * axis.
 */
TENSORC_API tensorc_value tensorc_subscript(tensorc_builder* builder, tensorc_value tensor,
                                            const tensorc_value* subscripts, size_t count);
/* A copy of `tensor` after `tensor[subscripts] = values`. */
TENSORC_API tensorc_value tensorc_assign(tensorc_builder* builder, tensorc_value tensor,
                                         const tensorc_value* subscripts, size_t count, tensorc_value values);
/* Each part is an integer or None. */
TENSORC_API tensorc_value tensorc_slice(tensorc_builder* builder, tensorc_value start, tensorc_value stop,
                                        tensorc_value step);
TENSORC_API tensorc_value tensorc_ellipsis(tensorc_builder* builder);

/* The extent of an axis, as an integer for ops. Unlike `tensorc_value_shape`, it lets one plan serve many extents. */
TENSORC_API tensorc_value tensorc_extent(tensorc_builder* builder, tensorc_value tensor, int32_t axis);

/* The host's own fault, as for a shape that it does not take. `status` is any but TENSORC_OK. */
TENSORC_API tensorc_value tensorc_fault(tensorc_builder* builder, tensorc_status status, const char* message);

/* These read a value. Each fails on a fault, whose cause is then the last error. */
TENSORC_API tensorc_status tensorc_value_status(tensorc_value value);
TENSORC_API tensorc_status tensorc_value_dtype(tensorc_value tensor, DLDataType* dtype);
TENSORC_API tensorc_status tensorc_value_rank(tensorc_value tensor, int32_t* rank);
/* One extent for each axis, which last as long as the value. The plan then serves only these very extents. */
TENSORC_API tensorc_status tensorc_value_shape(tensorc_value tensor, const int64_t** shape);
TENSORC_API tensorc_status tensorc_value_item_count(tensorc_value tuple, size_t* count);

/* It never grows. */
typedef struct tensorc_parameter {
  const char* name;
  const char* default_value; /* As a program spells it, or null if there is none. */
  int32_t is_variadic;       /* Whether it takes all the remaining positional arguments. */
} tensorc_parameter;

/* It grows at its end. */
typedef struct tensorc_op_info {
  const char* name;
  const char* family;  /* Such as "triangles". It is "operators" for those. */
  const char* summary; /* Empty for an operator. */
  const tensorc_parameter* parameters;
  size_t parameter_count;
} tensorc_op_info;

/* All that `tensorc_op` takes: the ops, and then the operators, where "-" stands once for each number of operands. The
   entries last as long as the process. Their positions may change between versions. */
TENSORC_API size_t tensorc_op_count(void);
TENSORC_API const tensorc_op_info* tensorc_op_at(size_t position);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
