// Elementwise functions, fills, casts and ranges. Each kernel switches on the dtype, which all of its threads
// do alike, so that one small module serves every operator.
#include "convert.cuh"
#include "functions.cuh"
#include "operands.cuh"

struct MapParams {
  Operands operands;      // the output, then the arguments
  u64 constants[3];       // the bits of each argument that is no array
  u32 scalars[OPERANDS];  // the dtype of each operand
  u32 function;
  u32 working_type;
  u32 padding;
};

template <typename T, bool FLOATS_ONLY>
__device__ __forceinline__ u64 map_bits(const MapParams &p, const u64 (&bits)[3]) {
  T a = widen<T>(bits[0], p.scalars[1]), b = widen<T>(bits[1], p.scalars[2]), c = widen<T>(bits[2], p.scalars[3]);
  if constexpr (FLOATS_ONLY) {
    return convert(math::evaluate_floats(p.function, a, b, c), p.scalars[0]);
  } else {
    return convert(math::evaluate(p.function, a, b, c), p.scalars[0]);
  }
}

template <bool FLOATS_ONLY>
__device__ __forceinline__ void map(const MapParams &p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    u64 bits[3], result = 0;
    for (u32 i = 0; i < 3; ++i) {
      bits[i] = addresses[i + 1] ? load_bits(addresses[i + 1], width_of(p.scalars[i + 1])) : p.constants[i];
    }
    if (p.working_type == FLOAT32) {
      result = map_bits<float, FLOATS_ONLY>(p, bits);
    } else if (p.working_type == FLOAT64) {
      result = map_bits<double, FLOATS_ONLY>(p, bits);
    } else if constexpr (!FLOATS_ONLY) {
      result = p.working_type == UINT64 ? map_bits<u64, false>(p, bits) : map_bits<i64, false>(p, bits);
    }
    store_bits(addresses[0], width_of(p.scalars[0]), result);
  }
}

// The functions that take only floats have a kernel of their own. They need many registers, which would leave room
// for fewer threads of plain arithmetic.
extern "C" __global__ void map_elements(const MapParams p) { map<false>(p); }
extern "C" __global__ void map_floats(const MapParams p) { map<true>(p); }

struct CastParams {
  Operands operands;  // the output, then the input
  u32 to;
  u32 from;
};

extern "C" __global__ void cast_elements(const CastParams p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    u64 bits = load_bits(addresses[1], width_of(p.from));
    if (is_float(p.from)) {
      bits = convert(widen<double>(bits, p.from), p.to);
    } else {
      bits = p.from == UINT64 ? convert(bits, p.to) : convert(decode<i64>(bits, p.from), p.to);
    }
    store_bits(addresses[0], width_of(p.to), bits);
  }
}

struct FillParams {
  Operands operands;  // the output
  u64 bits;
  u64 width;
};

extern "C" __global__ void fill_elements(const FillParams p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    store_bits(addresses[0], (u32)p.width, p.bits);
  }
}

struct RangeParams {
  Operands operands;  // the output, in row-major order
  u64 start;          // the bits of a double for a floating-point output, or else an integer
  u64 step;
  u64 repeat;
  u64 scalar;
};

extern "C" __global__ void count_elements(const RangeParams p) {
  u32 scalar = (u32)p.scalar;
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    u64 number = index / p.repeat;
    u64 bits = is_float(scalar) ? convert(reinterpret<double>(p.start) + number * reinterpret<double>(p.step), scalar)
                                : convert(p.start + number * p.step, scalar);
    store_bits(addresses[0], width_of(scalar), bits);
  }
}
