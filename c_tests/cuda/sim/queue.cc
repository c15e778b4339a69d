#include "queue.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "allocation.h"
#include "call.h"
#include "capture.h"
#include "context.h"

namespace cusim {
namespace {

bool is_queued(const OperationPtr &operation) { return operation && !operation->done; }

void order_after(Operation &operation, const OperationPtr &earlier) {
  if (!is_queued(earlier)) return;
  operation.after.push_back(earlier);
  operation.not_before = std::max(operation.not_before, earlier->not_before);
  for (auto [stream, id] : earlier->clock) operation.clock[stream] = std::max(operation.clock[stream], id);
}

// The legacy stream and the blocking streams of its context wait for one another.
void order_with_legacy_stream(Operation &operation, const Stream &stream) {
  Context &context = *stream.context;
  if (&stream != context.legacy.get()) {
    if (stream.blocking) order_after(operation, context.legacy->tail);
    return;
  }
  for (const StreamPtr &other : context.streams) {
    if (other->blocking) order_after(operation, other->tail);
  }
}

// Reports the queued accesses that `access` races with, and forgets those that it stands in for.
void track(const OperationPtr &operation, const Access &access) {
  Allocation *memory = find_allocation(access.address);
  if (!memory) return;
  auto obsolete = [&](const std::pair<OperationPtr, Access> &entry) {
    const auto &[earlier, theirs] = entry;
    if (earlier->done) return true;
    CUdeviceptr end = access.address + access.bytes, their_end = theirs.address + theirs.bytes;
    if (is_ordered(*earlier, *operation)) {
      return access.address <= theirs.address && their_end <= end && (access.writes || !theirs.writes);
    }
    if (access.address < their_end && theirs.address < end && (access.writes || theirs.writes)) {
      ++driver().counters["races"];
      report(operation->name + " races with " + earlier->name + ", which is queued on another stream");
    }
    return false;
  };
  auto &queued = memory->queued;
  queued.erase(std::remove_if(queued.begin(), queued.end(), obsolete), queued.end());
  queued.emplace_back(operation, access);
}

void forget_spent_streams(Context &context) {
  auto is_spent = [](const StreamPtr &stream) { return stream.use_count() == 1 && !is_queued(stream->tail); };
  auto &streams = context.streams;
  streams.erase(std::remove_if(streams.begin(), streams.end(), is_spent), streams.end());
}

void run(Operation &operation) {
  if (operation.body && operation.context->fault == CUDA_SUCCESS) {
    OpenMemory open(operation.accesses);
    operation.body();
  }
  operation.done = true;
  operation.body = nullptr;
  --driver().counters["queued"];
}

}  // namespace

bool is_ordered(const Operation &earlier, const Operation &later) {
  auto found = later.clock.find(earlier.stream);
  return found != later.clock.end() && found->second >= earlier.id;
}

Stream &find_stream(CUstream handle) {
  Context &context = current_context();
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return *context.legacy;
  if (handle == CU_STREAM_PER_THREAD) {
    StreamPtr &stream = context.per_thread[thread().id];
    if (!stream) {
      stream = std::make_shared<Stream>(Stream{++driver().last_id, &context, true, nullptr});
      context.streams.push_back(stream);
    }
    return *stream;
  }
  auto found = driver().streams.find(handle);
  if (found == driver().streams.end()) {
    violate("the stream is destroyed, truncated or made up", CUDA_ERROR_INVALID_HANDLE);
  }
  return *found->second;
}

Stream &work_stream(CUstream handle) {
  Stream &stream = find_stream(handle);
  require_current(stream.context, "the stream");
  require_healthy(*stream.context);
  return stream;
}

OperationPtr enqueue(Stream &stream, const char *name, std::vector<Access> accesses, std::function<void()> body,
                     const OperationPtr &event) {
  require_usable(stream);
  auto operation = std::make_shared<Operation>();
  operation->id = ++driver().last_id;
  operation->stream = stream.id;
  operation->context = stream.context;
  operation->name = name;
  operation->accesses = std::move(accesses);
  operation->body = std::move(body);
  if (stream.capture) {
    require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    operation->capture = stream.capture;
    order_after(*operation, stream.captured_tail);
    order_after(*operation, event);
    operation->clock[stream.id] = operation->id;
    stream.capture->operations.push_back(operation);
    return stream.captured_tail = operation;
  }
  order_after(*operation, stream.tail);
  order_after(*operation, event);
  order_with_legacy_stream(*operation, stream);
  // `force` takes them from the back, so that the newest runs first.
  auto is_older = [](const OperationPtr &a, const OperationPtr &b) { return a->id < b->id; };
  std::sort(operation->after.begin(), operation->after.end(), is_older);
  operation->clock[stream.id] = operation->id;
  for (const Access &access : operation->accesses) track(operation, access);
  ++driver().counters["queued"];
  ++driver().ever_queued;
  return stream.tail = operation;
}

OperationPtr join_all_streams(Context &context) {
  forget_spent_streams(context);
  Stream all{++driver().last_id, &context, false, nullptr};
  for (const StreamPtr &stream : context.streams) {
    if (is_queued(stream->tail)) enqueue(all, "a wait", {}, nullptr, stream->tail);
  }
  OperationPtr joined = enqueue(all, "an event", {}, nullptr, context.legacy->tail);
  // `finish` runs it with the rest.
  context.streams.push_back(std::make_shared<Stream>(all));
  return joined;
}

void force(OperationPtr target) {
  if (!is_queued(target)) return;
  if (auto deadline = target->not_before; deadline > std::chrono::steady_clock::now()) {
    driver().lock.unlock();
    std::this_thread::sleep_until(deadline);
    driver().lock.lock();
  }
  // Depth first, without recursion: a stream may hold any number of operations.
  std::vector<OperationPtr> path = {target};
  while (!path.empty()) {
    OperationPtr operation = path.back();
    if (operation->after.empty()) {
      if (!operation->done) run(*operation);
      path.pop_back();
    } else {
      path.push_back(std::move(operation->after.back()));
      operation->after.pop_back();
    }
  }
}

void finish(Context &context) {
  std::map<uint64_t, OperationPtr, std::greater<>> tails;
  if (context.legacy->tail) tails[context.legacy->tail->id] = context.legacy->tail;
  for (const StreamPtr &stream : context.streams) {
    if (stream->tail) tails[stream->tail->id] = stream->tail;
  }
  for (auto &[id, tail] : tails) force(tail);
  forget_spent_streams(context);
}

void query(const OperationPtr &operation) {
  if (!is_queued(operation)) return;
  int64_t needed = setting("queries");
  if (setting("far_ahead")) {
    // Only a host that does nothing but ask gives the GPU time to catch up.
    if (std::exchange(operation->queued_at_last_query, driver().ever_queued) != driver().ever_queued)
      operation->queries = 0;
    needed *= 10;
  }
  bool is_stalled = operation->not_before > std::chrono::steady_clock::now();
  require(needed > 0 && ++operation->queries >= needed && !is_stalled, CUDA_ERROR_NOT_READY);
  force(operation);
}

}  // namespace cusim
