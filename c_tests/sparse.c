/* Sparse arrays: how they are made, read, viewed and checked. */
#include "sparse.h"

static int from_parts(int type, Dims shape, NDArrayHandle values, NDArrayHandle *aux, NDArrayHandle *out) {
  return MXNDArrayCreateSparseFromParts(type, shape.at, shape.ndim, values, type == CSR ? 2 : 1, aux, out);
}

TEST(a_new_sparse_array_is_all_zeros) {
  NDArrayHandle matrix;
  int type, types[] = {INT64, INT64};
  OK(MXNDArrayCreateSparseEx(CSR, (uint32_t[]){2, 3}, 2, CPU, 0, 1, FLOAT32, 2, types, (uint32_t[]){1, 1},
                             (uint32_t[]){0, 0}, &matrix));
  OK(MXNDArrayGetStorageType(matrix, &type));
  CHECK_EQ(type, CSR);
  OK(MXNDArrayGetAuxType(matrix, 1, &type));
  CHECK_EQ(type, INT64);
  CHECK(has_shape(matrix, DIMS(2, 3)) && has_aux(matrix, 0, DIMS(0, 0, 0)) && has_aux(matrix, 1, NOTHING));
  OK(MXNDArraySyncCheckFormat(matrix, true));
  FREE(matrix);
}

TEST(parts_are_set_in_any_order_and_converted) {
  for (int first = 0; first < 3; first++) {
    NDArrayHandle matrix, dense = counting(DIMS(2, 3));
    NDArrayHandle parts[] = {integers(DIMS(7, 8, 9)), floats(DIMS(3), DIMS(0, 1, 3)), integers(DIMS(1, 0, 2))};
    OK(MXNDArrayCreateSparseEx64(CSR, (int64_t[]){2, 3}, 2, CPU, 0, 0, FLOAT32, 2, (int[]){INT64, INT64}, (int[]){1, 1},
                                 (int64_t[]){3, 3}, &matrix));
    for (int i = first; i < first + 3; i++) set_part(matrix, i % 3 - 1, parts[i % 3]);
    OK(invoke("_copyto", matrix, dense));
    CHECK(holds(dense, DIMS(0, 7, 0, 8, 0, 9)) && ((float *)data_of(matrix))[2] == 9);
    FREE(matrix, dense);
  }
}

TEST(sorted_parts_are_shared_until_the_next_write) {
  NDArrayHandle values = counting(DIMS(2, 2)), rows = integers(DIMS(1, 4)), array, value_view, row_view;
  OK(from_parts(ROW_SPARSE, DIMS(5, 2), values, &rows, &array));
  OK(MXNDArrayGetDataView(array, &value_view));
  OK(MXNDArrayGetAuxView(array, 0, &row_view));
  CHECK(data_of(value_view) == data_of(values) && data_of(row_view) == data_of(rows));
  OK(invoke("_zeros", NULL, array));
  CHECK(has_rows(array, NOTHING, NOTHING) && holds(value_view, DIMS(0, 1, 2, 3)));
  FREE(values, rows, array, value_view, row_view);
}

TEST(unsorted_parts_are_sorted_and_summed_in_a_copy) {
  NDArrayHandle values = counting(DIMS(4)), aux[] = {integers(DIMS(0, 3, 4)), integers(DIMS(2, 0, 2, 1))};
  NDArrayHandle vector, matrix;
  OK(from_parts(ROW_SPARSE, DIMS(3), values, &aux[1], &vector));
  CHECK(has_rows(vector, DIMS(0, 1, 2), DIMS(1, 3, 2)));
  OK(from_parts(CSR, DIMS(2, 3), values, aux, &matrix));
  CHECK(has_aux(matrix, 0, DIMS(0, 2, 3)) && has_aux(matrix, 1, DIMS(0, 2, 1)));
  CHECK(has_values(matrix, DIMS(1, 2, 3)) && holds(values, DIMS(0, 1, 2, 3)));
  FREE(values, aux[0], aux[1], vector, matrix);
}

