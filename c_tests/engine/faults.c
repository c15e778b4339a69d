/* Mistakes and failures in pushed work. None may hang or crash. */
#include "pushing.h"

TEST(an_array_freed_under_queued_work_lives_until_the_work_is_done) {
  Producer producer;
  produce(&producer, DIMS(1));
  NDArrayHandle borrowed = import(&producer), owned = counting(DIMS(1));
  Gate gate;
  hold(&gate, borrowed, WRITE);
  push_write(add_one, producer.data, borrowed);
  OK(MXEnginePushSyncND(add_one, data_of(owned), NULL, &cpu, &borrowed, 1, &owned, 1, NULL, 0, NULL));
  OK(MXNDArrayFree(borrowed));
  OK(MXNDArrayFree(owned));
  /* This would reuse the freed array's memory, if that had been released. */
  NDArrayHandle next = counting(DIMS(1));
  CHECK_EQ(producer.releases, 0);
  open_gate(&gate);
  OK(MXNDArrayWaitAll());
  CHECK(producer.data[0] == 1 && holds(next, DIMS(0)));
  EVENTUALLY(producer.releases == 1);
  OK(MXNDArrayFree(next));
}

static pthread_mutex_t interpreter_lock = PTHREAD_MUTEX_INITIALIZER;

static void release_under_lock(DLManagedTensor *self) {
  pthread_mutex_lock(&interpreter_lock);
  release_plain(self);
  pthread_mutex_unlock(&interpreter_lock);
}

/* The lock stands for Python's GIL, which NumPy's and PyTorch's deleters take. */
TEST(no_wait_on_an_array_depends_on_a_producers_deleter) {
  Producer producer;
  produce(&producer, DIMS(1));
  producer.plain.deleter = release_under_lock;
  NDArrayHandle borrowed = import(&producer), result = counting(DIMS(1));
  Gate gate;
  pthread_mutex_lock(&interpreter_lock);
  hold(&gate, result, WRITE);
  OK(MXEnginePushSyncND(add_one, data_of(result), NULL, &cpu, &borrowed, 1, &result, 1, NULL, 0, NULL));
  push_write(add_one, data_of(result), result);
  OK(MXNDArrayFree(borrowed));
  open_gate(&gate);
  CHECK(holds(result, DIMS(2)));
  pthread_mutex_unlock(&interpreter_lock);
  EVENTUALLY(producer.releases == 1);
  OK(MXNDArrayFree(result));
}

TEST(an_array_named_twice_or_as_both_read_and_write_is_written) {
  NDArrayHandle names[3] = {counting(DIMS(1))}, array = names[1] = names[0];
  OK(MXNDArrayDetach(array, &names[2]));
  Gate gate;
  hold(&gate, array, READ);
  for (int reads = 0; reads <= 3; reads++) {
    OK(MXEnginePushSyncND(add_one, data_of(array), NULL, &cpu, names, reads, names, 3, NULL, 0, NULL));
  }
  atomic_int runs = 0;
  OK(MXEnginePushSyncND(count_run, &runs, NULL, &cpu, names, 3, NULL, 0, NULL, 0, NULL));
  linger();
  CHECK_EQ(*(float *)data_of(array), 0);
  open_gate(&gate);
  OK(MXNDArrayWaitToWrite(array));
  CHECK(holds(array, DIMS(4)) && runs == 1);
  OK(MXNDArrayFree(names[2]));
  OK(MXNDArrayFree(array));
}

TEST(the_next_wait_reports_a_failure_once_and_the_array_works_again) {
  NDArrayHandle input = counting(DIMS(1)), array = counting(DIMS(1));
  OK(MXEnginePushSyncND(fail_now, "disk on fire", NULL, &cpu, &input, 1, &array, 1, NULL, 0, "checkpoint"));
  OK(MXNDArrayWaitToWrite(input));
  FAILS(MXNDArrayWaitToRead(array), "disk on fire");
  CHECK(strstr(MXGetLastError(), "checkpoint"));
  OK(MXNDArrayWaitToRead(array));
  OK(MXNDArrayWaitAll());

  Gate gate;
  hold(&gate, array, WRITE);
  OK(MXEngineFail(&gate.on_complete, "peer went away"));
  FAILS(MXNDArrayWaitAll(), "peer went away");
  push_write(add_one, data_of(array), array);
  CHECK(holds(array, DIMS(1)));
  OK(MXNDArrayFree(input));
  OK(MXNDArrayFree(array));
}

