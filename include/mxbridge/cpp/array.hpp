// SPDX-License-Identifier: Apache-2.0

// Arrays and DLPack tensors. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_ARRAY_HPP_
#define MXBRIDGE_CPP_ARRAY_HPP_

#include <mxbridge/cpp/error.hpp>
#include <mxbridge/cpp/values.hpp>

#include <chrono>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

namespace mxbridge {

namespace detail {

struct CallDeleter {
  template <typename Managed>
  void operator()(Managed *tensor) const noexcept {
    if (tensor->deleter) tensor->deleter(tensor);
  }
};

template <int (*free_handle)(void *)>
struct CallFree {
  void operator()(void *handle) const noexcept { free_handle(handle); }
};

/// A handle that the destructor passes to `free_handle`.
template <int (*free_handle)(void *)>
using Owned = std::unique_ptr<void, CallFree<free_handle>>;

/// Calls a C wait whose last arguments are a time limit and `done`. The limit is rounded up, and is at most 49 days.
template <typename Function, typename... Arguments>
bool wait_for(std::chrono::duration<double, std::milli> timeout, Function wait, Arguments... arguments) {
  double milliseconds = timeout.count() > 0 ? std::min<double>(std::ceil(timeout.count()), UINT32_MAX) : 0;
  return result_of<int>(wait, arguments..., static_cast<uint32_t>(milliseconds)) != 0;
}

}  // namespace detail

/// A DLPack tensor of any producer. The destructor calls the tensor's deleter.
using Tensor = std::unique_ptr<DLManagedTensorVersioned, detail::CallDeleter>;
using UnversionedTensor = std::unique_ptr<DLManagedTensor, detail::CallDeleter>;

class Array;

/// A handle that this object does not own. Pass it by value. Once the handle is freed, each call throws.
class ArrayRef {
 public:
  explicit ArrayRef(NDArrayHandle handle) noexcept : handle_(handle) {}
  NDArrayHandle get() const noexcept { return handle_; }

  Dims shape() const { return dims(MXNDArrayGetShape64); }
  /// The strides, counted in elements.
  Dims strides() const { return dims(MXNDArrayGetStrides64); }
  /// The number of elements. An array from `MXNDArrayCreateNone` has no shape, and counts as 1.
  size_t size() const {
    size_t size = 1;
    for (int64_t extent : shape()) size *= static_cast<size_t>(extent);
    return size;
  }
  MXDType dtype() const { return static_cast<MXDType>(query(MXNDArrayGetDType)); }
  MXStorageType storage_type() const { return static_cast<MXStorageType>(query(MXNDArrayGetStorageType)); }
  bool is_read_only() const { return query(MXNDArrayIsReadOnly) != 0; }
  /// Whether the array is dense and row-major with no gaps, as `data()` needs.
  bool is_contiguous() const { return query(MXNDArrayIsContiguous) != 0; }
  Context context() const {
    Context context;
    check(MXNDArrayGetContext(handle_, &context.dev_type, &context.dev_id));
    return context;
  }

  /// The address of a contiguous array's first element, on its device. The call does not wait for queued work.
  void *data() const { return query(MXNDArrayGetData); }
  /// As `data()`, but throws if the elements are not `T`, or if the array is read-only and `T` is not const.
  template <typename T>
  T *data() const {
    expect(dtype_of<T>);
    if (!std::is_const_v<T> && is_read_only()) {
      throw Error(MXErrorKind_Buffer, "the array is read-only, so ask for data<const T>()");
    }
    return static_cast<T *>(data());
  }

  /// `copy_from` and `copy_to` wait for queued work, and copy all `count` elements in row-major order.
  template <typename T>
  void copy_from(const T *source, size_t count) const {
    expect(dtype_of<T>);
    check(MXNDArraySyncCopyFromCPU(handle_, source, count));
  }
  template <typename T>
  void copy_to(T *target, size_t count) const {
    expect(dtype_of<T>);
    check(MXNDArraySyncCopyToCPU(handle_, target, count));
  }
  template <typename T>
  std::vector<T> to_vector() const {
    std::vector<T> values(size());
    copy_to(values.data(), values.size());
    return values;
  }
  /// Queues a copy that broadcasts and casts.
  void assign(ArrayRef source) const { check(MXNDArrayAssign(handle_, source.handle_)); }

