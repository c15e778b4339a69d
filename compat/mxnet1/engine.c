/* The asynchronous engine functions of MXNet 1.x, which take no on_start. */

#include <stdlib.h>

#include "compat.h"

typedef void (*OldAsyncFunc)(void *run_ctx, void *on_complete, void *param);

/* The caller's function and parameter, which together are the parameter of `run` and `delete`. */
typedef struct Pushed {
  OldAsyncFunc function;
  void *param;
  EngineFuncParamDeleter deleter;
} Pushed;

static void run(void *run_ctx, void *on_start, void *on_complete, void *param) {
  (void)on_start;
  const Pushed *pushed = param;
  pushed->function(run_ctx, on_complete, pushed->param);
}

static void delete(void *param) {
  Pushed *pushed = param;
  if (pushed->deleter) pushed->deleter(pushed->param);
  free(pushed);
}

/* On failure, calls the deleter as any refused push does, sets the last error and returns NULL. */
static Pushed *wrap(const char *caller, OldAsyncFunc function, void *param, EngineFuncParamDeleter deleter) {
  Pushed *pushed = function ? malloc(sizeof *pushed) : NULL;
  if (pushed) {
    *pushed = (Pushed){function, param, deleter};
    return pushed;
  }
  if (deleter) deleter(param);
  if (function)
    fail(MXErrorKind_Memory, "%s: out of memory", caller);
  else
    fail(MXErrorKind_Value, "%s: async_func is NULL", caller);
  return NULL;
}

REDEFINE(MXEnginePushAsync, OldAsyncFunc async_func, void *func_param, EngineFuncParamDeleter deleter,
         ContextHandle ctx, EngineVarHandle const_vars, int num_const_vars, EngineVarHandle mutable_vars,
         int num_mutable_vars, EngineFnPropertyHandle property, int priority, const char *name, bool wait) {
  Pushed *pushed = wrap("MXEnginePushAsync", async_func, func_param, deleter);
  if (!pushed) return -1;
  return bridge_MXEnginePushAsync(run, pushed, delete, ctx, const_vars, num_const_vars, mutable_vars, num_mutable_vars,
                                  property, priority, name, wait);
}

REDEFINE(MXEnginePushAsyncND, OldAsyncFunc async_func, void *func_param, EngineFuncParamDeleter deleter,
         ContextHandle ctx, NDArrayHandle *const_nds, int num_const_nds, NDArrayHandle *mutable_nds,
         int num_mutable_nds, EngineFnPropertyHandle property, int priority, const char *name, bool wait) {
  Pushed *pushed = wrap("MXEnginePushAsyncND", async_func, func_param, deleter);
  if (!pushed) return -1;
  return bridge_MXEnginePushAsyncND(run, pushed, delete, ctx, const_nds, num_const_nds, mutable_nds, num_mutable_nds,
                                    property, priority, name, wait);
}
