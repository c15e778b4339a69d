// One step of an optimizer, with the arithmetic of ../optimizer.rs and ../mixed_precision.rs in the same order.
#include "math.cuh"
#include "number.cuh"
#include "operands.cuh"

template <typename T>
struct Factors {
  T lr, wd, rescale_grad;
  T bound;  // of the rescaled gradient's magnitude
  T beta1;  // or the momentum
  T beta2;
  T gain1, gain2;  // 1 - beta1 and 1 - beta2
  T epsilon;
};

struct StepSettings {
  Factors<double> doubles;
  Factors<float> floats;
  u32 rule;
  u32 scalar;  // of the gradient and the weight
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
  float *first, *second;  // NULL for a state that the rule lacks
  const i64 *rows;        // as above, or NULL
  u64 row_size;
  u64 size;  // of the gradient
  StepSettings settings;
};

template <typename T>
__device__ __forceinline__ void apply_rule(u32 rule, const Factors<T> &f, T grad, T &weight, T &first, T &second) {
  T rescaled = grad * f.rescale_grad, decay = f.wd * weight;
  grad = rule == MXNET1_ADAM ? math::clip<T>(rescaled + decay, -f.bound, f.bound)
                             : math::clip<T>(rescaled, -f.bound, f.bound) + decay;
  // With no default, a rule that has no case fails the build of the simulated driver.
  switch ((Rule)rule) {
    case SGD:
      weight -= f.lr * grad;
      break;
    case SGD_MOMENTUM:
      first = first * f.beta1 - f.lr * grad;
      weight += first;
      break;
    case ADAM:
    case MXNET1_ADAM:
      first = f.beta1 * first + f.gain1 * grad;
      second = f.beta2 * second + f.gain2 * grad * grad;
      weight -= f.lr * first / (math::sqrt(second) + f.epsilon);
      break;
    case ADA_GRAD:
      first += grad * grad;
      weight -= grad / (math::sqrt(first) + f.epsilon) * f.lr;
      break;
    case MXNET1_ADA_GRAD:
      first += grad * grad;
      weight -= grad / math::sqrt(first + f.epsilon) * f.lr;
      break;
  }
}

template <typename T>
__device__ __forceinline__ void step_bits(const StepSettings &s, const Factors<T> &factors, u64 (&bits)[OPERANDS]) {
  T values[OPERANDS];
  for (u32 i = 0; i < OPERANDS; ++i) values[i] = decode<T>(bits[i], s.scalar);
  apply_rule(s.rule, factors, values[0], values[1], values[2], values[3]);
  for (u32 i = 1; i < OPERANDS; ++i) bits[i] = encode(values[i], s.scalar);
}

extern "C" __global__ void optimizer_step(const StepParams p) {
  u32 width = width_of(p.settings.scalar);
  FOR_EACH_INDEX(index, p.operands.size) {
    char *addresses[OPERANDS];
    locate(p.operands, index, addresses);
    i64 row = p.rows ? p.rows[index / p.row_size] : 0;
    u64 bits[OPERANDS] = {};
    for (u32 i = 0; i < OPERANDS; ++i) {
      if (addresses[i]) bits[i] = load_bits(addresses[i] += row * p.row_strides[i], width);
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
    float master = p.master[to], first = p.first ? p.first[to] : 0, second = p.second ? p.second[to] : 0;
    // A weight that is not its master rounded was set by other means.
    if (decode<float>(encode(master, scalar), scalar) != weight) master = weight;
    apply_rule(p.settings.rule, p.settings.floats, grad, master, first, second);
    store_bits(p.weight + to * width, width, encode(master, scalar));
    p.master[to] = master;
    if (p.first) p.first[to] = first;
    if (p.second) p.second[to] = second;
  }
}
