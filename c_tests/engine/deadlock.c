/* Waits that could never end are refused, and those that can end do. */
#include "pushing.h"

typedef struct {
  NDArrayHandle array;
  atomic_int may_start, kind;
} Wait;

static void wait_for_array(void *run_context, void *param) {
  (void)run_context;
  Wait *wait = param;
  EVENTUALLY(wait->may_start);
  wait->kind = MXNDArrayWaitToRead(wait->array) == 0 ? MXErrorKind_None : MXGetLastErrorKind();
}

TEST(a_wait_on_work_that_depends_on_the_waiting_function_is_refused) {
  NDArrayHandle own = counting(DIMS(1)), between = counting(DIMS(1));
  Wait wait = {counting(DIMS(1)), 0, -1};
  push_write(wait_for_array, &wait, own);
  OK(MXEnginePushSyncND(add_one, data_of(between), NULL, &cpu, &own, 1, &between, 1, NULL, 0, NULL));
  OK(MXEnginePushSyncND(add_one, data_of(wait.array), NULL, &cpu, &between, 1, &wait.array, 1, NULL, 0, NULL));
  wait.may_start = 1;
  OK(MXNDArrayWaitAll());
  CHECK(wait.kind == MXErrorKind_Deadlock && holds(wait.array, DIMS(1)));
  OK(MXNDArrayFree(own));
  OK(MXNDArrayFree(between));
  OK(MXNDArrayFree(wait.array));
}

TEST(more_waiting_functions_than_workers_leave_room_for_what_they_wait_for) {
  NDArrayHandle awaited = counting(DIMS(1));
  Gate gate;
  hold(&gate, awaited, WRITE);
  push_write(add_one, data_of(awaited), awaited);
  Wait waits[20];
  for (int i = 0; i < COUNT(waits); i++) {
    waits[i] = (Wait){awaited, 1, -1};
    OK(MXEnginePushSyncND(wait_for_array, &waits[i], NULL, &cpu, NULL, 0, NULL, 0, NULL, 1, NULL));
  }
  atomic_int runs = 0;
  OK(MXEnginePushSyncND(count_run, &runs, NULL, &cpu, NULL, 0, NULL, 0, NULL, 0, NULL));
  EVENTUALLY(runs == 1);
  open_gate(&gate);
  OK(MXNDArrayWaitAll());
  for (int i = 0; i < COUNT(waits); i++) CHECK_EQ(waits[i].kind, MXErrorKind_None);
  OK(MXNDArrayFree(awaited));
}

static void *linger_then_hold_another(void *gates) {
  NDArrayHandle other = counting(DIMS(1));
  for (int i = 0; i < 10; i++) linger();
  hold((Gate *)gates + 1, other, WRITE);
  OK(MXNDArrayFree(other));
  open_gate(gates);
  return NULL;
}

TEST(a_wait_for_all_ignores_what_another_thread_pushes_later) {
  NDArrayHandle array = counting(DIMS(1));
  Gate gates[2];
  hold(&gates[0], array, WRITE);
  pthread_t other;
  CHECK(pthread_create(&other, NULL, linger_then_hold_another, gates) == 0);
  int is_done;
  OK(MXNDArrayWaitAllFor(30000, &is_done));
  pthread_join(other, NULL);
  CHECK(is_done);
  open_gate(&gates[1]);
  OK(MXNDArrayFree(array));
}

static NDArrayHandle pushers_array, inner_array;

static void push_a_function_that_waits_for_this_one(void *run_context, void *wait) {
  push_write(wait_for_array, wait, inner_array);
  add_one(run_context, data_of(pushers_array));
}

/* NaiveEngine must not run the inner function inside the outer one. */
TEST(a_function_may_wait_for_the_function_that_pushed_it) {
  pushers_array = counting(DIMS(1)), inner_array = counting(DIMS(1));
  Wait wait = {pushers_array, 1, -1};
  push_write(push_a_function_that_waits_for_this_one, &wait, pushers_array);
  OK(MXNDArrayWaitAll());
  CHECK(wait.kind == MXErrorKind_None && holds(pushers_array, DIMS(1)));
  OK(MXNDArrayFree(pushers_array));
  OK(MXNDArrayFree(inner_array));
}
