// Streams and events.
#include "call.h"
#include "capture.h"
#include "context.h"
#include "queue.h"

using namespace cusim;

namespace {

// The lowest free handle, so that a destroyed stream's comes back at once.
CUstream free_stream_handle() {
  uintptr_t value = 0x5a5a'4000'0000;
  while (driver().streams.count(reinterpret_cast<CUstream>(value))) value += 0x40;
  return reinterpret_cast<CUstream>(value);
}

Event &find_event(CUevent handle) {
  current_context();
  auto found = driver().events.find(handle);
  if (found == driver().events.end()) violate("the event is destroyed", CUDA_ERROR_INVALID_HANDLE);
  return found->second;
}

void wait_on_host(const OperationPtr &operation, const Context &context) {
  unsafe_during_capture();
  count("host_waits");
  force(operation);
  require_healthy(context);
}

void poll(const OperationPtr &operation, const Context &context) {
  unsafe_during_capture();
  require_healthy(context);
  query(operation);
  require_healthy(context);
}

bool drops_this_wait() {
  int64_t &countdown = driver().dropped_wait;
  if (thread().is_peer || countdown == 0 || (countdown > 0 && --countdown > 0)) return false;
  count("dropped_waits");
  return true;
}

}  // namespace

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  return call(__func__, [&] {
    Context &context = current_context();
    require_healthy(context);
    require(flags <= CU_STREAM_NON_BLOCKING);
    auto stream = std::make_shared<Stream>(Stream{++driver().last_id, &context, flags == 0, nullptr});
    context.streams.push_back(stream);
    *handle = free_stream_handle();
    driver().streams[*handle] = stream;
    count("creations");
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return call(__func__, Kind::release, [&] {
    require_current(find_stream(handle).context, "the stream");
    if (!driver().streams.erase(handle)) violate("a default stream", CUDA_ERROR_INVALID_HANDLE);
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
  return call(__func__, [&] { *context = handle_of(find_stream(handle).context); });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
  return call(__func__, [&] { *flags = find_stream(handle).blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING; });
}

// The reference is silent, but NVIDIA's CCCL notes that this call invalidates a capture.
CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
  return call(__func__, [&] {
    Stream &stream = find_stream(handle);
    require_not_capturing(stream);
    *id = stream.id;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return call(__func__, [&] {
    Stream &stream = find_stream(handle);
    require_not_capturing(stream);
    poll(stream.tail, *stream.context);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] {
    Stream &stream = find_stream(handle);
    require_not_capturing(stream);
    wait_on_host(stream.tail, *stream.context);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return call(__func__, [&] {
    // The one call that may name a stream and an event of any context.
    Stream &stream = find_stream(handle);
    OperationPtr recorded = find_event(event).recorded;
    require(flags == 0);
    require_healthy(*stream.context);
    if (drops_this_wait()) return;
    join_capture(stream, recorded);
    enqueue(stream, "a wait", {}, nullptr, recorded);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return call(__func__, [&] { std::swap(*mode, thread().capture_mode); });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data) {
  return call(__func__, [&] { enqueue(work_stream(handle), "a callback", {}, [=] { run_callback(function, data); }); });
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  return call(__func__, [&] {
    Context &context = current_context();
    require_healthy(context);
    require(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    *handle = new_handle<CUevent>();
    driver().events[*handle] = {&context, nullptr};
    count("creations");
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call(__func__, Kind::release, [&] {
    require_current(find_event(handle).context, "the event");
    driver().events.erase(handle);
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return call(__func__, [&] {
    Event &event = find_event(handle);
    require_current(event.context, "the event");
    event.recorded = enqueue(work_stream(stream), "an event");
  });
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent handle) {
  return call(__func__, [&] {
    // An older driver lacks the symbol, which one library cannot both have and not have.
    require(setting("version") >= 12050, CUDA_ERROR_NOT_SUPPORTED);
    Event &event = find_event(handle);
    if (event.context != &live_context(context)) violate("the event is another context's", CUDA_ERROR_INVALID_HANDLE);
    require_healthy(*event.context);
    require_no_capture(*event.context);
    event.recorded = join_all_streams(*event.context);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call(__func__, [&] {
    Event event = find_event(handle);
    require_not_captured(event.recorded);
    poll(event.recorded, *event.context);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, [&] {
    Event event = find_event(handle);
    require_not_captured(event.recorded);
    wait_on_host(event.recorded, *event.context);
  });
}
