/* Queued work holds bounded memory. CMakeLists.txt sets the bound to 4 MiB. */
#include "pushing.h"

enum { MIB = 1 << 20, LENGTH = MIB / sizeof(float), ROUNDS = 200 };

static uint64_t most_bytes;

static void note_bytes(void) {
  uint64_t bytes;
  OK(MXGetLiveByteCount(&bytes));
  if (bytes > most_bytes) most_bytes = bytes;
}

static void check_first(NDArrayHandle array, int expected) {
  NDArrayHandle first;
  OK(MXNDArraySlice64(array, 0, 1, &first));
  CHECK(holds(first, DIMS(expected)));
  OK(MXNDArrayFree(first));
}

/* Takes over `array`, and returns the last of a chain of new arrays. */
static NDArrayHandle count_up(NDArrayHandle array, int rounds) {
  most_bytes = 0;
  for (int i = 0; i < rounds; i++) {
    NDArrayHandle next = plus_one(array);
    OK(MXNDArrayFree(array));
    array = next;
    note_bytes();
  }
  return array;
}

TEST(a_loop_that_never_waits_runs_in_bounded_memory) {
  NDArrayHandle last = count_up(filled(LENGTH, "0"), ROUNDS);
  check_first(last, ROUNDS);
  CHECK(most_bytes <= 16 * MIB);
  OK(MXNDArrayFree(last));
}

static atomic_int may_leave;

static void occupy_a_worker(void *run_context, void *unused) {
  (void)run_context, (void)unused;
  EVENTUALLY(may_leave);
}

TEST(memory_stays_bounded_while_functions_occupy_every_worker) {
  for (int i = 0; i < 2; i++)
    OK(MXEnginePushSyncND(occupy_a_worker, NULL, NULL, &cpu, NULL, 0, NULL, 0, NULL, 0, NULL));
  NDArrayHandle last = count_up(filled(LENGTH, "0"), ROUNDS);
  may_leave = 1;
  check_first(last, ROUNDS);
  CHECK(most_bytes <= 16 * MIB);
  OK(MXNDArrayFree(last));
}

static void take_a_while(void *run_context, void *unused) {
  (void)run_context, (void)unused;
  usleep(2000);
}

TEST(slow_functions_hold_their_pusher_back) {
  most_bytes = 0;
  for (int i = 0; i < ROUNDS; i++) {
    NDArrayHandle array = blank(LENGTH);
    push_write(take_a_while, NULL, array);
    OK(MXNDArrayFree(array));
    note_bytes();
  }
  /* A machine that stalls for a while raises the limit. */
  CHECK(most_bytes <= ROUNDS / 4 * MIB);
}

TEST(a_pusher_is_not_blocked_behind_its_own_unfinished_function) {
  NDArrayHandle first = filled(LENGTH, "0");
  Gate gate;
  hold(&gate, first, WRITE);
  NDArrayHandle last = count_up(first, 20);
  open_gate(&gate);
  check_first(last, 20);
  OK(MXNDArrayFree(last));
}

static int interrupt_at_once(void) { return 1; }

TEST(arrays_that_the_caller_keeps_do_not_hold_it_back) {
  NDArrayHandle weights = filled(16 * LENGTH, "0");
  OK(MXNDArrayWaitAll());
  Gate gate;
  hold(&gate, weights, WRITE);
  OK(MXSetInterruptCheck(interrupt_at_once, NULL));
  for (int i = 0; i < 3; i++) OK(run_operator("_plus_scalar", 1, &weights, &weights, "scalar", "1"));
  /* A new array of the same size does block the pusher. */
  NDArrayHandle result = plus_one(weights);
  FAILS(run_operator("_plus_scalar", 1, &weights, &weights, "scalar", "1"), "interrupted");
  OK(MXSetInterruptCheck(NULL, NULL));
  open_gate(&gate);
  check_first(weights, 3);
  OK(MXNDArrayFree(weights));
  OK(MXNDArrayFree(result));
}
