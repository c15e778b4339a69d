// CSVIter and ImageRecordIter, against a position in a list of samples.
#ifndef MXBRIDGE_FUZZ_OBJECTS_ITERATORS_H_
#define MXBRIDGE_FUZZ_OBJECTS_ITERATORS_H_

#include "data_sets.h"
#include "values.h"

namespace iterators {

struct Sample {
  uint8_t data[2];
  int label;
  bool is_corrupt;
};

// It is empty where the iterator has none.
struct Batch {
  Floats data, labels;
  Values indices;
  int padding = 0;
};

struct Iterator {
  DataIterHandle handle;
  bool has_images, is_round;
  int64_t batch_size;
  std::vector<Sample> samples;
  size_t position = 0;
  bool has_failed = false;
  Batch batch = {};
};

// An array of some batch, which must stay as it is whatever becomes of its iterator.
struct Kept {
  NDArrayHandle handle;
  Floats values;
};

struct State {
  std::vector<Iterator> iterators;
  std::vector<Kept> arrays;

  size_t count() const { return iterators.size() + arrays.size(); }
};

inline void write_images(const std::vector<Sample> &samples, Settings &settings) {
  RecordIOHandle writer;
  OK(MXRecordIOWriterCreate("data", &writer));
  for (size_t i = 0; i < samples.size(); i++) {
    write_image_record(writer, i, samples[i].label, samples[i].is_corrupt ? nullptr : samples[i].data);
  }
  OK(MXRecordIOWriterFree(writer));
  settings.add("path_imgrec", "data").add("data_shape", "(1, 1, 2)");
}

inline void write_rows(const std::vector<Sample> &samples, Settings &settings) {
  std::string data, labels;
  for (const Sample &sample : samples) {
    data += std::to_string(sample.data[0]) + "," + (sample.is_corrupt ? "x" : std::to_string(sample.data[1]));
    data += one_in(4) ? "\r\n\n" : "\n";
    labels += std::to_string(sample.label) + "\n";
  }
  OK(MXFileSaveBytes("data", data.data(), data.size()));
  OK(MXFileSaveBytes("labels", labels.data(), labels.size()));
  settings.add("data_csv", "data").add("label_csv", "labels").add("data_shape", "(2,)");
}

// The files are removed at once, so an iterator must keep them open.
inline void create(State &state) {
  Iterator iterator{nullptr, one_in(2), one_in(2), between(0, 5), {}};
  for (int left = between(1, 9); left > 0; left--) {
    iterator.samples.push_back({{uint8_t(generator()), uint8_t(generator())}, int(between(-9, 9)), one_in(25)});
  }
  Settings settings;
  settings.add("batch_size", std::to_string(iterator.batch_size)).add("round_batch", std::to_string(iterator.is_round));
  (iterator.has_images ? write_images : write_rows)(iterator.samples, settings);
  const int status =
      MXDataIterCreateIter(iterator_creator(iterator.has_images ? "ImageRecordIter" : "CSVIter"), settings.keys.size(),
                           settings.keys.data(), settings.values.data(), &iterator.handle);
  CHECK_EQ(status, -(iterator.batch_size == 0));
  CHECK(unlink("data") == 0 && (iterator.has_images || unlink("labels") == 0));
  if (status == 0) state.iterators.push_back(iterator);
}

inline Iterator &any(State &state) {
  while (state.iterators.empty()) create(state);
  return pick(state.iterators);
}

inline void advance(Iterator &iterator) {
  const size_t count = iterator.samples.size();
  Batch &batch = iterator.batch = {};
  if (iterator.has_failed || iterator.position >= count) return;
  for (int64_t left = iterator.batch_size; left > 0; left--) {
    const size_t position = iterator.position++;
    const bool is_zero = position >= count && !iterator.is_round;
    const Sample sample = is_zero ? Sample{} : iterator.samples[position % count];
    batch.data.insert(batch.data.end(), sample.data, sample.data + 2);
    batch.labels.push_back(sample.label);
    batch.indices.push_back(is_zero ? 0 : position % count);
    batch.padding += position >= count;
    iterator.has_failed |= sample.is_corrupt;
  }
  if (iterator.has_failed) batch = {};
}

inline void next(State &state) {
  Iterator &iterator = any(state);
  advance(iterator);
  int has_batch = 0;
  CHECK_EQ(MXDataIterNext(iterator.handle, &has_batch), -iterator.has_failed);
  CHECK_EQ(has_batch, !iterator.batch.data.empty());
}

inline void restart(State &state) {
  Iterator &iterator = any(state);
  OK(MXDataIterBeforeFirst(iterator.handle));
  iterator.position = 0, iterator.has_failed = false, iterator.batch = {};
}

inline void read_batch(State &state) {
  const Iterator &iterator = any(state);
  const Batch &batch = iterator.batch;
  NDArrayHandle data, labels;
  uint64_t *indices, count;
  int padding;
  const int expected = -batch.data.empty();
  CHECK_EQ(MXDataIterGetData(iterator.handle, &data), expected);
  CHECK_EQ(MXDataIterGetLabel(iterator.handle, &labels), expected);
  CHECK_EQ(MXDataIterGetIndex(iterator.handle, &indices, &count), expected);
  CHECK_EQ(MXDataIterGetPadNum(iterator.handle, &padding), expected);
  if (batch.data.empty()) return;
  CHECK(Values(indices, indices + count) == batch.indices && padding == batch.padding);
  CHECK(shape_of(data) == (iterator.has_images ? Dims{iterator.batch_size, 1, 1, 2} : Dims{iterator.batch_size, 2}));
  CHECK(shape_of(labels) == Dims{iterator.batch_size});
  state.arrays.insert(state.arrays.end(), {{data, batch.data}, {labels, batch.labels}});
}

inline void free_array(State &state) {
  if (state.arrays.empty()) return;
  const Kept array = take_any(state.arrays);
  CHECK(values_of(array.handle) == array.values);
  OK(MXNDArrayFree(array.handle));
}

inline void free_iterator(State &state) {
  if (!state.iterators.empty()) OK(MXDataIterFree(take_any(state.iterators).handle));
}

const Action<State> kActions[] = {
    ACTION(create, 1),  ACTION(free_iterator, 1), ACTION(next, 12),
    ACTION(restart, 4), ACTION(read_batch, 10),   ACTION(free_array, 6),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  const int descriptors = entries_in("/proc/self/fd");
  take_steps(state, kActions, kSteps);
  free_all(state, {free_array, free_iterator});
  CHECK_EQ(entries_in("/proc/self/fd"), descriptors);
}

}  // namespace iterators

#endif
