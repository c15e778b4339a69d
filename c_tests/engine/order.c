/* The order in which pushed functions run, and what the waits wait for. */
#include "pushing.h"

TEST(writers_run_in_push_order_whatever_their_priority) {
  NDArrayHandle array = counting(DIMS(1));
  Gate gate;
  hold(&gate, array, WRITE);
  for (int i = 0; i < 6; i++) {
    OK(MXEnginePushSyncND(i % 2 ? double_it : add_one, data_of(array), NULL, &cpu, NULL, 0, &array, 1, NULL, i, NULL));
  }
  open_gate(&gate);
  CHECK(holds(array, DIMS(14)));
  OK(MXNDArrayFree(array));
}

TEST(readers_share_and_a_writer_keeps_its_place_between_them) {
  NDArrayHandle array = counting(DIMS(1));
  Gate first, second;
  atomic_int writes = 0, later_reads = 0;
  hold(&first, array, READ);
  hold(&second, array, READ);
  push_write(count_run, &writes, array);
  push_read(count_run, &later_reads, array);
  open_gate(&second);
  linger();
  CHECK(writes == 0 && later_reads == 0);
  open_gate(&first);
  EVENTUALLY(later_reads == 1);
  CHECK_EQ(writes, 1);
  OK(MXNDArrayFree(array));
}

TEST(each_wait_and_copy_waits_for_a_writer) {
  NDArrayHandle array = counting(DIMS(1)), other = counting(DIMS(1));
  Gate gate;
  float value = 0;
#define WAITS_FOR_ACCESS(access, call) \
  hold(&gate, array, access);          \
  WAITS_FOR(&gate, call)
  WAITS_FOR_ACCESS(WRITE, MXNDArrayWaitToRead(array));
  WAITS_FOR_ACCESS(WRITE, MXNDArrayWaitToWrite(array));
  WAITS_FOR_ACCESS(WRITE, MXNDArrayWaitAll());
  WAITS_FOR_ACCESS(WRITE, MXNDArraySyncCopyToCPU(array, &value, 1));
  WAITS_FOR_ACCESS(WRITE, MXNDArraySyncCopyFromNDArray(other, array, -1));
  WAITS_FOR_ACCESS(READ, MXNDArrayWaitToWrite(array));
  WAITS_FOR_ACCESS(READ, MXNDArrayWaitAll());
  WAITS_FOR_ACCESS(READ, MXNDArraySyncCopyFromCPU(array, &value, 1));
  WAITS_FOR_ACCESS(READ, MXNDArraySyncCopyFromNDArray(array, other, -1));
  OK(MXNDArrayFree(other));
  OK(MXNDArrayFree(array));
}

TEST(nothing_waits_that_need_not) {
  NDArrayHandle array = counting(DIMS(1)), other = counting(DIMS(1));
  Gate gate;
  hold(&gate, array, READ);
  OK(MXNDArrayWaitToRead(array));
  CHECK(holds(array, DIMS(0)));
  open_gate(&gate);

  hold(&gate, array, WRITE);
  push_write(add_one, data_of(other), other);
  CHECK(holds(other, DIMS(1)) && data_of(array) != NULL);
  OK(MXNDArrayCallDLPackDeleter(export(array)));
  OK(MXNDArrayFree(array));
  open_gate(&gate);
  OK(MXNDArrayFree(other));
}

TEST(views_and_our_own_exports_share_the_arrays_order) {
  NDArrayHandle array = counting(DIMS(2)), aliases[3];
  OK(MXNDArraySlice(array, 1, 2, &aliases[0]));
  OK(MXNDArrayFromDLPack(export(array), true, &aliases[1]));
  OK(MXNDArrayFromDLPackVersioned(export_versioned(array), false, &aliases[2]));
  for (int i = 0; i < COUNT(aliases); i++) {
    Gate gate;
    hold(&gate, array, WRITE);
    WAITS_FOR(&gate, MXNDArrayWaitToRead(aliases[i]));
    OK(MXNDArrayFree(aliases[i]));
  }
  OK(MXNDArrayFree(array));
}

