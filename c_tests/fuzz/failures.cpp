// Mixes failing functions, operators, gates and waits, and holds every value and every error against a model.
//
// The model does each step at once, in the order of the calls. So it also shows that no schedule changes a result.
#include <array>
#include <utility>

#include "episodes.h"
#include "operator.h"
#include "world.h"

namespace {

const MXContext kCpu{MXDeviceType_Cpu, 0};
constexpr int kSteps = 200;
using Pair = std::array<uint32_t, 2>;
// Points to whether the failure has been reported.
using Failure = std::shared_ptr<bool>;

enum class State { kFine, kToReport, kUnwritten, kUnwrittenByCaller };

struct Vector {
  NDArrayHandle handle = nullptr;
  Pair values{};
  State state = State::kFine;
  Failure failure;
  bool is_blank = false;

  bool is_unwritten() const { return state == State::kUnwritten || state == State::kUnwrittenByCaller; }
  bool has_unreported_failure() const { return state != State::kFine && !*failure; }
};

struct Program {
  std::deque<Vector> vectors;
  std::deque<Gate> gates;
  std::vector<Failure> failures;

  Failure new_failure() { return failures.emplace_back(std::make_shared<bool>(false)); }

  Vector &blank() {
    Vector &vector = vectors.emplace_back();
    const int64_t length = 2;
    OK(MXNDArrayCreate64(&length, 1, MXDeviceType_Cpu, 0, 0, MXDType_Uint32, &vector.handle));
    vector.is_blank = true;
    return vector;
  }

  // One of the newest few, so that failures meet.
  Vector &any() { return vectors[between(std::max<int64_t>(0, vectors.size() - 6), vectors.size() - 1)]; }

  Vector &output() { return one_in(3) ? blank() : any(); }

  void open_gates() {
    for (Gate &gate : gates) gate.open();
  }

  // The failure for which work is skipped. The engine looks at what it writes first.
  Failure met_by(const std::vector<const Vector *> &needed) {
    for (const Vector *vector : needed) {
      if (vector->has_unreported_failure()) return vector->failure;
      if (vector->is_unwritten()) return new_failure();
    }
    return nullptr;
  }

  // Models work that sets `target` to `values`, unless it is skipped for an array that it needs, or `fails`.
  void write(Vector &target, Pair values, std::vector<const Vector *> needed, bool overwrites, bool is_function = false,
             bool fails = false) {
    if (!overwrites) needed.insert(needed.begin(), &target);
    Failure failure = met_by(needed);
    if (!failure && fails) failure = new_failure();
    const bool keeps_failure = target.has_unreported_failure(), was_blank = std::exchange(target.is_blank, false);
    if (!failure) {
      target.values = values;
      if (overwrites) target.state = keeps_failure ? State::kToReport : State::kFine;
      return;
    }
    if (!keeps_failure) target.failure = failure;
    if (was_blank) target.state = is_function ? State::kUnwrittenByCaller : State::kUnwritten;
    if (!target.is_unwritten()) target.state = State::kToReport;
  }
};

void fill(Program &program) {
  Vector &target = program.vectors.empty() ? program.blank() : program.output();
  const uint32_t value = between(0, 99);
  OK(run_operator("_set_value", 0, nullptr, &target.handle, "src", std::to_string(value).c_str()));
  program.write(target, {value, value}, {}, true);
}

void add(Program &program) {
  const Vector &left = program.any(), &right = program.any();
  Vector &target = one_in(4) ? program.vectors.emplace_back() : program.output();
  target.is_blank |= target.handle == nullptr;
  NDArrayHandle inputs[] = {left.handle, right.handle};
  OK(run_operator("elemwise_add", 2, inputs, &target.handle, nullptr, nullptr));
  const Pair sum{left.values[0] + right.values[0], left.values[1] + right.values[1]};
  program.write(target, sum, {&left, &right}, &target != &left && &target != &right);
}

void fill_a_half(Program &program) {
  Vector &target = program.any();
  NDArrayHandle half;
  OK(MXNDArraySlice64(target.handle, 1, 2, &half));
  OK(run_operator("_set_value", 0, nullptr, &half, "src", "5"));
  OK(MXNDArrayFree(half));
  program.write(target, {target.values[0], 5}, {}, false);
}

void push_function(Program &program) {
  Vector &source = program.any(), &target = program.output();
  const bool fails = one_in(3);
  EngineSyncFunc fail = [](void *, void *) { OK(MXEngineFailSync("on purpose")); };
  EngineSyncFunc write_sevens = [](void *, void *handle) {
    void *data;
    OK(MXNDArrayGetData(handle, &data));
    std::fill_n(static_cast<uint32_t *>(data), 2, 7);
  };
  const int reads = &source != &target;
  OK(MXEnginePushSyncND(fails ? fail : write_sevens, target.handle, nullptr, &kCpu, &source.handle, reads,
                        &target.handle, 1, nullptr, between(-2, 2)));
  const bool is_retry = target.state == State::kUnwrittenByCaller && *target.failure;
  program.write(target, {7, 7}, std::vector<const Vector *>(reads, &source), is_retry, true, fails);
}

// It writes nothing and is never skipped, so it changes only when other work runs.
void close_a_gate(Program &program) {
  const int no_skip = MXFnProperty_NoSkip;
  OK(MXEnginePushAsyncND(Gate::start, &program.gates.emplace_back(), nullptr, &kCpu, &program.any().handle, 1, nullptr,
                         0, &no_skip));
}

void check(Program &program, Vector &vector) {
  program.open_gates();
  Pair values{};
  const int status = MXNDArraySyncCopyToCPU(vector.handle, values.data(), 2);
  CHECK_EQ(status, -(vector.state != State::kFine));
  if (status == 0) {
    CHECK(values == vector.values);
    return;
  }
  CHECK(strstr(MXGetLastError(), "on purpose"));
  *vector.failure = true;
  if (!vector.is_unwritten()) vector.state = State::kFine;
}

void copy_out(Program &program) { check(program, program.any()); }

void wait_for_all(Program &program) {
  program.open_gates();
  bool any_unreported = false;
  for (const Failure &failure : std::exchange(program.failures, {})) any_unreported |= !std::exchange(*failure, true);
  CHECK_EQ(MXNDArrayWaitAll(), -any_unreported);
  for (Vector &vector : program.vectors) {
    if (!vector.is_unwritten()) vector.state = State::kFine;
  }
}

const Action<Program> kActions[] = {
    ACTION(fill, 6),         ACTION(add, 8),      ACTION(fill_a_half, 1),    ACTION(push_function, 3),
    ACTION(close_a_gate, 2), ACTION(copy_out, 5), ACTION(wait_for_all, 0.5),
};

void play() {
  Program program;
  fill(program);
  take_steps(program, kActions, kSteps);
  wait_for_all(program);
  for (Vector &vector : program.vectors) {
    check(program, vector);
    OK(MXNDArrayFree(vector.handle));
  }
}

}  // namespace

TEST(failures_spread_and_are_reported_as_the_model_says) { play_episodes(play, kSteps); }
