/* Tests MXGetLastErrorDetail. The detail GraphCapture needs a driver, so cuda/capture.cpp tests it. */
#include <pthread.h>

#include "arrays.h"
#include "operator.h"
#include "scratch.h"

#define FAILS_WITH(call, kind, detail)                        \
  do {                                                        \
    FAILS(call, "");                                          \
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_##kind);       \
    CHECK_EQ(MXGetLastErrorDetail(), MXErrorDetail_##detail); \
  } while (0)

/* An operator on this many elements is queued, and does not run inside its call. */
enum { QUEUED = 1 << 17 };

TEST(a_missing_file_or_directory_is_file_not_found) {
  RecordIOHandle file;
  NDArrayHandle *arrays;
  const char **names;
  uint32_t count;
  FAILS_WITH(MXNDArrayLoad("missing", &count, &arrays, &count, &names), System, FileNotFound);
  FAILS_WITH(MXNDArrayLoad(".", &count, &arrays, &count, &names), System, None);
  FAILS_WITH(MXRecordIOReaderCreate("missing", &file), System, FileNotFound);
  FAILS_WITH(MXRecordIOWriterCreate("missing/a.rec", &file), System, FileNotFound);
  FAILS_WITH(MXNDArraySave("missing/a.npz", 0, NULL, NULL), System, FileNotFound);
}

TEST(only_a_reshape_to_fewer_elements_is_reshape_shrinks) {
  NDArrayHandle array = counting(DIMS(2, 3)), out = NULL;
  FAILS_WITH(MXNDArrayReshape64(array, 1, (dim_t[]){5}, false, &out), Value, ReshapeShrinks);
  FAILS_WITH(MXNDArrayReshape64(array, 1, (dim_t[]){7}, false, &out), Value, None);
  FAILS_WITH(MXNDArrayReshape(array, 1, (int[]){5}, &out), Value, ReshapeShrinks);
  FAILS_WITH(MXNDArrayReshape(array, 2, (int[]){4, -1}, &out), Value, None);
  FAILS_WITH(run_operator("Reshape", 1, &array, &out, "shape", "(5,)"), Value, ReshapeShrinks);
  FREE(array);
}

TEST(only_a_bad_index_of_gather_nd_is_gather_index) {
  NDArrayHandle inputs[] = {counting(DIMS(2)), counting(DIMS(1, 3))}, out = NULL;
  FAILS_WITH(run_operator("gather_nd", 2, inputs, &out, NULL, NULL), Index, GatherIndex);
  FAILS_WITH(run_operator("take", 2, inputs, &out, "mode", "raise"), Index, None);
  FREE(inputs[0], inputs[1]);
}

/* Queues a gather_nd whose indices are out of bounds, and returns its result. */
static NDArrayHandle queue_bad_gather(void) {
  NDArrayHandle table = counting(DIMS(2)), indices_copy = NULL, table_copy = NULL, out = NULL;
  /* `counting` exposes its memory, so work on its arrays is never queued. Their copies are not exposed. */
  NDArrayHandle indices = counting(DIMS(1, QUEUED));
  OK(run_operator("_copy", 1, &table, &table_copy, NULL, NULL));
  OK(run_operator("_copy", 1, &indices, &indices_copy, NULL, NULL));
  OK(run_operator("gather_nd", 2, (NDArrayHandle[]){table_copy, indices_copy}, &out, NULL, NULL));
  FREE(table, indices, table_copy, indices_copy);
  return out;
}

TEST(a_detail_of_queued_work_reaches_each_wait_that_reports_the_failure) {
  NDArrayHandle first = queue_bad_gather(), second = queue_bad_gather(), derived = NULL;
  OK(run_operator("negative", 1, &first, &derived, NULL, NULL));
  FAILS_WITH(MXNDArrayWaitAll(), Index, GatherIndex);
  FAILS_WITH(MXNDArrayFree((NDArrayHandle)1), Handle, None);
  FAILS_WITH(MXNDArrayWaitToRead(first), Index, GatherIndex);
  FAILS_WITH(MXNDArrayWaitToRead(derived), Index, GatherIndex);
  FREE(first, second, derived);
}

static void *fail_without_detail(void *unused) {
  CHECK_EQ(MXGetLastErrorDetail(), MXErrorDetail_None);
  FAILS_WITH(MXNDArrayCreateNone(NULL), Value, None);
  return unused;
}

TEST(only_the_threads_next_failure_replaces_the_detail) {
  RecordIOHandle file;
  pthread_t thread;
  FAILS_WITH(MXRecordIOReaderCreate("missing", &file), System, FileNotFound);
  OK(MXNDArrayWaitAll());
  CHECK(pthread_create(&thread, NULL, fail_without_detail, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK_EQ(MXGetLastErrorDetail(), MXErrorDetail_FileNotFound);
  FAILS_WITH(MXNDArrayCreateNone(NULL), Value, None);
}
