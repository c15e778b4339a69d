/* The engine's threads and settings. CMakeLists.txt runs each test alone, with its environment. */
#include <dirent.h>
#include <sys/resource.h>

#include "pushing.h"

static int thread_count(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static struct rusage usage(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

static long cpu_microseconds(struct rusage usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
}

TEST(threads_start_on_first_need_and_sleep_when_idle) {
  NDArrayHandle array = counting(DIMS(2)), again;
  OK(MXNDArrayFromDLPack(export(array), true, &again));
  OK(MXNDArraySyncCopyFromNDArray(again, array, -1));
  OK(MXNDArrayFree(again));
  OK(MXNDArrayWaitToWrite(array));
  OK(MXNDArrayWaitAll());
  CHECK_EQ(thread_count(), 1);

  atomic_int runs = 0;
  push_write(count_run, &runs, array);
  EVENTUALLY(runs == 1);
  CHECK(thread_count() > 1);
  usleep(100000);
  struct rusage before = usage();
  usleep(400000);
  struct rusage after = usage();
  /* A worker that spun would use CPU time, and one that polled would be switched in and out. */
  CHECK(cpu_microseconds(after) - cpu_microseconds(before) < 20000);
  CHECK(after.ru_nvcsw - before.ru_nvcsw < 6);
  OK(MXNDArrayFree(array));
}

static atomic_int occupied, may_leave;

static void occupy_a_worker(void *run_context, void *unused) {
  (void)run_context, (void)unused;
  occupied++;
  EVENTUALLY(may_leave);
}

static void push_free_standing(EngineSyncFunc function, void *param, int priority) {
  OK(MXEnginePushSyncND(function, param, NULL, &cpu, NULL, 0, NULL, 0, NULL, priority, NULL));
}

TEST(the_worker_count_is_honoured) {
  int workers = atoi(getenv("MXNET_CPU_WORKER_NTHREADS"));
  for (int i = 0; i < 8; i++) push_free_standing(occupy_a_worker, NULL, 0);
  EVENTUALLY(occupied >= workers);
  linger();
  CHECK_EQ(occupied, workers);
  may_leave = 1;
  OK(MXNDArrayWaitAll());
  CHECK_EQ(occupied, 8);
}

static char order[8];
static atomic_int finished;

static void append(void *run_context, void *letter) {
  strcat(order, letter);
  count_run(run_context, &finished);
}

TEST(higher_priority_runs_first) {
  push_free_standing(occupy_a_worker, NULL, 0);
  EVENTUALLY(occupied);
  push_free_standing(append, "e", -3);
  push_free_standing(append, "c", 0);
  push_free_standing(append, "a", 9);
  push_free_standing(append, "d", 0);
  push_free_standing(append, "b", 2);
  may_leave = 1;
  EVENTUALLY(finished == 5);
  CHECK(strcmp(order, "abcde") == 0);
}

static void push_from_a_callback(void *run_context, void *array) {
  push_write(double_it, data_of(array), array);
  add_one(run_context, data_of(array));
}

TEST(the_naive_engine_runs_work_at_once) {
  NDArrayHandle array = counting(DIMS(1));
  float *value = data_of(array);
  push_write(add_one, value, array);
  CHECK_EQ(*value, 1);
  push_write(push_from_a_callback, array, array);
  CHECK_EQ(*value, 4);
  CHECK_EQ(thread_count(), 1);
  OK(MXNDArrayFree(array));
}
