/* A forked child keeps a store that another thread was updating. */
#include <sys/wait.h>

#include "engine/pushing.h"
#include "store.h"

static atomic_int stage;

static void stall_once(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  if (stage == 0) {
    stage = 1;
    EVENTUALLY(stage == 2);
  }
  add_to_stored(key, recv, local, unused);
}

static void *push_one(void *store) {
  NDArrayHandle one = vector(DIMS(1));
  OK(push(store, 0, one));
  FREE(one);
  return NULL;
}

TEST(an_updater_in_progress_stops_neither_pulls_nor_a_forked_child) {
  KVStoreHandle store = new_store("local");
  pthread_t pusher;
  int status;
  init(store, 0, vector(DIMS(10)));
  OK(MXKVStoreSetUpdater(store, stall_once, NULL));
  CHECK(pthread_create(&pusher, NULL, push_one, store) == 0);
  EVENTUALLY(stage == 1);
  CHECK(stores(store, 0, DIMS(1), DIMS(10)));
  pid_t child = fork();
  if (child == 0) {
    alarm(30);
    push_one(store);
    push_one(store);
    _exit(!stores(store, 0, DIMS(1), DIMS(12)));
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  stage = 2;
  pthread_join(pusher, NULL);
  CHECK(stores(store, 0, DIMS(1), DIMS(11)));
  OK(MXKVStoreFree(store));
}
