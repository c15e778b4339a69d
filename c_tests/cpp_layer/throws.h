// Checks and small arrays for the C++ layer's tests.
#pragma once

#include <mxbridge/mxbridge.hpp>

#include "check.h"

using namespace mxbridge;
using Floats = std::vector<float>;

// Checks that the statement throws an Error of that kind, whose message contains `words`.
#define THROWS(kind_name, words, ...)                                                  \
  do {                                                                                 \
    try {                                                                              \
      __VA_ARGS__;                                                                     \
      FAIL("%s did not throw", #__VA_ARGS__);                                          \
    } catch (const Error &error) {                                                     \
      if (!strstr(error.what(), words)) FAIL("no \"%s\" in: %s", words, error.what()); \
      CHECK_EQ(error.kind(), MXErrorKind_##kind_name);                                 \
    }                                                                                  \
  } while (0)

inline Array vector_of(List<float> values) {
  return Array::from_values<float>({static_cast<int64_t>(values.size())}, values);
}

inline bool holds(ArrayRef array, const Floats &values) { return array.to_vector<float>() == values; }
