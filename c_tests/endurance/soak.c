/* Several threads mix exchange, engine, KVStore and files. SOAK_ROUNDS makes it longer. */
#include <malloc.h>
#include <pthread.h>

#include "kvstore/store.h"
#include "process.h"
#include "scratch.h"

enum { THREADS = 4, TRIPS = 40, WIDTH = 8, DENSE_KEY = 0, SPARSE_KEY = 1 };

static const MXContext cpu = {CPU, 0};
static KVStoreHandle store;
static NDArrayHandle tally;
/* An export that each thread swaps for its own, so that another one releases it. */
static _Atomic(void *) passed_on;
static atomic_long lent, released;

typedef struct {
  DLManagedTensor managed;
  int64_t extent;
  float data[WIDTH];
} Ones;

static void release_ones(DLManagedTensor *managed) {
  free(managed);
  released++;
}

static NDArrayHandle import_ones(void) {
  Ones *ones = malloc(sizeof *ones);
  *ones = (Ones){{{ones->data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &ones->extent, NULL, 0}, NULL, release_ones},
                 WIDTH,
                 {1, 1, 1, 1, 1, 1, 1, 1}};
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(ones, false, &array));
  lent++;
  return array;
}

static void count_once(void *run_ctx, void *on_start, void *on_complete, void *param) {
  (void)run_ctx, (void)on_start, (void)param;
  ++*(float *)data_of(tally);
  OK(MXEngineComplete(on_complete));
}

static void save_and_load(const char *path, NDArrayHandle array, int format) {
  const char *name = "weight", **names;
  uint32_t count, named;
  NDArrayHandle *loaded;
  OK(MXNDArraySaveAs(path, format, 1, &array, &name));
  OK(MXNDArrayLoad(path, &count, &loaded, &named, &names));
  CHECK(count == 1 && holds(loaded[0], DIMS(1, 1, 1, 1, 1, 1, 1, 1)));
  OK(MXNDArrayFree(loaded[0]));
}

static void write_and_read_a_record(const char *path) {
  RecordIOHandle file;
  const char *record;
  size_t size;
  OK(MXRecordIOWriterCreate(path, &file));
  OK(MXRecordIOWriterWriteRecord(file, "record", 6));
  OK(MXRecordIOWriterFree(file));
  OK(MXRecordIOReaderCreate(path, &file));
  OK(MXRecordIOReaderReadRecord(file, &record, &size));
  CHECK(strcmp(record, "record") == 0);
  OK(MXRecordIOReaderFree(file));
}

static void update_and_pull_rows(int64_t row) {
  NDArrayHandle gradient = row_sparse(DIMS(THREADS, 1), DIMS(row), DIMS(1)), ids = integers(DIMS(row, row));
  OK(push(store, SPARSE_KEY, gradient));
  OK(pull_rows(store, SPARSE_KEY, gradient, ids));
  CHECK(has_aux(gradient, 0, DIMS(row)));
  OK(MXNDArrayFree(gradient));
  OK(MXNDArrayFree(ids));
}

static void *work(void *number) {
  const int formats[] = {MXFileFormat_Params, MXFileFormat_Npz, MXFileFormat_Safetensors};
  char path[32];
  snprintf(path, sizeof path, "file-%d", (int)(intptr_t)number);
  for (int trip = 0; trip < TRIPS; trip++) {
    NDArrayHandle ones = import_ones(), sum = NULL;
    void *exported;
    OK(MXNDArrayToDLPack(ones, &exported));
    OK(MXNDArrayCallDLPackDeleter(atomic_exchange(&passed_on, exported)));
    OK(MXEnginePushAsyncND(count_once, NULL, NULL, &cpu, &ones, 1, &tally, 1, NULL, trip, "count", false));
    OK(run_operator("broadcast_add", 2, (NDArrayHandle[]){ones, tally}, &sum, NULL, NULL));
    OK(push(store, DENSE_KEY, ones));
    OK(pull(store, DENSE_KEY, sum));
    FAILS(pull(store, 7, sum), "key");
    update_and_pull_rows((intptr_t)number);
    if (trip % 10 == 0) save_and_load(path, ones, formats[trip / 10 % COUNT(formats)]);
    if (trip % 10 == 5) write_and_read_a_record(path);
    OK(MXNDArrayFree(ones));
    OK(MXNDArrayFree(sum));
  }
  unlink(path);
  return NULL;
}

/* New threads each time, so that whatever the library keeps for a thread must also be given back. */
static void one_round(void) {
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  OK(MXNDArrayWaitAll());
}

/* Pooled memory and free chunks of the heap come and go with timing, so they are given back first. */
static int64_t resident_bytes(void) {
  OK(MXStorageEmptyCache(CPU, 0));
  malloc_trim(0);
  return status_of("RssAnon");
}

TEST(a_mixed_load_loses_no_update_and_leaves_memory_flat) {
  const int warm_up = 10, rounds = warm_up + (getenv("SOAK_ROUNDS") ? atoi(getenv("SOAK_ROUNDS")) : 50);
  store = new_store("local");
  tally = vector(DIMS(0));
  init(store, DENSE_KEY, vector(DIMS(0, 0, 0, 0, 0, 0, 0, 0)));
  init(store, SPARSE_KEY, row_sparse(DIMS(THREADS, 1), DIMS(0, 1, 2, 3), DIMS(0, 0, 0, 0)));
  OK(MXKVStoreSetOptimizer(store, "sgd", 1, (const char *[]){"learning_rate"}, (const char *[]){"1"}));

  for (int round = 0; round < warm_up; round++) one_round();
  const int64_t before = resident_bytes(), files = entries_in("/proc/self/fd");
  for (int round = warm_up; round < rounds; round++) one_round();
  const int64_t growth = resident_bytes() - before;
  printf("%ld trips; memory grew by %ld KiB\n", (long)lent, (long)growth / 1024);
  /* The default run makes 8,000 trips, so one slot lost on each would exceed this. */
  CHECK(growth < 400 * 1024);
  CHECK_EQ(entries_in("/proc/self/fd"), files);

  const int64_t each = rounds * TRIPS, all = each * THREADS;
  CHECK(holds(tally, DIMS(all)));
  CHECK(stores(store, DENSE_KEY, DIMS(WIDTH), DIMS(-all, -all, -all, -all, -all, -all, -all, -all)));
  CHECK(stores(store, SPARSE_KEY, DIMS(THREADS, 1), DIMS(-each, -each, -each, -each)));
  OK(MXNDArrayCallDLPackDeleter(passed_on));
  OK(MXNDArrayFree(tally));
  OK(MXKVStoreFree(store));
  OK(MXNotifyShutdown());
  CHECK_EQ(released, lent);
}
