// Starting the driver. Each case runs in a child, since a process starts it only once.
#include "no_gpu.h"
#include "ours.h"

TEST(a_driver_with_no_device_is_told_apart) {
  in_child([] {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    check_no_gpu("no CUDA device");
  });
}

TEST(a_driver_that_is_too_old_is_told_apart) {
  SIMULATOR_ONLY();
  in_child([] {
    cusimSet("version", 11080);
    check_no_gpu("the CUDA driver is too old: it supports CUDA 11.8");
  });
}

TEST(the_toolkits_stub_is_told_apart) {
  SIMULATOR_ONLY();
  // Older stubs return -1.
  for (int code : {34, -1}) {
    in_child([&] {
      void *context = nullptr;
      cusimFailCall("cuDriverGetVersion", 1, code);
      FAILS(MXCUDAContextGet(0, &context), "no CUDA driver");
    });
  }
}

TEST(a_newer_driver_is_accepted) {
  SIMULATOR_ONLY();
  in_child([] {
    cusimSet("version", 13020);
    Array array = Array::full(gpu(0), 1);
    array.add(1);
    CHECK_EQ(array.value(), 2);
  });
}

TEST(a_start_that_failed_at_any_call_is_tried_again) {
  SIMULATOR_ONLY();
  for (int nth = 1; nth <= 7; nth++) {
    in_child([&] {
      void *context = nullptr;
      cusimFailCall(nullptr, nth, CUDA_ERROR_UNKNOWN);
      FAILS(MXCUDAContextGet(0, &context), "failed with CUDA_ERROR_UNKNOWN");
      OK(MXCUDAContextGet(0, &context));
      CHECK(current() == nullptr && context == primary(0));
    });
  }
}

TEST(loading_ahead_loads_every_kernel_once) {
  in_child([] {
    MX(MXCUDALoadKernels(0));
    int64_t loaded = simulated() ? cusimCount("cuModuleGetFunction") : 0;
    MX(MXCUDALoadKernels(0));
    Array array = Array::full(gpu(0), 1);
    array.add(1);
    CHECK_EQ(array.value(), 2);
    // The simulator has the peer's two kernels too.
    CHECK(!simulated() || (cusimCount("cuModuleGetFunction") == loaded && loaded == cusimCount("kernels") - 2));
  });
}

TEST(a_fork_after_another_library_used_cuda_is_told_apart) {
  device_count();
  in_child([] { check_no_gpu("CUDA was used before this process was forked"); });
}

TEST(a_bad_device_id_is_told_apart) {
  check_device_refused(device_count(), "bad device id");
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Value);
}
