#include "call.h"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>

namespace cusim {
namespace {

// Plain values: clients call the driver from their own thread-local destructors.
thread_local uint64_t thread_id = 0;
thread_local bool in_callback = false;
thread_local const char *running = "";

Counters initial_settings() {
  Counters settings = {{"devices", 2},   {"version", 12050}, {"memory", 1 << 30}, {"peer_access", 1}, {"queries", 3},
                       {"far_ahead", 0}, {"abort", 1},       {"capturing", 0},    {"shut_down", 0}};
  for (auto &[name, value] : settings) {
    std::string variable = "CUSIM_" + name;
    std::transform(variable.begin(), variable.end(), variable.begin(), ::toupper);
    if (const char *text = std::getenv(variable.c_str())) value = std::atoll(text);
  }
  return settings;
}

void after_fork_in_child() {
  driver().forked = driver().initialized;
  driver().lock.unlock();
}

Driver *new_driver() {
  auto *created = new Driver;
  created->settings = initial_settings();
  pthread_atfork([] { driver().lock.lock(); }, [] { driver().lock.unlock(); }, after_fork_in_child);
  return created;
}

std::optional<CUresult> injected_result(const std::string &function) {
  Injection &injection = driver().injection;
  bool matches = injection.function.empty() || injection.function == function;
  if (thread().is_peer || !matches || injection.countdown == 0 || --injection.countdown > 0) return {};
  count("injected");
  return injection.code;
}

}  // namespace

Driver &driver() {
  // Never destroyed: clients' threads outlive static destructors.
  static Driver *const instance = new_driver();
  return *instance;
}

Thread &thread() {
  if (thread_id == 0) thread_id = ++driver().last_id;
  Thread &state = driver().threads[thread_id];
  state.id = thread_id;
  return state;
}

int64_t setting(const std::string &name) { return driver().settings.at(name); }

void count(const std::string &counter) {
  if (thread().is_peer) return;
  ++driver().counters[counter];
  ++thread().counters[counter];
}

void report(const std::string &violation) {
  ++driver().counters["violations"];
  ++thread().counters["violations"];
  std::fprintf(stderr, "simulated CUDA driver: %s: %s\n", running, violation.c_str());
  if (setting("abort")) std::abort();
}

void violate(const std::string &violation, CUresult code) {
  report(violation);
  throw Failure{code};
}

void run_callback(CUhostFn function, void *data) {
  in_callback = true;
  function(data);
  in_callback = false;
}

CUresult call(const char *function, Kind kind, const std::function<void()> &body) {
  running = function;
  if (in_callback) {
    // The call that forced the callback holds the lock.
    report("called from a stream callback");
    return CUDA_ERROR_NOT_PERMITTED;
  }
  std::lock_guard guard(driver().lock);
  std::string name = function;
  name = name.substr(0, name.find("_v2"));
  count("calls");
  count(name);
  if (setting("shut_down")) return CUDA_ERROR_DEINITIALIZED;
  if (kind != Kind::before_init && (!driver().initialized || driver().forked)) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  std::optional<CUresult> injected = injected_result(name);
  if (injected && kind != Kind::release) return *injected;
  try {
    body();
  } catch (const Failure &failure) {
    return failure.code;
  }
  return injected.value_or(CUDA_SUCCESS);
}

}  // namespace cusim
