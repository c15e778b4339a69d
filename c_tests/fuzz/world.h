// Everything that one episode of the fuzzer holds, each thing beside its model.
#ifndef MXBRIDGE_FUZZ_WORLD_H_
#define MXBRIDGE_FUZZ_WORLD_H_

#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "producer.h"

struct Array {
  NDArrayHandle handle;
  Model model;
};

struct Export {
  void *managed;
  bool is_versioned;
  Model model;

  DLTensor &tensor() const {
    return is_versioned ? static_cast<DLManagedTensorVersioned *>(managed)->dl_tensor
                        : static_cast<DLManagedTensor *>(managed)->dl_tensor;
  }
};

// An asynchronous operation that keeps later work queued until it is opened.
struct Gate {
  std::mutex lock;
  std::optional<MXEngineCallback> on_complete;
  bool is_open = false;

  static void start(void *, void *, void *on_complete, void *self) {
    static_cast<Gate *>(self)->change(
        [&](Gate &gate) { gate.on_complete = *static_cast<MXEngineCallback *>(on_complete); });
  }

  void open() {
    change([](Gate &gate) { gate.is_open = true; });
  }

  void change(const std::function<void(Gate &)> &how) {
    std::lock_guard<std::mutex> guard(lock);
    how(*this);
    if (!is_open || !on_complete) return;
    OK(MXEngineComplete(&*on_complete));
    FAILS(MXEngineComplete(&*on_complete), "already completed");
    on_complete.reset();
  }
};

inline int flag_of(int width) {
  return std::map<int, int>{{1, MXDType_Uint8}, {2, MXDType_Uint16}, {4, MXDType_Uint32}, {8, MXDType_Uint64}}[width];
}

inline std::vector<uint8_t> packed(const Model &model) {
  return Model::contiguous(model.shape, model.width, model.read()).buffer->bytes;
}

struct World {
  // These never move, and outlive the library's use of them.
  std::deque<Loan> loans;
  std::deque<Gate> gates;
  std::deque<Offer> offers;

  std::vector<Array> arrays;
  std::vector<Export> exports;
  std::vector<NDArrayHandle> freed;
  KVStoreHandle store = nullptr;
  std::map<int, Model> stored;
  // Most arrays of an episode have one dtype, so that they can meet in an operator.
  int usual_width = 1 << between(0, 3);

  int random_width() const { return one_in(6) ? 1 << between(0, 3) : usual_width; }

  Array create(const Dims &shape, int width) {
    Array array{nullptr, Model::contiguous(shape, width, random_values(size_of(shape)))};
    OK(MXNDArrayCreate64(shape.data(), shape.size(), MXDeviceType_Cpu, between(0, 2), 0, flag_of(width),
                         &array.handle));
    OK(MXNDArraySyncCopyFromCPU(array.handle, packed(array.model).data(), size_of(shape)));
    return arrays.emplace_back(array);
  }

  Array any() {
    return arrays.empty() ? create(random_shape(), random_width()) : arrays[between(0, arrays.size() - 1)];
  }

  // An array of the same shape and dtype, which may well share memory with it.
  Array like(const Model &model) {
    std::shuffle(arrays.begin(), arrays.end(), generator);
    for (const Array &array : arrays) {
      if (array.model.shape == model.shape && array.model.width == model.width && !one_in(4)) return array;
    }
    return create(model.shape, model.width);
  }

  // Comes before any call that may wait.
  void open_gates() {
    for (Gate &gate : gates) gate.open();
  }

  void check_values(const Array &array) {
    open_gates();
    const std::vector<uint8_t> expected = packed(array.model);
    std::vector<uint8_t> actual(expected.size());
    OK(MXNDArraySyncCopyToCPU(array.handle, actual.data(), array.model.offsets.size()));
    CHECK(actual == expected);
  }

  // With no work pending, each deleter has run if and only if it is due, and the live handles can be counted.
  void settle() {
    open_gates();
    OK(MXNDArrayWaitAll());
    uint64_t expected = arrays.size() + exports.size() + (store != nullptr), live;
    for (Loan &loan : loans) {
      // A deleter that the release thread is in gets only a moment from the wait.
      for (int tries = 0; loan.is_due && loan.releases == 0 && tries < 10000; tries++) usleep(1000);
      CHECK_EQ(loan.releases, loan.is_due);
      expected += loan.hostage && !loan.is_due;
    }
    OK(MXGetLiveHandleCount(&live));
    CHECK_EQ(live, expected);
  }
};

#endif
