// What the kernel of copy.cu reads and writes.

inline cusim::Accesses accesses_of(const CopyParams &p) {
  auto to = [&](size_t i) { return std::pair(p.axes[i].extent, p.axes[i].to_stride); };
  auto from = [&](size_t i) { return std::pair(p.axes[i].extent, p.axes[i].from_stride); };
  return {cusim::strided(p.to, p.word_bytes, p.rank, to, true),
          cusim::strided(p.from, p.word_bytes, p.rank, from, false)};
}
