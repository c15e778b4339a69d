// How much memory we keep: in the pools, and of producers' that waits for our work.
#include <deque>

#include "ours.h"

// An eighth of the simulated device.
constexpr int64_t kBound = 128 * kMiB;

static int64_t bytes_in_use() {
  uint64_t available = 0, total = 0;
  MX(MXGetGPUMemoryInformation64(0, &available, &total));
  return static_cast<int64_t>(total - available);
}

// How often the host has waited for the whole device. Freeing memory does too.
static int64_t stalls() { return cusimCount("cuCtxSynchronize") + cusimCount("cuMemFree"); }

static void export_to(int64_t stream, int64_t bytes) {
  Array array(gpu(0), bytes / 4);
  MX(MXPushStreamDep64(array, stream));
  Exported exported(array);
}

TEST(a_steady_loop_of_exports_never_stalls_the_device) {
  SIMULATOR_ONLY();
  In device(0);
  Stream side;
  // Before CUDA 12.5 that holds for consumers on the default streams.
  for (int64_t stream : {int64_t{1}, int64_t{2}, number(side)}) {
    if (stream == number(side) && cusimGet("version") < 12050) continue;
    for (auto [bytes, steps] : {std::pair<int64_t, int>{160 * kMiB, 20}, {4, 5000}}) {
      empty_caches();
      Frozen frozen;
      int64_t before = stalls();
      for (int step = 0; step < steps; step++) export_to(stream, bytes);
      CHECK_EQ(stalls(), before);
      CHECK(cusimCount("live_memory") <= (bytes == 4 ? 3072 : 5));
    }
  }
  empty_caches();
}

TEST(an_old_driver_drains_for_other_consumers_in_batches) {
  SIMULATOR_ONLY();
  Setting old("version", 12000);
  for (auto [bytes, batch] : {std::pair<int64_t, int>{32 * kMiB, 8}, {4, 1024}}) {
    empty_caches();
    int64_t drains = cusimCount("cuCtxSynchronize");
    for (int i = 0; i < 3 * batch; i++) Array(gpu(0), bytes / 4).data();
    CHECK_EQ(cusimCount("cuCtxSynchronize") - drains, 2);
    CHECK_EQ(cusimCount("live_memory"), batch);
  }
  empty_caches();
}

TEST(a_push_takes_back_the_blocks_that_an_earlier_function_could_not) {
  SIMULATOR_ONLY();
  Array array(gpu(0), 1);
  empty_caches();
  int64_t before = cusimCount("live_memory");
  for (int i = 0; i < 3 * 8; i++) {
    MX(push(gpu(0), {}, {array}, [](CUstream) { Exported(Array(gpu(0), 8 * kMiB)).data(); }));
    MX(MXNDArrayWaitToRead(array));
  }
  // One batch.
  CHECK_EQ(cusimCount("live_memory") - before, 8);
  empty_caches();
}

TEST(asking_for_the_dlpack_device_is_no_export) {
  SIMULATOR_ONLY();
  empty_caches();
  for (int i = 0; i < 3; i++) {
    int type = 0, id = -1;
    MX(MXNDArrayGetDLPackDevice(Array(gpu(0)), &type, &id));
    CHECK(type == kDLCUDA && id == 0);
  }
  CHECK_EQ(cusimCount("live_memory"), 1);
}

TEST(copies_share_a_block_while_the_host_runs_ahead) {
  SIMULATOR_ONLY();
  Frozen frozen;
  Array source = Array::full(gpu(0), 1);
  empty_caches();
  int64_t before = cusimCount("cuMemAlloc");
  for (int i = 0; i < 50; i++) {
    NDArrayHandle copy = nullptr;
    MX(MXNDArrayCopy(source, MXDeviceType_Gpu, 0, MXDType_Float32, &copy));
    MX(MXNDArrayFree(copy));
  }
  CHECK_EQ(cusimCount("cuMemAlloc") - before, 1);
}

TEST(a_host_that_runs_ahead_waits_for_its_oldest_block_at_the_bound) {
  SIMULATOR_ONLY();
  Frozen frozen;
  Array source(gpu(0), 4 * kMiB);
  empty_caches();
  int64_t before = bytes_in_use(), stalled = stalls();
  for (int i = 0; i < 40; i++) Array(gpu(0), 4 * kMiB).copy_from(source);
  CHECK_EQ(bytes_in_use() - before, kBound);
  CHECK_EQ(stalls(), stalled);
  empty_caches();
}

