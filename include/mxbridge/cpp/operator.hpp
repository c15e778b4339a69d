// SPDX-License-Identifier: Apache-2.0

// Runs operators. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_OPERATOR_HPP_
#define MXBRIDGE_CPP_OPERATOR_HPP_

#include <mxbridge/cpp/array.hpp>

#include <string>
#include <vector>

namespace mxbridge {

/// A setting of an operator or an optimizer, written as Python prints it: `{"axis", "(0, 1)"}`.
struct Param {
  Param(const char *name, const char *text) : key(name), value(text) {}
  Param(const char *name, const std::string &text) : key(name), value(text.c_str()) {}

  const char *key;
  const char *value;
};

namespace detail {

/// Settings as the two lists that the C calls take.
struct ParamLists {
  /// The most parameters in a call. No operator takes nearly as many.
  static constexpr size_t kMaxParams = 32;

  explicit ParamLists(List<Param> params) : size(static_cast<int>(params.size())) {
    if (params.size() > kMaxParams) {
      refuse(MXErrorKind_Value, "there are %zu parameters, but the most is %zu", params.size(), kMaxParams);
    }
    for (int i = 0; i < size; i++) {
      keys[i] = params.data()[i].key;
      values[i] = params.data()[i].value;
    }
  }

  int size;
  const char *keys[kMaxParams];
  const char *values[kMaxParams];
};

}  // namespace detail

/// An operator, looked up once by name. A call may return before its result is computed.
class Operator {
 public:
  explicit Operator(const char *name) { check(NNGetOpHandle(name, &handle_)); }
  OpHandle get() const noexcept { return handle_; }

  /// Gives the result as a new array. Throws if the operator has several results.
  [[gnu::always_inline]] Array operator()(Arrays inputs, List<Param> params = {}) const {
    int count = 0;
    NDArrayHandle *results = nullptr;
    invoke(inputs, params, count, results);
    if (count == 1) return Array::adopt(results[0]);
    adopt_all(results, count);
    detail::refuse(MXErrorKind_Value, "the operator gave %zu results, so use Operator::all", count);
  }

  /// Gives each result as a new array.
  std::vector<Array> all(Arrays inputs, List<Param> params = {}) const {
    int count = 0;
    NDArrayHandle *results = nullptr;
    invoke(inputs, params, count, results);
    return adopt_all(results, count);
  }

  /// Writes the results to `outputs`, which may be among the inputs.
  [[gnu::always_inline]] void into(Arrays outputs, Arrays inputs, List<Param> params = {}) const {
    int count = outputs.size();
    // The C call would take an empty list as a request for new arrays.
    if (count == 0) throw Error(MXErrorKind_Value, "outputs is empty");
    NDArrayHandle *results = outputs.handles();
    invoke(inputs, params, count, results);
  }

 private:
  // Inlining lets the compiler fill the key and value lists directly, with no loop over `params`.
  [[gnu::always_inline]] void invoke(Arrays inputs, List<Param> params, int &count, NDArrayHandle *&results) const {
    detail::ParamLists lists(params);
    check(MXImperativeInvoke(handle_, inputs.size(), inputs.handles(), &count, &results, lists.size, lists.keys,
                             lists.values, nullptr));
  }

  static std::vector<Array> adopt_all(const NDArrayHandle *handles, int count) {
    std::vector<Array> arrays;
    try {
      arrays.reserve(static_cast<size_t>(count));
    } catch (...) {
      std::for_each(handles, handles + count, MXNDArrayFree);
      throw;
    }
    std::transform(handles, handles + count, std::back_inserter(arrays), Array::adopt);
    return arrays;
  }

  OpHandle handle_;
};

}  // namespace mxbridge

#endif
