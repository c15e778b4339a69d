/* What work that fails does to an optimizer's steps, its state and the stored value. */
#include "engine/pushing.h"
#include "scratch.h"
#include "store.h"

static int64_t saved_steps(KVStoreHandle store) {
  int64_t steps;
  OK(MXKVStoreSaveOptimizerStates(store, "state"));
  read_state("state", "0:steps", &steps);
  CHECK(unlink("state") == 0);
  return steps;
}

static float value_of(KVStoreHandle store, int key) {
  float value;
  NDArrayHandle out = vector(DIMS(0));
  OK(pull(store, key, out) | MXNDArraySyncCopyToCPU(out, &value, 1));
  FREE(out);
  return value;
}

static KVStoreHandle store_with_adam(void) {
  KVStoreHandle store = new_store("local");
  init(store, 0, vector(DIMS(0)));
  init(store, 1, vector(DIMS(0)));
  OK(set_optimizer(store, "adam", NULL, NULL));
  return store;
}

/* Pushes to both keys a gradient whose producer then fails, and returns it. A good push is queued behind that. */
static NDArrayHandle push_a_failure(KVStoreHandle store) {
  NDArrayHandle gradient = vector(DIMS(1)), good = vector(DIMS(1));
  Gate gate;
  hold(&gate, gradient, WRITE);
  OK(MXKVStorePush(store, 2, (int[]){0, 1}, (NDArrayHandle[]){gradient, gradient}, 0) | push(store, 0, good));
  OK(MXEngineFail(&gate.on_complete, "no gradient"));
  FREE(good);
  return gradient;
}

TEST(a_step_that_is_skipped_is_not_counted) {
  KVStoreHandle store = store_with_adam(), twin = store_with_adam();
  NDArrayHandle good = vector(DIMS(3));
  OK(push(store, 0, good) | push(twin, 0, good));
  NDArrayHandle failed = push_a_failure(store);
  FAILS(MXNDArrayWaitAll(), "no gradient");
  CHECK_EQ(saved_steps(store), 1);
  OK(push(store, 0, good) | push(twin, 0, good));
  CHECK(saved_steps(store) == 2 && value_of(store, 0) == value_of(twin, 0));
  FREE(good, failed);
  OK(MXKVStoreFree(store) | MXKVStoreFree(twin));
}

TEST(a_value_that_has_failed_costs_only_its_own_key_the_step) {
  KVStoreHandle store = store_with_adam();
  NDArrayHandle values[] = {vector(DIMS(1)), vector(DIMS(1))};
  Gate gate;
  hold(&gate, values[0], WRITE);
  OK(MXEngineFail(&gate.on_complete, "no gradient"));
  FAILS(MXKVStorePush(store, 2, (int[]){1, 0}, values, 0), "no gradient");
  CHECK(saved_steps(store) == 1 && value_of(store, 0) < 0 && value_of(store, 1) == 0);
  FREE(values[0], values[1]);
  OK(MXKVStoreFree(store));
}

TEST(a_save_waits_for_queued_steps_and_counts_them) {
  KVStoreHandle store = store_with_adam();
  NDArrayHandle gradient = vector(DIMS(1));
  Gate gate;
  OK(set_optimizer(store, "sgd", NULL, NULL));
  hold(&gate, gradient, WRITE);
  OK(push(store, 0, gradient) | push(store, 0, gradient));
  WAITS_FOR(&gate, saved_steps(store) != 2);
  FREE(gradient);
  OK(MXKVStoreFree(store));
}

TEST(a_failure_refuses_a_save_only_if_nobody_has_been_told_of_it) {
  KVStoreHandle store = store_with_adam();
  NDArrayHandle failed = push_a_failure(store);
  FAILS(MXKVStoreSaveOptimizerStates(store, "state"), "no gradient");
  CHECK(entries_in(".") == 0 && saved_steps(store) == 0);
  FREE(failed);
  failed = push_a_failure(store);
  FAILS(MXNDArrayWaitToRead(failed), "no gradient");
  CHECK(saved_steps(store) == 0 && value_of(store, 0) == 0 && value_of(store, 1) == 0);
  FREE(failed);
  OK(MXKVStoreFree(store));
}

static void add_what_will_fail(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  (void)key, (void)unused;
  NDArrayHandle values, product = NULL;
  Gate gate;
  OK(MXNDArrayGetDataView(recv, &values));
  hold(&gate, values, WRITE);
  OK(run_operator("_mul_scalar", 1, &values, &product, "scalar", "2"));
  OK(run_operator("_mul_scalar", 1, &local, &local, "scalar", "3"));
  FREE(values);
  OK(MXNDArrayGetDataView(local, &values));
  OK(run_operator("elemwise_add", 2, (NDArrayHandle[]){values, product}, &values, NULL, NULL));
  OK(MXEngineFail(&gate.on_complete, "no product"));
  FREE(recv, local, values, product);
}

TEST(a_sparse_key_keeps_its_rows_if_the_work_that_an_updater_queued_fails) {
  KVStoreHandle store = new_store("local");
  NDArrayHandle value = row_sparse(DIMS(2, 1), DIMS(1), DIMS(5));
  OK(MXKVStoreInit(store, 1, (int[]){0}, &value) | MXKVStoreSetUpdater(store, add_what_will_fail, NULL));
  FAILS(push(store, 0, value), "no product");
  CHECK(stores(store, 0, DIMS(2, 1), DIMS(0, 5)));
  FREE(value);
  OK(MXKVStoreFree(store));
}
