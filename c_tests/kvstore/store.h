/* Short ways to call a store that has integer keys. */
#ifndef MXBRIDGE_STORE_H_
#define MXBRIDGE_STORE_H_

#include "sparse.h"

static inline KVStoreHandle new_store(const char *type) {
  KVStoreHandle store;
  OK(MXKVStoreCreate(type, &store));
  return store;
}

/* Frees the value. */
static inline void init(KVStoreHandle store, int key, NDArrayHandle value) {
  OK(MXKVStoreInit(store, 1, &key, &value));
  FREE(value);
}

static inline int push(KVStoreHandle store, int key, NDArrayHandle value) {
  return MXKVStorePush(store, 1, &key, &value, 0);
}

static inline int pull(KVStoreHandle store, int key, NDArrayHandle out) {
  return MXKVStorePull(store, 1, &key, &out, 0);
}

static inline int pull_rows(KVStoreHandle store, int key, NDArrayHandle out, NDArrayHandle ids) {
  return MXKVStorePullRowSparse(store, 1, &key, &out, &ids, 0);
}

static inline NDArrayHandle vector(Dims items) { return floats(DIMS(items.ndim), items); }

/* Whether a key holds these numbers, whatever its storage type. */
static inline int stores(KVStoreHandle store, int key, Dims shape, Dims items) {
  NDArrayHandle out = counting(shape);
  OK(pull(store, key, out));
  int same = holds(out, items);
  FREE(out);
  return same;
}

/* With at most one setting. */
static inline int set_optimizer(KVStoreHandle store, const char *name, const char *key, const char *value) {
  return MXKVStoreSetOptimizer(store, name, key != NULL, &key, &value);
}

/* Reads one element from a file of an optimizer's state, whose arrays have one each. */
static inline void read_state(const char *path, const char *name, void *element) {
  const char **names;
  uint32_t count, named, found = 0;
  NDArrayHandle *loaded;
  OK(MXNDArrayLoad(path, &count, &loaded, &named, &names));
  for (uint32_t i = 0; i < count; i++) {
    if (strcmp(names[i], name) == 0) found += MXNDArraySyncCopyToCPU(loaded[i], element, 1) == 0;
    FREE(loaded[i]);
  }
  CHECK_EQ(found, 1);
}

/* An updater that adds, by way of an operator. */
static inline void add_to_stored(int key, NDArrayHandle recv, NDArrayHandle local, void *unused) {
  (void)key, (void)unused;
  OK(run_operator("elemwise_add", 2, (NDArrayHandle[]){local, recv}, &local, NULL, NULL));
  FREE(recv, local);
}

#endif
