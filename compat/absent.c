/* Defines MXNet's functions that mxbridge leaves out, so that programs link. A call fails and names the feature. */

#include <string.h>

#include "names.h"

/* compat.h declares this too, but the header that it includes could clash with the definitions below. */
int refuse(const char *function, const char *feature);

/* A function belongs to the feature of the first row whose word is in the function's name. */
static const struct {
  const char *word, *feature;
} FEATURES[] = {
    {"Autograd", "autograd"},
    {"Backward", "autograd"},
    {"Compression", "gradient compression"},
    {"Grad", "autograd"},
    {"Monitor", "monitors; get_internals gives inner outputs"},
    {"Hook", "monitors; get_internals gives inner outputs"},
    {"Quantize", "quantization"},
    {"Precision", "automatic mixed precision"},
    {"Optimize", "passes over graphs"},
    {"Subgraph", "passes over graphs"},
    {"Graph", "passes over graphs"},
    {"InputSymbols", "control flow"},
    {"DeferredCompute", "deferred computation"},
    {"Dataset", "native datasets"},
    {"Batchify", "native batchify functions"},
    {"CUDAProfiler", "switch for CUDA's profiler; use cuProfilerStart and cuProfilerStop"},
    {"MXNet", "mx.np on MXNet 1.x's package; use mx.nd, or the 2.0 package"},
    {"Rtc", "run-time compiler"},
    {"KVStore", "parameter servers"},
    {"PSEnv", "parameter servers"},
};

static int refuse_function(const char *function) {
  for (size_t i = 0; i < sizeof FEATURES / sizeof *FEATURES; i++) {
    if (strstr(function, FEATURES[i].word)) return refuse(function, FEATURES[i].feature);
  }
  return refuse(function, "such function");
}

/* On Linux the caller removes a call's arguments, so a definition with no parameters fits every prototype. */
#define NAME(name) \
  __attribute__((weak)) int name(void) { return refuse_function(#name); }
#include "names/absent_functions.inc"
