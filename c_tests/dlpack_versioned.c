/* DLPack 1.x: versions and flags. */
#include "arrays.h"

TEST(the_major_version_is_checked_before_any_other_field) {
  /* Only the version is allocated, so a memory checker sees any further read. */
  DLPackVersion *version = malloc(sizeof *version);
  NDArrayHandle array;
  for (int transient = 0; transient < 2; transient++) {
    *version = (DLPackVersion){2, 0};
    FAILS(MXNDArrayFromDLPackVersioned(version, transient, &array), "2.0");
    *version = (DLPackVersion){0, 8};
    FAILS(MXNDArrayFromDLPackVersioned(version, transient, &array), "0.8");
  }
  free(version);
}

TEST(a_newer_minor_version_is_accepted) {
  Producer producer;
  produce(&producer, DIMS(3));
  producer.versioned.version.minor = 99;
  NDArrayHandle array = import_versioned(&producer);
  DLManagedTensorVersioned *out = export_versioned(array);
  CHECK(out->version.major == 1 && out->version.minor <= DLPACK_MINOR_VERSION && out->flags == 0);
  CHECK(first_element(&out->dl_tensor) == producer.data);
  OK(MXNDArrayFree(array));
  out->deleter(out);
  CHECK(producer.releases == 1 && producer.released == &producer.versioned);
}

static uint64_t flags_after_passing_through(uint64_t flags, DLDataType dtype) {
  Producer producer;
  produce(&producer, DIMS(4));
  producer.versioned.flags = flags;
  producer.versioned.dl_tensor.dtype = dtype;
  NDArrayHandle array = import_versioned(&producer);
  DLManagedTensorVersioned *out = export_versioned(array);
  flags = out->flags;
  out->deleter(out);
  OK(MXNDArrayFree(array));
  return flags;
}

TEST(flags_that_describe_the_data_survive_re_export) {
  const uint64_t read_only = DLPACK_FLAG_BITMASK_READ_ONLY;
  const uint64_t padded = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  CHECK_EQ(flags_after_passing_through(read_only, (DLDataType){kDLFloat, 32, 1}), read_only);
  CHECK_EQ(flags_after_passing_through(padded, (DLDataType){kDLFloat4_e2m1fn, 4, 1}), padded);
}

/* The flag promises the consumer sole ownership, which a shared export cannot give. */
TEST(a_re_export_does_not_claim_to_be_a_copy) {
  CHECK_EQ(flags_after_passing_through(DLPACK_FLAG_BITMASK_IS_COPIED, (DLDataType){kDLFloat, 32, 1}), 0);
}

TEST(a_read_only_array_and_its_views_refuse_writes_and_the_unversioned_export) {
  Producer producer;
  produce(&producer, DIMS(2));
  producer.versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  NDArrayHandle arrays[4] = {import_versioned(&producer)}, source = counting(DIMS(2));
  OK(MXNDArraySlice(arrays[0], 0, 2, &arrays[1]));
  OK(MXNDArrayReshape(arrays[0], 1, (int[]){-1}, &arrays[2]));
  OK(MXNDArrayFromDLPackVersioned(export_versioned(arrays[0]), false, &arrays[3]));
  for (int i = 0; i < COUNT(arrays); i++) {
    DLManagedTensorHandle out;
    FAILS(MXNDArraySyncCopyFromCPU(arrays[i], (float[]){8, 9}, 2), "read-only");
    FAILS(MXNDArraySyncCopyFromNDArray(arrays[i], source, -1), "read-only");
    FAILS(MXNDArrayToDLPack(arrays[i], &out), "MXNDArrayToDLPackVersioned");
    CHECK(holds(arrays[i], DIMS(0, 1)));
    OK(MXNDArrayFree(arrays[i]));
  }
  OK(MXNDArrayFree(source));
}

TEST(a_read_only_flag_added_to_our_own_export_is_honoured) {
  NDArrayHandle array = counting(DIMS(2)), again;
  DLManagedTensorVersioned *out = export_versioned(array);
  out->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  OK(MXNDArrayFromDLPackVersioned(out, false, &again));
  FAILS(MXNDArraySyncCopyFromCPU(again, (float[]){8, 9}, 2), "read-only");
  OK(MXNDArraySyncCopyFromCPU(array, (float[]){8, 9}, 2));
  CHECK(holds(again, DIMS(8, 9)));
  OK(MXNDArrayFree(again));
  OK(MXNDArrayFree(array));
}
