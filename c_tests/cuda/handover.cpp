// Passing tensors between libraries on different streams.
#include "ours.h"

static const char *const kStreamWait = "cuStreamWaitEvent";

// The producer is on `a`, we are on `b` and the consumer is on `c`. Each writes, there and back again.
static bool there_and_back(const Kernels &kernels, Produced &produced, CUstream a, CUstream b, CUstream c,
                           const std::function<int(NDArrayHandle, CUstream)> &depend) {
  void *data = produced.managed.dl_tensor.data;
  // Sums come out the same in any order, so what the consumer found is checked too.
  Memory found;
  On ours(b);
  kernels.delay(a);
  fill(a, data, 1);
  {
    NoHostWait no_wait(a);
    int64_t told = 0;
    MX(MXGetCurrentStream64(0, &told));
    order(reinterpret_cast<CUstream>(told), a);
    Array array(produced);
    array.add(10);
    MX(depend(array, c));
    Exported exported(array);
    copy(c, found.data, exported.data());
    kernels.add(c, exported.data(), 100);

    order(b, c);
    Array returned(std::exchange(exported.managed, nullptr));
    returned.add(1000);
    MX(depend(returned, a));
    kernels.add(a, Exported(returned).data(), 10000);
  }
  return read(a, data) == 11111 && read(c, found.data) == 11;
}

static int depend64(NDArrayHandle array, CUstream stream) { return MXPushStreamDep64(array, number(stream)); }

static int depend32(NDArrayHandle array, CUstream stream) {
  return MXPushStreamDep(array, static_cast<int>(number(stream)));
}

TEST(a_tensor_crosses_three_streams_both_ways_with_no_host_wait) {
  In device(0);
  Kernels kernels;
  Stream a, b, c;
  const std::tuple<const char *, Kind, int> kinds[] = {{"device", Kind::device, kDLCUDA},
                                                       {"no context", Kind::contextless, kDLCUDA},
                                                       {"managed", Kind::managed, kDLCUDAManaged}};
  for (auto [name, kind, type] : kinds) {
    check_row = name;
    Memory memory(kind);
    check_ordering(kStreamWait, 2, [&, type = type] {
      Produced produced(memory.data, {static_cast<DLDeviceType>(type), 0});
      return there_and_back(kernels, produced, a, b, c, depend64);
    });
  }
}

TEST(the_four_calls_of_the_readme_order_a_consumer_after_a_producer) {
  In device(0);
  Kernels kernels;
  Stream a, c;
  Memory memory;
  int value = 0;
  check_ordering(kStreamWait, 1, [&] {
    Produced produced(memory.data);
    const int64_t consumer_stream = number(c);
    auto produce = [&](int64_t stream) {
      kernels.delay(a);
      fill(a, memory.data, ++value);
      order(reinterpret_cast<CUstream>(stream), a);
      return &produced.managed;
    };
    int64_t ours;
    NDArrayHandle array;
    DLManagedTensorHandle tensor;
    MXGetCurrentStream64(0, &ours);                    /* Tell the producer our stream, */
    MXNDArrayFromDLPack(produce(ours), false, &array); /* and take its tensor. */
    MXPushStreamDep64(array, consumer_stream);         /* Make the consumer's stream wait for our work, */
    MXNDArrayToDLPack(array, &tensor);                 /* and give it the tensor. */
    const bool is_ordered = read(c, memory.data) == value;
    MX(MXNDArrayCallDLPackDeleter(tensor));
    MX(MXNDArrayFree(array));
    return is_ordered;
  });
}

