// Tests the C++ layer's key-value store.
#include "../scratch.h"
#include "throws.h"

static bool stores(const KVStore &store, Keys key, float value) {
  Array output = Array::empty({1});
  store.pull(key, output);
  return holds(output, {value});
}

TEST(keys_are_integers_or_strings_alone_or_in_lists) {
  Array one = vector_of({1}), two = vector_of({2});
  KVStore by_integer, by_string("device");
  by_integer.init({0}, one);
  by_integer.init(std::vector<int>{1, 2}, {one, two});
  by_integer.push({0, 0}, {one, two});
  CHECK(stores(by_integer, 0, 3) && stores(by_integer, 2, 2));

  by_string.init(std::vector<const char *>{"a", "b"}, {one, two});
  by_string.push({"a", "a"}, {two, two});
  KVStore moved = std::move(by_string);
  CHECK(stores(moved, "a", 4) && stores(moved, std::string("b"), 2));
  CHECK(moved.rank() == 0 && moved.group_size() == 1);
  moved.barrier();
  THROWS(Key, "\"c\"", moved.push("c", one));
}

TEST(lists_of_different_lengths_are_refused) {
  Array one = vector_of({1});
  KVStore store;
  THROWS(Value, "2 keys for 1 arrays", store.init({1, 2}, one));
  THROWS(Value, "1 keys for 0 arrays", store.pull_rows(1, one, {}));
}

TEST(an_optimizer_updates_and_rows_are_pulled) {
  auto sparse = [](ArrayRef dense) { return Operator("cast_storage")(dense, {{"stype", "row_sparse"}}); };
  Array table = sparse(Array::from_values<float>({3, 1}, {1, 2, 3})), rows = sparse(table);
  KVStore store;
  store.init("table", table);
  store.set_optimizer("sgd", {{"learning_rate", "0.5"}});
  store.push("table", table);
  store.pull_rows("table", rows, Array::from_values<int64_t>({1}, {2}));
  CHECK(holds(Array::from_call(MXNDArrayGetDataView, rows.get()), {1.5}));
}

TEST(an_updater_gets_its_key_and_may_replace_itself) {
  KVStore store;
  std::string seen;
  store.init("w", vector_of({1}));
  store.set_updater([&, add = Operator("add_n")](const char *key, ArrayRef pushed, ArrayRef stored) {
    store.set_updater([&](int number, ArrayRef, ArrayRef) { seen += std::to_string(number); });
    add.into(stored, {stored, pushed});
    seen += key;
  });
  store.push("w", vector_of({2}));
  store.push("w", vector_of({2}));
  CHECK(seen == "w0" && stores(store, "w", 3));
}

TEST(an_updaters_exception_comes_out_of_the_push_that_it_ran_in) {
  Array one = vector_of({1});
  KVStore store;
  store.init({1, 2, 3}, {one, one, one});
  store.set_updater([&](int key, ArrayRef, ArrayRef stored) {
    if (key == 1) throw Error(MXErrorKind_Index, "key one");
    if (key == 2) store.push(3, one);
    stored.assign(vector_of({5}));
  });
  THROWS(Index, "key one", store.push({1, 2}, {one, one}));
  CHECK(stores(store, 1, 1) && stores(store, 2, 5) && stores(store, 3, 5));
  store.push(3, one);
}

TEST(an_updater_may_return_the_stored_array_and_no_other) {
  Array one = vector_of({1});
  KVStore store;
  store.init(1, one);
  store.set_updater([](int, ArrayRef pushed, ArrayRef stored) { return Operator("add_n")({stored, pushed}); });
  THROWS(Type, "would have no effect", store.push(1, one));
  store.set_updater([](int, ArrayRef pushed, ArrayRef stored) {
    Operator("add_n").into(stored, {stored, pushed});
    return stored;
  });
  store.push(1, one);
  CHECK(stores(store, 1, 2));
}

TEST(an_updaters_exception_fails_a_push_that_c_made) {
  Array one = vector_of({1});
  KVStore store;
  store.init(1, one);
  store.set_updater([](int, ArrayRef, ArrayRef) { throw std::runtime_error("no good"); });
  int key = 1;
  NDArrayHandle value = one.get();
  FAILS(MXKVStorePush(store.get(), 1, &key, &value, 0), "no good");
}

TEST(a_checkpoint_restores_keys_and_an_all_reduce_needs_none) {
  Array two = vector_of({2}), sum = Array::empty({1});
  KVStore store, resumed;
  store.init("key", two);
  store.save_checkpoint("store");
  resumed.load_checkpoint("store");
  CHECK(unlink("store") == 0);
  resumed.all_reduce(two, sum);
  CHECK(stores(resumed, "key", 2) && holds(sum, {2}));
  THROWS(Value, "2 values for 1 outputs", store.all_reduce({two, two}, sum));
}
