/* Runs a soak in rounds of new threads, and checks that the process does not grow. */
#ifndef MXBRIDGE_ENDURANCE_ROUNDS_H_
#define MXBRIDGE_ENDURANCE_ROUNDS_H_

#include <malloc.h>
#include <pthread.h>

#include "process.h"
#include "scratch.h"

enum { THREADS = 4, WARM_UP_ROUNDS = 5 };

/* Each thread gets its number. They are new, so whatever the library keeps for a thread must also be given back. */
static inline void run_threads(void *(*work)(void *)) {
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

/* It first gives pooled memory and free chunks back, since those come and go with timing. */
static inline int64_t heap_in_use(void) {
  OK(MXNDArrayWaitAll());
  OK(MXStorageEmptyCache(MXDeviceType_Cpu, 0));
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static inline void *call(void *function) {
  (*(void (**)(void))function)();
  return NULL;
}

/* The allocator counts the freed chunks that a thread caches as in use, so each round gets a thread that ends. */
static inline void run_rounds(void (*one_round)(void), int count) {
  for (pthread_t thread; count > 0; count--) {
    CHECK(pthread_create(&thread, NULL, call, &one_round) == 0 && pthread_join(thread, NULL) == 0);
  }
}

/* Runs the warm-up, and then SOAK_ROUNDS rounds or else `usual`. */
static inline void soak(void (*one_round)(void), int usual) {
  const int rounds = getenv("SOAK_ROUNDS") ? atoi(getenv("SOAK_ROUNDS")) : usual;
  run_rounds(one_round, WARM_UP_ROUNDS);
  const int64_t before = heap_in_use(), resident = status_of("RssAnon"), descriptors = entries_in("/proc/self/fd");
  run_rounds(one_round, rounds);
  const int64_t growth = heap_in_use() - before;
  printf("%d rounds; the heap grew by %ld KiB\n", rounds, (long)growth / 1024);
  CHECK(growth < 100 * 1024);
  /* Some memory, such as a table's rows, is mapped and not on the heap. */
  CHECK(status_of("RssAnon") - resident < 2 * MIB);
  CHECK_EQ(entries_in("/proc/self/fd"), descriptors);
}

/* Whether a call worked. If it did not, another thread must have freed its handle. */
static inline bool was_live(int status) {
  if (status != 0) FAILS(status, "already freed");
  return status == 0;
}

#endif
