/* What pushes and pulls do to values, and the calls that are refused. */
#include "engine/pushing.h"
#include "store.h"

static NDArrayHandle array_of(int dtype, int count, const void *items) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64((int64_t[]){count}, 1, CPU, 0, 0, dtype, &array));
  OK(MXNDArraySyncCopyFromCPU(array, items, count));
  return array;
}

TEST(a_store_is_one_worker_alone) {
  KVStoreHandle store = new_store("Device"), other;
  const char *type;
  int rank, size, roles[3];
  OK(MXKVStoreGetType(store, &type));
  OK(MXKVStoreGetRank(store, &rank) | MXKVStoreGetGroupSize(store, &size) | MXKVStoreBarrier(store));
  OK(MXKVStoreIsWorkerNode(&roles[0]) | MXKVStoreIsServerNode(&roles[1]) | MXKVStoreIsSchedulerNode(&roles[2]));
  CHECK(strcmp(type, "device") == 0 && rank == 0 && size == 1 && roles[0] == 1 && !roles[1] && !roles[2]);
  FAILS(MXKVStoreCreate("nccl", &other), "type is \"nccl\"");
  OK(MXKVStoreFree(store) | MXKVStoreFree(NULL));
  FAILS(MXKVStoreBarrier(store), "already freed");
}

TEST(values_are_summed_in_argument_order_and_replace_what_was_stored) {
  KVStoreHandle store = new_store("local");
  init(store, 3, vector(DIMS(100)));
  init(store, -1, vector(DIMS(100)));
  /* In float32 2^30 swallows a 1, so only the last 1 counts. */
  NDArrayHandle one = vector(DIMS(1)), up = vector(DIMS(1 << 30)), down = vector(DIMS(-(1 << 30)));
  OK(MXKVStorePush(store, 5, (int[]){3, 3, -1, 3, 3}, (NDArrayHandle[]){one, up, up, down, one}, 0));
  CHECK(stores(store, 3, DIMS(1), DIMS(1)) && stores(store, -1, DIMS(1), DIMS(1 << 30)));
  FREE(one, up, down);
  OK(MXKVStoreFree(store));
}

TEST(a_later_push_may_have_more_values_and_sparse_rows_are_united) {
  KVStoreHandle store = new_store("local");
  init(store, 0, sparse_zeros(ROW_SPARSE, DIMS(5, 1)));
  NDArrayHandle a = row_sparse(DIMS(5, 1), DIMS(0, 3), DIMS(1, 2)), out = sparse_zeros(ROW_SPARSE, DIMS(5, 1));
  NDArrayHandle b = row_sparse(DIMS(5, 1), DIMS(3, 4), DIMS(10, 20)), dense = counting(DIMS(5, 1));
  OK(push(store, 0, a));
  OK(MXKVStorePush(store, 4, (int[4]){0}, (NDArrayHandle[]){a, b, out, a}, 0));
  OK(MXKVStorePullWithSparse(store, 1, (int[]){0}, &out, 0, false));
  CHECK(has_rows(out, DIMS(0, 3, 4), DIMS(2, 14, 20)));
  OK(MXKVStorePush(store, 2, (int[2]){0}, (NDArrayHandle[]){a, dense}, 0));
  CHECK(stores(store, 0, DIMS(5, 1), DIMS(1, 1, 2, 5, 4)));
  FREE(a, b, out, dense);
  OK(MXKVStoreFree(store));
}

TEST(the_store_keeps_what_it_was_given_when_the_caller_changes_it) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle dense = vector(DIMS(1)), sparse = row_sparse(DIMS(1, 1), DIMS(0), DIMS(5));
  for (int is_push = 0; is_push < 2; is_push++) {
    NDArrayHandle values[] = {dense, sparse};
    OK(is_push ? MXKVStorePush(store, 2, (int[]){0, 1}, values, 0) : MXKVStoreInit(store, 2, (int[]){0, 1}, values));
    push_write(add_one, data_of(dense), dense);
    push_write(add_one, data_of(sparse), sparse);
    OK(MXNDArrayWaitAll());
    CHECK(stores(store, 0, DIMS(1), DIMS(1 + is_push)) && stores(store, 1, DIMS(1, 1), DIMS(5 + is_push)));
  }
  FREE(dense, sparse);
  OK(MXKVStoreFree(store));
}

