/* Results that were never produced keep failing, and show no freed array's values. */
#include "pushing.h"

#define CAUSE "the first cause"

/* A poisoned array that holds two ones. */
static NDArrayHandle broken(void) {
  NDArrayHandle array = filled(2, "1");
  push_write(fail_now, CAUSE, array);
  return array;
}

/* The result of a skipped operator, whose failure MXNDArrayWaitAll has already reported. */
static NDArrayHandle unwritten(void) {
  NDArrayHandle source = broken(), result = plus_one(source);
  FAILS(MXNDArrayWaitAll(), CAUSE);
  CHECK(holds(source, DIMS(1, 1)));
  FREE(source);
  return result;
}

TEST(every_way_to_read_an_unwritten_result_fails_every_time) {
  NDArrayHandle result = unwritten(), view;
  OK(MXNDArraySlice64(result, 1, 2, &view));
  float values[2];
  void *out;
  size_t size;
  for (int round = 0; round < 2; round++) {
    FAILS(MXNDArrayWaitToRead(result), CAUSE);
    FAILS(MXNDArrayWaitToWrite(view), "until one write covers all of it");
    FAILS(MXNDArraySyncCopyToCPU(result, values, 2), CAUSE);
    FAILS(MXNDArrayGetData(result, &out), CAUSE);
    FAILS(MXNDArrayToDLPack(view, &out), CAUSE);
    FAILS(MXNDArrayToDLPackVersioned(result, &out), CAUSE);
    FAILS(MXNDArraySaveRawBytes(result, &size, (const char **)&out), CAUSE);
    OK(MXNDArrayWaitAll());
  }
  FREE(result, view);
}

TEST(work_on_an_unwritten_result_is_a_new_failure_and_changes_no_weight) {
  NDArrayHandle result = unwritten(), derived = plus_one(result), weight = filled(2, "5");
  OK(run_operator("elemwise_sub", 2, (NDArrayHandle[]){weight, result}, &weight, NULL, NULL));
  NDArrayHandle later = plus_one(weight);
  FAILS(MXNDArrayWaitAll(), CAUSE);
  FAILS(MXNDArrayWaitToRead(derived), CAUSE);
  FAILS(MXNDArrayWaitToRead(later), CAUSE);
  CHECK(holds(weight, DIMS(5, 5)));
  FREE(result, derived, weight, later);
}

TEST(a_loaded_weight_keeps_its_values_when_an_update_is_skipped) {
  NDArrayHandle saved = filled(2, "5"), weight, gradient = broken();
  size_t size;
  const char *bytes;
  OK(MXNDArraySaveRawBytes(saved, &size, &bytes));
  OK(MXNDArrayLoadFromRawBytes(bytes, size, &weight));
  OK(run_operator("elemwise_sub", 2, (NDArrayHandle[]){weight, gradient}, &weight, NULL, NULL));
  FAILS(MXNDArrayWaitAll(), CAUSE);
  CHECK(holds(weight, DIMS(5, 5)));
  FREE(saved, weight, gradient);
}

TEST(work_that_was_pushed_before_the_report_is_skipped_even_if_it_starts_after) {
  NDArrayHandle weight = filled(2, "5");
  Gate gate;
  hold(&gate, weight, WRITE);
  NDArrayHandle gradient = broken();
  OK(run_operator("elemwise_sub", 2, (NDArrayHandle[]){weight, gradient}, &weight, NULL, NULL));
  FAILS(MXNDArrayWaitToRead(gradient), CAUSE);
  OK(MXNDArrayWaitToRead(gradient));
  open_gate(&gate);
  FAILS(MXNDArrayWaitToRead(weight), CAUSE);
  CHECK(holds(weight, DIMS(5, 5)));
  FREE(weight, gradient);
}

TEST(only_a_whole_overwrite_gives_it_values) {
  NDArrayHandle result = unwritten(), half, one = filled(1, "3"), two = filled(2, "4");
  OK(MXNDArraySlice64(result, 0, 1, &half));
  FAILS(MXNDArraySyncCopyFromCPU(half, (float[]){1}, 1), CAUSE);
  OK(MXNDArrayAssign(half, one));
  OK(run_operator("_plus_scalar", 1, &result, &result, "scalar", "1"));
  FAILS(MXNDArrayWaitAll(), CAUSE);
  FAILS(MXNDArrayWaitToRead(result), CAUSE);
  OK(MXNDArraySyncCopyFromCPU(result, (float[]){1, 2}, 2));
  CHECK(holds(result, DIMS(1, 2)));

  NDArrayHandle assigned = unwritten(), computed = unwritten(), joined = unwritten();
  OK(MXNDArrayAssign(assigned, two));
  OK(run_operator("_plus_scalar", 1, &two, &computed, "scalar", "1"));
  OK(run_operator("concat", 2, (NDArrayHandle[]){one, one}, &joined, "dim", "0"));
  CHECK(holds(assigned, DIMS(4, 4)) && holds(computed, DIMS(5, 5)) && holds(joined, DIMS(3, 3)));
  FREE(result, half, one, two, assigned, computed, joined);
}

