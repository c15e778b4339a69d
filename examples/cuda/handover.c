/* A tensor goes from a producer on stream A, through mxbridge on stream B, to a consumer on stream C, and the
 * host waits only at the very end. All three share a context that the producer made.
 *
 *   cc handover.c $(pkg-config --cflags --libs mxbridge) -I$CUDA_HOME/include -lcuda */
#include <cuda.h>
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 4, FLOAT_ONE = 0x3f800000 };

static void mx(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

static void cu(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "a CUDA call returned %d\n", result);
  exit(1);
}

/* What a producer's __dlpack__(stream=...) does: it makes the stream that it is given wait for its own. */
static DLManagedTensor *produce(CUdeviceptr data, CUstream own, CUstream given) {
  static int64_t shape[] = {SIZE};
  static DLManagedTensor tensor;
  CUevent written;
  cu(cuMemsetD32Async(data, FLOAT_ONE, SIZE, own));
  cu(cuEventCreate(&written, CU_EVENT_DISABLE_TIMING));
  cu(cuEventRecord(written, own));
  cu(cuStreamWaitEvent(given, written, 0));
  cu(cuEventDestroy(written));
  tensor.dl_tensor = (DLTensor){(void *)data, {kDLCUDA, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0};
  return &tensor;
}

static void add_in_place(NDArrayHandle array, const char *scalar) {
  OpHandle op;
  int outputs = 1;
  NDArrayHandle *output = &array;
  const char *key = "scalar";
  mx(NNGetOpHandle("_plus_scalar", &op));
  mx(MXImperativeInvoke(op, 1, &array, &outputs, &output, 1, &key, &scalar, NULL));
}

int main(void) {
  int gpus;
  mx(MXGetGPUCount(&gpus));
  if (gpus == 0) {
    puts("skipped: there is no GPU");
    return 77;
  }

  /* The producer makes a context of its own, as PyCUDA does, and mxbridge joins it. */
  CUdevice device;
  CUcontext context;
  cu(cuDeviceGet(&device, 0));
  cu(cuCtxCreate(&context, 0, device));
  mx(MXCUDAContextAttach(context));

  CUstream a, b, c;
  CUdeviceptr data;
  cu(cuStreamCreate(&a, CU_STREAM_NON_BLOCKING));
  cu(cuStreamCreate(&b, CU_STREAM_NON_BLOCKING));
  cu(cuStreamCreate(&c, CU_STREAM_NON_BLOCKING));
  cu(cuMemAlloc(&data, SIZE * sizeof(float)));

  /* From A to B: the producer is told our stream. */
  int64_t ours;
  NDArrayHandle array;
  mx(MXSetCurrentStream64(0, (int64_t)b));
  mx(MXGetCurrentStream64(0, &ours));
  mx(MXNDArrayFromDLPack(produce(data, a, (CUstream)ours), false, &array));
  add_in_place(array, "41");

  /* From B to C: we are told the consumer's stream. */
  DLManagedTensorHandle exported;
  mx(MXPushStreamDep64(array, (int64_t)c));
  mx(MXNDArrayToDLPack(array, &exported));
  mx(MXNDArrayFree(array));

  DLManagedTensor *tensor = exported;
  float values[SIZE];
  cu(cuMemcpyDtoHAsync(values, (CUdeviceptr)tensor->dl_tensor.data, sizeof values, c));
  cu(cuStreamSynchronize(c));
  tensor->deleter(tensor);
  printf("the consumer read %g %g %g %g\n", values[0], values[1], values[2], values[3]);

  /* mxbridge lets go of the context before its owner destroys it. */
  mx(MXCUDAContextDetach(0));
  cu(cuMemFree(data));
  cu(cuStreamDestroy(a));
  cu(cuStreamDestroy(b));
  cu(cuStreamDestroy(c));
  cu(cuCtxDestroy(context));
  return values[0] == 42 ? 0 : 1;
}
