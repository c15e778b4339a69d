/* Exports libmxbridge's functions again, since a linker takes no symbol from a library's dependencies. */

#include <dlfcn.h>

#include "compat.h"

/* A call by name would come back to our own export, so each is looked up in libmxbridge itself. */
static struct {
  const char *(*MXGetLastError)(void);
#define FUNCTION(name, parameters, arguments) int(*name) parameters;
#include "forwarded.inc"
#undef FUNCTION
} found;

/* The priority puts it before our other constructors, which may call these. */
__attribute__((constructor(101))) static void find_functions(void) {
  void *library = dlopen(MXBRIDGE_SONAME, RTLD_NOW | RTLD_NOLOAD);
  if (!library) return;
  found.MXGetLastError = dlsym(library, "MXGetLastError");
#define FUNCTION(name, parameters, arguments) found.name = dlsym(library, #name);
#include "forwarded.inc"
#undef FUNCTION
}

static int relayed(int result) {
  return result == -1 ? relay(found.MXGetLastErrorKind(), found.MXGetLastError()) : result;
}

static int missing(const char *name) {
  return fail(MXErrorKind_Unsupported, "%s: the loaded " MXBRIDGE_SONAME " is older than libmxnet.so", name);
}

#define FUNCTION(name, parameters, arguments)                                                          \
  int bridge_##name parameters { return found.name ? relayed(found.name arguments) : missing(#name); } \
  __attribute__((weak, alias("bridge_" #name))) int name parameters;
#include "forwarded.inc"
