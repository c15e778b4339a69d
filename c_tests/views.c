/* Slices, rows and reshapes: their shapes, and that they share memory. */
#include "arrays.h"

TEST(a_write_through_any_view_reaches_the_array) {
  NDArrayHandle array = counting(DIMS(3, 2)), views[6];
  OK(MXNDArraySlice(array, 1, 3, &views[0]));
  OK(MXNDArraySlice64(array, 2, 3, &views[1]));
  OK(MXNDArrayAt(array, 1, &views[2]));
  OK(MXNDArrayAt64(array, 2, &views[3]));
  OK(MXNDArrayDetach(array, &views[4]));
  OK(MXShallowCopyNDArray(array, &views[5]));
  const Dims shapes[] = {DIMS(2, 2), DIMS(1, 2), DIMS(2), DIMS(2), DIMS(3, 2), DIMS(3, 2)};
  const int offsets[] = {2, 4, 2, 4, 0, 0};
  for (int i = 0; i < COUNT(views); i++) {
    CHECK(has_shape(views[i], shapes[i]));
    CHECK(data_of(views[i]) == (float *)data_of(array) + offsets[i]);
  }
  OK(MXNDArraySyncCopyFromCPU(views[2], (float[]){8, 9}, 2));
  OK(MXNDArrayFree(array));
  CHECK(holds(views[5], DIMS(0, 1, 8, 9, 4, 5)));
  for (int i = 0; i < COUNT(views); i++) OK(MXNDArrayFree(views[i]));
}

TEST(a_read_only_view_refuses_writes_and_sees_those_to_the_array) {
  NDArrayHandle array = counting(DIMS(2)), view;
  OK(MXNDArrayAsReadOnly(array, &view));
  CHECK(MXNDArraySyncCopyFromCPU(view, (float[]){6, 7}, 2) == -1 && MXGetLastErrorKind() == MXErrorKind_Buffer);
  OK(MXNDArraySyncCopyFromCPU(array, (float[]){8, 9}, 2));
  OK(MXNDArrayFree(array));
  CHECK(holds(view, DIMS(8, 9)));
  OK(MXNDArrayFree(view));
  CHECK(MXNDArrayAsReadOnly(array, &view) == -1 && MXGetLastErrorKind() == MXErrorKind_Handle);
}

TEST(views_of_a_strided_array_follow_its_strides) {
  Producer producer;
  produce_strided(&producer, DIMS(3, 2), DIMS(-1, 6), 2);
  NDArrayHandle array = import(&producer), slice, row, padded, flat;
  OK(MXNDArraySlice(array, 1, 3, &slice));
  OK(MXNDArrayAt(slice, 1, &row));
  OK(MXNDArrayReshape(array, 3, (int[]){3, 1, 2}, &padded));
  CHECK(holds(slice, DIMS(1, 7, 0, 6)) && holds(row, DIMS(0, 6)) && holds(padded, DIMS(2, 8, 1, 7, 0, 6)));
  /* A reshape shares memory or fails: a silent copy would lose writes. */
  FAILS(MXNDArrayReshape(array, 1, (int[]){6}, &flat), "cop");
  NDArrayHandle all[] = {array, slice, row, padded};
  for (int i = 0; i < COUNT(all); i++) OK(MXNDArrayFree(all[i]));
}

TEST(an_index_out_of_range_is_refused) {
  NDArrayHandle array = counting(DIMS(3, 2)), scalar, view = NULL;
  FAILS(MXNDArraySlice(array, 0, 4, &view), "4");
  FAILS(MXNDArraySlice(array, 2, 1, &view), "2");
  FAILS(MXNDArraySlice64(array, -1, 2, &view), "-1");
  FAILS(MXNDArrayAt(array, 3, &view), "3");
  FAILS(MXNDArrayAt(array, UINT32_MAX, &view), "4294967295");
  FAILS(MXNDArrayAt64(array, -1, &view), "-1");
  FAILS(MXNDArrayAt64(array, INT64_MAX, &view), "9223372036854775807");
  Producer producer;
  produce(&producer, (Dims){0});
  scalar = import(&producer);
  FAILS(MXNDArraySlice(scalar, 0, 1, &view), "no axis");
  FAILS(MXNDArrayAt(scalar, 0, &view), "no axis");
  CHECK(view == NULL);
  OK(MXNDArrayFree(scalar));
  OK(MXNDArrayFree(array));
}

/* conformance/ compares the reshapes that succeed with MXNet's. */
TEST(an_impossible_reshape_is_refused) {
  struct {
    const char *name;
    Dims request;
  } cases[] = {
      {"too many elements", DIMS(5, 5)},
      {"too few, where MXNet drops the rest", DIMS(2, 2)},
      {"two extents to infer", DIMS(-1, -1)},
      {"no whole quotient", DIMS(5, -1)},
      {"0 past the last axis", DIMS(0, 0, 0, 0)},
      {"-3 with one axis left", DIMS(0, 0, -3)},
      {"-4 without its factors", DIMS(0, 0, -4, 2)},
      {"-4 with two factors to infer", DIMS(-4, -1, -1, -2)},
      {"-4 with wrong factors", DIMS(-4, 3, 1, -2)},
      {"-4 with a zero factor", DIMS(-4, 0, -1, -2)},
      {"an unknown code", DIMS(-5, 24)},
      {"a product that wraps round to 24", DIMS((INT64_C(1) << 61) + 3, 8)},
  };
  NDArrayHandle array = counting(DIMS(2, 3, 4)), view = NULL;
  for (int i = 0; i < COUNT(cases); i++) {
    check_row = cases[i].name;
    FAILS(MXNDArrayReshape64(array, cases[i].request.ndim, cases[i].request.at, false, &view), "shape");
  }
  CHECK(view == NULL);
  OK(MXNDArrayFree(array));
}

TEST(an_extent_cannot_be_inferred_from_no_elements) {
  Producer producer;
  produce(&producer, DIMS(0, 3));
  NDArrayHandle empty = import(&producer), view;
  FAILS(MXNDArrayReshape(empty, 2, (int[]){0, -1}, &view), "shape");
  OK(MXNDArrayFree(empty));
}
