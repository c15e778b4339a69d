/* Calls that name one buffer twice, under two imports that the engine knows nothing to connect. */
#include "engine/pushing.h"
#include "store.h"

static NDArrayHandle view_of(float *element) {
  int64_t size = 1;
  DLManagedTensor tensor = {{element, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0}, NULL, NULL};
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(&tensor, true, &array));
  return array;
}

TEST(a_value_that_is_held_up_is_read_before_its_alias_is_written) {
  for (int is_init = 0; is_init < 2; is_init++) {
    KVStoreHandle store = new_store("local");
    float shared = 1;
    NDArrayHandle value = view_of(&shared), out = view_of(&shared);
    Gate gate;
    init(store, 1, vector(DIMS(7)));
    if (!is_init) init(store, 0, vector(DIMS(0)));
    hold(&gate, value, WRITE);
    OK((is_init ? MXKVStoreBroadcast : MXKVStorePushPull)(store, 1, (int[]){0}, 1, (int[]){1}, &value, &out, 0));
    WAITS_FOR(&gate, MXNDArrayWaitToRead(value));
    CHECK(shared == 7 && stores(store, 0, DIMS(1), DIMS(1)));
    FREE(value, out);
    OK(MXKVStoreFree(store));
  }
}

TEST(the_later_of_two_outputs_stays_though_the_earlier_is_held_up) {
  KVStoreHandle store = new_store("local");
  float shared = 0;
  NDArrayHandle outs[] = {view_of(&shared), view_of(&shared)}, value = vector(DIMS(1));
  Gate gate;
  init(store, 0, vector(DIMS(0)));
  init(store, 1, vector(DIMS(2)));
  hold(&gate, value, WRITE);
  OK(push(store, 0, value) | MXKVStorePull(store, 2, (int[]){0, 1}, outs, 0));
  WAITS_FOR(&gate, MXNDArrayWaitToRead(outs[0]));
  CHECK(shared == 2);
  FREE(outs[0], outs[1], value);
  OK(MXKVStoreFree(store));
}
