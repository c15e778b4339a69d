/* Symbols, executors, cached operators, single operators and iterators, without a frontend. */
#include <pthread.h>

#include "arrays.h"
#include "graph.h"
#include "operator.h"

static const char *DATA[] = {"data"};

static SymbolHandle loaded(void) {
  SymbolHandle symbol;
  OK(MXSymbolCreateFromJSON(GRAPH, &symbol));
  return symbol;
}

static int make_operator(const char *name, const char *key, const char *value, SymbolHandle *out) {
  OpHandle op;
  OK(NNGetOpHandle(name, &op));
  return MXSymbolCreateAtomicSymbol(op, key != NULL, &key, &value, out);
}

/* The names of the arguments, with spaces after them. */
static const char *arguments_of(SymbolHandle symbol) {
  static char joined[256];
  uint32_t count;
  const char **names;
  OK(MXSymbolListArguments(symbol, &count, &names));
  *joined = '\0';
  for (uint32_t i = 0; i < count; i++) strcat(strcat(joined, names[i]), " ");
  return joined;
}

static NDArrayHandle weight(void) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64((int64_t[]){2, 3}, 2, CPU, 0, 0, FLOAT32, &array));
  OK(MXNDArraySyncCopyFromCPU(array, WEIGHT, 6));
  return array;
}

TEST(a_symbol_outlives_the_handles_of_its_parts) {
  SymbolHandle data, layer, again;
  const char *json;
  OK(MXSymbolCreateVariable("data", &data));
  OK(make_operator("FullyConnected", "num_hidden", "2", &layer));
  OK(MXSymbolCompose(layer, "fc", 1, DATA, &data));
  OK(MXSymbolFree(data));
  OK(MXSymbolSaveToJSON(layer, &json));
  OK(MXSymbolCreateFromJSON(json, &again));
  CHECK(strcmp(arguments_of(again), "data fc_weight fc_bias ") == 0);
  OK(MXSymbolFree(layer));
  OK(MXSymbolFree(again));
  FAILS(MXSymbolFree(again), "already freed");
}

TEST(a_symbol_that_is_composed_with_itself_has_no_cycle) {
  SymbolHandle sine, internals;
  uint32_t count;
  OK(make_operator("sin", NULL, NULL, &sine));
  OK(MXSymbolCompose(sine, "s", 0, NULL, NULL));
  OK(MXSymbolCompose(sine, NULL, 1, NULL, &sine));
  OK(MXSymbolGetInternals(sine, &internals));
  OK(MXSymbolGetNumOutputs(internals, &count));
  CHECK_EQ(count, 3);
  OK(MXSymbolFree(internals));
  OK(MXSymbolFree(sine));
}

TEST(a_refused_call_changes_no_symbol) {
  SymbolHandle symbol = loaded(), other, both[] = {symbol, symbol};
  NDArrayHandle array = weight();
  FAILS(make_operator("split", "num_outputs", "2000000000", &other), "1048576 is the limit");
  FAILS(make_operator("Activation", NULL, NULL, &other), "act_type is missing");
  FAILS(make_operator("sgd_update", "lr", "1", &other), "cannot be in a graph");
  FAILS(MXSymbolCompose(symbol, "renamed", 2, (const char *[]){"data", "none"}, both), "no input \"none\"");
  FAILS(MXSymbolCompose(symbol, "renamed", 1, NULL, &array), "an NDArray, but a symbol is needed");
  FAILS(MXSymbolSetAttr(symbol, "color", "red"), "\"color\"");
  FAILS(MXSymbolGetOutput(symbol, 1, &other), "has 1 outputs");
  FAILS(MXSymbolCreateFromJSON("{\"nodes\": [", &other), "truncated");
  const char *name;
  int has_name;
  OK(MXSymbolGetName(symbol, &name, &has_name));
  CHECK(has_name && strcmp(name, "loss") == 0 && strcmp(arguments_of(symbol), "data fc_weight label ") == 0);
  OK(MXSymbolFree(symbol));
  FREE(array);
}

