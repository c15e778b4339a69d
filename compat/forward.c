/* Exports each function of libmxbridge again, because a linker takes no symbol from a library's dependencies. */

#include <dlfcn.h>

#include "compat.h"

/* libmxbridge's functions. They come from dlsym, because a call by name would reach this library's own export. */
static struct {
  const char *(*MXGetLastError)(void);
#define FUNCTION(name, parameters, arguments) int(*name) parameters;
#include "names/forwarded_functions.inc"
#undef FUNCTION
} bridge;

static bool has_all_functions;

/* The priority runs this before our other constructors, which call libmxbridge. */
__attribute__((constructor(101))) static void find_functions(void) {
  void *library = dlopen(MXBRIDGE_SONAME, RTLD_NOW | RTLD_NOLOAD);
  if (!library) return;
#define FUNCTION(name, ...) \
  if (!(bridge.name = dlsym(library, #name))) return;
  FUNCTION(MXGetLastError)
#include "names/forwarded_functions.inc"
#undef FUNCTION
  has_all_functions = true;
}

static int refuse_old_library(const char *function) {
  return fail(MXErrorKind_Unsupported, "%s: the loaded " MXBRIDGE_SONAME " is older than libmxnet.so", function);
}

static int relay_last_error(const char *function) {
  return relay(function, bridge.MXGetLastErrorKind(), bridge.MXGetLastErrorDetail(), bridge.MXGetLastError());
}

#define FUNCTION(name, parameters, arguments)                 \
  int bridge_##name parameters {                              \
    if (!has_all_functions) return refuse_old_library(#name); \
    int status = bridge.name arguments;                       \
    return status == -1 ? relay_last_error(#name) : status;   \
  }                                                           \
  __attribute__((weak, alias("bridge_" #name))) int name parameters;
#include "names/forwarded_functions.inc"
