/* Mistakes in calls: each gets -1 and a message that names the cause. */
#include "arrays.h"

/* Every function that takes an array refuses this one. */
static void check_refused_everywhere(NDArrayHandle bad, const char *words) {
  NDArrayHandle good = counting(DIMS(1)), out = NULL;
  const int *shape;
  const int64_t *shape64;
  float value = 0;
  int number;
  FAILS(MXNDArrayGetShape(bad, &number, &shape), words);
  FAILS(MXNDArrayGetShape64(bad, &number, &shape64), words);
  FAILS(MXNDArrayGetStrides64(bad, &number, &shape64), words);
  FAILS(MXNDArrayGetDLPackDType(bad, &number, &number, &number), words);
  FAILS(MXNDArrayIsReadOnly(bad, &number), words);
  FAILS(MXNDArrayGetEngineVar(bad, &out), words);
  FAILS(MXNDArrayWaitToReadFor(bad, 0, &number), words);
  FAILS(MXNDArrayWaitToWriteFor(bad, 0, &number), words);
  FAILS(MXNDArrayGetDType(bad, &number), words);
  FAILS(MXNDArrayGetContext(bad, &number, &number), words);
  FAILS(MXNDArrayGetStorageType(bad, &number), words);
  FAILS(MXNDArrayGetData(bad, &out), words);
  FAILS(MXNDArraySlice(bad, 0, 1, &out), words);
  FAILS(MXNDArraySlice64(bad, 0, 1, &out), words);
  FAILS(MXNDArrayAt(bad, 0, &out), words);
  FAILS(MXNDArrayAt64(bad, 0, &out), words);
  FAILS(MXNDArrayReshape(bad, 1, (int[]){-1}, &out), words);
  FAILS(MXNDArrayReshape64(bad, 1, (dim_t[]){-1}, false, &out), words);
  FAILS(MXNDArrayDetach(bad, &out), words);
  FAILS(MXShallowCopyNDArray(bad, &out), words);
  FAILS(MXNDArraySyncCopyFromCPU(bad, &value, 1), words);
  FAILS(MXNDArraySyncCopyToCPU(bad, &value, 1), words);
  FAILS(MXNDArraySyncCopyFromNDArray(bad, good, -1), words);
  FAILS(MXNDArraySyncCopyFromNDArray(good, bad, -1), words);
  FAILS(MXNDArrayWaitToRead(bad), words);
  FAILS(MXNDArrayWaitToWrite(bad), words);
  FAILS(MXNDArrayToDLPack(bad, &out), words);
  FAILS(MXNDArrayToDLPackVersioned(bad, &out), words);
  if (bad != NULL) FAILS(MXNDArrayFree(bad), words);
  CHECK(out == NULL && MXGetLastErrorKind() == MXErrorKind_Handle);
  OK(MXNDArrayFree(good));
}

TEST(a_null_handle_is_refused) { check_refused_everywhere(NULL, "NULL"); }

TEST(a_freed_handle_is_refused) {
  NDArrayHandle array = counting(DIMS(1));
  OK(MXNDArrayFree(array));
  check_refused_everywhere(array, "freed");
}

TEST(a_freed_handle_is_refused_while_its_export_lives) {
  NDArrayHandle array = counting(DIMS(1));
  DLManagedTensor *out = export(array);
  OK(MXNDArrayFree(array));
  check_refused_everywhere(array, "freed");
  out->deleter(out);
}

TEST(a_forged_handle_is_refused) {
  NDArrayHandle real = counting(DIMS(1));
  void *forged[] = {(void *)1, (void *)0xDEADBEEF, (void *)UINTPTR_MAX, &real, data_of(real)};
  for (int i = 0; i < COUNT(forged); i++) check_refused_everywhere(forged[i], "handle");
  for (int bit = 0, dtype; bit < 64; bit++) {
    FAILS(MXNDArrayGetDType((void *)((uintptr_t)real ^ (uintptr_t)1 << bit), &dtype), "handle");
  }
  OK(MXNDArrayFree(real));
}

TEST(a_stale_handle_stays_stale_through_100000_reuses) {
  NDArrayHandle stale, fresh;
  OK(MXNDArrayCreateNone(&stale));
  OK(MXNDArrayFree(stale));
  for (int i = 0; i < 100000; i++) {
    OK(MXNDArrayCreateNone(&fresh));
    CHECK(fresh != stale);
    if (i % 1024 == 0) FAILS(MXNDArrayFree(stale), "freed");
    OK(MXNDArrayFree(fresh));
  }
  check_refused_everywhere(stale, "freed");
}