TEST(a_pull_into_the_array_that_was_pushed_works) {
  KVStoreHandle store = new_store("device");
  NDArrayHandle dense[] = {vector(DIMS(1, 2)), vector(DIMS(10, 20))}, ids = integers(DIMS(2, 0));
  NDArrayHandle sparse = row_sparse(DIMS(3, 1), DIMS(1, 2), DIMS(5, 6));
  OK(MXKVStoreBroadcast(store, 2, (int[]){0, 1}, 1, (int[]){0}, (NDArrayHandle[]){dense[0], sparse}, dense, 0));
  OK(MXKVStorePushPull(store, 2, (int[2]){0}, 2, (int[2]){0}, dense, dense, 0));
  CHECK(holds(dense[0], DIMS(11, 22)) && holds(dense[1], DIMS(11, 22)));
  OK(push(store, 1, sparse) | pull_rows(store, 1, sparse, ids));
  CHECK(has_rows(sparse, DIMS(0, 2), DIMS(0, 6)));
  FREE(dense[0], dense[1], sparse, ids);
  OK(MXKVStoreFree(store));
}

TEST(dense_calls_are_queued_behind_their_arrays_and_outlive_the_store) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = vector(DIMS(1)), out = vector(DIMS(0));
  Gate gate;
  hold(&gate, value, WRITE);
  OK(MXKVStoreInit(store, 1, (int[]){0}, &value));
  OK(MXKVStorePush(store, 2, (int[2]){0}, (NDArrayHandle[]){value, value}, 0) | pull(store, 0, out));
  OK(MXKVStoreFree(store));
  *(float *)data_of(value) = 4;
  WAITS_FOR(&gate, MXNDArrayWaitToRead(out));
  CHECK(holds(out, DIMS(8)));
  FREE(value, out);
}

TEST(a_failed_value_is_reported_through_the_pull_and_is_not_stored) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = vector(DIMS(1)), out = vector(DIMS(0));
  Gate gate;
  init(store, 0, vector(DIMS(7)));
  hold(&gate, value, WRITE);
  OK(push(store, 0, value) | pull(store, 0, out));
  OK(MXEngineFail(&gate.on_complete, "no gradient"));
  FAILS(MXNDArrayWaitToRead(out), "no gradient");
  CHECK(stores(store, 0, DIMS(1), DIMS(7)));
  FREE(value, out);
  OK(MXKVStoreFree(store));
}

TEST(a_failed_value_does_not_replace_one_of_another_storage_type) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = counting(DIMS(1, 1));
  Gate gate;
  init(store, 0, row_sparse(DIMS(1, 1), DIMS(0), DIMS(7)));
  hold(&gate, value, WRITE);
  OK(MXEngineFail(&gate.on_complete, "no gradient"));
  FAILS(push(store, 0, value), "no gradient");
  CHECK(stores(store, 0, DIMS(1, 1), DIMS(7)));
  FREE(value);
  OK(MXKVStoreFree(store));
}

TEST(a_failed_initial_value_is_reported_through_the_pull_and_leaves_zeros) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = vector(DIMS(1, 2, 3, 4, 5, 6)), out = vector(DIMS(9, 9, 9, 9, 9, 9));
  Gate gate;
  hold(&gate, value, WRITE);
  /* The key is likely to get this array's memory. */
  FREE(vector(DIMS(7, 7, 7, 7, 7, 7)));
  OK(MXKVStoreInit(store, 1, (int[]){0}, &value) | pull(store, 0, out));
  OK(MXEngineFail(&gate.on_complete, "no weights"));
  FAILS(MXNDArrayWaitToRead(out), "no weights");
  CHECK(stores(store, 0, DIMS(6), DIMS(0, 0, 0, 0, 0, 0)));
  FREE(value, out);
  OK(MXKVStoreFree(store));
}

