#include "allocation.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "call.h"
#include "capture.h"
#include "context.h"
#include "queue.h"

namespace cusim {
namespace {

constexpr size_t kAlignment = 256;
constexpr int kPoison = 0xCD;
const size_t kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// The last page of a mapping is never accessible, and the data ends as near to it as alignment allows.
void protect(const Allocation &memory, int protection) {
  mprotect(memory.mapping, memory.mapping_bytes - kPage, protection);
}

size_t available(Space space, CUdevice device) {
  size_t total = static_cast<size_t>(setting("memory")), used = 0;
  for (auto &[address, memory] : driver().allocations) {
    if (memory.space == space && (space == Space::pinned || memory.device == device)) used += memory.bytes;
  }
  return total > used ? total - used : 0;
}

CUdeviceptr allocate(Space space, Context *owner, size_t bytes) {
  Context &context = current_context();
  require_healthy(context);
  unsafe_during_capture();
  require(bytes > 0);
  require(bytes <= available(space, context.device), CUDA_ERROR_OUT_OF_MEMORY);
  size_t usable = round_up(bytes, kPage);
  void *mapping = mmap(nullptr, usable + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  Allocation memory{space, owner, context.device, bytes, static_cast<char *>(mapping), usable + kPage, {}};
  protect(memory, PROT_READ | PROT_WRITE);
  std::memset(mapping, kPoison, usable);
  if (space == Space::device) protect(memory, PROT_NONE);
  auto address = reinterpret_cast<CUdeviceptr>(memory.mapping + usable - round_up(bytes, kAlignment));
  driver().allocations.emplace(address, std::move(memory));
  count("creations");
  return address;
}

// Freeing "may" synchronize, so it counts as a wait and yet nothing may rely on it.
void release(CUdeviceptr address, bool pinned) {
  auto found = driver().allocations.find(address);
  if (found == driver().allocations.end() || (found->second.space == Space::pinned) != pinned) {
    violate("not the start of a live allocation of this kind");
  }
  Allocation &memory = found->second;
  require_current(memory.context ? memory.context : &current_context(), "the memory");
  unsafe_during_capture();
  count("host_waits");
  for (auto &[operation, access] : memory.queued) {
    if (operation->done || operation->context->fault != CUDA_SUCCESS) continue;
    report("memory is freed under " + operation->name + ", which is still queued");
    operation->body = nullptr;
  }
  munmap(memory.mapping, memory.mapping_bytes);
  driver().allocations.erase(found);
}

unsigned memory_type(const Allocation &memory) {
  return memory.space == Space::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

auto allocation_at(CUdeviceptr address) {
  auto &allocations = driver().allocations;
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return allocations.end();
  --found;
  return address - found->first < found->second.bytes ? found : allocations.end();
}

}  // namespace

Allocation *find_allocation(CUdeviceptr address) {
  auto found = allocation_at(address);
  return found == driver().allocations.end() ? nullptr : &found->second;
}

void require_in_bounds(const Access &access) {
  auto found = allocation_at(access.address);
  if (found == driver().allocations.end()) return;
  if (access.bytes > found->first + found->second.bytes - access.address) {
    violate("the access runs past the end of its allocation");
  }
}

void require_reachable(const Context &context, const Access &access) {
  const Allocation *memory = find_allocation(access.address);
  if (!memory) violate("the GPU is given pageable or freed memory");
  require_in_bounds(access);
  if (memory->space != Space::device) return;
  bool reachable = memory->context ? memory->context == &context || context.peers.count(memory->context)
                                   : memory->device == context.device;
  if (!reachable) violate("the memory belongs to another context, with no peer access");
}

OpenMemory::OpenMemory(const std::vector<Access> &accesses) {
  for (const Access &access : accesses) {
    Allocation *memory = find_allocation(access.address);
    if (memory && memory->space == Space::device) opened_[memory] |= access.writes ? PROT_READ | PROT_WRITE : PROT_READ;
  }
  for (auto [memory, protection] : opened_) protect(*memory, protection);
}

OpenMemory::~OpenMemory() {
  for (auto [memory, protection] : opened_) protect(*memory, PROT_NONE);
}

}  // namespace cusim

using namespace cusim;

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
  return call(__func__, [&] {
    require_healthy(current_context());
    *free_bytes = available(Space::device, current_context().device);
    *total = static_cast<size_t>(setting("memory"));
  });
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) {
  return call(__func__, [&] { *pointer = allocate(Space::device, &current_context(), bytes); });
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_MEM_ATTACH_GLOBAL);
    *pointer = allocate(Space::managed, &current_context(), bytes);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream handle) {
  return call(__func__, [&] {
    Stream &stream = work_stream(handle);
    *pointer = allocate(Space::device, nullptr, bytes);
    enqueue(stream, "an allocation", {{*pointer, bytes, true}});
  });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return call(__func__, Kind::release, [&] { release(pointer, false); });
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned) {
  return call(__func__,
              [&] { *pointer = reinterpret_cast<void *>(allocate(Space::pinned, &current_context(), bytes)); });
}

CUresult cuMemFreeHost(void *pointer) {
  return call(__func__, Kind::release, [&] { release(reinterpret_cast<CUdeviceptr>(pointer), true); });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr pointer) {
  return call(__func__, [&] {
    // A pointer that CUDA does not know is no error: its attributes are null.
    const Allocation *memory = find_allocation(pointer);
    for (unsigned i = 0; i < count; ++i) {
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT:
          *static_cast<CUcontext *>(values[i]) = memory ? handle_of(memory->context) : nullptr;
          break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          *static_cast<unsigned *>(values[i]) = memory ? memory_type(*memory) : 0;
          break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
          *static_cast<unsigned *>(values[i]) = memory && memory->space == Space::managed;
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          *static_cast<int *>(values[i]) = memory ? memory->device : 0;
          break;
        default:
          violate("this attribute is not simulated");
      }
    }
  });
}
