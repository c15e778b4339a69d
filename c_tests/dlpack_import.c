/* What comes in through DLPack: layouts, dtypes and devices, and the tensors that are refused. */
#include "arrays.h"

TEST(every_layout_comes_in_and_goes_out_with_no_copy) {
  const struct {
    const char *name;
    Dims shape, strides;
    int offset;
    Dims values;
  } layouts[] = {
      {"row-major", DIMS(2, 3), DIMS(3, 1), 0, DIMS(0, 1, 2, 3, 4, 5)},
      {"transposed", DIMS(3, 2), DIMS(1, 3), 0, DIMS(0, 3, 1, 4, 2, 5)},
      {"stepped", DIMS(2, 2), DIMS(12, 3), 0, DIMS(0, 3, 12, 15)},
      {"reversed", DIMS(2, 2), DIMS(-4, -1), 7, DIMS(7, 6, 3, 2)},
      {"Fortran", DIMS(2, 2, 2), DIMS(1, 2, 4), 0, DIMS(0, 4, 2, 6, 1, 5, 3, 7)},
      {"broadcast", DIMS(2, 3), DIMS(0, 1), 0, DIMS(0, 1, 2, 0, 1, 2)},
      {"any stride on an axis of size 1", DIMS(1, 3, 1), DIMS(-999, 1, INT64_MAX), 0, DIMS(0, 1, 2)},
      {"byte offset", DIMS(3), DIMS(1), 5, DIMS(5, 6, 7)},
  };
  for (int i = 0; i < COUNT(layouts); i++) {
    check_row = layouts[i].name;
    Producer producer;
    produce_strided(&producer, layouts[i].shape, layouts[i].strides, layouts[i].offset);
    NDArrayHandle array = import(&producer);
    CHECK(has_shape(array, layouts[i].shape));
    CHECK(holds(array, layouts[i].values));

    DLManagedTensor *out = export(array);
    CHECK(first_element(&out->dl_tensor) == producer.data + layouts[i].offset);
    for (int axis = 0; axis < layouts[i].shape.ndim; axis++) {
      if (layouts[i].shape.at[axis] > 1) CHECK_EQ(out->dl_tensor.strides[axis], layouts[i].strides.at[axis]);
    }
    OK(MXNDArrayFree(array));
    out->deleter(out);
    CHECK_EQ(producer.releases, 1);
  }
}

TEST(null_strides_mean_row_major) {
  Producer producer;
  produce(&producer, DIMS(2, 3));
  NDArrayHandle array = import(&producer);
  CHECK(data_of(array) == producer.data);
  CHECK(holds(array, DIMS(0, 1, 2, 3, 4, 5)));
  OK(MXNDArrayFree(array));
}

TEST(unaligned_data_is_read_and_written) {
  Producer producer;
  produce(&producer, DIMS(3));
  producer.plain.dl_tensor.byte_offset = 1;
  NDArrayHandle array = import(&producer);
  const float values[] = {7, 8, 9};
  OK(MXNDArraySyncCopyFromCPU(array, values, 3));
  CHECK(memcmp((char *)producer.data + 1, values, sizeof values) == 0);
  CHECK(holds(array, DIMS(7, 8, 9)));
  OK(MXNDArrayFree(array));
}

TEST(get_data_refuses_a_strided_array) {
  Producer producer;
  produce_strided(&producer, DIMS(3, 2), DIMS(1, 3), 0);
  NDArrayHandle array = import(&producer);
  void *data;
  FAILS(MXNDArrayGetData(array, &data), "contiguous");
  OK(MXNDArrayFree(array));
}

TEST(overlapping_elements_refuse_writes) {
  const Dims strides[] = {DIMS(0, 1), DIMS(1, 1), DIMS(2, 1)};
  for (int i = 0; i < COUNT(strides); i++) {
    Producer producer;
    produce_strided(&producer, DIMS(2, 3), strides[i], 0);
    NDArrayHandle array = import(&producer);
    FAILS(MXNDArraySyncCopyFromCPU(array, (float[6]){9}, 6), "overlap");
    CHECK_EQ(producer.data[0], 0);
    OK(MXNDArrayFree(array));
  }
}