TEST(a_refused_call_changes_no_key_and_no_output) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle good = vector(DIMS(5, 5)), none, freed = vector(DIMS(0, 0));
  init(store, 0, vector(DIMS(1, 2)));
  init(store, 1, vector(DIMS(1, 2)));
  OK(MXNDArrayCreateNone(&none) | MXNDArrayFree(freed));
  struct {
    int key;
    NDArrayHandle array;
    const char *words;
  } rows[] = {
      {1, counting(DIMS(2, 1)), "1 for key 1 has shape (2, 1), but the key holds (2,)"},
      {1, integers(DIMS(1, 2)), "1 for key 1 has dtype int64, but the key holds float32"},
      {9, vector(DIMS(0, 0)), "key 9 is unknown"},
      {1, none, "[1]: the array is none"},
      {1, NULL, "[1]: the handle is NULL"},
      {1, freed, "already freed"},
  };
  for (int i = 0; i < COUNT(rows); i++) {
    check_row = rows[i].words;
    int keys[] = {0, rows[i].key};
    NDArrayHandle arrays[] = {good, rows[i].array};
    FAILS(MXKVStorePush(store, 2, keys, arrays, 0), rows[i].words);
    FAILS(MXKVStorePull(store, 2, keys, arrays, 0), rows[i].words);
    FAILS(MXKVStorePushPull(store, 1, keys, 2, keys, arrays, arrays, 0), rows[i].words);
    FAILS(MXKVStoreBroadcast(store, 1, (int[]){2}, 2, keys, arrays, arrays, 0), rows[i].words);
    FAILS(pull(store, 2, good), "key 2 is unknown");
    CHECK(stores(store, 0, DIMS(2), DIMS(1, 2)) && holds(good, DIMS(5, 5)));
    if (rows[i].array != freed) FREE(rows[i].array);
  }
  /* Naming an unknown key did not make it exist. */
  init(store, 9, good);
  FAILS(MXKVStorePush(store, 1, NULL, &good, 0), "keys is NULL");
  FAILS(MXKVStorePush(store, 1, (int[]){0}, NULL, 0), "vals is NULL");
  OK(MXKVStorePush(store, 0, NULL, NULL, 0) | MXKVStoreFree(store));
}

TEST(a_read_only_output_is_refused_before_any_is_written) {
  KVStoreHandle store = new_store("local");
  Producer producer;
  produce(&producer, DIMS(2));
  producer.versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  NDArrayHandle outs[] = {vector(DIMS(5, 5)), import_versioned(&producer)};
  init(store, 0, vector(DIMS(1, 2)));
  FAILS(MXKVStorePull(store, 2, (int[2]){0}, outs, 0), "output 1 for key 0: the array is read-only");
  CHECK(holds(outs[0], DIMS(5, 5)));
  FREE(outs[0], outs[1]);
  OK(MXKVStoreFree(store));
}

TEST(a_key_is_initialized_once_and_kinds_of_key_do_not_mix) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle values[] = {vector(DIMS(1)), vector(DIMS(2))};
  FAILS(MXKVStoreInit(store, 2, (int[]){4, 4}, values), "key 4 is already initialized");
  OK(MXKVStoreInitEx(store, 1, (const char *[]){"a"}, values));
  FAILS(MXKVStoreInitEx(store, 2, (const char *[]){"b", "a"}, values), "key \"a\" is already initialized");
  FAILS(MXKVStorePullEx(store, 1, (const char *[]){"b"}, values, 0), "key \"b\" is unknown");
  FAILS(MXKVStoreInitEx(store, 1, (const char *[]){NULL}, values), "a key is NULL");
  FAILS(MXKVStoreInit(store, 1, (int[]){0}, values), "this store's keys are strings");
  FAILS(push(store, 0, values[0]), "this store's keys are strings");
  FREE(values[0], values[1]);
  OK(MXKVStoreFree(store));
}

