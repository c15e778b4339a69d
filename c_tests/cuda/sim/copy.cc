// Copies and memsets.
#include <algorithm>
#include <cstring>

#include "allocation.h"
#include "call.h"
#include "capture.h"
#include "context.h"
#include "queue.h"

using namespace cusim;

namespace {

CUdeviceptr address_of(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
char *bytes_at(CUdeviceptr address) { return reinterpret_cast<char *>(address); }

void require_host(const void *pointer) {
  const Allocation *memory = find_allocation(address_of(pointer));
  if (memory && memory->space == Space::device) violate("device memory is passed as host memory");
}

// A copy of pageable memory "might be synchronous". So it counts as a wait, and is queued all the same.
OperationPtr copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
  Stream &stream = work_stream(handle);
  if (bytes == 0) return nullptr;
  Access write{to, bytes, true}, read{from, bytes, false};
  require_in_bounds(write);
  require_in_bounds(read);
  if (to < from + bytes && from < to + bytes) violate("the source and the destination overlap");
  if (!find_allocation(to) || !find_allocation(from)) count("host_waits");
  return enqueue(stream, "a copy", {write, read}, [=] { std::memcpy(bytes_at(to), bytes_at(from), bytes); });
}

void require_on_device(CUdeviceptr address, size_t bytes, const Context &context = current_context()) {
  if (bytes > 0) require_reachable(context, {address, bytes, false});
}

template <typename T>
void fill(CUdeviceptr to, T value, size_t count, CUstream handle) {
  Stream &stream = work_stream(handle);
  require(to % sizeof(T) == 0);
  if (count == 0) return;
  require_on_device(to, count * sizeof(T));
  enqueue(stream, "a memset", {{to, count * sizeof(T), true}},
          [=] { std::fill_n(reinterpret_cast<T *>(to), count, value); });
}

void copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  unsafe_during_capture();
  if (find_allocation(to) && find_allocation(from)) count("host_waits");
  force(copy(to, from, bytes, CU_STREAM_LEGACY));
  require_healthy(current_context());
}

}  // namespace

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return call(__func__, [&] {
    require_on_device(to, bytes);
    require_host(from);
    if (bytes == 0 || find_allocation(address_of(from))) return copy_and_wait(to, address_of(from), bytes);
    // From pageable memory the call returns once the data is staged, before it has reached the device.
    Stream &stream = work_stream(CU_STREAM_LEGACY);
    count("host_waits");
    force(stream.tail);
    std::string staged(static_cast<const char *>(from), bytes);
    enqueue(stream, "a staged copy", {{to, bytes, true}}, [=] { staged.copy(bytes_at(to), bytes); });
  });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return call(__func__, [&] {
    require_host(to);
    require_on_device(from, bytes);
    copy_and_wait(address_of(to), from, bytes);
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] { copy(to, from, bytes, stream); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    require_on_device(to, bytes);
    require_host(from);
    copy(to, address_of(from), bytes, stream);
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    require_host(to);
    require_on_device(from, bytes);
    copy(address_of(to), from, bytes, stream);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    require_on_device(to, bytes);
    require_on_device(from, bytes);
    copy(to, from, bytes, stream);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  return call(__func__, [&] {
    require_on_device(to, bytes, live_context(to_context));
    require_on_device(from, bytes, live_context(from_context));
    copy(to, from, bytes, stream);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return call(__func__, [&] { fill(to, value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return call(__func__, [&] { fill(to, value, count, stream); });
}