TEST(the_int_function_orders_the_default_streams_with_no_host_wait) {
  In device(0);
  Kernels kernels;
  Stream b;
  Memory memory;
  for (CUstream other : {CUstream{nullptr}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    check_ordering(kStreamWait, 2, [&] {
      Produced produced(memory.data);
      return there_and_back(kernels, produced, other, b, other, depend32);
    });
  }
}

TEST(the_int_function_waits_on_the_host_for_a_truncated_stream) {
  In device(0);
  Kernels kernels;
  Stream b, c;
  // The low half of a handle may have either sign.
  for (int truncated : {static_cast<int>(number(c)), static_cast<int>(number(c) | 0x8000'0000)}) {
    check_ordering("cuEventSynchronize", 1, [&] {
      Array array = Array::full(gpu(0), 1);
      On ours(b);
      kernels.delay(b);
      array.add(10);
      MX(MXPushStreamDep(array, truncated));
      return read(c, Exported(array).data()) == 11;
    });
  }
}

TEST(minus_one_orders_nothing) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b;
  On ours(b);
  Array array = Array::full(gpu(0), 1);
  array.add(1);
  int64_t calls = cusimCount("calls");
  MX(MXPushStreamDep(array, -1));
  MX(MXPushStreamDep64(array, -1));
  CHECK_EQ(cusimCount("calls"), calls);
  MX(MXNDArrayWaitAll());
}

TEST(an_import_counts_as_a_write_on_the_stream_that_was_current) {
  In device(0);
  Kernels kernels;
  Stream a, c;
  Memory memory;
  check_ordering(kStreamWait, 1, [&] {
    Produced produced(memory.data);
    fill(a, memory.data, 0);
    CU(cuStreamSynchronize(a));
    kernels.delay(a);
    fill(a, memory.data, 1);
    Array array = on(a, [&] { return Array(produced); });
    MX(depend64(array, c));
    return read(c, memory.data) == 1;
  });
}

TEST(an_import_follows_the_stream_that_it_is_told) {
  In device(0);
  Kernels kernels;
  Stream b;
  Memory memory;
  check_ordering(kStreamWait, 1, [&] {
    Produced produced(memory.data);
    fill(b, memory.data, 0);
    CU(cuStreamSynchronize(b));
    On ours(b);
    std::vector<Array> arrays;
    {
      Stream a;
      kernels.delay(a);
      fill(a, memory.data, 1);
      NoHostWait no_wait(a);
      arrays.emplace_back(produced, 0, number(a));
    }
    return read(b, memory.data) == 1;
  });
}

TEST(importing_our_own_export_orders_the_original_after_the_consumer) {
  In device(0);
  Kernels kernels;
  Stream c;
  check_ordering(kStreamWait, 1, [&] {
    Array original = Array::full(gpu(0), 1);
    Exported exported(original);
    kernels.delay(c);
    kernels.add(c, exported.data(), 10);
    Array returned = on(c, [&] { return Array(std::exchange(exported.managed, nullptr)); });
    return original.value() == 11;
  });
}

TEST(a_consumer_writes_only_after_our_reads_on_every_stream) {
  In device(0);
  Kernels kernels;
  Stream b1, b2, c;
  check_ordering(kStreamWait, 2, [&] {
    Array source = Array::full(gpu(0), 1), first(gpu(0)), second(gpu(0));
    kernels.delay(b1);
    kernels.delay(b2);
    on(b1, [&] { first.copy_from(source); });
    on(b2, [&] { second.copy_from(source); });
    MX(depend64(source, c));
    fill(c, Exported(source).data(), 2);
    CU(cuStreamSynchronize(c));
    MX(MXNDArrayWaitAll());
    return first.value() == 1 && second.value() == 1;
  });
}

TEST(our_own_work_is_ordered_when_the_current_stream_changes) {
  In device(0);
  Kernels kernels;
  Stream b1, b2, b3;
  check_ordering(kStreamWait, 2, [&] {
    Array array = Array::full(gpu(0), 1), snapshot(gpu(0));
    kernels.delay(b1);
    on(b1, [&] { array.add(10); });
    on(b2, [&] { snapshot.copy_from(array); });
    on(b3, [&] { array.add(100); });
    MX(MXNDArrayWaitToRead(array));
    MX(MXNDArrayWaitAll());
    return snapshot.value() == 11 && array.value() == 111;
  });
}

TEST(two_threads_do_not_share_stream_two) {
  In device(0);
  Kernels kernels;
  check_ordering(kStreamWait, 1, [&] {
    Array array = Array::full(gpu(0), 1);
    std::thread([&] {
      In same_device(0);
      kernels.delay(CU_STREAM_PER_THREAD);
      on(CU_STREAM_PER_THREAD, [&] { array.add(10); });
    }).join();
    On ours(CU_STREAM_PER_THREAD);
    MX(MXPushStreamDep64(array, 2));
    return read(CU_STREAM_PER_THREAD, Exported(array).data()) == 11;
  });
}

TEST(a_stream_may_be_destroyed_right_after_the_call_that_named_it) {
  In device(0);
  Kernels kernels;
  Memory result;
  check_ordering(kStreamWait, 1, [&] {
    Array array = Array::full(gpu(0), 1);
    CUstream destroyed = nullptr;
    {
      Stream b;
      kernels.delay(b);
      on(b, [&] { array.add(10); });
      destroyed = b;
    }
    {
      // The simulator gives the same handle again, which must not pass for the same stream.
      Stream c;
      CHECK(!simulated() || c == destroyed);
      MX(depend64(array, c));
      copy(c, result.data, Exported(array).data());
      order(CU_STREAM_LEGACY, c);
    }
    return read(CU_STREAM_LEGACY, result.data) == 11;
  });
}

TEST(one_stream_can_be_ordered_after_another) {
  In device(0);
  Kernels kernels;
  Stream a;
  check_ordering(kStreamWait, 1, [&] {
    Memory memory;
    kernels.delay(a);
    fill(a, memory.data, 7);
    {
      NoHostWait no_wait(a);
      MX(MXStreamWaitStream(0, 2, number(a)));
    }
    return read(CU_STREAM_PER_THREAD, memory.data) == 7;
  });
}

TEST(a_warm_hand_over_makes_at_most_four_calls_each_way) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b, c;
  Memory memory;
  On ours(b);
  for (int round = 0; round < 3; round++) {
    auto check_cost = [&](const std::function<void()> &step) {
      auto count = [] { return std::tuple(cusimCount("calls"), cusimCount("creations") + cusimCount("host_waits")); };
      auto [calls, costly] = count();
      step();
      auto [calls_after, costly_after] = count();
      CHECK(round == 0 || (calls_after > calls && calls_after - calls <= 4 && costly_after == costly));
    };
    Produced produced(memory.data);
    NDArrayHandle array = nullptr;
    void *exported = nullptr;
    int64_t stream = 0;
    check_cost([&] {
      MX(MXGetCurrentStream64(0, &stream));
      MX(MXNDArrayFromDLPack(&produced.managed, false, &array));
    });
    check_cost([&] {
      MX(depend64(array, c));
      MX(MXNDArrayToDLPack(array, &exported));
      MX(MXNDArrayCallDLPackDeleter(exported));
      MX(MXNDArrayFree(array));
    });
    CHECK_EQ(produced.deleted, 1);
  }
}

TEST(reads_on_one_stream_leave_one_event_for_a_consumer_to_wait_for) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b, c;
  Array source = Array::full(gpu(0), 1), target(gpu(0));
  On ours(b);
  int64_t events = cusimCount("live_events");
  for (int i = 0; i < 200; i++) target.copy_from(source);
  CHECK(cusimCount("live_events") <= events + 3);
  int64_t waits = cusimCount(kStreamWait);
  MX(depend64(source, c));
  CHECK_EQ(cusimCount(kStreamWait), waits + 1);
  MX(MXNDArrayWaitAll());
}

