/* A value above 2^31 bytes. Its source is pages that were never written, and it is read where the store has it, so
 * that each rank holds one copy at a time. */
#include <sys/mman.h>

#include "ranks.h"

#define ROWS ((1LL << 16) + 3)
#define COLUMNS (1LL << 12)
#define SIZE (ROWS * COLUMNS)

/* Has a mark in every sixteenth row, the last among them. */
static NDArrayHandle marked(int64_t mark, void **pages) {
  *pages = mmap(NULL, SIZE * 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(*pages != MAP_FAILED && madvise(*pages, SIZE * 8, MADV_NOHUGEPAGE) == 0);
  int64_t *data = *pages;
  for (int64_t row = 2; row < ROWS; row += 16) data[row * COLUMNS + row % COLUMNS] = mark * row;
  DLManagedTensor tensor = {.dl_tensor = {data, {kDLCPU, 0}, 2, {kDLInt, 64, 1}, (int64_t[]){ROWS, COLUMNS}, NULL, 0}};
  NDArrayHandle array;
  OK(MXNDArrayFromDLPack(&tensor, true, &array));
  return array;
}

static int checks;

static void check_marks(NDArrayHandle array, int64_t mark) {
  OK(MXNDArrayWaitToRead(array));
  const int64_t *data = data_of(array);
  for (int64_t row = 0; row < ROWS; row++) {
    CHECK_EQ(data[row * COLUMNS + row % COLUMNS], row % 16 == 2 ? mark * row : 0);
  }
  checks++;
}

static void check_stored(int key, NDArrayHandle pushed, NDArrayHandle stored, void *unused) {
  (void)key, (void)unused;
  check_marks(stored, 1);
  FREE(pushed, stored);
}

static void check_pushed(int key, NDArrayHandle pushed, NDArrayHandle stored, void *unused) {
  (void)key, (void)unused;
  check_marks(pushed, 1 + 2);
  FREE(pushed, stored);
}

static NDArrayHandle no_rows(void) {
  NDArrayHandle array;
  OK(MXNDArrayCreateSparseEx64(ROW_SPARSE, (int64_t[]){ROWS, COLUMNS}, 2, CPU, 0, 1, INT64, 0, NULL, NULL, NULL,
                               &array));
  return array;
}

/* Inits and pushes, the one with the large value and the other with an empty one. */
static void carry(int is_pushed, MXKVStoreUpdater check) {
  KVStoreHandle store = join();
  void *pages;
  NDArrayHandle large = marked(rank + 1, &pages), empty = no_rows();
  CHECK(SIZE * 8 > 1LL << 31);
  checks = 0;
  init(store, 1, is_pushed ? empty : large);
  OK(MXKVStoreSetUpdater(store, check, NULL));
  OK(push(store, 1, is_pushed ? large : empty));
  CHECK_EQ(checks, 1);
  FREE(is_pushed ? large : empty);
  OK(MXKVStoreFree(store));
  OK(MXNDArrayWaitAll());
  OK(munmap(pages, SIZE * 8));
}

TEST(rank_0s_value_reaches_the_other_rank) { carry(0, check_stored); }

TEST(the_sum_reaches_both_ranks) { carry(1, check_pushed); }
