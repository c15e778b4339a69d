/* Modes and environment variables that the frontends read and set. An absent feature's mode can only be off. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compat.h"

/* The training mode may be on for array code, which does not depend on it. A network then refuses to run. */
static _Thread_local bool is_training;

int MXAutogradIsTraining(bool *curr) { return SET_RESULT(curr, is_training); }

int MXAutogradSetIsTraining(int value, int *prev) {
  REQUIRE(prev);
  *prev = is_training;
  is_training = value;
  return 0;
}

int refuse_training(const char *function) {
  return is_training ? refuse(function, "training mode; leave autograd.train_mode for inference") : 0;
}

int refuse_training_of(AtomicSymbolCreator creator, int count, const char **values) {
  const char *name;
  if (!is_training || MXSymbolGetAtomicSymbolName(creator, &name)) return 0;
  bool depends = strstr(name, "BatchNorm") || strcmp(name, "Dropout") == 0 || strcmp(name, "RNN") == 0;
  for (int i = 0; values && i < count; i++) depends |= values[i] && strcmp(values[i], "rrelu") == 0;
  return depends ? refuse_training(name) : 0;
}

/* Gluon marks each parameter by default. Nothing is ever recorded, so the gradients stay as they are. */
int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle *var_handles, uint32_t *reqs_array,
                            NDArrayHandle *grad_handles) {
  REQUIRE(var_handles);
  REQUIRE(reqs_array);
  REQUIRE(grad_handles);
  for (uint32_t i = 0; i < num_var; i++) {
    int storage_type;
    if (bridge_MXNDArrayGetStorageType(var_handles[i], &storage_type)) return -1;
  }
  return 0;
}

int MXAutogradIsRecording(bool *curr) { return SET_RESULT(curr, false); }

int MXAutogradSetIsRecording(int value, int *prev) {
  REQUIRE(prev);
  if (value) return refuse(__func__, "autograd");
  *prev = 0;
  return 0;
}

/* Checks the handle and gives NULL, which means that the array has no gradient. */
int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle *out) {
  REQUIRE(out);
  int storage_type;
  if (bridge_MXNDArrayGetStorageType(handle, &storage_type)) return -1;
  *out = NULL;
  return 0;
}

/* As in MXNet, this variable profiles the whole run into profile.json. */
__attribute__((constructor)) static void start_profiler(void) {
  const char *is_wanted = getenv("MXNET_PROFILER_AUTOSTART");
  if (is_wanted && atoi(is_wanted) && bridge_MXSetProfilerState(1)) fprintf(stderr, "mxbridge: %s\n", MXGetLastError());
}

int MXGetEnv(const char *name, const char **value) {
  REQUIRE(name);
  return SET_RESULT(value, getenv(name));
}

/* A NULL value removes the variable. */
int MXSetEnv(const char *name, const char *value) {
  REQUIRE(name);
  if (value ? setenv(name, value, 1) : unsetenv(name)) {
    return fail(MXErrorKind_System, "MXSetEnv: cannot set \"%s\": %m", name);
  }
  return 0;
}
