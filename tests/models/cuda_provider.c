/* Stands in for an ONNX Runtime with a CUDA provider, on the simulated driver. Every model copies its input.
 *
 * It aborts unless it is set up as NVIDIA's and ONNX Runtime's rules demand, and prints each session's placement. */
#include <assert.h>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  CUstream stream;
  int device, uses_cuda;
} Session;

typedef struct {
  CUdeviceptr data;
  size_t bytes;
  const char *memory;
} Tensor;

/* The tests start one session at a time. */
static Session next;

static void *succeed(void) { return NULL; }

static void *create_options(void **out) { return next = (Session){0}, *out = &next, NULL; }

static void *set_options(void *cuda, const char **keys, const char **values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "device_id") == 0) next.device = atoi(values[i]);
  }
  return NULL;
}

static void *set_stream(void *cuda, const char *key, void *stream) {
  assert(strcmp(key, "user_compute_stream") == 0 && stream);
  return next.stream = stream, NULL;
}

static void *use_cuda(void) { return next.uses_cuda = 1, NULL; }

static void *create_session(void *environment, void *model, size_t size, void *options, Session **out) {
  /* A graph of one byte only asks whether the environment has threads. */
  if (size == 1) return NULL;
  assert(next.uses_cuda);
  printf("session on device %d and stream %lld\n", next.device, (long long)next.stream);
  fflush(stdout);
  return *out = malloc(sizeof next), **out = next, NULL;
}

static void *create_memory_info(const char *name, int allocator, int device, int kind, char **out) {
  return *out = strdup(name), NULL;
}

static void *create_tensor(char *memory, void *data, size_t bytes, void *shape, size_t rank, int dtype, Tensor **out) {
  return *out = malloc(sizeof **out), **out = (Tensor){(CUdeviceptr)data, bytes, memory}, NULL;
}

static void *run(Session *session, void *options, void *input_names, Tensor **inputs, size_t input_count,
                 void *output_names, size_t output_count, Tensor **outputs) {
  CUdevice device;
  assert(cuCtxGetDevice(&device) == CUDA_SUCCESS && device == session->device);
  assert(strcmp(inputs[0]->memory, "Cuda") == 0 && strcmp(outputs[0]->memory, "Cuda") == 0);
  assert(cuMemcpyAsync(outputs[0]->data, inputs[0]->data, inputs[0]->bytes, session->stream) == CUDA_SUCCESS);
  return NULL;
}

/* An OrtApi is a table of functions, whose positions never change. */
static void *get_api(unsigned version) {
  static void *api[300];
  for (size_t i = 0; i < sizeof api / sizeof *api; i++) api[i] = succeed;
  api[8] = create_session;      /* CreateSessionFromArray */
  api[9] = run;                 /* Run */
  api[49] = create_tensor;      /* CreateTensorWithDataAsOrtValue */
  api[68] = create_memory_info; /* CreateMemoryInfo */
  api[10] = create_options;     /* CreateSessionOptions */
  api[206] = set_options;       /* UpdateCUDAProviderOptions */
  api[263] = set_stream;        /* UpdateCUDAProviderOptionsWithValue */
  api[204] = use_cuda;          /* SessionOptionsAppendExecutionProvider_CUDA_V2 */
  return api;
}

static const char *get_version(void) { return getenv("PRETENDED_VERSION") ?: "1.20.0"; }

void *OrtGetApiBase(void) {
  static void *base[] = {get_api, get_version};
  return base;
}
