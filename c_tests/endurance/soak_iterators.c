/* Threads share iterators, and one is freed under them. SOAK_ROUNDS makes it longer. */
#include "arrays.h"
#include "data_sets.h"
#include "rounds.h"

enum { SAMPLES = 40, BATCH = 2 };

static DataIterHandle iterator;
static atomic_int batches;

/* Sample i is (i, 2i) in both data sets. */
static void write_data_sets(void) {
  RecordIOHandle images;
  FILE *rows = fopen("rows", "w");
  OK(MXRecordIOWriterCreate("images", &images));
  for (int i = 0; i < SAMPLES; i++) {
    write_image_record(images, i, i, (uint8_t[]){i, 2 * i});
    fprintf(rows, "%d,%d\n", i, 2 * i);
  }
  OK(MXRecordIOWriterFree(images));
  CHECK(fclose(rows) == 0);
}

/* Another thread may have moved on since this one did, but the data is that of one whole batch. */
static void check_batch(NDArrayHandle data) {
  float values[2 * BATCH];
  OK(MXNDArraySyncCopyToCPU(data, values, COUNT(values)));
  const int first = values[0];
  CHECK(first % BATCH == 0 && holds(data, DIMS(first, 2 * first, first + 1, 2 * first + 2)));
  FREE(data);
}

/* Returns false at the end of the epoch, or of the iterator. */
static bool take_a_batch(void) {
  int has_batch;
  NDArrayHandle data;
  if (!was_live(MXDataIterNext(iterator, &has_batch)) || !has_batch) return false;
  batches++;
  const int status = MXDataIterGetData(iterator, &data);
  if ((status == 0 || !strstr(MXGetLastError(), "there is no batch")) && was_live(status)) check_batch(data);
  return true;
}

static void *read_to_the_end(void *number) {
  while (take_a_batch()) continue;
  return number;
}

static void *read_or_free(void *number) {
  if (number) return read_to_the_end(number);
  take_a_batch();
  OK(MXDataIterFree(iterator));
  return NULL;
}

static void share(const char *kind, const char *path_key, const char *path, const char *shape) {
  const char *keys[] = {path_key, "data_shape", "batch_size"}, *values[] = {path, shape, "2"};
  OK(MXDataIterCreateIter(iterator_creator(kind), 3, keys, values, &iterator));
  for (int epoch = 0; epoch < 2; epoch++) {
    batches = 0;
    run_threads(read_to_the_end);
    CHECK_EQ(batches, SAMPLES / BATCH);
    OK(MXDataIterBeforeFirst(iterator));
  }
  run_threads(read_or_free);
}

static void one_round(void) {
  share("CSVIter", "data_csv", "rows", "(2,)");
  share("ImageRecordIter", "path_imgrec", "images", "(1, 1, 2)");
}

TEST(shared_iterators_give_each_batch_once_and_leave_memory_flat) {
  write_data_sets();
  soak(one_round, 40);
  CHECK(unlink("rows") == 0 && unlink("images") == 0);
}
