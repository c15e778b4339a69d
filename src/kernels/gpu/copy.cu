// Copies between two strided layouts of one shape. The host chooses the widest word that alignment allows.
#include "declared.cuh"

struct CopyAxis {
  u64 extent;
  i64 to_stride;  // in bytes
  i64 from_stride;
};

struct CopyParams {
  char *to;
  const char *from;
  u64 words;
  u32 word_bytes;
  u32 rank;                 // at least 1
  CopyAxis axes[MAX_RANK];  // innermost first
};

struct alignas(16) Word16 {
  u64 low, high;
};

extern "C" __global__ void strided_copy(const CopyParams p) {
  FOR_EACH_INDEX(word, p.words) {
    char *to = p.to;
    const char *from = p.from;
    u64 index = word;
#pragma unroll 1
    for (u32 axis = 0; axis < p.rank; ++axis) {
      i64 coordinate = axis + 1 < p.rank ? next_coordinate(&index, p.axes[axis].extent) : index;
      to += coordinate * p.axes[axis].to_stride;
      from += coordinate * p.axes[axis].from_stride;
    }
    switch (p.word_bytes) {
      case 1:
        *to = *from;
        break;
      case 2:
        *(u16 *)to = *(const u16 *)from;
        break;
      case 4:
        *(u32 *)to = *(const u32 *)from;
        break;
      case 8:
        *(u64 *)to = *(const u64 *)from;
        break;
      default:
        *(Word16 *)to = *(const Word16 *)from;
        break;
    }
  }
}
