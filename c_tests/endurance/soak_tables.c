/* Threads train one table, while they also copy it and free each other's look-ups. SOAK_ROUNDS makes it longer. */
#include "arrays.h"
#include "rounds.h"

enum { TRIPS = 20, SHARED_ID = -1 };

static TableHandle table;
static _Atomic(TableLookupHandle) passed_on;
static atomic_long steps;

/* Its rows have one element and start as zeros, and a step adds the gradient. */
static TableHandle new_table(void) {
  TableHandle made;
  OK(MXTableCreate(1, false, 1, (const char *[]){"init_std"}, (const char *[]){"0"}, &made));
  OK(MXTableSetOptimizer(made, "sgd", 1, (const char *[]){"learning_rate"}, (const char *[]){"-1"}));
  return made;
}

static NDArrayHandle array_of(Dims shape, int dtype, const void *data) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64(shape.at, shape.ndim, CPU, 0, 0, dtype, &array));
  OK(MXNDArraySyncCopyFromCPU(array, data, size_of(shape)));
  return array;
}

/* Every step adds 1 to the shared row and to one thread's row, so a table that no step is halfway through adds up. */
static int64_t checked_steps(TableHandle checked) {
  float rows[1 + THREADS] = {0}, sum = 0;
  NDArrayHandle ids = array_of(DIMS(1 + THREADS), MXDType_Int64, (int64_t[]){SHARED_ID, 0, 1, 2, 3});
  NDArrayHandle out = array_of(DIMS(1 + THREADS, 1), FLOAT32, rows);
  MXTableInfo info;
  OK(MXTableLookup(checked, ids, NULL, NULL, MXPooling_None, out, NULL));
  OK(MXNDArraySyncCopyToCPU(out, rows, COUNT(rows)));
  OK(MXTableGetInfo(checked, &info));
  for (int thread = 0; thread < THREADS; thread++) sum += rows[1 + thread];
  CHECK(rows[0] == info.steps && sum == info.steps);
  FREE(ids, out);
  return info.steps;
}

static void check_a_copy(const char *path) {
  TableHandle copy = new_table();
  const int64_t earlier_steps = steps;
  if (path) {
    OK(MXTableSaveCheckpoint(table, path));
    OK(MXTableLoadCheckpoint(copy, path));
    CHECK(unlink(path) == 0);
  } else {
    const char *description;
    NDArrayHandle ids, rows, state;
    OK(MXTableExport(table, &description, &ids, &rows, &state));
    OK(MXTableImport(copy, description, ids, rows, state));
    FREE(ids, rows, state);
  }
  CHECK(checked_steps(copy) >= earlier_steps);
  OK(MXTableFree(copy));
}

static void *train(void *number) {
  NDArrayHandle ids = array_of(DIMS(1, 2), MXDType_Int64, (int64_t[]){SHARED_ID, (intptr_t)number});
  NDArrayHandle gradient = array_of(DIMS(1, 1), FLOAT32, (float[]){1}), out = counting(DIMS(1, 1));
  for (int trip = 0; trip < TRIPS; trip++) {
    TableLookupHandle lookup;
    OK(MXTableLookup(table, ids, NULL, NULL, MXPooling_Sum, out, &lookup));
    OK(MXTableUpdate(table, 1, &lookup, &gradient));
    steps++;
    OK(MXTableLookupFree(atomic_exchange(&passed_on, lookup)));
    steps += was_live(MXTableUpdate(table, 1, &lookup, &gradient));
    if (trip % 5 == 0) check_a_copy(!number && !trip ? "table" : NULL);
  }
  FREE(ids, gradient, out);
  return NULL;
}

/* A round's table is freed before its last look-up. */
static void one_round(void) {
  table = new_table();
  steps = 0;
  run_threads(train);
  CHECK_EQ(checked_steps(table), steps);
  OK(MXTableFree(table));
  OK(MXTableLookupFree(atomic_exchange(&passed_on, NULL)));
}

TEST(a_shared_table_loses_no_step_and_leaves_memory_flat) { soak(one_round, 40); }
