/* The functions of MXNet 1.x for files and shared memory. */

#include "compat.h"

/* The cast makes an extent or a rank above INT_MAX negative, and libmxbridge refuses that. */
REDEFINE(MXNDArrayCreateFromSharedMem, int shared_pid, int shared_id, const uint32_t *shape, uint32_t ndim, int dtype,
         NDArrayHandle *out) {
  return bridge_MXNDArrayCreateFromSharedMem(shared_pid, shared_id, (const int *)shape, ndim, dtype, out);
}

int MXNDArrayCreateFromSharedMemEx(int shared_pid, int shared_id, const int *shape, int ndim, int dtype,
                                   NDArrayHandle *out) {
  return bridge_MXNDArrayCreateFromSharedMem(shared_pid, shared_id, shape, ndim, dtype, out);
}

/* MXNet 2.0's MXNDArraySave writes NumPy's formats, which 1.x cannot read. */
int MXNDArraySave(const char *fname, uint32_t num_args, NDArrayHandle *args, const char **keys) {
  return bridge_MXNDArrayLegacySave(fname, num_args, args, keys);
}
