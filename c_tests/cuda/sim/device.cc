// Initialization, devices and error names.
#include <cstdlib>

#include "call.h"
#include "context.h"

using namespace cusim;

CUresult cuInit(unsigned flags) {
  return call(__func__, Kind::before_init, [&] {
    require(flags == 0);
    require(!driver().forked, CUDA_ERROR_NOT_INITIALIZED);
    const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
    require(setting("devices") > 0 && !(visible && !*visible), CUDA_ERROR_NO_DEVICE);
    driver().initialized = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  return call(__func__, Kind::before_init, [&] { *version = static_cast<int>(setting("version")); });
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAMED(code) \
  {                 \
    code, #code     \
  }
  static const std::pair<CUresult, const char *> names[] = {
      NAMED(CUDA_SUCCESS),
      NAMED(CUDA_ERROR_INVALID_VALUE),
      NAMED(CUDA_ERROR_OUT_OF_MEMORY),
      NAMED(CUDA_ERROR_NOT_INITIALIZED),
      NAMED(CUDA_ERROR_DEINITIALIZED),
      NAMED(CUDA_ERROR_NO_DEVICE),
      NAMED(CUDA_ERROR_INVALID_DEVICE),
      NAMED(CUDA_ERROR_INVALID_CONTEXT),
      NAMED(CUDA_ERROR_INVALID_PTX),
      NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
      NAMED(CUDA_ERROR_INVALID_HANDLE),
      NAMED(CUDA_ERROR_NOT_FOUND),
      NAMED(CUDA_ERROR_NOT_READY),
      NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
      NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
      NAMED(CUDA_ERROR_UNKNOWN),
  };
  *name = nullptr;
  for (const auto &[code, text] : names) {
    if (code == error) *name = text;
  }
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
  return call(__func__, [&] { *count = static_cast<int>(setting("devices")); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return call(__func__, [&] { *device = checked_device(ordinal); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&] {
    checked_device(device);
    switch (attribute) {
      // So few that a grid sized by them makes its threads loop.
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        *value = 1;
        break;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = 6;
        break;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = 0;
        break;
      default:
        violate("this attribute is not simulated");
    }
  });
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  return call(__func__, [&] { *can = checked_device(device) != checked_device(peer) && setting("peer_access"); });
}