  void wait_to_read() const { check(MXNDArrayWaitToRead(handle_)); }
  void wait_to_write() const { check(MXNDArrayWaitToWrite(handle_)); }
  /// The timed waits take any `std::chrono` duration, and return false if it runs out.
  [[nodiscard]] bool wait_to_read_for(std::chrono::duration<double, std::milli> timeout) const {
    return detail::wait_for(timeout, MXNDArrayWaitToReadFor, handle_);
  }
  [[nodiscard]] bool wait_to_write_for(std::chrono::duration<double, std::milli> timeout) const {
    return detail::wait_for(timeout, MXNDArrayWaitToWriteFor, handle_);
  }

  /// A new handle to the same array.
  Array share() const;
  /// `share()` if the array is contiguous, and otherwise a contiguous copy of a dense array. The copy is queued.
  Array contiguous() const;
  /// The next four methods make views, which may outlive this array.
  Array at(int64_t row) const;
  Array slice(int64_t begin, int64_t end) const;
  Array reshape(List<int64_t> shape) const;
  Array transpose(List<int> axes = {}) const;

  /// An export does not wait for queued work. The tensor may outlive the array.
  Tensor to_dlpack() const {
    return Tensor(static_cast<DLManagedTensorVersioned *>(query(MXNDArrayToDLPackVersioned)));
  }
  UnversionedTensor to_unversioned_dlpack() const {
    return UnversionedTensor(static_cast<DLManagedTensor *>(query(MXNDArrayToDLPack)));
  }

 private:
  friend class Array;

  template <typename Result>
  Result query(int (*getter)(NDArrayHandle, Result *)) const {
    return detail::result_of<Result>(getter, handle_);
  }
  Dims dims(int (*getter)(NDArrayHandle, int *, const int64_t **)) const {
    int rank;
    const int64_t *items;
    check(getter(handle_, &rank, &items));
    return Dims(items, static_cast<size_t>(std::max(rank, 0)));
  }
  void expect(MXDType wanted) const {
    MXDType found = dtype();
    if (found != wanted) refuse_dtype(found, wanted);
  }
  [[noreturn, gnu::cold]] static void refuse_dtype(MXDType found, MXDType wanted) {
    const MXDTypeInfo *dtypes;
    size_t count;
    check(MXListDTypes(&dtypes, &count));
    auto name = [&](MXDType dtype) -> std::string {
      auto *info = std::find_if(dtypes, dtypes + count, [&](auto &item) { return item.flag == dtype; });
      return info == dtypes + count ? "nothing" : info->name;
    };
    throw Error(MXErrorKind_Type, "the array holds " + name(found) + ", but the C++ type is " + name(wanted));
  }

  NDArrayHandle handle_;
};

/// A handle that the destructor frees. The handle is NULL after default construction and after a move.
class Array : public ArrayRef {
 public:
  Array() noexcept : ArrayRef(nullptr) {}
  Array(Array &&other) noexcept : ArrayRef(other.release()) {}
  Array &operator=(Array &&other) noexcept {
    Array old = adopt(std::exchange(handle_, other.release()));
    return *this;
  }
  ~Array() {
    if (handle_) MXNDArrayFree(handle_);
  }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  /// Gives up the handle, which the caller now frees.
  [[nodiscard]] NDArrayHandle release() noexcept { return std::exchange(handle_, nullptr); }

  /// Takes ownership of a handle.
  static Array adopt(NDArrayHandle handle) noexcept { return Array(ArrayRef(handle)); }

  /// The result of a C function whose last argument receives a new array: `from_call(MXNDArrayCreateNone)`.
  template <typename Function, typename... Arguments>
  static Array from_call(Function function, Arguments... arguments) {
    return adopt(detail::result_of<NDArrayHandle>(function, arguments...));
  }

  /// A new array whose elements are not initialized.
  static Array empty(List<int64_t> shape, MXDType dtype = MXDType_Float32, Context context = cpu()) {
    return from_call(MXNDArrayCreate64, shape.data(), static_cast<int>(shape.size()), context.dev_type, context.dev_id,
                     0, dtype);
  }

  /// A copy of values in row-major order: `from_values<float>({2, 2}, {1, 2, 3, 4})`.
  template <typename T>
  static Array from_values(List<int64_t> shape, List<T> values, Context context = cpu()) {
    Array array = empty(shape, dtype_of<T>, context);
    check(MXNDArraySyncCopyFromCPU(array.get(), values.data(), values.size()));
    return array;
  }

