/* Who owns a tensor, and when its deleter runs. */
#include <pthread.h>

#include "arrays.h"

TEST(the_deleter_gets_the_original_pointer_once_after_the_last_user) {
  for (int last = 0; last < 3; last++) {
    Producer producer;
    produce(&producer, DIMS(4, 2));
    NDArrayHandle array = import(&producer), view;
    OK(MXNDArraySlice(array, 1, 3, &view));
    void *users[] = {array, view, export(view)};
    for (int step = 1; step <= 3; step++) {
      int user = (last + step) % 3;
      CHECK_EQ(producer.releases, 0);
      OK(user == 2 ? MXNDArrayCallDLPackDeleter(users[user]) : MXNDArrayFree(users[user]));
    }
    CHECK_EQ(producer.releases, 1);
    CHECK(producer.released == &producer.plain);
  }
}

static void *heap_copy(const void *source, size_t size) { return memcpy(malloc(size), source, size); }

static void scribble_and_free(void *block, size_t size) {
  for (size_t i = 0; i < size; i++) ((volatile char *)block)[i] = 0x5A;
  free(block);
}

static void release_after_reading_the_layout(DLManagedTensor *self) {
  CHECK(self->dl_tensor.shape[0] == 3 && self->dl_tensor.strides[1] == 3);
  release_plain(self);
}

/* DGL does this. Without the flag, the last free would jump through the scribbled deleter. */
TEST(transient_import_survives_the_producer_freeing_the_struct) {
  Producer producer;
  produce_strided(&producer, DIMS(3, 2), DIMS(1, 3), 0);
  DLManagedTensor *handed = heap_copy(&producer.plain, sizeof *handed);
  handed->dl_tensor.shape = heap_copy(producer.shape.at, 16);
  handed->dl_tensor.strides = heap_copy(producer.strides.at, 16);
  handed->deleter = release_after_reading_the_layout;
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(handed, true, &array));
  scribble_and_free(handed->dl_tensor.shape, 16);
  scribble_and_free(handed->dl_tensor.strides, 16);
  scribble_and_free(handed, sizeof *handed);

  CHECK(has_shape(array, DIMS(3, 2)) && holds(array, DIMS(0, 3, 1, 4, 2, 5)));
  OK(MXNDArrayFree(array));
  CHECK_EQ(producer.releases, 1);
}

TEST(transient_versioned_import_survives_an_overwritten_struct) {
  Producer producer;
  produce_strided(&producer, DIMS(3), DIMS(2), 0);
  NDArrayHandle array;
  OK(MXNDArrayFromDLPackVersioned(&producer.versioned, true, &array));
  memset(&producer.versioned, 0x5A, sizeof producer.versioned);
  producer.shape = producer.strides = DIMS(-1);
  CHECK(holds(array, DIMS(0, 2, 4)));
  OK(MXNDArrayFree(array));
  CHECK(producer.releases == 1 && producer.released != &producer.versioned);
}

TEST(our_deleters_work_on_a_copy_of_an_overwritten_struct) {
  Producer producer;
  produce(&producer, DIMS(4));
  NDArrayHandle array = import(&producer);
  DLManagedTensor *plain = export(array), plain_copy = *plain;
  DLManagedTensorVersioned *versioned = export_versioned(array), versioned_copy = *versioned;
  OK(MXNDArrayFree(array));
  memset(plain, 0x5A, sizeof *plain);
  memset(versioned, 0x5A, sizeof *versioned);
  plain_copy.deleter(&plain_copy);
  CHECK_EQ(producer.releases, 0);
  versioned_copy.deleter(&versioned_copy);
  CHECK_EQ(producer.releases, 1);
}

TEST(a_null_deleter_and_a_null_tensor_are_fine) {
  Producer producer;
  produce(&producer, DIMS(4));
  producer.plain.deleter = NULL;
  producer.versioned.deleter = NULL;
  OK(MXNDArrayFree(import(&producer)));
  OK(MXNDArrayFree(import_versioned(&producer)));
  OK(MXNDArrayCallDLPackDeleter(&producer.plain));
  OK(MXNDArrayCallDLPackDeleter(NULL));
  OK(MXNDArrayFree(NULL));
}

TEST(an_import_with_nowhere_to_put_the_handle_keeps_nothing) {
  Producer producer;
  produce(&producer, DIMS(4));
  FAILS(MXNDArrayFromDLPack(&producer.plain, false, NULL), "NULL");
  FAILS(MXNDArrayFromDLPackVersioned(&producer.versioned, true, NULL), "NULL");
  CHECK_EQ(producer.releases, 0);
}

TEST(an_export_has_strides_and_outlives_its_handle) {
  NDArrayHandle array = counting(DIMS(2, 3));
  DLManagedTensor *out = export(array);
  OK(MXNDArrayFree(array));
  OK(MXNDArrayFree(counting(DIMS(7, 7, 7))));
  const DLTensor *tensor = &out->dl_tensor;
  CHECK(tensor->device.device_type == kDLCPU && tensor->ndim == 2);
  CHECK(tensor->shape[0] == 2 && tensor->shape[1] == 3 && tensor->strides[0] == 3 && tensor->strides[1] == 1);
  CHECK_EQ(((float *)first_element(tensor))[5], 5);
  out->deleter(out);
}

