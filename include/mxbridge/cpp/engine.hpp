// SPDX-License-Identifier: Apache-2.0

// Pushes lambdas to the dependency engine. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_ENGINE_HPP_
#define MXBRIDGE_CPP_ENGINE_HPP_

#include <mxbridge/cpp/array.hpp>

#include <cstring>
#include <new>

namespace mxbridge {

/// Waits for all work that was pushed so far.
inline void wait_all() { check(MXNDArrayWaitAll()); }
/// As `wait_all`, but returns false if the time runs out.
[[nodiscard]] inline bool wait_all_for(std::chrono::duration<double, std::milli> timeout) {
  return detail::wait_for(timeout, MXNDArrayWaitAllFor);
}

struct PushOptions {
  /// The operation's name in error messages, state dumps and traces.
  const char *name = nullptr;
  int priority = 0;
  MXFnProperty property = MXFnProperty_Normal;
};

/// Ends an asynchronous operation, from any thread. Destroying an unused `Completion` fails the operation.
class Completion {
 public:
  explicit Completion(const MXEngineCallback &on_complete) noexcept : callback_(on_complete) {}
  Completion(Completion &&other) noexcept : callback_(std::exchange(other.callback_, {})) {}
  Completion &operator=(Completion &&other) noexcept {
    Completion old(std::exchange(callback_, std::exchange(other.callback_, {})));
    return *this;
  }
  ~Completion() {
    if (*this) MXEngineFail(&callback_, "its Completion was destroyed before it was completed");
  }

  /// False after `complete`, `fail` or a move.
  explicit operator bool() const noexcept { return callback_.callback != nullptr; }

  // Ending the operation may destroy the lambda that holds this object, so `complete` and `fail` use a copy.
  void complete() {
    MXEngineCallback callback = take();
    check(MXEngineComplete(&callback));
  }
  void fail(const char *message) {
    MXEngineCallback callback = take();
    check(MXEngineFail(&callback, message));
  }

 private:
  MXEngineCallback take() {
    if (!*this) throw Error(MXErrorKind_Value, "the Completion was already used, or moved from");
    return std::exchange(callback_, {});
  }

  MXEngineCallback callback_;
};

namespace detail {

template <typename Function>
void destroy(void *function) noexcept {
  delete static_cast<Function *>(function);
}

/// Calls `function`, with the run context as a last argument if `function` accepts one.
template <typename Function, typename... Arguments>
void call(Function &function, void *run_context, Arguments &...arguments) {
  if constexpr (std::is_invocable_v<Function &, Arguments &..., const MXRunContext &>) {
    function(arguments..., *static_cast<const MXRunContext *>(run_context));
  } else {
    function(arguments...);
  }
}

template <typename Function>
void run_sync(void *run_context, void *function) noexcept {
  try {
    call(*static_cast<Function *>(function), run_context);
  } catch (...) {
    MXEngineFailSync(current_message());
  }
}

/// Runs a function object that `push` copied into the bytes of the `void *` parameter, to save an allocation.
template <typename Function>
void run_packed(void *run_context, void *packed) noexcept {
  alignas(void *) unsigned char bytes[sizeof packed];
  std::memcpy(bytes, &packed, sizeof packed);
  run_sync<Function>(run_context, std::launder(reinterpret_cast<Function *>(bytes)));
}

template <typename Function>
void run_async(void *run_context, void *, void *on_complete, void *function) noexcept {
  Completion completion(*static_cast<const MXEngineCallback *>(on_complete));
  try {
    call(*static_cast<Function *>(function), run_context, completion);
  } catch (...) {
    if (completion) return completion.fail(current_message());
    report("an engine function threw after it gave up its Completion", current_message());
  }
}

}  // namespace detail

/// Queues `function()`, or `function(const MXRunContext&)`, behind earlier work on the arrays.
///
/// The function runs later and on any thread, so capture each array that it uses as `[x = x.share()]`. If it throws,
/// the next wait on the arrays in `writes` fails.
template <typename Function>
void push(Context context, Arrays reads, Arrays writes, Function function, PushOptions options = {}) {
  auto push_as = [&](EngineSyncFunc run, void *param, EngineFuncParamDeleter deleter) {
    check(MXEnginePushSyncND(run, param, deleter, &context, reads.handles(), reads.size(), writes.handles(),
                             writes.size(), &options.property, options.priority, options.name));
  };
  if constexpr (std::is_trivially_copyable_v<Function> && sizeof(Function) <= sizeof(void *)) {
    void *packed = nullptr;
    if constexpr (!std::is_empty_v<Function>) std::memcpy(&packed, &function, sizeof function);
    push_as(detail::run_packed<Function>, packed, nullptr);
  } else {
    push_as(detail::run_sync<Function>, new Function(std::move(function)), detail::destroy<Function>);
  }
}

/// As `push`, for `function(Completion&)` or `function(Completion&, const MXRunContext&)`.
///
/// Later work on the arrays waits, and the function's captures live, until the `Completion` ends the operation.
template <typename Function>
void push_async(Context context, Arrays reads, Arrays writes, Function function, PushOptions options = {}) {
  check(MXEnginePushAsyncND(detail::run_async<Function>, new Function(std::move(function)), detail::destroy<Function>,
                            &context, reads.handles(), reads.size(), writes.handles(), writes.size(), &options.property,
                            options.priority, options.name, /*wait=*/false));
}

}  // namespace mxbridge

#endif
