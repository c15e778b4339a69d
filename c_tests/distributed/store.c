/* A program that knows nothing of MPI. RANKS says how many there should be. */
#include "engine/pushing.h"
#include "ranks.h"

TEST(the_ranks_are_numbered_from_0) {
  KVStoreHandle store = join();
  CHECK_EQ(ranks, atoi(getenv("RANKS")));
  NDArrayHandle mine = vector(DIMS(rank == 0, rank == 1, rank == 2));
  init(store, 1, counting(DIMS(3)));
  OK(push(store, 1, mine));
  CHECK(stores(store, 1, DIMS(3), DIMS(1, ranks > 1, ranks > 2)));
  OK(MXKVStoreBarrier(store));
  FREE(mine);
  OK(MXKVStoreFree(store));
}

TEST(the_library_has_the_feature) {
  const struct LibFeature *features;
  size_t count, at = 0;
  OK(MXLibInfoFeatures(&features, &count));
  while (at < count && strcmp(features[at].name, "DIST_KVSTORE") != 0) at++;
  CHECK(at < count && features[at].enabled);
}

TEST(the_updater_adds_the_sum_to_rank_0s_value) {
  KVStoreHandle store = join();
  NDArrayHandle one = vector(DIMS(1, 2)), values[] = {one, one};
  init(store, 1, vector(DIMS(100 + rank, 200 - rank)));
  OK(MXKVStoreSetUpdater(store, add_to_stored, NULL));
  OK(MXKVStorePush(store, 2, (int[]){1, 1}, values, 0));
  CHECK(stores(store, 1, DIMS(2), DIMS(100 + 2 * ranks, 200 + 4 * ranks)));
  FREE(one);
  OK(MXKVStoreFree(store));
}

TEST(rows_are_united_and_rank_1_pushes_none) {
  KVStoreHandle store = join();
  Dims shape = DIMS(4, 1);
  NDArrayHandle mine = rank == 1 ? sparse_zeros(ROW_SPARSE, shape) : row_sparse(shape, DIMS(rank, 3), DIMS(5, 10));
  init(store, 1, sparse_zeros(ROW_SPARSE, shape));
  OK(push(store, 1, mine));
  CHECK(stores(store, 1, shape, ranks == 3 ? DIMS(5, 0, 5, 20) : DIMS(5, 0, 0, 10)));
  FREE(mine);
  OK(MXKVStoreFree(store));
}

TEST(a_bad_handle_or_list_on_rank_0_fails_every_rank) {
  KVStoreHandle store = join();
  NDArrayHandle good = vector(DIMS(7, 7)), freed = vector(DIMS(7, 7));
  FREE(freed);
  init(store, 1, counting(DIMS(2)));
  FAILS(push(store, 1, rank ? good : freed), rank ? "on rank 0: vals[0]" : "vals[0]");
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Handle);
  FAILS(MXKVStoreInit(store, 1, rank ? &(int){2} : NULL, &good), "keys");
  FAILS(pull(store, 2, good), "unknown");
  CHECK(stores(store, 1, DIMS(2), DIMS(0, 1)));
  FREE(good);
  OK(MXKVStoreFree(store));
}

static void fail_on_rank_0(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  if (rank != 0) return add_to_stored(key, recv, local, unused);
  OK(MXKVStoreFailUpdate("no good", true));
  FREE(recv, local);
}

TEST(an_updater_that_fails_on_rank_0_fails_every_rank) {
  KVStoreHandle store = join();
  NDArrayHandle one = vector(DIMS(1));
  init(store, 1, vector(DIMS(0)));
  OK(MXKVStoreSetUpdater(store, fail_on_rank_0, NULL));
  FAILS(push(store, 1, one), rank ? "on rank 0: the updater failed for key 1: no good" : "no good");
  if (ranks > 1) FAILS(MXKVStoreBarrier(store), "values now differ");
  FREE(one);
  OK(MXKVStoreFree(store));
}

TEST(a_value_whose_producer_failed_on_rank_0_fails_every_rank) {
  if (atoi(getenv("RANKS")) == 1) return; /* With no rank to meet, the push is only queued. */
  KVStoreHandle store = join();
  NDArrayHandle value = vector(DIMS(7, 7));
  init(store, 1, counting(DIMS(2)));
  if (rank == 0) push_write(fail_now, "no gradient", value);
  FAILS(push(store, 1, value), "no gradient");
  CHECK(stores(store, 1, DIMS(2), DIMS(0, 1)));
  FREE(value);
  OK(MXKVStoreFree(store));
}
