/* The two update rules that changed in MXNet 2.0, put together from libmxbridge's operators. */

#include "optimizers.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MOST_ARRAYS = 16, MOST_PARAMS = 16 };

/* The arrays of one computation. After a failure, further steps do nothing and give NULL. */
typedef struct Scratch {
  bool has_failed;
  int count;
  NDArrayHandle arrays[MOST_ARRAYS];
} Scratch;

/* Runs a call that writes a new handle to `slot`. */
#define MAKE(scratch, call)                                       \
  ({                                                              \
    NDArrayHandle *slot = &(scratch)->arrays[(scratch)->count++]; \
    (scratch)->has_failed = (scratch)->has_failed || (call);      \
    *slot;                                                        \
  })

static int finish(Scratch *scratch) {
  while (scratch->count) bridge_MXNDArrayFree(scratch->arrays[--scratch->count]);
  return scratch->has_failed ? -1 : 0;
}

/* Runs an operator on one or two arrays. `params` holds a key, a value, a key and so on, up to a NULL. */
static int run_into(NDArrayHandle *out, const char *name, NDArrayHandle first, NDArrayHandle second,
                    const char *const *params) {
  const char *keys[MOST_PARAMS], *values[MOST_PARAMS];
  int count = 0, num_outputs = 1;
  for (; *params; count++) {
    keys[count] = *params++;
    values[count] = *params++;
  }
  OpHandle op;
  NDArrayHandle inputs[] = {first, second}, *outputs = *out ? out : NULL;
  if (bridge_NNGetOpHandle(name, &op) ||
      invoke(&(Invocation){op, second ? 2 : 1, inputs, &num_outputs, &outputs, count, keys, values, NULL})) {
    return -1;
  }
  *out = *outputs;
  return 0;
}

#define PARAMS(...) ((const char *[]){__VA_ARGS__, NULL})
static const char *const NO_PARAMS[] = {NULL};

static NDArrayHandle run(Scratch *scratch, const char *name, NDArrayHandle first, NDArrayHandle second,
                         const char *const *params) {
  return MAKE(scratch, run_into(slot, name, first, second, params));
}

static NDArrayHandle scaled(Scratch *scratch, NDArrayHandle array, const char *factor) {
  return run(scratch, "_mul_scalar", array, NULL, PARAMS("scalar", factor));
}

static int storage_type(NDArrayHandle array) {
  int type = MXStorageType_Undefined;
  bridge_MXNDArrayGetStorageType(array, &type);
  return type;
}

static NDArrayHandle densified(Scratch *scratch, NDArrayHandle array) {
  if (scratch->has_failed || storage_type(array) == MXStorageType_Dense) return array;
  return run(scratch, "cast_storage", array, NULL, PARAMS("stype", "default"));
}

static int64_t row_count(Scratch *scratch, NDArrayHandle array) {
  int ndim = 0;
  const int64_t *shape;
  scratch->has_failed = scratch->has_failed || bridge_MXNDArrayGetShape64(array, &ndim, &shape);
  return ndim > 0 ? shape[0] : 0;
}

/* The given rows, as a dense array. From its first update on, a row-sparse array stores all its rows. */
static NDArrayHandle rows_of(Scratch *scratch, NDArrayHandle array, NDArrayHandle indices) {
  if (!scratch->has_failed && storage_type(array) == MXStorageType_RowSparse) {
    NDArrayHandle stored = MAKE(scratch, bridge_MXNDArrayGetDataView(array, slot));
    if (row_count(scratch, stored) == row_count(scratch, array)) array = stored;
  }
  return run(scratch, "take", densified(scratch, array), indices, NO_PARAMS);
}

static NDArrayHandle row_sparse_like(Scratch *scratch, NDArrayHandle like, NDArrayHandle values,
                                     NDArrayHandle indices) {
  int ndim;
  const int64_t *shape;
  return MAKE(scratch, bridge_MXNDArrayGetShape64(like, &ndim, &shape) ||
                           bridge_MXNDArrayCreateSparseFromParts(MXStorageType_RowSparse, shape, ndim, values, 1,
                                                                 &indices, slot));
}

/* Whether the lists can be read here. If not, libmxbridge says what is wrong with them. */
static bool is_well_formed(const Invocation *call, int num_inputs) {
  if (call->num_inputs != num_inputs || !call->inputs || !call->num_outputs || !call->outputs) return false;
  if (call->num_params < 1 || call->num_params > MOST_PARAMS || !call->keys || !call->values) return false;
  for (int i = 0; i < call->num_params; i++) {
    if (!call->keys[i] || !call->values[i]) return false;
  }
  return true;
}

