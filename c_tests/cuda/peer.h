// The other library in the process, written against the driver API alone. It runs on hardware as it is.
#pragma once

#include <cuda.h>
#include <cusim.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "check.h"
#include "peer_ptx.h"

// A real driver has none of these.
#pragma weak cusimSet
#pragma weak cusimGet
#pragma weak cusimCount
#pragma weak cusimThreadCount
#pragma weak cusimActAsPeer
#pragma weak cusimFailCall
#pragma weak cusimDropWait
#pragma weak cusimFill
#pragma weak cusimAdd
#pragma weak cusimStall
#pragma weak cusimFault
#pragma weak cusimClearFaults

// With CUSIM_AS_HARDWARE set, the tests take the simulator for a real driver. That rehearses their other branches.
inline bool simulated() { return cusimSet != nullptr && !getenv("CUSIM_AS_HARDWARE"); }

#define SKIP_UNLESS(condition, why) \
  if (!(condition)) return (void)puts("  skipped: " why)
#define SIMULATOR_ONLY() SKIP_UNLESS(simulated(), "needs the simulated driver")

// A driver call of the peer's, which the simulator neither counts nor fails.
#define CU(call)                                         \
  do {                                                   \
    if (simulated()) cusimActAsPeer(1);                  \
    CUresult result_ = (call);                           \
    if (simulated()) cusimActAsPeer(0);                  \
    if (result_) FAIL("%s returned %d", #call, result_); \
  } while (0)

namespace peer {

// How many floats a tensor has unless a test says otherwise.
constexpr int64_t kSize = 5000;
constexpr size_t kBytes = kSize * sizeof(float);

inline CUdeviceptr address(const void *data) { return reinterpret_cast<CUdeviceptr>(data); }
inline int64_t number(CUstream stream) { return reinterpret_cast<int64_t>(stream); }

inline int device_count() {
  static const int count = [] {
    int found = 0;
    if (CUresult result = cuInit(0)) {
      printf("skipped: cuInit returned %d, so there is no GPU\n", result);
      exit(77);
    }
    CU(cuDeviceGetCount(&found));
    return found;
  }();
  return count;
}

inline CUcontext primary(int device) {
  CUcontext context = nullptr;
  CHECK(device < device_count());
  CU(cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

inline CUcontext current() {
  CUcontext context = nullptr;
  device_count();
  CU(cuCtxGetCurrent(&context));
  return context;
}

// Makes a context current for a scope.
struct In {
  explicit In(CUcontext context) { CU(cuCtxPushCurrent(context)); }
  explicit In(int device) : In(primary(device)) {}
  In(const In &) = delete;
  ~In() { CU(cuCtxPopCurrent(nullptr)); }
};

// A context that is not the device's primary one, and is not made current.
struct Context {
  CUcontext handle = nullptr;

  explicit Context(int device) {
    device_count();
    CU(cuCtxCreate(&handle, 0, device));
    CU(cuCtxPopCurrent(nullptr));
  }
  Context(const Context &) = delete;
  ~Context() { CU(cuCtxDestroy(handle)); }
};

// The rest belongs to the context that is current when it is made, used and destroyed.
struct Stream {
  CUstream handle = nullptr;

  explicit Stream(unsigned flags = CU_STREAM_NON_BLOCKING) { CU(cuStreamCreate(&handle, flags)); }
  Stream(const Stream &) = delete;
  ~Stream() { CU(cuStreamDestroy(handle)); }
  operator CUstream() const { return handle; }
};

enum class Kind { device, contextless, pinned, managed };

struct Memory {
  Kind kind;
  float *data = nullptr;

  explicit Memory(Kind wanted = Kind::device, size_t bytes = kBytes) : kind(wanted) {
    CUdeviceptr pointer = 0;
    switch (kind) {
      case Kind::device:
        CU(cuMemAlloc(&pointer, bytes));
        break;
      case Kind::managed:
        CU(cuMemAllocManaged(&pointer, bytes, CU_MEM_ATTACH_GLOBAL));
        break;
      case Kind::pinned:
        CU(cuMemHostAlloc(reinterpret_cast<void **>(&data), bytes, 0));
        return;
      case Kind::contextless:
        CU(cuMemAllocAsync(&pointer, bytes, CU_STREAM_LEGACY));
        CU(cuStreamSynchronize(CU_STREAM_LEGACY));
    }
    data = reinterpret_cast<float *>(pointer);
  }
  Memory(const Memory &) = delete;
  ~Memory() {
    CU(cuCtxSynchronize());
    CU(kind == Kind::pinned ? cuMemFreeHost(data) : cuMemFree(address(data)));
  }
};

// Loading a module may wait for the whole device, so a test does it before it queues any work.
class Kernels {
 public:
  Kernels() {
    CU(cuModuleLoadData(&module_, kPeerPtx));
    CU(cuModuleGetFunction(&add_, module_, "peer_add"));
    CU(cuModuleGetFunction(&spin_, module_, "peer_spin"));
  }
  Kernels(const Kernels &) = delete;
  ~Kernels() {
    CU(cuCtxSynchronize());
    CU(cuModuleUnload(module_));
  }

  void add(CUstream stream, void *data, float value) const {
    struct {
      void *data;
      uint64_t count;
      float value;
      uint32_t padding;
    } params = {data, kSize, value, 0};
    launch(add_, stream, &params);
  }

  // Holds the stream up for some tens of milliseconds, so that a missing wait shows on hardware.
  void delay(CUstream stream) const {
    int64_t cycles = 50'000'000;
    launch(spin_, stream, &cycles);
    if (cusimStall && !simulated()) CU(cusimStall(stream, 100));
  }

 private:
  static void launch(CUfunction function, CUstream stream, void *params) {
    CU(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, &params, nullptr));
  }

  CUmodule module_ = nullptr;
  CUfunction add_ = nullptr, spin_ = nullptr;
};

inline void fill(CUstream stream, void *data, float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  CU(cuMemsetD32Async(address(data), bits, kSize, stream));
}

inline void copy(CUstream stream, void *to, const void *from, size_t bytes = kBytes) {
  CU(cuMemcpyAsync(address(to), address(from), bytes, stream));
}

// The value that all the floats have, or NaN if they differ.
inline float uniform(const float *host) {
  return std::all_of(host, host + kSize, [&](float value) { return value == host[0]; }) ? host[0] : NAN;
}

// What a stream sees in the memory. Waits for that stream alone.
inline float read(CUstream stream, const void *data) {
  std::vector<float> host(kSize);
  copy(stream, host.data(), data);
  CU(cuStreamSynchronize(stream));
  return uniform(host.data());
}

// What a producer's __dlpack__(stream=consumer) does.
inline void order(CUstream consumer, CUstream producer) {
  CUevent event = nullptr;
  CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  CU(cuEventRecord(event, producer));
  CU(cuStreamWaitEvent(consumer, event, 0));
  CU(cuEventDestroy(event));
}

// Captures what `body` queues on a stream, in the strictest mode. The test fails if the capture was broken.
class Graph {
 public:
  template <typename Body>
  Graph(CUstream stream, Body body) {
    CUgraph graph = nullptr;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    body();
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiateWithFlags(&executable_, graph, 0));
    CU(cuGraphDestroy(graph));
  }
  Graph(const Graph &) = delete;
  ~Graph() { CU(cuGraphExecDestroy(executable_)); }

  void run(CUstream stream) const {
    CU(cuGraphLaunch(executable_, stream));
    CU(cuStreamSynchronize(stream));
  }

 private:
  CUgraphExec executable_ = nullptr;
};

// Changes a setting of the simulator for a scope.
struct Setting {
  const char *name;
  int64_t before;

  Setting(const char *setting, int64_t value) : name(setting), before(simulated() ? cusimGet(name) : 0) {
    if (simulated()) cusimSet(name, value);
  }
  Setting(const Setting &) = delete;
  ~Setting() {
    if (simulated()) cusimSet(name, before);
  }
};

}  // namespace peer
