/* The modes and build information that MXNet 2.0 added. */

#include "packed.h"

/* The frontend reads this flag to choose between float32 and float64 in mx.np.array, and so does packed.c. */
static atomic_bool is_numpy_default_dtype;

int MXIsNumpyDefaultDtype(bool *curr) { return SET_RESULT(curr, is_numpy_default_dtype); }

int MXSetIsNumpyDefaultDtype(bool dtype_flag, bool *prev) {
  return SET_RESULT(prev, atomic_exchange(&is_numpy_default_dtype, dtype_flag));
}

int MXNDArrayIsDeferredCompute(int *curr) { return SET_RESULT(curr, 0); }

int MXNDArraySetIsDeferredCompute(int deferred_compute_enabled, int *prev) {
  REQUIRE(prev);
  if (deferred_compute_enabled) return refuse(__func__, "deferred computation");
  *prev = 0;
  return 0;
}

/* `import mxnet` asks to flush denormals. We never do, and answer as MXNet does on a processor that cannot. */
int MXSetFlushDenorms(bool value, bool *prev_state) {
  (void)value;
  return SET_RESULT(prev_state, false);
}

/* A scope only labels allocations in MXNet's separate profile of GPU memory. */
int MXSetProfilerScope(const char *scope) {
  REQUIRE(scope);
  return 0;
}

int MXGetBranch(const char **out) { return SET_RESULT(out, MXNET_BRANCH); }

int MXGetCommitHash(const char **out) { return SET_RESULT(out, MXNET_COMMIT_HASH); }