TEST(row_ids_are_flattened_truncated_sorted_and_made_unique_in_a_copy) {
  KVStoreHandle store = new_store("local");
  init(store, 0, row_sparse(DIMS(6, 1), DIMS(1, 4), DIMS(7, 8)));
  NDArrayHandle out = sparse_zeros(ROW_SPARSE, DIMS(6, 1)), square = floats(DIMS(2, 2), DIMS(4, 1, 4, 2));
  NDArrayHandle ids[] = {square, array_of(MXDType_Float64, 3, (double[]){4.9, 1.2, 2.5}),
                         array_of(MXDType_Uint8, 3, (uint8_t[]){2, 4, 1})};
  for (int i = 0; i < COUNT(ids); i++) {
    OK(pull_rows(store, 0, out, ids[i]));
    CHECK(has_rows(out, DIMS(1, 2, 4), DIMS(7, 0, 8)));
  }
  CHECK(holds(square, DIMS(4, 1, 4, 2)));
  FREE(out, ids[0], ids[1], ids[2]);
  OK(MXKVStoreFree(store));
}

TEST(no_row_ids_or_an_empty_store_empty_the_output) {
  KVStoreHandle store = new_store("local");
  init(store, 0, row_sparse(DIMS(6, 1), DIMS(1), DIMS(7)));
  init(store, 1, sparse_zeros(ROW_SPARSE, DIMS(6, 1)));
  for (int key = 0; key < 2; key++) {
    NDArrayHandle out = row_sparse(DIMS(6, 1), DIMS(3), DIMS(9)), ids = integers(key ? DIMS(1) : NOTHING);
    OK(pull_rows(store, key, out, ids));
    CHECK(has_rows(out, NOTHING, NOTHING));
    FREE(out, ids);
  }
  OK(MXKVStoreFree(store));
}

TEST(a_bad_row_id_changes_no_output) {
  KVStoreHandle store = new_store("local");
  Dims shape = DIMS(1 << 26, 1);
  init(store, 0, row_sparse(shape, DIMS(1, 1 << 24), DIMS(7, 8)));
  NDArrayHandle outs[] = {row_sparse(shape, DIMS(3), DIMS(9)), sparse_zeros(ROW_SPARSE, shape)};
  struct {
    NDArrayHandle ids;
    const char *words;
  } rows[] = {
      {integers(DIMS(0, 1 << 26)), "output 1 for key 0: row id 67108864 is out of range"},
      {integers(DIMS(-1)), "row id -1 is out of range"},
      {array_of(FLOAT32, 1, (float[]){-0.5f}), "row id -0.5 is out of range"},
      {array_of(FLOAT32, 1, (float[]){__builtin_inff()}), "row id inf is out of range"},
      {array_of(FLOAT32, 1, (float[]){__builtin_nanf("")}), "a row id is NaN"},
      {vector(DIMS((1 << 24) + 2)), "where float32 no longer holds every integer; use int64"},
      {array_of(MXDType_Float16, 1, (uint16_t[]){0x6801}), "row id 2050 is above 2^11"},
      {array_of(MXDType_Complex64, 1, (float[2]){0}), "a row id cannot have dtype complex64"},
      {array_of(MXDType_Bool, 2, (bool[]){false, true}), "not a mask"},
      {sparse_zeros(ROW_SPARSE, DIMS(1)), "row_ids[1]: the array is row_sparse"},
  };
  NDArrayHandle good = vector(DIMS(1 << 24));
  for (int i = 0; i < COUNT(rows); i++) {
    check_row = rows[i].words;
    FAILS(MXKVStorePullRowSparse(store, 2, (int[2]){0}, outs, (NDArrayHandle[]){good, rows[i].ids}, 0), check_row);
    CHECK(has_rows(outs[0], DIMS(3), DIMS(9)));
    FREE(rows[i].ids);
  }
  OK(pull_rows(store, 0, outs[0], good));
  CHECK(has_rows(outs[0], DIMS(1 << 24), DIMS(8)));
  FREE(outs[0], outs[1], good);
  OK(MXKVStoreFree(store));
}

