// When memory is reused or given back: exported blocks, and both sides' deleters.
#include <array>

#include "ours.h"

// An array's address, seen in a way that does not count as giving it to another library.
static void *address_of(const Array &array) {
  void *data = nullptr;
  MX(push(kCpu, {array}, {}, [&](CUstream) { OK(MXNDArrayGetData(array, &data)); }));
  MX(MXNDArrayWaitToWrite(array));
  return data;
}

// A consumer queues a read, lets go, and then we fill a new array of the same size.
static bool consumer_reads_old_values(MXContext context, const std::function<void *(Array &)> &expose,
                                      const std::function<void()> &meanwhile) {
  empty_caches();
  Kernels kernels;
  Stream c;
  Memory result;
  Array array = Array::full(context, 1);
  void *data = expose(array);
  kernels.delay(c);
  copy(c, result.data, data);
  array.free();
  meanwhile();
  Array next = Array::full(context, 2);
  return read(c, result.data) == 1;
}

static void *by_dlpack(Array &array) { return Exported(array).data(); }

TEST(an_exported_block_is_not_reused_under_the_consumers_kernel) {
  In device(0);
  for (MXContext context : {gpu(0), kPinned}) {
    CHECK(consumer_reads_old_values(context, by_dlpack, [] {}));
    CHECK(consumer_reads_old_values(context, [](Array &array) { return array.data(); }, [] {}));
    if (!simulated()) continue;
    // The control: the same block, had we not known of the consumer.
    Setting tolerant("abort", 0);
    CHECK(!consumer_reads_old_values(context, address_of, [] {}));
  }
}

TEST(an_exported_block_is_reused_once_its_context_has_drained) {
  In device(0);
  check_ordering("cuCtxSynchronize", 1,
                 [] { return consumer_reads_old_values(gpu(0), by_dlpack, [] { MX(MXNDArrayWaitAll()); }); });
  empty_caches();
  void *exported = Exported(Array(gpu(0))).data();
  CHECK(address_of(Array(gpu(0))) != exported);
  MX(MXStorageEmptyCache(MXDeviceType_Gpu, 0));
  CHECK(!simulated() || cusimCount("live_memory") == 0);
}

TEST(an_exported_block_that_is_taken_back_still_waits_for_a_consumer_on_any_stream) {
  In device(0);
  Frozen frozen;
  CHECK(consumer_reads_old_values(gpu(0), by_dlpack, export_a_batch));
  if (!simulated()) return;
  // The control: the one call that covers the consumer is taken out.
  Setting tolerant("abort", 0);
  const char *call = cusimGet("version") >= 12050 ? "cuCtxRecordEvent" : "cuCtxSynchronize";
  CHECK(!consumer_reads_old_values(gpu(0), by_dlpack, [&] {
    export_a_batch();
    cusimFailCall(call, 1, CUDA_SUCCESS);
  }));
}

