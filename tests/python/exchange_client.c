/* Both sides of __dlpack_c_exchange_api__, written against the official dlpack.h. */
#include <dlpack/dlpack.h>
#include <stdio.h>

static char last_error[256];

static void set_error(void *context, const char *kind, const char *message) {
  snprintf(context, sizeof last_error, "%s: %s", kind, message);
}

const char *error_text(void) { return last_error; }

int is_complete(const DLPackExchangeAPI *api) {
  return api->header.version.major == DLPACK_MAJOR_VERSION && !api->header.prev_api && api->managed_tensor_allocator &&
         api->managed_tensor_from_py_object_no_sync && api->managed_tensor_to_py_object_no_sync &&
         api->dltensor_from_py_object_no_sync && api->current_work_stream;
}

int allocate(const DLPackExchangeAPI *api, DLTensor *prototype, void **object) {
  DLManagedTensorVersioned *tensor;
  if (api->managed_tensor_allocator(prototype, &tensor, last_error, set_error)) return -1;
  return api->managed_tensor_to_py_object_no_sync(tensor, object);
}

int to_object(const DLPackExchangeAPI *api, DLManagedTensorVersioned *tensor, void **object) {
  return api->managed_tensor_to_py_object_no_sync(tensor, object);
}

int from_object(const DLPackExchangeAPI *api, void *object, DLManagedTensorVersioned **tensor) {
  return api->managed_tensor_from_py_object_no_sync(object, tensor);
}

int view(const DLPackExchangeAPI *api, void *object, DLTensor *tensor) {
  return api->dltensor_from_py_object_no_sync(object, tensor);
}

int work_stream(const DLPackExchangeAPI *api, int device_type, int device_id, void **stream) {
  return api->current_work_stream((DLDeviceType)device_type, device_id, stream);
}

/* A producer whose every object is the tensor that was offered last. Its newest table is of a future version. */

static DLManagedTensorVersioned *offered;
static void *offered_stream;

static int give_tensor(void *object, DLManagedTensorVersioned **out) {
  (void)object;
  *out = offered;
  return 0;
}

static int give_stream(DLDeviceType device_type, int32_t device_id, void **out) {
  (void)device_type, (void)device_id;
  *out = offered_stream;
  return 0;
}

const DLPackExchangeAPIHeader *offer(DLManagedTensorVersioned *tensor, void *stream) {
  static DLPackExchangeAPI api = {.header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, NULL},
                                  .managed_tensor_from_py_object_no_sync = give_tensor,
                                  .current_work_stream = give_stream};
  static DLPackExchangeAPIHeader future = {{DLPACK_MAJOR_VERSION + 1, 0}, &api.header};
  offered = tensor;
  offered_stream = stream;
  return &future;
}