TEST(a_null_pointer_is_refused) {
  NDArrayHandle array = counting(DIMS(2)), out;
  const int *shape;
  const int64_t *shape64;
  int number = 77;
  FAILS(MXNDArrayCreate(NULL, 1, CPU, 0, 0, FLOAT32, &out), "shape");
  FAILS(MXNDArrayCreate64(NULL, 1, CPU, 0, 0, FLOAT32, &out), "shape");
  FAILS(MXNDArrayCreate((uint32_t[]){2}, 1, CPU, 0, 0, FLOAT32, NULL), "out");
  FAILS(MXNDArrayCreateNone(NULL), "out");
  FAILS(MXNDArrayGetShape(array, NULL, &shape), "out_dim");
  FAILS(MXNDArrayGetShape(array, &number, NULL), "out_pdata");
  FAILS(MXNDArrayGetShape64(array, NULL, &shape64), "out_dim");
  FAILS(MXNDArrayGetShape64(array, &number, NULL), "out_pdata");
  FAILS(MXNDArrayGetContext(array, &number, NULL), "out_dev_id");
  FAILS(MXNDArrayGetDType(array, NULL), "NULL");
  FAILS(MXNDArrayGetStorageType(array, NULL), "NULL");
  FAILS(MXNDArrayGetData(array, NULL), "NULL");
  FAILS(MXNDArraySlice(array, 0, 1, NULL), "NULL");
  FAILS(MXNDArrayAt(array, 0, NULL), "NULL");
  FAILS(MXNDArrayReshape(array, 1, NULL, &out), "dims");
  FAILS(MXNDArrayReshape64(array, 1, (dim_t[]){2}, false, NULL), "NULL");
  FAILS(MXNDArrayDetach(array, NULL), "NULL");
  FAILS(MXShallowCopyNDArray(array, NULL), "NULL");
  FAILS(MXNDArraySyncCopyFromCPU(array, NULL, 2), "data");
  FAILS(MXNDArraySyncCopyToCPU(array, NULL, 2), "data");
  FAILS(MXNDArrayToDLPack(array, NULL), "NULL");
  FAILS(MXNDArrayToDLPackVersioned(array, NULL), "NULL");
  FAILS(MXNDArrayFromDLPack(NULL, false, &out), "NULL");
  FAILS(MXNDArrayFromDLPackVersioned(NULL, true, &out), "NULL");
  FAILS(MXGetVersion(NULL), "NULL");
  FAILS(MXIsNumpyShape(NULL), "NULL");
  FAILS(MXLibInfoFeatures(NULL, NULL), "NULL");
  CHECK_EQ(number, 77);
  OK(MXNDArrayFree(array));
}

TEST(an_impossible_array_is_not_created) {
  NDArrayHandle out = NULL;
  int64_t many[65] = {0}, huge = INT64_C(1) << 58;
  FAILS(MXNDArrayCreate64(many, 65, CPU, 0, 0, FLOAT32, &out), "64");
  FAILS(MXNDArrayCreate64(many, -2, CPU, 0, 0, FLOAT32, &out), "-2");
  FAILS(MXNDArrayCreate((uint32_t[]){1}, UINT32_MAX, CPU, 0, 0, FLOAT32, &out), "64");
  FAILS(MXNDArrayCreate64((int64_t[]){2, -3}, 2, CPU, 0, 0, FLOAT32, &out), "-3");
  FAILS(MXNDArrayCreate64((int64_t[]){huge, huge}, 2, CPU, 0, 0, FLOAT32, &out), "overflow");
  FAILS(MXNDArrayCreate64((int64_t[]){huge, 16}, 2, CPU, 0, 0, MXDType_Float64, &out), "overflow");
  FAILS(MXNDArrayCreate64(&huge, 1, CPU, 0, 0, MXDType_Uint8, &out), "288230376151711744 bytes");
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Memory);
  FAILS(MXNDArrayCreate64((int64_t[]){1}, 1, CPU, 0, 0, 40, &out), "40");
  FAILS(MXNDArrayCreate64((int64_t[]){1}, 1, CPU, 0, 0, -1, &out), "-1");
  FAILS(MXNDArrayCreate64((int64_t[]){1}, 1, 99, 0, 0, FLOAT32, &out), "99");
  CHECK(out == NULL);
}

TEST(a_copy_of_the_wrong_size_changes_nothing) {
  NDArrayHandle array = counting(DIMS(3)), other = counting(DIMS(4));
  float values[4] = {9, 9, 9, 9};
  FAILS(MXNDArraySyncCopyFromCPU(array, values, 4), "3");
  FAILS(MXNDArraySyncCopyFromCPU(array, values, 2), "3");
  FAILS(MXNDArraySyncCopyToCPU(array, values, SIZE_MAX), "3");
  FAILS(MXNDArraySyncCopyFromNDArray(array, other, -1), "shape");
  FAILS(MXNDArraySyncCopyFromNDArray(array, array, 0), "dense");
  CHECK(holds(array, DIMS(0, 1, 2)) && values[0] == 9);
  OK(MXNDArrayFree(other));
  OK(MXNDArrayFree(array));
}

TEST(an_extent_that_does_not_fit_an_int_names_the_64_bit_call) {
  Producer producer;
  produce_strided(&producer, DIMS(INT64_C(1) << 31), DIMS(0), 0);
  NDArrayHandle array = import(&producer);
  int ndim;
  const int *shape;
  FAILS(MXNDArrayGetShape(array, &ndim, &shape), "MXNDArrayGetShape64");
  CHECK(has_shape(array, DIMS(INT64_C(1) << 31)));
  OK(MXNDArrayFree(array));
}

TEST(a_none_array_has_nothing_to_view_or_export) {
  NDArrayHandle none, out;
  OK(MXNDArrayCreateNone(&none));
  FAILS(MXNDArraySlice(none, 0, 1, &out), "none");
  FAILS(MXNDArrayReshape(none, 1, (int[]){1}, &out), "none");
  FAILS(MXNDArrayToDLPack(none, &out), "none");
  FAILS(MXNDArraySyncCopyFromCPU(none, (float[]){1}, 1), "none");
  OK(MXNDArrayFree(none));
}