TEST(scalars_and_empty_arrays_are_valid_in_both_shape_modes) {
  for (int mode = 1, previous; mode >= 0; mode--) {
    OK(MXSetIsNumpyShape(mode, &previous));
    Producer scalar, empty;
    produce(&scalar, (Dims){0});
    scalar.plain.dl_tensor.shape = NULL;
    scalar.data[0] = 42;
    produce(&empty, DIMS(2, 0, 3));
    empty.plain.dl_tensor.data = NULL;
    NDArrayHandle one = import(&scalar), none = import(&empty);
    CHECK(has_shape(one, (Dims){0}) && holds(one, DIMS(42)));
    CHECK(has_shape(none, DIMS(2, 0, 3)) && holds(none, (Dims){0}));
    OK(MXNDArrayFree(one));
    OK(MXNDArrayFree(none));
  }
}

static int same_dtype(DLDataType a, DLDataType b) { return memcmp(&a, &b, sizeof a) == 0; }

static DLDataType exported_dtype(NDArrayHandle array) {
  DLManagedTensor *out = export(array);
  DLDataType dtype = out->dl_tensor.dtype;
  out->deleter(out);
  return dtype;
}

TEST(both_spellings_of_bool_come_in_and_the_modern_one_goes_out) {
  const DLDataType spellings[] = {{kDLUInt, 1, 1}, {kDLBool, 8, 1}};
  for (int i = 0; i < COUNT(spellings); i++) {
    Producer producer;
    produce(&producer, DIMS(4));
    memcpy(producer.data, "\1\0\0\1", 4);
    producer.plain.dl_tensor.dtype = spellings[i];
    NDArrayHandle array = import(&producer);
    int flag;
    char copy[4];
    OK(MXNDArrayGetDType(array, &flag));
    OK(MXNDArraySyncCopyToCPU(array, copy, 4));
    CHECK_EQ(flag, MXDType_Bool);
    CHECK(memcmp(copy, producer.data, 4) == 0);
    CHECK(same_dtype(exported_dtype(array), spellings[1]));
    OK(MXNDArrayFree(array));
  }
}

TEST(complex_and_float8_are_imported_viewed_copied_and_exported) {
  DLDataType dtypes[10] = {{kDLComplex, 64, 1}, {kDLComplex, 128, 1}};
  for (int i = 0; i < 8; i++) dtypes[2 + i] = (DLDataType){kDLFloat8_e3m4 + i, 8, 1};
  for (int i = 0; i < COUNT(dtypes); i++) {
    Producer producer;
    produce_strided(&producer, DIMS(3), DIMS(2), 0);
    unsigned char *bytes = (unsigned char *)producer.data, copy[32];
    for (size_t byte = 0; byte < sizeof producer.data; byte++) bytes[byte] = byte;
    producer.plain.dl_tensor.dtype = dtypes[i];
    NDArrayHandle array = import(&producer), tail;
    int flag, width = dtypes[i].bits / 8;
    OK(MXNDArrayGetDType(array, &flag));
    CHECK(flag >= 64);
    OK(MXNDArraySlice(array, 1, 3, &tail));
    OK(MXNDArraySyncCopyToCPU(tail, copy, 2));
    CHECK(memcmp(copy, bytes + 2 * width, width) == 0 && memcmp(copy + width, bytes + 4 * width, width) == 0);
    CHECK(same_dtype(exported_dtype(tail), dtypes[i]));
    OK(MXNDArrayFree(tail));
    OK(MXNDArrayFree(array));
  }
}

TEST(packed_and_vector_types_pass_through_whole) {
  const DLDataType dtypes[] = {
      {kDLInt, 4, 1}, {kDLFloat4_e2m1fn, 4, 1}, {kDLFloat6_e2m3fn, 6, 1}, {kDLFloat4_e2m1fn, 4, 2}, {kDLFloat, 32, 4}};
  for (int i = 0; i < COUNT(dtypes); i++) {
    Producer producer;
    produce(&producer, DIMS(4));
    producer.plain.dl_tensor.dtype = dtypes[i];
    NDArrayHandle array = import(&producer), view;
    DLManagedTensor *out = export(array);
    CHECK(same_dtype(out->dl_tensor.dtype, dtypes[i]) && first_element(&out->dl_tensor) == producer.data);
    out->deleter(out);
    FAILS(MXNDArrayAt(array, 1, &view), "element");
    FAILS(MXNDArraySlice(array, 1, 2, &view), "element");
    OK(MXNDArrayFree(array));

    produce_strided(&producer, DIMS(2), DIMS(2), 0);
    producer.plain.dl_tensor.dtype = dtypes[i];
    FAILS(MXNDArrayFromDLPack(&producer.plain, false, &array), "contiguous");
  }
}

