/* For programs that run as the ranks of a job. tests/distributed builds and launches them. */
#ifndef MXBRIDGE_RANKS_H_
#define MXBRIDGE_RANKS_H_

#include "kvstore/store.h"

static int rank, ranks;

/* Also sets `rank` and `ranks`. */
static inline KVStoreHandle join(void) {
  KVStoreHandle store = new_store("dist_sync");
  OK(MXKVStoreGetRank(store, &rank));
  OK(MXKVStoreGetGroupSize(store, &ranks));
  return store;
}

#endif
