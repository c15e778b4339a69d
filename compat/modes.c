/* Modes and environment variables that the frontends read and set. An absent feature's mode can only be off. */

#include <stdio.h>
#include <stdlib.h>

#include "compat.h"

/* The training mode is stored only to be read back: no operator of ours depends on it. */
static _Thread_local bool is_training;

int MXAutogradIsTraining(bool *curr) { return SET_RESULT(curr, is_training); }

int MXAutogradSetIsTraining(int value, int *prev) {
  REQUIRE(prev);
  *prev = is_training;
  is_training = value;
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
