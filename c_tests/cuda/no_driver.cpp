// The library with no CUDA driver to load. Unlike the rest of the suite, this is not linked to one.
#include <dlfcn.h>

#include "no_gpu.h"

TEST(a_missing_driver_is_told_apart) {
  if (dlopen("libcuda.so.1", RTLD_NOW)) return (void)puts("  skipped: this machine has a CUDA driver");
  check_no_gpu("no CUDA driver: libcuda.so.1");
  FAILS(MXCUDALoadKernels(0), "install NVIDIA's driver");
}

TEST(a_stream_call_says_that_an_array_is_on_the_cpu) {
  NDArrayHandle array = nullptr;
  OK(MXNDArrayCreate64(nullptr, 0, MXDeviceType_Cpu, 0, 0, MXDType_Float32, &array));
  for (int stream : {-1, 1, 0x1234'5670}) {
    FAILS(MXPushStreamDep(array, stream), "the array is on the CPU");
    FAILS(MXPushStreamDep64(array, stream), "the array is on the CPU");
  }
  OK(MXNDArrayFree(array));
}

TEST(the_library_exports_none_of_the_drivers_names) { CHECK(dlsym(RTLD_DEFAULT, "cuInit") == nullptr); }
