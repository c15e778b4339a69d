// Arrays of small whole numbers, whose sums and products float32 holds exactly.
#ifndef MXBRIDGE_FUZZ_OBJECTS_VALUES_H_
#define MXBRIDGE_FUZZ_OBJECTS_VALUES_H_

#include "fuzz/episodes.h"
#include "scratch.h"

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Handles = std::vector<void *>;

inline Floats random_floats(int64_t count, int largest = 4) {
  Floats values(count);
  for (float &value : values) value = between(-largest, largest);
  return values;
}

inline NDArrayHandle new_array(const Dims &shape, const void *data, int dtype = MXDType_Float32) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64(shape.data(), shape.size(), MXDeviceType_Cpu, 0, 0, dtype, &array));
  OK(MXNDArraySyncCopyFromCPU(array, data, size_of(shape)));
  return array;
}

inline Dims shape_of(NDArrayHandle array) {
  int ndim;
  const int64_t *shape;
  OK(MXNDArrayGetShape64(array, &ndim, &shape));
  return Dims(shape, shape + ndim);
}

inline Floats values_of(NDArrayHandle array) {
  Floats values(size_of(shape_of(array)));
  OK(MXNDArraySyncCopyToCPU(array, values.data(), values.size()));
  return values;
}

// An array that is freed at the end of its scope.
struct Temporary {
  NDArrayHandle handle = nullptr;

  Temporary() = default;
  Temporary(const Dims &shape, const void *data, int dtype = MXDType_Float32) : handle(new_array(shape, data, dtype)) {}
  Temporary(const Temporary &) = delete;
  ~Temporary() { OK(MXNDArrayFree(handle)); }
};

// Keys and values in the two lists that the C functions take. The lists are valid until the next `add`.
struct Settings {
  Strings texts;
  std::vector<const char *> keys, values;

  Settings &add(const std::string &key, const std::string &value) {
    texts.insert(texts.end(), {key, value});
    keys.clear(), values.clear();
    for (size_t i = 0; i < texts.size(); i++) (i % 2 ? values : keys).push_back(texts[i].c_str());
    return *this;
  }
};

inline std::string bytes_of_file(const char *path) {
  std::string bytes(1 << 14, '\0');
  bytes.resize(read_file(path, bytes.data(), bytes.size()));
  return bytes;
}

inline void check_live_handles(uint64_t expected) {
  uint64_t live;
  OK(MXGetLiveHandleCount(&live));
  CHECK_EQ(live, expected);
}

// Ends an episode: runs the freeing actions in a random order until `count` is 0, and checks that nothing is left.
template <typename State>
void free_all(State &state, std::vector<void (*)(State &)> frees) {
  check_live_handles(state.count());
  while (state.count() > 0) pick(frees)(state);
  OK(MXNDArrayWaitAll());
  CHECK(check_nothing_is_live());
}

#endif
