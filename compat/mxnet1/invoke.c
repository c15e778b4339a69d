/* Runs operators for MXNet 1.x. */

#include "compat.h"
#include "optimizers.h"

static OpHandle adam_handle, adagrad_handle;

__attribute__((constructor)) static void find_optimizers(void) {
  bridge_NNGetOpHandle("adam_update", &adam_handle);
  bridge_NNGetOpHandle("_sparse_adagrad_update", &adagrad_handle);
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals,
                         const int **out_stypes) {
  Invocation call = {creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals, out_stypes};
  if (creator == adam_handle) return old_adam(&call);
  if (creator == adagrad_handle) return old_adagrad(&call);
  return invoke(&call);
}

REDEFINE(MXImperativeInvoke, AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
         NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals) {
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals,
                              NULL);
}
