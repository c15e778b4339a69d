/* Exchange and handle calls. The argument is the side of a square tensor. */
#include <mxbridge/dlpack.h>
#include <pthread.h>

#include "loop.h"

/* The same three steps in either ABI. Exactly one of the two imports is set. */
typedef struct {
  int (*import_mxnet)(void *tensor, bool transient, void **out);
  int (*import_tvm)(void *tensor, int32_t alignment, int32_t contiguous, void **out);
  int (*export)(void *handle, void **out);
  int (*free)(void *handle);
} Exchange;

static Exchange exchange_of(void *library) {
  Exchange api = {dlsym(library, "MXNDArrayFromDLPack"), dlsym(library, "TVMFFITensorFromDLPack"), NULL, NULL};
  api.export = dlsym(library, api.import_tvm ? "TVMFFITensorToDLPack" : "MXNDArrayToDLPack");
  api.free = dlsym(library, api.import_tvm ? "TVMFFIObjectDecRef" : "MXNDArrayFree");
  return api;
}

typedef struct {
  DLManagedTensor managed;
  int64_t shape[2], strides[2];
  long released;
} Tensor;

static void count_release(DLManagedTensor *managed) { ++*(long *)managed->manager_ctx; }

static void describe(Tensor *tensor, long side) {
  *tensor = (Tensor){.shape = {side, side}, .strides = {side, 1}};
  void *data = aligned_alloc(64, side * side * sizeof(float));
  DLTensor plain = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, tensor->shape, tensor->strides, 0};
  tensor->managed = (DLManagedTensor){plain, &tensor->released, count_release};
}

static inline void *import(const Exchange *api, Tensor *tensor) {
  void *handle;
  MUST(!(api->import_tvm ? api->import_tvm(tensor, 0, 0, &handle) : api->import_mxnet(tensor, false, &handle)));
  return handle;
}

static inline DLManagedTensor *export(const Exchange *api, void *handle) {
  void *exported;
  MUST(!api->export(handle, &exported));
  return exported;
}

LOOP(round_trip) {
  Exchange api = exchange_of(library);
  Tensor tensor;
  describe(&tensor, argument);
  double start = now();
  for (long i = 0; i < count; i++) {
    void *handle = import(&api, &tensor);
    DLManagedTensor *exported = export(&api, handle);
    MUST(!api.free(handle) && exported->dl_tensor.data == tensor.managed.dl_tensor.data);
    exported->deleter(exported);
  }
  double spent = now() - start;
  MUST(tensor.released == count);
  free(tensor.managed.dl_tensor.data);
  return spent;
}

LOOP(round_trip_in_a_crowd) {
  enum { CROWD = 1000000 };
  NDArrayHandle *crowd = malloc(CROWD * sizeof *crowd);
  for (long i = 0; i < CROWD; i++) crowd[i] = new_array(library, 1);
  double spent = round_trip(library, count, argument);
  for (long i = 0; i < CROWD; i++) free_array(library, crowd[i]);
  free(crowd);
  return spent;
}

typedef struct {
  void *library;
  long count, side;
} Trips;

static void *make_trips(void *trips) {
  round_trip(((Trips *)trips)->library, ((Trips *)trips)->count, ((Trips *)trips)->side);
  return NULL;
}

/* Each of two threads makes `count` trips. */
LOOP(two_threads) {
  Trips trips = {library, count, argument};
  pthread_t other;
  double start = now();
  MUST(!pthread_create(&other, NULL, make_trips, &trips));
  make_trips(&trips);
  pthread_join(other, NULL);
  return now() - start;
}

LOOP(export_only) {
  Exchange api = exchange_of(library);
  Tensor tensor;
  describe(&tensor, argument);
  void *handle = import(&api, &tensor);
  double start = now();
  for (long i = 0; i < count; i++) {
    DLManagedTensor *exported = export(&api, handle);
    exported->deleter(exported);
  }
  double spent = now() - start;
  MUST(!api.free(handle) && tensor.released == 1);
  free(tensor.managed.dl_tensor.data);
  return spent;
}

LOOP(create) {
  USE(MXNDArrayCreate64);
  USE(MXNDArrayFree);
  int64_t shape[] = {argument, argument};
  double start = now();
  for (long i = 0; i < count; i++) {
    NDArrayHandle array;
    MUST(!MXNDArrayCreate64(shape, 2, MXDeviceType_Cpu, 0, 0, MXDType_Float32, &array) && !MXNDArrayFree(array));
  }
  drain(library);
  return now() - start;
}

LOOP(slice) {
  USE(MXNDArraySlice);
  USE(MXNDArrayFree);
  NDArrayHandle array = new_array(library, argument), view;
  double start = now();
  for (long i = 0; i < count; i++) MUST(!MXNDArraySlice(array, 2, 10, &view) && !MXNDArrayFree(view));
  double spent = now() - start;
  free_array(library, array);
  return spent;
}

LOOP(get_shape) {
  USE(MXNDArrayGetShape);
  NDArrayHandle array = new_array(library, argument);
  int ndim;
  const int *shape;
  double start = now();
  for (long i = 0; i < count; i++) MUST(!MXNDArrayGetShape(array, &ndim, &shape) && shape[1] == argument);
  double spent = now() - start;
  free_array(library, array);
  return spent;
}
