/* Two devices push ones to a row-sparse table, and several pull back only the rows that they ask for. */
#include "store.h"

enum { GPU = MXDeviceType_Gpu, MOST_IDS = 5000, MOST_OUTPUTS = 4 };
enum { OWN_IDS, SHARED_IDS, SLICED_IDS };

static const char *keys[] = {"table", "table", "table", "table"};

static MXContext gpu(int number) {
  int count;
  OK(MXGetGPUCount(&count));
  if (count == 0) exit(77);
  return (MXContext){GPU, number % count};
}

static MXContext cpu(int number) { return (MXContext){CPU, number}; }

static NDArrayHandle dense_on(MXContext place, Dims shape, const float *items) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64(shape.at, shape.ndim, place.dev_type, place.dev_id, 0, FLOAT32, &array));
  OK(MXNDArraySyncCopyFromCPU(array, items, size_of(shape)));
  return array;
}

/* Checks that the rows which the ids name hold 2, and all others 0. */
static void check_rows(NDArrayHandle out, Dims shape, const float *ids, int count) {
  NDArrayHandle dense;
  OK(MXNDArrayCreate64(shape.at, 2, CPU, 0, 0, FLOAT32, &dense));
  OK(invoke("_copyto", out, dense) | MXNDArrayWaitToRead(dense));
  float *expected = calloc(size_of(shape), sizeof(float));
  for (int i = 0; i < count; i++) {
    for (int column = 0; column < shape.at[1]; column++) expected[(int)ids[i] * shape.at[1] + column] = 2;
  }
  CHECK(memcmp(data_of(dense), expected, size_of(shape) * sizeof(float)) == 0);
  free(expected);
  FREE(dense);
}

static void check_pull(KVStoreHandle store, Dims shape, const MXContext *places, int outputs, int sharing) {
  static float numbers[MOST_OUTPUTS * MOST_IDS];
  int count = shape.at[0] < MOST_IDS ? shape.at[0] : MOST_IDS;
  for (int i = 0; i < outputs * count; i++) numbers[i] = i % 7 == 6 ? numbers[i - 3] : rand() % shape.at[0];
  NDArrayHandle all = dense_on(places[0], DIMS(outputs, count), numbers), outs[MOST_OUTPUTS], ids[MOST_OUTPUTS];
  for (int i = 0; i < outputs; i++) {
    outs[i] = sparse_zeros_on(ROW_SPARSE, shape, places[i].dev_type, places[i].dev_id);
    if (sharing == OWN_IDS) ids[i] = dense_on(places[i], DIMS(count), numbers + i * count);
    if (sharing == SHARED_IDS) ids[i] = all;
    if (sharing == SLICED_IDS) OK(MXNDArraySlice64(all, i, i + 1, &ids[i]));
  }
  OK(MXKVStorePullRowSparseEx(store, outputs, keys, outs, ids, 0));
  for (int i = 0; i < outputs; i++) {
    int is_shared = sharing == SHARED_IDS;
    check_rows(outs[i], shape, numbers + (is_shared ? 0 : i * count), is_shared ? outputs * count : count);
    FREE(outs[i], is_shared ? NULL : ids[i]);
  }
  FREE(all);
}

static void check_store(const char *type, MXContext (*pusher)(int), Dims shape) {
  KVStoreHandle store = new_store(type);
  NDArrayHandle initial = sparse_zeros(ROW_SPARSE, shape), values[2];
  for (int i = 0; i < 2; i++) {
    values[i] = sparse_zeros_on(ROW_SPARSE, shape, pusher(i).dev_type, pusher(i).dev_id);
    OK(invoke("ones_like", values[i], values[i]));
  }
  OK(MXKVStoreInitEx(store, 1, keys, &initial) | MXKVStorePushEx(store, 2, keys, values, 0));
  FREE(initial, values[0], values[1]);
  MXContext gpus[] = {gpu(0), gpu(0), gpu(1), gpu(1)}, cpus[] = {cpu(0), cpu(1), cpu(2), cpu(3)};
  for (int sharing = OWN_IDS; sharing <= SLICED_IDS; sharing++) {
    check_pull(store, shape, gpus, 1, sharing);
    check_pull(store, shape, cpus, 1, sharing);
    check_pull(store, shape, gpus, 4, sharing);
    check_pull(store, shape, cpus, 4, sharing);
  }
  OK(MXKVStoreFree(store));
}

static void check_every_store(Dims shape) {
  const char *types[] = {"local", "device"};
  for (int i = 0; i < COUNT(types); i++) {
    check_store(check_row = types[i], cpu, shape);
    check_store(types[i], gpu, shape);
  }
}

TEST(only_the_requested_rows_are_pulled) { check_every_store(DIMS(40, 4)); }

TEST(only_the_requested_rows_of_a_large_table_are_pulled) { check_every_store(DIMS(800000, 1)); }
