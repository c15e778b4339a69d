/* Operators with typed parameters, and calls that run only if they are brief. */
#include "engine/pushing.h"

#define LIST(...) COUNT(((NDArrayHandle[]){__VA_ARGS__})), ((NDArrayHandle[]){__VA_ARGS__})
#define PARAMS(...) COUNT(((MXParameter[]){__VA_ARGS__})), ((MXParameter[]){__VA_ARGS__})
#define PARAM(name, which, ...) {.key = name, .kind = MXParameterKind_##which, __VA_ARGS__}

static OpHandle named(const char *name) {
  OpHandle op;
  OK(NNGetOpHandle(name, &op));
  return op;
}

static NDArrayHandle made;

/* Puts the new array in `made`. */
static int typed(const char *name, int count, const NDArrayHandle *inputs, int num_params, const MXParameter *params) {
  NDArrayHandle *outputs = NULL;
  int status = MXImperativeInvokeTyped(named(name), count, inputs, &(int){0}, &outputs, num_params, params, NULL);
  made = status == 0 ? outputs[0] : NULL;
  return status;
}

static NDArrayHandle briefly(const char *name, int count, const NDArrayHandle *inputs, NDArrayHandle out) {
  NDArrayHandle result = &result;
  OK(MXImperativeInvokeIfBrief(named(name), count, inputs, out, 0, NULL, &result));
  return result;
}

TEST(each_kind_of_parameter_is_read) {
  const int64_t shape[] = {2, 1};
  int flag, type, id;
  OK(typed("_full", 0, NULL,
           PARAMS(PARAM("shape", Integers, .integer = 2, .data = shape), PARAM("value", Real, .real = 3),
                  PARAM("ctx", Context, .data = &(MXContext){CPU, 1}))));
  NDArrayHandle threes = made;
  OK(MXNDArrayGetContext(threes, &type, &id));
  CHECK(has_shape(threes, DIMS(2, 1)) && holds(threes, DIMS(3, 3)) && type == CPU && id == 1);

  OK(typed("sum", LIST(threes), PARAMS(PARAM("axis", Integer, .integer = 0), PARAM("keepdims", Bool, .integer = 7))));
  CHECK(has_shape(made, DIMS(1, 1)) && holds(made, DIMS(6)));
  FREE(made);
  OK(typed("_plus_scalar", LIST(threes), PARAMS(PARAM("scalar", Text, .data = "2"))));
  CHECK(holds(made, DIMS(5, 5)));
  FREE(made);
  OK(typed("cast", LIST(threes), PARAMS(PARAM("dtype", DType, .integer = MXDType_Int8))));
  OK(MXNDArrayGetDType(made, &flag));
  CHECK_EQ(flag, MXDType_Int8);
  FREE(made, threes);
}

TEST(an_integer_keeps_all_its_bits) {
  const int64_t large = (1LL << 62) + 1;
  int64_t copy;
  OK(typed("_full", 0, NULL,
           PARAMS(PARAM("shape", Integer, .integer = 1), PARAM("value", Integer, .integer = large),
                  PARAM("dtype", DType, .integer = MXDType_Int64))));
  OK(MXNDArraySyncCopyToCPU(made, &copy, 1));
  CHECK_EQ(copy, large);
  FREE(made);
}

TEST(a_malformed_parameter_is_refused_by_both_functions) {
  const struct {
    MXParameter param;
    const char *words;
  } rows[] = {
      {PARAM(NULL, Integer, .integer = 1), "key is NULL"},
      {{.key = "shape", .kind = 7}, "kind 7"},
      {PARAM("shape", Text, .data = NULL), "shape is NULL"},
      {PARAM("shape", Integers, .integer = 2), "shape is NULL"},
      {PARAM("shape", Integers, .integer = -1, .data = &rows), "-1"},
      {PARAM("ctx", Context, .data = NULL), "ctx is NULL"},
      {PARAM("ctx", Context, .data = &(MXContext){77, 0}), "77"},
      {PARAM("dtype", DType, .integer = 99), "99"},
      {PARAM("dtype", DType, .integer = 1LL << 32), "4294967296"},
  };
  for (int i = 0; i < COUNT(rows); i++) {
    check_row = rows[i].words;
    FAILS(typed("_zeros", 0, NULL, 1, &rows[i].param), rows[i].words);
    FAILS(MXImperativeInvokeIfBrief(named("_zeros"), 0, NULL, NULL, 1, &rows[i].param, &made), rows[i].words);
  }
  FAILS(typed("_zeros", 0, NULL, 1, NULL), "params is NULL");
  FAILS(MXImperativeInvokeIfBrief(named("_zeros"), 0, NULL, NULL, 0, NULL, NULL), "result is NULL");
}

