/* Updaters and optimizers, on one thread and on many. */
#include "engine/pushing.h"
#include "store.h"

enum { THREADS = 4, PUSHES = 100 };

typedef struct {
  pthread_t thread;
  char keys[32];
} Calls;

static void note_string(const char *key, NDArrayHandle recv, NDArrayHandle local, void *param) {
  Calls *calls = param;
  calls->thread = pthread_self();
  strcat(calls->keys, key);
  add_to_stored(0, recv, local, NULL);
}

static void note_integer(int key, NDArrayHandle recv, NDArrayHandle local, void *param) {
  note_string((char[]){(char)('0' + key), 0}, recv, local, param);
}

TEST(an_updater_runs_inside_the_push_once_for_each_key) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle one = vector(DIMS(1)), ones[] = {one, one, one};
  const char *keys[] = {"y", "x", "y"};
  Calls calls = {0};
  OK(MXKVStoreInitEx(store, 2, keys + 1, ones));
  OK(MXKVStoreSetUpdaterEx(store, note_integer, note_string, &calls) | MXKVStorePushEx(store, 3, keys, ones, 0));
  CHECK(strcmp(calls.keys, "yx") == 0 && pthread_equal(calls.thread, pthread_self()));
  OK(MXKVStoreSetUpdater(store, note_integer, &calls) | MXKVStorePushEx(store, 3, keys, ones, 0));
  CHECK(strcmp(calls.keys, "yx10") == 0);
  OK(MXKVStorePullEx(store, 1, keys, &one, 0));
  CHECK(holds(one, DIMS(5)));
  OK(MXKVStoreSetUpdater(store, NULL, NULL) | MXKVStorePushPullEx(store, 1, keys, 1, keys, ones, ones, 0));
  CHECK(holds(one, DIMS(5)));
  FREE(one);
  OK(MXKVStoreFree(store));
}

static void call_the_store(int key, NDArrayHandle recv, NDArrayHandle local, void *store) {
  if (key == 0) {
    init(store, 1, vector(DIMS(10)));
    OK(push(store, 1, recv) | pull(store, 1, recv));
    OK(MXKVStoreSetUpdater(store, NULL, NULL));
  }
  add_to_stored(key, recv, local, NULL);
}

TEST(an_updater_may_call_its_own_store) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = vector(DIMS(2));
  init(store, 0, vector(DIMS(100)));
  OK(MXKVStoreSetUpdater(store, call_the_store, store) | push(store, 0, value));
  CHECK(stores(store, 0, DIMS(1), DIMS(112)) && stores(store, 1, DIMS(1), DIMS(12)) && holds(value, DIMS(2)));
  FREE(value);
  OK(MXKVStoreFree(store));
}

static void free_the_store(int key, NDArrayHandle recv, NDArrayHandle local, void *store) {
  OK(MXKVStoreFree(store));
  add_to_stored(key, recv, local, NULL);
}

TEST(an_updater_may_free_its_own_store) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = vector(DIMS(2));
  init(store, 0, vector(DIMS(1)));
  OK(MXKVStoreSetUpdater(store, free_the_store, store));
  OK(MXKVStorePushPull(store, 1, (int[]){0}, 1, (int[]){0}, &value, &value, 0));
  CHECK(holds(value, DIMS(3)));
  FREE(value);
}

static void fail_on_key_1(int key, NDArrayHandle recv, NDArrayHandle local, void *skips_later_keys) {
  if (key != 1) return add_to_stored(key, recv, local, NULL);
  OK(MXKVStoreFailUpdate("no good", *(bool *)skips_later_keys) | MXKVStoreFailUpdate("second thoughts", true));
  FREE(recv, local);
}

TEST(an_updater_can_fail_its_push) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle one = vector(DIMS(1)), ones[] = {one, one, one};
  bool skips_later_keys = true;
  OK(MXKVStoreInit(store, 3, (int[]){0, 1, 2}, ones) | MXKVStoreSetUpdater(store, fail_on_key_1, &skips_later_keys));
  FAILS(MXKVStorePush(store, 3, (int[]){0, 1, 2}, ones, 0), "the updater failed for key 1: no good");
  CHECK(MXGetLastErrorKind() == MXErrorKind_Operation && stores(store, 2, DIMS(1), DIMS(1)));
  skips_later_keys = false;
  FAILS(MXKVStorePush(store, 3, (int[]){0, 1, 2}, ones, 0), "no good");
  OK(push(store, 0, one));
  CHECK(stores(store, 0, DIMS(1), DIMS(4)) && stores(store, 1, DIMS(1), DIMS(1)) && stores(store, 2, DIMS(1), DIMS(2)));
  FAILS(MXKVStoreFailUpdate("late", true), "not in an updater");
  FREE(one);
  OK(MXKVStoreFree(store));
}

static void spoil_indices(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  (void)key, (void)unused;
  set_part(local, 0, integers(DIMS(99)));
  FREE(recv, local);
}

