/* Runs operators for MXNet 2.0, whose rules are libmxbridge's own. */

#include "compat.h"

AtomicSymbolCreator in_this_version(AtomicSymbolCreator creator) { return creator; }

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                       NDArrayHandle **outputs, int num_params, const char **param_keys, const char **param_vals,
                       const int **out_stypes) {
  return invoke_operator(creator, num_inputs, inputs, num_outputs, outputs, num_params, param_keys, param_vals,
                         out_stypes);
}

int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle *inputs, int default_dev_type,
                     int default_dev_id, int *num_outputs, NDArrayHandle **outputs, const int **out_stypes) {
  if (refuse_training(__func__)) return -1;
  return bridge_MXInvokeCachedOp(handle, num_inputs, inputs, default_dev_type, default_dev_id, num_outputs, outputs,
                                 out_stypes);
}