TEST(stored_indices_out_of_order_are_refused) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle good = row_sparse(DIMS(3, 1), DIMS(0), DIMS(4)), csr = sparse_zeros(CSR, DIMS(3, 1));
  NDArrayHandle unsorted = row_sparse(DIMS(3, 1), DIMS(2, 1), DIMS(1, 1));
  NDArrayHandle repeated = row_sparse(DIMS(3, 1), DIMS(1, 1), DIMS(1, 1));
  FAILS(MXKVStoreInit(store, 2, (int[]){0, 1}, (NDArrayHandle[]){good, unsorted}), "row index 1 follows 2");
  init(store, 0, row_sparse(DIMS(3, 1), DIMS(1), DIMS(7)));
  init(store, 1, sparse_zeros(ROW_SPARSE, DIMS(3, 1)));
  FAILS(MXKVStorePush(store, 2, (int[]){0, 1}, (NDArrayHandle[]){good, repeated}, 0),
        "value 1 for key 1: row index 1 follows 1");
  FAILS(push(store, 0, csr), "value 0 for key 0 is csr");
  CHECK(stores(store, 0, DIMS(3, 1), DIMS(0, 7, 0)));
  FREE(good, csr, unsorted, repeated);
  OK(MXKVStoreFree(store));
}

TEST(rows_are_pulled_only_from_and_into_row_sparse_arrays) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle dense = counting(DIMS(2, 1)), sparse = sparse_zeros(ROW_SPARSE, DIMS(2, 1)), ids = integers(DIMS(0));
  OK(MXKVStoreInit(store, 2, (int[]){0, 1}, (NDArrayHandle[]){dense, sparse}));
  FAILS(pull_rows(store, 0, sparse, ids), "key 0 is dense");
  FAILS(pull_rows(store, 1, dense, ids), "output 0 for key 1 is dense");
  FREE(dense, sparse, ids);
  OK(MXKVStoreFree(store));
}

TEST(sparse_outputs_are_filled_unless_the_caller_asks_to_ignore_them) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = floats(DIMS(3, 1), DIMS(4, 0, 6)), outs[5];
  for (int i = 0; i < COUNT(outs); i++) outs[i] = row_sparse(DIMS(3, 1), DIMS(1), DIMS(9));
  const int keys[] = {0, 0};
  OK(MXKVStoreBroadcast(store, 1, keys, 1, keys, &value, &outs[0], 0));
  OK(MXKVStorePushPull(store, 1, keys, 1, keys, &value, &outs[1], 0));
  OK(MXKVStorePull(store, 1, keys, &outs[2], 0) | MXKVStorePullWithSparse(store, 1, keys, &outs[3], 0, false));
  for (int i = 0; i < 4; i++) CHECK(has_rows(outs[i], DIMS(0, 2), DIMS(4, 6)));
  NDArrayHandle mixed[] = {outs[4], counting(DIMS(3, 1))};
  OK(MXKVStorePullWithSparse(store, 2, keys, mixed, 0, true));
  CHECK(has_rows(mixed[0], DIMS(1), DIMS(9)) && holds(mixed[1], DIMS(4, 0, 6)));
  FREE(value, outs[0], outs[1], outs[2], outs[3], outs[4], mixed[1]);
  OK(MXKVStoreFree(store));
}
