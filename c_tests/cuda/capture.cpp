// Hand-overs while another library captures a CUDA graph. `Graph` fails the test if the capture breaks.
#include <deque>

#include "ours.h"

static const char *const kRefusal = "capturing a CUDA graph";

TEST(an_export_into_a_capture_works_whether_or_not_its_work_is_over) {
  In device(0);
  Kernels kernels;
  Stream b, c;
  Frozen frozen;
  for (bool is_over : {true, false}) {
    Array array = Array::full(gpu(0), 1);
    kernels.delay(b);
    on(b, [&] { array.add(10); });
    if (is_over) CU(cuStreamSynchronize(b));
    int64_t waits = simulated() ? cusimCount("host_waits") : 0;
    Graph graph(c, [&] {
      MX(MXPushStreamDep64(array, number(c)));
      kernels.add(c, Exported(array).data(), 100);
    });
    if (simulated()) CHECK_EQ(cusimCount("host_waits") - waits, !is_over);
    graph.run(c);
    graph.run(c);
    CHECK_EQ(array.value(), 211);
  }
}

// The producer's stream is either our current one, or named in the import.
static Array import_on(CUstream stream, Produced &produced, bool is_current) {
  return is_current ? Array(produced) : Array(produced, 0, number(stream));
}

TEST(an_import_in_a_capture_orders_its_other_streams_and_is_usable_afterwards) {
  In device(0);
  Kernels kernels;
  Memory memory, found;
  for (bool is_current : {true, false}) {
    Produced produced(memory.data);
    std::vector<Array> arrays;
    {
      Stream a, c;
      On ours(is_current ? a.handle : CU_STREAM_LEGACY);
      Graph graph(a, [&] {
        order(c, a);
        kernels.delay(a);
        fill(a, memory.data, 5);
        arrays.push_back(import_on(a, produced, is_current));
        MX(MXPushStreamDep64(arrays[0], number(a)));
        MX(MXPushStreamDep64(arrays[0], number(c)));
        copy(c, found.data, Exported(arrays[0]).data());
        order(a, c);
      });
      graph.run(a);
      CHECK_EQ(read(a, found.data), 5);
    }
    int done = 0;
    MX(MXNDArrayWaitAllFor(10'000, &done));
    arrays[0].add(1);
    CHECK(done == 1 && arrays[0].value() == 6);
    fill(CU_STREAM_LEGACY, memory.data, 0);
    CU(cuCtxSynchronize());
  }
}

TEST(an_array_from_one_capture_can_be_handed_to_the_next) {
  In device(0);
  Kernels kernels;
  Stream a;
  Memory memory;
  Produced produced(memory.data);
  std::vector<Array> arrays;
  Graph first(a, [&] {
    fill(a, memory.data, 1);
    arrays.emplace_back(produced, 0, number(a));
  });
  Graph second(a, [&] {
    MX(MXPushStreamDep64(arrays[0], number(a)));
    kernels.add(a, memory.data, 1);
  });
  first.run(a);
  second.run(a);
  CHECK_EQ(arrays[0].value(), 2);
}

TEST(an_import_in_a_capture_still_follows_what_its_stream_had_queued_before) {
  In device(0);
  Kernels kernels;
  Stream a, c;
  Memory memory;
  check_ordering("cuStreamWaitEvent", 1, [&] {
    Produced produced(memory.data);
    std::vector<Array> arrays;
    fill(a, memory.data, 0);
    CU(cuStreamSynchronize(a));
    On ours(a);
    kernels.delay(a);
    fill(a, memory.data, 3);
    Graph graph(a, [&] { arrays.emplace_back(produced); });
    MX(MXPushStreamDep64(arrays[0], number(c)));
    return read(c, memory.data) == 3;
  });
}

TEST(a_kernel_on_our_current_stream_can_be_captured) {
  In device(0);
  Kernels kernels;
  Stream a;
  Memory memory;
  Produced produced(memory.data);
  Array array = Array::full(gpu(0), 1);
  array.add(1);
  Graph graph(a, [&] {
    On ours(a);
    Array imported(produced);
    fill(imported.use(), memory.data, 4);
    kernels.add(array.use(), array.data(), 10);
    kernels.add(array.use(), array.data(), 100);
  });
  graph.run(a);
  CHECK(array.value() == 112 && read(a, memory.data) == 4);
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
}

TEST(what_cannot_be_captured_is_refused_and_leaves_the_capture_whole) {
  In device(0);
  Stream a, outside;
  Memory memory;
  Produced produced(memory.data);
  Array array = Array::full(gpu(0), 1), other(gpu(0));
  std::vector<float> host(kSize);
  On ours(a);
  Graph graph(a, [&] {
    int is_capturing = 0;
    MX(MXStreamIsCapturing(0, number(a), &is_capturing));
    CHECK_EQ(is_capturing, 1);
    MX(MXStreamIsCapturing(0, number(outside), &is_capturing));
    CHECK_EQ(is_capturing, 0);
    fill(a, memory.data, 1);
    Array imported(produced);
    FAILS(invoke("_plus_scalar", array, array, "1"), kRefusal);
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Unsupported);
    CHECK_EQ(MXGetLastErrorDetail(), MXErrorDetail_GraphCapture);
    FAILS(invoke("_copyto", array, other), kRefusal);
    FAILS(MXNDArraySyncCopyToCPU(array, host.data(), kSize), kRefusal);
    FAILS(MXNDArrayWaitAll(), kRefusal);
    FAILS(MXStorageEmptyCache(MXDeviceType_Gpu, 0), kRefusal);
    FAILS(MXStreamWaitStream(0, 1, number(a)), kRefusal);
    FAILS(MXNDArrayWaitToRead(imported), kRefusal);
    FAILS(MXPushStreamDep64(imported, number(outside)), kRefusal);
  });
  graph.run(a);
  CHECK_EQ(array.value(), 1);
}

TEST(an_import_from_a_stream_that_lasts_cannot_be_used_outside_its_capture) {
  In device(0);
  Stream a;
  Memory memory;
  Produced produced(memory.data);
  std::vector<Array> arrays;
  Array result(gpu(0));
  Graph graph(a, [&] {
    fill(a, memory.data, 6);
    arrays.emplace_back(produced, MXImportFlag_StreamLasts, number(a));
    FAILS(invoke("_plus_scalar", arrays[0], result, "1"), kRefusal);
    FAILS(MXNDArrayWaitToRead(arrays[0]), kRefusal);
    MX(MXPushStreamDep64(arrays[0], number(a)));
  });
  graph.run(a);
  CHECK_EQ(arrays[0].value(), 6);
}

TEST(the_capture_of_a_blocking_stream_survives_our_use_of_the_legacy_one) {
  In device(0);
  Kernels kernels;
  Stream blocking(CU_STREAM_DEFAULT);
  Memory memory;
  Produced produced(memory.data);
  Array array = Array::full(gpu(0), 1);
  array.add(1);
  std::vector<Array> arrays;
  Graph graph(blocking, [&] {
    fill(blocking, memory.data, 7);
    arrays.emplace_back(produced);
    MX(MXPushStreamDep64(arrays[0], number(blocking)));
    MX(MXPushStreamDep(array, 1));
    MX(MXPushStreamDep64(array, number(blocking)));
    kernels.add(blocking, array.data(), 10);
    FAILS(invoke("_plus_scalar", array, array, "1"), kRefusal);
  });
  graph.run(blocking);
  CHECK(array.value() == 12 && arrays[0].value() == 7);
}

TEST(one_stream_can_be_ordered_after_another_across_a_captures_edge) {
  In device(0);
  Kernels kernels;
  Stream a, forked, outside;
  Memory memory;
  kernels.delay(outside);
  fill(outside, memory.data, 1);
  Graph graph(a, [&] {
    MX(MXStreamWaitStream(0, number(a), number(outside)));
    kernels.add(a, memory.data, 10);
    MX(MXStreamWaitStream(0, number(forked), number(a)));
    kernels.add(forked, memory.data, 100);
    MX(MXStreamWaitStream(0, number(a), number(forked)));
  });
  graph.run(a);
  CHECK_EQ(read(a, memory.data), 111);
}

TEST(an_allocation_on_a_capturing_stream_leaves_exported_blocks_waiting) {
  In device(0);
  Stream a;
  Memory memory;
  empty_caches();
  export_a_batch();
  On ours(a);
  Graph graph(a, [&] {
    fill(a, memory.data, 2);
    Array allocated(gpu(0));
  });
  graph.run(a);
  CHECK_EQ(read(a, memory.data), 2);
}

TEST(a_copy_to_another_gpu_is_refused_while_its_sources_stream_is_capturing) {
  SKIP_UNLESS(device_count() > 1, "needs two GPUs");
  In device(0);
  Stream a;
  Memory memory;
  Array source = Array::full(gpu(0), 1), target(gpu(1));
  On ours(a);
  Graph graph(a, [&] {
    fill(a, memory.data, 2);
    FAILS(invoke("_copyto", source, target), kRefusal);
  });
}

TEST(a_capture_may_hold_more_imports_than_the_bound_at_no_extra_cost) {
  SIMULATOR_ONLY();
  In device(0);
  Stream a;
  Memory memory;
  std::deque<Produced> tensors;
  On ours(a);
  Graph graph(a, [&] {
    fill(a, memory.data, 2);
    auto calls_for_one = [&] {
      int64_t before = cusimThreadCount("cuStreamIsCapturing");
      Array(tensors.emplace_back(memory.data)).use();
      return cusimThreadCount("cuStreamIsCapturing") - before;
    };
    int64_t first = calls_for_one();
    for (int i = 0; i < 1100; i++) CHECK(calls_for_one() <= first + 2);
  });
}

TEST(leaving_a_context_is_refused_during_a_capture) {
  In device(0);
  Stream a;
  Memory memory;
  MX(MXCUDAContextAttach(nullptr));
  {
    On ours(a);
    Graph graph(a, [&] {
      fill(a, memory.data, 2);
      FAILS(MXCUDAContextDetach(0), kRefusal);
    });
    graph.run(a);
    CHECK_EQ(read(a, memory.data), 2);
  }
  MX(MXCUDAContextDetach(0));
}
