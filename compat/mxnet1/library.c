/* The version and the list of features of MXNet 1.9.1. */

#include <string.h>

#include "compat.h"

int MXGetVersion(int *out) { return SET_RESULT(out, 10901); }

/* The frontend fails if a feature of 1.9.1 is not listed. Each is off unless libmxbridge enables the same name. */
#define F(text) {.name = #text}
static LibFeature features[] = {
    F(CUDA),
    F(CUDNN),
    F(NCCL),
    F(CUDA_RTC),
    F(TENSORRT),
    F(CPU_SSE),
    F(CPU_SSE2),
    F(CPU_SSE3),
    F(CPU_SSE4_1),
    F(CPU_SSE4_2),
    F(CPU_SSE4A),
    F(CPU_AVX),
    F(CPU_AVX2),
    F(OPENMP),
    F(SSE),
    F(F16C),
    F(JEMALLOC),
    F(BLAS_OPEN),
    F(BLAS_ATLAS),
    F(BLAS_MKL),
    F(BLAS_APPLE),
    F(LAPACK),
    F(MKLDNN),
    F(OPENCV),
    F(CAFFE),
    F(PROFILER),
    F(DIST_KVSTORE),
    F(CXX14),
    F(INT64_TENSOR_SIZE),
    F(SIGNAL_HANDLER),
    F(DEBUG),
    F(TVM_OP),
};

__attribute__((constructor)) static void enable_features(void) {
  const LibFeature *ours;
  size_t count = 0;
  bridge_MXLibInfoFeatures(&ours, &count);
  for (size_t i = 0; i < count; i++) {
    for (size_t j = 0; j < COUNT(features); j++) {
      if (strcmp(features[j].name, ours[i].name) == 0) features[j].enabled = ours[i].enabled;
    }
  }
}

int MXLibInfoFeatures(const LibFeature **libFeature, size_t *size) {
  REQUIRE(libFeature);
  REQUIRE(size);
  *libFeature = features;
  *size = COUNT(features);
  return 0;
}
