// The objects of the simulated driver. One lock guards them all: see call.h.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "access.h"

namespace cusim {

struct Capture;
struct Context;
struct Operation;
using OperationPtr = std::shared_ptr<Operation>;
using Counters = std::map<std::string, int64_t, std::less<>>;

// A piece of stream work.
struct Operation {
  uint64_t id = 0;
  uint64_t stream = 0;
  Context *context = nullptr;
  std::string name;
  std::vector<Access> accesses;
  std::function<void()> body;
  std::vector<OperationPtr> after;
  // For each stream, the newest operation that is ordered before this one.
  std::map<uint64_t, uint64_t> clock;
  std::chrono::steady_clock::time_point not_before;
  // How often it was queried, and how much work had been queued by the last of those times.
  int64_t queries = 0;
  uint64_t queued_at_last_query = 0;
  bool done = false;
  // Set if it was captured, and so runs only as part of a graph.
  std::shared_ptr<Capture> capture;
};

struct Stream {
  uint64_t id;
  Context *context;
  // Whether it synchronizes with the legacy default stream.
  bool blocking;
  OperationPtr tail;
  // Set while the stream is capturing. Its last captured operation is kept apart from those that will run.
  std::shared_ptr<Capture> capture = nullptr;
  OperationPtr captured_tail = nullptr;
};
using StreamPtr = std::shared_ptr<Stream>;

// A graph capture, and afterwards its graph.
struct Capture {
  uint64_t id;
  uint64_t origin;
  uint64_t thread;
  CUstreamCaptureMode mode;
  bool active = true;
  bool invalidated = false;
  std::vector<OperationPtr> operations = {};
};

struct Context {
  CUdevice device = 0;
  bool primary = false;
  // Zero once it is destroyed.
  int references = 0;
  CUresult fault = CUDA_SUCCESS;
  StreamPtr legacy;
  std::map<uint64_t, StreamPtr> per_thread;
  // All but the legacy stream, and destroyed ones until their work is done.
  std::vector<StreamPtr> streams;
  std::set<const Context *> peers;
};

struct Event {
  Context *context;
  OperationPtr recorded;
};

enum class Space { device, pinned, managed };

struct Allocation {
  Space space;
  // Null for memory of the stream-ordered allocator.
  Context *context;
  CUdevice device;
  size_t bytes;
  char *mapping;
  size_t mapping_bytes;
  std::vector<std::pair<OperationPtr, Access>> queued;
};

struct Module {
  Context *context;
  std::string ptx;
};

struct HostKernel {
  size_t param_bytes;
  std::function<void(const void *params)> run;
  std::vector<Access> (*accesses)(const void *params);
};

struct Function {
  CUmodule module;
  std::string name;
  const HostKernel *kernel;
};

struct Thread {
  uint64_t id = 0;
  std::vector<Context *> stack;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool is_peer = false;
  Counters counters;
};

struct Injection {
  std::string function;
  int64_t countdown = 0;
  CUresult code = CUDA_SUCCESS;
};

struct Driver {
  std::mutex lock;
  Counters settings;
  Counters counters;
  bool initialized = false;
  bool forked = false;
  uint64_t last_id = 0;
  uint64_t ever_queued = 0;
  Injection injection;
  int64_t dropped_wait = 0;
  std::map<uint64_t, Thread> threads;
  // Never freed, so that a stale handle is recognized.
  std::map<CUcontext, std::unique_ptr<Context>> contexts;
  std::map<CUstream, StreamPtr> streams;
  std::map<CUevent, Event> events;
  std::vector<std::shared_ptr<Capture>> captures;
  // By CUgraph or CUgraphExec.
  std::map<const void *, std::vector<OperationPtr>> graphs;
  std::map<CUmodule, Module> modules;
  std::map<CUfunction, Function> functions;
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<std::string, HostKernel> kernels;
};

Driver &driver();
Thread &thread();
int64_t setting(const std::string &name);

// A handle that is no address and has never been given out.
template <typename Handle>
Handle new_handle() {
  return reinterpret_cast<Handle>(0x6e00'0000'0000 + 16 * ++driver().last_id);
}

}  // namespace cusim
