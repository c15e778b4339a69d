#include "context.h"

#include "call.h"
#include "capture.h"
#include "queue.h"

namespace cusim {
namespace {

Context &new_context(CUdevice device, bool primary) {
  auto created = std::make_unique<Context>();
  Context &context = *created;
  context.device = device;
  context.primary = primary;
  context.legacy = std::make_shared<Stream>(Stream{++driver().last_id, &context, true, nullptr});
  driver().contexts[handle_of(&context)] = std::move(created);
  return context;
}

Context &primary_context(CUdevice device) {
  for (auto &[handle, context] : driver().contexts) {
    if (context->primary && context->device == device) return *context;
  }
  return new_context(checked_device(device), true);
}

// The real driver would free these silently, under whoever still holds them.
void report_leaks(const Context *context) {
  auto leaked = [](bool belongs, const char *what) {
    if (belongs) report(std::string("the context is destroyed with ") + what + " leaked in it");
  };
  for (auto &[key, memory] : driver().allocations) leaked(memory.context == context, "memory");
  for (auto &[key, stream] : driver().streams) leaked(stream->context == context, "a stream");
  for (auto &[key, event] : driver().events) leaked(event.context == context, "an event");
  for (auto &[key, module] : driver().modules) leaked(module.context == context, "a module");
}

void destroy(Context &context) {
  finish(context);
  report_leaks(&context);
  context.references = 0;
  context.fault = CUDA_SUCCESS;
  context.peers.clear();
  for (auto &[handle, other] : driver().contexts) other->peers.erase(&context);
}

}  // namespace

CUdevice checked_device(int ordinal) {
  require(ordinal >= 0 && ordinal < setting("devices"), CUDA_ERROR_INVALID_DEVICE);
  return ordinal;
}

CUcontext handle_of(Context *context) { return reinterpret_cast<CUcontext>(context); }

Context &live_context(CUcontext handle) {
  auto found = driver().contexts.find(handle);
  if (found == driver().contexts.end()) violate("not a context", CUDA_ERROR_INVALID_CONTEXT);
  if (found->second->references == 0) violate("the context is destroyed", CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *found->second;
}

Context &current_context() {
  if (thread().stack.empty()) violate("no context is current", CUDA_ERROR_INVALID_CONTEXT);
  return live_context(handle_of(thread().stack.back()));
}

void require_current(const Context *owner, const char *what) {
  if (owner != &current_context()) {
    violate(std::string(what) + " belongs to a context that is not current", CUDA_ERROR_INVALID_CONTEXT);
  }
}

void require_healthy(const Context &context) { require(context.fault == CUDA_SUCCESS, context.fault); }

}  // namespace cusim

using namespace cusim;

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
  return call(__func__, [&] {
    Context &context = primary_context(device);
    if (context.references++ == 0) count("creations");
    *handle = handle_of(&context);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, Kind::release, [&] {
    Context &context = live_context(handle_of(&primary_context(device)));
    if (--context.references == 0) destroy(context);
  });
}

CUresult cuCtxCreate(CUcontext *handle, unsigned, CUdevice device) {
  return call(__func__, [&] {
    Context &context = new_context(checked_device(device), false);
    context.references = 1;
    count("creations");
    thread().stack.push_back(&context);
    *handle = handle_of(&context);
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return call(__func__, Kind::release, [&] {
    Context &context = live_context(handle);
    if (context.primary) violate("a primary context cannot be destroyed", CUDA_ERROR_INVALID_CONTEXT);
    destroy(context);
    if (!thread().stack.empty() && thread().stack.back() == &context) thread().stack.pop_back();
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call(__func__, [&] { thread().stack.push_back(&live_context(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext *handle) {
  return call(__func__, Kind::release, [&] {
    if (thread().stack.empty()) violate("no context is current", CUDA_ERROR_INVALID_CONTEXT);
    if (handle) *handle = handle_of(thread().stack.back());
    thread().stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call(__func__, Kind::release, [&] {
    Context *context = handle ? &live_context(handle) : nullptr;
    if (!thread().stack.empty()) thread().stack.pop_back();
    if (context) thread().stack.push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
  return call(__func__, [&] { *handle = thread().stack.empty() ? nullptr : handle_of(thread().stack.back()); });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return call(__func__, [&] {
    require(!thread().stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    *device = current_context().device;
  });
}

CUresult cuCtxSynchronize() {
  return call(__func__, [&] {
    Context &context = current_context();
    require_no_capture(context);
    count("host_waits");
    finish(context);
    require_healthy(context);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return call(__func__, [&] {
    Context &context = current_context(), &peer = live_context(handle);
    require(flags == 0);
    require(&context != &peer, CUDA_ERROR_INVALID_CONTEXT);
    require(context.device != peer.device && setting("peer_access"), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(context.peers.insert(&peer).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext handle) {
  return call(__func__, Kind::release, [&] {
    require(current_context().peers.erase(&live_context(handle)) == 1, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}