  /// An import takes ownership of the tensor. If the import throws, the caller still owns the tensor.
  static Array from_dlpack(Tensor &&tensor) { return import_from(MXNDArrayFromDLPackVersioned, tensor); }
  static Array from_dlpack(UnversionedTensor &&tensor) { return import_from(MXNDArrayFromDLPack, tensor); }

  /// An array over the caller's memory, read-only if `T` is const. Empty `strides` mean row-major order.
  ///
  /// `owner` is whatever keeps the memory alive. It is destroyed, on any thread, when the last user of the
  /// memory is gone, or at once if this throws.
  template <typename T, typename Owner>
  static Array from_memory(T *data, List<int64_t> shape, List<int64_t> strides, Owner owner,
                           DLDevice device = {kDLCPU, 0}) {
    if (strides.size() != 0 && strides.size() != shape.size()) {
      detail::refuse(MXErrorKind_Value, "there are %zu strides for %zu axes", strides.size(), shape.size());
    }
    auto heap_owner = std::make_unique<Owner>(std::move(owner));
    DLManagedTensorVersioned tensor = {
        {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        heap_owner.get(),
        [](DLManagedTensorVersioned *self) { delete static_cast<Owner *>(self->manager_ctx); },
        std::is_const_v<T> ? uint64_t{DLPACK_FLAG_BITMASK_READ_ONLY} : 0,
        {const_cast<std::remove_const_t<T> *>(data), device, static_cast<int32_t>(shape.size()),
         detail::dlpack_dtype<std::remove_const_t<T>>(), const_cast<int64_t *>(shape.data()),
         strides.size() == 0 ? nullptr : const_cast<int64_t *>(strides.data()), 0}};
    Array array = from_call(MXNDArrayFromDLPackVersioned, &tensor, /*transient_handle=*/true);
    heap_owner.release();
    return array;
  }

 private:
  explicit Array(ArrayRef owned) noexcept : ArrayRef(owned) {}

  template <typename Owner>
  static Array import_from(int (*importer)(void *, bool, NDArrayHandle *), Owner &tensor) {
    Array array = from_call(importer, tensor.get(), /*transient_handle=*/false);
    tensor.release();
    return array;
  }
};

inline Array ArrayRef::share() const { return Array::from_call(MXShallowCopyNDArray, handle_); }
inline Array ArrayRef::contiguous() const {
  if (is_contiguous()) return share();
  Context where = context();
  return Array::from_call(MXNDArrayCopy, handle_, where.dev_type, where.dev_id, dtype());
}
inline Array ArrayRef::at(int64_t row) const { return Array::from_call(MXNDArrayAt64, handle_, row); }
inline Array ArrayRef::slice(int64_t begin, int64_t end) const {
  return Array::from_call(MXNDArraySlice64, handle_, begin, end);
}
inline Array ArrayRef::reshape(List<int64_t> shape) const {
  return Array::from_call(MXNDArrayReshape64, handle_, static_cast<int>(shape.size()),
                          const_cast<int64_t *>(shape.data()), /*reverse=*/false);
}
inline Array ArrayRef::transpose(List<int> axes) const {
  return Array::from_call(MXNDArrayTranspose, handle_, static_cast<int>(axes.size()), axes.data());
}

/// A parameter type for a list of arrays: one array, `{a, b}`, or a contiguous container. It points into its
/// argument, so do not store it.
class Arrays {
 public:
  Arrays() = default;
  Arrays(const ArrayRef &array) : data_(&array), size_(1) {}
  Arrays(std::initializer_list<ArrayRef> arrays) : data_(std::data(arrays)), size_(arrays.size()) {}
  template <typename Items, typename Data = decltype(std::data(std::declval<const Items &>())),
            typename = std::enable_if_t<std::is_same_v<Data, const ArrayRef *> || std::is_same_v<Data, const Array *>>>
  Arrays(const Items &arrays) : data_(std::data(arrays)), size_(std::size(arrays)) {}

  /// The list as the C calls take it. Nothing is copied, since an array is laid out as its handle.
  NDArrayHandle *handles() const noexcept { return static_cast<NDArrayHandle *>(const_cast<void *>(data_)); }
  int size() const noexcept { return static_cast<int>(size_); }

 private:
  static_assert(std::is_standard_layout_v<Array> && sizeof(Array) == sizeof(NDArrayHandle));

  const void *data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace mxbridge

#endif
