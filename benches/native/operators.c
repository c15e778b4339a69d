/* Calls one operator again and again. */
#include "loop.h"

typedef struct {
  const char *name;
  NDArrayHandle *inputs;
  const char **keys;
  const char **values;
  NDArrayHandle out; /* NULL for a new array from each call */
  int num_inputs, num_params;
  bool wait_for_each;
} Call;

LOOP(invoke) {
  USE(NNGetOpHandle);
  USE(MXImperativeInvoke);
  USE(MXNDArrayWaitToRead);
  USE(MXNDArrayFree);
  Call call = *(const Call *)argument;
  OpHandle op;
  MUST(!NNGetOpHandle(call.name, &op));
  double start = now();
  for (long i = 0; i < count; i++) {
    int num_outputs = call.out != NULL;
    NDArrayHandle *outputs = call.out ? &call.out : NULL;
    MUST(!MXImperativeInvoke(op, call.num_inputs, call.inputs, &num_outputs, &outputs, call.num_params, call.keys,
                             call.values, NULL));
    if (call.wait_for_each) MUST(!MXNDArrayWaitToRead(outputs[0]));
    if (!call.out) MUST(!MXNDArrayFree(outputs[0]));
  }
  drain(library);
  return now() - start;
}
