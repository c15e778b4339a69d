/* fork and exit while the engine is busy. */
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
