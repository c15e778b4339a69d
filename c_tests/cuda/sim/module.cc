// Modules and launches. A kernel runs as the host build of the source that its PTX came from.
#include <cstdio>

#include "allocation.h"
#include "call.h"
#include "context.h"
#include "host_kernel.h"
#include "queue.h"

Index3 gridDim, blockDim, blockIdx, threadIdx;

bool cusim::register_kernel(const char *name, size_t param_bytes, AnyKernel kernel,
                            void (*invoke)(AnyKernel, const void *), Accesses (*accesses)(const void *)) {
  driver().kernels[name] = {param_bytes, [=](const void *params) { invoke(kernel, params); }, accesses};
  return true;
}

using namespace cusim;

namespace {

// CUDA 12.0 reads PTX 8.0. Both numbers have since risen in step, or PTX's more slowly.
int first_driver_for(int ptx_major, int ptx_minor) { return (ptx_major + 4) * 1000 + ptx_minor * 10; }

CUmodule load(const void *image) {
  Context &context = current_context();
  require_healthy(context);
  std::string ptx = static_cast<const char *>(image);
  size_t directive = ptx.find(".version ");
  int major = 0, minor = 0;
  require(directive != ptx.npos && std::sscanf(&ptx[directive], ".version %d.%d", &major, &minor) == 2,
          CUDA_ERROR_INVALID_PTX);
  if (first_driver_for(major, minor) > setting("version")) {
    violate("the PTX is newer than the driver", CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  }
  CUmodule handle = new_handle<CUmodule>();
  driver().modules[handle] = {&context, std::move(ptx)};
  count("creations");
  return handle;
}

Module &find_module(CUmodule handle) {
  auto found = driver().modules.find(handle);
  if (found == driver().modules.end()) violate("the module is unloaded", CUDA_ERROR_INVALID_HANDLE);
  require_current(found->second.context, "the module");
  return found->second;
}

// What a launch touches, all of which must be within its reach. An absent operand is null.
Accesses checked_accesses(const HostKernel &kernel, const void *params) {
  Accesses accesses;
  for (const Access &access : kernel.accesses(params)) {
    if (access.address == 0) continue;
    require_reachable(current_context(), access);
    accesses.push_back(access);
  }
  return accesses;
}

// Backwards, since a kernel may assume no order among its threads.
void run_grid(const HostKernel &kernel, unsigned blocks, unsigned threads, const void *params) {
  gridDim = {blocks, 1, 1};
  blockDim = {threads, 1, 1};
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel.run(params);
  }
}

}  // namespace

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return call(__func__, [&] { *module = load(image); });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **) {
  return call(__func__, [&] { *module = load(image); });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, Kind::release, [&] {
    find_module(module);
    count("host_waits");
    driver().modules.erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return call(__func__, [&] {
    const std::string &ptx = find_module(module).ptx;
    std::string entry = name;
    require(ptx.find(".entry " + entry + "(") != ptx.npos, CUDA_ERROR_NOT_FOUND);
    auto found = driver().kernels.find(entry);
    if (found == driver().kernels.end()) violate(entry + " has no host build: rebuild the simulator");
    std::string param = entry + "_param_0[" + std::to_string(found->second.param_bytes) + "]";
    if (ptx.find(param) == ptx.npos) violate(entry + " has other parameters in the PTX than in its source");
    *function = new_handle<CUfunction>();
    driver().functions[*function] = {module, entry, &found->second};
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **params,
                        void **extra) {
  return call(__func__, [&] {
    auto found = driver().functions.find(handle);
    if (found == driver().functions.end()) violate("not a function", CUDA_ERROR_INVALID_HANDLE);
    const Function &function = found->second;
    find_module(function.module);
    require(grid_x > 0 && grid_x >> 31 == 0 && block_x > 0 && block_x <= 1024 && params);
    require(function.kernel->param_bytes <= 4096);
    if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes != 0 || extra) {
      violate("only one-dimensional launches with no shared memory are simulated");
    }
    std::vector<uint64_t> copied((function.kernel->param_bytes + 7) / 8);
    memcpy(copied.data(), params[0], function.kernel->param_bytes);
    enqueue(work_stream(stream), function.name.c_str(), checked_accesses(*function.kernel, copied.data()),
            [=, kernel = function.kernel] { run_grid(*kernel, grid_x, block_x, copied.data()); });
  });
}
