// One step of an optimizer, with the arithmetic of ../rules.rs and ../mixed_precision.rs in the same order.
#include "number.cuh"
#include "operands.cuh"
#include "rules.cuh"

struct StepSettings {
  math::Factors<double> doubles;
  math::Factors<float> floats;
  u32 rule;
  u32 grad_scalar;
  u32 scalar;  // of the weight
  u32 padding;
};

struct StepParams {
  Operands operands;  // the gradient, the weight, then the states
  // Where only some rows are updated: the row of each target for each row of the gradient. The operands'
  // outermost axis then counts the gradient's rows, and the targets have stride 0 on it.
  const i64 *rows;
  u64 row_size;
  i64 row_strides[OPERANDS];
  StepSettings settings;
};

// All arrays are contiguous. The gradient and the weight are float16 or bfloat16.
struct MixedStepParams {
  const char *grad;
  char *weight;
  float *master;
  float *states[STATES];  // NULL for a state that the rule lacks
  const i64 *rows;        // as above, or NULL
  u64 row_size;
  u64 size;  // of the gradient
  StepSettings settings;
};

template <typename T>
__device__ __forceinline__ void step_bits(const StepSettings &s, const math::Factors<T> &f, u64 (&bits)[OPERANDS]) {
  T weight = decode<T>(bits[1], s.scalar), states[STATES];
  for (u32 i = 0; i < STATES; ++i) states[i] = decode<T>(bits[2 + i], s.scalar);
  math::apply_rule(s.rule, f, decode<T>(bits[0], s.grad_scalar), weight, states);
  bits[1] = encode(weight, s.scalar);
  for (u32 i = 0; i < STATES; ++i) bits[2 + i] = encode(states[i], s.scalar);
}

extern "C" __global__ void optimizer_step(const StepParams p) {
  u32 width = width_of(p.settings.scalar), grad_width = width_of(p.settings.grad_scalar);
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    i64 row = p.rows ? p.rows[index / p.row_size] : 0;
    u64 bits[OPERANDS] = {};
    for (u32 i = 0; i < OPERANDS; ++i) {
      if (addresses[i]) bits[i] = load_bits(addresses[i] += row * p.row_strides[i], i == 0 ? grad_width : width);
    }
    if (p.settings.scalar == FLOAT64) {
      step_bits(p.settings, p.settings.doubles, bits);
    } else {
      step_bits(p.settings, p.settings.floats, bits);
    }
    for (u32 i = 1; i < OPERANDS; ++i) {
      if (addresses[i]) store_bits(addresses[i], width, bits[i]);
    }
  }
}

extern "C" __global__ void mixed_precision_step(const MixedStepParams p) {
  constexpr u32 width = 2;
  u32 scalar = p.settings.scalar;
  FOR_EACH_INDEX(from, p.size) {
    u64 to = p.rows ? p.rows[from / p.row_size] * p.row_size + from % p.row_size : from;
    float grad = decode<float>(load_bits(p.grad + from * width, width), scalar);
    float weight = decode<float>(load_bits(p.weight + to * width, width), scalar);
    float master = p.master[to], states[STATES];
    for (u32 i = 0; i < STATES; ++i) states[i] = p.states[i] ? p.states[i][to] : 0;
    // A weight that is not its master rounded was set by other means.
    if (decode<float>(encode(master, scalar), scalar) != weight) master = weight;
    math::apply_rule(p.settings.rule, p.settings.floats, grad, master, states);
    store_bits(p.weight + to * width, width, encode(master, scalar));
    p.master[to] = master;
    for (u32 i = 0; i < STATES; ++i) {
      if (p.states[i]) p.states[i][to] = states[i];
    }
  }
}
