// What the kernel of optimizer.cu reads and writes. The list of rows has yet to be uploaded at the launch, so a
// target's first row stands for those that it names.
#include "operands.h"

inline cusim::Accesses accesses_of(const StepParams &p) {
  cusim::Accesses accesses = {cusim::reads(p.rows, p.rows ? p.operands.size / p.row_size * sizeof *p.rows : 0)};
  for (u32 i = 0; i < OPERANDS; ++i) accesses.push_back(operand(p.operands, i, width_of(p.scalar), i > 0));
  return accesses;
}
