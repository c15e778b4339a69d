/* A program's own plain memory under a sanitizer. A test whose name starts with `wrong_` has a fault to be reported. */
#include <sys/wait.h>

#include "engine/pushing.h"

static float value;

/* Relaxed, so that it orders events in time without ordering them for the detector. */
static atomic_int events;
static void note_event(void) { atomic_fetch_add_explicit(&events, 1, memory_order_relaxed); }
#define AFTER_EVENTS(count) EVENTUALLY(atomic_load_explicit(&events, memory_order_relaxed) >= (count))

static void change(void *run_context, void *place) {
  add_one(run_context, place);
  note_event();
}

static void look(void *run_context, void *place) {
  (void)run_context;
  CHECK(*(float *)place >= 0);
  note_event();
}

static pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, argument) == 0);
  return thread;
}

TEST(each_kind_of_wait_follows_a_function) {
  NDArrayHandle array = filled(4, "0");
  float copy[4];
  int done;
  for (int kind = 0; kind < 5; kind++) {
    value++;
    push_write(change, &value, array);
    AFTER_EVENTS(kind + 1);
    linger();
    OK(kind == 0   ? MXNDArrayWaitToRead(array)
       : kind == 1 ? MXNDArrayWaitToWrite(array)
       : kind == 2 ? MXNDArrayWaitAll()
       : kind == 3 ? MXNDArrayWaitToReadFor(array, 60000, &done)
                   : MXNDArraySyncCopyToCPU(array, copy, 4));
  }
  CHECK_EQ(value, 10);
  FREE(array);
}

TEST(readers_and_writers_follow_each_other) {
  NDArrayHandle array = filled(4, "0");
  for (int i = 0; i < 300; i++) (i % 4 ? push_read(look, &value, array) : push_write(change, &value, array));
  OK(MXNDArrayWaitToWrite(array));
  value = 0;
  FREE(array);
}

TEST(the_order_passes_through_large_operators) {
  NDArrayHandle array = filled(1 << 20, "1");
  push_write(change, &value, array);
  NDArrayHandle sum = plus_one(array), again = plus_one(sum);
  AFTER_EVENTS(1);
  OK(MXNDArrayWaitToRead(again));
  value = ((float *)data_of(again))[(1 << 20) - 1]++;
  FREE(array, sum, again);
}

typedef struct {
  MXEngineCallback on_complete;
  pthread_t thread;
  float by_function, by_thread;
} Transfer;

static void *complete_transfer(void *param) {
  Transfer *transfer = param;
  value = transfer->by_thread = 1;
  pthread_detach(pthread_self());
  OK(MXEngineComplete(&transfer->on_complete));
  return NULL;
}

static void start_transfer(void *run_context, void *on_start, void *on_complete, void *param) {
  (void)run_context, (void)on_start;
  Transfer *transfer = param;
  transfer->on_complete = *(MXEngineCallback *)on_complete;
  start(complete_transfer, transfer);
  if (events % 2) linger();
  transfer->by_function = 1;
}

static void free_transfer(void *transfer) {
  free(transfer);
  note_event();
}

TEST(a_completion_and_a_deleter_follow_both_threads) {
  NDArrayHandle array = filled(4, "0");
  for (int i = 0; i < 6; i++) {
    bool waits = i >= 4;
    OK(MXEnginePushAsyncND(start_transfer, calloc(1, sizeof(Transfer)), free_transfer, &cpu, NULL, 0, &array, !waits,
                           NULL, 0, NULL, waits));
    OK(MXNDArrayWaitToRead(array));
    value++;
    AFTER_EVENTS(i + 1);
  }
  FREE(array);
}

static int deleted;

static void free_tensor(DLManagedTensor *tensor) {
  free(tensor->dl_tensor.data);
  deleted++;
  note_event();
}

/* An array of `length` elements over a heap block that has two. */
static NDArrayHandle imported(int64_t length) {
  DLManagedTensor tensor = {{calloc(2, 4), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0}, NULL, free_tensor};
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(&tensor, true, &array));
  return array;
}

static void *use_and_free(void *view) {
  ++*(float *)data_of(view);
  FREE(view);
  note_event();
  return NULL;
}

TEST(a_tensors_deleter_follows_every_thread_that_used_it) {
  NDArrayHandle array = imported(2), view;
  OK(MXNDArraySlice64(array, 1, 2, &view));
  pthread_t thread = start(use_and_free, view);
  AFTER_EVENTS(1);
  FREE(array);
  pthread_join(thread, NULL);
}

