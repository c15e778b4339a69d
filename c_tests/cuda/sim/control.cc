// The controls that cusim.h declares.
#include <algorithm>

#include "allocation.h"
#include "call.h"
#include "context.h"
#include "cusim.h"
#include "queue.h"

using namespace cusim;

namespace {

int64_t value_in(const Counters &counters, const char *what) {
  auto found = counters.find(what);
  return found == counters.end() ? 0 : found->second;
}

Counters live_objects() {
  const Driver &state = driver();
  auto size = [](const auto &objects) { return static_cast<int64_t>(objects.size()); };
  auto is_live = [](const auto &entry) { return entry.second->references > 0; };
  return {{"kernels", size(state.kernels)},
          {"live_memory", size(state.allocations)},
          {"live_streams", size(state.streams)},
          {"live_events", size(state.events)},
          {"live_modules", size(state.modules)},
          {"live_contexts", std::count_if(state.contexts.begin(), state.contexts.end(), is_live)}};
}

template <typename Update>
CUresult update_floats(const char *name, CUstream handle, CUdeviceptr data, size_t count, Update update) {
  return call(name, [&] {
    Stream &stream = work_stream(handle);
    Access access{data, count * sizeof(float), true};
    require_reachable(*stream.context, access);
    float *first = reinterpret_cast<float *>(data);
    enqueue(stream, name, {access}, [=] { std::transform(first, first + count, first, update); });
  });
}

}  // namespace

void cusimSet(const char *name, int64_t value) {
  std::lock_guard guard(driver().lock);
  driver().settings.at(name) = value;
}

int64_t cusimGet(const char *name) {
  std::lock_guard guard(driver().lock);
  return setting(name);
}

int64_t cusimCount(const char *what) {
  std::lock_guard guard(driver().lock);
  return value_in(driver().counters, what) + value_in(live_objects(), what);
}

int64_t cusimThreadCount(const char *what) {
  std::lock_guard guard(driver().lock);
  return value_in(thread().counters, what);
}

void cusimActAsPeer(int on) {
  std::lock_guard guard(driver().lock);
  thread().is_peer = on != 0;
}

void cusimFailCall(const char *function, int64_t nth, int code) {
  std::lock_guard guard(driver().lock);
  driver().injection = {function ? function : "", nth, static_cast<CUresult>(code)};
}

void cusimDropWait(int64_t nth) {
  std::lock_guard guard(driver().lock);
  driver().dropped_wait = nth;
}

CUresult cusimFill(CUstream stream, CUdeviceptr data, size_t count, double value) {
  return update_floats(__func__, stream, data, count, [=](float) { return static_cast<float>(value); });
}

CUresult cusimAdd(CUstream stream, CUdeviceptr data, size_t count, double value) {
  return update_floats(__func__, stream, data, count, [=](float x) { return x + static_cast<float>(value); });
}

CUresult cusimScale(CUstream stream, CUdeviceptr data, size_t count, double factor) {
  return update_floats(__func__, stream, data, count, [=](float x) { return x * static_cast<float>(factor); });
}

CUresult cusimAddFrom(CUstream handle, CUdeviceptr data, size_t count, CUdeviceptr terms) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    auto *first = reinterpret_cast<float *>(data), *others = reinterpret_cast<float *>(terms);
    std::vector<Access> accesses = {writes(first, count * sizeof(float)), reads(others, count * sizeof(float))};
    for (const Access &access : accesses) require_reachable(*stream.context, access);
    enqueue(stream, "cusimAddFrom", accesses,
            [=] { std::transform(first, first + count, others, first, std::plus()); });
  });
}

CUresult cusimStall(CUstream stream, int64_t milliseconds) {
  return call(__func__, [&] {
    auto &not_before = enqueue(work_stream(stream), "a stall")->not_before;
    auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
    not_before = std::max(not_before, end);
  });
}

CUresult cusimFault(CUstream handle) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    Context *context = stream.context;
    enqueue(stream, "a fault", {}, [=] { context->fault = CUDA_ERROR_ILLEGAL_ADDRESS; });
  });
}

void cusimClearFaults() {
  std::lock_guard guard(driver().lock);
  for (auto &[handle, context] : driver().contexts) {
    // What was queued at the time of the fault never runs.
    if (context->fault != CUDA_SUCCESS) finish(*context);
    context->fault = CUDA_SUCCESS;
  }
}
