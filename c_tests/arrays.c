/* Making arrays, asking about them, and copying their elements. */
#include "arrays.h"

TEST(every_mxnet_dtype_is_made_aligned_copied_and_exchanged) {
  /* In the order of MXNet's flags. */
  const DLDataType dtypes[] = {
      {kDLFloat, 32, 1}, {kDLFloat, 64, 1}, {kDLFloat, 16, 1},  {kDLUInt, 8, 1}, {kDLInt, 32, 1},
      {kDLInt, 8, 1},    {kDLInt, 64, 1},   {kDLBool, 8, 1},    {kDLInt, 16, 1}, {kDLUInt, 16, 1},
      {kDLUInt, 32, 1},  {kDLUInt, 64, 1},  {kDLBfloat, 16, 1},
  };
  for (int flag = 0; flag < COUNT(dtypes); flag++) {
    NDArrayHandle array, again;
    int code, bits, lanes, flag_again;
    OK(MXNDArrayCreate((uint32_t[]){3}, 1, CPU, 0, 0, flag, &array));
    CHECK_EQ((uintptr_t)data_of(array) % 64, 0);
    OK(MXNDArrayGetDLPackDType(array, &code, &bits, &lanes));
    CHECK(code == dtypes[flag].code && bits == dtypes[flag].bits && lanes == 1);

    char in[25], out[25] = {0};
    memset(in, 1, sizeof in);
    OK(MXNDArraySyncCopyFromCPU(array, in, 3));
    OK(MXNDArrayFromDLPack(export(array), false, &again));
    OK(MXNDArrayGetDType(again, &flag_again));
    OK(MXNDArraySyncCopyToCPU(again, out, 3));
    CHECK(flag_again == flag && (int)strlen(out) == 3 * bits / 8);
    OK(MXNDArrayFree(again));
    OK(MXNDArrayFree(array));
  }
}

TEST(any_cpu_id_is_kept) {
  NDArrayHandle array, row;
  int type, id;
  OK(MXNDArrayCreate((uint32_t[]){2}, 1, CPU, 1234, 0, FLOAT32, &array));
  OK(MXNDArrayAt(array, 0, &row));
  OK(MXNDArrayGetContext(row, &type, &id));
  CHECK(type == CPU && id == 1234);
  OK(MXNDArrayFree(row));
  OK(MXNDArrayFree(array));
}

TEST(strides_and_the_read_only_state_are_reported) {
  for (int flag = 0; flag < 2; flag++) {
    Producer producer;
    produce_strided(&producer, DIMS(2, 3), DIMS(-1, 4), 1);
    producer.versioned.flags = flag * DLPACK_FLAG_BITMASK_READ_ONLY;
    NDArrayHandle array = import_versioned(&producer);
    int ndim, read_only;
    const int64_t *strides;
    OK(MXNDArrayGetStrides64(array, &ndim, &strides));
    OK(MXNDArrayIsReadOnly(array, &read_only));
    CHECK(ndim == 2 && strides[0] == -1 && strides[1] == 4 && read_only == flag);
    OK(MXNDArrayFree(array));
  }
}

TEST(the_highest_rank_survives_an_exchange) {
  int64_t shape[64];
  for (int axis = 0; axis < COUNT(shape); axis++) shape[axis] = axis % 30 ? 1 : 2;
  NDArrayHandle array, again;
  OK(MXNDArrayCreate64(shape, 64, CPU, 0, 0, FLOAT32, &array));
  OK(MXNDArrayFromDLPack(export(array), true, &again));
  OK(MXNDArrayFree(array));
  int ndim;
  const int64_t *extents;
  OK(MXNDArrayGetShape64(again, &ndim, &extents));
  CHECK(ndim == 64 && memcmp(extents, shape, sizeof shape) == 0);
  OK(MXNDArrayFree(again));
}

TEST(an_overlapping_copy_reads_before_it_writes) {
  Producer forward, backward;
  produce(&forward, DIMS(4));
  produce_strided(&backward, DIMS(4), DIMS(-1), 3);
  backward.plain.dl_tensor.data = forward.data;
  NDArrayHandle array = import(&forward), reversed = import(&backward), head, tail;
  OK(MXNDArraySyncCopyFromNDArray(array, reversed, -1));
  CHECK(holds(array, DIMS(3, 2, 1, 0)));
  OK(MXNDArraySyncCopyToCPU(reversed, forward.data, 4));
  CHECK(holds(array, DIMS(0, 1, 2, 3)));
  OK(MXNDArraySlice(array, 0, 3, &head));
  OK(MXNDArraySlice(array, 1, 4, &tail));
  OK(MXNDArraySyncCopyFromNDArray(tail, head, -1));
  CHECK(holds(array, DIMS(0, 0, 1, 2)));
  NDArrayHandle all[] = {array, reversed, head, tail};
  for (int i = 0; i < COUNT(all); i++) OK(MXNDArrayFree(all[i]));
}
