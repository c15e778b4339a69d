// Conversions between any of MXNet's dtypes and the working types, with the results of ../convert.rs.
#pragma once

#include "math.cuh"
#include "number.cuh"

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
