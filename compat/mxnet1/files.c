/* The functions of MXNet 1.x for files and shared memory. */

#include "compat.h"

/* An extent or a count too large for an int arrives as a negative one, which is refused. */
REDEFINE(MXNDArrayCreateFromSharedMem, int shared_pid, int shared_id, const uint32_t *shape, uint32_t ndim, int dtype,
         NDArrayHandle *out) {
  return bridge_MXNDArrayCreateFromSharedMem(shared_pid, shared_id, (const int *)shape, ndim, dtype, out);
}

int MXNDArrayCreateFromSharedMemEx(int shared_pid, int shared_id, const int *shape, int ndim, int dtype,
                                   NDArrayHandle *out) {
  return bridge_MXNDArrayCreateFromSharedMem(shared_pid, shared_id, shape, ndim, dtype, out);
}

/* 2.0's writes NumPy's formats, which 1.x cannot read. */
int MXNDArraySave(const char *fname, uint32_t num_args, NDArrayHandle *args, const char **keys) {
  return bridge_MXNDArrayLegacySave(fname, num_args, args, keys);
}
