/* The array functions of MXNet 1.x. MXNet 2.0 dropped the plain functions and gave their names to the Ex ones. */

#include <inttypes.h>

#include "compat.h"

/* The highest rank that libmxbridge allows. */
enum { MAX_RANK = 64 };

/* Without a GPU nothing can be pinned. MXNet then gives plain memory, as `DataLoader(pin_memory=True)` expects. */
static int available_type(int dev_type) {
  int gpus;
  return dev_type == MXDeviceType_CpuPinned && !bridge_MXGetGPUCount(&gpus) && !gpus ? MXDeviceType_Cpu : dev_type;
}

REDEFINE(MXNDArrayCreate, const uint32_t *shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
         NDArrayHandle *out) {
  return bridge_MXNDArrayCreate(shape, ndim, available_type(dev_type), dev_id, delay_alloc, MXDType_Float32, out);
}

REDEFINE(MXNDArrayCreateEx, const uint32_t *shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc, int dtype,
         NDArrayHandle *out) {
  return bridge_MXNDArrayCreate(shape, ndim, available_type(dev_type), dev_id, delay_alloc, dtype, out);
}

int MXNDArrayCreateEx64(const int64_t *shape, int ndim, int dev_type, int dev_id, int delay_alloc, int dtype,
                        NDArrayHandle *out) {
  return bridge_MXNDArrayCreate64(shape, ndim, available_type(dev_type), dev_id, delay_alloc, dtype, out);
}

/*
 * Gives this thread's buffer for a 32-bit copy of `shape64`.
 *
 * An engine callback that runs during the thread's wait must not overwrite a shape that the waiting code still reads.
 * libmxbridge returns shapes in one buffer for each callback depth, so the address `shape64` identifies the depth.
 * Depths beyond DEPTHS share the last buffer.
 */
static uint32_t *shape32_buffer(const int64_t *shape64) {
  enum { DEPTHS = 4 };
  static _Thread_local struct {
    const int64_t *shape64;
    uint32_t extents[MAX_RANK];
  } buffers[DEPTHS];
  int depth = 0;
  while (depth < DEPTHS - 1 && buffers[depth].shape64 && buffers[depth].shape64 != shape64) depth++;
  buffers[depth].shape64 = shape64;
  return buffers[depth].extents;
}

REDEFINE(MXNDArrayGetShape, NDArrayHandle handle, uint32_t *out_dim, const uint32_t **out_pdata) {
  if (!out_dim || !out_pdata) {
    return fail(MXErrorKind_Value, "MXNDArrayGetShape: %s is NULL", out_dim ? "out_pdata" : "out_dim");
  }
  int ndim;
  const int64_t *shape;
  if (bridge_MXNDArrayGetShape64(handle, &ndim, &shape)) return -1;
  for (int axis = 0; axis < ndim; axis++) {
    if (shape[axis] > UINT32_MAX) {
      return fail(MXErrorKind_Value,
                  "MXNDArrayGetShape: the extent %" PRId64 " needs 64 bits; use MXNDArrayGetShapeEx64", shape[axis]);
    }
  }
  uint32_t *extents = shape32_buffer(shape);
  for (int axis = 0; axis < ndim; axis++) extents[axis] = shape[axis];
  *out_dim = ndim < 0 ? 0 : ndim;
  *out_pdata = extents;
  return 0;
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int *out_dim, const int **out_pdata) {
  return bridge_MXNDArrayGetShape(handle, out_dim, out_pdata);
}

int MXNDArrayGetShapeEx64(NDArrayHandle handle, int *out_dim, const int64_t **out_pdata) {
  return bridge_MXNDArrayGetShape64(handle, out_dim, out_pdata);
}

REDEFINE(MXNDArrayFromDLPack, DLManagedTensorHandle dlpack, NDArrayHandle *out_handle) {
  return bridge_MXNDArrayFromDLPack(dlpack, false, out_handle);
}

int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle, NDArrayHandle *out_handle) {
  return bridge_MXNDArrayFromDLPack(dlpack, transient_handle, out_handle);
}
