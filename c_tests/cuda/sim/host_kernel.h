// Lets a .cu file compile as host code. The build includes this, then the file, then registers its entries.
#pragma once

#include <math.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

struct Index3 {
  unsigned x, y, z;
};
extern Index3 gridDim, blockDim, blockIdx, threadIdx;

namespace cusim {

using AnyKernel = void (*)();
bool register_kernel(const char *name, size_t param_bytes, AnyKernel kernel,
                     void (*invoke)(AnyKernel kernel, const void *params));

template <typename Params>
bool register_kernel(const char *name, void (*kernel)(Params)) {
  auto invoke = [](AnyKernel erased, const void *params) {
    reinterpret_cast<void (*)(Params)>(erased)(*static_cast<const Params *>(params));
  };
  return register_kernel(name, sizeof(Params), reinterpret_cast<AnyKernel>(kernel), invoke);
}

}  // namespace cusim
