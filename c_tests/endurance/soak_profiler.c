/* Threads share the profiler's objects and destroy each other's while it records. SOAK_ROUNDS makes it longer. */
#include <stdatomic.h>

#include "rounds.h"

enum { TRIPS = 50 };

static ProfileHandle domain, task, counter;
static _Atomic(ProfileHandle) passed_on;

static void *work(void *number) {
  for (int trip = 0; trip < TRIPS; trip++) {
    ProfileHandle unfinished;
    OK(MXProfileDurationStart(task));
    OK(MXProfileAdjustCounter(counter, 1));
    /* It is destroyed with starts that had no stop, which must be forgotten with it. */
    OK(MXProfileCreateFrame(domain, "unfinished", &unfinished));
    OK(MXProfileDurationStart(unfinished));
    OK(MXProfileDestroyHandle(atomic_exchange(&passed_on, unfinished)));
    was_live(MXProfileDurationStart(unfinished));
    OK(MXProfileSetMarker(domain, "trip", "thread"));
    OK(MXProfileDurationStop(task));
    if (trip == (intptr_t)number) OK(MXDumpProfile(0));
  }
  return NULL;
}

static void one_round(void) {
  const char *statistics;
  OK(MXSetProfilerConfig(2, (const char *[]){"filename", "fresh"}, (const char *[]){"trace", "True"}));
  OK(MXSetProfilerState(1));
  OK(MXProfileCreateTask(domain, "task", &task));
  OK(MXProfileCreateCounter(domain, "counter", &counter));
  run_threads(work);
  OK(MXProfileDestroyHandle(atomic_exchange(&passed_on, NULL)));
  OK(MXProfileDestroyHandle(task));
  OK(MXProfileDestroyHandle(counter));
  OK(MXDumpProfile(1));
  OK(MXAggregateProfileStatsPrint(&statistics, 0, 1, 0, 0));
  _Static_assert(THREADS * TRIPS == 200, "the counts below");
  CHECK(strstr(statistics, "\"task\": {\"Count\": 200,") && !strstr(statistics, "unfinished"));
  CHECK(strstr(statistics, "\"counter\": {\"Count\": 200, \"Min\": 1, \"Max\": 200, \"Avg\": 100.5}"));
  CHECK(unlink("trace") == 0);
}

TEST(the_profiler_counts_every_event_and_leaves_memory_flat) {
  OK(MXProfileCreateDomain("soak", &domain));
  soak(one_round, 30);
}
