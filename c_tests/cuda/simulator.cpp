// The rest of the suite is only as good as the simulator is strict, so each of its rules is broken here.
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <functional>
#include <thread>

#include "peer.h"

using namespace peer;

static int64_t violations_of(const std::function<void()> &misuse) {
  int64_t before = cusimCount("violations");
  cusimSet("abort", 0);
  misuse();
  cusimSet("abort", 1);
  return cusimCount("violations") - before;
}

TEST(work_runs_only_when_a_wait_forces_it) {
  SIMULATOR_ONLY();
  In device(0);
  Stream a, b;
  Memory pinned(Kind::pinned);
  fill(a, pinned.data, 1);
  CU(cuStreamSynchronize(b));
  CHECK_EQ(*reinterpret_cast<uint32_t *>(pinned.data), 0xCDCDCDCD);
  order(b, a);
  CHECK(pinned.data[0] != 1);
  CU(cuStreamSynchronize(b));
  CHECK_EQ(uniform(pinned.data), 1);
}

TEST(the_third_query_lets_work_finish) {
  SIMULATOR_ONLY();
  Setting near("far_ahead", 0);
  In device(0);
  Stream stream;
  Memory memory;
  fill(stream, memory.data, 1);
  for (CUresult expected : {CUDA_ERROR_NOT_READY, CUDA_ERROR_NOT_READY, CUDA_SUCCESS}) {
    CHECK_EQ(cuStreamQuery(stream), expected);
  }
}

TEST(a_host_that_runs_far_ahead_sees_work_finish_only_once_it_stops_queueing) {
  SIMULATOR_ONLY();
  Setting far("far_ahead", 1);
  In device(0);
  Stream first, other;
  Memory memory, more;
  fill(first, memory.data, 1);
  for (int i = 0; i < 100; i++) {
    fill(other, more.data, 1);
    CHECK_EQ(cuStreamQuery(first), CUDA_ERROR_NOT_READY);
  }
  for (int i = 0; i < 30; i++) cuStreamQuery(first);
  CHECK_EQ(cuStreamQuery(first), CUDA_SUCCESS);
}

TEST(two_kernels_race_where_one_writes) {
  SIMULATOR_ONLY();
  In device(0);
  Kernels kernels;
  Stream a, b;
  Memory memory;
  kernels.add(a, memory.data, 1);
  CHECK_EQ(violations_of([&] { kernels.add(b, memory.data, 1); }), 1);
}

TEST(captured_work_runs_with_its_graph_and_races_without_an_edge) {
  SIMULATOR_ONLY();
  In device(0);
  Kernels kernels;
  Stream a, b;
  Memory memory;
  fill(a, memory.data, 0);
  for (bool has_edge : {true, false}) {
    Graph graph(a, [&] {
      order(b, a);
      kernels.add(a, memory.data, 1);
      if (has_edge) order(b, a);
      kernels.add(b, memory.data, 10);
      order(a, b);
    });
    CHECK_EQ(read(a, memory.data), has_edge ? 0 : 11);
    CHECK_EQ(violations_of([&] { graph.run(a); }), !has_edge);
  }
}

