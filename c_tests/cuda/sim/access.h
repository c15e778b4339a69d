// A range of memory that a piece of stream work reads or writes.
#pragma once

#include <cstddef>

namespace cusim {

struct Access {
  unsigned long long address;
  size_t bytes;
  bool writes;
};

inline Access reads(const void *start, size_t bytes) {
  return {reinterpret_cast<unsigned long long>(start), bytes, false};
}

inline Access writes(const void *start, size_t bytes) {
  return {reinterpret_cast<unsigned long long>(start), bytes, true};
}

}  // namespace cusim