TEST(csr_columns_may_be_set_in_any_order_and_repeats_are_summed) {
  NDArrayHandle matrix = sparse_zeros(CSR, DIMS(2, 3)), dense = counting(DIMS(2, 3)), squares = NULL, greatest = NULL;
  set_part(matrix, -1, floats(DIMS(5), DIMS(1, 2, 4, 5, 6)));
  set_part(matrix, 0, integers(DIMS(0, 3, 5)));
  set_part(matrix, 1, integers(DIMS(2, 0, 2, 1, 0)));
  OK(invoke("_copyto", matrix, dense));
  CHECK(holds(dense, DIMS(2, 0, 5, 6, 5, 0)));
  OK(run_operator("square", 1, &matrix, &squares, NULL, NULL));
  CHECK(has_aux(squares, 0, DIMS(0, 2, 4)) && has_aux(squares, 1, DIMS(0, 2, 0, 1)));
  CHECK(has_values(squares, DIMS(4, 25, 36, 25)));
  OK(run_operator("max", 1, &matrix, &greatest, "axis", "1"));
  CHECK(holds(greatest, DIMS(5, 6)));
  /* Reading it leaves the parts as they were set. */
  CHECK(has_aux(matrix, 1, DIMS(2, 0, 2, 1, 0)) && has_values(matrix, DIMS(1, 2, 4, 5, 6)));
  FREE(matrix, dense, squares, greatest);
}

TEST(indices_changed_through_a_view_are_checked_again) {
  NDArrayHandle array = sparse_zeros(ROW_SPARSE, DIMS(3, 1)), dense = floats(DIMS(3, 1), DIMS(5, 0, 6)), rows;
  OK(invoke("_copyto", dense, array));
  OK(MXNDArrayGetAuxView(array, 0, &rows));
  OK(MXNDArraySyncCopyFromCPU(rows, (int64_t[]){0, 1}, 2));
  OK(invoke("_copyto", array, dense));
  CHECK(holds(dense, DIMS(5, 6, 0)));
  OK(MXNDArraySyncCopyFromCPU(rows, (int64_t[]){0, 1LL << 40}, 2));
  FAILS(invoke("_copyto", array, dense), "row index 1099511627776 is out of range");
  CHECK(holds(dense, DIMS(5, 6, 0)));
  FREE(array, dense, rows);
}

TEST(the_format_check_names_each_fault) {
  struct {
    int type, needs_full_check;
    Dims indptr, indices;
    const char *words;
  } rows[] = {
      {ROW_SPARSE, 0, NOTHING, DIMS(1), "there are 1 indices, but the values have shape (2,)"},
      {ROW_SPARSE, 1, NOTHING, DIMS(1, 0), "row index 0 follows 1"},
      {ROW_SPARSE, 1, NOTHING, DIMS(1, 1), "row index 1 follows 1"},
      {ROW_SPARSE, 1, NOTHING, DIMS(-1, 1), "row index -1 is out of range"},
      {ROW_SPARSE, 1, NOTHING, DIMS(0, 3), "row index 3 is out of range"},
      {CSR, 0, DIMS(0, 2), DIMS(0, 1), "indptr has 2 items"},
      {CSR, 1, DIMS(1, 1, 1, 2), DIMS(0, 1), "indptr runs from 1 to 2"},
      {CSR, 1, DIMS(0, 1, 1, 1), DIMS(0, 1), "indptr runs from 0 to 1"},
      {CSR, 1, DIMS(0, 2, 1, 2), DIMS(0, 1), "indptr falls from 2 to 1 at row 1"},
      {CSR, 1, DIMS(0, 5, 1, 2), DIMS(0, 1), "indptr item 5 is out of range"},
      {CSR, 1, DIMS(0, 0, 2, 2), DIMS(1, 0), "column index 0 follows 1 in row 1"},
      {CSR, 1, DIMS(0, 0, 2, 2), DIMS(1, 4), "column index 4 is out of range"},
  };
  for (int i = 0; i < COUNT(rows); i++) {
    check_row = rows[i].words;
    int is_csr = rows[i].type == CSR;
    NDArrayHandle array = sparse_zeros(rows[i].type, is_csr ? DIMS(3, 4) : DIMS(3));
    set_part(array, -1, counting(DIMS(2)));
    if (is_csr) set_part(array, 0, integers(rows[i].indptr));
    set_part(array, is_csr, integers(rows[i].indices));
    CHECK_EQ(MXNDArraySyncCheckFormat(array, false), rows[i].needs_full_check ? 0 : -1);
    FAILS(MXNDArraySyncCheckFormat(array, true), rows[i].words);
    FREE(array);
  }
}

