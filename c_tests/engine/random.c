/* Seeded random programs give the result of running their steps one by one.
 *
 * The steps touch memory with no lock of their own, so a race detector checks the engine's ordering too. */
#include <sched.h>

#include "operator.h"
#include "pushing.h"

enum { ARRAYS = 6, STEPS = 400, PROGRAMS = 24, PUSHERS = 3 };

typedef struct {
  int read_count, write_count;
  uint64_t *reads[3], *writes[2], salt;
  MXEngineCallback on_complete;
} Step;

static void compute(void *run_context, void *param) {
  (void)run_context;
  Step *step = param;
  uint64_t mix = step->salt;
  for (int i = 0; i < step->read_count; i++) mix = mix * 1000003 + *step->reads[i];
  if (step->salt % 16 == 0) sched_yield();
  for (int i = 0; i < step->write_count; i++) *step->writes[i] = *step->writes[i] * 31 + mix;
}

static void *compute_and_complete(void *param) {
  compute(NULL, param);
  MXEngineCallback on_complete = ((Step *)param)->on_complete;
  OK(MXEngineComplete(&on_complete));
  return NULL;
}

static void start(void *run_context, void *on_start, void *on_complete, void *param) {
  (void)run_context, (void)on_start;
  Step *step = param;
  step->on_complete = *(MXEngineCallback *)on_complete;
  if (step->salt % 8) {
    compute_and_complete(step);
  } else {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, compute_and_complete, step) == 0);
    pthread_detach(thread);
  }
}

static void check_serial_result(unsigned seed, NDArrayHandle array, uint64_t expected) {
  uint64_t actual;
  OK(MXNDArraySyncCopyToCPU(array, &actual, 1));
  if (actual != expected) FAIL("seed %u does not give the serial result", seed);
}

/* Small operators run inline when they can, so they take another path through the engine. */
static void add_into(NDArrayHandle inputs[2], NDArrayHandle *output) {
  OK(run_operator("broadcast_add", 2, inputs, output, NULL, NULL));
}

static void run_program(const unsigned seed) {
  unsigned state = seed;
  NDArrayHandle arrays[ARRAYS];
  uint64_t model[ARRAYS] = {0};
  for (int i = 0; i < ARRAYS; i++) {
    OK(MXNDArrayCreate((uint32_t[]){1}, 1, CPU, 0, 0, MXDType_Uint64, &arrays[i]));
    OK(MXNDArraySyncCopyFromCPU(arrays[i], &model[i], 1));
  }
  for (int count = 0; count < STEPS; count++) {
    Step serial = {.read_count = rand_r(&state) % 4, .write_count = rand_r(&state) % 3, .salt = rand_r(&state)};
    Step *step = memcpy(malloc(sizeof serial), &serial, sizeof serial);
    NDArrayHandle reads[3], writes[2];
    for (int i = 0; i < 3; i++) {
      int pick = rand_r(&state) % ARRAYS;
      serial.reads[i] = &model[pick], step->reads[i] = data_of(reads[i] = arrays[pick]);
    }
    for (int i = 0; i < 2; i++) {
      int pick = rand_r(&state) % ARRAYS;
      serial.writes[i] = &model[pick], step->writes[i] = data_of(writes[i] = arrays[pick]);
    }
    compute(NULL, &serial);

    int kind = rand_r(&state) % 32, priority = rand_r(&state) % 3;
    if (kind < 20) {
      OK(MXEnginePushSyncND(compute, step, free, &cpu, reads, serial.read_count, writes, serial.write_count, NULL,
                            priority, NULL));
    } else {
      OK(MXEnginePushAsyncND(start, step, free, &cpu, reads, serial.read_count, writes, serial.write_count, NULL,
                             priority, NULL, kind == 31));
    }
    if (kind == 0) check_serial_result(seed, reads[0], *serial.reads[0]);
    if (kind == 1) {
      *serial.writes[0] = *serial.reads[0];
      OK(MXNDArraySyncCopyFromNDArray(writes[0], reads[0], -1));
    }
    if (kind % 4 == 2) {
      *serial.writes[1] = *serial.reads[1] + *serial.reads[2];
      add_into(reads + 1, writes + 1);
    }
  }
  for (int i = 0; i < ARRAYS; i++) {
    check_serial_result(seed, arrays[i], model[i]);
    OK(MXNDArrayFree(arrays[i]));
  }
}

static void on_every_pusher(void *(*body)(void *)) {
  pthread_t threads[PUSHERS];
  for (intptr_t i = 0; i < PUSHERS; i++) CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
  for (int i = 0; i < PUSHERS; i++) pthread_join(threads[i], NULL);
  OK(MXNDArrayWaitAll());
}

static void *run_programs(void *first) {
  for (unsigned seed = (intptr_t)first; seed < PROGRAMS; seed += PUSHERS) run_program(seed);
  return NULL;
}

TEST(random_programs_give_the_serial_result) { on_every_pusher(run_programs); }

static NDArrayHandle pair[2];

static void *write_both(void *thread) {
  int first = (intptr_t)thread % 2;
  NDArrayHandle writes[] = {pair[first], pair[1 - first]};
  for (int i = 0; i < STEPS; i++) {
    OK(MXEnginePushSyncND(add_one, data_of(pair[i % 2]), NULL, &cpu, NULL, 0, writes, 2, NULL, 0, NULL));
  }
  return NULL;
}

TEST(threads_that_name_two_arrays_in_opposite_orders_do_not_deadlock) {
  for (int i = 0; i < 2; i++) pair[i] = counting(DIMS(1));
  on_every_pusher(write_both);
  for (int i = 0; i < 2; i++) {
    CHECK(holds(pair[i], DIMS(PUSHERS * STEPS / 2)));
    OK(MXNDArrayFree(pair[i]));
  }
}
