// mxbridge's side of a GPU test, and the check that a scenario needs each of its waits.
#pragma once

#include <mxbridge/dlpack.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <tuple>
#include <utility>

#include "operator.h"
#include "peer.h"

using namespace peer;

// A call of ours, which must succeed and leave the thread's context as it was.
#define MX(call)                         \
  do {                                   \
    CUcontext before_ = peer::current(); \
    OK(call);                            \
    CHECK(peer::current() == before_);   \
  } while (0)

constexpr MXContext kCpu = {MXDeviceType_Cpu, 0};
constexpr MXContext kPinned = {MXDeviceType_CpuPinned, 0};
constexpr MXContext gpu(int id) { return {MXDeviceType_Gpu, id}; }

// A tensor of the peer's, for us to import.
struct Produced {
  DLManagedTensor managed;
  int64_t size = kSize;
  std::atomic<int> deleted{0};
  std::function<void()> on_delete = [] {};

  explicit Produced(void *data, DLDevice device = {kDLCUDA, 0}) {
    managed = {{data, device, 1, {kDLFloat, 32, 1}, &size, nullptr, 0}, this, [](DLManagedTensor *self) {
                 auto *produced = static_cast<Produced *>(self->manager_ctx);
                 produced->on_delete();
                 ++produced->deleted;
               }};
  }
  // Our deleter call may be waiting for queued work.
  ~Produced() { MXNDArrayWaitAll(); }
};

// A tensor that we have exported to the peer.
struct Exported {
  DLManagedTensor *managed = nullptr;

  explicit Exported(NDArrayHandle array) { MX(MXNDArrayToDLPack(array, reinterpret_cast<void **>(&managed))); }
  Exported(const Exported &) = delete;
  ~Exported() {
    if (managed) managed->deleter(managed);
  }
  void *data() const { return managed->dl_tensor.data; }
};

inline int invoke(const char *name, NDArrayHandle input, NDArrayHandle output, const char *scalar = nullptr) {
  return run_operator(name, 1, &input, &output, scalar ? "scalar" : nullptr, scalar);
}

// An array of floats.
struct Array {
  NDArrayHandle handle = nullptr;

  explicit Array(MXContext context, int64_t size = kSize) {
    MX(MXNDArrayCreate64(&size, 1, context.dev_type, context.dev_id, 0, MXDType_Float32, &handle));
  }
  explicit Array(DLManagedTensor *tensor) { MX(MXNDArrayFromDLPack(tensor, false, &handle)); }
  explicit Array(Produced &produced) : Array(&produced.managed) {}
  Array(Produced &produced, int flags, int64_t stream) {
    MX(MXNDArrayFromDLPackWithFlags(&produced.managed, flags, stream, &handle));
  }
  Array(Array &&other) : handle(std::exchange(other.handle, nullptr)) {}
  ~Array() { free(); }
  operator NDArrayHandle() const { return handle; }

  static Array full(MXContext context, float value) {
    Array array(context);
    MX(MXNDArraySyncCopyFromCPU(array, std::vector<float>(kSize, value).data(), kSize));
    return array;
  }

  void free() { MX(MXNDArrayFree(std::exchange(handle, nullptr))); }

  // These two return with their work queued.
  void add(int value) { MX(invoke("_plus_scalar", handle, handle, std::to_string(value).c_str())); }
  void copy_from(const Array &source) { MX(invoke("_copyto", source, handle)); }

  // Returns the stream on which the caller may now launch its own kernels on the array.
  CUstream use() const {
    int64_t stream = 0;
    MX(MXNDArrayUseOnCurrentStream(handle, &stream));
    return reinterpret_cast<CUstream>(stream);
  }

  float *data() const {
    void *data = nullptr;
    MX(MXNDArrayGetData(handle, &data));
    return static_cast<float *>(data);
  }

  float value() const {
    std::vector<float> host(kSize);
    MX(MXNDArraySyncCopyToCPU(handle, host.data(), kSize));
    return uniform(host.data());
  }
};

