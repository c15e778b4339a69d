/* The crash that `transient_handle` exists for: a framework such as DGL hands over a DLManagedTensor, then
 * frees the struct before the deleter has run. The first argument is the flag, 0 or 1. */
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void release(DLManagedTensor *self) { puts(self->manager_ctx); }

int main(int argc, char **argv) {
  static float data[4];
  static int64_t shape[] = {4};
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

  /* A page of its own makes the use after free certain to fault. */
  DLManagedTensor *handed = mmap(NULL, sizeof *handed, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  *handed = (DLManagedTensor){{data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0}, "released", release};
  NDArrayHandle array;
  if (argc != 2 || MXNDArrayFromDLPack(handed, atoi(argv[1]), &array) != 0) return 1;
  mprotect(handed, sizeof *handed, PROT_NONE);
  return MXNDArrayFree(array) || MXNDArrayWaitAll();
}
