// What the kernel of sum_rows.cu reads and writes. Its buffers have yet to be uploaded at the launch, so the first byte
// stands for memory whose extent only they know.

inline cusim::Accesses accesses_of(const SumParams &p) {
  size_t bytes = p.size * width_of(p.scalar);
  cusim::Accesses accesses = {cusim::writes(p.result, bytes)};
  for (const char *source : p.sources) accesses.push_back(cusim::reads(source, p.source_rows ? 1 : bytes));
  for (const void *table : {p.offsets, p.starts, p.source_rows, reinterpret_cast<const u64 *>(p.targets)}) {
    accesses.push_back(cusim::reads(table, 1));
  }
  return accesses;
}
