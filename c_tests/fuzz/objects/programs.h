// Executors and cached operators, whose every run must see what their arrays hold at that time.
#ifndef MXBRIDGE_FUZZ_OBJECTS_PROGRAMS_H_
#define MXBRIDGE_FUZZ_OBJECTS_PROGRAMS_H_

#include "network.h"

namespace programs {

struct Symbol {
  SymbolHandle handle;
  Network network;
};

// The matrices stand for memory. Their handles may have been freed.
struct Executor {
  ExecutorHandle handle;
  Network network;
  std::vector<Matrix> variables;
  Matrix output;
};

struct CachedOp {
  CachedOpHandle handle;
  Network network;
};

struct State {
  Matrices matrices;
  std::vector<Symbol> symbols;
  std::vector<Executor> executors;
  std::vector<CachedOp> cached_ops;

  size_t count() const { return matrices.held.size() + symbols.size() + executors.size() + cached_ops.size(); }
};

inline Symbol any_symbol(State &state) {
  if (!state.symbols.empty() && !one_in(5)) return pick(state.symbols);
  const Network network;
  return state.symbols.emplace_back(Symbol{network.new_symbol(), network});
}

inline void keep(State &state, ExecutorHandle handle, const Network &network, const std::vector<Matrix> &variables) {
  state.executors.push_back({handle, network, variables, matrix_of(nullptr, Floats(variables[0].rows * kWidth))});
}

// Holds the new handles that a call gave for an executor's variables.
inline void keep_arguments(State &state, std::vector<Matrix> &variables, uint32_t count, NDArrayHandle *handles) {
  CHECK_EQ(count, variables.size());
  for (uint32_t i = 0; i < count; i++) variables[i].handle = handles[i], state.matrices.held.push_back(variables[i]);
}

// A repeated bind of the same weights shares what the last one has prepared.
inline void bind(State &state) {
  const Symbol symbol = any_symbol(state);
  std::vector<Matrix> variables = symbol.network.choose_variables(state.matrices);
  if (one_in(8)) variables.back() = state.matrices.any();
  Handles handles = handles_of(variables);
  for (int left = one_in(4) ? 3 : 1; left > 0; left--) {
    ExecutorHandle handle;
    const int status = MXExecutorBind(symbol.handle, MXDeviceType_Cpu, 0, handles.size(), handles.data(), nullptr,
                                      nullptr, 0, nullptr, &handle);
    CHECK_EQ(status, -(variables.back().rows != kWidth));
    if (status == 0) keep(state, handle, symbol.network, variables);
  }
}

// The first weight is another executor's, if there is one.
inline void bind_new_arrays(State &state) {
  const Symbol symbol = any_symbol(state);
  const Executor *other = state.executors.empty() ? nullptr : &pick(state.executors);
  const int64_t shape[] = {between(1, 3), kWidth};
  std::vector<Matrix> variables{matrix_of(nullptr, Floats(shape[0] * kWidth))};
  for (int i = 0; i < symbol.network.layers; i++) variables.push_back(matrix_of(nullptr, Floats(kWidth * kWidth)));
  if (other) variables[1] = other->variables[1];
  const char *data = kVariables[0], *shared = kVariables[1];
  const uint32_t starts[] = {0, 2};
  uint32_t count, state_count;
  int no_buffers = -1;
  NDArrayHandle *arguments, *gradients, *states;
  ExecutorHandle handle;
  OK(MXExecutorSimpleBindEx64(symbol.handle, MXDeviceType_Cpu, 0, 0, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 1,
                              &data, shape, starts, 0, nullptr, nullptr, 0, nullptr, nullptr, other != nullptr, &shared,
                              &no_buffers, nullptr, nullptr, nullptr, nullptr, &count, &arguments, &gradients,
                              &state_count, &states, other ? other->handle : nullptr, &handle));
  keep_arguments(state, variables, count, arguments);
  keep(state, handle, symbol.network, variables);
}

inline Executor any_executor(State &state) {
  while (state.executors.empty()) bind(state);
  return pick(state.executors);
}

// Data that shrinks is a view of the old data, and data that grows is new.
inline void reshape(State &state) {
  Executor executor = any_executor(state);
  Matrix &data = executor.variables[0];
  const int shape[] = {int(between(1, 3)), kWidth}, may_grow = !one_in(3);
  const char *name = kVariables[0];
  const uint32_t starts[] = {0, 2};
  uint32_t count, state_count;
  NDArrayHandle *arguments, *gradients, *states;
  ExecutorHandle handle;
  const int status =
      MXExecutorReshapeEx(0, may_grow, MXDeviceType_Cpu, 0, 0, nullptr, nullptr, nullptr, 1, &name, shape, starts,
                          &count, &arguments, &gradients, &state_count, &states, executor.handle, &handle);
  CHECK_EQ(status, -(shape[0] > data.rows && !may_grow));
  if (status != 0) return;
  if (shape[0] > data.rows) data = matrix_of(nullptr, Floats(shape[0] * kWidth));
  data.rows = shape[0];
  keep_arguments(state, executor.variables, count, arguments);
  keep(state, handle, executor.network, executor.variables);
}

// The output joins the other matrices, so it may be written, or become another executor's data or weight.
inline void forward(State &state) {
  Executor executor = any_executor(state);
  const bool is_training = one_in(10);
  CHECK_EQ(MXExecutorForward(executor.handle, is_training), -is_training);
  if (!is_training) executor.output.write(executor.network.run(executor.variables));
  uint32_t count;
  NDArrayHandle *outputs;
  OK(MXExecutorOutputs(executor.handle, &count, &outputs));
  CHECK_EQ(count, 1);
  executor.output.handle = outputs[0];
  state.matrices.held.emplace_back(executor.output).check();
}

inline void create_cached_op(State &state) {
  const Symbol symbol = any_symbol(state);
  const char *key = "param_indices", *lists[] = {"[]", "[1]", "[0, 1]"};
  CachedOp &op = state.cached_ops.emplace_back(CachedOp{nullptr, symbol.network});
  OK(MXCreateCachedOp(symbol.handle, one_in(2), &key, &lists[between(0, 2)], &op.handle));
}

// A given output may be one of the inputs.
inline void invoke(State &state) {
  if (state.cached_ops.empty()) create_cached_op(state);
  const CachedOp op = pick(state.cached_ops);
  const std::vector<Matrix> variables = op.network.choose_variables(state.matrices);
  const Floats result = op.network.run(variables);
  Handles inputs = handles_of(variables);
  Matrix given = state.matrices.with_rows(variables[0].rows);
  int count = one_in(3);
  const bool is_given = count, lacks_one = one_in(10);
  NDArrayHandle *outputs = is_given ? &given.handle : nullptr;
  const int status = MXInvokeCachedOp(op.handle, inputs.size() - lacks_one, inputs.data(), MXDeviceType_Cpu, 0, &count,
                                      &outputs, nullptr);
  CHECK_EQ(status, -lacks_one);
  if (status == 0 && is_given) given.write(result);
  if (status == 0 && !is_given) state.matrices.held.emplace_back(matrix_of(outputs[0], result)).check();
  given.check();
}

inline void write_matrix(State &state) { state.matrices.write_any(); }
inline void free_matrix(State &state) { state.matrices.free_any(); }

inline void free_symbol(State &state) {
  if (!state.symbols.empty()) OK(MXSymbolFree(take_any(state.symbols).handle));
}

inline void free_executor(State &state) {
  if (!state.executors.empty()) OK(MXExecutorFree(take_any(state.executors).handle));
}

inline void free_cached_op(State &state) {
  if (!state.cached_ops.empty()) OK(MXFreeCachedOp(take_any(state.cached_ops).handle));
}

const Action<State> kActions[] = {
    ACTION(bind, 1),        ACTION(bind_new_arrays, 1),  ACTION(reshape, 1),        ACTION(forward, 10),
    ACTION(invoke, 5),      ACTION(create_cached_op, 1), ACTION(write_matrix, 10),  ACTION(free_matrix, 20),
    ACTION(free_symbol, 1), ACTION(free_executor, 3),    ACTION(free_cached_op, 1),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  take_steps(state, kActions, kSteps);
  free_all(state, {free_matrix, free_symbol, free_executor, free_cached_op});
}

}  // namespace programs

#endif
