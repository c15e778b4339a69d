/* A very long queue, which recursion anywhere in the engine would turn into a stack overflow. */
#include "pushing.h"

TEST(a_chain_of_a_million_operations_runs) {
  NDArrayHandle array = counting(DIMS(1));
  float *value = data_of(array);
  Gate gate;
  hold(&gate, array, WRITE);
  for (int i = 0; i < 1000000; i++) push_write(add_one, value, array);
  open_gate(&gate);
  CHECK(holds(array, DIMS(1000000)));
  OK(MXNDArrayFree(array));
}

TEST(a_failure_passes_down_a_long_chain) {
  NDArrayHandle array = counting(DIMS(1));
  float *value = data_of(array);
  Gate gate;
  hold(&gate, array, WRITE);
  for (int i = 0; i < 200000; i++) push_write(add_one, value, array);
  OK(MXEngineFail(&gate.on_complete, "head of the chain"));
  FAILS(MXNDArrayWaitToRead(array), "head of the chain");
  OK(MXNDArrayFree(array));
}

static void wait_for_other_work(void *run_context, void *other) {
  (void)run_context;
  push_write(add_one, data_of(other), other);
  OK(MXNDArrayWaitToRead(other));
}

/* If each wait searched the queue behind its function, this would take hours. */
TEST(each_of_a_long_chain_of_functions_may_wait) {
  NDArrayHandle array = counting(DIMS(1)), other = counting(DIMS(1));
  Gate gate;
  hold(&gate, array, WRITE);
  for (int i = 0; i < 200000; i++) push_write(wait_for_other_work, other, array);
  open_gate(&gate);
  OK(MXNDArrayWaitToRead(array));
  CHECK(holds(other, DIMS(200000)));
  OK(MXNDArrayFree(array));
  OK(MXNDArrayFree(other));
}
