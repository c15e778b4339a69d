// Elementwise functions, fills, casts and ranges. Each kernel switches on the dtype, which all of its threads
// do alike, so that one small module serves every operator.
#include "number.cuh"
#include "operands.cuh"

// The values of `Function`.
enum Function : u32 {
  NEGATIVE,
  ABS,
  SQRT,
  SQUARE,
  ADD,
  SUB,
  MUL,
  DIV,
  MOD,
  POWER,
  EQUAL,
  NOT_EQUAL,
  GREATER,
  GREATER_EQUAL,
  LESSER,
  LESSER_EQUAL,
  CLIP,
  ADD_THREE
};

// Signed overflow is undefined in C++, so integers add and multiply as `u64`.
template <typename T>
struct Wrapping {
  typedef T Type;
};
template <>
struct Wrapping<i64> {
  typedef u64 Type;
};

template <typename T>
__device__ inline bool is_negative(T value) {
  return value < 0;
}
__device__ inline bool is_negative(u64) { return false; }

__device__ inline float magnitude(float a) { return fabsf(a); }
__device__ inline double magnitude(double a) { return fabs(a); }
__device__ inline u64 magnitude(u64 a) { return a; }
__device__ inline u64 magnitude(i64 a) { return a < 0 ? 0 - (u64)a : (u64)a; }

template <typename T>
__device__ inline T divide(T a, T b) {
  return a / b;
}
__device__ inline u64 divide(u64 a, u64 b) { return b == 0 ? 0 : a / b; }
__device__ inline i64 divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? (i64)(0 - (u64)a) : a / b; }

__device__ inline float rest_of(float a, float b) { return fmodf(a, b); }
__device__ inline double rest_of(double a, double b) { return fmod(a, b); }
__device__ inline u64 rest_of(u64 a, u64 b) { return a % b; }
__device__ inline i64 rest_of(i64 a, i64 b) { return b == -1 ? 0 : a % b; }

template <typename T>
__device__ inline T modulo(T a, T b) {
  T rest = b == 0 ? 0 : rest_of(a, b);
  if (rest == 0) return is_negative(b) ? (T)-0.0 : 0;
  return is_negative(rest) != is_negative(b) ? rest + b : rest;
}

__device__ inline float power(float a, float b) { return powf(a, b); }
__device__ inline double power(double a, double b) { return pow(a, b); }
__device__ inline u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}
__device__ inline i64 power(i64 base, i64 exponent) {
  if (exponent < 0 && magnitude(base) != 1) return 0;
  return power((u64)base, magnitude(exponent));
}

__device__ inline u64 root(u64 value) {
  // The root of the rounded value is off by at most one.
  u64 guess = clip<u64>((u64)sqrt((double)value), 0, 0xffffffff);
  if (guess * guess > value) return guess - 1;
  return value - guess * guess > 2 * guess ? guess + 1 : guess;
}
__device__ inline i64 root(i64 value) { return value < 0 ? 0 : root((u64)value); }

template <typename T>
__device__ __forceinline__ T evaluate(u32 function, T a, T b, T c) {
  typedef typename Wrapping<T>::Type W;
  switch (function) {
    case NEGATIVE:
      return -(W)a;
    case ABS:
      return magnitude(a);
    case SQRT:
      return root(a);
    case SQUARE:
      return (W)a * (W)a;
    case ADD:
      return (W)a + (W)b;
    case SUB:
      return (W)a - (W)b;
    case MUL:
      return (W)a * (W)b;
    case DIV:
      return divide(a, b);
    case MOD:
      return modulo(a, b);
    case POWER:
      return power(a, b);
    case EQUAL:
      return a == b;
    case NOT_EQUAL:
      return a != b;
    case GREATER:
      return a > b;
    case GREATER_EQUAL:
      return a >= b;
    case LESSER:
      return a < b;
    case LESSER_EQUAL:
      return a <= b;
    case CLIP:
      return clip(a, b, c);
    default:
      return (W)a + (W)b + (W)c;
  }
}

