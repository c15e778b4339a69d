/* Races on purpose, to show that a quiet run of the other tests means something. */
#include "engine/pushing.h"

/* Relaxed, so that it orders events in time without ordering them for the detector. */
static atomic_int writes;
#define WRITES atomic_load_explicit(&writes, memory_order_relaxed)

static void write_and_stay(void *run_context, void *value) {
  add_one(run_context, value);
  atomic_fetch_add_explicit(&writes, 1, memory_order_relaxed);
  EVENTUALLY(WRITES == 2);
}

TEST(two_readers_that_write_are_a_race) {
  NDArrayHandle array = counting(DIMS(1));
  float *value = data_of(array);
  push_read(write_and_stay, value, array);
  EVENTUALLY(WRITES == 1);
  push_read(write_and_stay, value, array);
  EVENTUALLY(WRITES == 2);
  OK(MXNDArrayFree(array));
}

/* An instrumented library's own loads are seen, and a shipped one declares them. */
TEST(an_operator_beside_an_undeclared_writer_is_a_race) {
  NDArrayHandle array = counting(DIMS(4)), *sum = NULL;
  void *add;
  OK(NNGetOpHandle("broadcast_add", &add));
  push_read(write_and_stay, data_of(array), array);
  EVENTUALLY(WRITES == 1);
  OK(MXImperativeInvoke(add, 2, (NDArrayHandle[]){array, array}, &(int){0}, &sum, 0, NULL, NULL, NULL));
  CHECK(holds(*sum, DIMS(2, 2, 4, 6)));
  writes++;
  OK(MXNDArrayFree(*sum));
  OK(MXNDArrayFree(array));
}
