/* The other forms of libmxbridge's functions of executors. Groups of contexts and shared memory plans have no effect.
 */

#include <stdlib.h>

#include "compat.h"

#define UNUSED __attribute__((unused))
#define GROUPS UNUSED uint32_t group_count, UNUSED const char **groups, UNUSED const int *types, UNUSED const int *ids

int MXExecutorBindX(SymbolHandle symbol, int dev_type, int dev_id, GROUPS, uint32_t len, NDArrayHandle *in_args,
                    NDArrayHandle *grads, uint32_t *requests, uint32_t aux_len, NDArrayHandle *aux_states,
                    ExecutorHandle *out) {
  return bridge_MXExecutorBind(symbol, dev_type, dev_id, len, in_args, grads, requests, aux_len, aux_states, out);
}

int MXExecutorBindEX(SymbolHandle symbol, int dev_type, int dev_id, GROUPS, uint32_t len, NDArrayHandle *in_args,
                     NDArrayHandle *grads, uint32_t *requests, uint32_t aux_len, NDArrayHandle *aux_states,
                     UNUSED ExecutorHandle shared_exec, ExecutorHandle *out) {
  return bridge_MXExecutorBind(symbol, dev_type, dev_id, len, in_args, grads, requests, aux_len, aux_states, out);
}

/* The parameters that end a simple bind or a reshape, and those as arguments. */
#define RESULTS                                                                                        \
  uint32_t *num_in_args, NDArrayHandle **in_args, NDArrayHandle **arg_grads, uint32_t *num_aux_states, \
      NDArrayHandle **aux_states, ExecutorHandle shared_exec, ExecutorHandle *out
#define PASS_RESULTS num_in_args, in_args, arg_grads, num_aux_states, aux_states, shared_exec, out

/* The cast makes an extent above INT_MAX negative, and so unknown. */
int MXExecutorReshape(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id, GROUPS, uint32_t count,
                      const char **names, const uint32_t *extents, const uint32_t *starts, RESULTS) {
  return bridge_MXExecutorReshapeEx(partial_shaping, allow_up_sizing, dev_type, dev_id, 0, NULL, NULL, NULL, count,
                                    names, (const int *)extents, starts, PASS_RESULTS);
}

/* Defines a simple bind whose extents have fewer than 64 bits. */
#define SIMPLE_BIND(name, Extent)                                                                                     \
  int name(SymbolHandle symbol, int dev_type, int dev_id, GROUPS, uint32_t request_count, const char **request_names, \
           const char **requests, uint32_t shape_count, const char **shape_names, const Extent *extents,              \
           const uint32_t *starts, uint32_t dtype_count, const char **dtype_names, const int *dtypes,                 \
           uint32_t stype_count, const char **stype_names, const int *stypes, uint32_t shared_count,                  \
           const char **shared_names, int *buffer_count, const char **buffer_names, NDArrayHandle *buffers,           \
           const char ***new_buffer_names, NDArrayHandle **new_buffers, RESULTS) {                                    \
    size_t total = shape_count && starts && extents ? starts[shape_count] : 0;                                        \
    int64_t *wide = total ? malloc(total * sizeof *wide) : NULL;                                                      \
    if (total && !wide) return fail(MXErrorKind_Memory, "%s: out of memory", __func__);                               \
    for (size_t i = 0; i < total; i++) wide[i] = extents[i];                                                          \
    int status = bridge_MXExecutorSimpleBindEx64(                                                                     \
        symbol, dev_type, dev_id, 0, NULL, NULL, NULL, request_count, request_names, requests, shape_count,           \
        shape_names, wide, starts, dtype_count, dtype_names, dtypes, stype_count, stype_names, stypes, shared_count,  \
        shared_names, buffer_count, buffer_names, buffers, new_buffer_names, new_buffers, PASS_RESULTS);              \
    free(wide);                                                                                                       \
    return status;                                                                                                    \
  }

SIMPLE_BIND(MXExecutorSimpleBind, uint32_t)
SIMPLE_BIND(MXExecutorSimpleBindEx, int)
