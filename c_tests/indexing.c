/* Basic indexing, transposition, assignment and the table of dtypes. tests/python compares them with NumPy. */
#include "arrays.h"

TEST(an_index_gives_numpys_view) {
  NDArrayHandle array = counting(DIMS(2, 2, 3)), view, scalar;
  const MXIndexItem items[] = {{MXIndexKind_Position, -1, 0, 0},
                               {MXIndexKind_NewAxis, 0, 0, 0},
                               {MXIndexKind_Ellipsis, 0, 0, 0},
                               {MXIndexKind_Slice, INT64_MAX, INT64_MIN, -2}};
  OK(MXNDArrayIndex(array, COUNT(items), items, &view));
  OK(MXNDArrayFree(array));
  CHECK(has_shape(view, DIMS(1, 2, 2)) && holds(view, DIMS(8, 6, 11, 9)));
  OK(MXNDArrayIndex(view, 3, (MXIndexItem[]){items[0], items[0], items[0]}, &scalar));
  CHECK(has_shape(scalar, (Dims){0}) && holds(scalar, DIMS(9)));
  OK(MXNDArrayFree(view));
  OK(MXNDArrayFree(scalar));
}

TEST(a_bad_index_is_refused) {
  NDArrayHandle array = counting(DIMS(3)), view = NULL;
  FAILS(MXNDArrayIndex(array, 1, &(MXIndexItem){4, 0, 0, 0}, &view), "kind 4");
  FAILS(MXNDArrayIndex(array, 1, &(MXIndexItem){MXIndexKind_Position, INT64_MIN, 0, 0}, &view), "bounds");
  FAILS(MXNDArrayIndex(array, 1, &(MXIndexItem){MXIndexKind_Slice, 0, 3, 0}, &view), "step");
  FAILS(MXNDArrayIndex(array, 1, NULL, &view), "items is NULL");
  FAILS(MXNDArrayIndex(array, -1, NULL, &view), "-1 items");
  MXIndexItem axes[64];
  for (int i = 0; i < COUNT(axes); i++) axes[i] = (MXIndexItem){MXIndexKind_NewAxis, 0, 0, 0};
  FAILS(MXNDArrayIndex(array, COUNT(axes), axes, &view), "64");
  CHECK(view == NULL);
  OK(MXNDArrayIndex(array, 1, &(MXIndexItem){MXIndexKind_Slice, INT64_MAX, INT64_MIN, INT64_MIN}, &view));
  CHECK(holds(view, DIMS(2)));
  OK(MXNDArrayFree(view));
  OK(MXNDArrayFree(array));
}

TEST(an_assignment_broadcasts_through_a_transposed_view) {
  NDArrayHandle array = counting(DIMS(2, 3)), column = counting(DIMS(1, 1, 2)), transposed;
  FAILS(MXNDArrayTranspose(array, 2, (int[]){0, 0}, &transposed), "once");
  OK(MXNDArrayTranspose(array, 0, NULL, &transposed));
  FAILS(MXNDArrayAssign(array, column), "broadcast");
  CHECK(holds(transposed, DIMS(0, 3, 1, 4, 2, 5)));
  OK(MXNDArrayAssign(transposed, column));
  CHECK(holds(array, DIMS(0, 0, 0, 1, 1, 1)));
  NDArrayHandle all[] = {array, column, transposed};
  for (int i = 0; i < COUNT(all); i++) OK(MXNDArrayFree(all[i]));
}

TEST(each_listed_dtype_is_what_an_array_of_its_flag_reports) {
  const MXDTypeInfo *dtypes;
  size_t count;
  OK(MXListDTypes(&dtypes, &count));
  CHECK(count >= 24 && strcmp(dtypes[MXDType_Bfloat16].name, "bfloat16") == 0);
  for (size_t i = 0; i < count; i++) {
    NDArrayHandle array;
    int code, bits, lanes;
    OK(MXNDArrayCreate64(NULL, 0, CPU, 0, 0, dtypes[i].flag, &array));
    OK(MXNDArrayGetDLPackDType(array, &code, &bits, &lanes));
    CHECK(code == dtypes[i].code && bits == dtypes[i].bits);
    OK(MXNDArrayFree(array));
  }
}

TEST(a_copy_is_new_contiguous_and_cast) {
  NDArrayHandle array = counting(DIMS(2, 3)), transposed, copy, refused = NULL;
  OK(MXNDArrayTranspose(array, 0, NULL, &transposed));
  OK(MXNDArrayCopy(transposed, CPU, 3, MXDType_Int8, &copy));
  OK(MXNDArrayWaitToRead(copy));
  CHECK(has_shape(copy, DIMS(3, 2)) && memcmp(data_of(copy), (int8_t[]){0, 3, 1, 4, 2, 5}, 6) == 0);
  FAILS(MXNDArrayCopy(array, 4, 0, FLOAT32, &refused), "dev_type is 4");
  FAILS(MXNDArrayCopy(array, CPU, 0, 99, &refused), "99");
  FAILS(MXNDArrayCopy(array, CPU, 0, FLOAT32, NULL), "NULL");
  CHECK(refused == NULL);
  NDArrayHandle arrays[] = {array, transposed, copy};
  for (int i = 0; i < COUNT(arrays); i++) OK(MXNDArrayFree(arrays[i]));
}
