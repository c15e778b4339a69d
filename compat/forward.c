/* Opens libmxbridge, and exports each of its functions again. */

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compat.h"

/* libmxbridge's functions. They come from dlsym, because a call by name would reach this library's own export. */
static struct {
  const char *(*MXGetLastError)(void);
#define FUNCTION(name, parameters, arguments) int(*name) parameters;
#include "names/forwarded_functions.inc"
#undef FUNCTION
} bridge;

/* Why no call can be forwarded, or empty. */
static char failure[2 * PATH_MAX];

/*
 * Gives the libmxbridge that the process has, or the one installed two directories above this file, or the loader's.
 *
 * A dependency with a run path would not do: through a symbolic link, $ORIGIN is the directory of the link.
 */
static void *open_library(void) {
  void *library = dlopen(MXBRIDGE_SONAME, RTLD_NOW | RTLD_NOLOAD);
  Dl_info self;
  char path[PATH_MAX + sizeof "/../../" MXBRIDGE_SONAME];
  if (!library && dladdr(&bridge, &self) && realpath(self.dli_fname, path)) {
    strcpy(strrchr(path, '/'), "/../../" MXBRIDGE_SONAME);
    if (access(path, F_OK) == 0) return dlopen(path, RTLD_NOW);
  }
  return library ? library : dlopen(MXBRIDGE_SONAME, RTLD_NOW);
}

/* The priority runs this before our other constructors, which call libmxbridge. */
__attribute__((constructor(101))) static void find_functions(void) {
  void *library = open_library();
  if (!library) {
    snprintf(failure, sizeof failure, "%s; link to libmxnet.so where it is installed, and do not copy it", dlerror());
    fprintf(stderr, "mxbridge: %s\n", failure);
    return;
  }
  strcpy(failure, "the loaded " MXBRIDGE_SONAME " is older than libmxnet.so");
#define FUNCTION(name, ...) \
  if (!(bridge.name = dlsym(library, #name))) return;
  FUNCTION(MXGetLastError)
#include "names/forwarded_functions.inc"
#undef FUNCTION
  *failure = '\0';
}

static int relay_last_error(const char *function) {
  return relay(function, bridge.MXGetLastErrorKind(), bridge.MXGetLastErrorDetail(), bridge.MXGetLastError());
}

#define FUNCTION(name, parameters, arguments)                                     \
  int bridge_##name parameters {                                                  \
    if (*failure) return fail(MXErrorKind_Unsupported, "%s: %s", #name, failure); \
    int status = bridge.name arguments;                                           \
    return status == -1 ? relay_last_error(#name) : status;                       \
  }                                                                               \
  __attribute__((weak, alias("bridge_" #name))) int name parameters;
#include "names/forwarded_functions.inc"
