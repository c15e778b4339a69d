/* What a timed loop is made of. Each is `double name(void* library, long count, long argument)`. */
#ifndef BENCHES_LOOP_H
#define BENCHES_LOOP_H

#include <dlfcn.h>
#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LOOP(name) double name(void *library, long count, __attribute__((unused)) long argument)

/* Shadows a function of the header with the one in `library`. */
#define USE(function) __typeof__(&function) function = dlsym(library, #function)

/* A figure for calls that failed would be worthless. */
#define MUST(condition)                                                      \
  do {                                                                       \
    if (!(condition)) {                                                      \
      fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #condition); \
      abort();                                                               \
    }                                                                        \
  } while (0)

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/* A square float32 array on the CPU. */
static inline NDArrayHandle new_array(void *library, int64_t side) {
  USE(MXNDArrayCreate64);
  NDArrayHandle array;
  MUST(!MXNDArrayCreate64((int64_t[]){side, side}, 2, MXDeviceType_Cpu, 0, 0, MXDType_Float32, &array));
  return array;
}

static inline void free_array(void *library, NDArrayHandle array) {
  USE(MXNDArrayFree);
  MUST(!MXNDArrayFree(array));
}

/* MXNet frees memory on its engine's threads, which is part of the cost. */
static inline void drain(void *library) {
  USE(MXNDArrayWaitAll);
  MUST(!MXNDArrayWaitAll || !MXNDArrayWaitAll());
}

#endif
