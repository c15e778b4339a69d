/* Small operators, which hold idle arrays without the engine's lock, race with each other and with pushed work. */
#include "pushing.h"

enum { LENGTH = 64, ROUNDS = 2000 };

static NDArrayHandle shared;
static float *elements;

static void add_one_to_all(void *run_context, void *unused) {
  (void)unused;
  for (int i = 0; i < LENGTH; i++) add_one(run_context, elements + i);
}

/* Every write changes all elements, so unequal ones show a read in the middle of a write. */
static float common_value(NDArrayHandle array) {
  float copy[LENGTH];
  OK(MXNDArraySyncCopyToCPU(array, copy, LENGTH));
  for (int i = 0; i < LENGTH; i++) CHECK_EQ(copy[i], copy[0]);
  return copy[0];
}

static void *add_by_operator(void *unused) {
  NDArrayHandle array = shared;
  for (int i = 0; i < ROUNDS; i++) OK(run_operator("_plus_scalar", 1, &array, &array, "scalar", "1"));
  return unused;
}

static void *add_by_function(void *unused) {
  for (int i = 0; i < ROUNDS; i++) {
    push_write(add_one_to_all, NULL, shared);
    /* A wait lets the array become idle again. */
    OK(MXNDArrayWaitToWrite(shared));
  }
  return unused;
}

static void *read_by_operator(void *unused) {
  float last = 0;
  for (int i = 0; i < ROUNDS; i++) {
    NDArrayHandle sum = plus_one(shared);
    float value = common_value(sum);
    CHECK(value >= last);
    last = value;
    FREE(sum);
  }
  return unused;
}

TEST(no_update_is_lost_or_seen_in_part) {
  void *(*const bodies[])(void *) = {add_by_operator, add_by_operator, add_by_function, read_by_operator,
                                     read_by_operator};
  pthread_t threads[COUNT(bodies)];
  elements = data_of(shared = filled(LENGTH, "0"));
  for (int i = 0; i < COUNT(bodies); i++) CHECK(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
  for (int i = 0; i < COUNT(bodies); i++) pthread_join(threads[i], NULL);
  CHECK_EQ(common_value(shared), 3 * ROUNDS);
  FREE(shared);
}