static void *use_and_delete(void *tensor) {
  ++*(float *)((DLManagedTensor *)tensor)->dl_tensor.data;
  ((DLManagedTensor *)tensor)->deleter(tensor);
  note_event();
  return NULL;
}

TEST(a_deferred_deleter_follows_a_consumer_and_a_function_and_precedes_a_wait_for_all) {
  NDArrayHandle array = imported(2), other = filled(1, "0");
  pthread_t thread = start(use_and_delete, export(array));
  AFTER_EVENTS(1);
  Gate gate;
  hold(&gate, other, WRITE);
  OK(MXEnginePushSyncND(change, (float *)data_of(array) + 1, NULL, &cpu, &other, 1, &array, 1, NULL, 0, NULL));
  FREE(array, other);
  open_gate(&gate);
  AFTER_EVENTS(3);
  OK(MXNDArrayWaitAll());
  CHECK_EQ(deleted, 1);
  pthread_join(thread, NULL);
}

TEST(what_the_library_keeps_is_no_leak) {
  ProfileHandle domain;
  OK(MXProfileCreateDomain("never freed", &domain));
  FREE(blank(4));
  int status = 0;
  if (fork() != 0) wait(&status);
  FREE(blank(4));
  exit(status != 0);
}

static void *make_and_fill(void *unused) {
  for (int i = 0; i < 20; i++) FREE(counting(DIMS(16)), counting(DIMS(i % 5 ? 100 : 1 << 20)));
  return unused;
}

TEST(memory_passes_between_threads_that_share_nothing) {
  pthread_t threads[] = {start(make_and_fill, NULL), start(make_and_fill, NULL), start(make_and_fill, NULL)};
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

static void update(int key, NDArrayHandle pushed, NDArrayHandle stored, void *count) {
  (void)key;
  ++*(float *)count;
  FREE(pushed, stored);
}

static void *push_to(void *store) {
  NDArrayHandle gradient = filled(4, "1");
  for (int i = 0, key = 0; i < 50; i++) OK(MXKVStorePush(store, 1, &key, &gradient, 0));
  FREE(gradient);
  return NULL;
}

TEST(calls_of_an_updater_follow_each_other) {
  KVStoreHandle store;
  NDArrayHandle weight = filled(4, "0");
  OK(MXKVStoreCreate("local", &store));
  OK(MXKVStoreInit(store, 1, (int[]){0}, &weight));
  OK(MXKVStoreSetUpdater(store, update, &value));
  pthread_t thread = start(push_to, store);
  push_to(store);
  pthread_join(thread, NULL);
  CHECK_EQ(value, 100);
  OK(MXKVStoreFree(store));
  FREE(weight);
}

TEST(wrong_race_with_no_wait) {
  push_write(change, &value, filled(4, "0"));
  AFTER_EVENTS(1);
  value++;
}

TEST(wrong_race_after_a_wait_on_another_array) {
  NDArrayHandle other = filled(4, "0");
  push_write(change, &value, filled(4, "0"));
  AFTER_EVENTS(1);
  linger();
  FREE(plus_one(other), imported(2));
  OK(MXNDArrayWaitToWrite(other));
  value++;
}

TEST(wrong_race_after_a_wait_to_read) {
  NDArrayHandle array = filled(4, "0");
  push_read(look, &value, array);
  AFTER_EVENTS(1);
  linger();
  OK(MXNDArrayWaitToRead(array));
  value++;
}

TEST(wrong_race_with_an_operator) {
  NDArrayHandle array = filled(4, "0");
  Gate gate;
  hold(&gate, array, WRITE);
  float *data = data_of(array);
  plus_one(array);
  open_gate(&gate);
  usleep(300000);
  data[3] = 1;
}

static void use_after_free(int64_t length) {
  NDArrayHandle array = blank(length);
  volatile float *data = data_of(array);
  FREE(array);
  blank(length);
  data[1] = 1;
}

TEST(wrong_use_after_free_of_a_small_array) { use_after_free(4); }

TEST(wrong_use_after_free_of_a_large_array) { use_after_free(1 << 22); }

TEST(wrong_use_past_the_end) { ((volatile float *)data_of(blank(3)))[3] = 1; }

TEST(wrong_use_past_the_end_by_an_operator) { plus_one(imported(1000)); }