TEST(each_call_that_breaks_a_capture_is_a_violation_and_invalidates_it) {
  SIMULATOR_ONLY();
  Setting recent("version", 12050);
  In device(0);
  Stream blocking(CU_STREAM_DEFAULT), outside;
  CUevent earlier = nullptr, captured = nullptr;
  CU(cuEventCreate(&earlier, 0));
  CU(cuEventCreate(&captured, 0));
  CU(cuEventRecord(earlier, outside));
  unsigned long long id = 0;
  const std::pair<const char *, std::function<void()>> rules[] = {
      {"wait for an earlier event", [&] { cuStreamWaitEvent(blocking, earlier, 0); }},
      {"query a captured event", [&] { cuEventQuery(captured); }},
      {"query in global mode", [&] { cuEventQuery(earlier); }},
      {"wait for the stream", [&] { cuStreamSynchronize(blocking); }},
      {"ask for its id", [&] { cuStreamGetId(blocking, &id); }},
      {"wait for the context", [&] { cuCtxSynchronize(); }},
      {"record an event on the context", [&] { cuCtxRecordEvent(current(), earlier); }},
      {"use the legacy stream", [&] { cuEventRecord(earlier, CU_STREAM_LEGACY); }},
      {"draw in the legacy stream", [&] { cuStreamWaitEvent(CU_STREAM_LEGACY, captured, 0); }},
  };
  for (const auto &[rule, misuse] : rules) {
    check_row = rule;
    CUgraph graph = nullptr;
    CU(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuEventRecord(captured, blocking));
    CHECK_EQ(violations_of(misuse), 1);
    CHECK_EQ(cuStreamEndCapture(blocking, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  CHECK_EQ(violations_of([&] { cuStreamWaitEvent(outside, captured, 0); }), 1);
  CU(cuEventDestroy(earlier));
  CU(cuEventDestroy(captured));
}

TEST(the_legacy_stream_orders_blocking_streams_and_no_others) {
  SIMULATOR_ONLY();
  In device(0);
  Stream non_blocking;
  Memory memory;
  fill(CU_STREAM_PER_THREAD, memory.data, 1);
  CHECK_EQ(read(CU_STREAM_LEGACY, memory.data), 1);
  fill(non_blocking, memory.data, 2);
  CHECK_EQ(violations_of([&] { CHECK_EQ(read(CU_STREAM_LEGACY, memory.data), 1); }), 1);
}

TEST(each_thread_has_its_own_per_thread_stream) {
  SIMULATOR_ONLY();
  In device(0);
  Memory memory;
  std::thread([&] {
    In same_device(0);
    fill(CU_STREAM_PER_THREAD, memory.data, 1);
  }).join();
  CHECK_EQ(violations_of([&] { CHECK(read(CU_STREAM_PER_THREAD, memory.data) != 1); }), 1);
}

TEST(the_host_cannot_read_device_memory) {
  SIMULATOR_ONLY();
  In device(0);
  Memory memory;
  pid_t child = fork();
  if (child == 0) {
    rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(SIGSEGV, SIG_DFL);
    _exit(*static_cast<volatile float *>(memory.data) > 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST(each_broken_rule_is_a_violation) {
  SIMULATOR_ONLY();
  In device(0);
  Stream stream;
  Memory memory;
  CUdeviceptr data = address(memory.data);
  auto in_other_context = [](const std::function<void()> &misuse) {
    In other(1);
    misuse();
  };
  const std::pair<const char *, std::function<void()>> rules[] = {
      {"truncated stream", [&] { cuStreamQuery(reinterpret_cast<CUstream>(number(stream) & 0xFFFFFFFF)); }},
      {"destroyed stream", [&] { cuStreamQuery([] { return Stream().handle; }()); }},
      {"destroyed event",
       [&] {
         CUevent event = nullptr;
         CU(cuEventCreate(&event, 0));
         CU(cuEventDestroy(event));
         cuStreamWaitEvent(stream, event, 0);
       }},
      {"no context", [&] { std::thread([] { cuCtxSynchronize(); }).join(); }},
      {"wrong context", [&] { in_other_context([&] { cuMemsetD8Async(data, 0, 1, stream); }); }},
      {"no peer access", [&] { in_other_context([&] { cuMemsetD8Async(data, 0, 1, nullptr); }); }},
      {"out of bounds", [&] { cuMemsetD8Async(data + 1, 0, kBytes, stream); }},
      {"freed under queued work",
       [&] {
         CUdeviceptr doomed = 0;
         CU(cuMemAlloc(&doomed, 8));
         CU(cuMemsetD8Async(doomed, 0, 8, stream));
         cuMemFree(doomed);
       }},
      {"call from a callback",
       [&] {
         CU(cuLaunchHostFunc(stream, [](void *) { cuCtxSynchronize(); }, nullptr));
         CU(cuStreamSynchronize(stream));
       }},
      {"newer PTX",
       [&] {
         CUmodule module = nullptr;
         cuModuleLoadData(&module, ".version 8.6\n");
       }},
      {"query during a capture",
       [&] {
         cusimSet("capturing", 1);
         cuStreamQuery(stream);
         cusimSet("capturing", 0);
       }},
      {"leak",
       [&] {
         Context context(0);
         In inside(context.handle);
         CUevent event = nullptr;
         CU(cuEventCreate(&event, 0));
       }},
  };
  for (const auto &[rule, misuse] : rules) {
    check_row = rule;
    CHECK_EQ(violations_of(misuse), 1);
  }
}