static int ready_within(NDArrayHandle array, int access, uint32_t milliseconds) {
  int done;
  OK((access == READ ? MXNDArrayWaitToReadFor : MXNDArrayWaitToWriteFor)(array, milliseconds, &done));
  return done;
}

TEST(a_wait_with_a_time_limit_returns_either_way) {
  NDArrayHandle array = counting(DIMS(1));
  Gate gate;
  hold(&gate, array, READ);
  CHECK(ready_within(array, READ, 0) && !ready_within(array, WRITE, 0) && !ready_within(array, WRITE, 10));
  int all_done;
  OK(MXNDArrayWaitAllFor(10, &all_done));
  CHECK(!all_done);
  /* A wait that timed out does not block later work. */
  CHECK(holds(array, DIMS(0)));
  WAITS_FOR(&gate, !ready_within(array, WRITE, 60000));
  OK(MXNDArrayFree(array));
}

static _Thread_local int pushing;

static void check_not_inside_push(void *run_context, void *count) {
  CHECK(!pushing);
  const MXRunContext *context = run_context;
  CHECK(context->ctx.dev_type == CPU && context->ctx.dev_id == 5 && context->stream == NULL);
  count_run(run_context, count);
}

TEST(a_function_runs_outside_its_push_with_no_wait_and_sees_its_context) {
  atomic_int runs = 0;
  pushing = 1;
  OK(MXEnginePushSyncND(check_not_inside_push, &runs, NULL, &(MXContext){CPU, 5}, NULL, 0, NULL, 0, NULL, 0, NULL));
  pushing = 0;
  EVENTUALLY(runs == 1);
}

static void complete_from_a_thread(void *run_context, void *on_start, void *on_complete, void *gate) {
  start_gate(run_context, on_start, on_complete, gate);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, linger_and_open, gate) == 0);
  pthread_detach(thread);
}

TEST(the_wait_flag_holds_the_push_until_completion) {
  NDArrayHandle array = counting(DIMS(1));
  static Gate gate;
  OK(MXEnginePushAsyncND(complete_from_a_thread, &gate, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, true));
  CHECK_EQ(gate.started, 2);
  OK(MXNDArrayFree(array));
}

static atomic_int deletions;
static void count_deletion(void *param) { deletions += param != NULL; }

TEST(the_parameter_is_deleted_once_and_only_after_completion) {
  NDArrayHandle array = counting(DIMS(1));
  Gate gate = {0};
  atomic_int runs = 0;
  OK(MXEnginePushAsyncND(start_gate, &gate, count_deletion, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, false));
  OK(MXEnginePushSyncND(count_run, &runs, count_deletion, &cpu, &array, 1, NULL, 0, NULL, 0, NULL));
  EVENTUALLY(gate.started);
  linger();
  CHECK_EQ(deletions, 0);
  open_gate(&gate);
  OK(MXNDArrayWaitAll());
  CHECK(deletions == 2 && runs == 1);
  OK(MXNDArrayFree(array));
}

TEST(a_variable_handle_joins_its_arrays_order) {
  NDArrayHandle array = counting(DIMS(1));
  EngineVarHandle variable;
  OK(MXNDArrayGetEngineVar(array, &variable));
  Gate gate = {0};
  OK(MXEnginePushAsync(start_gate, &gate, NULL, &cpu, NULL, 0, &variable, 1, NULL, 0, NULL, false));
  push_write(add_one, data_of(array), array);
  OK(MXEnginePushSync(double_it, data_of(array), NULL, &cpu, NULL, 0, &variable, 1, NULL, 0, NULL));
  EVENTUALLY(gate.started);
  WAITS_FOR(&gate, MXNDArrayWaitToRead(array));
  CHECK(holds(array, DIMS(2)));
  OK(MXNDArrayFree(array));
}
