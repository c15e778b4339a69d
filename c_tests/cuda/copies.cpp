// Copies between every pair of places, in random layouts, against a model on the host.
#include <numeric>
#include <random>

#include "ours.h"

using Bytes = std::vector<uint8_t>;
using Dims = std::vector<int64_t>;

constexpr int64_t kBufferBytes = 1 << 15;

// A view's strides in elements, and its first element's offset in bytes.
struct Placement {
  Dims strides;
  int64_t offset;
};

// Permutes, steps over and reverses axes, at any alignment.
static Placement random_placement(std::mt19937 &random, const Dims &shape, int64_t width, bool may_repeat) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  bool is_plain = random() % 4 == 0;
  if (!is_plain && random() % 2) std::shuffle(order.begin(), order.end(), random);
  Placement placement = {Dims(shape.size()), static_cast<int64_t>(random() % 2 ? random() % 32 : 0)};
  int64_t stride = 1;
  for (size_t axis : order) {
    unsigned twist = is_plain ? 9 : random() % 8;
    if (twist == 0) stride *= 2;
    placement.strides[axis] = twist == 1 ? -stride : twist == 2 && may_repeat ? 0 : stride;
    if (twist == 1) placement.offset += (shape[axis] - 1) * stride * width;
    stride *= shape[axis];
  }
  return placement;
}

static std::vector<int64_t> element_offsets(const Dims &shape, const Placement &placement, int64_t width) {
  std::vector<int64_t> offsets = {placement.offset};
  for (size_t axis = 0; axis < shape.size(); axis++) {
    std::vector<int64_t> deeper;
    for (int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; i++) deeper.push_back(offset + i * placement.strides[axis] * width);
    }
    offsets = deeper;
  }
  return offsets;
}

// Random bytes in one place, and a copy of what they should be.
struct Buffer {
  Array whole;
  Bytes model = Bytes(kBufferBytes);

  Buffer(Array array, std::mt19937 &random) : whole(std::move(array)) {
    std::generate(model.begin(), model.end(), std::ref(random));
    MX(MXNDArraySyncCopyFromCPU(whole, model.data(), kBufferBytes / 4));
  }

  // An export that its consumer has changed comes back as a view.
  Array view(Dims &shape, Placement &placement, int64_t width) const {
    Exported exported(whole);
    DLTensor &tensor = exported.managed->dl_tensor;
    tensor.ndim = static_cast<int32_t>(shape.size());
    tensor.shape = shape.data();
    tensor.strides = placement.strides.data();
    tensor.byte_offset = static_cast<uint64_t>(placement.offset);
    tensor.dtype = {static_cast<uint8_t>(width == 16 ? kDLComplex : kDLInt), static_cast<uint8_t>(8 * width), 1};
    return Array(std::exchange(exported.managed, nullptr));
  }

  void check() const {
    Bytes actual(kBufferBytes);
    MX(MXNDArraySyncCopyToCPU(whole, actual.data(), kBufferBytes / 4));
    CHECK(actual == model);
  }
};

static void check_random_copy(std::mt19937 &random, Buffer &from, Buffer &to) {
  Dims shape(random() % 4);
  for (int64_t &extent : shape) extent = 1 + static_cast<int64_t>(random() % 6);
  int64_t width = int64_t{1} << random() % 5;
  Placement source = random_placement(random, shape, width, true);
  Placement target = random_placement(random, shape, width, false);

  const Bytes before = from.model;
  auto sources = element_offsets(shape, source, width), targets = element_offsets(shape, target, width);
  for (size_t i = 0; i < sources.size(); i++) std::copy_n(&before[sources[i]], width, &to.model[targets[i]]);
  Array target_view = to.view(shape, target, width), source_view = from.view(shape, source, width);
  if (random() % 2) {
    target_view.copy_from(source_view);
  } else {
    MX(MXNDArraySyncCopyFromNDArray(target_view, source_view, -1));
  }
  to.check();
}

TEST(any_layout_is_copied_between_any_two_places) {
  std::mt19937 random(4);
  int last = device_count() - 1;
  In device(0);
  Stream stream;
  On ours(stream);
  Memory managed(Kind::managed, kBufferBytes), contextless(Kind::contextless, kBufferBytes);
  Produced produced_managed(managed.data, {kDLCUDAManaged, 0}), produced_contextless(contextless.data);
  produced_managed.size = produced_contextless.size = kBufferBytes / 4;
  std::vector<Buffer> buffers;
  for (MXContext context : {kCpu, kPinned, gpu(0), gpu(last)}) {
    buffers.emplace_back(Array(context, kBufferBytes / 4), random);
  }
  buffers.emplace_back(Array(produced_managed), random);
  buffers.emplace_back(Array(produced_contextless), random);
  // A buffer is also copied onto itself, where the views overlap.
  for (Buffer &from : buffers) {
    for (Buffer &to : buffers) {
      for (int round = 0; round < 40; round++) check_random_copy(random, from, to);
    }
  }
}