/* A refused tensor still belongs to the caller, whichever way it was offered. */
static void check_refused(DLTensor tensor, const char *words) {
  Producer producer;
  produce(&producer, DIMS(1));
  producer.plain.dl_tensor = producer.versioned.dl_tensor = tensor;
  NDArrayHandle array = NULL;
  for (int transient = 0; transient < 2; transient++) {
    FAILS(MXNDArrayFromDLPack(&producer.plain, transient, &array), words);
    FAILS(MXNDArrayFromDLPackVersioned(&producer.versioned, transient, &array), words);
  }
  CHECK(array == NULL && producer.releases == 0);
}

#define REFUSED(change, words)                          \
  do {                                                  \
    check_row = #change;                                \
    Producer sound;                                     \
    produce_strided(&sound, DIMS(2, 3), DIMS(3, 1), 0); \
    DLTensor t = sound.plain.dl_tensor;                 \
    change;                                             \
    check_refused(t, words);                            \
  } while (0)

TEST(a_malformed_tensor_is_refused_and_not_released) {
  int64_t ones[65];
  for (int i = 0; i < COUNT(ones); i++) ones[i] = 1;
  REFUSED(t.data = NULL, "data");
  REFUSED(t.shape = NULL, "shape");
  REFUSED(t.ndim = -1, "-1");
  REFUSED((t.ndim = 65, t.shape = t.strides = ones), "64");
  REFUSED(t.shape[1] = -3, "-3");
  REFUSED(t.shape[0] = t.shape[1] = INT64_C(1) << 32, "overflow");
  REFUSED((t.shape[0] = INT64_C(1) << 61, t.strides = NULL), "overflow");
  REFUSED(t.strides[0] = INT64_MAX, "overflow");
  REFUSED(t.strides[1] = INT64_MIN, "overflow");
  REFUSED(t.byte_offset = UINT64_MAX, "overflow");
  REFUSED(t.dtype.code = 200, "200");
  REFUSED(t.dtype.bits = 0, "bits");
  REFUSED(t.dtype.lanes = 0, "lanes");
}

static int64_t near_an_edge(unsigned *seed) {
  static const int64_t edges[] = {0, -1, -3, INT32_MAX, INT64_MAX / 16, INT64_MAX / 4, INT64_MAX, INT64_MIN};
  return rand_r(seed) % 6 ? 1 + rand_r(seed) % 4 : edges[rand_r(seed) % COUNT(edges)];
}

/* The usual tensor has a shorter way in, which a transient one never takes. */
TEST(an_import_has_one_outcome_whether_or_not_it_is_transient) {
  unsigned seed = 1;
  int accepted = 0;
  for (int round = 0; round < 4000; round++) {
    Dims shape = {.ndim = round % 6}, strides = shape;
    for (int axis = 0; axis < shape.ndim; axis++) {
      shape.at[axis] = near_an_edge(&seed), strides.at[axis] = near_an_edge(&seed);
    }
    Producer producer;
    produce_strided(&producer, shape, strides, 0);
    DLTensor *tensor = &producer.plain.dl_tensor;
    tensor->byte_offset = near_an_edge(&seed);
    tensor->dtype.bits = 8 << rand_r(&seed) % 4;
    if (rand_r(&seed) % 3 == 0) tensor->strides = NULL;

    NDArrayHandle kept, transient;
    int status = MXNDArrayFromDLPack(&producer.plain, false, &kept);
    CHECK_EQ(MXNDArrayFromDLPack(&producer.plain, true, &transient), status);
    if (status) continue;
    DLManagedTensor *one = export(kept), *other = export(transient);
    const DLTensor *a = &one->dl_tensor, *b = &other->dl_tensor;
    CHECK(a->data == b->data && memcmp(&a->dtype, &b->dtype, sizeof a->dtype) == 0);
    CHECK(has_shape(kept, shape) && has_shape(transient, shape));
    for (int axis = 0; axis < shape.ndim; axis++) CHECK_EQ(a->strides[axis], b->strides[axis]);
    one->deleter(one), other->deleter(other);
    OK(MXNDArrayFree(kept) | MXNDArrayFree(transient));
    accepted++;
  }
  CHECK(accepted > 1000 && accepted < 3500);
}

TEST(a_foreign_device_is_refused_by_name) {
  REFUSED(t.device.device_type = kDLOpenCL, "OpenCL");
  REFUSED(t.device.device_type = kDLMetal, "Metal");
  REFUSED(t.device.device_type = kDLROCM, "ROCM");
  REFUSED(t.device.device_type = 1234, "1234");
}