static atomic_int deletions;
static void count_deletion(void *param) { deletions += param != NULL; }

TEST(a_failure_skips_dependent_work_and_reaches_its_outputs) {
  NDArrayHandle broken = counting(DIMS(1)), derived = counting(DIMS(1));
  float value = 7;
  deletions = 0;
  push_write(fail_now, "first cause", broken);
  OK(MXEnginePushSyncND(add_one, data_of(derived), count_deletion, &cpu, &broken, 1, &derived, 1, NULL, 0, NULL));
  FAILS(MXNDArraySyncCopyToCPU(derived, &value, 1), "first cause");
  CHECK(value == 7 && holds(derived, DIMS(0)));
  EVENTUALLY(deletions == 1);
  OK(MXNDArrayFree(broken));
  OK(MXNDArrayFree(derived));
  OK(MXNDArrayWaitAll());
}

TEST(a_no_skip_function_runs_despite_a_failure) {
  NDArrayHandle array = counting(DIMS(1));
  push_write(fail_now, "still reported", array);
  OK(MXEnginePushSyncND(add_one, data_of(array), NULL, &cpu, NULL, 0, &array, 1, &(int){MXFnProperty_NoSkip}, 0, NULL));
  FAILS(MXNDArrayWaitToRead(array), "still reported");
  CHECK(holds(array, DIMS(1)));
  FAILS(MXEngineFailSync("from no function"), "function");
  OK(MXNDArrayFree(array));
}

TEST(a_refused_push_runs_nothing_and_deletes_the_parameter) {
  NDArrayHandle array = counting(DIMS(1)), mixed[] = {array, (void *)0xBAD};
  Producer producer;
  produce(&producer, DIMS(1));
  producer.versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  NDArrayHandle read_only = import_versioned(&producer);
  atomic_int runs = 0;
  deletions = 0;
#define PUSH(function, context, reads, read_count, writes, write_count) \
  MXEnginePushSyncND(function, &runs, count_deletion, context, reads, read_count, writes, write_count, NULL, 0, NULL)
  FAILS(PUSH(NULL, &cpu, NULL, 0, &array, 1), "NULL");
  FAILS(PUSH(count_run, NULL, NULL, 0, &array, 1), "ctx_handle");
  FAILS(PUSH(count_run, (&(MXContext){99, 0}), NULL, 0, &array, 1), "99");
  FAILS(PUSH(count_run, &cpu, NULL, 1, &array, 1), "NULL");
  FAILS(PUSH(count_run, &cpu, &array, -1, NULL, 0), "-1");
  FAILS(PUSH(count_run, &cpu, NULL, 0, mixed, 2), "handle");
  FAILS(PUSH(count_run, &cpu, NULL, 0, &read_only, 1), "read-only");
  FAILS(MXEnginePushSync(count_run, &runs, count_deletion, &cpu, &mixed[1], 1, NULL, 0, NULL, 0, NULL), "handle");
  OK(MXNDArrayWaitAll());
  CHECK(runs == 0 && deletions == 8);
  OK(MXNDArrayFree(read_only));
  OK(MXNDArrayFree(array));
}

static void use_the_library(void *run_context, void *array) {
  NDArrayHandle scratch = counting(DIMS(1));
  push_write(add_one, data_of(scratch), scratch);
  CHECK(holds(scratch, DIMS(1)));
  OK(MXNDArrayFree(scratch));
  add_one(run_context, data_of(array));
  if (*(float *)data_of(array) < 5) push_write(use_the_library, array, array);
}

TEST(a_callback_may_call_the_library_push_work_and_wait_for_other_arrays) {
  NDArrayHandle array = counting(DIMS(1));
  push_write(use_the_library, array, array);
  EVENTUALLY(holds(array, DIMS(5)));
  OK(MXNDArrayFree(array));
}

static void wait_for_itself(void *run_context, void *array) {
  float value;
  FAILS(MXNDArrayWaitToRead(array), "its own array");
  FAILS(MXNDArrayWaitToWrite(array), "its own array");
  FAILS(MXNDArraySyncCopyToCPU(array, &value, 1), "its own array");
  FAILS(MXNDArrayWaitAll(), "engine function");
  Gate gate;
  FAILS(MXEnginePushAsyncND(start_gate, &gate, NULL, &cpu, &array, 1, NULL, 0, NULL, 0, NULL, true), "its own array");
  add_one(run_context, data_of(array));
}

