/* A client of MXNet 1.9.1's header. It calls the functions that changed in 2.0, and prints the results. */

#include <dlpack/dlpack.h>
#include <mxnet/c_api.h>
#include <nnvm/c_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OK(call)                                            \
  do {                                                      \
    if (call) {                                             \
      fprintf(stderr, "%s: %s\n", #call, MXGetLastError()); \
      exit(1);                                              \
    }                                                       \
  } while (0)

enum { CPU = 1, CPU_SHARED = 5, FLOAT32 = 0, INT32 = 4 };

static const uint32_t SHAPE[] = {2, 3};
static float values[] = {1, 2, 3, 4, 5, 6};

static NDArrayHandle counting(int device) {
  NDArrayHandle array;
  OK(MXNDArrayCreate(SHAPE, 2, device, 0, 0, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, 6));
  return array;
}

/* Prints an array of six floats, and frees it. */
static void show(const char *label, NDArrayHandle array) {
  uint32_t ndim;
  const uint32_t *shape;
  float seen[6];
  OK(MXNDArraySyncCopyToCPU(array, seen, 6));
  OK(MXNDArrayGetShape(array, &ndim, &shape));
  printf("%s:", label);
  for (uint32_t axis = 0; axis < ndim; axis++) printf(" [%u]", shape[axis]);
  for (int i = 0; i < 6; i++) printf(" %g", seen[i]);
  puts("");
  OK(MXNDArrayFree(array));
}

static void create(void) {
  NDArrayHandle narrow, wide, none;
  int ndim, dtype;
  uint32_t no_axes;
  const int *shape;
  const int64_t *shape64;
  const uint32_t *unused;
  show("create", counting(CPU));
  OK(MXNDArrayCreateEx(SHAPE, 2, CPU, 0, 0, INT32, &narrow));
  OK(MXNDArrayGetDType(narrow, &dtype));
  OK(MXNDArrayGetShapeEx(narrow, &ndim, &shape));
  printf("ex: dtype %d, %d axes, last %d\n", dtype, ndim, shape[1]);
  OK(MXNDArrayCreateEx64((int64_t[]){4, 5, 6}, 3, CPU, 0, 0, FLOAT32, &wide));
  OK(MXNDArrayGetShapeEx64(wide, &ndim, &shape64));
  printf("ex64: %d axes, last %ld\n", ndim, (long)shape64[2]);
  OK(MXNDArrayCreateNone(&none));
  OK(MXNDArrayGetShape(none, &no_axes, &unused));
  printf("none: %u axes\n", no_axes);
  OK(MXNDArrayFree(narrow) || MXNDArrayFree(wide) || MXNDArrayFree(none));
}

static void invoke(void) {
  OpHandle times;
  NDArrayHandle input = counting(CPU), *outputs = NULL;
  const char *keys[] = {"scalar"}, *texts[] = {"10"}, *name;
  const int *storage_types;
  int count = 0;
  OK(NNGetOpHandle("_MulScalar", &times));
  OK(MXSymbolGetAtomicSymbolName(times, &name));
  OK(MXImperativeInvoke(times, 1, &input, &count, &outputs, 1, keys, texts));
  show(name, outputs[0]);
  outputs = &input;
  OK(MXImperativeInvokeEx(times, 1, &input, &count, &outputs, 1, keys, texts, &storage_types));
  printf("storage type %d\n", storage_types[0]);
  show("in place", input);
}

static atomic_int deleted;

static void count_tensor(DLManagedTensor *tensor) {
  (void)tensor;
  deleted++;
}

static void exchange(void) {
  DLManagedTensor tensor = {
      {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){3, 2}, NULL, 0}, NULL, count_tensor};
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(&tensor, &array));
  show("import", array);
  OK(MXNDArrayFromDLPackEx(&tensor, true, &array));
  show("transient import", array);
  OK(MXNDArrayWaitAll());
  printf("deleted %d\n", atomic_exchange(&deleted, 0));
}

