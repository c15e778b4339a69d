// SPDX-License-Identifier: Apache-2.0

// Failed calls as exceptions. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_ERROR_HPP_
#define MXBRIDGE_CPP_ERROR_HPP_

#include <mxnet/c_api.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace mxbridge {

/// A failed call. It holds a copy of the message, so it may go to another thread.
class Error : public std::runtime_error {
 public:
  Error(MXErrorKind kind, const std::string &message) : std::runtime_error(message), kind_(kind) {}
  MXErrorKind kind() const noexcept { return kind_; }

 private:
  MXErrorKind kind_;
};

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_last_error() {
  throw Error(static_cast<MXErrorKind>(MXGetLastErrorKind()), MXGetLastError());
}

/// Throws for a mistake that the C call cannot see. Each number goes to a `%zu`.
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

/// For a failure that has no caller left to take it.
inline void report(const char *when, const char *message) noexcept {
  std::fprintf(stderr, "mxbridge: %s: %s\n", when, message);
}

}  // namespace detail

/// Throws `Error` if a C call failed.
inline void check(int status) {
  if (status != 0) detail::throw_last_error();
}

}  // namespace mxbridge

#endif
