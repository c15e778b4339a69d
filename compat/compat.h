/*
 * Declarations that the sources of a libmxnet.so stand-in share.
 *
 * forward.c forwards each function of libmxbridge, and absent.c refuses each other function of MXNet. Both define
 * weak symbols, so a definition in any other file replaces theirs. `make generate` generates the lists in names/.
 */

#ifndef MXBRIDGE_COMPAT_H_
#define MXBRIDGE_COMPAT_H_

#include <mxnet/c_api.h>
#include <mxnet/c_predict_api.h>
#include <stdatomic.h>

#include "names.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* bridge_MXFoo calls libmxbridge's MXFoo, and copies its error for the stand-in's MXGetLastError. */
#define FUNCTION(name, parameters, arguments) int bridge_##name parameters;
#include "names/forwarded_functions.inc"
#undef FUNCTION

/* Starts the definition of an export that mxnet/c_api.h declares with other parameters. */
#define REDEFINE(name, ...)                         \
  int redefined_##name(__VA_ARGS__) __asm__(#name); \
  int redefined_##name(__VA_ARGS__)

/* Sets this thread's last error, with no detail, and returns -1. */
__attribute__((format(printf, 2, 3))) int fail(MXErrorKind kind, const char *format, ...);

/* Fails for a feature that mxbridge leaves out. `feature` follows the words "mxbridge has no". */
int refuse(const char *function, const char *feature);

/* As refuse, and prints the message unless `was_printed`, which it sets. Some clients ignore an operator's status. */
int refuse_and_print(const char *function, const char *feature, atomic_bool *was_printed);

/* Fails with the error that `function` of libmxbridge reported. */
int relay(const char *function, MXErrorKind kind, MXErrorDetail detail, const char *message);

/* Fails if only MXNet has the operator, and otherwise returns 0. */
int refuse_absent_operator(const char *function, AtomicSymbolCreator creator);

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char **name);

/* Fails if the thread is in training mode, and otherwise returns 0. */
int refuse_training(const char *function);

/* As refuse_training, for an operator that with these values of its parameters would train differently. */
int refuse_training_of(AtomicSymbolCreator creator, int count, const char **values);

/* MXImperativeInvoke with MXNet 2.0's parameters, and this version's operators. */
int invoke_operator(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                    NDArrayHandle **outputs, int num_params, const char **keys, const char **values,
                    const int **out_stypes);

/* The operator of libmxbridge that has this version's rules for `creator`. */
AtomicSymbolCreator in_this_version(AtomicSymbolCreator creator);

/* The name of a packed function, or NULL if the handle is none. */
const char *packed_function_name(void *function);

/* Fails for a packed function that has a name. */
int refuse_packed_function(void *function);

#define FAIL_FOR_NULL(pointer) fail(MXErrorKind_Value, "%s: %s is NULL", __func__, #pointer)

/* Fails the calling function if the pointer is NULL. */
#define REQUIRE(pointer) \
  if (!(pointer)) return FAIL_FOR_NULL(pointer)

/* Stores a function's only result, and gives its status. For a NULL pointer, `value` is not evaluated. */
#define SET_RESULT(pointer, value) ((pointer) ? (*(pointer) = (value), 0) : FAIL_FOR_NULL(pointer))

/* The parameters with which each function of shapes gives its results, and those as arguments. */
#define SHAPE_RESULTS(Size, Rank, Extent)                                                              \
  Size *in_size, const Rank **in_ndim, const Extent ***in_data, Size *out_size, const Rank **out_ndim, \
      const Extent ***out_data, Size *aux_size, const Rank **aux_ndim, const Extent ***aux_data, int *complete
#define PASS_SHAPE_RESULTS(Extent)                                                             \
  in_size, (const int **)in_ndim, (const Extent ***)in_data, out_size, (const int **)out_ndim, \
      (const Extent ***)out_data, aux_size, (const int **)aux_ndim, (const Extent ***)aux_data, complete

/* A partial inference is the same call, but always says that it is complete. */
static inline int as_partial(int status, int *complete) { return status ? status : SET_RESULT(complete, 1); }

/* Whether `handle` is the address of an item of `names`. Such addresses are the handles of what we only list. */
static inline bool is_listed(const void *handle, const char *const *names, size_t count) {
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)names;
  return offset < count * sizeof *names && offset % sizeof *names == 0;
}

#endif
