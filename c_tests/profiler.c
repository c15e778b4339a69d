/* The profiler's functions refuse misuse. tests/debugging/test_profiler.py checks what they record. */
#include "engine/pushing.h"

static int configure(const char *key, const char *value) { return MXSetProfilerConfig(1, &key, &value); }

TEST(a_dump_needs_a_profiler_that_has_run) { FAILS(MXDumpProfile(1), "has never run"); }

TEST(a_bad_setting_is_named) {
  FAILS(configure("file", "a.json"), "no setting \"file\"; the settings are filename");
  FAILS(configure("profile_all", "yes"), "profile_all is \"yes\"");
  FAILS(configure("dump_period", "0"), "dump_period is \"0\"");
  FAILS(configure("dump_period", "nan"), "dump_period is \"nan\"");
  FAILS(configure("profile_process", "server"), "every process is a \"worker\"");
  FAILS(configure("filename", NULL), "filename is NULL");
  FAILS(MXSetProfilerConfig(-1, NULL, NULL), "cannot have -1 items");
  FAILS(MXSetProfilerState(2), "state is 2");
  FAILS(MXSetProcessProfilerState(1, 1, NULL), "no servers");
  const char *text;
  FAILS(MXAggregateProfileStatsPrint(&text, 0, 2, 0, 0), "format is 2");
  FAILS(MXAggregateProfileStatsPrint(&text, 0, 0, -1, 0), "sort_by is -1");
}

TEST(a_trace_that_cannot_be_written_is_refused_at_the_start) {
  OK(configure("filename", "/no/such/directory/trace.json"));
  FAILS(MXSetProfilerState(1), "cannot write the trace \"/no/such/directory/trace.json\"");
  CHECK_EQ(MXGetLastErrorDetail(), MXErrorDetail_FileNotFound);
  OK(configure("filename", "/dev/zero"));
  FAILS(MXSetProfilerState(1), "not a regular file");
}

TEST(the_profilers_handles_are_checked) {
  ProfileHandle domain, task, counter;
  OK(MXProfileCreateDomain("mine", &domain));
  OK(MXProfileCreateTask(domain, "task", &task));
  OK(MXProfileCreateCounter(domain, "counter", &counter));
  FAILS(MXProfileCreateTask(task, "task", &task), "wrong kind");
  FAILS(MXProfileDurationStart(counter), "is a counter");
  FAILS(MXProfileSetCounter(task, 1), "a counter is needed");
  FAILS(MXProfileSetMarker(domain, "now", "galaxy"), "scope is \"galaxy\"");
  OK(MXProfileSetCounter(counter, INT64_MAX));
  FAILS(MXProfileAdjustCounter(counter, 1), "would not fit");
  OK(MXProfileDestroyHandle(task));
  OK(MXProfileDestroyHandle(counter));
  FAILS(MXProfileDurationStop(task), "already freed");
  OK(MXProfileDestroyHandle(domain));
  OK(MXProfileSetMarker(domain, "a domain is never freed", "thread"));
  FAILS(MXNVTXRangePop(), "no open range");
}

static void *work(void *task) {
  NDArrayHandle array = filled(70000, "1");
  for (int i = 0; i < 20; i++) {
    OK(MXProfileDurationStart(task));
    FREE(plus_one(array));
    OK(MXProfileDurationStop(task));
  }
  FREE(array);
  return NULL;
}

TEST(threads_are_all_counted) {
  ProfileHandle task;
  OK(MXProfileCreateEvent("step", &task));
  OK(configure("filename", "/dev/null"));
  OK(MXSetProfilerState(1));
  pthread_t threads[3];
  for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, work, task) == 0);
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  OK(MXNDArrayWaitAll());
  OK(MXDumpProfile(1));
  const char *json;
  OK(MXAggregateProfileStatsPrint(&json, 1, 1, 0, 0));
  CHECK(strstr(json, "\"step\": {\"Count\": 60,") && strstr(json, "\"_plus_scalar\": {\"Count\": 60,"));
  OK(MXProfileDestroyHandle(task));
}
