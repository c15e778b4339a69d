// A driver that fails: each call in turn, a kernel's fault, and the end of the process.
#include "no_gpu.h"
#include "ours.h"

// Uses every kind of driver call, and stops at the first error. Whatever it computes must be right.
static bool workload(CUcontext context, Produced &produced, CUstream b, CUstream c) {
  std::vector<NDArrayHandle> arrays;
  auto create = [&](MXContext place) {
    NDArrayHandle array = nullptr;
    int64_t shape[] = {2, kSize / 2};
    if (MXNDArrayCreate64(shape, 2, place.dev_type, place.dev_id, 0, MXDType_Float32, &array)) return false;
    arrays.push_back(array);
    return true;
  };
  std::vector<float> host(kSize, 1);
  NDArrayHandle imported = nullptr;
  void *exported = nullptr;
  uint64_t memory[2];
  int done = 0;
  enum { kFirst, kSecond, kStaged };
  bool succeeded =
      !MXCUDAContextAttach(context) && !MXSetCurrentStream64(0, number(b)) && create(gpu(0)) && create(gpu(1)) &&
      create(kPinned) && !MXGetGPUMemoryInformation64(0, &memory[0], &memory[1]) &&
      !MXNDArraySyncCopyFromCPU(arrays[kSecond], host.data(), kSize) &&
      !invoke("_copyto", arrays[kSecond], arrays[kStaged]) && !invoke("_copyto", arrays[kStaged], arrays[kFirst]) &&
      !MXNDArrayFromDLPack(&produced.managed, false, &imported) && !invoke("_copyto", arrays[kSecond], imported) &&
      !invoke("_plus_scalar", imported, arrays[kFirst], "1") && !push(gpu(0), {}, {arrays[kFirst]}, [](CUstream) {}) &&
      !MXPushStreamDep64(arrays[kFirst], number(c)) && !MXNDArrayToDLPack(arrays[kFirst], &exported) &&
      !MXStreamWaitStream(0, 1, number(c)) && !MXNDArrayWaitToReadFor(arrays[kFirst], 10'000, &done) &&
      !MXNDArraySyncCopyToCPU(arrays[kFirst], host.data(), kSize) && !MXNDArrayWaitAllFor(10'000, &done);
  CHECK(!succeeded || uniform(host.data()) == 2);
  CHECK(succeeded || MXGetLastErrorKind() == MXErrorKind_Device || MXGetLastErrorKind() == MXErrorKind_Memory);
  OK(MXNDArrayCallDLPackDeleter(exported));
  arrays.push_back(imported);
  for (NDArrayHandle array : arrays) OK(MXNDArrayFree(array));
  // The failure may also strike here, once.
  for (int attempt = 0; attempt < 2; attempt++) {
    succeeded &= !MXSetCurrentStream64(0, 1) && !MXNDArrayWaitAll() && !MXStorageEmptyCache(MXDeviceType_Gpu, 1);
    MXCUDAContextDetach(0);
  }
  CHECK_EQ(produced.deleted, imported != nullptr);
  return succeeded;
}

// Runs the workload with the nth driver call failing. Returns whether there were that many.
static bool survives_failure_of(int64_t nth, int code) {
  int64_t injected = cusimCount("injected");
  {
    Context context(0);
    // The simulator fails the test if anything of ours is left in it when it is destroyed.
    In inside(context.handle);
    Stream b, c;
    Memory memory;
    Produced produced(memory.data);
    int64_t shape[] = {2, kSize / 2}, strides[] = {1, 2};
    produced.managed.dl_tensor.ndim = 2;
    produced.managed.dl_tensor.shape = shape;
    produced.managed.dl_tensor.strides = strides;
    // With no context current, pushing and popping one can fail too.
    CU(cuCtxPopCurrent(nullptr));
    cusimFailCall(nullptr, nth, code);
    bool succeeded = workload(context.handle, produced, b, c);
    cusimFailCall(nullptr, 0, 0);
    CHECK(succeeded || cusimCount("injected") > injected);
    CHECK(current() == nullptr);
    CU(cuCtxPushCurrent(context.handle));
  }
  CHECK_EQ(cusimCount("live_memory"), 0);
  CHECK(check_nothing_is_live());
  return cusimCount("injected") > injected;
}

TEST(each_driver_call_may_fail_with_no_leak_and_no_wrong_value) {
  SIMULATOR_ONLY();
  // 987 stands for the code of a driver newer than we are.
  for (int code : {int{CUDA_ERROR_OUT_OF_MEMORY}, 987}) {
    int64_t nth = 1;
    while (survives_failure_of(nth, code)) nth++;
    printf("  %d calls failed in turn\n", static_cast<int>(nth - 1));
    CHECK(nth > 100);
  }
}

TEST(an_error_names_the_call_and_the_drivers_own_code) {
  SIMULATOR_ONLY();
  uint64_t memory[2];
  cusimFailCall("cuMemGetInfo", 1, 987);
  FAILS(MXGetGPUMemoryInformation64(0, &memory[0], &memory[1]), "cuMemGetInfo_v2 failed with an unknown error (987)");
  cusimFailCall("cuMemGetInfo", 1, CUDA_ERROR_INVALID_VALUE);
  FAILS(MXGetGPUMemoryInformation64(0, &memory[0], &memory[1]), "CUDA_ERROR_INVALID_VALUE (1)");
}

TEST(an_error_that_needs_a_new_process_ends_the_work_that_was_waited_for) {
  SIMULATOR_ONLY();
  In device(0);
  // An illegal address, an MPS client that its server ended, and a fault in a device outside CUDA.
  for (int code : {700, 810, 911}) {
    Array array = Array::full(gpu(0), 1);
    array.add(1);
    CU(cuCtxSynchronize());
    cusimFailCall("cuEventSynchronize", 1, code);
    FAILS(MXNDArrayWaitToRead(array), "broken the context");
  }
}

TEST(a_kernels_fault_surfaces_at_the_next_wait) {
  SIMULATOR_ONLY();
  In device(0);
  int done = 0;
  std::vector<float> host(kSize);
  const std::function<int(Array &)> waits[] = {
      [](Array &array) { return MXNDArrayWaitToRead(array); },
      [&](Array &array) { return MXNDArrayWaitToWriteFor(array, 10'000, &done); },
      [&](Array &array) { return MXNDArraySyncCopyToCPU(array, host.data(), kSize); },
      [](Array &array) { return MXPushStreamDep(array, 0x1234'5670); },
      [](Array &array) {
        OK(push(kCpu, {}, {array}, [](CUstream) { FAIL("a function ran on a broken array"); }));
        return MXNDArrayWaitToRead(array);
      },
      [](Array &) { return MXNDArrayWaitAll(); },
      [&](Array &) { return MXNDArrayWaitAllFor(10'000, &done); },
  };
  for (const auto &wait : waits) {
    Array array = Array::full(gpu(0), 1);
    CU(cusimFault(CU_STREAM_LEGACY));
    array.add(1);
    FAILS(wait(array), "CUDA_ERROR_ILLEGAL_ADDRESS");
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Device);
    cusimClearFaults();
  }
}

TEST(a_broken_context_still_gives_back_tensors_and_can_be_detached) {
  SIMULATOR_ONLY();
  Context context(0);
  In inside(context.handle);
  Memory memory;
  Produced produced(memory.data);
  MX(MXCUDAContextAttach(nullptr));
  Array(kPinned).data();
  CU(cusimFault(CU_STREAM_LEGACY));
  Array(produced).add(1);
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
  MX(MXCUDAContextDetach(0));
  cusimClearFaults();
}

// Frees everything with no driver call and no deleter, and then finds CUDA refused.
static void leaks_quietly(Array &ours, Array &imported, Produced &produced, const char *words) {
  FAILS(MXNDArrayWaitToRead(ours), words);
  int64_t calls = simulated() ? cusimCount("calls") : 0;
  check_no_gpu(words);
  FAILS(MXPushStreamDep64(ours, 2), words);
  FAILS(invoke("_plus_scalar", ours, ours, "1"), words);
  OK(MXNDArrayFree(ours));
  OK(MXNDArrayFree(imported));
  OK(MXNotifyShutdown());
  CHECK_EQ(produced.deleted, 0);
  CHECK(!simulated() || cusimCount("calls") == calls);
}

TEST(a_forked_child_leaks_its_arrays_and_says_why_cuda_is_refused) {
  In device(0);
  Memory memory;
  Produced produced(memory.data);
  Array ours = Array::full(gpu(0), 1), imported(produced);
  ours.add(1);
  in_child([&] { leaks_quietly(ours, imported, produced, "before this process was forked"); });
  CHECK_EQ(ours.value(), 2);
}

// It must be the last: the process cannot use CUDA afterwards.
TEST(arrays_are_leaked_once_the_driver_has_shut_down) {
  SIMULATOR_ONLY();
  In device(0);
  Memory memory;
  Produced produced(memory.data);
  Array ours = Array::full(gpu(0), 1), imported(produced);
  ours.add(1);
  Setting exiting("shut_down", 1);
  leaks_quietly(ours, imported, produced, "the CUDA driver has shut down");
  ours.handle = imported.handle = nullptr;
}