TEST(shapes_that_need_64_bits_name_the_wider_call) {
  SymbolHandle flat;
  OK(make_operator("Flatten", NULL, NULL, &flat));
  OK(MXSymbolCompose(flat, "f", 0, NULL, NULL));
  int complete;
  const int *ranks, **narrow;
  uint32_t count;
  FAILS(MXSymbolInferShape(flat, 1, NULL, (uint32_t[]){0, 3}, (int[]){1, 1 << 20, 1 << 20}, &count, &ranks, &narrow,
                           &count, &ranks, &narrow, &count, &ranks, &narrow, &complete),
        "MXSymbolInferShape64");
  const int64_t **wide, **outputs;
  size_t size;
  OK(MXSymbolInferShape64(flat, 1, NULL, (int64_t[]){0, 3}, (int64_t[]){1, 1 << 20, 1 << 20}, &size, &ranks, &wide,
                          &size, &ranks, &outputs, &size, &ranks, &wide, &complete));
  CHECK(complete && outputs[0][1] == (int64_t)1 << 40);
  FAILS(MXSymbolInferShape64(flat, 1, NULL, (int64_t[]){3, 0}, (int64_t[]){1}, &size, &ranks, &wide, &size, &ranks,
                             &outputs, &size, &ranks, &wide, &complete),
        "starts at 3 and ends at 0");
  OK(MXSymbolFree(flat));
}

static void negate(void *context, void *array) {
  (void)context;
  float *values = data_of(array);
  for (int i = 0; i < 6; i++) values[i] = -values[i];
}

TEST(an_executor_sees_what_a_pushed_function_writes_to_a_weight) {
  SymbolHandle symbol = loaded();
  NDArrayHandle arrays[] = {counting(DIMS(1, 3)), weight(), counting(DIMS(1))}, *outputs;
  ExecutorHandle executor;
  uint32_t count;
  FAILS(MXExecutorBind(symbol, CPU, 0, 2, arrays, NULL, NULL, 0, NULL, &executor), "2 arguments were given");
  OK(MXExecutorBind(symbol, CPU, 0, 3, arrays, NULL, NULL, 0, NULL, &executor));
  OK(MXSymbolFree(symbol));
  OK(MXExecutorOutputs(executor, &count, &outputs));
  CHECK(count == 1 && holds(outputs[0], DIMS(0, 0)));
  OK(MXExecutorForward(executor, 0));
  CHECK(holds(outputs[0], DIMS(3, 0)));
  MXContext context = {CPU, 0};
  OK(MXEnginePushSyncND(negate, arrays[1], NULL, &context, NULL, 0, &arrays[1], 1, NULL, 0, NULL));
  OK(MXExecutorForward(executor, 0));
  FAILS(MXExecutorForward(executor, 1), "no training mode");
  OK(MXExecutorFree(executor));
  CHECK(holds(outputs[0], DIMS(0, 2)));
  FREE(arrays[0], arrays[1], arrays[2], outputs[0]);
}

TEST(a_simple_bind_gives_every_array_or_none) {
  SymbolHandle symbol = loaded();
  NDArrayHandle *arguments, *gradients, *states;
  ExecutorHandle executor;
  uint32_t count, state_count;
  int no_buffers = -1;
  const char *requests[] = {"null", "write", "null"};
#define BIND(shape_count)                                                                                             \
  MXExecutorSimpleBindEx64(symbol, CPU, 0, 0, NULL, NULL, NULL, 3, NULL, requests, shape_count, DATA,                 \
                           (int64_t[]){4, 3}, (uint32_t[]){0, 2}, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, &no_buffers, \
                           NULL, NULL, NULL, NULL, &count, &arguments, &gradients, &state_count, &states, NULL,       \
                           &executor)
  FAILS(BIND(0), "do not follow from those that were given: \"data\"");
  OK(BIND(1));
  CHECK(count == 3 && state_count == 0 && !gradients[0] && !gradients[2]);
  CHECK(has_shape(arguments[2], DIMS(4, 2)) && holds(gradients[1], DIMS(0, 0, 0, 0, 0, 0)));
  FREE(arguments[0], arguments[1], arguments[2], gradients[1]);
  OK(MXExecutorFree(executor));
  OK(MXSymbolFree(symbol));
}