TEST(an_empty_export_has_null_data) {
  Producer producer;
  produce(&producer, DIMS(0, 3));
  NDArrayHandle array = import(&producer);
  DLManagedTensor *out = export(array);
  CHECK(out->dl_tensor.data == NULL && out->dl_tensor.byte_offset == 0 && out->dl_tensor.strides != NULL);
  out->deleter(out);
  OK(MXNDArrayFree(array));
}

TEST(importing_our_own_export_builds_no_chain) {
  Producer producer;
  produce(&producer, DIMS(3));
  NDArrayHandle array = import(&producer);
  /* A chain this long would overflow the stack when it was released. */
  for (int i = 0; i < 50000; i++) {
    DLManagedTensor *out = export(array);
    OK(MXNDArrayFree(array));
    OK(MXNDArrayFromDLPack(out, i % 2, &array));
  }
  CHECK(data_of(array) == producer.data && producer.releases == 0);
  OK(MXNDArrayFree(array));
  CHECK_EQ(producer.releases, 1);
}

static void release_wrapped(DLManagedTensor *self) {
  DLManagedTensor *inner = self->manager_ctx;
  free(self);
  inner->deleter(inner);
}

TEST(a_chain_through_another_library_is_released_in_constant_stack) {
  Producer producer;
  produce(&producer, DIMS(3));
  NDArrayHandle array = import(&producer);
  for (int i = 0; i < 100000; i++) {
    DLManagedTensor *out = export(array), *wrapper = malloc(sizeof *wrapper);
    *wrapper = (DLManagedTensor){out->dl_tensor, out, release_wrapped};
    OK(MXNDArrayFree(array));
    OK(MXNDArrayFromDLPack(wrapper, false, &array));
  }
  OK(MXNDArrayFree(array));
  CHECK_EQ(producer.releases, 1);
}

static void *call_deleter(void *tensor) {
  ((DLManagedTensor *)tensor)->deleter(tensor);
  return NULL;
}

TEST(a_second_call_of_our_deleter_frees_none_of_the_next_thousand_exports) {
  NDArrayHandle array = counting(DIMS(2));
  /* The later rounds start with slots that are being reused. In the last, the first call's thread has ended. */
  for (int round = 0; round < 4; round++) {
    DLManagedTensor *first = export(array);
    pthread_t thread;
    if (round == 3) {
      CHECK(pthread_create(&thread, NULL, call_deleter, first) == 0 && pthread_join(thread, NULL) == 0);
    } else {
      call_deleter(first);
    }
    for (int i = 0; i < 1000; i++) {
      DLManagedTensor *next = export(array);
      call_deleter(first);
      FAILS(MXNDArrayCallDLPackDeleter(first), "already freed");
      OK(MXNDArrayCallDLPackDeleter(next));
    }
  }
  OK(MXNDArrayFree(array));
}

TEST(flags_make_an_import_read_only_and_bad_ones_keep_nothing) {
  Producer producer;
  produce(&producer, DIMS(4));
  NDArrayHandle array;
  FAILS(MXNDArrayFromDLPackWithFlags(&producer.plain, 32, -1, &array), "flags is 0x20");
  FAILS(MXNDArrayFromDLPackWithFlags(&producer.plain, 0, 7, &array), "stream is 7");
  FAILS(MXNDArrayFromDLPackWithFlags(&producer.plain, 0, -1, NULL), "NULL");
  FAILS(MXNDArrayFromDLPackWithFlags(NULL, 0, -1, &array), "NULL");
  CHECK_EQ(producer.releases, 0);
  for (int flags = 0; flags < 32; flags++) {
    void *tensor = flags & MXImportFlag_Versioned ? (void *)&producer.versioned : &producer.plain;
    int read_only, type, id;
    OK(MXNDArrayFromDLPackWithFlags(tensor, flags, -1, &array));
    OK(MXNDArrayIsReadOnly(array, &read_only));
    OK(MXNDArrayGetDLPackDevice(array, &type, &id));
    CHECK(read_only == !!(flags & MXImportFlag_ReadOnly) && type == kDLCPU && holds(array, DIMS(0, 1, 2, 3)));
    OK(MXNDArrayFree(array));
    CHECK(producer.releases == flags + 1 && (producer.released == tensor) == !(flags & MXImportFlag_Transient));
  }
}

static void free_another_array(DLManagedTensor *self) {
  OK(MXNDArrayFree(counting(DIMS(4))));
  OK(MXNDArrayWaitAll());
  OK(MXNDArrayFree(self->manager_ctx));
}

TEST(a_deleter_may_call_the_library) {
  Producer inner, outer;
  produce(&inner, DIMS(4));
  produce(&outer, DIMS(4));
  outer.plain.manager_ctx = import(&inner);
  outer.plain.deleter = free_another_array;
  OK(MXNDArrayFree(import(&outer)));
  CHECK_EQ(inner.releases, 1);
}

TEST(an_export_outlives_shutdown) {
  NDArrayHandle array = counting(DIMS(4));
  DLManagedTensor *out = export(array);
  OK(MXNDArrayFree(array));
  OK(MXNotifyShutdown());
  CHECK_EQ(((float *)first_element(&out->dl_tensor))[3], 3);
  out->deleter(out);
}
