// What the fuzzer believes: plain byte buffers, and arrays that list where each of their elements lies.
#ifndef MXBRIDGE_FUZZ_MODEL_H_
#define MXBRIDGE_FUZZ_MODEL_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <vector>

using Dims = std::vector<int64_t>;
using Values = std::vector<uint64_t>;

inline std::mt19937_64 generator;

inline int64_t between(int64_t low, int64_t high) { return low + int64_t(generator() % (high - low + 1)); }
inline bool one_in(int64_t odds) { return between(1, odds) == 1; }

template <typename T>
T &pick(std::vector<T> &items) {
  return items[between(0, items.size() - 1)];
}

template <typename T>
T take_any(std::vector<T> &items) {
  std::swap(pick(items), items.back());
  T item = std::move(items.back());
  items.pop_back();
  return item;
}

inline int64_t size_of(const Dims &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// Visits the indices of a shape in row-major order.
inline void for_each_index(const Dims &shape, const std::function<void(const Dims &)> &visit) {
  Dims index(shape.size());
  for (int64_t left = size_of(shape); left > 0; left--) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

// The model holds a buffer exactly where the library must, so its end says when a deleter is due.
struct Buffer {
  std::vector<uint8_t> bytes;
  std::atomic<bool> *is_due = nullptr;
  // What the producer's deleter will free.
  std::shared_ptr<Buffer> hostage;

  ~Buffer() {
    if (is_due) *is_due = true;
  }
};

// Unsigned integers of 1, 2, 4 or 8 bytes, whose arithmetic wraps exactly.
struct Model {
  std::shared_ptr<Buffer> buffer;
  int width = 1;
  Dims shape;
  std::vector<size_t> offsets;
  bool is_read_only = false;

  static Model contiguous(const Dims &shape, int width, const Values &values) {
    Model model{std::make_shared<Buffer>(), width, shape, {}};
    model.buffer->bytes.resize(values.size() * width);
    for (size_t i = 0; i < values.size(); i++) model.offsets.push_back(i * width);
    model.write(values);
    return model;
  }

  Values read() const {
    Values values(offsets.size());
    for (size_t i = 0; i < values.size(); i++) memcpy(&values[i], &buffer->bytes[offsets[i]], width);
    return values;
  }

  void write(const Values &values) const {
    for (size_t i = 0; i < values.size(); i++) memcpy(&buffer->bytes[offsets[i]], &values[i], width);
  }

  bool is_writable() const {
    return !is_read_only && std::set<size_t>(offsets.begin(), offsets.end()).size() == offsets.size();
  }

  bool is_contiguous() const {
    auto has_gap = [&](size_t offset, size_t next) { return next != offset + width; };
    return std::adjacent_find(offsets.begin(), offsets.end(), has_gap) == offsets.end();
  }

  // The view of `new_shape` whose element at each index is this one's at `source(index)`.
  Model view(const Dims &new_shape, const std::function<Dims(Dims)> &source) const {
    Model view{buffer, width, new_shape, {}, is_read_only};
    for_each_index(new_shape, [&](const Dims &index) {
      Dims old = source(index);
      size_t flat = 0;
      for (size_t axis = 0; axis < shape.size(); axis++) flat = flat * shape[axis] + old[axis];
      view.offsets.push_back(offsets[flat]);
    });
    return view;
  }
};

inline Values random_values(size_t count) {
  Values values(count);
  std::generate(values.begin(), values.end(), std::ref(generator));
  return values;
}

// Mostly small, with scalars, empty axes, ranks that spill to the heap, and sizes that get queued.
inline Dims random_shape() {
  if (one_in(3000)) return {between(257, 300), 256};
  Dims shape(one_in(10) ? between(5, 7) : between(0, 3));
  for (auto &extent : shape) extent = one_in(30) ? 0 : between(1, shape.size() > 3 ? 2 : 4);
  return shape;
}

#endif