TEST(a_copy_with_many_axes_and_more_elements_than_threads_is_right) {
  std::mt19937 random(5);
  Buffer from(Array(gpu(0), kBufferBytes / 4), random), to(Array(gpu(0), kBufferBytes / 4), random);
  // Reverses the bits of each byte's index.
  Dims shape(15, 2);
  Placement plain = {Dims(15), 0};
  for (int axis = 0; axis < 15; axis++) plain.strides[axis] = 1 << (14 - axis);
  Placement reversed = {Dims(plain.strides.rbegin(), plain.strides.rend()), 0};
  auto offsets = element_offsets(shape, reversed, 1);
  for (size_t i = 0; i < offsets.size(); i++) to.model[i] = from.model[offsets[i]];
  to.view(shape, plain, 1).copy_from(from.view(shape, reversed, 1));
  to.check();
}

TEST(a_copy_between_gpus_follows_the_source_and_holds_back_its_next_write) {
  SKIP_UNLESS(device_count() > 1, "needs two GPUs");
  In device(0);
  Kernels kernels;
  check_ordering("cuStreamWaitEvent", 2, [&] {
    Array source = Array::full(gpu(0), 1), target(gpu(1));
    kernels.delay(CU_STREAM_LEGACY);
    {
      NoHostWait no_wait(CU_STREAM_LEGACY);
      source.add(10);
      target.copy_from(source);
    }
    // Which side is waited for first decides which missing wait shows, so the copy is made twice.
    bool followed = target.value() == 11;
    target.copy_from(source);
    source.add(100);
    return followed && source.value() == 111 && target.value() == 11;
  });
}

TEST(gpus_copy_with_and_without_peer_access) {
  SIMULATOR_ONLY();
  for (int has_access : {0, 1}) {
    Setting access("peer_access", has_access);
    // A new context has asked for no peer access yet.
    Context context(1);
    MX(MXCUDAContextAttach(context.handle));
    int64_t enabled = cusimCount("cuCtxEnablePeerAccess");
    {
      Array source = Array::full(gpu(0), 3), target(gpu(1));
      target.copy_from(source);
      target.copy_from(source);
      CHECK_EQ(target.value(), 3);
    }
    CHECK_EQ(cusimCount("cuCtxEnablePeerAccess") - enabled, has_access);
    MX(MXCUDAContextDetach(1));
  }
}

TEST(copies_of_pinned_memory_do_not_wait) {
  In device(0);
  Kernels kernels;
  check_ordering("cuEventSynchronize", 1, [&] {
    Array from = Array::full(kPinned, 2), through(gpu(0)), to = Array::full(kPinned, 0);
    kernels.delay(CU_STREAM_LEGACY);
    {
      NoHostWait no_wait(CU_STREAM_LEGACY);
      through.copy_from(from);
      to.copy_from(through);
    }
    MX(MXNDArrayWaitToRead(to));
    return uniform(to.data()) == 2;
  });
}

TEST(borrowed_pinned_memory_may_be_refilled_once_a_copy_returns_and_the_host_does_not_wait) {
  In device(0);
  Kernels kernels;
  Memory memory(Kind::pinned);
  check_ordering("cuEventSynchronize", 0, [&] {
    Produced produced(memory.data, {kDLCPU, 0});
    Array pinned(produced, MXImportFlag_MayBePinned, -1), target(gpu(0));
    int type = 0, id = 0;
    MX(MXNDArrayGetContext(pinned, &type, &id));
    CHECK_EQ(type, MXDeviceType_CpuPinned);
    std::fill_n(memory.data, kSize, 3);
    kernels.delay(CU_STREAM_LEGACY);
    {
      NoHostWait no_wait(CU_STREAM_LEGACY);
      target.copy_from(pinned);
    }
    std::fill_n(memory.data, kSize, 0);
    return target.value() == 3;
  });
}

TEST(a_copy_into_exported_pinned_memory_is_done_when_it_returns) {
  In device(0);
  Kernels kernels;
  check_ordering("cuStreamSynchronize", 1, [&] {
    Array source(gpu(0)), pinned = Array::full(kPinned, 0);
    Exported exported(pinned);
    fill(source.use(), source.data(), 4);
    kernels.delay(CU_STREAM_LEGACY);
    pinned.copy_from(source);
    return uniform(static_cast<float *>(exported.data())) == 4;
  });
}

TEST(pageable_memory_that_may_be_pinned_stays_on_the_cpu) {
  std::vector<float> pageable(kSize);
  Produced produced(pageable.data(), {kDLCPU, 0});
  int type = 0, id = 0;
  MX(MXNDArrayGetContext(Array(produced, MXImportFlag_MayBePinned, -1), &type, &id));
  CHECK_EQ(type, MXDeviceType_Cpu);
}

TEST(a_callers_buffer_is_not_used_after_a_copy_returns) {
  check_ordering("cuStreamSynchronize", 1, [] {
    Array array(gpu(0));
    std::vector<float> buffer(kSize, 1), result(kSize, 0);
    MX(MXNDArraySyncCopyFromCPU(array, buffer.data(), kSize));
    std::fill(buffer.begin(), buffer.end(), 2);
    MX(MXNDArraySyncCopyToCPU(array, result.data(), kSize));
    bool is_right = uniform(result.data()) == 1;
    MX(MXNDArrayWaitAll());
    return is_right;
  });
}
