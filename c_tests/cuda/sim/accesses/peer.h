// What the kernels of peer.cu read and write.

inline cusim::Accesses accesses_of(const AddParams &p) { return {cusim::writes(p.data, p.count * sizeof *p.data)}; }

inline cusim::Accesses accesses_of(const SpinParams &) { return {}; }
