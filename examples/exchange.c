/* Lends a non-contiguous C matrix to mxbridge, hands it on to a consumer, and gets it back once.
 *
 *   cc exchange.c $(pkg-config --cflags --libs mxbridge) */
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", MXGetLastError());
    exit(1);
  }
}

static void count_release(DLManagedTensor *self) { ++*(int *)self->manager_ctx; }

int main(void) {
  float matrix[2][3] = {{0, 1, 2}, {3, 4, 5}};
  int releases = 0;

  /* The producer describes the matrix's transpose. Strides count elements. */
  int64_t shape[] = {3, 2}, strides[] = {1, 3};
  DLManagedTensor lent = {
      .dl_tensor = {.data = matrix,
                    .device = {kDLCPU, 0},
                    .dtype = {kDLFloat, 32, 1},
                    .ndim = 2,
                    .shape = shape,
                    .strides = strides},
      .manager_ctx = &releases,
      .deleter = count_release,
  };
  NDArrayHandle array;
  check(MXNDArrayFromDLPack(&lent, false, &array));

  /* An export does not wait for queued work, and it outlives the handle. */
  DLManagedTensorHandle exported;
  check(MXNDArrayWaitToWrite(array));
  check(MXNDArrayToDLPack(array, &exported));
  check(MXNDArrayFree(array));

  /* The consumer writes element [2][0], which is the producer's [0][2]. */
  DLManagedTensor *received = exported;
  float *data = (float *)((char *)received->dl_tensor.data + received->dl_tensor.byte_offset);
  data[2 * received->dl_tensor.strides[0]] = 99;
  printf("producer's data at %p, consumer's at %p\n", (void *)matrix, (void *)data);
  printf("the producer sees the consumer's write: %g\n", matrix[0][2]);

  printf("releases while the consumer holds it: %d\n", releases);
  received->deleter(received);
  printf("releases after its deleter: %d\n", releases);
  return matrix[0][2] == 99 && releases == 1 ? 0 : 1;
}
