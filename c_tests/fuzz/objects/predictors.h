// Models, predictors and NDLists, which keep the weights that they were made with.
#ifndef MXBRIDGE_FUZZ_OBJECTS_PREDICTORS_H_
#define MXBRIDGE_FUZZ_OBJECTS_PREDICTORS_H_

#include <mxnet/c_predict_api.h>

#include "network.h"

namespace predictors {

// A model or a predictor. Its first variable is the data, which has no memory until it is set.
struct Runner {
  void *handle;
  Network network;
  std::vector<Matrix> variables;
  // A predictor's last result, which has no memory before its first run.
  Matrix output = {};
};

struct List {
  NDListHandle handle;
  std::vector<Floats> arrays;
};

struct State {
  Matrices matrices;
  std::vector<Runner> models, predictors;
  std::vector<List> lists;

  size_t count() const { return matrices.held.size() + models.size() + predictors.size() + lists.size(); }
};

const uint32_t kStarts[] = {0, 2};

// A network on copies of some weights, whose handles are still those of the originals.
inline Runner new_runner(State &state) {
  Runner runner{nullptr, {}, {}};
  for (const Matrix &matrix : runner.network.choose_variables(state.matrices)) {
    runner.variables.push_back(matrix_of(matrix.handle, matrix.read()));
  }
  runner.variables[0].memory = nullptr;
  return runner;
}

// The bytes of a file of the weights, in any format that has names.
inline std::string saved_weights(const Runner &runner) {
  Handles handles = handles_of(runner.variables);
  const int formats[] = {MXFileFormat_Params, MXFileFormat_Npz, MXFileFormat_Safetensors};
  const char *names[] = {kVariables[1], kVariables[2]};
  OK(MXNDArraySaveAs("weights", formats[between(0, 2)], runner.network.layers, &handles[1], names));
  const std::string bytes = bytes_of_file("weights");
  CHECK(unlink("weights") == 0);
  return bytes;
}

inline void create_model(State &state) {
  Runner model = new_runner(state);
  const Handles handles = handles_of(model.variables);
  OK(MXModelCreate(model.network.json().c_str(), model.network.layers, &kVariables[1], &handles[1], nullptr,
                   &model.handle));
  state.models.push_back(model);
}

inline void run_model(State &state) {
  if (state.models.empty()) create_model(state);
  Runner &model = pick(state.models);
  const NDArrayHandle input = (model.variables[0] = state.matrices.any()).handle;
  NDArrayHandle output = nullptr;
  if (one_in(6)) {
    const Temporary too_wide({1, kWidth + 1}, random_floats(kWidth + 1).data());
    FAILS(MXModelRun(model.handle, 1, &too_wide.handle, 1, &output), "shape");
    CHECK(output == nullptr);
  }
  OK(MXModelRun(model.handle, 1, &input, 1, &output));
  state.matrices.held.emplace_back(matrix_of(output, model.network.run(model.variables))).check();
}

inline void create_predictors(State &state) {
  Runner predictor = new_runner(state);
  const std::string bytes = saved_weights(predictor);
  const uint32_t shape[] = {uint32_t(predictor.variables[0].rows), kWidth};
  const char *name = kVariables[0];
  const bool is_cut = one_in(8);
  Handles handles(between(1, 2));
  const int status =
      MXPredCreateMultiThread(predictor.network.json().c_str(), bytes.data(), is_cut ? bytes.size() / 2 : bytes.size(),
                              MXDeviceType_Cpu, 0, 1, &name, kStarts, shape, handles.size(), handles.data());
  CHECK_EQ(status, -is_cut);
  if (is_cut) return;
  for (PredictorHandle handle : handles) predictor.handle = handle, state.predictors.push_back(predictor);
}

inline Runner &any_predictor(State &state) {
  while (state.predictors.empty()) create_predictors(state);
  return pick(state.predictors);
}

// The input stays set only if its shape stays the same.
inline void reshape(State &state) {
  Runner predictor = any_predictor(state);
  const uint32_t shape[] = {uint32_t(between(1, 3)), uint32_t(kWidth + one_in(6))};
  const char *name = kVariables[0];
  CHECK_EQ(MXPredReshape(1, &name, kStarts, shape, predictor.handle, &predictor.handle), -(shape[1] != kWidth));
  if (shape[1] != kWidth) return;
  if (shape[0] != predictor.variables[0].rows) predictor.variables[0] = {nullptr, shape[0], nullptr};
  predictor.output = {};
  state.predictors.push_back(predictor);
}

inline void set_input(State &state) {
  Runner &predictor = any_predictor(state);
  Matrix &data = predictor.variables[0];
  const Matrix given = one_in(6) ? state.matrices.any() : state.matrices.with_rows(data.rows);
  const Floats values = given.read();
  const bool is_copied = one_in(2);
  const int status = is_copied ? MXPredSetInput(predictor.handle, "data", values.data(), values.size())
                               : MXPredSetInputArray(predictor.handle, "data", given.handle);
  CHECK_EQ(status, -(given.rows != data.rows));
  if (status == 0) data = is_copied ? matrix_of(nullptr, values) : given;
}

// Each run has a new output, so the arrays that earlier ones gave stay as they are.
inline void forward(State &state) {
  Runner &predictor = any_predictor(state);
  const bool has_input = predictor.variables[0].memory != nullptr;
  CHECK_EQ(MXPredForward(predictor.handle), -!has_input);
  if (has_input) predictor.output = matrix_of(nullptr, predictor.network.run(predictor.variables));
}

inline void get_output(State &state) {
  Runner &predictor = any_predictor(state);
  Matrix &output = predictor.output;
  Floats values(predictor.variables[0].rows * kWidth);
  CHECK_EQ(MXPredGetOutput(predictor.handle, 0, values.data(), values.size()), -!output.memory);
  CHECK_EQ(MXPredGetOutputArray(predictor.handle, 0, &output.handle), -!output.memory);
  if (!output.memory) return;
  CHECK(values == output.read());
  state.matrices.held.push_back(output);
}

inline void create_list(State &state) {
  const Runner source = new_runner(state);
  const std::string bytes = saved_weights(source);
  List list{nullptr, {}};
  for (int layer = 1; layer <= source.network.layers; layer++) list.arrays.push_back(source.variables[layer].read());
  uint32_t length;
  CHECK(MXNDListCreate(bytes.data(), between(1, bytes.size() / 2), &list.handle, &length) == -1 && !list.handle);
  OK(MXNDListCreate(bytes.data(), bytes.size(), &list.handle, &length));
  CHECK_EQ(length, list.arrays.size());
  state.lists.push_back(list);
}

inline void read_list(State &state) {
  if (state.lists.empty()) create_list(state);
  const List &list = pick(state.lists);
  const uint32_t index = between(0, list.arrays.size()), *shape;
  const char *name;
  const float *values;
  uint32_t ndim;
  CHECK_EQ(MXNDListGet(list.handle, index, &name, &values, &shape, &ndim), -(index == list.arrays.size()));
  if (index == list.arrays.size()) return;
  CHECK(strcmp(name, kVariables[1 + index]) == 0 && Dims(shape, shape + ndim) == Dims({kWidth, kWidth}));
  CHECK(Floats(values, values + kWidth * kWidth) == list.arrays[index]);
}

inline void write_matrix(State &state) { state.matrices.write_any(); }
inline void free_matrix(State &state) { state.matrices.free_any(); }

inline void free_model(State &state) {
  if (!state.models.empty()) OK(MXModelFree(take_any(state.models).handle));
}

inline void free_predictor(State &state) {
  if (!state.predictors.empty()) OK(MXPredFree(take_any(state.predictors).handle));
}

inline void free_list(State &state) {
  if (!state.lists.empty()) OK(MXNDListFree(take_any(state.lists).handle));
}

const Action<State> kActions[] = {
    ACTION(create_model, 1), ACTION(run_model, 5),      ACTION(create_predictors, 1), ACTION(reshape, 2),
    ACTION(set_input, 8),    ACTION(forward, 10),       ACTION(get_output, 10),       ACTION(create_list, 0.5),
    ACTION(read_list, 3),    ACTION(write_matrix, 8),   ACTION(free_matrix, 12),      ACTION(free_model, 1),
    ACTION(free_list, 0.5),  ACTION(free_predictor, 2),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  take_steps(state, kActions, kSteps);
  free_all(state, {free_matrix, free_model, free_predictor, free_list});
}

}  // namespace predictors

#endif