TEST(sizes_that_are_no_longer_asked_for_make_way_at_the_bound) {
  SIMULATOR_ONLY();
  empty_caches();
  for (int64_t mebibytes = 20; mebibytes < 80; mebibytes += 4) {
    Array array(gpu(0), mebibytes * kMiB / 4);
    CHECK(bytes_in_use() <= kBound + mebibytes * kMiB);
  }
  empty_caches();
}

TEST(a_pool_shrinks_to_its_bound_in_a_wait_for_all_or_with_no_call_at_all) {
  SIMULATOR_ONLY();
  for (bool waits : {true, false}) {
    empty_caches();
    std::vector<Array> arrays;
    for (int i = 0; i < 12; i++) arrays.emplace_back(gpu(0), 8 * kMiB);
    arrays.clear();
    if (waits) MX(MXNDArrayWaitAll());
    CHECK(becomes_true([] { return cusimCount("live_memory") == kBound / (32 * kMiB); }, waits ? 0 : 20'000));
  }
  empty_caches();
}

TEST(blocks_that_went_to_the_default_stream_are_trimmed_with_no_call_at_all) {
  SIMULATOR_ONLY();
  In device(0);
  empty_caches();
  std::vector<Array> arrays;
  for (int i = 0; i < 6; i++) {
    MX(MXPushStreamDep(arrays.emplace_back(gpu(0), 8 * kMiB), 1));
    // The simulator aborts if a block is freed under this.
    fill(CU_STREAM_LEGACY, Exported(arrays.back()).data(), 1);
  }
  Setting capturing("capturing", 1);
  arrays.clear();
  CHECK(becomes_true([] { return cusimCount("live_memory") == kBound / (32 * kMiB); }, 30'000));
}

TEST(the_pinned_pool_has_the_host_pools_bound) {
  SIMULATOR_ONLY();
  empty_caches();
  std::vector<Array> arrays;
  for (int i = 0; i < 5; i++) arrays.emplace_back(kPinned, 32 * kMiB);
  arrays.clear();
  MX(MXNDArrayWaitAll());
  CHECK_EQ(cusimCount("live_memory"), 4);
  empty_caches();
}

TEST(the_producers_memory_that_waits_for_our_work_is_bounded) {
  SIMULATOR_ONLY();
  In device(0);
  Frozen frozen;
  Memory memory(Kind::device, 16 * kMiB);
  for (auto [bytes, count, most] : {std::tuple<int64_t, int, int>{16 * kMiB, 30, 9}, {4, 2500, 1024}}) {
    Array result(gpu(0), bytes / 4);
    std::deque<Produced> tensors;
    std::atomic<int> held{0};
    int most_held = 0;
    for (int i = 0; i < count; i++) {
      Produced &produced = tensors.emplace_back(memory.data);
      produced.size = bytes / 4;
      produced.on_delete = [&] { held--; };
      result.copy_from(Array(produced));
      most_held = std::max(most_held, ++held);
    }
    CHECK_EQ(most_held, most);
  }
}

TEST(the_pool_empties_itself_before_it_reports_no_memory) {
  SIMULATOR_ONLY();
  Setting small("memory", 8 * kMiB);
  Frozen frozen;
  for (MXContext context : {gpu(0), kPinned}) {
    empty_caches();
    {
      Array idle(context, kMiB / 4), exported(context, kMiB / 2), busy(context, kMiB / 2);
      Exported tensor(exported);
      busy.copy_from(Array(gpu(1), kMiB / 2));
    }
    int64_t all = 2 * kMiB;
    Array whole(context, all);
    NDArrayHandle more = nullptr;
    FAILS(MXNDArrayCreate64(&all, 1, context.dev_type, 0, 0, MXDType_Float32, &more), "cannot allocate 8388608 bytes");
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Memory);
  }
  empty_caches();
  MX(MXStorageEmptyCache(MXDeviceType_Gpu, 1));
}

TEST(memory_information_follows_what_we_hold) {
  empty_caches();
  uint64_t before = 0, during = 0, total = 0;
  MX(MXGetGPUMemoryInformation64(0, &before, &total));
  CHECK(0 < before && before <= total);
  Array array(gpu(0), 16 * kMiB);
  MX(MXGetGPUMemoryInformation64(0, &during, &total));
  CHECK(!simulated() || before - during == 64 * kMiB);

  int narrow_free = 0, narrow_total = 0;
  if (total <= INT32_MAX) {
    MX(MXGetGPUMemoryInformation(0, &narrow_free, &narrow_total));
    CHECK_EQ(narrow_total, total);
  }
  Setting large("memory", 4096 * kMiB);
  if (simulated() || total > INT32_MAX) {
    FAILS(MXGetGPUMemoryInformation(0, &narrow_free, &narrow_total), "use MXGetGPUMemoryInformation64");
  }
}
