// What the kernel of reduce.cu reads and writes.
#include "operands.h"

inline cusim::Accesses accesses_of(const ReduceParams &p) {
  size_t bytes = p.results * sizeof(Partial);
  return {p.from ? cusim::reads(p.from, p.items * bytes) : operand(p.operands, 0, width_of(p.input), false),
          p.to ? cusim::writes(p.to, p.segments * bytes) : operand(p.operands, 1, width_of(p.output), true)};
}
