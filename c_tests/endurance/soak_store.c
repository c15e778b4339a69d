/* Threads push to one store, some of it failing, while others save its state. SOAK_ROUNDS makes it longer. */
#include "engine/pushing.h"
#include "kvstore/store.h"
#include "scratch.h"

enum { PUSHERS = 3, PUSHES = 60 };

static KVStoreHandle store;
static atomic_int pushers_at_work;

static void check_is_ours(int status) {
  if (status != 0 && !strstr(MXGetLastError(), "on purpose")) FAIL("%s", MXGetLastError());
}

static void push_from_inside(void *run_context, void *gradient) {
  (void)run_context;
  check_is_ours(push(store, 0, gradient));
}

static void do_nothing(void *run_context, void *unused) { (void)run_context, (void)unused; }

static void free_array(void *array) { FREE(array); }

/* Each gradient is 1, so the history counts the steps that were applied. */
static void *push_some(void *seed) {
  for (int i = 0; i < PUSHES; i++) {
    /* The first kind is exposed, so its step is done inside the push wherever it can be. */
    NDArrayHandle gradient = i % 2 ? vector(DIMS(1)) : filled(1, "1");
    const int choice = rand_r(seed) % 20;
    if (choice < 4) {
      NDArrayHandle own = vector(DIMS(1));
      OK(MXEnginePushSyncND(push_from_inside, own, free_array, &cpu, NULL, 0, &gradient, 1, NULL, 0, NULL));
    } else if (choice < 12) {
      push_write(choice == 4 ? fail_now : do_nothing, "on purpose", gradient);
    }
    check_is_ours(push(store, 0, gradient));
    if (choice % 4 == 0) check_is_ours(MXNDArrayWaitToWrite(gradient));
    if (choice == 19) OK(set_optimizer(store, "adagrad", "learning_rate", i % 2 ? "0.5" : "0.25"));
    FREE(gradient);
  }
  pushers_at_work--;
  return NULL;
}

/* Returns the steps that the saved file counts, or -1 if the save reported a failure. */
static int64_t save_and_check(void) {
  const int status = MXKVStoreSaveOptimizerStates(store, "state");
  check_is_ours(status);
  if (status != 0) return -1;
  int64_t steps;
  float history;
  read_state("state", "0:steps", &steps);
  read_state("state", "0:history", &history);
  CHECK_EQ(steps, history);
  CHECK(unlink("state") == 0);
  return steps;
}

TEST(every_saved_state_counts_just_the_steps_that_it_holds) {
  const int rounds = getenv("SOAK_ROUNDS") ? atoi(getenv("SOAK_ROUNDS")) : 30;
  unsigned seeds[PUSHERS] = {1, 2, 3};
  int64_t before = 0;
  NDArrayHandle one = vector(DIMS(1));
  store = new_store("local");
  init(store, 0, vector(DIMS(0)));
  OK(set_optimizer(store, "adagrad", NULL, NULL) | push(store, 0, one));
  for (int round = 0; round < rounds; round++) {
    pthread_t threads[PUSHERS];
    pushers_at_work = PUSHERS;
    for (int i = 0; i < PUSHERS; i++) CHECK(pthread_create(&threads[i], NULL, push_some, &seeds[i]) == 0);
    while (pushers_at_work) save_and_check();
    for (int i = 0; i < PUSHERS; i++) pthread_join(threads[i], NULL);
    check_is_ours(MXNDArrayWaitAll());
    /* Whatever failed before, the store takes the next step and can be saved. */
    OK(push(store, 0, one));
    const int64_t steps = save_and_check();
    CHECK(steps > before);
    before = steps;
  }
  FREE(one);
  OK(MXKVStoreFree(store));
}
