/* The library's own state: versions, features, errors, modes and leak counts. */
#include <pthread.h>

#include "arrays.h"

static void on_another_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  pthread_join(thread, NULL);
}

TEST(the_version_and_features_are_reported) {
  const char *version;
  unsigned major, minor, patch;
  OK(MXBridgeGetVersion(&version));
  CHECK(sscanf(version, "%u.%u.%u", &major, &minor, &patch) == 3);

  const struct LibFeature *features;
  size_t count;
  int large_tensors = 0;
  OK(MXLibInfoFeatures(&features, &count));
  for (size_t i = 0; i < count; i++) {
    large_tensors += strcmp(features[i].name, "INT64_TENSOR_SIZE") == 0 && features[i].enabled;
  }
  CHECK_EQ(large_tensors, 1);
}

static void *fail_differently(void *unused) {
  CHECK(MXGetLastError()[0] == '\0' && MXGetLastErrorKind() == MXErrorKind_None);
  FAILS(MXNDArrayWaitToRead(NULL), "MXNDArrayWaitToRead: ");
  return unused;
}

TEST(the_last_error_names_its_call_and_belongs_to_its_thread) {
  NDArrayHandle array = counting(DIMS(2)), row;
  FAILS(MXNDArrayAt(array, 2, &row), "MXNDArrayAt: ");
  on_another_thread(fail_differently, NULL);
  OK(MXNDArrayFree(array));
  CHECK(strstr(MXGetLastError(), "MXNDArrayAt: ") && MXGetLastErrorKind() == MXErrorKind_Index);
}

static void *read_shape_mode(void *mode) {
  OK(MXIsNumpyShape(mode));
  return NULL;
}

TEST(shape_mode_1_is_for_one_thread_and_2_for_all) {
  int previous, elsewhere;
  for (int mode = 2; mode >= 0; mode--) {
    OK(MXSetIsNumpyShape(mode, &previous));
    on_another_thread(read_shape_mode, &elsewhere);
    CHECK_EQ(elsewhere, mode == 2 ? 2 : 0);
    OK(MXSetIsNumpyShape(0, &previous));
  }
  FAILS(MXSetIsNumpyShape(3, &previous), "3");
}

static int live(uint64_t handles, uint64_t bytes) {
  uint64_t live_handles, live_bytes;
  OK(MXGetLiveHandleCount(&live_handles));
  OK(MXGetLiveByteCount(&live_bytes));
  return live_handles == handles && live_bytes == bytes;
}

TEST(live_counts_follow_handles_exports_and_our_own_memory) {
  Producer producer;
  produce(&producer, DIMS(4));
  NDArrayHandle owned = counting(DIMS(1024)), borrowed = import(&producer);
  CHECK(live(2, 4096));
  DLManagedTensorVersioned *out = export_versioned(owned);
  CHECK(live(3, 4096));
  OK(MXNDArrayFree(owned));
  OK(MXNDArrayFree(borrowed));
  CHECK(live(1, 4096));
  OK(MXNDArrayCallDLPackVersionedDeleter(out));
  CHECK(live(0, 0));
}

TEST(a_thread_count_must_be_positive) {
  OK(MXSetNumOMPThreads(1));
  FAILS(MXSetNumOMPThreads(-4), "-4");
}