TEST(an_overwrite_does_not_hide_a_failure_that_nobody_was_told_of) {
  NDArrayHandle source = broken(), result = plus_one(source);
  OK(run_operator("_set_value", 0, NULL, &result, "src", "9"));
  FAILS(MXNDArrayWaitToRead(result), CAUSE);
  CHECK(holds(result, DIMS(9, 9)));
  FREE(source, result);
}

TEST(a_result_of_several_steps_is_unwritten_if_any_is_skipped) {
  NDArrayHandle good = filled(2, "1"), bad = broken(), joined = NULL, sum = NULL, kept = filled(4, "7");
  OK(run_operator("concat", 2, (NDArrayHandle[]){good, bad}, &joined, "dim", "0"));
  OK(run_operator("concat", 2, (NDArrayHandle[]){good, bad}, &kept, "dim", "0"));
  OK(run_operator("add_n", 5, (NDArrayHandle[]){good, good, good, good, bad}, &sum, NULL, NULL));
  NDArrayHandle by_halves = blank(4), half;
  for (int i = 0; i < 2; i++) {
    OK(MXNDArraySlice64(by_halves, 2 * i, 2 * i + 2, &half));
    OK(MXNDArrayAssign(half, i ? bad : good));
    FREE(half);
  }
  FAILS(MXNDArrayWaitAll(), CAUSE);
  FAILS(MXNDArrayWaitToRead(joined), CAUSE);
  FAILS(MXNDArrayWaitToRead(sum), CAUSE);
  FAILS(MXNDArrayWaitToRead(by_halves), CAUSE);
  CHECK(holds(kept, DIMS(7, 7, 7, 7)));
  FREE(good, bad, joined, sum, kept, by_halves);
}

TEST(an_address_that_was_taken_early_shows_zeros_and_not_a_freed_array) {
  NDArrayHandle source = filled(1000, "1");
  Gate gate;
  hold(&gate, source, WRITE);
  FREE(filled(1000, "77"));
  NDArrayHandle result = plus_one(source);
  const float *values = data_of(result);
  OK(MXEngineFail(&gate.on_complete, CAUSE));
  FAILS(MXNDArrayWaitAll(), CAUSE);
  for (int i = 0; i < 1000; i++) CHECK_EQ(values[i], 0);
  FREE(source, result);
}

static void write_eights(void *run_context, void *array) {
  (void)run_context;
  float *values = data_of(array);
  values[0] = values[1] = 8;
}

TEST(a_function_may_try_again_to_fill_its_callers_array_but_cannot_use_a_failed_result) {
  NDArrayHandle own = blank(2), result = unwritten();
  push_write(fail_now, CAUSE, own);
  FAILS(MXNDArrayWaitToRead(own), CAUSE);
  FAILS(MXNDArrayWaitToRead(own), CAUSE);
  push_write(write_eights, own, own);
  CHECK(holds(own, DIMS(8, 8)));

  atomic_int runs = 0;
  push_write(count_run, &runs, result);
  FAILS(MXNDArrayWaitAll(), CAUSE);
  CHECK_EQ(runs, 0);
  FREE(own, result);
}

/* The owner of exposed memory reads it without any wait. */
TEST(skipped_work_on_exposed_memory_fails_in_its_call) {
  NDArrayHandle exposed = counting(DIMS(2)), result = unwritten(), source = filled(2, "1");
  FAILS(MXNDArrayAssign(exposed, result), CAUSE);
  push_write(fail_now, CAUSE, source);
  EVENTUALLY(MXNDArrayAssign(exposed, source) == -1);
  CHECK(strstr(MXGetLastError(), CAUSE));
  /* Copies that came while the function ran were queued behind it. */
  MXNDArrayWaitAll();
  CHECK(holds(exposed, DIMS(0, 1)));
  FREE(exposed, result, source);
}
