// SPDX-License-Identifier: Apache-2.0

// The key-value store. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_KVSTORE_HPP_
#define MXBRIDGE_CPP_KVSTORE_HPP_

#include <mxbridge/cpp/operator.hpp>

#include <exception>
#include <forward_list>

namespace mxbridge {

/// A parameter type for a key or a list of keys, all `int` or all C strings. It points into its argument, so do not
/// store it.
class Keys {
 public:
  Keys(const int &key) : integers_(&key), size_(1) {}
  Keys(const char *key) : string_(key), size_(1), are_strings_(true) {}
  Keys(const std::string &key) : Keys(key.c_str()) {}
  Keys(std::initializer_list<int> keys) : integers_(std::data(keys)), size_(keys.size()) {}
  Keys(const std::vector<int> &keys) : integers_(keys.data()), size_(keys.size()) {}
  Keys(std::initializer_list<const char *> keys) : strings_(std::data(keys)), size_(keys.size()), are_strings_(true) {}
  Keys(const std::vector<const char *> &keys) : strings_(keys.data()), size_(keys.size()), are_strings_(true) {}

 private:
  friend class KVStore;

  const char **strings() const noexcept { return const_cast<const char **>(strings_ ? strings_ : &string_); }

  /// The number of keys. Throws unless there are as many arrays, which the C calls cannot check: they take one length.
  uint32_t count_with(Arrays arrays) const {
    if (size_ != static_cast<size_t>(arrays.size())) {
      detail::refuse(MXErrorKind_Value, "there are %zu keys for %zu arrays", size_, arrays.size());
    }
    return static_cast<uint32_t>(size_);
  }

  const int *integers_ = nullptr;
  const char *const *strings_ = nullptr;
  const char *string_ = nullptr;
  size_t size_;
  bool are_strings_ = false;
};

/// A store that the destructor frees. Each call takes one array for each key, and a key may repeat.
class KVStore {
 public:
  explicit KVStore(const char *type = "local") : handle_(detail::result_of<KVStoreHandle>(MXKVStoreCreate, type)) {}

  KVStoreHandle get() const noexcept { return handle_.get(); }
  int rank() const { return detail::result_of<int>(MXKVStoreGetRank, get()); }
  int group_size() const { return detail::result_of<int>(MXKVStoreGetGroupSize, get()); }
  void barrier() const { check(MXKVStoreBarrier(get())); }

  void init(Keys keys, Arrays values) const { check(call(MXKVStoreInit, MXKVStoreInitEx, keys, values)); }

  /// Rethrows the first exception of an updater, after the updater has run for every key.
  void push(Keys keys, Arrays values) const {
    auto push_all = [&] { return call(MXKVStorePush, MXKVStorePushEx, keys, values, 0); };
    if (updaters_.empty()) return check(push_all());
    Thrown thrown;
    int status = push_all();
    if (thrown.exception) std::rethrow_exception(thrown.exception);
    check(status);
  }

  /// Copies the stored values into the outputs, which may be sparse.
  void pull(Keys keys, Arrays outputs) const { check(call(MXKVStorePull, MXKVStorePullEx, keys, outputs, 0)); }

  void pull_rows(Keys keys, Arrays outputs, Arrays row_ids) const {
    keys.count_with(row_ids);
    check(call(MXKVStorePullRowSparse, MXKVStorePullRowSparseEx, keys, outputs, row_ids.handles(), 0));
  }

  /// Sums each value over the ranks, into the output at its position. No updater or optimizer sees it.
  void all_reduce(Arrays values, Arrays outputs) const {
    if (values.size() != outputs.size()) {
      detail::refuse(MXErrorKind_Value, "there are %zu values for %zu outputs", values.size(), outputs.size());
    }
    check(MXKVStoreAllReduce(get(), static_cast<uint32_t>(values.size()), values.handles(), outputs.handles()));
  }

  void save_checkpoint(const std::string &path) const { check(MXKVStoreSaveCheckpoint(get(), path.c_str())); }
  void load_checkpoint(const std::string &path) { check(MXKVStoreLoadCheckpoint(get(), path.c_str())); }

  /// Setting the same optimizer again keeps the settings that `params` omits. The value "None" resets a setting.
  void set_optimizer(const char *name, List<Param> params = {}) {
    detail::ParamLists lists(params);
    check(MXKVStoreSetOptimizer(get(), name, static_cast<uint32_t>(lists.size), lists.keys, lists.values));
  }

  /// Makes each push call `function(key, ArrayRef pushed, ArrayRef stored)`, where `key` is an `int` or a
  /// `const char*`. The function changes `stored` in place, and lives as long as the store. If it returns another
  /// array than `stored`, which would have no effect, the push fails.
  template <typename Function>
  void set_updater(Function function) {
    MXKVStoreUpdater *by_integer = nullptr;
    MXKVStoreStrUpdater *by_string = nullptr;
    constexpr bool takes_integers = std::is_invocable_v<Function &, int, ArrayRef, ArrayRef>;
    constexpr bool takes_strings = std::is_invocable_v<Function &, const char *, ArrayRef, ArrayRef>;
    static_assert(takes_integers || takes_strings, "an updater takes a key and two ArrayRefs");
    if constexpr (takes_integers) by_integer = update<Function, int>;
    if constexpr (takes_strings) by_string = update<Function, const char *>;
    updaters_.push_front(std::make_shared<Function>(std::move(function)));
    check(MXKVStoreSetUpdaterEx(get(), by_integer, by_string, updaters_.front().get()));
  }

 private:
  /// Carries an updater's exception past the C frames to the `push` that called the updater. Pushes may nest.
  struct Thrown {
    static inline thread_local Thrown *innermost = nullptr;

    std::exception_ptr exception;
    Thrown *outer = std::exchange(innermost, this);

    ~Thrown() { innermost = outer; }
  };

  template <typename Function, typename Key>
  static void update(Key key, NDArrayHandle recv, NDArrayHandle local, void *function) noexcept {
    Array pushed = Array::adopt(recv), stored = Array::adopt(local);
    try {
      auto call = [&]() -> decltype(auto) {
        return (*static_cast<Function *>(function))(key, ArrayRef(pushed), ArrayRef(stored));
      };
      if constexpr (!std::is_convertible_v<decltype(call()), ArrayRef>) {
        call();
      } else if (ArrayRef(call()).get() != local) {
        throw Error(MXErrorKind_Type, "the updater returned an array, which would have no effect; assign it to stored");
      }
    } catch (...) {
      constexpr bool skip_later_keys = false;
      MXKVStoreFailUpdate(detail::current_message(), skip_later_keys);
      Thrown *thrown = Thrown::innermost;
      if (thrown && !thrown->exception) thrown->exception = std::current_exception();
    }
  }

  template <typename ByInteger, typename ByString, typename... Rest>
  int call(ByInteger by_integer, ByString by_string, const Keys &keys, Arrays arrays, Rest... rest) const {
    uint32_t count = keys.count_with(arrays);
    return keys.are_strings_ ? by_string(get(), count, keys.strings(), arrays.handles(), rest...)
                             : by_integer(get(), count, keys.integers_, arrays.handles(), rest...);
  }

  /// Every updater that was ever set stays alive, because an updater may replace itself while it runs.
  std::forward_list<std::shared_ptr<void>> updaters_;
  detail::Owned<MXKVStoreFree> handle_;
};

}  // namespace mxbridge

#endif
