/* The program that each outside project in tests/test_packaging.py builds. */
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <stdio.h>

int main(void) {
  const uint32_t shape[] = {2, 3};
  NDArrayHandle array;
  DLManagedTensorHandle tensor;
  if (MXNDArrayCreate(shape, 2, 1, 0, 0, 0, &array) || MXNDArrayToDLPack(array, &tensor)) return 1;
  printf("rank %d\n", ((DLManagedTensor *)tensor)->dl_tensor.ndim);
  return MXNDArrayCallDLPackDeleter(tensor) || MXNDArrayFree(array);
}
