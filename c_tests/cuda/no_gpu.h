// What every GPU call does when there is no such GPU.
#pragma once

#include <mxbridge/dlpack.h>
#include <sys/wait.h>

#include <functional>

#include "check.h"

// Each call that names `device` fails with `words`.
inline void check_device_refused(int device, const char *words) {
  int narrow[2];
  int64_t size = 1, stream = 0;
  uint64_t wide[2];
  void *out = nullptr;
  float data = 0;
  for (int dev_type : {MXDeviceType_Gpu, MXDeviceType_CpuPinned}) {
    FAILS(MXNDArrayCreate64(&size, 1, dev_type, device, 0, MXDType_Float32, &out), words);
    FAILS(MXStorageEmptyCache(dev_type, device), words);
  }
  for (DLDeviceType type : {kDLCUDA, kDLCUDAHost, kDLCUDAManaged}) {
    DLManagedTensor tensor = {{&data, {type, device}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0}, nullptr, nullptr};
    tensor.deleter = [](DLManagedTensor *) { FAIL("a refused tensor was deleted"); };
    FAILS(MXNDArrayFromDLPack(&tensor, false, &out), words);
  }
  FAILS(MXGetGPUMemoryInformation(device, &narrow[0], &narrow[1]), words);
  FAILS(MXGetGPUMemoryInformation64(device, &wide[0], &wide[1]), words);
  FAILS(MXGetCurrentStream(device, narrow), words);
  FAILS(MXGetCurrentStream64(device, &stream), words);
  FAILS(MXSetCurrentStream64(device, 1), words);
  FAILS(MXStreamWaitStream(device, 1, 2), words);
  FAILS(MXStreamIsCapturing(device, 1, narrow), words);
  FAILS(MXStreamGetDevice(1, device, narrow), words);
  FAILS(MXCUDALoadKernels(device), words);
  FAILS(MXCUDAContextPush(device), words);
  FAILS(MXCUDAContextGet(device, &out), words);
  FAILS(MXCUDAContextDetach(device), words);
  MXContext context = {MXDeviceType_Gpu, device};
  auto never = [](void *, void *) { FAIL("a refused function ran"); };
  FAILS(MXEnginePushSyncND(never, nullptr, nullptr, &context, nullptr, 0, nullptr, 0, nullptr, 0, ""), words);
}

// The count is 0, and every other GPU call fails with `words`.
inline void check_no_gpu(const char *words) {
  int count = -1, found[2];
  OK(MXGetGPUCount(&count));
  CHECK_EQ(count, 0);
  check_device_refused(0, words);
  FAILS(MXCUDAContextAttach(nullptr), words);
  FAILS(MXCUDAContextGetDevice(nullptr, found), words);
  FAILS(MXCUDAPointerGetDevice(&count, &found[0], &found[1]), words);
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Device);
  OK(MXNDArrayWaitAll());
}

inline void in_child(const std::function<void()> &body) {
  pid_t child = fork();
  if (child == 0) {
    body();
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
