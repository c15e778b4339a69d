// One step of an optimizer, with the arithmetic of ../optimizer.rs in the same order.
#include "number.cuh"
#include "operands.cuh"

enum Rule : u32 { SGD, SGD_MOMENTUM, ADAM, ADAGRAD };

struct StepParams {
  Operands operands;  // the gradient, the weight, then the states
  // Where only some rows are updated: the row of each target for each row of the gradient. The operands'
  // outermost axis then counts the gradient's rows, and the targets have stride 0 on it.
  const i64 *rows;
  u64 row_size;
  i64 row_strides[OPERANDS];
  u32 rule;
  u32 scalar;
  float lr, wd, rescale_grad;
  float bound;  // of the rescaled gradient's magnitude
  float beta1;  // or the momentum
  float beta2, epsilon;
  u32 padding;
};

template <typename T>
__device__ __forceinline__ void step_bits(const StepParams &p, u64 (&bits)[OPERANDS]) {
  T weight = decode<T>(bits[1], p.scalar), first = decode<T>(bits[2], p.scalar);
  T second = decode<T>(bits[3], p.scalar), lr = p.lr, beta1 = p.beta1, beta2 = p.beta2;
  T grad = clip<T>(decode<T>(bits[0], p.scalar) * p.rescale_grad, -p.bound, p.bound) + p.wd * weight;
  switch (p.rule) {
    case SGD:
      weight -= lr * grad;
      break;
    case SGD_MOMENTUM:
      first = first * beta1 - lr * grad;
      weight += first;
      break;
    case ADAM:
      first = beta1 * first + (1 - beta1) * grad;
      second = beta2 * second + (1 - beta2) * grad * grad;
      weight -= lr * first / (root(second) + p.epsilon);
      break;
    default:
      first += grad * grad;
      weight -= grad / (root(first) + p.epsilon) * lr;
      break;
  }
  bits[1] = encode(weight, p.scalar);
  bits[2] = encode(first, p.scalar);
  bits[3] = encode(second, p.scalar);
}

extern "C" __global__ void optimizer_step(const StepParams p) {
  u32 width = width_of(p.scalar);
  FOR_EACH_INDEX(index, p.operands.size) {
    char *places[OPERANDS];
    locate(p.operands, index, places);
    i64 row = p.rows ? p.rows[index / p.row_size] : 0;
    u64 bits[OPERANDS] = {};
    for (u32 i = 0; i < OPERANDS; ++i) {
      if (places[i]) bits[i] = load_bits(places[i] += row * p.row_strides[i], width);
    }
    if (p.scalar == FLOAT64) {
      step_bits<double>(p, bits);
    } else {
      step_bits<float>(p, bits);
    }
    for (u32 i = 1; i < OPERANDS; ++i) {
      if (places[i]) store_bits(places[i], width, bits[i]);
    }
  }
}