// Makes a stream our current one for a scope.
struct On {
  int device;

  explicit On(CUstream stream, int id = 0) : device(id) { MX(MXSetCurrentStream64(device, number(stream))); }
  On(const On &) = delete;
  ~On() { MX(MXSetCurrentStream64(device, 1)); }
};

template <typename Work>
auto on(CUstream stream, Work work) {
  On current(stream);
  return work();
}

// Pushes a synchronous function that reads and writes some arrays. It gets the run context's stream, if any.
using Body = std::function<void(CUstream)>;
using Handles = std::vector<NDArrayHandle>;

inline CUstream stream_of(void *run_context) {
  void *stream = static_cast<MXRunContext *>(run_context)->stream;
  return stream ? *static_cast<CUstream *>(stream) : nullptr;
}

inline int push(MXContext context, Handles reads, Handles writes, Body body) {
  auto run = [](void *run_context, void *param) { (*static_cast<Body *>(param))(stream_of(run_context)); };
  auto destroy = [](void *param) { delete static_cast<Body *>(param); };
  return MXEnginePushSyncND(run, new Body(std::move(body)), destroy, &context, reads.data(),
                            static_cast<int>(reads.size()), writes.data(), static_cast<int>(writes.size()), nullptr, 0,
                            "test");
}

constexpr int64_t kMiB = 1 << 20;

inline void empty_caches() {
  MX(MXNDArrayWaitAll());
  MX(MXStorageEmptyCache(MXDeviceType_Gpu, 0));
  MX(MXStorageEmptyCache(MXDeviceType_CpuPinned, 0));
}

// Frees enough exported blocks to make the next allocation take them all back.
inline void export_a_batch() {
  std::vector<Array> exported;
  for (int i = 0; i < 1024; i++) exported.emplace_back(gpu(0), 1).data();
}

// What a producer may do to its memory as soon as it has it back.
inline void overwrite(const Memory &memory) {
  In device(0);
  Stream stream;
  fill(stream, memory.data, 2);
  CU(cuStreamSynchronize(stream));
}

inline bool becomes_true(const std::function<bool()> &condition, int milliseconds) {
  for (int waited = 0; waited < milliseconds && !condition(); waited++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

// While it lives, polling does not let simulated work finish.
struct Frozen : Setting {
  Frozen() : Setting("queries", 0) {}
};

// Set while a scenario runs for the second time, when nothing is left to load or allocate.
inline bool is_warm = false;

// Checks that the host does not wait within a scope, at whose start `delayed` was held up.
struct NoHostWait {
  CUstream delayed;
  int64_t waits = simulated() ? cusimCount("host_waits") : 0;

  explicit NoHostWait(CUstream stream) : delayed(stream) {}
  ~NoHostWait() {
    if (simulated()) CHECK_EQ(cusimCount("host_waits"), waits);
    if (is_warm) CHECK_EQ(cuStreamQuery(delayed), CUDA_ERROR_NOT_READY);
  }
};

// Runs a scenario, which returns whether it saw the right values. Then come its negative controls: on the
// simulator each of our calls of `wait` is taken out in turn, and for `needed` of them the values must go
// wrong.
inline void check_ordering(const char *wait, int needed, const std::function<bool()> &scenario) {
  Frozen frozen;
  auto run = [&] {
    bool is_right = scenario();
    MX(MXNDArrayWaitAll());
    return is_right;
  };
  CHECK(run());
  int64_t before = simulated() ? cusimCount(wait) : 0;
  is_warm = true;
  CHECK(run());
  is_warm = false;
  if (!simulated()) return;

  Setting tolerant("abort", 0);
  int went_wrong = 0;
  for (int64_t nth = cusimCount(wait) - before; nth > 0; nth--) {
    cusimFailCall(wait, nth, CUDA_SUCCESS);
    went_wrong += !run();
    cusimFailCall(nullptr, 0, 0);
  }
  CHECK_EQ(went_wrong, needed);
}
