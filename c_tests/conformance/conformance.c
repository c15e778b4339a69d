/* Prints what the C API does. tests/test_conformance.py demands the same output from MXNet 2.0 and from us.
 *
 * It uses MXNet's names only, and nothing that we change on purpose. */
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define OK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s: %s\n", #call, MXGetLastError()), exit(1)))

static NDArrayHandle counting(int ndim, const uint32_t *shape) {
  NDArrayHandle array;
  float values[256];
  size_t size = 1;
  for (int axis = 0; axis < ndim; axis++) size *= shape[axis];
  for (size_t i = 0; i < size; i++) values[i] = (float)i;
  OK(MXNDArrayCreate(shape, ndim, 1, 0, 0, 0, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, size));
  return array;
}

static void describe(const char *label, NDArrayHandle array) {
  int ndim, dtype, device, id, storage;
  const int *shape;
  size_t size = 1;
  OK(MXNDArrayGetDType(array, &dtype));
  OK(MXNDArrayGetContext(array, &device, &id));
  OK(MXNDArrayGetStorageType(array, &storage));
  OK(MXNDArrayGetShape(array, &ndim, &shape));
  printf("%s: dtype %d, device %d:%d, storage %d, rank %d, shape", label, dtype, device, id, storage, ndim);
  for (int axis = 0; axis < ndim; axis++) printf(" %d", shape[axis]), size *= shape[axis];
  if (dtype == 0 && size > 0) {
    float values[256];
    OK(MXNDArraySyncCopyToCPU(array, values, size));
    printf(", values");
    for (size_t i = 0; i < size; i++) printf(" %g", values[i]);
  }
  puts("");
}

