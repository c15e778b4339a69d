// Tests the C++ layer's arrays, tensors, operators and errors.
#include <array>

#include "throws.h"

template <typename T>
constexpr bool is_move_only = std::is_nothrow_move_constructible_v<T> && !std::is_copy_constructible_v<T>;

static_assert(is_move_only<Array> && is_move_only<Tensor> && is_move_only<UnversionedTensor>);
static_assert(is_move_only<Completion> && is_move_only<ContextGuard> && is_move_only<KVStore>);
static_assert(sizeof(Array) == sizeof(void *) && sizeof(Tensor) == sizeof(void *));

static bool is(const Dims &dims, const std::vector<int64_t> &items) {
  return std::equal(dims.begin(), dims.end(), items.begin(), items.end());
}

TEST(an_array_describes_itself) {
  Array array = Array::empty({2, 3}, MXDType_Int16, cpu(3));
  CHECK(is(array.shape(), {2, 3}) && is(array.strides(), {3, 1}) && array.size() == 6);
  CHECK(array.dtype() == MXDType_Int16 && array.storage_type() == MXStorageType_Dense);
  CHECK(array.context().dev_id == 3 && !array.is_read_only());
  CHECK(Array::empty(array.shape()).shape() == array.shape());
  CHECK(Array::empty({}).size() == 1 && Array::empty({0}).size() == 0);
  CHECK(is(Array::empty(std::array<int64_t, 1>{4}).shape(), {4}));
}

TEST(a_shape_survives_the_next_call_and_has_room_for_the_highest_rank) {
  std::vector<int64_t> ones(Dims::kMaxRank, 1);
  Dims first = Array::empty(ones).shape(), second = Array::empty({7}).shape();
  CHECK(is(first, ones) && first != second);
  first = second;
  CHECK(is(Dims(first), {7}));
  ones.push_back(1);
  THROWS(Value, "64", Array::empty(ones));
}

TEST(a_move_hands_the_handle_on_and_frees_the_one_it_replaces) {
  Array first = vector_of({1}), second = vector_of({2});
  ArrayRef replaced = second;
  second = std::move(first);
  CHECK(!first && holds(second, {1}));
  THROWS(Handle, "NULL", first.shape());
  THROWS(Handle, "stale", replaced.shape());

  Array &same = second;
  second = std::move(same);
  CHECK(holds(Array::adopt(second.release()), {1}) && !second);
}

TEST(views_share_memory_and_outlive_their_array) {
  Array array = Array::from_values<float>({3, 2}, {0, 1, 2, 3, 4, 5});
  Array row = array.at(1), rows = array.slice(1, 3), flat = array.reshape({-1}), turned = array.transpose();
  array = array.share();
  row.assign(vector_of({9}));
  array = {};
  CHECK(holds(rows, {9, 9, 4, 5}) && is(flat.shape(), {6}) && holds(turned, {0, 9, 4, 1, 9, 5}));
  THROWS(Index, "MXNDArrayAt64", rows.at(2));
}

TEST(typed_access_refuses_another_dtype) {
  Array array = vector_of({1, 2});
  int32_t integers[2] = {};
  THROWS(Type, "holds float32, but the C++ type is int32", array.copy_to(integers, 2));
  THROWS(Type, "int32", array.copy_from(integers, 2));
  THROWS(Type, "float64", array.data<const double>());
  THROWS(Type, "holds nothing", Array::from_call(MXNDArrayCreateNone).data<float>());
  THROWS(Value, "3", Array::from_values<float>({2}, {1, 2, 3}));
  CHECK_EQ(array.data<float>()[1], 2);
}

template <typename... Types>
static void check_dtypes() {
  auto agrees = [](auto value) {
    return Array::from_memory(&value, {}, {}, nullptr).dtype() == dtype_of<decltype(value)>;
  };
  CHECK((agrees(Types{}) && ...));
}

TEST(each_element_type_has_the_same_dtype_under_both_names) {
  check_dtypes<bool, int8_t, int16_t, int32_t, long, long long, uint8_t, uint16_t, uint32_t, uint64_t, float, double,
               std::complex<float>, std::complex<double>>();
}

TEST(an_owner_lives_until_the_last_export_is_gone) {
  auto buffer = std::make_shared<Floats>(Floats{0, 1, 2, 3});
  Tensor tensor = Array::from_memory(buffer->data(), {2}, {2}, buffer).to_dlpack();
  UnversionedTensor again = Array::from_dlpack(std::move(tensor)).to_unversioned_dlpack();
  Array array = Array::from_dlpack(std::move(again));
  CHECK(!tensor && !again && holds(array, {0, 2}) && buffer.use_count() == 2);
  array = {};
  CHECK_EQ(buffer.use_count(), 1);
}

