/* Helpers that push work to the engine, and gates that block it until a test opens them. */
#ifndef MXBRIDGE_PUSHING_H_
#define MXBRIDGE_PUSHING_H_

#include <pthread.h>

#include "arrays.h"
#include "operator.h"

static const MXContext cpu = {CPU, 0};

/* Waits for another thread to make the condition true. */
#define EVENTUALLY(condition)                                       \
  for (int tries_ = 0; !(condition); usleep(1000)) {                \
    if (++tries_ > 60000) FAIL("%s never became true", #condition); \
  }

/* Sleeps long enough for wrongly scheduled work to run, so that a test would notice it. */
static inline void linger(void) { usleep(20000); }

static inline void push_read(EngineSyncFunc function, void *param, NDArrayHandle array) {
  OK(MXEnginePushSyncND(function, param, NULL, &cpu, &array, 1, NULL, 0, NULL, 0, NULL));
}

static inline void push_write(EngineSyncFunc function, void *param, NDArrayHandle array) {
  OK(MXEnginePushSyncND(function, param, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, NULL));
}

static inline void add_one(void *run_context, void *value) {
  (void)run_context;
  *(float *)value += 1;
}

static inline void double_it(void *run_context, void *value) {
  (void)run_context;
  *(float *)value *= 2;
}

static inline void count_run(void *run_context, void *count) {
  (void)run_context;
  ++*(atomic_int *)count;
}

static inline void fail_now(void *run_context, void *message) {
  (void)run_context;
  OK(MXEngineFailSync(message));
}

/* A float32 vector with no values yet. Nobody has its address, so work on it can be queued. */
static inline NDArrayHandle blank(int64_t length) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64(&length, 1, CPU, 0, 0, FLOAT32, &array));
  return array;
}

/* A float32 vector with every element set to `value`. */
static inline NDArrayHandle filled(int64_t length, const char *value) {
  NDArrayHandle array = blank(length);
  OK(run_operator("_set_value", 0, NULL, &array, "src", value));
  return array;
}

/* A new array that is `array` plus one. */
static inline NDArrayHandle plus_one(NDArrayHandle array) {
  NDArrayHandle sum = NULL;
  OK(run_operator("_plus_scalar", 1, &array, &sum, "scalar", "1"));
  return sum;
}

/* An asynchronous operation that stays open until the test completes it. */
typedef struct {
  MXEngineCallback on_complete;
  atomic_int started;
} Gate;

static inline void start_gate(void *run_context, void *on_start, void *on_complete, void *param) {
  (void)run_context, (void)on_start;
  Gate *gate = param;
  gate->on_complete = *(MXEngineCallback *)on_complete;
  gate->started = 1;
}

enum { READ, WRITE };

/* Pushes a gate on the array, and returns once the gate has started. */
static inline void hold(Gate *gate, NDArrayHandle array, int access) {
  gate->started = 0;
  OK(MXEnginePushAsyncND(start_gate, gate, NULL, &cpu, &array, access == READ, &array, access == WRITE, NULL, 0, "gate",
                         false));
  EVENTUALLY(gate->started);
}

static inline void open_gate(Gate *gate) { OK(MXEngineComplete(&gate->on_complete)); }

static inline void *linger_and_open(void *gate) {
  linger();
  ((Gate *)gate)->started = 2;
  open_gate(gate);
  return NULL;
}

/* The call must not return before another thread has opened the gate. */
#define WAITS_FOR(gate, call)                                         \
  do {                                                                \
    pthread_t opener;                                                 \
    CHECK(pthread_create(&opener, NULL, linger_and_open, gate) == 0); \
    OK(call);                                                         \
    CHECK((gate)->started == 2);                                      \
    pthread_join(opener, NULL);                                       \
  } while (0)

#endif