TEST(a_block_that_a_function_uses_without_holding_it_is_not_reused_under_its_work) {
  In device(0);
  Kernels kernels;
  Frozen frozen;
  Array result = Array::full(gpu(0), 0);
  empty_caches();
  std::atomic<bool> is_queued{false};
  MX(push(gpu(0), {}, {result}, [&](CUstream stream) {
    Array scratch(gpu(0));
    fill(stream, scratch.data(), 1);
    kernels.delay(stream);
    copy(stream, result.data(), scratch.data());
    scratch.free();
    is_queued = true;
  }));
  CHECK(becomes_true([&] { return is_queued.load(); }, 10'000));
  Array next = Array::full(gpu(0), 2);
  CHECK_EQ(result.value(), 1);
}

// The producer overwrites its memory as soon as we give it back.
static bool our_kernel_reads_old_values(const Kernels &kernels, CUstream b, const Memory &memory, bool query_lies) {
  Produced produced(memory.data);
  produced.on_delete = [&] { overwrite(memory); };
  On ours(b);
  fill(b, memory.data, 1);
  CU(cuStreamSynchronize(b));
  Array array(produced), result(gpu(0));
  kernels.delay(b);
  result.copy_from(array);
  if (query_lies) cusimFailCall("cuEventQuery", 1, CUDA_SUCCESS);
  {
    NoHostWait no_wait(b);
    array.free();
  }
  becomes_true([&] { return produced.deleted == 1; }, query_lies ? 10'000 : 10);
  float value = result.value();
  // Nothing but the end of our work is needed to have it called.
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
  return value == 1;
}

TEST(a_producers_deleter_runs_only_after_our_queued_work) {
  In device(0);
  Kernels kernels;
  Stream b;
  Memory memory;
  Frozen frozen;
  CHECK(our_kernel_reads_old_values(kernels, b, memory, false));
  if (!simulated()) return;
  // The control: a query that says too early that the work is over.
  Setting tolerant("abort", 0);
  CHECK(!our_kernel_reads_old_values(kernels, b, memory, true));
}

TEST(a_deleter_that_waits_for_work_is_called_with_no_further_call_of_ours) {
  In device(0);
  Memory memory;
  Produced produced(memory.data);
  Array(produced).add(1);
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
}

TEST(a_deleter_runs_at_once_when_our_work_is_known_to_be_over) {
  In device(0);
  Memory memory;
  for (auto wait : {+[](NDArrayHandle array) { return MXNDArrayWaitToWrite(array); },
                    +[](NDArrayHandle) { return MXNDArrayWaitAll(); }}) {
    Produced produced(memory.data);
    std::thread::id caller;
    produced.on_delete = [&] { caller = std::this_thread::get_id(); };
    Array array(produced);
    array.add(1);
    MX(wait(array));
    array.free();
    CHECK(produced.deleted == 1 && caller == std::this_thread::get_id());
  }
}

TEST(a_stream_callback_may_free_arrays_and_call_our_deleter) {
  In device(0);
  Stream c;
  Memory memory;
  Produced produced(memory.data);
  for (Array &array : std::array{Array(gpu(0)), Array(produced)}) {
    array.add(1);
    MX(MXPushStreamDep64(array, number(c)));
    Exported exported(array);
    array.free();
    auto release = [](void *tensor) { OK(MXNDArrayCallDLPackDeleter(tensor)); };
    CU(cuLaunchHostFunc(c, release, std::exchange(exported.managed, nullptr)));
    CU(cuStreamSynchronize(c));
  }
  MX(MXNDArrayWaitAll());
  CHECK_EQ(produced.deleted, 1);
}

TEST(a_caller_never_gets_a_block_that_has_work_queued) {
  In device(0);
  Kernels kernels;
  Frozen frozen;
  for (MXContext context : {gpu(0), kPinned}) {
    empty_caches();
    Array source = Array::full(gpu(0), 1), array(context);
    void *busy = address_of(array);
    kernels.delay(CU_STREAM_LEGACY);
    array.copy_from(source);
    array.free();
    Array next(context);
    CHECK(address_of(next) != busy);
    MX(MXNDArrayWaitAll());
    CHECK(address_of(Array(context)) == busy);
  }
}

TEST(an_operators_output_reuses_a_busy_block_of_its_own_stream_alone) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b1, b2;
  Frozen frozen;
  Array input = Array::full(gpu(0), 1);
  empty_caches();
  auto allocations_of_a_temporary = [&] {
    int64_t before = cusimCount("cuMemAlloc");
    NDArrayHandle output = nullptr;
    MX(MXNDArrayCreateNone(&output));
    MX(invoke("_plus_scalar", input, output, "1"));
    MX(MXNDArrayFree(output));
    return cusimCount("cuMemAlloc") - before;
  };
  CHECK_EQ(on(b1, allocations_of_a_temporary), 1);
  CHECK_EQ(on(b1, allocations_of_a_temporary), 0);
  CHECK_EQ(on(b2, allocations_of_a_temporary), 1);
  empty_caches();
}

TEST(another_threads_graph_capture_survives_our_work) {
  SIMULATOR_ONLY();
  In device(0);
  Memory memory;
  empty_caches();
  Produced produced(memory.data);
  Setting capturing("capturing", 1);
  Array array = Array::full(gpu(0), 1), imported(produced);
  export_a_batch();
  MX(push(kCpu, {}, {array}, [](CUstream) { Array on_a_worker(gpu(0), 123'456); }));
  imported.copy_from(array);
  imported.free();
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
  CHECK_EQ(array.value(), 1);
}