TEST(a_refused_import_drops_an_owner_and_leaves_a_tensor) {
  auto buffer = std::make_shared<float>();
  THROWS(Value, "2 strides for 1 axes", Array::from_memory(buffer.get(), {1}, {1, 1}, buffer));
  THROWS(Value, "-1", Array::from_memory(buffer.get(), {-1}, {}, buffer));
  CHECK_EQ(buffer.use_count(), 1);

  Tensor tensor = vector_of({1}).to_dlpack();
  tensor->version.major = 2;
  THROWS(Buffer, "version", Array::from_dlpack(std::move(tensor)));
  CHECK(tensor);
}

TEST(const_memory_gives_a_read_only_array) {
  static const float values[] = {1, 2};
  Array array = Array::from_memory(values, {2}, {}, nullptr);
  CHECK(array.is_read_only() && array.data<const float>() == values);
  THROWS(Buffer, "read-only", array.data<float>());
}

TEST(an_operator_takes_any_list_of_arrays) {
  std::vector<Array> owned;
  for (float value : {1.f, 2.f}) owned.push_back(vector_of({value}));
  std::vector<ArrayRef> borrowed(owned.begin(), owned.end());
  Operator add("add_n");
  CHECK(holds(add(owned), {3}) && holds(add(borrowed), {3}) && holds(add({owned[1], vector_of({5})}), {7}));
  CHECK(holds(add.all(owned).at(0), {3}));

  Operator("_mul_scalar").into(owned[1], owned[1], {{"scalar", std::to_string(4)}});
  CHECK(holds(owned[1], {8}));
  CHECK(holds(Operator("_full")({}, {{"shape", "(2,)"}, {"value", "6"}}), {6, 6}));
}

TEST(an_operator_refuses_bad_arguments) {
  Array array = vector_of({1});
  THROWS(Key, "no_such", Operator("no_such"));
  THROWS(Value, "outputs is empty", Operator("negative").into({}, array));
  THROWS(Value, "33 parameters", Operator("negative")(array, std::vector<Param>(33, {"a", "b"})));
}

template <typename Action>
static Error error_of(Action action) {
  try {
    action();
  } catch (const Error &error) {
    return error;
  }
  FAIL("nothing was thrown");
}

TEST(an_error_keeps_the_detail_of_its_own_call) {
  Array array = vector_of({1, 2});
  Error shrinks = error_of([&] { array.reshape({1}); });
  Error missing = error_of([] { Array::from_call(MXRecordIOReaderCreate, "no-such-file.rec"); });
  Error gather = error_of([&] { Operator("gather_nd")({array, vector_of({2})}).wait_to_read(); });
  // The layer throws this error itself, while the thread's last detail is still GatherIndex.
  Error wrong_type = error_of([&] { array.data<int>(); });
  CHECK_EQ(shrinks.detail(), MXErrorDetail_ReshapeShrinks);
  CHECK_EQ(missing.detail(), MXErrorDetail_FileNotFound);
  CHECK_EQ(gather.detail(), MXErrorDetail_GatherIndex);
  CHECK_EQ(wrong_type.detail(), MXErrorDetail_None);
}

TEST(several_results_come_only_from_all) {
  Array weight = vector_of({3}), gradient = vector_of({1});
  Operator update("multi_sgd_update");
  std::vector<ArrayRef> inputs = {weight, gradient, weight, gradient};
  std::vector<Param> params = {{"num_weights", "2"}, {"lrs", "(1, 2)"}, {"wds", "(0, 0)"}};
  std::vector<Array> results = update.all(inputs, params);
  CHECK(results.size() == 2 && holds(results[0], {2}) && holds(results[1], {1}));
  THROWS(Value, "2 results", update(inputs, params));
}

TEST(only_an_array_that_is_not_contiguous_is_copied) {
  Array matrix = Array::from_values<float>({2, 2}, {1, 2, 3, 4}), transposed = matrix.transpose();
  CHECK(matrix.is_contiguous() && matrix.contiguous().data() == matrix.data() && !transposed.is_contiguous());
  Array copy = transposed.contiguous();
  CHECK(copy.is_contiguous() && holds(copy, {1, 3, 2, 4}));
}
