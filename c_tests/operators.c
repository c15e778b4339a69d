/* Operators from C, for the memory checkers and for threads. tests/ops checks their results. */
#include <nnvm/c_api.h>
#include <pthread.h>

#include "arrays.h"
#include "operator.h"

enum { WEIGHTS = 6, THREADS = 4 };

TEST(kernels_stay_within_a_reversed_and_stepped_import) {
  Producer producer;
  produce_strided(&producer, DIMS(2, 3), DIMS(-6, 2), 6);
  NDArrayHandle inputs[] = {import(&producer), counting(DIMS(2))};
  struct {
    const char *name, *key, *value;
    int num_inputs;
    Dims expected;
  } rows[] = {
      {"_rminus_scalar", "scalar", "10", 1, DIMS(4, 2, 0, 10, 8, 6)},
      {"transpose", NULL, NULL, 1, DIMS(6, 0, 8, 2, 10, 4)},
      {"sum", "axis", "-1", 1, DIMS(24, 6)},
      {"argmax", NULL, NULL, 1, DIMS(2)},
      {"take", "axis", "1", 2, DIMS(6, 8, 0, 2)},
  };
  for (size_t i = 0; i < COUNT(rows); i++) {
    NDArrayHandle out = NULL;
    OK(run_operator(check_row = rows[i].name, rows[i].num_inputs, inputs, &out, rows[i].key, rows[i].value));
    CHECK(holds(out, rows[i].expected));
    OK(MXNDArrayFree(out));
  }
  OK(MXNDArrayFree(inputs[0]));
  OK(MXNDArrayFree(inputs[1]));
}

static void *update_many_weights(void *array) {
  NDArrayHandle inputs[2 * WEIGHTS], *outputs = NULL;
  for (size_t i = 0; i < COUNT(inputs); i++) inputs[i] = array;
  const char *keys[] = {"num_weights", "lrs", "wds"};
  const char *values[] = {"6", "[0, 1, 2, 3, 4, 5]", "(0, 0, 0, 0, 0, 0)"};
  OpHandle op;
  int count = 0;
  const int *storage_types;
  OK(NNGetOpHandle("multi_sgd_update", &op));
  OK(MXImperativeInvoke(op, COUNT(inputs), inputs, &count, &outputs, 3, keys, values, &storage_types));
  CHECK_EQ(count, WEIGHTS);
  for (int i = 0; i < WEIGHTS; i++) {
    CHECK_EQ(storage_types[i], MXStorageType_Dense);
    CHECK(holds(outputs[i], DIMS(0, 1 - i)));
    OK(MXNDArrayFree(outputs[i]));
  }
  return NULL;
}

static void on_threads(void *(*work)(void *), void *argument) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_create(&threads[i], NULL, work, argument), 0);
  for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

TEST(each_thread_gets_its_own_list_of_outputs) {
  NDArrayHandle array = counting(DIMS(2));
  on_threads(update_many_weights, array);
  OK(MXNDArrayFree(array));
}

static void *count_to_three(void *out) {
  OK(run_operator("_arange", 0, NULL, &out, "start", "3"));
  return NULL;
}

TEST(threads_may_race_to_fill_one_none_array) {
  for (int round = 0; round < 20; round++) {
    NDArrayHandle out;
    OK(MXNDArrayCreateNone(&out));
    on_threads(count_to_three, out);
    CHECK(holds(out, DIMS(0, 1, 2)));
    OK(MXNDArrayFree(out));
  }
}

static void call_an_operator(void) {
  NDArrayHandle out = NULL;
  OK(run_operator("_ones", 0, NULL, &out, "shape", "2"));
  CHECK(holds(out, DIMS(1, 1)));
  OK(MXNDArrayFree(out));
}

TEST(an_exit_handler_may_call_operators) {
  call_an_operator();
  CHECK_EQ(atexit(call_an_operator), 0);
}
