/* MXNet's functions that mxbridge leaves out. Each links, and fails by saying what is missing. */

#include <string.h>

/* Not compat.h, whose declarations would clash with the definitions below. */
int lack(const char *function, const char *feature);

/* The first row whose word is in a function's name applies. */
static const struct {
  const char *word, *feature;
} FAMILIES[] = {
    {"Autograd", "autograd"},
    {"Symbol", "symbols"},
    {"Compression", "gradient compression"},
    {"Grad", "autograd"},
    {"Graph", "symbols"},
    {"Subgraph", "symbols"},
    {"Executor", "symbols"},
    {"CachedOp", "symbols"},
    {"DeferredCompute", "symbols"},
    {"Pred", "symbols"},
    {"DataIter", "native data iterators; mx.io.NDArrayIter and mx.recordio work"},
    {"Dataset", "native datasets"},
    {"Batchify", "native batchify functions"},
    {"Profile", "profiler"},
    {"NVTX", "profiler"},
    {"Rtc", "run-time compiler"},
    {"KVStore", "parameter servers"},
    {"PSEnv", "parameter servers"},
};

static int refuse(const char *function) {
  for (size_t i = 0; i < sizeof FAMILIES / sizeof *FAMILIES; i++) {
    if (strstr(function, FAMILIES[i].word)) return lack(function, FAMILIES[i].feature);
  }
  return lack(function, "such function");
}

/* On Linux the caller owns its arguments, so one prototype serves for all. */
#define ABSENT(name) \
  __attribute__((weak)) int name(void) { return refuse(#name); }
#include "absent.inc"
