// What every entry point does first: lock, count, check the driver's state, and fail on demand.
#pragma once

#include "state.h"

namespace cusim {

// Thrown to return `code` from the running call.
struct Failure {
  CUresult code;
};

// What a call needs, and what becomes of it when it is told to fail.
enum class Kind { before_init, ordinary, release };

CUresult call(const char *function, Kind kind, const std::function<void()> &body);

inline CUresult call(const char *function, const std::function<void()> &body) {
  return call(function, Kind::ordinary, body);
}

// Fails the call in a way that a correct client may meet.
inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{code};
}

// Reports a rule that the client broke, and carries on if violations do not abort.
void report(const std::string &violation);

// Reports a broken rule and fails the call.
[[noreturn]] void violate(const std::string &violation, CUresult code = CUDA_ERROR_INVALID_VALUE);

void count(const std::string &counter);

// Runs a client's callback, from which any driver call is a violation.
void run_callback(CUhostFn function, void *data);

}  // namespace cusim
