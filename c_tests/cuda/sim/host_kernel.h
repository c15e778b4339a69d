// Lets a .cu file compile as host code. The build includes this, the file and its namesake in accesses/, and then
// registers its entries.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>
#include <vector>

#include "access.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __trap __builtin_trap

struct Index3 {
  unsigned x, y, z;
};
extern Index3 gridDim, blockDim, blockIdx, threadIdx;

namespace cusim {

using Accesses = std::vector<Access>;
using AnyKernel = void (*)();
bool register_kernel(const char *name, size_t param_bytes, AnyKernel kernel,
                     void (*invoke)(AnyKernel kernel, const void *params), Accesses (*accesses)(const void *params));

// There must be an `accesses_of(const Params &)` that lists the memory which the kernel reads and writes. While the
// kernel runs, any other access to device memory faults.
template <typename Params>
bool register_kernel(const char *name, void (*kernel)(Params)) {
  auto invoke = [](AnyKernel erased, const void *params) {
    reinterpret_cast<void (*)(Params)>(erased)(*static_cast<const Params *>(params));
  };
  auto accesses = [](const void *params) { return accesses_of(*static_cast<const Params *>(params)); };
  return register_kernel(name, sizeof(Params), reinterpret_cast<AnyKernel>(kernel), invoke, accesses);
}

// The bytes from the lowest to the highest element of a strided operand. `axis(i)` gives an extent and a stride.
template <typename Axis>
Access strided(const char *first, size_t width, size_t rank, Axis axis, bool is_written) {
  for (size_t i = 0; first && i < rank; ++i) {
    auto [extent, stride] = axis(i);
    long long reach = static_cast<long long>(extent - 1) * stride;
    first += reach < 0 ? reach : 0;
    width += reach < 0 ? -reach : reach;
  }
  return is_written ? writes(first, width) : reads(first, width);
}

}  // namespace cusim
