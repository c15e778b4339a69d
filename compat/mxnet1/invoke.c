/* Runs operators for MXNet 1.x. */

#include <string.h>

#include "compat.h"

/* MXNet 2.0 changed these operators' rules, and libmxbridge has the 1.x rules under other names. */
static struct {
  const char *name, *mxnet1_name;
  OpHandle op, mxnet1_op;
} changed[] = {
    {.name = "adam_update", .mxnet1_name = "_mxnet1_adam_update"},
    {.name = "_sparse_adagrad_update", .mxnet1_name = "_mxnet1_adagrad_update"},
    {.name = "_contrib_group_adagrad_update", .mxnet1_name = "_mxnet1_group_adagrad_update"},
    {.name = "ftml_update", .mxnet1_name = "_mxnet1_ftml_update"},
    {.name = "mp_nag_mom_update", .mxnet1_name = "_mxnet1_mp_nag_mom_update"},
    {.name = "nag_mom_update", .mxnet1_name = "_mxnet1_nag_mom_update"},
    {.name = "rmsprop_update", .mxnet1_name = "_mxnet1_rmsprop_update"},
    {.name = "rmspropalex_update", .mxnet1_name = "_mxnet1_rmspropalex_update"},
};

static OpHandle concat;

__attribute__((constructor)) static void find_changed_operators(void) {
  bridge_NNGetOpHandle("Concat", &concat);
  for (size_t i = 0; i < COUNT(changed); i++) {
    bridge_NNGetOpHandle(changed[i].name, &changed[i].op);
    bridge_NNGetOpHandle(changed[i].mxnet1_name, &changed[i].mxnet1_op);
  }
}

AtomicSymbolCreator in_this_version(AtomicSymbolCreator creator) {
  for (size_t i = 0; i < COUNT(changed); i++) {
    if (creator == changed[i].op) return changed[i].mxnet1_op;
  }
  return creator;
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals,
                         const int **out_stypes) {
  /* np.concatenate is the same operator, and calls its dim "axis". */
  const char *keys[2];
  if (creator == concat && param_keys && num_params > 0 && num_params <= (int)COUNT(keys)) {
    for (int i = 0; i < num_params; i++)
      keys[i] = param_keys[i] && !strcmp(param_keys[i], "axis") ? "dim" : param_keys[i];
    param_keys = keys;
  }
  return invoke_operator(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals,
                         out_stypes);
}

REDEFINE(MXImperativeInvoke, AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals) {
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals,
                              NULL);
}

int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char **keys, const char **vals, CachedOpHandle *out,
                       bool thread_safe) {
  return bridge_MXCreateCachedOp(handle, num_flags, keys, vals, out, thread_safe);
}

int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char **keys, const char **vals, CachedOpHandle *out) {
  return bridge_MXCreateCachedOp(handle, num_flags, keys, vals, out, false);
}

REDEFINE(MXCreateCachedOp, SymbolHandle handle, CachedOpHandle *out) {
  return bridge_MXCreateCachedOp(handle, 0, NULL, NULL, out, false);
}

int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                       NDArrayHandle **outputs, const int **out_stypes) {
  if (refuse_training("MXInvokeCachedOp")) return -1;
  return bridge_MXInvokeCachedOp(handle, num_inputs, inputs, MXDeviceType_Cpu, 0, num_outputs, outputs, out_stypes);
}

REDEFINE(MXInvokeCachedOp, CachedOpHandle handle, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
         NDArrayHandle **outputs) {
  return MXInvokeCachedOpEx(handle, num_inputs, inputs, num_outputs, outputs, NULL);
}
