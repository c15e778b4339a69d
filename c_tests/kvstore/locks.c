/* Calls that meet on a store's lock in an order that could deadlock. */
#include "engine/pushing.h"
#include "scratch.h"
#include "store.h"

static void *save(void *store) {
  OK(MXKVStoreSaveOptimizerStates(store, "state"));
  return NULL;
}

TEST(a_save_does_not_keep_out_the_push_of_a_function_that_it_waits_for) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle gradient = vector(DIMS(1)), other = vector(DIMS(1));
  pthread_t saver;
  Gate gate;
  int64_t steps[2];
  OK(MXKVStoreInit(store, 2, (int[]){0, 1}, (NDArrayHandle[]){other, other}) |
     set_optimizer(store, "adam", NULL, NULL));
  hold(&gate, gradient, WRITE);
  OK(push(store, 0, gradient));
  CHECK(pthread_create(&saver, NULL, save, store) == 0);
  linger();
  OK(push(store, 1, other));
  open_gate(&gate);
  pthread_join(saver, NULL);
  read_state("state", "0:steps", &steps[0]);
  read_state("state", "1:steps", &steps[1]);
  CHECK(steps[0] == 1 && steps[1] == 1 && unlink("state") == 0);
  FREE(gradient, other);
  OK(MXKVStoreFree(store));
}

enum { MORE_THAN_THE_WORKERS = 16 };

static atomic_int functions_started;

static void push_to_key_1(void *run_context, void *store) {
  (void)run_context;
  NDArrayHandle one = vector(DIMS(1));
  functions_started++;
  OK(push(store, 1, one));
  FREE(one);
}

static void wait_for_other_work(int key, NDArrayHandle recv, NDArrayHandle local, void *store) {
  if (key == 0) {
    for (int i = 0; i < MORE_THAN_THE_WORKERS; i++) push_read(push_to_key_1, store, recv);
    EVENTUALLY(functions_started == MORE_THAN_THE_WORKERS);
  }
  add_to_stored(key, recv, local, NULL);
}

TEST(functions_that_wait_for_a_stores_lock_leave_the_workers_free) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle one = vector(DIMS(1));
  for (int key = 0; key < 2; key++) init(store, key, vector(DIMS(0)));
  OK(MXKVStoreSetUpdater(store, wait_for_other_work, store));
  OK(push(store, 0, one));
  OK(MXNDArrayWaitAll());
  CHECK(stores(store, 1, DIMS(1), DIMS(MORE_THAN_THE_WORKERS)));
  FREE(one);
  OK(MXKVStoreFree(store));
}

static atomic_int kind_of_refusal;

static void push_and_note_the_refusal(void *run_context, void *store) {
  (void)run_context;
  NDArrayHandle one = vector(DIMS(1));
  functions_started++;
  if (push(store, 1, one) != 0) kind_of_refusal = MXGetLastErrorKind();
  FREE(one);
}

static int waits_for_all;

static void wait_for_a_function_that_pushes(int key, NDArrayHandle recv, NDArrayHandle local, void *store) {
  CHECK_EQ(key, 0);
  push_write(push_and_note_the_refusal, store, recv);
  EVENTUALLY(functions_started);
  OK(waits_for_all ? MXNDArrayWaitAll() : MXNDArrayWaitToRead(recv));
  add_to_stored(key, recv, local, NULL);
}

TEST(the_push_of_a_function_that_the_updater_waits_for_is_refused) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle one = vector(DIMS(1));
  for (int key = 0; key < 2; key++) init(store, key, vector(DIMS(0)));
  OK(MXKVStoreSetUpdater(store, wait_for_a_function_that_pushes, store));
  for (waits_for_all = 0; waits_for_all < 2; waits_for_all++) {
    functions_started = kind_of_refusal = 0;
    OK(push(store, 0, one));
    CHECK_EQ(kind_of_refusal, MXErrorKind_Deadlock);
  }
  CHECK(stores(store, 0, DIMS(1), DIMS(2)) && stores(store, 1, DIMS(1), DIMS(0)));
  FREE(one);
  OK(MXKVStoreFree(store));
}

enum { RING = 3 };

static KVStoreHandle ring[RING];
static atomic_int arrived, refused;

static void push_to_the_next(int key, NDArrayHandle recv, NDArrayHandle local, void *next) {
  if (key == 0) {
    arrived++;
    EVENTUALLY(arrived == RING);
    if (push(next, 1, recv) != 0) refused += MXGetLastErrorKind() == MXErrorKind_Deadlock;
  }
  add_to_stored(key, recv, local, NULL);
}

static void *push_one(void *store) {
  NDArrayHandle one = vector(DIMS(1));
  OK(push(store, 0, one));
  FREE(one);
  return NULL;
}

TEST(of_updaters_that_push_to_each_others_stores_one_is_refused_and_the_others_finish) {
  pthread_t threads[RING];
  int applied = 0;
  for (int i = 0; i < RING; i++) ring[i] = new_store("local");
  for (int i = 0; i < RING; i++) {
    for (int key = 0; key < 2; key++) init(ring[i], key, vector(DIMS(0)));
    OK(MXKVStoreSetUpdater(ring[i], push_to_the_next, ring[(i + 1) % RING]));
  }
  for (int i = 0; i < RING; i++) CHECK(pthread_create(&threads[i], NULL, push_one, ring[i]) == 0);
  for (int i = 0; i < RING; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < RING; i++) {
    applied += stores(ring[i], 1, DIMS(1), DIMS(1));
    OK(MXKVStoreFree(ring[i]));
  }
  CHECK(refused == 1 && applied == RING - 1);
}
