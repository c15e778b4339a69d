// Finds the same index in several strided operands. Mirrors `Operands` in operands.rs.
#pragma once

#include "declared.cuh"

struct OperandAxis {
  u64 extent;
  i64 strides[OPERANDS];  // in bytes
};

struct Operands {
  char *start[OPERANDS];  // NULL for one that is absent
  u64 size;
  u64 rank;                    // at least 1
  OperandAxis axes[MAX_RANK];  // innermost first
};

__device__ __forceinline__ void locate(const Operands &operands, u64 index, char *(&addresses)[OPERANDS]) {
  i64 offsets[OPERANDS] = {};
#pragma unroll 1
  for (u32 axis = 0; axis < operands.rank; ++axis) {
    i64 coordinate = axis + 1 < operands.rank ? next_coordinate(&index, operands.axes[axis].extent) : index;
    for (u32 i = 0; i < OPERANDS; ++i) offsets[i] += coordinate * operands.axes[axis].strides[i];
  }
  for (u32 i = 0; i < OPERANDS; ++i) addresses[i] = operands.start[i] + offsets[i];
}
