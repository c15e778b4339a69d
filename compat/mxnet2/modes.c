/* The modes and build information that MXNet 2.0 added. */

#include <stdatomic.h>

#include "compat.h"

/* The frontend reads this flag to choose between float32 and float64 in mx.np.array. */
static atomic_bool is_numpy_default_dtype;

int MXIsNumpyDefaultDtype(bool *curr) {
  REQUIRE(curr);
  *curr = is_numpy_default_dtype;
  return 0;
}

int MXSetIsNumpyDefaultDtype(bool dtype_flag, bool *prev) {
  REQUIRE(prev);
  *prev = atomic_exchange(&is_numpy_default_dtype, dtype_flag);
  return 0;
}

int MXNDArrayIsDeferredCompute(int *curr) {
  REQUIRE(curr);
  *curr = 0;
  return 0;
}

int MXNDArraySetIsDeferredCompute(int deferred_compute_enabled, int *prev) {
  REQUIRE(prev);
  if (deferred_compute_enabled) return refuse(__func__, "symbols");
  *prev = 0;
  return 0;
}

/* `import mxnet` asks to flush denormals. We never do, and answer as MXNet does on a processor that cannot. */
int MXSetFlushDenorms(bool value, bool *prev_state) {
  (void)value;
  REQUIRE(prev_state);
  *prev_state = false;
  return 0;
}

/* A scope only labels what a profiler records, and the profiler cannot be started. */
int MXSetProfilerScope(const char *scope) {
  REQUIRE(scope);
  return 0;
}

/* `import mxnet` asks for each container type's index. No container is ever made, so any distinct numbers work. */
int MXNetObjectTypeKey2Index(const char *type_key, unsigned *out_tindex) {
  static atomic_uint next;
  REQUIRE(type_key);
  REQUIRE(out_tindex);
  *out_tindex = ++next;
  return 0;
}

int MXGetBranch(const char **out) {
  REQUIRE(out);
  *out = MXNET_BRANCH;
  return 0;
}

int MXGetCommitHash(const char **out) {
  REQUIRE(out);
  *out = MXNET_COMMIT_HASH;
  return 0;
}
