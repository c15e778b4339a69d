/* fork and exit while the engine is busy. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "pushing.h"

static void in_a_child(void (*body)(void)) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(60);
    body();
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK_EQ(status, 0);
}

static void use_the_engine(void) {
  NDArrayHandle array = counting(DIMS(1));
  atomic_int runs = 0;
  push_write(add_one, data_of(array), array);
  push_read(count_run, &runs, array);
  EVENTUALLY(runs == 1); /* With no wait, only a worker can have run it. */
  CHECK(holds(array, DIMS(1)));
  OK(MXNDArrayFree(array));
}

static NDArrayHandle busy, idle;
static atomic_int stop;

/* Work that was in flight may be lost to the child. Its first wait then says so, but it returns. */
static void use_what_was_inherited(void) {
  use_the_engine();
  push_write(add_one, data_of(idle), idle);
  CHECK(holds(idle, DIMS(1, 1)));
  if (MXNDArrayWaitToWrite(busy) != 0) CHECK(strstr(MXGetLastError(), "fork"));
  OK(MXNDArraySyncCopyFromCPU(busy, (float[]){3}, 1));
  push_write(double_it, data_of(busy), busy);
  CHECK(holds(busy, DIMS(6)));
  if (MXNDArrayWaitAll() != 0) CHECK(strstr(MXGetLastError(), "fork"));
  OK(MXNDArrayWaitAll());
}

static void *keep_busy(void *pushes) {
  while (!stop) {
    for (int i = 0; i < 100; i++, ++*(int *)pushes) push_write(add_one, data_of(busy), busy);
    OK(MXNDArrayFree(counting(DIMS(64))));
    OK(MXNDArrayWaitToRead(busy));
  }
  return NULL;
}

TEST(both_processes_work_after_a_fork_while_another_thread_pushes) {
  busy = counting(DIMS(1)), idle = counting(DIMS(2));
  int pushes = 0;
  pthread_t pusher;
  CHECK(pthread_create(&pusher, NULL, keep_busy, &pushes) == 0);
  for (int i = 0; i < 40; i++) in_a_child(use_what_was_inherited);
  stop = 1;
  pthread_join(pusher, NULL);
  CHECK(pushes >= 1 << 24 || holds(busy, DIMS(pushes)));
  OK(MXNDArrayFree(busy));
  OK(MXNDArrayFree(idle));
}

/* The longest array that an operator holds without the engine's lock, so that a fork often comes during a hold. */
enum { HELD_LENGTH = 16384 };

static void *keep_adding(void *unused) {
  while (!stop) {
    OK(run_operator("_plus_scalar", 1, &busy, &busy, "scalar", "1"));
    /* A call during a fork is queued. Without this wait, all later ones would queue up behind it. */
    OK(MXNDArrayWaitToWrite(busy));
  }
  return unused;
}

static void find_the_array_whole_and_writable(void) {
  static float copy[HELD_LENGTH];
  /* An operator that the fork kept from its hold may have had a grant, which the child reports as lost work. */
  if (MXNDArraySyncCopyToCPU(busy, copy, HELD_LENGTH) != 0) CHECK(strstr(MXGetLastError(), "fork"));
  CHECK_EQ(copy[0], copy[HELD_LENGTH - 1]);
  OK(run_operator("_set_value", 0, NULL, &busy, "src", "1"));
  OK(MXNDArrayWaitToWrite(busy));
}

TEST(a_fork_never_splits_a_small_operator_of_another_thread) {
  busy = filled(HELD_LENGTH, "0"), stop = 0;
  pthread_t adder;
  CHECK(pthread_create(&adder, NULL, keep_adding, NULL) == 0);
  for (int i = 0; i < 100; i++) in_a_child(find_the_array_whole_and_writable);
  stop = 1;
  pthread_join(adder, NULL);
  OK(MXNDArrayFree(busy));
}

