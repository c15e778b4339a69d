// A small random network as a symbol and as plain loops, and the matrices that it runs on.
#ifndef MXBRIDGE_FUZZ_OBJECTS_NETWORK_H_
#define MXBRIDGE_FUZZ_OBJECTS_NETWORK_H_

#include "operator.h"
#include "values.h"

// Every matrix has this many columns, so any is an input, and any square one is also a weight.
constexpr int64_t kWidth = 2;
const char *const kVariables[] = {"data", "first_weight", "second_weight"};

// The first rows of some memory, which other matrices may share.
struct Matrix {
  NDArrayHandle handle;
  int64_t rows;
  std::shared_ptr<Floats> memory;

  Floats read() const { return Floats(memory->begin(), memory->begin() + rows * kWidth); }
  void write(const Floats &values) const { std::copy(values.begin(), values.end(), memory->begin()); }
  void check() const { CHECK(shape_of(handle) == Dims({rows, kWidth}) && values_of(handle) == read()); }
};

inline Matrix matrix_of(NDArrayHandle handle, const Floats &values) {
  return {handle, int64_t(values.size()) / kWidth, std::make_shared<Floats>(values)};
}

struct Matrices {
  std::vector<Matrix> held;

  // A matrix with that many rows, which is often one that is already in use.
  Matrix with_rows(int64_t rows) {
    for (int tries = 0; tries < 4 && !held.empty(); tries++) {
      if (const Matrix &matrix = pick(held); matrix.rows == rows) return matrix;
    }
    const Floats values = random_floats(rows * kWidth, 2);
    return held.emplace_back(matrix_of(new_array({rows, kWidth}, values.data()), values));
  }

  Matrix any() { return with_rows(between(1, 3)); }

  void free_any() {
    if (held.empty()) return;
    const Matrix matrix = take_any(held);
    matrix.check();
    OK(MXNDArrayFree(matrix.handle));
  }

  // Changes a matrix in one of the ways that a copy of a weight must notice.
  void write_any() {
    Matrix matrix = any();
    Floats values = random_floats(matrix.rows * kWidth, 2);
    const int way = between(0, 9);
    if (way < 3) {
      OK(MXNDArraySyncCopyFromCPU(matrix.handle, values.data(), values.size()));
    } else if (way < 6) {
      values = matrix.read();
      for (float &value : values) value = -value;
      OK(run_operator("negative", 1, &matrix.handle, &matrix.handle, nullptr, nullptr));
    } else if (way < 9) {
      values.resize(kWidth);
      Temporary source({kWidth}, values.data()), first_row;
      OK(MXNDArrayAt(matrix.handle, 0, &first_row.handle));
      OK(MXNDArrayAssign(first_row.handle, source.handle));
    } else {
      void *data;
      OK(MXNDArrayWaitToWrite(matrix.handle));
      OK(MXNDArrayGetData(matrix.handle, &data));
      std::copy(values.begin(), values.end(), static_cast<float *>(data));
    }
    matrix.write(values);
  }
};

// One or two dense layers, perhaps with a ReLU after each. The result is clipped, so it may be fed back for ever.
struct Network {
  int layers = between(1, 2);
  bool has_relu = one_in(2);

  SymbolHandle new_symbol() const {
    SymbolHandle symbol;
    OK(MXSymbolCreateVariable("data", &symbol));
    for (int layer = 0; layer < layers; layer++) {
      const std::string name = layer == 0 ? "first" : "second";
      append(symbol, "FullyConnected", name,
             Settings().add("num_hidden", std::to_string(kWidth)).add("no_bias", "True"));
      if (has_relu) append(symbol, "relu", name + "_relu", Settings().add("__note__", "any"));
    }
    append(symbol, "clip", "result", Settings().add("a_min", "-30").add("a_max", "30"));
    return symbol;
  }

  std::string json() const {
    const SymbolHandle symbol = new_symbol();
    const char *text;
    OK(MXSymbolSaveToJSON(symbol, &text));
    OK(MXSymbolFree(symbol));
    return text;
  }

  // `variables` are the data and then the weights.
  Floats run(const std::vector<Matrix> &variables) const {
    Floats values = variables[0].read();
    for (int layer = 0; layer < layers; layer++) {
      const Floats weight = variables[1 + layer].read();
      Floats next(values.size());
      for (size_t at = 0; at < next.size(); at++) {
        const size_t unit = at % kWidth;
        for (int i = 0; i < kWidth; i++) next[at] += values[at - unit + i] * weight[unit * kWidth + i];
        if (has_relu) next[at] = std::max(next[at], 0.0f);
      }
      values = next;
    }
    for (float &value : values) value = std::clamp(value, -30.0f, 30.0f);
    return values;
  }

  std::vector<Matrix> choose_variables(Matrices &matrices) const {
    std::vector<Matrix> variables{matrices.any()};
    for (int layer = 0; layer < layers; layer++) variables.push_back(matrices.with_rows(kWidth));
    return variables;
  }

 private:
  static void append(SymbolHandle &symbol, const char *operator_name, const std::string &name, Settings &settings) {
    OpHandle op;
    SymbolHandle input = symbol;
    OK(NNGetOpHandle(operator_name, &op));
    OK(MXSymbolCreateAtomicSymbol(op, settings.keys.size(), settings.keys.data(), settings.values.data(), &symbol));
    OK(MXSymbolCompose(symbol, name.c_str(), 1, nullptr, &input));
    OK(MXSymbolFree(input));
  }
};

inline Handles handles_of(const std::vector<Matrix> &matrices) {
  Handles handles;
  for (const Matrix &matrix : matrices) handles.push_back(matrix.handle);
  return handles;
}

#endif
