// SPDX-License-Identifier: Apache-2.0

// Failed calls as exceptions. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_ERROR_HPP_
#define MXBRIDGE_CPP_ERROR_HPP_

#include <mxnet/c_api.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace mxbridge {

/// A failed call. It holds a copy of the message, so another thread may handle it.
class Error : public std::runtime_error {
 public:
  Error(MXErrorKind kind, const std::string &message, MXErrorDetail detail = MXErrorDetail_None)
      : std::runtime_error(message), kind_(kind), detail_(detail) {}
  MXErrorKind kind() const noexcept { return kind_; }
  /// Narrows the kind, as `MXGetLastErrorDetail` does.
  MXErrorDetail detail() const noexcept { return detail_; }

 private:
  MXErrorKind kind_;
  MXErrorDetail detail_;
};

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_last_error() {
  throw Error(static_cast<MXErrorKind>(MXGetLastErrorKind()), MXGetLastError(),
              static_cast<MXErrorDetail>(MXGetLastErrorDetail()));
}

/// Throws for a mistake that the C call cannot detect. `format` has a `%zu` for each number.
template <typename... Numbers>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(MXErrorKind kind, const char *format, Numbers... numbers) {
  char message[160];
  std::snprintf(message, sizeof message, format, static_cast<size_t>(numbers)...);
  throw Error(kind, message);
}

/// The text of the exception that is being handled. It is valid until the handler ends.
inline const char *current_message() noexcept {
  try {
    throw;
  } catch (const std::exception &error) {
    return error.what();
  } catch (...) {
    return "it threw something that is no std::exception";
  }
}

/// Prints a failure that cannot be thrown, as in a destructor.
inline void report(const char *when, const char *message) noexcept {
  std::fprintf(stderr, "mxbridge: %s: %s\n", when, message);
}

}  // namespace detail

/// Throws `Error` if a C call failed.
inline void check(int status) {
  if (status != 0) detail::throw_last_error();
}

namespace detail {

/// Calls a C function whose last argument receives a `Result`, and returns that result.
template <typename Result, typename Function, typename... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result;
  check(function(arguments..., &result));
  return result;
}

}  // namespace detail

}  // namespace mxbridge

#endif
