/* Sparse arrays for tests in C. */
#ifndef MXBRIDGE_SPARSE_H_
#define MXBRIDGE_SPARSE_H_

#include "arrays.h"
#include "operator.h"

enum { ROW_SPARSE = MXStorageType_RowSparse, CSR = MXStorageType_Csr, INT64 = MXDType_Int64 };

static const Dims NOTHING = {0};

static inline NDArrayHandle integers(Dims items) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64((int64_t[]){items.ndim}, 1, CPU, 0, 0, INT64, &array));
  OK(MXNDArraySyncCopyFromCPU(array, items.at, items.ndim));
  return array;
}

static inline NDArrayHandle floats(Dims shape, Dims items) {
  NDArrayHandle array = counting(shape);
  CHECK_EQ(size_of(shape), items.ndim);
  for (int i = 0; i < items.ndim; i++) ((float *)data_of(array))[i] = (float)items.at[i];
  return array;
}

static inline NDArrayHandle sparse_zeros_on(int type, Dims shape, int dev_type, int dev_id) {
  NDArrayHandle array;
  OK(MXNDArrayCreateSparseEx64(type, shape.at, shape.ndim, dev_type, dev_id, 1, FLOAT32, 0, NULL, NULL, NULL, &array));
  return array;
}

static inline NDArrayHandle sparse_zeros(int type, Dims shape) { return sparse_zeros_on(type, shape, CPU, 0); }

/* Sets a part, and frees its source. */
static inline void set_part(NDArrayHandle array, int number, NDArrayHandle source) {
  OK(MXNDArraySyncCopyFromNDArray(array, source, number));
  OK(MXNDArrayFree(source));
}

/* A matrix with these rows, which are not checked. */
static inline NDArrayHandle row_sparse(Dims shape, Dims rows, Dims values) {
  NDArrayHandle array = sparse_zeros(ROW_SPARSE, shape);
  set_part(array, 0, integers(rows));
  set_part(array, -1, floats(DIMS(rows.ndim, shape.at[1]), values));
  return array;
}

static inline int has_aux(NDArrayHandle array, int number, Dims items) {
  NDArrayHandle aux;
  int64_t copy[COUNT(items.at)];
  OK(MXNDArrayGetAuxNDArray(array, number, &aux));
  int same = has_shape(aux, DIMS(items.ndim));
  if (same) OK(MXNDArraySyncCopyToCPU(aux, copy, items.ndim));
  OK(MXNDArrayFree(aux));
  return same && memcmp(copy, items.at, items.ndim * sizeof *copy) == 0;
}

static inline int has_values(NDArrayHandle array, Dims items) {
  NDArrayHandle values;
  OK(MXNDArrayGetDataNDArray(array, &values));
  int same = holds(values, items);
  OK(MXNDArrayFree(values));
  return same;
}

static inline int has_rows(NDArrayHandle array, Dims rows, Dims values) {
  return has_aux(array, 0, rows) && has_values(array, values);
}

/* Runs an operator that has no parameters, and one input or none. */
static inline int invoke(const char *name, NDArrayHandle input, NDArrayHandle out) {
  return run_operator(name, input != NULL, &input, &out, NULL, NULL);
}

#endif