static void share(void) {
  NDArrayHandle owner = counting(CPU_SHARED), first, second;
  int pid, descriptor;
  OK(MXNDArrayGetSharedMemHandle(owner, &pid, &descriptor));
  OK(MXNDArrayCreateFromSharedMem(pid, dup(descriptor), SHAPE, 2, FLOAT32, &first));
  OK(MXNDArrayGetSharedMemHandle(owner, &pid, &descriptor));
  OK(MXNDArrayCreateFromSharedMemEx(pid, dup(descriptor), (int[]){6}, 1, FLOAT32, &second));
  show("shared", first);
  show("shared ex", second);
  OK(MXNDArrayFree(owner));
}

static void save(const char *path) {
  NDArrayHandle array = counting(CPU), *loaded;
  const char **names;
  uint32_t count, name_count;
  OK(MXNDArraySave(path, 1, &array, (const char *[]){"weight"}));
  OK(MXNDArrayLoad(path, &count, &loaded, &name_count, &names));
  show(names[0], loaded[0]);
  OK(MXNDArrayFree(array));
}

/* Laid out as mxnet::engine::CallbackOnComplete. */
typedef struct Completion {
  void (*callback)(void *engine, void *param, const void *error);
  void *engine, *param;
} Completion;

typedef struct Job {
  float *data;
  Completion completion;
} Job;

static void *negate(void *param) {
  Job *job = param;
  for (int i = 0; i < 6; i++) job->data[i] = -job->data[i];
  job->completion.callback(job->completion.engine, job->completion.param, NULL);
  return NULL;
}

static void start_job(void *run_ctx, void *on_complete, void *param) {
  (void)run_ctx;
  Job *job = param;
  job->completion = *(Completion *)on_complete;
  pthread_t thread;
  OK(pthread_create(&thread, NULL, negate, job) || pthread_detach(thread));
}

static void count_job(void *param) { deleted += ((Job *)param)->data != NULL; }

static void push(void) {
  static Job job;
  NDArrayHandle array = counting(CPU);
  int context[] = {CPU, 0};
  OK(MXNDArrayGetData(array, (void **)&job.data));
  OK(MXEnginePushAsyncND(start_job, &job, count_job, context, NULL, 0, &array, 1, NULL, 0, "negate", false));
  show("pushed", array);
  /* The deleter may run a moment after the operation is over. */
  for (int tries = 0; !deleted && tries < 10000; tries++) usleep(1000);
  printf("deleted %d\n", deleted);
}

static void ask_for_shape(void *run_ctx, void *array) {
  (void)run_ctx;
  OK(MXNDArrayGetShape(array, &(uint32_t){0}, &(const uint32_t *){NULL}));
}

/* The function may run on this thread, during the wait. */
static void keep_shape(void) {
  NDArrayHandle array = counting(CPU), other;
  int context[] = {CPU, 0}, changes = 0;
  const uint32_t *shape;
  OK(MXNDArrayCreate((uint32_t[]){7}, 1, CPU, 0, 0, &other));
  for (int i = 0; i < 200; i++) {
    OK(MXNDArrayGetShape(array, &(uint32_t){0}, &shape));
    OK(MXEnginePushSyncND(ask_for_shape, other, NULL, context, NULL, 0, &array, 1, NULL, 0, "ask"));
    OK(MXNDArrayWaitToRead(array));
    changes += shape[0] != SHAPE[0];
  }
  printf("a shape changed under %d waits\n", changes);
  OK(MXNDArrayFree(array) || MXNDArrayFree(other));
}

int main(int argc, char **argv) {
  int version;
  if (argc != 2) return 2;
  OK(MXGetVersion(&version));
  printf("version %d\n", version);
  create();
  invoke();
  exchange();
  share();
  save(argv[1]);
  push();
  keep_shape();
  OK(MXNotifyShutdown());
  return 0;
}
