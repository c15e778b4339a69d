// Device, pinned and managed memory.
#pragma once

#include "state.h"

namespace cusim {

// The allocation that holds `address`, or null for pageable memory.
Allocation *find_allocation(CUdeviceptr address);

// Checks that an access which starts in an allocation ends in it too.
void require_in_bounds(const Access &access);

// Checks that a kernel of `context` can address the memory.
void require_reachable(const Context &context, const Access &access);

// Lets the host, which plays the GPU, touch the device memory of one operation while that runs.
// An allocation that the operation only reads cannot be written.
class OpenMemory {
 public:
  explicit OpenMemory(const std::vector<Access> &accesses);
  OpenMemory(const OpenMemory &) = delete;
  ~OpenMemory();

 private:
  std::map<Allocation *, int> opened_;
};

}  // namespace cusim
