/* Arrays and DLPack producers for tests in C, and checks on what they hold. */
#ifndef MXBRIDGE_ARRAYS_H_
#define MXBRIDGE_ARRAYS_H_

#include <mxbridge/dlpack.h>
#include <stdatomic.h>

#include "check.h"

enum { CPU = MXDeviceType_Cpu, FLOAT32 = MXDType_Float32 };

/* A shape, or any other short list of integers. DIMS(2, 3) is two long; (Dims){0} is empty. */
typedef struct {
  int ndim;
  int64_t at[12];
} Dims;
#define DIMS(...) ((Dims){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline int64_t size_of(Dims shape) {
  int64_t size = 1;
  for (int axis = 0; axis < shape.ndim; axis++) size *= shape.at[axis];
  return size;
}

#define FREE(...)                                                             \
  do {                                                                        \
    NDArrayHandle freed_[] = {__VA_ARGS__};                                   \
    for (int i_ = 0; i_ < COUNT(freed_); i_++) OK(MXNDArrayFree(freed_[i_])); \
  } while (0)

static inline void *data_of(NDArrayHandle array) {
  void *data;
  OK(MXNDArrayGetData(array, &data));
  return data;
}

/* A float32 array that holds 0, 1, 2 and so on. */
static inline NDArrayHandle counting(Dims shape) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64(shape.at, shape.ndim, CPU, 0, 0, FLOAT32, &array));
  float *data = data_of(array);
  for (int64_t i = 0; i < size_of(shape); i++) data[i] = (float)i;
  return array;
}

static inline int has_shape(NDArrayHandle array, Dims shape) {
  int ndim;
  const int64_t *extents;
  OK(MXNDArrayGetShape64(array, &ndim, &extents));
  return ndim == shape.ndim && (ndim == 0 || memcmp(extents, shape.at, ndim * sizeof *extents) == 0);
}

/* Whether a float32 array holds these whole numbers, in row-major order. It waits for the array. */
static inline int holds(NDArrayHandle array, Dims values) {
  float copy[COUNT(values.at)];
  OK(MXNDArraySyncCopyToCPU(array, copy, values.ndim));
  for (int i = 0; i < values.ndim; i++) {
    if (copy[i] != (float)values.at[i]) return 0;
  }
  return 1;
}

/* Another framework's tensor: float32 counting from 0, in both DLPack forms. */
typedef struct {
  DLManagedTensor plain;
  DLManagedTensorVersioned versioned;
  Dims shape, strides;
  float data[24];
  atomic_int releases;
  void *released; /* What the deleter was called on. */
} Producer;

static inline void count_release(Producer *producer, void *tensor) {
  producer->released = tensor;
  producer->releases++;
}
static inline void release_plain(DLManagedTensor *self) { count_release(self->manager_ctx, self); }
static inline void release_versioned(DLManagedTensorVersioned *self) { count_release(self->manager_ctx, self); }

static inline void produce(Producer *producer, Dims shape) {
  *producer = (Producer){.shape = shape};
  for (int i = 0; i < COUNT(producer->data); i++) producer->data[i] = (float)i;
  DLTensor tensor = {producer->data, {kDLCPU, 0}, shape.ndim, {kDLFloat, 32, 1}, producer->shape.at, NULL, 0};
  producer->plain = (DLManagedTensor){tensor, producer, release_plain};
  producer->versioned = (DLManagedTensorVersioned){{1, 0}, producer, release_versioned, 0, tensor};
}

/* The same with strides, and with the first element `offset` floats into the data. */
static inline void produce_strided(Producer *producer, Dims shape, Dims strides, int offset) {
  produce(producer, shape);
  producer->strides = strides;
  producer->plain.dl_tensor.strides = producer->strides.at;
  producer->plain.dl_tensor.byte_offset = offset * sizeof(float);
  producer->versioned.dl_tensor = producer->plain.dl_tensor;
}

static inline NDArrayHandle import(Producer *producer) {
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(&producer->plain, false, &array));
  return array;
}

static inline NDArrayHandle import_versioned(Producer *producer) {
  NDArrayHandle array;
  OK(MXNDArrayFromDLPackVersioned(&producer->versioned, false, &array));
  return array;
}

static inline DLManagedTensor *export(NDArrayHandle array) {
  DLManagedTensorHandle tensor;
  OK(MXNDArrayToDLPack(array, &tensor));
  return tensor;
}

static inline DLManagedTensorVersioned *export_versioned(NDArrayHandle array) {
  DLManagedTensorVersionedHandle tensor;
  OK(MXNDArrayToDLPackVersioned(array, &tensor));
  return tensor;
}

static inline void *first_element(const DLTensor *tensor) { return (char *)tensor->data + tensor->byte_offset; }

#endif