struct MapParams {
  Operands operands;  // the output, then the arguments
  u64 constants[3];   // the bits of each argument that is no array
  u32 function;
  u32 scalar;
};

template <typename T>
__device__ __forceinline__ u64 map_bits(const MapParams &p, const u64 (&bits)[3]) {
  T a = decode<T>(bits[0], p.scalar), b = decode<T>(bits[1], p.scalar), c = decode<T>(bits[2], p.scalar);
  return encode(evaluate(p.function, a, b, c), p.scalar);
}

extern "C" __global__ void map_elements(const MapParams p) {
  u32 width = width_of(p.scalar);
  FOR_EACH_INDEX(index, p.operands.size) {
    char *places[OPERANDS];
    locate(p.operands, index, places);
    u64 bits[3];
    for (u32 i = 0; i < 3; ++i) bits[i] = places[i + 1] ? load_bits(places[i + 1], width) : p.constants[i];
    u64 result = is_computed_as_float(p.scalar) ? map_bits<float>(p, bits)
                 : p.scalar == FLOAT64          ? map_bits<double>(p, bits)
                 : p.scalar == UINT64           ? map_bits<u64>(p, bits)
                                                : map_bits<i64>(p, bits);
    store_bits(places[0], width, result);
  }
}

// Drops the fraction, stops at the bounds of the integer's working type, and takes NaN as 0.
__device__ inline u64 to_integer(double value, u32 scalar) {
  const double two_63 = 9223372036854775808.0;
  if (value != value) return 0;
  bool is_wide = scalar == INT64 || scalar == UINT64 || scalar == UINT32;
  if (!is_wide) return (i64)clip(value, -2147483648.0, 2147483647.0);
  if (value < two_63) return (i64)(value < -two_63 ? -two_63 : value);
  if (scalar != UINT64) return ~0ull >> 1;
  return value < 2 * two_63 ? (u64)value : ~0ull;
}
__device__ inline u64 to_integer(i64 value, u32) { return value; }
__device__ inline u64 to_integer(u64 value, u32) { return value; }

template <typename T>
__device__ __forceinline__ u64 convert(T value, u32 scalar) {
  if (is_computed_as_float(scalar)) return encode((float)value, scalar);
  if (scalar == FLOAT64) return encode((double)value, scalar);
  return scalar == BOOL ? value != 0 : to_integer(value, scalar);
}

struct CastParams {
  Operands operands;  // the output, then the input
  u32 to;
  u32 from;
};

extern "C" __global__ void cast_elements(const CastParams p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *places[OPERANDS];
    locate(p.operands, index, places);
    u64 bits = load_bits(places[1], width_of(p.from));
    if (p.from == FLOAT64 || is_computed_as_float(p.from)) {
      bits = convert(p.from == FLOAT64 ? decode<double>(bits, p.from) : decode<float>(bits, p.from), p.to);
    } else {
      bits = p.from == UINT64 ? convert(bits, p.to) : convert(decode<i64>(bits, p.from), p.to);
    }
    store_bits(places[0], width_of(p.to), bits);
  }
}

struct FillParams {
  Operands operands;  // the output
  u64 bits;
  u64 width;
};

extern "C" __global__ void fill_elements(const FillParams p) {
  FOR_EACH_INDEX(index, p.operands.size) {
    char *places[OPERANDS];
    locate(p.operands, index, places);
    store_bits(places[0], (u32)p.width, p.bits);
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
    char *places[OPERANDS];
    locate(p.operands, index, places);
    u64 number = index / p.repeat;
    u64 bits = scalar == FLOAT64 || is_computed_as_float(scalar)
                   ? convert(reinterpret<double>(p.start) + number * reinterpret<double>(p.step), scalar)
                   : convert(p.start + number * p.step, scalar);
    store_bits(places[0], width_of(scalar), bits);
  }
}
