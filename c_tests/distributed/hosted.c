/* A program that starts MPI itself, and watches through the profiling interface what the store sends. */
#include <mpi.h>

#include "ranks.h"

static long messages, bytes;

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
  CHECK(comm != MPI_COMM_WORLD && type == MPI_BYTE);
  messages++, bytes += count;
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}

TEST(the_store_joins_the_programs_mpi) {
  int number;
  OK(MPI_Init(NULL, NULL));
  OK(MXKVStoreFree(join()));
  OK(MPI_Comm_rank(MPI_COMM_WORLD, &number));
  CHECK(rank == number && ranks == 3);
}

TEST(small_keys_travel_together) {
  KVStoreHandle store = join();
  int keys[240];
  NDArrayHandle values[COUNT(keys)], value = counting(DIMS(2));
  for (int key = 0; key < COUNT(keys); key++) keys[key] = key, values[key] = value;
  OK(MXKVStoreInit(store, COUNT(keys), keys, values));
  messages = bytes = 0;
  OK(MXKVStorePush(store, COUNT(keys), keys, values, 0));
  CHECK_EQ(messages, 2 * (ranks - 1));
  CHECK_EQ(bytes, 2 * (ranks - 1) * (COUNT(keys) * 2 * sizeof(float)) / ranks);
  CHECK(stores(store, 239, DIMS(2), DIMS(0, ranks)));
  FREE(value);
  OK(MXKVStoreFree(store));
}

TEST(only_the_rows_touched_are_sent) {
  KVStoreHandle store = join();
  Dims shape = DIMS(1LL << 40, 3);
  NDArrayHandle mine =
      rank ? row_sparse(shape, DIMS(rank, 1LL << 39), DIMS(1, 2, 3, 4, 5, 6)) : sparse_zeros(ROW_SPARSE, shape);
  init(store, 1, sparse_zeros(ROW_SPARSE, shape));
  bytes = 0;
  OK(push(store, 1, mine));
  CHECK_EQ(bytes, (ranks - 1) * (rank ? 2 : 0) * (sizeof(int64_t) + 3 * sizeof(float)));
  FREE(mine);
  OK(MXKVStoreFree(store));
}

TEST(the_program_finalizes_with_a_store_still_open) {
  KVStoreHandle store = join();
  OK(MPI_Finalize());
  FAILS(MXKVStoreBarrier(store), "finalized");
  OK(MXKVStoreFree(store));
}
