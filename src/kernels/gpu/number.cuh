// Loads, stores and conversions for MXNet's dtypes. Results are those of ../number.rs and ../convert.rs.
#pragma once

#include "declared.cuh"

__device__ inline bool is_float(u32 scalar) { return working_type(scalar) == FLOAT32 || scalar == FLOAT64; }

template <typename To, typename From>
__device__ __forceinline__ To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  union {
    From from;
    To to;
  } both = {from};
  return both.to;
}

// An element's bytes, at any alignment, as the low end of a word.
__device__ inline u64 load_bits(const char *from, u32 width) {
  if (((u64)from & (width - 1)) == 0) {
    if (width == 4) return *(const u32 *)from;
    if (width == 8) return *(const u64 *)from;
    if (width == 2) return *(const u16 *)from;
  }
  u64 bits = 0;
#pragma unroll 1
  for (u32 byte = 0; byte < width; ++byte) bits |= (u64)(u8)from[byte] << 8 * byte;
  return bits;
}

__device__ inline void store_bits(char *to, u32 width, u64 bits) {
  bool aligned = ((u64)to & (width - 1)) == 0;
  if (aligned && width == 4) {
    *(u32 *)to = (u32)bits;
  } else if (aligned && width == 8) {
    *(u64 *)to = bits;
  } else if (aligned && width == 2) {
    *(u16 *)to = (u16)bits;
  } else {
#pragma unroll 1
    for (u32 byte = 0; byte < width; ++byte) to[byte] = (char)(bits >> 8 * byte);
  }
}

__device__ inline float from_float16(u16 bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31  ? (fraction ? NAN : INFINITY)
               : exponent == 0 ? ldexpf(fraction, -24)
                               : ldexpf(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
#endif
}

// Rounds to the nearest, and ties to even.
__device__ inline u16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  u32 sign = reinterpret<u32>(value) >> 16 & 0x8000;
  float size = fabsf(value);
  if (!(size < 65520.0f)) return sign | (size != size ? 0x7e00 : 0x7c00);
  int exponent = size < ldexpf(1, -14) ? -14 : ilogbf(size);
  return sign | (((exponent + 14) << 10) + (u32)rintf(ldexpf(size, 10 - exponent)));
#endif
}

__device__ inline u16 to_bfloat16(float value) {
  u32 bits = reinterpret<u32>(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// `decode<T>` and `encode` go between a dtype's bits and the type that it is computed in: `float` for the
// floats of up to 32 bits, `double`, `u64` for uint64, and `i64` for the other integers and bool.
template <typename T>
__device__ T decode(u64 bits, u32 scalar);

template <>
__device__ inline float decode(u64 bits, u32 scalar) {
  if (scalar == FLOAT16) return from_float16((u16)bits);
  return reinterpret<float>((u32)(scalar == BFLOAT16 ? bits << 16 : bits));
}

template <>
__device__ inline double decode(u64 bits, u32) {
  return reinterpret<double>(bits);
}

template <>
__device__ inline u64 decode(u64 bits, u32) {
  return bits;
}

template <>
__device__ inline i64 decode(u64 bits, u32 scalar) {
  if (scalar == BOOL) return bits != 0;
  return scalar == INT32 ? (i32)bits : scalar == INT16 ? (i16)bits : scalar == INT8 ? (i8)bits : (i64)bits;
}

__device__ inline u64 encode(float value, u32 scalar) {
  if (scalar == FLOAT32) return reinterpret<u32>(value);
  return scalar == FLOAT16 ? to_float16(value) : to_bfloat16(value);
}
__device__ inline u64 encode(double value, u32) { return reinterpret<u64>(value); }
__device__ inline u64 encode(u64 value, u32) { return value; }
__device__ inline u64 encode(i64 value, u32) { return (u64)value; }
