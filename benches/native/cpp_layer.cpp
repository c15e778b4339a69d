// Each case twice: through the C++ layer, and as the C calls that a careful programmer would write.
#include <chrono>
#include <cstdlib>
#include <mxbridge/mxbridge.hpp>

namespace mx = mxbridge;

namespace {

template <typename Body>
double seconds(long count, Body body) {
  auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < count; i++) body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void must(int status) {
  if (status != 0) std::abort();
}

mx::Array vector() { return mx::Array::from_values<float>({4}, {0, 0, 0, 0}); }

}  // namespace

#define LOOP(name) extern "C" double name(void *, long count, long)

LOOP(create_cpp) {
  return seconds(count, [] { mx::Array::empty({2, 3}); });
}

LOOP(create_c) {
  return seconds(count, [] {
    const int64_t shape[] = {2, 3};
    NDArrayHandle array;
    must(MXNDArrayCreate64(shape, 2, MXDeviceType_Cpu, 0, 0, MXDType_Float32, &array));
    MXNDArrayFree(array);
  });
}

LOOP(exchange_cpp) {
  return seconds(count, [array = vector()] { mx::Array::from_dlpack(array.to_dlpack()); });
}

LOOP(exchange_c) {
  return seconds(count, [array = vector()] {
    void *tensor, *imported;
    must(MXNDArrayToDLPackVersioned(array.get(), &tensor));
    must(MXNDArrayFromDLPackVersioned(tensor, false, &imported));
    MXNDArrayFree(imported);
  });
}

LOOP(invoke_cpp) {
  mx::Operator plus("_plus_scalar");
  return seconds(count, [&, array = vector()] { plus.into(array, array, {{"scalar", "1"}}); });
}

LOOP(invoke_c) {
  mx::Operator plus("_plus_scalar");
  return seconds(count, [&, array = vector()] {
    NDArrayHandle handle = array.get(), *outputs = &handle;
    const char *key = "scalar", *value = "1";
    int one = 1;
    must(MXImperativeInvoke(plus.get(), 1, &handle, &one, &outputs, 1, &key, &value, nullptr));
  });
}

LOOP(push_cpp) {
  long calls = 0;
  return seconds(count, [&, array = vector()] {
    mx::push(mx::cpu(), {}, array, [&calls] { calls++; });
    array.wait_to_read();
  });
}

LOOP(push_c) {
  long calls = 0;
  return seconds(count, [&, array = vector()] {
    auto add_one = [](void *, void *param) { ++*static_cast<long *>(param); };
    NDArrayHandle handle = array.get();
    MXContext cpu = {MXDeviceType_Cpu, 0};
    must(MXEnginePushSyncND(add_one, &calls, nullptr, &cpu, nullptr, 0, &handle, 1));
    must(MXNDArrayWaitToRead(handle));
  });
}

LOOP(store_cpp) {
  mx::KVStore store;
  store.init(0, vector());
  return seconds(count, [&, array = vector()] {
    store.push(0, array);
    store.pull(0, array);
  });
}

LOOP(store_c) {
  mx::KVStore store;
  store.init(0, vector());
  return seconds(count, [&, array = vector()] {
    NDArrayHandle handle = array.get();
    int key = 0;
    must(MXKVStorePush(store.get(), 1, &key, &handle, 0));
    must(MXKVStorePullWithSparse(store.get(), 1, &key, &handle, 0, false));
  });
}