TEST(the_current_stream_is_kept_for_each_thread_and_device) {
  In device(0);
  Stream b;
  auto stream_on = [](int id) {
    int64_t stream = 0;
    MX(MXGetCurrentStream64(id, &stream));
    return stream;
  };
  int narrow = 0;
  MX(MXGetCurrentStream(0, &narrow));
  CHECK_EQ(narrow, 1);
  On ours(b);
  CHECK_EQ(stream_on(0), number(b));
  if (number(b) > INT32_MAX) FAILS(MXGetCurrentStream(0, &narrow), "use MXGetCurrentStream64");
  std::thread([&] { CHECK_EQ(stream_on(0), 1); }).join();
  if (device_count() > 1) {
    CHECK_EQ(stream_on(1), 1);
    FAILS(MXSetCurrentStream64(1, number(b)), "belongs to another device or context");
  }
  MX(MXSetCurrentStream64(0, 0));
  CHECK_EQ(stream_on(0), 1);
}

TEST(a_number_that_is_no_stream_is_refused) {
  Array array(gpu(0));
  FAILS(MXSetCurrentStream64(0, -1), "stream is -1");
  FAILS(MXSetCurrentStream64(0, 3), "stream is 3");
  FAILS(MXPushStreamDep64(array, -2), "stream is -2");
  FAILS(MXStreamWaitStream(0, 1, 7), "stream is 7");
  FAILS(MXGetCurrentStream64(0, nullptr), "stream is NULL");
  FAILS(MXPushStreamDep(nullptr, 1), "NULL");
}

TEST(many_threads_hand_over_on_every_device_at_once) {
  const int devices = std::min(device_count(), 2), threads = 8, rounds = 40;
  std::vector<Array> totals;
  for (int id = 0; id < devices; id++) totals.push_back(Array::full(gpu(id), 0));
  std::vector<std::thread> running;
  for (int index = 0; index < threads; index++) {
    running.emplace_back([&, id = index % devices, other = (index + 1) % devices] {
      In device(id);
      Stream a, b, c;
      Memory memory;
      On ours(b, id);
      for (int round = 0; round < rounds; round++) {
        Produced produced(memory.data, {kDLCUDA, id});
        fill(a, memory.data, static_cast<float>(round));
        order(b, a);
        Array array(produced), there(gpu(other)), back(gpu(id));
        there.copy_from(array);
        there.add(1);
        back.copy_from(there);
        totals[id].add(1);
        MX(depend64(back, c));
        CHECK_EQ(read(c, Exported(back).data()), round + 1);
        array.free();
        // Another thread's wait for all may be the one to call the deleter.
        CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
      }
    });
  }
  for (std::thread &thread : running) thread.join();
  for (Array &total : totals) CHECK_EQ(total.value(), threads / devices * rounds);
}
