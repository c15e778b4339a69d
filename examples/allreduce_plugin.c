/* A plug-in in Horovod's style joins the engine's order from a thread of its own.
 *
 * `allreduce` only queues an asynchronous operation. The plug-in's thread does the exchange and completes
 * it, and an operator that was invoked in the meantime sees the result. Nothing waits in between.
 *
 *   cc allreduce_plugin.c $(pkg-config --cflags --libs mxbridge) -pthread */
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIZE = 4 };

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", MXGetLastError());
    exit(1);
  }
}

/* The plug-in. */

typedef struct {
  NDArrayHandle tensor;
  MXEngineCallback on_complete;
} Request;

/* The engine's threads hand requests to the plug-in's through a pipe. */
static int requests[2];

/* Stands in for MPI_Allreduce with one other rank, which is slow. */
static void add_the_other_ranks(float *values) {
  usleep(50000);
  for (int i = 0; i < SIZE; i++) values[i] += 10;
}

static void *serve(void *unused) {
  Request request;
  while (read(requests[0], &request, sizeof request) == sizeof request) {
    /* The operation holds the array, so its memory is ours until we complete. */
    void *values;
    if (MXNDArrayGetData(request.tensor, &values) == 0) {
      add_the_other_ranks(values);
      check(MXEngineComplete(&request.on_complete));
    } else {
      check(MXEngineFail(&request.on_complete, MXGetLastError()));
    }
  }
  return unused;
}

/* The engine calls this when the tensor's turn has come. It must not block a worker for the exchange. */
static void enqueue(void *run_context, void *on_start, void *on_complete, void *tensor) {
  (void)run_context, (void)on_start;
  Request request = {tensor, *(MXEngineCallback *)on_complete};
  if (write(requests[1], &request, sizeof request) < 0) check(MXEngineFail(on_complete, "the plug-in is gone"));
}

static void free_handle(void *tensor) { check(MXNDArrayFree(tensor)); }

/* Sums a float32 tensor over all ranks, in place, and returns at once. */
static int allreduce(NDArrayHandle tensor) {
  /* The operation gets a handle of its own, so that the caller may free theirs. */
  NDArrayHandle own;
  MXContext where;
  if (MXNDArrayGetContext(tensor, &where.dev_type, &where.dev_id) || MXShallowCopyNDArray(tensor, &own)) return -1;
  return MXEnginePushAsyncND(enqueue, own, free_handle, &where, NULL, 0, &own, 1, NULL, 0, "allreduce", false);
}

/* The application. */

static NDArrayHandle halve(NDArrayHandle input) {
  void *op;
  int count = 0;
  NDArrayHandle *outputs = NULL;
  const char *keys[] = {"scalar"}, *values[] = {"2"};
  check(NNGetOpHandle("_div_scalar", &op));
  check(MXImperativeInvoke(op, 1, &input, &count, &outputs, 1, keys, values, NULL));
  return outputs[0];
}

int main(void) {
  pthread_t server;
  if (pipe(requests) != 0 || pthread_create(&server, NULL, serve, NULL) != 0) return 1;

  static float memory[SIZE] = {2, 4, 6, 8};
  static int64_t shape[] = {SIZE};
  DLManagedTensor lent = {{memory, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0}, NULL, NULL};
  NDArrayHandle gradient;
  check(MXNDArrayFromDLPack(&lent, true, &gradient));

  check(allreduce(gradient));
  NDArrayHandle average = halve(gradient);
  check(MXNDArrayFree(gradient));
  puts("queued an allreduce and a division, without waiting");

  float result[SIZE];
  check(MXNDArraySyncCopyToCPU(average, result, SIZE));
  printf("sum, in the application's memory: %g %g %g %g\n", memory[0], memory[1], memory[2], memory[3]);
  printf("average, from the operator:       %g %g %g %g\n", result[0], result[1], result[2], result[3]);

  check(MXNDArrayFree(average));
  close(requests[1]);
  pthread_join(server, NULL);
  check(MXNotifyShutdown());
  return result[0] == 6 && result[3] == 9 ? 0 : 1;
}
