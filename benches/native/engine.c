/* Pushes and waits on one array. */
#include "loop.h"

static void add_one(void *run_ctx, void *counter) {
  (void)run_ctx;
  ++*(long *)counter;
}

static double push(void *library, long count, bool wait_for_each) {
  USE(MXEnginePushSyncND);
  USE(MXNDArrayWaitToRead);
  NDArrayHandle array = new_array(library, 4);
  MXContext cpu = {MXDeviceType_Cpu, 0};
  /* Apart from the pusher's own variables, so that the two threads share only what the engine does. */
  static _Alignas(128) long counter;
  counter = 0;
  double start = now();
  for (long i = 1; i <= count; i++) {
    MUST(!MXEnginePushSyncND(add_one, &counter, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, "add_one"));
    if (wait_for_each || i == count) MUST(!MXNDArrayWaitToRead(array) && counter == i);
  }
  double spent = now() - start;
  free_array(library, array);
  return spent;
}

LOOP(chain) { return push(library, count, false); }

LOOP(push_and_wait) { return push(library, count, true); }

static double wait_idle(void *library, long count, const char *function) {
  int (*wait)(NDArrayHandle) = dlsym(library, function);
  NDArrayHandle array = new_array(library, 4);
  double start = now();
  for (long i = 0; i < count; i++) MUST(!wait(array));
  double spent = now() - start;
  free_array(library, array);
  return spent;
}

LOOP(wait_to_write) { return wait_idle(library, count, "MXNDArrayWaitToWrite"); }

LOOP(wait_to_read) { return wait_idle(library, count, "MXNDArrayWaitToRead"); }
