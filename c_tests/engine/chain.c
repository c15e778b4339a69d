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