/* Describes the array that `call` leaves in `out`, or says that it failed. */
#define SHOW(call)                  \
  do {                              \
    NDArrayHandle out;              \
    if ((call) == 0) {              \
      describe(#call, out);         \
      OK(MXNDArrayFree(out));       \
    } else {                        \
      printf("%s: fails\n", #call); \
    }                               \
  } while (0)

static void creation(void) {
  int version;
  OK(MXGetVersion(&version));
  printf("version %d\n", version);
  SHOW(MXNDArrayCreateNone(&out));
  for (int dtype = 1; dtype <= 12; dtype++) {
    SHOW(MXNDArrayCreateEx((uint32_t[]){2, 3}, 2, 1, 0, dtype % 2, dtype, &out));
  }
  SHOW(MXNDArrayCreate64((int64_t[]){5}, 1, 1, 7, 0, 4, &out));
}

static void views(void) {
  NDArrayHandle cube = counting(3, (uint32_t[]){2, 3, 4}), line = counting(1, (uint32_t[]){5});
  SHOW(MXNDArraySlice(cube, 1, 2, &out));
  SHOW(MXNDArraySlice64(line, 1, 4, &out));
  SHOW(MXNDArraySlice(line, 3, 2, &out));
  SHOW(MXNDArraySlice(line, 0, 6, &out));
  SHOW(MXNDArrayAt(cube, 1, &out));
  SHOW(MXNDArrayAt64(line, 3, &out));
  SHOW(MXNDArrayAt(line, 5, &out));
  SHOW(MXNDArrayDetach(line, &out));
  SHOW(MXShallowCopyNDArray(line, &out));
  SHOW(MXNDArrayReshape(cube, 2, (int[]){0, -1}, &out));
  SHOW(MXNDArrayReshape(cube, 3, (int[]){-1, 0, 2}, &out));
  SHOW(MXNDArrayReshape(cube, 2, (int[]){-1, -1}, &out));
  SHOW(MXNDArrayReshape(cube, 1, (int[]){25}, &out));
  OK(MXNDArrayFree(line));
  OK(MXNDArrayFree(cube));
}

/* For NumPy's shape mode only. In the legacy one, MXNet accepts a shape that drops elements and we do not. */
static void reshape_codes(void) {
  NDArrayHandle cube = counting(3, (uint32_t[]){2, 3, 4});
  /* Each row is a length, then that many codes. */
  dim_t requests[][7] = {
      {3, 4, 0, 2},
      {3, 2, 0, 0},
      {3, 6, 1, -1},
      {3, 3, -1, 8},
      {1, -1},
      {1, -2},
      {2, 2, -2},
      {3, -2, 1, 1},
      {2, -3, 4},
      {2, 0, -3},
      {2, -3, -2},
      {4, -4, 1, 2, -2},
      {2, -1, 0},
      {5, 2, -4, -1, 3, -2},
      {2, 0, -1},
      {3, -1, 0, 0},
      {5, 0, 0, -4, 2, -1},
      {4, -2, 2, 2, -4},
      {2, -1, -1},
      {2, 5, 5},
  };
  for (int i = 0; i < COUNT(requests); i++) {
    for (int reverse = 0; reverse < 2; reverse++) {
      printf("request %d, reverse %d, ", i, reverse);
      SHOW(MXNDArrayReshape64(cube, (int)requests[i][0], requests[i] + 1, reverse, &out));
    }
  }
  OK(MXNDArrayFree(cube));
}

static void copies(void) {
  NDArrayHandle array = counting(2, (uint32_t[]){3, 2}), first, last;
  OK(MXNDArrayAt(array, 0, &first));
  OK(MXNDArrayAt(array, 2, &last));
  OK(MXNDArraySyncCopyFromCPU(first, (float[]){8, 9}, 2));
  printf("wrong size: %d\n", MXNDArraySyncCopyFromCPU(last, (float[]){8, 9}, 1));
  NDArrayHandle other = counting(1, (uint32_t[]){2});
  OK(MXNDArraySyncCopyFromNDArray(last, other, -1));
  describe("written through rows", array);
  NDArrayHandle all[] = {array, first, last, other};
  for (int i = 0; i < COUNT(all); i++) OK(MXNDArrayFree(all[i]));
}

static int releases;
static DLManagedTensor *released;
static void release(DLManagedTensor *self) { released = self, releases++; }

static void exchange(bool transient) {
  float data[] = {1, 2, 3, 4, 5, 6};
  DLManagedTensor in = {{data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){2, 3}, NULL, 0}, NULL, release};
  NDArrayHandle array, row;
  DLManagedTensorHandle out;
  releases = 0;
  OK(MXNDArrayFromDLPack(&in, transient, &array));
  describe("imported", array);
  OK(MXNDArrayAt(array, 1, &row));
  OK(MXNDArrayToDLPack(row, &out));
  DLTensor *tensor = &((DLManagedTensor *)out)->dl_tensor;
  printf("exported: element %d, device %d, rank %d, extent %d, dtype %d/%d/%d\n",
         (int)((float *)((char *)tensor->data + tensor->byte_offset) - data), tensor->device.device_type, tensor->ndim,
         (int)tensor->shape[0], tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes);
  OK(MXNDArrayFree(row));
  OK(MXNDArrayFree(array));
  OK(MXNDArrayWaitAll());
  printf("releases while exported: %d\n", releases);
  OK(MXNDArrayCallDLPackDeleter(out));
  OK(MXNDArrayWaitAll());
  printf("releases: %d, of the original: %d\n", releases, released == &in);
  printf("NULL: %d %d\n", MXNDArrayFree(NULL), MXNDArrayCallDLPackDeleter(NULL));
}

/* The start of MXNet's RunContext, and its CallbackOnStart and CallbackOnComplete. */
typedef struct {
  int32_t dev_type, dev_id;
} Context;
typedef struct {
  void (*call)(void *engine, void *param, const void *error);
  void *engine, *param;
} Callback;

static pthread_t completer;
static Callback completion;
static Context seen;

static void double_it(void *run_context, void *value) {
  seen = *(Context *)run_context;
  *(float *)value *= 2;
}

static void *add_one_and_complete(void *value) {
  *(float *)value += 1;
  completion.call(completion.engine, completion.param, NULL);
  return NULL;
}

static void add_one_later(void *run_context, void *on_start, void *on_complete, void *value) {
  Callback *start = on_start;
  (void)run_context;
  if (start->call) start->call(start->engine, start->param, NULL);
  completion = *(Callback *)on_complete;
  pthread_create(&completer, NULL, add_one_and_complete, value);
  pthread_detach(completer);
}

static void engine(void) {
  NDArrayHandle array = counting(1, (uint32_t[]){2});
  const Context cpu = {1, 3};
  void *data;
  OK(MXNDArrayGetData(array, &data));
  float *value = (float *)data + 1;
  OK(MXEnginePushSyncND(double_it, value, NULL, &cpu, NULL, 0, &array, 1, NULL, 0, "double"));
  OK(MXEnginePushAsyncND(add_one_later, value, NULL, &cpu, NULL, 0, &array, 1, NULL, 5, NULL, false));
  OK(MXEnginePushSyncND(double_it, value, NULL, &cpu, NULL, 0, &array, 1, NULL, 9, NULL));
  describe("(1 * 2 + 1) * 2", array);
  printf("ran on device %d:%d\n", seen.dev_type, seen.dev_id);
  printf("negative count: %d\n", MXEnginePushSync(double_it, value, NULL, &cpu, NULL, -1, NULL, 0, NULL, 0, NULL));
  int previous;
  OK(MXEngineSetBulkSize(12, &previous));
  OK(MXEngineSetBulkSize(previous, &previous));
  printf("bulk size %d\n", previous);
  OK(MXNDArrayFree(array));
}

int main(void) {
  for (int mode = 0; mode < 3; mode++) {
    int previous, current;
    OK(MXSetIsNumpyShape(mode, &previous));
    OK(MXIsNumpyShape(&current));
    printf("shape mode %d, was %d\n", current, previous);
    creation();
    views();
    copies();
    exchange(false);
    exchange(true);
  }
  reshape_codes();
  engine();
  OK(MXNotifyShutdown());
  puts("done");
  return 0;
}