static const char *param(const Invocation *call, const char *key, const char *fallback) {
  for (int i = 0; i < call->num_params; i++) {
    if (strcmp(call->keys[i], key) == 0) return call->values[i];
  }
  return fallback;
}

/* These two read the digits, because strtod follows the locale and Python's numbers do not. */
static bool is_zero(const char *number) { return strspn(number, " +-.0") == strcspn(number, "eE"); }

static bool is_negative(const char *number) { return number[strspn(number, " ")] == '-' && !is_zero(number); }

static bool is_false(const char *text) { return is_zero(text) || strcasecmp(text, "false") == 0; }

/* Runs the call with other values for those of its parameters that `changes` names. */
static int invoke_with(Invocation call, const char *const *changes) {
  const char *values[MOST_PARAMS];
  for (int i = 0; i < call.num_params; i++) {
    values[i] = call.values[i];
    for (const char *const *change = changes; *change; change += 2) {
      if (strcmp(call.keys[i], change[0]) == 0) values[i] = change[1];
    }
  }
  call.values = values;
  return invoke(&call);
}

/* Folds the decay into the gradient. Without both decay and clipping, the two versions agree. */
int old_adam(const Invocation *call) {
  if (!is_well_formed(call, 4)) return invoke(call);
  const char *decay = param(call, "wd", "0"), *rescale = param(call, "rescale_grad", "1");
  if (is_zero(decay) || is_negative(param(call, "clip_gradient", "-1"))) return invoke(call);

  Scratch scratch = {0}, *s = &scratch;
  NDArrayHandle weight = call->inputs[0], grad = call->inputs[1], values, indices = NULL;
  if (storage_type(grad) == MXStorageType_RowSparse && !is_false(param(call, "lazy_update", "1"))) {
    indices = MAKE(s, bridge_MXNDArrayGetAuxNDArray(grad, 0, slot));
    values = MAKE(s, bridge_MXNDArrayGetDataView(grad, slot));
    weight = rows_of(s, weight, indices);
  } else {
    values = densified(s, grad);
    weight = densified(s, weight);
  }
  values = scaled(s, values, rescale);
  values = run(s, "elemwise_add", values, scaled(s, weight, decay), NO_PARAMS);

  NDArrayHandle inputs[] = {call->inputs[0], indices ? row_sparse_like(s, grad, values, indices) : values,
                            call->inputs[2], call->inputs[3]};
  Invocation folded = *call;
  folded.inputs = inputs;
  s->has_failed = s->has_failed || invoke_with(folded, PARAMS("wd", "0", "rescale_grad", "1"));
  return finish(s);
}

/* Computes the step first. Then our operator, at a rate of 0, checks the call and updates the history. */
int old_adagrad(const Invocation *call) {
  const char *rate = is_well_formed(call, 3) ? param(call, "lr", NULL) : NULL;
  if (!rate) return invoke(call);
  NDArrayHandle grad = call->inputs[1], history = call->inputs[2];
  if (storage_type(grad) != MXStorageType_RowSparse || !is_zero(param(call, "wd", "0"))) {
    return fail(MXErrorKind_Value,
                "MXImperativeInvoke: _sparse_adagrad_update: as in MXNet 1.x, grad must "
                "be row_sparse and wd must be 0");
  }

  Scratch scratch = {0}, *s = &scratch;
  NDArrayHandle indices = MAKE(s, bridge_MXNDArrayGetAuxNDArray(grad, 0, slot));
  NDArrayHandle values = MAKE(s, bridge_MXNDArrayGetDataView(grad, slot));
  values = scaled(s, values, param(call, "rescale_grad", "1"));
  const char *limit = param(call, "clip_gradient", "-1");
  if (!is_negative(limit)) {
    char negated[64];
    snprintf(negated, sizeof negated, "-%s", limit + strspn(limit, " +-"));
    values = run(s, "clip", values, NULL, PARAMS("a_min", negated, "a_max", limit));
  }
  NDArrayHandle sum = rows_of(s, history, indices);
  sum = run(s, "elemwise_add", sum, run(s, "square", values, NULL, NO_PARAMS), NO_PARAMS);
  sum = run(s, "_plus_scalar", sum, NULL, PARAMS("scalar", param(call, "epsilon", "1e-07")));
  values = run(s, "elemwise_div", values, run(s, "sqrt", sum, NULL, NO_PARAMS), NO_PARAMS);
  NDArrayHandle step = row_sparse_like(s, grad, scaled(s, values, rate), indices);

  /* The last operator has its output, and so leaves the list that the caller is given as it is. */
  s->has_failed = s->has_failed || invoke_with(*call, PARAMS("lr", "0")) ||
                  run_into(*call->outputs, "sgd_update", **call->outputs, step, PARAMS("lr", "1"));
  return finish(s);
}
