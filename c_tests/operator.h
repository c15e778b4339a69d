/* Operators by name, for tests in C and C++. */
#ifndef MXBRIDGE_OPERATOR_H_
#define MXBRIDGE_OPERATOR_H_

#include "check.h"

/* Runs an operator with at most one parameter. A NULL `*out` asks for a new array. */
static inline int run_operator(const char *name, int count, NDArrayHandle *inputs, NDArrayHandle *out, const char *key,
                               const char *value) {
  OpHandle op;
  OK(NNGetOpHandle(name, &op));
  int num_outputs = *out != NULL;
  NDArrayHandle *outputs = *out ? out : NULL;
  int status = MXImperativeInvoke(op, count, inputs, &num_outputs, &outputs, key != NULL, &key, &value, NULL);
  if (status == 0) *out = outputs[0];
  return status;
}

#endif
