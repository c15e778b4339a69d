// Runs a fuzzer's episodes, each a random sequence of actions on a new world.
//
// FUZZ_SEED is the first episode's seed. FUZZ_SECONDS keeps it going; without that it runs a fixed few.
#ifndef MXBRIDGE_FUZZ_EPISODES_H_
#define MXBRIDGE_FUZZ_EPISODES_H_

#include <chrono>
#include <string>

#include "check.h"
#include "model.h"

template <typename State>
struct Action {
  const char *name;
  void (*run)(State &);
  double weight;
};

#define ACTION(name, weight) {#name, name, weight}

inline uint64_t episode_seed;

// Makes a failed check say where it was.
inline void note_place(const std::string &step) {
  static std::string place;
  check_row = (place = "FUZZ_SEED=" + std::to_string(episode_seed) + ", " + step).c_str();
}

template <typename State, size_t kCount>
void take_steps(State &state, const Action<State> (&actions)[kCount], int steps) {
  std::vector<double> weights;
  for (const Action<State> &action : actions) weights.push_back(action.weight);
  std::discrete_distribution<> choose(weights.begin(), weights.end());
  for (int step = 0; step < steps; step++) {
    const Action<State> &action = actions[choose(generator)];
    note_place("step " + std::to_string(step) + ", " + action.name);
    action.run(state);
  }
  note_place("at the end");
}

inline void play_episodes(void (*play)(), int steps, uint64_t fewest = 100) {
  auto setting = [](const char *name) -> uint64_t { return getenv(name) ? std::stoull(getenv(name)) : 0; };
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(setting("FUZZ_SECONDS"));
  uint64_t episodes = 0;
  while (episodes < fewest || std::chrono::steady_clock::now() < end) {
    generator.seed(episode_seed = setting("FUZZ_SEED") + episodes++);
    play();
  }
  printf("%lu steps in %lu episodes from seed %lu\n", episodes * steps, episodes, setting("FUZZ_SEED"));
}

#endif
