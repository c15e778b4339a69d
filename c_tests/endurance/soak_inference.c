/* Threads share a symbol, a model, a predictor, an NDList and a cached operator, which are then freed under them.
 * SOAK_ROUNDS makes it longer. */
#include <mxnet/c_predict_api.h>

#include "arrays.h"
#include "models/graph.h"
#include "rounds.h"

enum { TRIPS = 3 };

static char params[1024];
static int params_size;
static const char *DATA[] = {"data"};
static const uint32_t STARTS[] = {0, 2}, ONE_ROW[] = {1, 3};

static SymbolHandle symbol;
static ModelHandle model;
static PredictorHandle predictor;
static NDListHandle list;
static CachedOpHandle cached_op;
static NDArrayHandle weight;
static atomic_int results;

/* For the row (x, 1, 0), the graph gives (x + 1, x). */
static void check_and_free(NDArrayHandle output, int x) {
  CHECK(holds(output, DIMS(x + 1, x)));
  FREE(output);
  results++;
}

static void run_model(NDArrayHandle *inputs, int x) {
  NDArrayHandle output;
  if (was_live(MXModelRun(model, 1, inputs, 1, &output))) check_and_free(output, x);
}

static void run_cached_op(NDArrayHandle *inputs, int x) {
  NDArrayHandle *outputs = NULL;
  if (was_live(MXInvokeCachedOp(cached_op, 3, inputs, CPU, 0, &(int){0}, &outputs, NULL))) check_and_free(*outputs, x);
}

static void run_own_predictor(NDArrayHandle *inputs, int x) {
  PredictorHandle own;
  NDArrayHandle output;
  if (!was_live(MXPredReshape(1, DATA, STARTS, ONE_ROW, predictor, &own))) return;
  OK(MXPredSetInputArray(own, "data", inputs[0]));
  OK(MXPredForward(own));
  OK(MXPredGetOutputArray(own, 0, &output));
  OK(MXPredFree(own));
  check_and_free(output, x);
}

static void run_own_executor(NDArrayHandle *inputs, int x) {
  ExecutorHandle own;
  NDArrayHandle *outputs;
  if (!was_live(MXExecutorBind(symbol, CPU, 0, 3, inputs, NULL, NULL, 0, NULL, &own))) return;
  OK(MXExecutorForward(own, 0));
  OK(MXExecutorOutputs(own, &(uint32_t){0}, &outputs));
  OK(MXExecutorFree(own));
  check_and_free(*outputs, x);
}

/* The other threads set the same node's attribute meanwhile. */
static void copy_the_symbol(void) {
  SymbolHandle copy;
  const char *json;
  uint32_t count;
  if (!was_live(MXSymbolSetAttr(symbol, "__note__", "set")) || !was_live(MXSymbolSaveToJSON(symbol, &json))) return;
  CHECK(strstr(json, "__note__"));
  OK(MXSymbolCreateFromJSON(json, &copy));
  OK(MXSymbolListArguments(copy, &count, &(const char **){NULL}));
  CHECK_EQ(count, 3);
  OK(MXSymbolFree(copy));
}

static void *use_all(void *number) {
  NDArrayHandle inputs[] = {counting(DIMS(1, 3)), weight, counting(DIMS(1))};
  for (int trip = 0; trip < TRIPS; trip++) {
    const int x = (intptr_t)number * TRIPS + trip;
    OK(MXNDArraySyncCopyFromCPU(inputs[0], (float[]){x, 1, 0}, 3));
    run_model(inputs, x);
    run_cached_op(inputs, x);
    run_own_predictor(inputs, x);
    run_own_executor(inputs, x);
    copy_the_symbol();
  }
  FREE(inputs[0], inputs[2]);
  return NULL;
}

/* A list's values end with it, so they are read only while no thread frees. */
static void *read_and_use_all(void *number) {
  const float *values;
  OK(MXNDListGet(list, 0, &(const char *){NULL}, &values, &(const uint32_t *){NULL}, &(uint32_t){0}));
  CHECK(memcmp(values, WEIGHT, sizeof WEIGHT) == 0);
  return use_all(number);
}

static void *use_or_free(void *number) {
  static unsigned seed = 1;
  if (number) return use_all(number);
  void *const handles[] = {symbol, model, predictor, list, cached_op};
  int (*const frees[])(void *) = {MXSymbolFree, MXModelFree, MXPredFree, MXNDListFree, MXFreeCachedOp};
  for (int first = rand_r(&seed) % COUNT(frees), i = first; i < first + COUNT(frees); i++) {
    usleep(rand_r(&seed) % 500);
    OK(frees[i % COUNT(frees)](handles[i % COUNT(frees)]));
  }
  return NULL;
}

static void one_round(void) {
  OK(MXSymbolCreateFromFile("m-symbol.json", &symbol));
  OK(MXModelLoad("m-symbol.json", "m.params", NULL, &model));
  OK(MXPredCreate(GRAPH, params, params_size, CPU, 0, 1, DATA, STARTS, ONE_ROW, &predictor));
  OK(MXNDListCreate(params, params_size, &list, &(uint32_t){0}));
  OK(MXCreateCachedOp(symbol, 0, NULL, NULL, &cached_op, true));
  results = 0;
  run_threads(read_and_use_all);
  CHECK_EQ(results, THREADS * TRIPS * 4);
  run_threads(use_or_free);
}

TEST(shared_graphs_give_each_thread_its_own_results_and_leave_memory_flat) {
  save_model("arg:fc_weight");
  params_size = read_file("m.params", params, sizeof params);
  OK(MXNDArrayCreate64((int64_t[]){2, 3}, 2, CPU, 0, 0, FLOAT32, &weight));
  OK(MXNDArraySyncCopyFromCPU(weight, WEIGHT, 6));
  soak(one_round, 20);
  FREE(weight);
  remove_model();
}
