/* Frees, exports and deleters that race on several threads. */
#include <pthread.h>

#include "arrays.h"

enum { THREADS = 4, ARRAYS = 500 };

static Producer producers[ARRAYS];
static NDArrayHandle arrays[ARRAYS];
static DLManagedTensor *exports[THREADS][ARRAYS];
static pthread_barrier_t barrier;
static atomic_int frees;

static void import_all(void) {
  for (int i = 0; i < ARRAYS; i++) {
    produce(&producers[i], DIMS(3, 2));
    arrays[i] = import(&producers[i]);
  }
}

static void race(void *(*body)(void *)) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&barrier);
  for (int i = 0; i < ARRAYS; i++) CHECK_EQ(producers[i].releases, 1);
}

static void *use_and_free(void *thread) {
  for (int i = 0; i < ARRAYS; i++) {
    pthread_barrier_wait(&barrier);
    for (int use = 0; use < (i + (intptr_t)thread) % 8; use++) {
      DLManagedTensorHandle out;
      NDArrayHandle row;
      if (MXNDArrayToDLPack(arrays[i], &out) == 0) {
        CHECK(producers[i].releases == 0 && ((DLManagedTensor *)out)->dl_tensor.shape[0] == 3);
        OK(MXNDArrayCallDLPackDeleter(out));
      }
      if (MXNDArrayAt(arrays[i], 1, &row) == 0) {
        CHECK(holds(row, DIMS(2, 3)) && producers[i].releases == 0);
        OK(MXNDArrayFree(row));
      } else {
        CHECK(strstr(MXGetLastError(), "freed"));
      }
    }
    frees += MXNDArrayFree(arrays[i]) == 0;
  }
  return NULL;
}

TEST(one_of_many_frees_wins_and_users_keep_the_memory_alive) {
  import_all();
  race(use_and_free);
  CHECK_EQ(frees, ARRAYS);
}

static void *export_then_release_a_neighbours(void *argument) {
  intptr_t thread = (intptr_t)argument;
  for (int i = 0; i < ARRAYS; i++) exports[thread][i] = export(arrays[i]);
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < ARRAYS; i++) {
    if (i % THREADS == thread) OK(MXNDArrayFree(arrays[i]));
    CHECK_EQ(producers[i].releases, 0);
    OK(MXNDArrayCallDLPackDeleter(exports[(thread + 1) % THREADS][i]));
  }
  return NULL;
}

TEST(deleters_on_other_threads_release_the_producer_once) {
  import_all();
  race(export_then_release_a_neighbours);
}

static pthread_key_t at_thread_exit;

static void free_array(void *array) { OK(MXNDArrayFree(array)); }

static void *free_while_exiting(void *thread) {
  int first = (intptr_t)thread;
  pthread_setspecific(at_thread_exit, arrays[first]);
  for (int i = first + THREADS; i < ARRAYS; i += THREADS) free_array(arrays[i]);
  return NULL;
}

TEST(a_thread_local_destructor_may_free_an_array) {
  import_all();
  pthread_key_create(&at_thread_exit, free_array);
  race(free_while_exiting);
}
