// SPDX-License-Identifier: Apache-2.0

// CUDA streams and contexts. No CUDA header is needed. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_CUDA_HPP_
#define MXBRIDGE_CPP_CUDA_HPP_

#include <mxbridge/cpp/array.hpp>

struct CUctx_st;
struct CUstream_st;

namespace mxbridge {

inline int gpu_count() { return detail::result_of<int>(MXGetGPUCount); }

/// A `CUstream` or a `cudaStream_t`, as the number that the C calls take. The caller still owns the stream.
inline int64_t stream_number(CUstream_st *stream) noexcept { return reinterpret_cast<intptr_t>(stream); }

/// This thread's current stream on a device. The default is `CU_STREAM_LEGACY`.
inline CUstream_st *current_stream(int device) {
  return reinterpret_cast<CUstream_st *>(detail::result_of<int64_t>(MXGetCurrentStream64, device));
}

/// The stream for a pushed function's work, or NULL if the function was not pushed with a GPU context.
inline CUstream_st *stream_of(const MXRunContext &run_context) noexcept {
  return run_context.stream ? *static_cast<CUstream_st **>(run_context.stream) : nullptr;
}

/// Makes later work on `stream` follow all our earlier reads and writes of the array.
inline void hand_over(ArrayRef array, CUstream_st *stream) {
  check(MXPushStreamDep64(array.get(), stream_number(stream)));
}

/// Sets this thread's current stream on a device until the scope ends. The guard cannot be moved, because it must
/// be destroyed on the thread that made it.
class [[nodiscard]] StreamGuard {
 public:
  StreamGuard(int device, CUstream_st *stream) : device_(device), before_(current_stream(device)) {
    check(MXSetCurrentStream64(device, stream_number(stream)));
  }
  StreamGuard(const StreamGuard &) = delete;
  StreamGuard &operator=(const StreamGuard &) = delete;
  ~StreamGuard() {
    if (MXSetCurrentStream64(device_, stream_number(before_)) != 0) {
      detail::report("a StreamGuard could not restore its stream", MXGetLastError());
    }
  }

 private:
  int device_;
  CUstream_st *before_;
};

/// Makes mxbridge use another library's `CUcontext`, which is on `device`, for the guard's lifetime.
///
/// Declare the guard before the arrays of that device, because a context cannot be detached while such an array
/// exists. Guards for the same device do not nest.
class [[nodiscard]] ContextGuard {
 public:
  ContextGuard(int device, CUctx_st *context) : device_(device) {
    if (!context) throw Error(MXErrorKind_Value, "context is NULL");
    // This query throws for a bad device before the context is attached.
    current_stream(device);
    check(MXCUDAContextAttach(context));
    if (uses(device, context)) return;
    for (int actual = 0; actual < gpu_count(); actual++) {
      if (!uses(actual, context)) continue;
      check(MXCUDAContextDetach(actual));
      detail::refuse(MXErrorKind_Value, "the context is on device %zu, not %zu", actual, device);
    }
    throw Error(MXErrorKind_Device, "another thread changed the device's context");
  }
  ContextGuard(ContextGuard &&other) noexcept : device_(std::exchange(other.device_, kDetached)) {}
  ~ContextGuard() {
    if (device_ != kDetached && MXCUDAContextDetach(device_) != 0) {
      detail::report("a ContextGuard left its context attached", MXGetLastError());
    }
  }

  /// Detaches now, and throws where the destructor could only print.
  void detach() {
    if (device_ != kDetached) check(MXCUDAContextDetach(device_));
    device_ = kDetached;
  }

 private:
  static constexpr int kDetached = -1;

  static bool uses(int device, void *context) noexcept {
    void *used;
    return MXCUDAContextGet(device, &used) == 0 && used == context;
  }

  int device_;
};

}  // namespace mxbridge

#endif