TEST(both_processes_work_after_a_fork_with_an_operation_left_open) {
  busy = counting(DIMS(1)), idle = counting(DIMS(2));
  Gate gate;
  hold(&gate, busy, WRITE);
  push_write(add_one, data_of(busy), busy);
  in_a_child(use_what_was_inherited);
  open_gate(&gate);
  CHECK(holds(busy, DIMS(1)) && holds(idle, DIMS(0, 1)));
  OK(MXNDArrayFree(busy));
  OK(MXNDArrayFree(idle));
}

static NDArrayHandle in_segment, in_mapping, in_heap;
static Gate reader;

static void find_shared_work_left_to_the_parent(void) {
  FAILS(MXNDArrayWaitToWrite(in_segment), "only the parent runs it");
  FAILS(MXNDArrayWaitToWrite(in_mapping), "only the parent runs it");
  CHECK(holds(in_heap, DIMS(2)));
}

TEST(queued_work_on_shared_memory_runs_only_in_the_parent) {
  OK(MXNDArrayCreate64((int64_t[]){1}, 1, MXDeviceType_CpuShared, 0, 0, FLOAT32, &in_segment));
  Producer mapped, plain;
  produce(&mapped, DIMS(1));
  produce(&plain, DIMS(1));
  void *page = mmap(NULL, sizeof(float), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  mapped.plain.dl_tensor.data = page;
  NDArrayHandle arrays[] = {in_segment, in_mapping = import(&mapped), in_heap = import(&plain)};
  /* A reader that the child abandons poisons nothing, so the work behind it could run in the child. */
  OK(MXEnginePushAsyncND(start_gate, &reader, NULL, &cpu, arrays, COUNT(arrays), NULL, 0, NULL, 0, NULL, false));
  EVENTUALLY(reader.started);
  for (int i = 0; i < COUNT(arrays); i++) {
    push_write(add_one, data_of(arrays[i]), arrays[i]);
    OK(run_operator("_plus_scalar", 1, arrays + i, arrays + i, "scalar", "1"));
  }
  in_a_child(find_shared_work_left_to_the_parent);
  open_gate(&reader);
  for (int i = 0; i < COUNT(arrays); i++) CHECK(holds(arrays[i], DIMS(2)));
  for (int i = 0; i < COUNT(arrays); i++) OK(MXNDArrayFree(arrays[i]));
  munmap(page, sizeof(float));
}

static FILE *errors;
static NDArrayHandle failed;

static void fail_unnoticed(const char *message) {
  Gate gate;
  hold(&gate, failed = counting(DIMS(1)), WRITE);
  OK(MXEngineFail(&gate.on_complete, message));
}

static void exit_after_a_failure(void) {
  dup2(fileno(errors), STDERR_FILENO);
  fail_unnoticed("the child's fault");
  exit(0);
}

TEST(a_process_prints_its_own_unreported_failures_at_exit) {
  char printed[200] = {0};
  errors = tmpfile();
  fail_unnoticed("the parent's fault");
  in_a_child(exit_after_a_failure);
  rewind(errors);
  CHECK(fread(printed, 1, sizeof printed - 1, errors) > 0);
  CHECK(strstr(printed, "nothing waited for it") && strstr(printed, "the child's fault\n"));
  fclose(errors);
  FAILS(MXNDArrayWaitAll(), "the parent's fault");
  OK(MXNDArrayFree(failed));
}

static void exit_with_work_queued(void) {
  static Gate never_opened;
  NDArrayHandle blocked = counting(DIMS(1)), running = counting(DIMS(1));
  hold(&never_opened, blocked, WRITE);
  for (int i = 0; i < 10000; i++) {
    push_write(add_one, data_of(blocked), blocked);
    push_write(add_one, data_of(running), running);
  }
  exit(0);
}

TEST(a_process_exits_with_work_queued) {
  for (int i = 0; i < 5; i++) in_a_child(exit_with_work_queued);
}

TEST(the_engine_works_after_shutdown) {
  use_the_engine();
  OK(MXNotifyShutdown());
  OK(MXNotifyShutdown());
  use_the_engine();
}
