/* Runs operators for MXNet 1.x. */

#include "compat.h"

/*
 * MXNet 2.0 changed these operators' rules, and libmxbridge has the 1.x rules under other names. Only a call is
 * redirected, so the frontend still sees MXNet's names.
 */
static struct {
  const char *name, *mxnet1_name;
  OpHandle op, mxnet1_op;
} changed[] = {
    {.name = "adam_update", .mxnet1_name = "_mxnet1_adam_update"},
    {.name = "_sparse_adagrad_update", .mxnet1_name = "_mxnet1_adagrad_update"},
};

__attribute__((constructor)) static void find_changed_operators(void) {
  for (size_t i = 0; i < COUNT(changed); i++) {
    bridge_NNGetOpHandle(changed[i].name, &changed[i].op);
    bridge_NNGetOpHandle(changed[i].mxnet1_name, &changed[i].mxnet1_op);
  }
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals,
                         const int **out_stypes) {
  if (refuse_absent_operator(creator)) return -1;
  for (size_t i = 0; i < COUNT(changed); i++) {
    if (creator == changed[i].op) creator = changed[i].mxnet1_op;
  }
  return bridge_MXImperativeInvoke(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys,
                                   param_vals, out_stypes);
}

REDEFINE(MXImperativeInvoke, AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals) {
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals,
                              NULL);
}
