#include "capture.h"

#include <algorithm>

#include "call.h"
#include "context.h"
#include "queue.h"

namespace cusim {
namespace {

[[noreturn]] void invalidate(Capture &capture, const std::string &violation, CUresult code) {
  capture.invalidated = true;
  violate(violation, code);
}

// The capture that forbids the use of `stream`, or null.
Capture *capture_blocking(const Stream &stream) {
  if (&stream != stream.context->legacy.get()) return nullptr;
  for (const StreamPtr &other : stream.context->streams) {
    if (other->blocking && other->capture) return other->capture.get();
  }
  return nullptr;
}

CUstreamCaptureStatus status_of(const Stream &stream) {
  require(!capture_blocking(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

// Takes every stream out of the capture that began on `origin`. Returns whether all had been joined back to that.
bool end_capture(Stream &origin) {
  std::shared_ptr<Capture> capture = origin.capture;
  OperationPtr last = origin.captured_tail;
  bool joined = true;
  for (auto &[handle, context] : driver().contexts) {
    for (const StreamPtr &stream : context->streams) {
      if (stream->capture != capture) continue;
      if (stream->captured_tail) joined &= last && is_ordered(*stream->captured_tail, *last);
      stream->capture = nullptr;
      stream->captured_tail = nullptr;
    }
  }
  capture->active = false;
  auto &captures = driver().captures;
  captures.erase(std::find(captures.begin(), captures.end(), capture));
  return joined;
}

const std::vector<OperationPtr> &find_graph(const void *handle) {
  auto found = driver().graphs.find(handle);
  if (found == driver().graphs.end()) violate("the graph is destroyed");
  return found->second;
}

CUresult destroy_graph(const char *function, const void *handle) {
  return call(function, Kind::release, [&] {
    find_graph(handle);
    driver().graphs.erase(handle);
  });
}

}  // namespace

void unsafe_during_capture() {
  const char *violation = "is not allowed while a graph is being captured";
  CUstreamCaptureMode mode = thread().capture_mode;
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  bool heeds_others = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  if (setting("capturing") && heeds_others) violate(violation, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (const auto &capture : driver().captures) {
    bool forbids = capture->thread == thread().id ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                                                  : heeds_others && capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) invalidate(*capture, violation, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

void require_no_capture(const Context &context) {
  if (setting("capturing")) violate("breaks a graph capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (const StreamPtr &stream : context.streams) require_not_capturing(*stream);
}

void require_not_capturing(const Stream &stream) {
  require_usable(stream);
  if (stream.capture) invalidate(*stream.capture, "breaks a graph capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void require_usable(const Stream &stream) {
  if (Capture *capture = capture_blocking(stream)) {
    invalidate(*capture, "the legacy stream would depend on a capture", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
}

void require_not_captured(const OperationPtr &operation) {
  if (operation && operation->capture) {
    invalidate(*operation->capture, "the event was last recorded in a capture", CUDA_ERROR_CAPTURED_EVENT);
  }
}

void join_capture(Stream &stream, const OperationPtr &operation) {
  if (!operation || operation->capture == stream.capture) return;
  if (!operation->capture) {
    invalidate(*stream.capture, "a capture waits for an event from outside it", CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
  if (stream.capture) invalidate(*stream.capture, "the event is another capture's", CUDA_ERROR_STREAM_CAPTURE_MERGE);
  if (!operation->capture->active) violate("the event's capture has ended", CUDA_ERROR_CAPTURED_EVENT);
  if (&stream == stream.context->legacy.get()) {
    invalidate(*operation->capture, "the legacy stream cannot be captured", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  stream.capture = operation->capture;
}

}  // namespace cusim

using namespace cusim;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    require(&stream != stream.context->legacy.get(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = std::make_shared<Capture>(Capture{++driver().last_id, stream.id, thread().id, mode});
    driver().captures.push_back(stream.capture);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    std::shared_ptr<Capture> capture = stream.capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    require(capture->origin == stream.id, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    bool joined = end_capture(stream);
    // The operations point back at the capture, so it must not keep them.
    std::vector<OperationPtr> operations = std::move(capture->operations);
    *graph = nullptr;
    require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (!joined) violate("a stream was drawn into the capture and never joined", CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph = new_handle<CUgraph>();
    driver().graphs[*graph] = std::move(operations);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return call(__func__, [&] { *status = status_of(find_stream(handle)); });
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **dependencies, size_t *count) {
  return call(__func__, [&] {
    if (graph || dependencies || count) violate("only the status and the id are simulated");
    const Stream &stream = find_stream(handle);
    *status = status_of(stream);
    if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE) *id = stream.capture->id;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  return call(__func__, [&] {
    require(flags == 0);
    std::vector<OperationPtr> operations = find_graph(graph);
    *executable = new_handle<CUgraphExec>();
    driver().graphs[*executable] = std::move(operations);
  });
}

// Queues the captured work again. Each stream that took part is played by a new one, so a missing edge is a race.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    require_not_capturing(stream);
    OperationPtr start = enqueue(stream, "a graph's start");
    std::map<uint64_t, Stream> branches;
    std::map<const Operation *, OperationPtr> launched;
    for (const OperationPtr &captured : find_graph(executable)) {
      Stream fresh{++driver().last_id, stream.context, false, start};
      Stream &branch = branches.try_emplace(captured->stream, fresh).first->second;
      for (const OperationPtr &earlier : captured->after)
        enqueue(branch, "an edge", {}, nullptr, launched[earlier.get()]);
      launched[captured.get()] = enqueue(branch, captured->name.c_str(), captured->accesses, captured->body);
    }
    for (auto &[id, branch] : branches) enqueue(stream, "a graph's end", {}, nullptr, branch.tail);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy_graph(__func__, executable); }

CUresult cuGraphDestroy(CUgraph graph) { return destroy_graph(__func__, graph); }
