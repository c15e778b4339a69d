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
  In device(0);
  Stream stream;
  Memory memory;
  fill(stream, memory.data, 1);
  for (CUresult expected : {CUDA_ERROR_NOT_READY, CUDA_ERROR_NOT_READY, CUDA_SUCCESS}) {
    CHECK_EQ(cuStreamQuery(stream), expected);
  }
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
