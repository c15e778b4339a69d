// The memory of one of a kernel's `Operands`.
#pragma once

inline cusim::Access operand(const Operands &operands, u32 index, size_t width, bool is_written) {
  auto axis = [&](size_t i) { return std::pair(operands.axes[i].extent, operands.axes[i].strides[index]); };
  return cusim::strided(operands.start[index], width, operands.rank, axis, is_written);
}