TEST(indices_that_an_updater_spoils_fail_the_push_and_are_not_kept) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = row_sparse(DIMS(2, 1), DIMS(1), DIMS(5));
  OK(MXKVStoreInit(store, 1, (int[]){0}, &value) | MXKVStoreSetUpdater(store, spoil_indices, NULL));
  FAILS(push(store, 0, value), "what the updater left in key 0: row index 99 is out of range");
  CHECK(stores(store, 0, DIMS(2, 1), DIMS(0, 5)));
  OK(MXKVStoreSetUpdaterEx(store, NULL, note_string, NULL));
  FAILS(push(store, 0, value), "only an updater for string keys");
  FREE(value);
  OK(MXKVStoreFree(store));
}

static void read_and_write_back(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  if (key == 1) return add_to_stored(key, recv, local, unused);
  float pushed, stored;
  OK(MXNDArraySyncCopyToCPU(recv, &pushed, 1) | MXNDArraySyncCopyToCPU(local, &stored, 1));
  sched_yield();
  OK(MXNDArraySyncCopyFromCPU(local, (float[]){stored + pushed}, 1));
  FREE(recv, local);
}

static void *push_and_pull(void *store) {
  static atomic_int next_key = 2;
  NDArrayHandle values[] = {vector(DIMS(1)), row_sparse(DIMS(2, 1), DIMS(1), DIMS(1))};
  NDArrayHandle out = sparse_zeros(ROW_SPARSE, DIMS(2, 1)), ids = integers(DIMS(1));
  for (int i = 0; i < PUSHES; i++) {
    int key = next_key++;
    init(store, key, vector(DIMS(key)));
    OK(MXKVStorePush(store, 2, (int[]){0, 1}, values, 0) | pull_rows(store, 1, out, ids));
    CHECK(stores(store, key, DIMS(1), DIMS(key)) && has_aux(out, 0, DIMS(1)));
  }
  FREE(values[0], values[1], out, ids);
  return NULL;
}

TEST(no_update_or_key_is_lost_among_threads) {
  for (int is_native = 0; is_native < 2; is_native++) {
    KVStoreHandle store = new_store("local");
    pthread_t threads[THREADS];
    init(store, 0, vector(DIMS(0)));
    init(store, 1, sparse_zeros(ROW_SPARSE, DIMS(2, 1)));
    OK(is_native ? set_optimizer(store, "sgd", "learning_rate", "-1")
                 : MXKVStoreSetUpdater(store, read_and_write_back, NULL));
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, push_and_pull, store) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(stores(store, 0, DIMS(1), DIMS(THREADS * PUSHES)) && stores(store, 1, DIMS(2, 1), DIMS(0, THREADS * PUSHES)));
    OK(MXKVStoreFree(store));
  }
}

TEST(an_optimizer_steps_only_the_pushed_rows_and_keeps_its_state_and_settings_when_set_again) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle first = row_sparse(DIMS(3, 1), DIMS(0, 2), DIMS(2, 4)),
                second = row_sparse(DIMS(3, 1), DIMS(2), DIMS(1));
  const char *keys[] = {"momentum", "learning_rate"};
  init(store, 0, row_sparse(DIMS(3, 1), DIMS(1), DIMS(50)));
  OK(MXKVStoreSetOptimizer(store, "SGD", 2, keys, (const char *[]){"0.5", "1"}) | push(store, 0, first));
  CHECK(stores(store, 0, DIMS(3, 1), DIMS(-2, 50, -4)));
  OK(set_optimizer(store, "sgd", "learning_rate", "10") | push(store, 0, second));
  CHECK(stores(store, 0, DIMS(3, 1), DIMS(-2, 50, -4 - 2 - 10)));
  FREE(first, second);
  OK(MXKVStoreFree(store));
}

TEST(an_optimizer_refuses_what_it_cannot_use_and_changes_nothing) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle values[] = {vector(DIMS(1)), integers(DIMS(1))};
  OK(MXKVStoreInit(store, 2, (int[]){0, 1}, values) | set_optimizer(store, "sgd", "learning_rate", "3"));
  FAILS(set_optimizer(store, "lion", NULL, NULL), "there is no optimizer \"lion\"");
  FAILS(set_optimizer(store, "adam", "momentum", "0.9"), "adam has no setting \"momentum\"");
  FAILS(set_optimizer(store, "adam", "beta1", "1"), "beta1 is 1");
  FAILS(set_optimizer(store, "sgd", "wd", "nan"), "wd is \"nan\"");
  FAILS(set_optimizer(store, "sgd", "lazy_update", "maybe"), "true or false");
  FAILS(set_optimizer(store, "sgd", "wd", NULL), "wd is NULL");
  FAILS(MXKVStorePush(store, 2, (int[]){0, 1}, values, 0), "key 1 has dtype int64, but an optimizer needs");
  OK(push(store, 0, values[0]));
  CHECK(stores(store, 0, DIMS(1), DIMS(-2)));
  FREE(values[0], values[1]);
  OK(MXKVStoreFree(store));
}
