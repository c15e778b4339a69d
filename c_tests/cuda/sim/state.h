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

namespace cusim {

struct Context;
struct Operation;
using OperationPtr = std::shared_ptr<Operation>;
using Counters = std::map<std::string, int64_t, std::less<>>;

struct Access {
  CUdeviceptr address;
  size_t bytes;
  bool writes;
};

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
  int64_t queries = 0;
  bool done = false;
};

struct Stream {
  uint64_t id;
  Context *context;
  // Whether it synchronizes with the legacy default stream.
  bool blocking;
  OperationPtr tail;
};
using StreamPtr = std::shared_ptr<Stream>;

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
  OperationPtr captured;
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
  Injection injection;
  int64_t dropped_wait = 0;
  std::map<uint64_t, Thread> threads;
  // Never freed, so that a stale handle is recognized.
  std::map<CUcontext, std::unique_ptr<Context>> contexts;
  std::map<CUstream, StreamPtr> streams;
  std::map<CUevent, Event> events;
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