TEST(a_value_of_the_wrong_kind_gets_the_error_of_its_text) {
  const struct {
    MXParameter param;
    const char *text;
  } rows[] = {
      {PARAM("shape", Real, .real = 1.5), "1.5"},        {PARAM("shape", DType, .integer = MXDType_Int8), "int8"},
      {PARAM("shape", Context, .data = &cpu), "cpu(0)"}, {PARAM("dtype", Bool, .integer = 1), "True"},
      {PARAM("size", Integer, .integer = 3), "3"},
  };
  for (int i = 0; i < COUNT(rows); i++) {
    char message[400];
    NDArrayHandle out = NULL;
    CHECK_EQ(run_operator("_zeros", 0, NULL, &out, rows[i].param.key, check_row = rows[i].text), -1);
    snprintf(message, sizeof message, "%s", strchr(MXGetLastError(), ':'));
    FAILS(typed("_zeros", 0, NULL, 1, &rows[i].param), message);
  }
}

TEST(a_brief_call_makes_a_new_array_or_writes_the_given_one) {
  NDArrayHandle array = counting(DIMS(3)), sum = briefly("broadcast_add", LIST(array, array), NULL);
  CHECK(sum && holds(sum, DIMS(0, 2, 4)));
  CHECK(briefly("broadcast_mul", LIST(sum, array), sum) == sum && holds(sum, DIMS(0, 2, 8)));
  FREE(array, sum);
}

TEST(a_call_is_brief_up_to_16384_elements) {
  NDArrayHandle most = counting(DIMS(16384)), more = counting(DIMS(16385));
  NDArrayHandle row = counting(DIMS(1, 200)), column = counting(DIMS(200, 1));
  NDArrayHandle negated = briefly("negative", LIST(most), NULL);
  CHECK(negated && !briefly("negative", LIST(more), NULL) && !briefly("broadcast_add", LIST(row, column), NULL));
  FREE(most, more, row, column, negated);
}

TEST(a_call_that_is_wrong_or_not_elementwise_is_declined_with_nothing_written) {
  NDArrayHandle array = counting(DIMS(3)), head, tail, freed = blank(3);
  OK(MXNDArraySlice(array, 0, 2, &head));
  OK(MXNDArraySlice(array, 1, 3, &tail));
  FREE(freed);
  CHECK(!briefly("sum", LIST(array), NULL));
  CHECK(!briefly("broadcast_add", LIST(array), NULL));
  CHECK(!briefly("broadcast_add", LIST(array, head), NULL));
  CHECK(!briefly("negative", LIST(freed), NULL) && !briefly("negative", LIST(array), freed));
  CHECK(!briefly("negative", LIST(array), head));
  /* The output would overwrite elements that have yet to be read. */
  CHECK(!briefly("negative", LIST(head), tail));
  CHECK(holds(array, DIMS(0, 1, 2)));
  FREE(array, head, tail);
}

TEST(a_brief_call_never_overtakes_pending_work_or_hides_its_failure) {
  NDArrayHandle array = filled(2, "1"), other = filled(2, "5");
  Gate gate;
  hold(&gate, array, WRITE);
  CHECK(!briefly("negative", LIST(array), NULL) && !briefly("negative", LIST(other), array));
  OK(MXEngineFail(&gate.on_complete, "on purpose"));
  CHECK(!briefly("negative", LIST(array), other));
  FAILS(MXNDArrayWaitToRead(array), "on purpose");

  hold(&gate, array, READ);
  CHECK(!briefly("negative", LIST(other), array));
  open_gate(&gate);
  OK(MXNDArrayWaitToWrite(array));
  CHECK(holds(other, DIMS(5, 5)));
  CHECK(briefly("negative", LIST(other), array) && holds(array, DIMS(-5, -5)));
  FREE(array, other);
}
