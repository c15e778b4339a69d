// What the kernels of optimizer.cu read and write. The list of rows has yet to be uploaded at the launch, so a
// target's first row stands for those that it names.
#include "operands.h"

inline cusim::Accesses accesses_of(const StepParams &p) {
  cusim::Accesses accesses = {cusim::reads(p.rows, p.rows ? p.operands.size / p.row_size * sizeof *p.rows : 0)};
  accesses.push_back(operand(p.operands, 0, width_of(p.settings.grad_scalar), false));
  for (u32 i = 1; i < OPERANDS; ++i) accesses.push_back(operand(p.operands, i, width_of(p.settings.scalar), true));
  return accesses;
}

inline cusim::Accesses accesses_of(const MixedStepParams &p) {
  size_t width = width_of(p.settings.scalar);
  cusim::Accesses accesses = {cusim::reads(p.rows, p.rows ? p.size / p.row_size * sizeof *p.rows : 0),
                              cusim::reads(p.grad, p.size * width), cusim::writes(p.weight, p.row_size * width)};
  for (float *target : {p.master, p.states[0], p.states[1], p.states[2]}) {
    accesses.push_back(cusim::writes(target, target ? p.row_size * sizeof *target : 0));
  }
  return accesses;
}
