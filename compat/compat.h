/*
 * What the sources of a libmxnet.so share.
 *
 * Each function of libmxbridge is forwarded (forward.c), and each other function of MXNet fails (absent.c).
 * Both kinds are weak symbols, so a definition in any other file takes their place.
 */

#ifndef MXBRIDGE_COMPAT_H_
#define MXBRIDGE_COMPAT_H_

#include <mxnet/c_api.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* bridge_MXFoo calls libmxbridge's MXFoo, and keeps its error for our MXGetLastError. */
#define FUNCTION(name, parameters, arguments) int bridge_##name parameters;
#include "forwarded.inc"
#undef FUNCTION

/* Starts the definition of an export whose name our header declares with another type. */
#define REDEFINE(name, ...)                         \
  int redefined_##name(__VA_ARGS__) __asm__(#name); \
  int redefined_##name(__VA_ARGS__)

/* Keeps a message for this thread and returns -1. */
__attribute__((format(printf, 2, 3))) int fail(MXErrorKind kind, const char *format, ...);

/* As fail, for something that mxbridge leaves out. `feature` follows the words "mxbridge has no". */
int lack(const char *function, const char *feature);

/* As fail, for an error that libmxbridge reported. */
int relay(MXErrorKind kind, const char *message);

/* Fails the calling function if the pointer is NULL. */
#define REQUIRE(pointer) \
  if (!(pointer)) return fail(MXErrorKind_Value, "%s: %s is NULL", __func__, #pointer)

/* The handle of a thing that we only list is the address of its name. */
static inline bool is_listed(const void *handle, const char *const *names, size_t count) {
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)names;
  return offset < count * sizeof *names && offset % sizeof *names == 0;
}

/* The arguments of MXImperativeInvoke. */
typedef struct Invocation {
  AtomicSymbolCreator creator;
  int num_inputs;
  NDArrayHandle *inputs;
  int *num_outputs;
  NDArrayHandle **outputs;
  int num_params;
  const char **keys;
  const char **values;
  const int **out_stypes;
} Invocation;

/* Runs one of libmxbridge's operators, or fails with the name of one that only MXNet has. */
int invoke(const Invocation *call);

#endif
