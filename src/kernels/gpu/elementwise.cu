// Elementwise functions, fills, casts and ranges. Each kernel switches on the dtype, which all of its threads
// do alike, so that one small module serves every operator.
#include "functions.cuh"
#include "number.cuh"
#include "operands.cuh"

// Drops the fraction, stops at the bounds of the integer's working type, and takes NaN as 0.
__device__ inline u64 to_integer(double value, u32 scalar) {
  const double two_63 = 9223372036854775808.0;
  if (value != value) return 0;
  if (working_type(scalar) == INT32) return (i64)math::clip(value, -2147483648.0, 2147483647.0);
  if (value < two_63) return (i64)(value < -two_63 ? -two_63 : value);
  if (scalar != UINT64) return ~0ull >> 1;
  return value < 2 * two_63 ? (u64)value : ~0ull;
}
__device__ inline u64 to_integer(i64 value, u32) { return value; }
__device__ inline u64 to_integer(u64 value, u32) { return value; }

// The bits of `value` in another dtype.
template <typename T>
__device__ __forceinline__ u64 convert(T value, u32 scalar) {
  if (working_type(scalar) == FLOAT32) return encode((float)value, scalar);
  if (scalar == FLOAT64) return encode((double)value, scalar);
  return scalar == BOOL ? value != 0 : to_integer(value, scalar);
}

// The value of an element in `T`, which is a working type that holds it.
template <typename T>
__device__ __forceinline__ T widen(u64 bits, u32 scalar) {
  if constexpr (math::is_float<T>) {
    if (working_type(scalar) == FLOAT32) return decode<float>(bits, scalar);
  }
  if constexpr (math::is_float<T> && sizeof(T) == sizeof(double)) {
    if (scalar == FLOAT64) return decode<double>(bits, scalar);
    if (scalar == UINT64) return bits;
  }
  return decode<i64>(bits, scalar);
}

struct MapParams {
  Operands operands;      // the output, then the arguments
  u64 constants[3];       // the bits of each argument that is no array
  u32 scalars[OPERANDS];  // the dtype of each operand
  u32 function;
  u32 working_type;
};

template <typename T>
__device__ __forceinline__ u64 map_bits(const MapParams &p, const u64 (&bits)[3]) {
  T a = widen<T>(bits[0], p.scalars[1]), b = widen<T>(bits[1], p.scalars[2]), c = widen<T>(bits[2], p.scalars[3]);
  return convert(math::evaluate(p.function, a, b, c), p.scalars[0]);
}

extern "C" __global__ void map_elements(const MapParams p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    u64 bits[3];
    for (u32 i = 0; i < 3; ++i) {
      bits[i] = addresses[i + 1] ? load_bits(addresses[i + 1], width_of(p.scalars[i + 1])) : p.constants[i];
    }
    u64 result = p.working_type == FLOAT32   ? map_bits<float>(p, bits)
                 : p.working_type == FLOAT64 ? map_bits<double>(p, bits)
                 : p.working_type == UINT64  ? map_bits<u64>(p, bits)
                                             : map_bits<i64>(p, bits);
    store_bits(addresses[0], width_of(p.scalars[0]), result);
  }
}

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
