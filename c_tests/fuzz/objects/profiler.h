// The profiler's tasks and counters, against the statistics that they must add up to.
#ifndef MXBRIDGE_FUZZ_OBJECTS_PROFILER_H_
#define MXBRIDGE_FUZZ_OBJECTS_PROFILER_H_

#include <deque>

#include "values.h"

namespace profiler {

struct Object {
  ProfileHandle handle;
  std::string name;
  bool is_counter;
  // A counter's value, or the number of a task's recorded starts that have had no stop.
  int64_t level = 0;
  // What the statistics have seen since their last reset. They outlive the handle.
  int64_t count = 0, least = 0, greatest = 0;
};

struct State {
  std::deque<Object> objects;
  std::vector<Object *> live;
  bool is_running = false, is_paused = false;

  size_t count() const { return live.size(); }
  bool records() const { return is_running && !is_paused; }
};

// A domain is never freed, so all episodes share one.
inline ProfileHandle domain() {
  static ProfileHandle handle;
  if (!handle) OK(MXProfileCreateDomain("fuzz", &handle));
  return handle;
}

inline void create(State &state) {
  const int kind = between(0, 3);
  Object &object = state.objects.emplace_back(Object{nullptr, "n" + std::to_string(state.objects.size()), kind == 0});
  const decltype(&MXProfileCreateTask) creators[] = {MXProfileCreateCounter, MXProfileCreateTask, MXProfileCreateFrame};
  const char *name = object.name.c_str();
  OK(kind < 3 ? creators[kind](domain(), name, &object.handle) : MXProfileCreateEvent(name, &object.handle));
  state.live.push_back(&object);
}

inline Object &any(State &state) {
  if (state.live.empty()) create(state);
  return *pick(state.live);
}

inline void destroy(State &state) {
  if (!state.live.empty()) OK(MXProfileDestroyHandle(take_any(state.live)->handle));
}

inline void start(State &state) {
  Object &object = any(state);
  CHECK_EQ(MXProfileDurationStart(object.handle), -object.is_counter);
  object.level += !object.is_counter && state.records();
}

// A start that was recorded is counted at its stop, even if the profiler has stopped in between.
inline void stop(State &state) {
  Object &object = any(state);
  CHECK_EQ(MXProfileDurationStop(object.handle), -object.is_counter);
  if (!object.is_counter && object.level > 0) object.level--, object.count++;
}

inline void change_counter(State &state) {
  Object &object = any(state);
  const bool is_set = one_in(3), overflows = !is_set && object.level > 0 && one_in(5);
  const int64_t number = overflows ? INT64_MAX : between(-9, 9);
  const int status =
      is_set ? MXProfileSetCounter(object.handle, number) : MXProfileAdjustCounter(object.handle, number);
  CHECK_EQ(status, -(!object.is_counter || overflows));
  if (status != 0) return;
  object.level = is_set ? number : object.level + number;
  if (!state.records()) return;
  if (object.count++ == 0) object.least = object.greatest = object.level;
  object.least = std::min(object.least, object.level), object.greatest = std::max(object.greatest, object.level);
}

inline void switch_on_or_off(State &state) {
  OK(MXSetProfilerState(state.is_running = !one_in(4)));
  state.is_paused &= !state.is_running;
}

inline void pause(State &state) { OK(MXProfilePause(state.is_paused = one_in(3))); }

inline void check_statistics(State &state) {
  const bool resets = one_in(4);
  const char *json;
  OK(MXAggregateProfileStatsPrint(&json, resets, 1, between(0, 4), one_in(2)));
  for (Object &object : state.objects) {
    std::string row = '"' + object.name + "\": {";
    if (object.count > 0) row += "\"Count\": " + std::to_string(object.count) + ",";
    if (object.count > 0 && object.is_counter) {
      row += " \"Min\": " + std::to_string(object.least) + ", \"Max\": " + std::to_string(object.greatest) + ",";
    }
    CHECK_EQ(strstr(json, row.c_str()) != nullptr, object.count > 0);
    if (resets) object.count = 0;
  }
}

const Action<State> kActions[] = {
    ACTION(create, 3),          ACTION(destroy, 2),          ACTION(start, 8), ACTION(stop, 8),
    ACTION(change_counter, 12), ACTION(switch_on_or_off, 3), ACTION(pause, 1), ACTION(check_statistics, 2),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  const char *keys[] = {"filename", "fresh"}, *values[] = {one_in(2) ? "" : "/dev/null", "True"};
  OK(MXSetProfilerConfig(2, keys, values));
  take_steps(state, kActions, kSteps);
  free_all(state, {destroy});
  check_statistics(state);
  OK(MXSetProfilerState(0));
}

}  // namespace profiler

#endif
