// What every kernel file starts from.
//
// A kernel is `extern "C" __global__ void name(Params p)`, with one struct passed by value that holds every
// pointer it follows. It loops with FOR_EACH_INDEX and uses no shared memory, barriers or atomics, so the
// same source runs as host code in the simulated driver. NVRTC has no standard headers.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// Spreads `0..count` over the threads of the grid, whatever its size.
#define FOR_EACH_INDEX(index, count) \
  for (u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += (u64)gridDim.x * blockDim.x)

// Splits the innermost coordinate off a row-major index: returns `*index % extent` and divides `*index`.
__device__ __forceinline__ u64 next_coordinate(u64 *index, u64 extent) {
  u64 rest = *index / extent;
  u64 coordinate = *index - rest * extent;
  *index = rest;
  return coordinate;
}
