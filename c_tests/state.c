/* MXDumpState from C. tests/debugging/test_state.py checks its fields. */
#include "engine/pushing.h"

static const char *dump(void) {
  const char *json;
  OK(MXDumpState(&json));
  return json;
}

static void *wait_for(void *array) {
  OK(MXNDArrayWaitToRead(array));
  return NULL;
}

TEST(the_state_is_dumped_while_a_thread_hangs) {
  NDArrayHandle array = counting(DIMS(3));
  Gate gate;
  hold(&gate, array, WRITE);
  pthread_t waiter;
  CHECK(pthread_create(&waiter, NULL, wait_for, array) == 0);
  EVENTUALLY(strstr(dump(), "the operation \\\"gate\\\", which has started, but has not been completed"));
  CHECK(strstr(dump(), "\"name\":\"gate\",\"stage\":\"awaiting_completion\""));
  open_gate(&gate);
  pthread_join(waiter, NULL);
  FREE(array);
  CHECK(strstr(dump(), "\"operations\": [],\n\"waits\": [],\n\"handles\": [],"));
  FAILS(MXDumpState(NULL), "json is NULL");
}

static atomic_int is_over;

static void *churn(void *unused) {
  while (!is_over) {
    NDArrayHandle array = filled(70000, "1"), sum = plus_one(array);
    DLManagedTensor *tensor = export(sum);
    FREE(array, sum);
    tensor->deleter(tensor);
  }
  return unused;
}

TEST(handles_may_come_and_go_during_a_dump) {
  pthread_t threads[2];
  for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  EVENTUALLY(strstr(dump(), "\"kind\":\"array\""));
  for (int i = 0; i < 50; i++) CHECK(strstr(dump(), "\"pools\""));
  is_over = 1;
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}
