// Another framework, which lends tensors in odd layouts and whose deleters call back into the library.
#ifndef MXBRIDGE_FUZZ_PRODUCER_H_
#define MXBRIDGE_FUZZ_PRODUCER_H_

#include <mxbridge/dlpack.h>

#include "check.h"
#include "model.h"

struct Loan {
  std::unique_ptr<uint8_t[]> memory;
  std::atomic<bool> is_due{false};
  std::atomic<int> releases{0};
  // For the deleter to free.
  NDArrayHandle hostage = nullptr;
  bool waits_for_all = false;

  // May run on any thread. Freeing the memory lets the sanitizer see any later use.
  void release() {
    CHECK(is_due);
    memory.reset();
    NDArrayHandle none;
    OK(MXNDArrayCreateNone(&none));
    OK(MXNDArrayFree(none));
    FAILS(MXNDArrayFree(none), "already freed");
    OK(MXNDArrayFree(hostage));
    int is_done;
    if (waits_for_all) OK(MXNDArrayWaitAllFor(0, &is_done));
    CHECK_EQ(++releases, 1);
  }
};

// Both forms of the struct with what they point to, on the heap, so that a transient import can be shown them dead.
struct Offer {
  Dims shape, strides;
  DLManagedTensor plain;
  DLManagedTensorVersioned versioned;
};

template <typename Managed>
void release_loan(Managed *managed) {
  const DLTensor &tensor = managed->dl_tensor;
  for (int axis = 0; axis < tensor.ndim; axis++) {
    CHECK(tensor.shape[axis] >= 0 && (!tensor.strides || tensor.strides[axis] != INT64_MIN));
  }
  static_cast<Loan *>(managed->manager_ctx)->release();
}

// Axes in any order, each perhaps stepped, reversed or broadcast. An axis of extent 1 gets a wild stride.
inline Dims random_strides(const Dims &shape) {
  Dims strides(shape.size()), order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  int64_t covered = 1;
  for (int64_t axis : order) {
    if (shape[axis] <= 1) {
      strides[axis] = one_in(2) ? INT64_MAX : between(-9, 9);
    } else if (!one_in(12)) {
      covered *= one_in(4) ? 2 : 1;
      strides[axis] = one_in(4) ? -covered : covered;
      covered *= shape[axis];
    }
  }
  return strides;
}

// Fills `loan` with memory that holds just the elements, perhaps unaligned, and describes it.
inline Model lend(Loan &loan, Offer &offer, int width) {
  offer.shape = random_shape();
  const bool has_strides = !one_in(4);
  if (has_strides) offer.strides = random_strides(offer.shape);
  Dims positions;
  for_each_index(offer.shape, [&](const Dims &index) {
    positions.push_back(has_strides ? std::inner_product(index.begin(), index.end(), offer.strides.begin(), 0L)
                                    : int64_t(positions.size()));
  });
  const auto [low, high] = std::minmax_element(positions.begin(), positions.end());
  const size_t padding = between(0, 3), first = padding + (positions.empty() ? 0 : -*low * width);
  Model model{std::make_shared<Buffer>(), width, offer.shape, {}};
  for (int64_t position : positions) model.offsets.push_back(first + position * width);
  auto &bytes = model.buffer->bytes;
  bytes.resize(first + (positions.empty() ? 0 : (*high + 1) * width));
  std::generate(bytes.begin(), bytes.end(), std::ref(generator));
  loan.memory = std::make_unique<uint8_t[]>(bytes.size());
  std::copy(bytes.begin(), bytes.end(), loan.memory.get());

  const uint64_t byte_offset = one_in(2) ? first : 0;
  const DLTensor tensor{&loan.memory[0] + first - byte_offset,
                        {kDLCPU, 0},
                        int(offer.shape.size()),
                        {kDLUInt, uint8_t(8 * width), 1},
                        offer.shape.data(),
                        has_strides ? offer.strides.data() : nullptr,
                        byte_offset};
  offer.plain = {tensor, &loan, release_loan};
  offer.versioned = {{1, uint32_t(between(0, 9))}, &loan, release_loan, 0, tensor};
  return model;
}

// Makes a tensor invalid, in a way that the library can see.
inline void spoil(DLTensor &tensor) {
  static int64_t negative[] = {2, -3}, huge[] = {INT64_MAX / 2, 4}, small[] = {3, 3};
  auto reshape = [&](int64_t *shape, int64_t *strides) {
    tensor.ndim = 2, tensor.shape = shape, tensor.strides = strides;
  };
  const std::function<void()> faults[] = {
      [&] { tensor.ndim = one_in(2) ? -1 : 65; },
      [&] { tensor.device.device_type = one_in(2) ? kDLVulkan : static_cast<DLDeviceType>(99); },
      [&] { tensor.dtype.code = 200; },
      [&] { tensor.dtype.bits = 0; },
      [&] { tensor.dtype.lanes = 0; },
      [&] { reshape(nullptr, nullptr); },
      [&] { reshape(negative, nullptr); },
      [&] { reshape(huge, nullptr); },
      [&] { reshape(small, huge); },
      [&] { reshape(small, nullptr), tensor.data = nullptr; },
      [&] { reshape(small, nullptr), tensor.byte_offset = UINT64_MAX - 3; },
  };
  faults[between(0, COUNT(faults) - 1)]();
}

#endif
