// Follows a `RowMap`, with the arithmetic of ../sparse/sum.rs in the same order. A thread takes one element.
#include "number.cuh"

enum : u64 { ZEROS = ~0ull };

struct SumParams {
  const char *sources[LISTED_SOURCES];
  const u64 *offsets;  // if there are more sources than that: where each is, from the first
  char *result;
  // The terms of row i are source_rows[starts[i]..starts[i + 1]]. With no starts there is one, source_rows[i], and with
  // no source_rows they are row i of every source.
  const u64 *starts;
  const u64 *source_rows;
  const i64 *targets;  // where in the result row i goes, if not at i
  u64 size;            // the number of elements to write
  u64 width;           // of a row, in elements
  u32 source_count;
  u32 scalar;
};

__device__ __forceinline__ u64 term_bits(const SumParams &p, u64 term, u64 row, u64 column) {
  u64 source = term, position = row;
  if (p.source_rows) {
    u64 from = p.source_rows[term];
    if (from == ZEROS) return 0;
    source = from >> POSITION_BITS;
    position = from & ((1ull << POSITION_BITS) - 1);
  }
  const char *start = p.offsets ? p.sources[0] + p.offsets[source] : p.sources[source];
  u32 bytes = width_of(p.scalar);
  return load_bits(start + (position * p.width + column) * bytes, bytes);
}

template <typename T>
__device__ __forceinline__ u64 sum_bits(const SumParams &p, u64 first, u64 end, u64 row, u64 column) {
  T total = decode<T>(term_bits(p, first, row, column), p.scalar);
#pragma unroll 1
  for (u64 term = first + 1; term < end; ++term) total += decode<T>(term_bits(p, term, row, column), p.scalar);
  return encode(total, p.scalar);
}

extern "C" __global__ void sum_rows(const SumParams p) {
  u32 bytes = width_of(p.scalar);
  FOR_EACH_INDEX(index, p.size) {
    u64 row = index, column = next_coordinate(&row, p.width);
    u64 first = p.starts ? p.starts[row] : p.source_rows ? row : 0;
    u64 end = p.starts ? p.starts[row + 1] : p.source_rows ? row + 1 : p.source_count;
    u64 bits;
    if (end - first == 1) {
      bits = term_bits(p, first, row, column);
    } else if (working_type(p.scalar) == FLOAT32) {
      bits = sum_bits<float>(p, first, end, row, column);
    } else if (p.scalar == FLOAT64) {
      bits = sum_bits<double>(p, first, end, row, column);
    } else {
      // The low bits of a sum do not depend on the terms' signs.
      bits = sum_bits<u64>(p, first, end, row, column);
      if (p.scalar == BOOL) bits = bits != 0;
    }
    store_bits(p.result + (p.targets ? p.targets[row] * p.width + column : index) * bytes, bytes, bits);
  }
}
