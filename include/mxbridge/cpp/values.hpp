// SPDX-License-Identifier: Apache-2.0

// Lists, shapes, devices and dtypes. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_VALUES_HPP_
#define MXBRIDGE_CPP_VALUES_HPP_

#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>

#include <algorithm>
#include <complex>
#include <initializer_list>
#include <iterator>
#include <type_traits>

namespace mxbridge {

/// A parameter type for a list: `{1, 2}`, or a contiguous container. It points into its argument, so do not store it.
template <typename T>
class List {
 public:
  List() = default;
  List(std::initializer_list<T> items) : data_(std::data(items)), size_(items.size()) {}
  template <typename Items, typename Data = decltype(std::data(std::declval<const Items &>())),
            typename = std::enable_if_t<std::is_same_v<Data, const T *>>>
  List(const Items &items) : data_(std::data(items)), size_(std::size(items)) {}

  const T *data() const noexcept { return data_; }
  size_t size() const noexcept { return size_; }

 private:
  const T *data_ = nullptr;
  size_t size_ = 0;
};

/// A shape or strides. The items are stored inline, so `shape()` and `strides()` do not allocate.
class Dims {
 public:
  static constexpr size_t kMaxRank = 64;

  Dims(const Dims &other) noexcept : Dims(other.items_, other.size_) {}
  Dims &operator=(const Dims &other) noexcept {
    size_ = other.size_;
    for (size_t axis = 0; axis < size_; axis++) items_[axis] = other.items_[axis];
    return *this;
  }

  const int64_t *data() const noexcept { return items_; }
  size_t size() const noexcept { return size_; }
  const int64_t *begin() const noexcept { return items_; }
  const int64_t *end() const noexcept { return items_ + size_; }
  int64_t operator[](size_t axis) const noexcept { return items_[axis]; }

  bool operator==(const Dims &other) const { return std::equal(begin(), end(), other.begin(), other.end()); }
  bool operator!=(const Dims &other) const { return !(*this == other); }

 private:
  friend class ArrayRef;
  Dims(const int64_t *items, size_t size) noexcept : size_(size) { std::copy_n(items, size, items_); }

  size_t size_;
  int64_t items_[kMaxRank];
};

using Context = MXContext;

constexpr Context cpu(int id = 0) { return {MXDeviceType_Cpu, id}; }
constexpr Context gpu(int id = 0) { return {MXDeviceType_Gpu, id}; }
constexpr Context cpu_pinned(int id = 0) { return {MXDeviceType_CpuPinned, id}; }

namespace detail {

template <typename T>
constexpr MXDType find_dtype() {
  if constexpr (std::is_same_v<T, bool>) {
    return MXDType_Bool;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) <= 8) {
    constexpr MXDType by_size[] = {MXDType_Int8, MXDType_Int16, MXDType_Int32, {}, MXDType_Int64};
    return by_size[sizeof(T) / 2];
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    constexpr MXDType by_size[] = {MXDType_Uint8, MXDType_Uint16, MXDType_Uint32, {}, MXDType_Uint64};
    return by_size[sizeof(T) / 2];
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? MXDType_Float32 : MXDType_Float64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "no dtype holds this C++ type");
    return sizeof(T) == 8 ? MXDType_Complex64 : MXDType_Complex128;
  }
}

template <typename T>
constexpr DLDataType dlpack_dtype() {
  static_assert(find_dtype<T>() >= 0);
  uint8_t code = std::is_same_v<T, bool>       ? kDLBool
                 : std::is_floating_point_v<T> ? kDLFloat
                 : std::is_signed_v<T>         ? kDLInt
                 : std::is_unsigned_v<T>       ? kDLUInt
                                               : kDLComplex;
  return {code, 8 * sizeof(T), 1};
}

}  // namespace detail

/// The dtype whose elements are a `T`.
template <typename T>
inline constexpr MXDType dtype_of = detail::find_dtype<std::remove_cv_t<T>>();

}  // namespace mxbridge

#endif
