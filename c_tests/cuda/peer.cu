// The kernels of the other library that the GPU suite plays.
#include "kernel.cuh"

struct AddParams {
  float *data;
  u64 count;
  float value;
};

extern "C" __global__ void peer_add(const AddParams p) { FOR_EACH_INDEX(i, p.count) p.data[i] += p.value; }

struct SpinParams {
  i64 cycles;
};

// Keeps a stream busy, so that a missing wait shows. The simulator holds work back without it.
extern "C" __global__ void peer_spin(const SpinParams p) {
#ifdef __CUDA_ARCH__
  for (i64 start = clock64(); clock64() - start < p.cycles;) {
  }
#else
  (void)p;
#endif
}
