// The functions that a declaration's expression may call, with the results of ../elementwise/math.rs. Those of
// <math.h> are CUDA's own. Each is defined for `float`, `double`, `i64` and `u64`.
#pragma once

#include "kernel.cuh"

namespace math {

template <typename T>
constexpr bool is_float = T(0.5) != 0;

// The type to add and multiply in. Signed overflow is undefined in C++, so integers wrap as `u64`.
template <typename T>
struct Wrapping {
  typedef T Type;
};
template <>
struct Wrapping<i64> {
  typedef u64 Type;
};

template <typename T>
__device__ inline T add(T a, T b) {
  return (typename Wrapping<T>::Type)a + b;
}

template <typename T>
__device__ inline T sub(T a, T b) {
  return (typename Wrapping<T>::Type)a - b;
}

template <typename T>
__device__ inline T mul(T a, T b) {
  return (typename Wrapping<T>::Type)a * b;
}

template <typename T>
__device__ inline T neg(T a) {
  return -(typename Wrapping<T>::Type)a;
}

// NaN stays NaN.
template <typename T>
__device__ __forceinline__ T clip(T value, T low, T high) {
  return value > high ? high : value < low ? low : value;
}

__device__ inline float abs(float a) { return fabsf(a); }
__device__ inline double abs(double a) { return fabs(a); }
__device__ inline u64 abs(u64 a) { return a; }
__device__ inline i64 abs(i64 a) { return a < 0 ? neg(a) : a; }

__device__ inline float div(float a, float b) { return a / b; }
__device__ inline double div(double a, double b) { return a / b; }
__device__ inline u64 div(u64 a, u64 b) { return b == 0 ? 0 : a / b; }
__device__ inline i64 div(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? neg(a) : a / b; }

__device__ inline float rem(float a, float b) { return fmodf(a, b); }
__device__ inline double rem(double a, double b) { return fmod(a, b); }
__device__ inline i64 rem(i64 a, i64 b) { return b == -1 ? 0 : a % b; }

template <typename T>
__device__ inline T modulo(T a, T b) {
  T rest = b == 0 ? 0 : rem(a, b);
  if (rest == 0) return b < 0 ? (T)-0.0 : 0;
  return (rest < 0) != (b < 0) ? rest + b : rest;
}
__device__ inline u64 modulo(u64 a, u64 b) { return b == 0 ? 0 : a % b; }

__device__ inline float pow(float a, float b) { return powf(a, b); }
__device__ inline double pow(double a, double b) { return ::pow(a, b); }
__device__ inline u64 pow(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}
__device__ inline i64 pow(i64 base, i64 exponent) {
  return exponent < 0 && abs(base) != 1 ? 0 : pow((u64)base, (u64)abs(exponent));
}

__device__ inline float sqrt(float a) { return sqrtf(a); }
__device__ inline double sqrt(double a) { return ::sqrt(a); }
__device__ inline u64 sqrt(u64 a) {
  // The root of the rounded value is off by at most one.
  u64 guess = clip<u64>((u64)sqrt((double)a), 0, 0xffffffff);
  if (guess * guess > a) return guess - 1;
  return a - guess * guess > 2 * guess ? guess + 1 : guess;
}
__device__ inline i64 sqrt(i64 a) { return a < 0 ? 0 : sqrt((u64)a); }

template <typename T>
__device__ inline T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <typename T>
__device__ inline bool is_true(T a) {
  return a != 0;
}

template <typename T>
__device__ inline bool is_nan(T a) {
  return a != a;
}

// NaN gives 0.
template <typename T>
__device__ inline T sign(T a) {
  return a > 0 ? 1 : a == 0 || is_nan(a) ? 0 : -1;
}

template <typename T>
__device__ inline T maximum(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <typename T>
__device__ inline T minimum(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

// An integer stays as it is.
#define ROUNDING(name)                                          \
  __device__ inline float name(float a) { return name##f(a); }  \
  __device__ inline double name(double a) { return ::name(a); } \
  __device__ inline i64 name(i64 a) { return a; }               \
  __device__ inline u64 name(u64 a) { return a; }
ROUNDING(floor)
ROUNDING(ceil)
ROUNDING(trunc)
ROUNDING(round)
ROUNDING(rint)
#undef ROUNDING

template <typename T>
__device__ inline T floor_div(T a, T b) {
  T quotient = div(a, b);
  if (b == 0) return quotient;
  T rest = rem(a, b), borrow = rest != 0 && (rest < 0) != (b < 0);
  if constexpr (is_float<T>) {
    T whole = (a - rest) / b - borrow;
    return whole == 0 ? 0 * quotient : floor(whole) + (whole - floor(whole) > T(0.5));
  } else {
    return quotient - borrow;
  }
}
__device__ inline u64 floor_div(u64 a, u64 b) { return div(a, b); }

// These are for integers only.
__device__ inline u64 bit_not(u64 a) { return ~a; }
__device__ inline u64 bit_and(u64 a, u64 b) { return a & b; }
__device__ inline u64 bit_or(u64 a, u64 b) { return a | b; }
__device__ inline u64 bit_xor(u64 a, u64 b) { return a ^ b; }
__device__ inline u64 shift_left(u64 a, u64 count) { return count < 64 ? a << count : 0; }
__device__ inline u64 shift_right(u64 a, u64 count) { return count < 64 ? a >> count : 0; }
__device__ inline i64 shift_right(i64 a, i64 count) { return a >> ((u64)count < 64 ? count : 63); }

}  // namespace math
