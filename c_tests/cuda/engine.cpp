// Engine functions and host-side work on arrays that a GPU uses.
#include <future>

#include "ours.h"

TEST(a_gpu_function_gets_a_non_blocking_stream_in_a_current_context) {
  for (int id = 0; id < std::min(device_count(), 2); id++) {
    Array array(gpu(id));
    CUcontext expected = primary(id);
    auto inspect = [](void *shown, void *context) {
      auto *run_context = static_cast<MXRunContext *>(shown);
      CUcontext owner = nullptr;
      unsigned flags = 0;
      int64_t stream = 0;
      CU(cuStreamGetCtx(stream_of(shown), &owner));
      CU(cuStreamGetFlags(stream_of(shown), &flags));
      OK(MXGetCurrentStream64(run_context->ctx.dev_id, &stream));
      CHECK(owner == context && current() == context && flags == CU_STREAM_NON_BLOCKING);
      CHECK_EQ(stream, number(stream_of(shown)));
      // What follows the stream in mshadow's struct.
      const char *rest = static_cast<const char *>(run_context->stream) + sizeof(CUstream);
      CHECK(std::all_of(rest, rest + 1200, [](char byte) { return byte == 0; }));
    };
    MXContext context = gpu(id);
    MX(MXEnginePushSyncND(inspect, expected, nullptr, &context, nullptr, 0, &array.handle, 1, nullptr, 0, ""));
    MX(MXNDArrayWaitToRead(array));
    int64_t stream = 0;
    MX(MXGetCurrentStream64(id, &stream));
    CHECK_EQ(stream, 1);
  }
}

TEST(a_gpu_function_is_ordered_on_the_gpu_with_no_host_wait) {
  In device(0);
  Kernels kernels;
  Stream b, c;
  check_ordering("cuStreamWaitEvent", 2, [&] {
    Array array = Array::full(gpu(0), 1), result = Array::full(gpu(0), 0);
    On ours(b);
    kernels.delay(b);
    {
      NoHostWait no_wait(b);
      array.add(10);
      MX(push(gpu(0), {array}, {result}, [&](CUstream stream) { copy(stream, result.data(), array.data()); }));
      MX(MXPushStreamDep64(result, number(c)));
    }
    return read(c, Exported(result).data()) == 11;
  });
}

TEST(a_host_function_starts_once_the_gpu_work_on_its_arrays_is_over) {
  In device(0);
  Kernels kernels;
  check_ordering("cuEventSynchronize", 1, [&] {
    Array source = Array::full(gpu(0), 5), pinned = Array::full(kPinned, 0);
    float seen = 0;
    kernels.delay(CU_STREAM_LEGACY);
    pinned.copy_from(source);
    MX(push(kCpu, {pinned}, {}, [&](CUstream stream) { seen = stream ? NAN : uniform(pinned.data()); }));
    MX(MXNDArrayWaitToWrite(pinned));
    return seen == 5;
  });
}

TEST(a_host_operator_on_pinned_memory_waits_for_copies_in_both_directions) {
  In device(0);
  Kernels kernels;
  check_ordering("cuEventSynchronize", 2, [&] {
    Array source = Array::full(gpu(0), 1), target(gpu(0)), pinned = Array::full(kPinned, 0);
    kernels.delay(CU_STREAM_LEGACY);
    pinned.copy_from(source);
    pinned.add(10);
    MX(MXNDArrayWaitToRead(pinned));
    kernels.delay(CU_STREAM_LEGACY);
    target.copy_from(pinned);
    pinned.add(100);
    return pinned.value() == 111 && target.value() == 11;
  });
}

TEST(gpu_work_and_hand_overs_wait_for_functions_that_were_pushed_earlier) {
  In device(0);
  Stream c;
  Array array = Array::full(gpu(0), 1);
  auto slowly_fill = [&](float value) {
    MX(push(gpu(0), {}, {array}, [&array, value](CUstream stream) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      fill(stream, array.data(), value);
    }));
  };
  slowly_fill(2);
  array.add(10);
  CHECK_EQ(array.value(), 12);
  slowly_fill(3);
  MX(MXPushStreamDep64(array, number(c)));
  CHECK_EQ(read(c, array.data()), 3);
}

TEST(a_gpu_function_may_leave_a_copy_to_plain_host_memory_queued) {
  In device(0);
  Array source = Array::full(gpu(0), 4), host = Array::full(kCpu, 0);
  MX(push(gpu(0), {source}, {host}, [&](CUstream stream) { copy(stream, host.data(), source.data()); }));
  CHECK_EQ(host.value(), 4);
}

// Hands its stream and its completion to the test.
struct Started {
  CUstream stream;
  MXEngineCallback on_complete;
};

static Started start_async(Array &array, MXContext context = gpu(0)) {
  std::promise<Started> promise;
  auto start = [](void *run_context, void *, void *on_complete, void *param) {
    auto moved = std::move(*static_cast<std::promise<Started> *>(param));
    moved.set_value({stream_of(run_context), *static_cast<MXEngineCallback *>(on_complete)});
  };
  std::future<Started> started = promise.get_future();
  MX(MXEnginePushAsyncND(start, &promise, nullptr, &context, nullptr, 0, &array.handle, 1, nullptr, 0, "", false));
  return started.get();
}

