// What the kernels of elementwise.cu read and write.
#include "operands.h"

inline cusim::Accesses accesses_of(const MapParams &p) {
  cusim::Accesses accesses;
  for (u32 i = 0; i < OPERANDS; ++i) accesses.push_back(operand(p.operands, i, width_of(p.scalars[i]), i == 0));
  return accesses;
}

inline cusim::Accesses accesses_of(const CastParams &p) {
  return {operand(p.operands, 0, width_of(p.to), true), operand(p.operands, 1, width_of(p.from), false)};
}

inline cusim::Accesses accesses_of(const FillParams &p) { return {operand(p.operands, 0, p.width, true)}; }

inline cusim::Accesses accesses_of(const RangeParams &p) { return {operand(p.operands, 0, width_of(p.scalar), true)}; }
