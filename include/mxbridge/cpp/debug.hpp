// SPDX-License-Identifier: Apache-2.0

// The state dump and the profiler. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_DEBUG_HPP_
#define MXBRIDGE_CPP_DEBUG_HPP_

#include <mxbridge/cpp/error.hpp>

#include <utility>

namespace mxbridge {

/// The JSON of `MXDumpState`. It waits for nothing.
inline std::string dump_state() { return detail::result_of<const char *>(MXDumpState); }

/// Runs the process's profiler until `finish` or the end of the scope. Neither waits for queued work.
///
/// The constructor throws if the profiler is already running.
class Profiler {
 public:
  /// An empty `trace_file` keeps only statistics. With `all_calls`, every C call is recorded.
  explicit Profiler(const std::string &trace_file, bool all_calls = false) {
    const char *keys[] = {"filename", "profile_api", "fresh"};
    const char *values[] = {trace_file.c_str(), all_calls ? "1" : "0", "1"};
    check(MXSetProfilerConfig(3, keys, values));
    check(MXSetProfilerState(1));
  }
  Profiler(const Profiler &) = delete;
  Profiler &operator=(const Profiler &) = delete;
  ~Profiler() {
    if (is_running_ && MXDumpProfile(1) != 0) detail::report("finishing a trace", MXGetLastError());
  }

  /// Stops the profiler and closes the trace. Unlike the destructor, it throws if the trace could not be written.
  void finish() {
    if (std::exchange(is_running_, false)) check(MXDumpProfile(1));
  }

  /// The count and the times of each name so far, the most time first.
  static std::string statistics(bool as_json = false) {
    const char *text;
    check(MXAggregateProfileStatsPrint(&text, /*reset=*/0, as_json, /*sort_by=*/0, /*ascending=*/0));
    return text;
  }

 private:
  bool is_running_ = true;
};

/// Names the rest of the scope in the trace and in NVIDIA's tools. It must end on the thread where it began.
class Range {
 public:
  explicit Range(const char *name, uint32_t rgb = 0x76B900) { check(MXNVTXRangePush(name, rgb)); }
  Range(const Range &) = delete;
  Range &operator=(const Range &) = delete;
  ~Range() {
    if (MXNVTXRangePop() != 0) detail::report("ending a range", MXGetLastError());
  }
};

}  // namespace mxbridge

#endif
