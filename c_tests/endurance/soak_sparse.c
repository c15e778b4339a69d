/* Several threads each put a huge sparse matrix through random calls, and follow it with a small dense model.
 * SOAK_ROUNDS makes it longer. */
#include <malloc.h>
#include <pthread.h>

#include "process.h"
#include "sparse.h"

enum { THREADS = 4, STEPS = 30, USED_ROWS = 4, WIDTH = 3, TERMS = 4 };

/* No dense copy of such a matrix can be allocated. Only rows 0, ROW_STEP, 2 * ROW_STEP and so on hold anything. */
static const int64_t HEIGHT = 1LL << 44, ROW_STEP = 1LL << 40;

typedef struct {
  NDArrayHandle array;
  int64_t model[USED_ROWS][WIDTH];
} Matrix;

static int64_t between(unsigned *seed, int low, int high) { return low + rand_r(seed) % (high - low + 1); }

static NDArrayHandle result_of(const char *name, NDArrayHandle input, const char *key, const char *value) {
  NDArrayHandle out = NULL;
  OK(run_operator(name, 1, &input, &out, key, value));
  return out;
}

/* A matrix with one random row, in either format. */
static Matrix random_term(unsigned *seed) {
  Matrix term = {0};
  Dims values = {.ndim = WIDTH};
  const int64_t row = between(seed, 0, USED_ROWS - 1);
  for (int column = 0; column < WIDTH; column++) term.model[row][column] = values.at[column] = between(seed, -2, 2);
  NDArrayHandle rows = row_sparse(DIMS(HEIGHT, WIDTH), DIMS(row * ROW_STEP), values);
  term.array = result_of("cast_storage", rows, "stype", between(seed, 0, 1) ? "csr" : "row_sparse");
  FREE(rows);
  return term;
}

static void add_terms(Matrix *matrix, unsigned *seed) {
  NDArrayHandle arrays[TERMS] = {matrix->array};
  for (int i = 1; i < TERMS; i++) {
    const Matrix term = random_term(seed);
    arrays[i] = term.array;
    for (int row = 0; row < USED_ROWS; row++) {
      for (int column = 0; column < WIDTH; column++) matrix->model[row][column] += term.model[row][column];
    }
  }
  OK(run_operator("add_n", TERMS, arrays, &matrix->array, NULL, NULL));
  for (int i = 1; i < TERMS; i++) FREE(arrays[i]);
}

/* Multiplies by a dense row. A csr row that is set with its columns backwards stands for it half of the time. */
static void scale_columns(Matrix *matrix, unsigned *seed) {
  const Dims factors = DIMS(between(seed, -1, 1), between(seed, -1, 1), between(seed, -1, 1));
  NDArrayHandle row;
  if (between(seed, 0, 1)) {
    row = floats(DIMS(WIDTH), factors);
  } else {
    row = sparse_zeros(CSR, DIMS(1, WIDTH));
    set_part(row, -1, floats(DIMS(WIDTH), DIMS(factors.at[2], factors.at[1], factors.at[0])));
    set_part(row, 0, integers(DIMS(0, WIDTH)));
    set_part(row, 1, integers(DIMS(2, 1, 0)));
  }
  OK(run_operator("broadcast_mul", 2, (NDArrayHandle[]){row, matrix->array}, &matrix->array, NULL, NULL));
  FAILS(run_operator("elemwise_mul", 2, (NDArrayHandle[]){matrix->array, row}, &matrix->array, NULL, NULL), "shape");
  FREE(row);
  for (int i = 0; i < USED_ROWS; i++) {
    for (int column = 0; column < WIDTH; column++) matrix->model[i][column] *= factors.at[column];
  }
}

static void check_columns(const Matrix *matrix) {
  /* The greatest starts at 0, since most rows are not stored. */
  Dims sums = {.ndim = WIDTH}, greatest = {.ndim = WIDTH};
  for (int row = 0; row < USED_ROWS; row++) {
    for (int column = 0; column < WIDTH; column++) {
      const int64_t value = matrix->model[row][column];
      sums.at[column] += value;
      if (value > greatest.at[column]) greatest.at[column] = value;
    }
  }
  NDArrayHandle sum = result_of("sum", matrix->array, "axis", "0"), max = result_of("max", matrix->array, "axis", "0");
  CHECK(holds(sum, sums) && holds(max, greatest));
  FREE(sum, max);
}

static void *work(void *number) {
  unsigned seed = (unsigned)(intptr_t)number;
  Matrix matrix = random_term(&seed);
  for (int step = 0; step < STEPS; step++) {
    (between(&seed, 0, 2) ? add_terms : scale_columns)(&matrix, &seed);
    check_columns(&matrix);
  }
  FREE(matrix.array);
  return NULL;
}

/* Returns the memory that stays resident once the pool and the heap have given back what they can. */
static int64_t run_rounds(int first, int end) {
  for (intptr_t round = first; round < end; round++) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
      CHECK(pthread_create(&threads[i], NULL, work, (void *)(round * THREADS + i)) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  }
  OK(MXNDArrayWaitAll());
  OK(MXStorageEmptyCache(CPU, 0));
  malloc_trim(0);
  return status_of("RssAnon");
}

TEST(random_calls_on_huge_sparse_matrices_follow_the_model_and_leave_memory_flat) {
  const int warm_up = 10, rounds = warm_up + (getenv("SOAK_ROUNDS") ? atoi(getenv("SOAK_ROUNDS")) : 50);
  const int64_t before = run_rounds(0, warm_up), growth = run_rounds(warm_up, rounds) - before;
  printf("memory grew by %ld KiB\n", (long)growth / 1024);
  /* The default run takes 6,000 steps, so one small array lost on each would exceed this. */
  CHECK(growth < 400 * 1024);
}