TEST(an_asynchronous_function_may_queue_work_until_it_completes) {
  In device(0);
  Kernels kernels;
  check_ordering("cuStreamWaitEvent", 1, [&] {
    Array array = Array::full(gpu(0), 1);
    Started started = start_async(array);
    kernels.delay(started.stream);
    kernels.add(started.stream, array.data(), 10);
    MX(MXEngineComplete(&started.on_complete));
    return array.value() == 11;
  });
}

TEST(a_stream_callback_may_complete_an_asynchronous_function) {
  In device(0);
  Array array(gpu(0));
  Started started = start_async(array);
  fill(started.stream, array.data(), 6);
  auto complete = [](void *on_complete) { OK(MXEngineComplete(static_cast<MXEngineCallback *>(on_complete))); };
  CU(cuLaunchHostFunc(started.stream, complete, &started.on_complete));
  CU(cuStreamSynchronize(started.stream));
  CHECK_EQ(array.value(), 6);
}

// Gives another thread time to get as far as it can.
static void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }

// Runs a stream callback. Until it returns, the driver may hold up every other thread's calls.
static void in_a_stream_callback(CUstream stream, std::function<void()> body) {
  CU(cuLaunchHostFunc(stream, [](void *param) { (*static_cast<decltype(body) *>(param))(); }, &body));
  CU(cuStreamSynchronize(stream));
}

TEST(a_completion_never_waits_for_a_thread_that_is_in_the_driver) {
  In device(0);
  Array host(kCpu), array(gpu(0)), other(gpu(0));
  Started first = start_async(host, kCpu);
  auto waiter = std::async(std::launch::async, [] {
    int done = 0;
    OK(MXNDArrayWaitAllFor(60'000, &done));
  });
  linger();
  Started second = start_async(array), third = start_async(other);
  // This leaves a stream whose last work the waiter must ask the driver about.
  MX(MXEngineComplete(&third.on_complete));
  in_a_stream_callback(second.stream, [&] {
    OK(MXEngineComplete(&first.on_complete));
    linger();
    OK(MXEngineComplete(&second.on_complete));
  });
  waiter.get();
  MX(MXNDArrayWaitAll());
}

TEST(a_free_never_waits_for_a_thread_that_is_in_the_driver) {
  In device(0);
  Stream c;
  MX(MXNDArrayWaitAll());
  MX(MXStorageEmptyCache(MXDeviceType_Gpu, 0));
  Array array(gpu(0));
  // This leaves a block that the next allocation must ask the driver about.
  Array(gpu(0)).add(1);
  std::future<void> allocator;
  in_a_stream_callback(c, [&] {
    allocator = std::async(std::launch::async, [] {
      NDArrayHandle next = nullptr;
      OK(MXNDArrayCreate64(&kSize, 1, MXDeviceType_Gpu, 0, 0, MXDType_Float32, &next));
      OK(MXNDArrayFree(next));
    });
    linger();
    OK(MXNDArrayFree(std::exchange(array.handle, nullptr)));
  });
  allocator.get();
}

TEST(a_gpu_operator_on_an_array_that_the_function_holds_is_an_error) {
  Array array = Array::full(gpu(0), 1);
  MX(push(gpu(0), {}, {array}, [&](CUstream) {
    FAILS(invoke("_plus_scalar", array, array, "1"), "its own array");
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Deadlock);
  }));
  CHECK_EQ(array.value(), 1);
}

TEST(a_wait_with_a_time_limit_returns_while_the_gpu_is_busy) {
  In device(0);
  Kernels kernels;
  Array array = Array::full(gpu(0), 1);
  array.add(0);
  const std::function<int(uint32_t, int *)> waits[] = {
      [&](uint32_t ms, int *done) { return MXNDArrayWaitToReadFor(array, ms, done); },
      [&](uint32_t ms, int *done) { return MXNDArrayWaitToWriteFor(array, ms, done); }, MXNDArrayWaitAllFor};
  for (const auto &wait : waits) {
    int done = -1;
    {
      Frozen frozen;
      kernels.delay(CU_STREAM_LEGACY);
      array.add(1);
      MX(wait(1, &done));
      CHECK_EQ(done, 0);
    }
    MX(wait(60'000, &done));
    CHECK_EQ(done, 1);
    CHECK_EQ(cuStreamQuery(CU_STREAM_LEGACY), CUDA_SUCCESS);
  }
}

TEST(a_timed_wait_for_all_covers_what_a_function_left_on_its_stream) {
  In device(0);
  Kernels kernels;
  Memory pinned(Kind::pinned);
  MX(push(gpu(0), {}, {}, [&](CUstream stream) {
    kernels.delay(stream);
    fill(stream, pinned.data, 8);
  }));
  int done = 0;
  MX(MXNDArrayWaitAllFor(60'000, &done));
  CHECK(done == 1 && uniform(pinned.data) == 8);
}
