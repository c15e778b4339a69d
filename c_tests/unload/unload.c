/* An export, and its deleter, outlive dlclose. */
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>

#define LOADED(function) ((__typeof__(&function))dlsym(library, #function))

int main(int argc, char **argv) {
  assert(argc == 2);
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  assert(library);
  NDArrayHandle array;
  DLManagedTensorHandle out;
  assert(LOADED(MXNDArrayCreate)((uint32_t[]){2}, 1, 1, 0, 0, 0, &array) == 0);
  assert(LOADED(MXNDArraySyncCopyFromCPU)(array, (float[]){3, 4}, 2) == 0);
  assert(LOADED(MXNDArrayToDLPack)(array, &out) == 0);
  assert(LOADED(MXNDArrayFree)(array) == 0);
  assert(LOADED(MXNotifyShutdown)() == 0);
  assert(dlclose(library) == 0);

  DLManagedTensor *tensor = out;
  assert(((float *)tensor->dl_tensor.data)[1] == 4);
  tensor->deleter(tensor);
  return 0;
}