TEST(a_callback_that_waits_for_its_own_array_gets_an_error) {
  NDArrayHandle array = counting(DIMS(1));
  push_write(wait_for_itself, array, array);
  CHECK(holds(array, DIMS(1)));
  OK(MXNDArrayFree(array));
}

static NDArrayHandle held;
static pthread_t completer;

static void wait_in_a_deleter(void *gate) {
  /* On a busy machine the function may return last, when the operation no longer holds anything. */
  if (pthread_equal(pthread_self(), completer))
    wait_for_itself(gate, held);
  else
    add_one(gate, data_of(held));
}

TEST(a_deleter_that_waits_for_its_own_array_gets_an_error_on_the_completing_thread) {
  held = counting(DIMS(1)), completer = pthread_self();
  Gate gate = {0};
  OK(MXEnginePushAsyncND(start_gate, &gate, wait_in_a_deleter, &cpu, NULL, 0, &held, 1, NULL, 0, NULL, false));
  EVENTUALLY(gate.started);
  linger(); /* The function returns first, so the completion deletes the parameter. */
  open_gate(&gate);
  OK(MXNDArrayWaitAll());
  CHECK(holds(held, DIMS(1)));
  OK(MXNDArrayFree(held));
}

static void complete_twice(void *run_context, void *on_start, void *on_complete, void *runs) {
  (void)on_start;
  count_run(run_context, runs);
  OK(MXEngineComplete(on_complete));
  FAILS(MXEngineComplete(on_complete), "already");
}

TEST(a_second_completion_is_an_error_and_touches_no_later_operation) {
  NDArrayHandle array = counting(DIMS(1));
  atomic_int runs = 0;
  OK(MXEnginePushAsyncND(complete_twice, &runs, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL, false));
  Gate done, later;
  hold(&done, array, WRITE);
  open_gate(&done);
  hold(&later, array, WRITE);
  FAILS(MXEngineComplete(&done.on_complete), "already");
  FAILS(MXEngineFail(&done.on_complete, "late"), "already");
  FAILS(MXEngineComplete(NULL), "NULL");
  done.on_complete.callback(done.on_complete.engine, done.on_complete.param, NULL);
  WAITS_FOR(&later, MXNDArrayWaitToRead(array));
  CHECK_EQ(runs, 1);
  OK(MXNDArrayFree(array));
}

/* Results that the library keeps for a thread until the thread calls the same function again. */
typedef struct {
  NDArrayHandle *outputs;
  const int64_t *extents;
  const char *bytes;
  size_t size;
} Lists;

static Lists ask_for_lists(NDArrayHandle array) {
  Lists lists = {0};
  AtomicSymbolCreator copy;
  OK(NNGetOpHandle("_copy", &copy));
  OK(MXImperativeInvoke(copy, 1, &array, &(int){0}, &lists.outputs, 0, NULL, NULL, NULL));
  OK(MXNDArrayGetShape64(array, &(int){0}, &lists.extents));
  OK(MXNDArraySaveRawBytes(array, &lists.size, &lists.bytes));
  return lists;
}

static void use_lists(void *run_context, void *runner) {
  (void)run_context;
  NDArrayHandle array = counting(DIMS(3));
  Lists lists = ask_for_lists(array);
  CHECK_EQ(lists.extents[0], 3);
  OK(MXNDArrayFree(lists.outputs[0]));
  OK(MXNDArrayFree(array));
  *(pthread_t *)runner = pthread_self();
}

TEST(a_function_that_runs_during_a_wait_leaves_the_waiters_lists_alone) {
  NDArrayHandle array = counting(DIMS(2));
  Lists lists = ask_for_lists(array);
  NDArrayHandle copy = lists.outputs[0];
  char bytes[256];
  CHECK(lists.size <= sizeof bytes);
  memcpy(bytes, lists.bytes, lists.size);
  /* A worker may run the function before the waiter does. */
  for (int tries = 0, ran_here = 0; tries < 200 && !ran_here; tries++) {
    pthread_t runner;
    push_write(use_lists, &runner, array);
    OK(MXNDArrayWaitToRead(array));
    ran_here = pthread_equal(runner, pthread_self());
  }
  CHECK(lists.outputs[0] == copy);
  CHECK_EQ(lists.extents[0], 2);
  CHECK(memcmp(bytes, lists.bytes, lists.size) == 0);
  OK(MXNDArrayFree(copy));
  OK(MXNDArrayFree(array));
}