TEST(a_sparse_array_is_not_exported_or_taken_for_a_dense_one) {
  NDArrayHandle array = row_sparse(DIMS(3, 1), DIMS(2), DIMS(7)), view;
  void *tensor;
  FAILS(MXNDArrayToDLPack(array, &tensor), "the array is row_sparse");
  FAILS(MXNDArrayToDLPackVersioned(array, &tensor), "the array is row_sparse");
  FAILS(MXNDArraySlice64(array, 0, 1, &view), "the array is row_sparse");
  FAILS(MXNDArraySyncCopyToCPU(array, (float[3]){0}, 3), "the array is row_sparse");
  FREE(array);
}

TEST(parts_that_cannot_fit_are_refused) {
  NDArrayHandle array = row_sparse(DIMS(3, 2), DIMS(2), DIMS(7, 8)), wide = counting(DIMS(2, 3)), out;
  NDArrayHandle rows = integers(DIMS(0, 3));
  FAILS(MXNDArraySyncCopyFromNDArray(array, wide, -1), "the values have shape (2, 3)");
  FAILS(MXNDArraySyncCopyFromNDArray(array, wide, 0), "indices has shape (2, 3)");
  FAILS(MXNDArraySyncCopyFromNDArray(array, rows, 1), "has only 0 (indices)");
  FAILS(MXNDArrayGetAuxNDArray64(array, -1, &out), "i is -1");
  FAILS(MXNDArrayGetAuxView(wide, 0, &out), "the array is dense");
  FAILS(from_parts(ROW_SPARSE, DIMS(3, 3), wide, &rows, &out), "row index 3 is out of range");
  FAILS(from_parts(ROW_SPARSE, DIMS(4, 3), wide, &wide, &out), "indices has shape (2, 3)");
  NDArrayHandle spoiled = counting(DIMS(2));
  *(float *)data_of(spoiled) = __builtin_nanf("");
  FAILS(from_parts(ROW_SPARSE, DIMS(4, 3), wide, &spoiled, &out), "a stored index is NaN");
  FAILS(MXNDArraySyncCopyFromNDArray(array, spoiled, 0), "a stored index is NaN");
  FREE(spoiled);
  FAILS(from_parts(ROW_SPARSE, DIMS(4, 3), wide, NULL, &out), "aux is NULL");
  FAILS(from_parts(0, DIMS(4, 3), wide, &rows, &out), "storage_type is 0");
  FAILS(from_parts(ROW_SPARSE, NOTHING, wide, &rows, &out), "at least 1 axis");
  FAILS(MXNDArrayCreateSparseEx64(CSR, (int64_t[]){3}, 1, CPU, 0, 0, FLOAT32, 0, NULL, NULL, NULL, &out), "2 axes");
  CHECK(has_rows(array, DIMS(2), DIMS(7, 8)));
  FREE(array, wide, rows);
}

TEST(an_index_that_the_aux_dtype_cannot_hold_is_refused) {
  NDArrayHandle array, wraps_to_1 = integers(DIMS(((int64_t)1 << 32) + 1));
  OK(MXNDArrayCreateSparseEx64(ROW_SPARSE, (int64_t[]){5, 1}, 2, CPU, 0, 0, FLOAT32, 1, (int[]){MXDType_Int32},
                               (int[]){1}, (int64_t[]){1}, &array));
  FAILS(MXNDArraySyncCopyFromNDArray(array, wraps_to_1, 0), "4294967297 is out of range");
  set_part(array, 0, integers(DIMS(4)));
  OK(MXNDArraySyncCheckFormat(array, true));
  FREE(array, wraps_to_1);
}
