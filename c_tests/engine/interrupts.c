/* A binding's check ends waits, and may call the library while its thread keeps its place in the queue. */
#include "pushing.h"

static int checks;
static NDArrayHandle array;
static Gate gates[2];

static int end_at_second_check(void) { return ++checks % 2 == 0; }

#define IS_INTERRUPTED(call)                                \
  do {                                                      \
    FAILS(call, "interrupted");                             \
    CHECK(MXGetLastErrorKind() == MXErrorKind_Interrupted); \
  } while (0)

TEST(an_interrupted_call_has_done_nothing_and_queued_work_goes_on) {
  array = filled(2, "1");
  hold(gates, array, WRITE);
  OK(run_operator("_plus_scalar", 1, &array, &array, "scalar", "1"));
  MXInterruptCheck previous = end_at_second_check;
  OK(MXSetInterruptCheck(end_at_second_check, &previous));
  CHECK(previous == NULL);
  int done;
  IS_INTERRUPTED(MXNDArrayWaitToRead(array));
  IS_INTERRUPTED(MXNDArrayWaitToWriteFor(array, 60000, &done));
  IS_INTERRUPTED(MXNDArrayWaitAll());
  IS_INTERRUPTED(MXNDArraySyncCopyFromCPU(array, (float[]){7, 7}, 2));
  IS_INTERRUPTED(MXEnginePushAsyncND(start_gate, gates + 1, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, true));
  OK(MXSetInterruptCheck(NULL, &previous));
  CHECK(previous == end_at_second_check);
  open_gate(gates);
  CHECK(holds(array, DIMS(2, 2)) && !gates[1].started);
  OK(MXNDArrayFree(array));
}

static pthread_t opener;

/* The first check queues a gate that stays shut. A later one starts a thread that opens the wait's gate. */
static int push_later_work(void) {
  if (++checks == 1)
    OK(MXEnginePushAsyncND(start_gate, gates + 1, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, false));
  if (checks == 3) CHECK(pthread_create(&opener, NULL, linger_and_open, gates) == 0);
  return checks > 400;
}

/* The wait becomes ready during the check itself. */
static int push_later_work_and_open(void) {
  OK(MXEnginePushAsyncND(start_gate, gates + 1, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, false));
  CHECK(pthread_create(&opener, NULL, linger_and_open, gates) == 0);
  EVENTUALLY(gates[1].started);
  return ++checks > 1;
}

TEST(a_wait_is_not_overtaken_by_work_that_is_pushed_between_checks) {
  const MXInterruptCheck ways[] = {push_later_work, push_later_work_and_open};
  for (int i = 0; i < COUNT(ways); i++) {
    array = filled(2, "1"), checks = gates[1].started = 0;
    hold(gates, array, WRITE);
    OK(MXSetInterruptCheck(ways[i], NULL));
    OK(MXNDArrayWaitToRead(array));
    OK(MXSetInterruptCheck(NULL, NULL));
    pthread_join(opener, NULL);
    EVENTUALLY(gates[1].started);
    open_gate(gates + 1);
    OK(MXNDArrayFree(array));
  }
}

static int overwrite_the_awaited_array(void) {
  open_gate(gates);
  OK(MXNDArraySyncCopyFromCPU(array, (float[]){3, 4}, 2));
  return 0;
}

static int fail_the_awaited_work(void) { return MXEngineFail(&gates->on_complete, "during the check"); }

TEST(a_check_may_use_the_array_that_its_thread_waits_for) {
  array = filled(2, "1");
  hold(gates, array, WRITE);
  OK(MXSetInterruptCheck(overwrite_the_awaited_array, NULL));
  CHECK(holds(array, DIMS(3, 4)));
  hold(gates, array, WRITE);
  OK(MXSetInterruptCheck(fail_the_awaited_work, NULL));
  FAILS(MXNDArrayWaitToRead(array), "during the check");
  OK(MXSetInterruptCheck(NULL, NULL));
  OK(MXNDArrayFree(array));
}

static void find_no_check(void *run_context, void *on_start, void *on_complete, void *unused) {
  (void)run_context, (void)on_start, (void)unused;
  MXInterruptCheck previous;
  OK(MXSetInterruptCheck(NULL, &previous));
  CHECK(previous == NULL);
  OK(MXEngineComplete(on_complete));
}

TEST(an_engine_function_on_the_same_thread_starts_with_no_check) {
  MXInterruptCheck previous;
  OK(MXSetInterruptCheck(end_at_second_check, NULL));
  OK(MXEnginePushAsyncND(find_no_check, NULL, NULL, &cpu, NULL, 0, NULL, 0, NULL, 0, NULL, true));
  OK(MXSetInterruptCheck(NULL, &previous));
  CHECK(previous == end_at_second_check);
}

TEST(a_call_in_a_result_scope_leaves_the_outer_result_alone) {
  NDArrayHandle outer = blank(3), inner = blank(5);
  const int64_t *extents;
  OK(MXNDArrayGetShape64(outer, &(int){0}, &extents));
  OK(MXBeginResultScope());
  CHECK(has_shape(inner, DIMS(5)));
  OK(MXEndResultScope());
  CHECK_EQ(extents[0], 3);
  FAILS(MXEndResultScope(), "no result scope");
  OK(MXNDArrayFree(outer));
  OK(MXNDArrayFree(inner));
}