static void *call_with_own_weight(void *op) {
  NDArrayHandle inputs[] = {counting(DIMS(1, 3)), weight(), counting(DIMS(1))};
  for (int call = 0; call < 5; call++) {
    NDArrayHandle *outputs = NULL;
    int count = 0;
    OK(MXInvokeCachedOp(op, 3, inputs, CPU, 0, &count, &outputs, NULL));
    CHECK(count == 1 && holds(outputs[0], DIMS(3, 0)));
    FREE(outputs[0]);
  }
  FREE(inputs[0], inputs[1], inputs[2]);
  return NULL;
}

TEST(threads_share_a_cached_operator) {
  SymbolHandle symbol = loaded();
  CachedOpHandle op;
  pthread_t threads[3];
  OK(MXCreateCachedOp(symbol, 0, NULL, NULL, &op, false));
  for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, call_with_own_weight, op) == 0);
  for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  FAILS(MXInvokeCachedOp(op, 0, NULL, CPU, 0, &(int){0}, &(NDArrayHandle *){NULL}, NULL), "the graph has 3 variables");
  OK(MXFreeCachedOp(op));
  OK(MXSymbolFree(symbol));
}

TEST(an_operator_of_graphs_runs_on_arrays_and_keeps_none) {
  NDArrayHandle inputs[] = {counting(DIMS(1, 3)), weight(), counting(DIMS(2))}, out = NULL;
  OK(run_operator("FullyConnected", 3, inputs, &out, "num_hidden", "2"));
  CHECK(holds(out, DIMS(3, -1)));
  FAILS(run_operator("FullyConnected", 2, inputs, &out, "num_hidden", "2"), "it takes 3 (data, weight, bias)");
  FAILS(run_operator("FullyConnected", 3, inputs, &out, "num_hidden", "5"), "FullyConnected: \"weight\" has shape");
  FAILS(run_operator("FullyConnected", 3, inputs, &inputs[0], "num_hidden", "2"), "output 0 has shape (1, 3)");
  CHECK(holds(inputs[0], DIMS(0, 1, 2)));
  FREE(inputs[0], inputs[1], inputs[2], out);
  OK(MXStorageEmptyCache(CPU, 0));
}

TEST(an_iterator_has_a_batch_only_after_a_next) {
  DataIterCreator *creators;
  DataIterHandle iterator;
  NDArrayHandle data;
  uint32_t count;
  int has_batch, pad;
  const char *keys[] = {"data_csv", "data_shape", "batch_size"}, *values[] = {"rows.csv", "(1,)", "2"};
  OK(MXFileSaveBytes("rows.csv", "7\n", 2));
  OK(MXListDataIters(&count, &creators));
  FAILS(MXDataIterCreateIter(creators[0], 2, keys, values, &iterator), "batch_size is required");
  OK(MXDataIterCreateIter(creators[0], 3, keys, values, &iterator));
  CHECK(unlink("rows.csv") == 0);
  FAILS(MXDataIterGetData(iterator, &data), "there is no batch");
  OK(MXDataIterNext(iterator, &has_batch));
  OK(MXDataIterGetData(iterator, &data));
  OK(MXDataIterGetPadNum(iterator, &pad));
  CHECK(has_batch && pad == 1);
  OK(MXDataIterNext(iterator, &has_batch));
  FAILS(MXDataIterGetPadNum(iterator, &pad), "there is no batch");
  OK(MXDataIterFree(iterator));
  CHECK(!has_batch && holds(data, DIMS(7, 7)));
  FREE(data);
}
