/* Each call whose memory follows its data is run under a cap that is raised until it fits, so that each of its
 * allocations is in turn the one that fails. */
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "kvstore/store.h"
#include "process.h"
#include "scratch.h"

enum { ROWS = 1 << 19, BYTES = ROWS * 8 };

/* `ones` is a float64 column, and `ids` names each of its rows in a scrambled order. */
static NDArrayHandle ones, ids, sparse, out;
static KVStoreHandle store;
static const char path[] = "file";

static int create(void) { return MXNDArrayCreate64((int64_t[]){ROWS}, 1, CPU, 0, 0, MXDType_Float64, &out); }
static int add(void) { return run_operator("broadcast_add", 2, (NDArrayHandle[]){ones, ones}, &out, NULL, NULL); }
static int take(void) { return run_operator("take", 2, (NDArrayHandle[]){ones, ids}, &out, NULL, NULL); }
static int gather(void) {
  NDArrayHandle indices;
  OK(MXNDArrayReshape(ids, 2, (int[]){1, -1}, &indices));
  int status = run_operator("gather_nd", 2, (NDArrayHandle[]){ones, indices}, &out, NULL, NULL);
  OK(MXNDArrayFree(indices));
  return status;
}
static int sum(void) { return run_operator("sum", 1, &ones, &out, "axis", "1"); }
static int argmax(void) { return run_operator("argmax", 1, &ones, &out, "axis", "1"); }
static int to_row_sparse(void) { return run_operator("cast_storage", 1, &ones, &out, "stype", "row_sparse"); }
static int to_csr(void) { return run_operator("cast_storage", 1, &ones, &out, "stype", "csr"); }
static int to_dense(void) { return run_operator("cast_storage", 1, &sparse, &out, "stype", "default"); }
static int retain(void) { return run_operator("_sparse_retain", 2, (NDArrayHandle[]){sparse, ids}, &out, NULL, NULL); }
static int sum_sparse(void) { return run_operator("sum", 1, &sparse, &out, "axis", "1"); }
static int scale_sparse(void) {
  return run_operator("elemwise_mul", 2, (NDArrayHandle[]){sparse, ones}, &out, NULL, NULL);
}
static int add_mixed(void) {
  return run_operator("add_n", 3, (NDArrayHandle[]){sparse, ones, sparse}, &out, NULL, NULL);
}
static int sort_parts(void) {
  return MXNDArrayCreateSparseFromParts(ROW_SPARSE, (int64_t[]){ROWS, 1}, 2, ones, 1, &ids, &out);
}

static int copy_onto_itself_reversed(void) {
  OK(MXNDArrayIndex(ones, 1, &(MXIndexItem){MXIndexKind_Slice, INT64_MAX, INT64_MIN, -1}, &out));
  return MXNDArraySyncCopyFromNDArray(ones, out, -1);
}

static int init_a_key(void) {
  static int key = 2;
  key++;
  return MXKVStoreInit(store, 1, &key, &ones);
}
static int push_rows(void) { return MXKVStorePush(store, 2, (int[]){1, 1}, (NDArrayHandle[]){sparse, sparse}, 0); }
static int step_adam(void) {
  OK(MXKVStoreSetOptimizer(store, "adam", 0, NULL, NULL));
  return push_rows();
}
static int pull_all_rows(void) {
  OK(MXNDArrayCreateSparseEx64(ROW_SPARSE, (int64_t[]){ROWS, 1}, 2, CPU, 0, 0, MXDType_Float64, 0, NULL, NULL, NULL,
                               &out));
  return pull_rows(store, 1, out, ids);
}

static int save_and_load(int format, NDArrayHandle array) {
  const char *name = "weight", **names;
  uint32_t count, named;
  NDArrayHandle *loaded;
  if (MXNDArraySaveAs(path, format, 1, &array, &name) || MXNDArrayLoad(path, &count, &loaded, &named, &names))
    return -1;
  out = loaded[0];
  return 0;
}
static int params(void) { return save_and_load(MXFileFormat_Params, sparse); }
static int npz(void) { return save_and_load(MXFileFormat_Npz, sparse); }
static int safetensors(void) { return save_and_load(MXFileFormat_Safetensors, ones); }

static int raw_bytes(void) {
  size_t size;
  const char *bytes;
  return MXNDArraySaveRawBytes(ones, &size, &bytes) ? -1 : MXNDArrayLoadFromRawBytes(bytes, size, &out);
}

static int record(void) {
  RecordIOHandle file;
  const char *bytes;
  size_t size;
  if (MXRecordIOWriterCreate(path, &file)) return -1;
  int status = MXRecordIOWriterWriteRecord(file, data_of(ones), BYTES);
  OK(MXRecordIOWriterFree(file));
  if (status || MXRecordIOReaderCreate(path, &file)) return -1;
  status = MXRecordIOReaderReadRecord(file, &bytes, &size);
  OK(MXRecordIOReaderFree(file));
  return status;
}

static int many_handles(void) {
  static NDArrayHandle handles[50000];
  int made = 0;
  while (made < COUNT(handles) && MXShallowCopyNDArray(ones, &handles[made]) == 0) made++;
  for (int i = 0; i < made; i++) OK(MXNDArrayFree(handles[i]));
  return made == COUNT(handles) ? 0 : -1;
}

static void set_up(void) {
  OK(MXNDArrayCreate64((int64_t[]){ROWS, 1}, 2, CPU, 0, 0, MXDType_Float64, &ones));
  OK(MXNDArrayCreate64((int64_t[]){ROWS}, 1, CPU, 0, 0, MXDType_Int64, &ids));
  double *values = data_of(ones);
  int64_t *rows = data_of(ids);
  for (int64_t i = 0; i < ROWS; i++) values[i] = 1, rows[i] = i * 7919 % ROWS;
  OK(run_operator("cast_storage", 1, &ones, &sparse, "stype", "row_sparse"));
  store = new_store("local");
  OK(MXKVStoreInit(store, 2, (int[]){0, 1}, (NDArrayHandle[]){ones, sparse}));
  OK(MXNDArrayWaitAll());
}

static void cap(rlim_t bytes) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static uint64_t live(int (*count)(uint64_t *)) {
  uint64_t number;
  OK(count(&number));
  return number;
}

static void raise_the_cap_until_it_fits(int (*call)(void)) {
  const uint64_t handles = live(MXGetLiveHandleCount), bytes = live(MXGetLiveByteCount);
  for (int64_t room = 0;; room += BYTES / 2) {
    OK(MXStorageEmptyCache(CPU, 0));
    cap(status_of("VmSize") + room);
    const int status = call() ? -1 : MXNDArrayWaitAll();
    if (status != 0 && MXGetLastErrorKind() != MXErrorKind_Memory) FAIL("%s", MXGetLastError());
    cap(RLIM_INFINITY);
    OK(MXNDArrayFree(out));
    out = NULL;
    OK(MXNDArrayWaitAll());
    CHECK_EQ(live(MXGetLiveHandleCount), handles);
    if (status == 0) {
      CHECK(room > 0);
      return;
    }
    CHECK_EQ(live(MXGetLiveByteCount), bytes);
  }
}

TEST(a_call_that_cannot_allocate_fails_cleanly_and_then_works) {
  /* Large blocks must count against the cap, and small ones find room that is already mapped. */
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, MIB / 4);
  mallopt(M_TOP_PAD, MIB);
#define CASE(call) \
  {                \
    #call, call    \
  }
  const struct {
    const char *name;
    int (*call)(void);
  } cases[] = {
      CASE(create),     CASE(add),          CASE(take),          CASE(gather),       CASE(sum),
      CASE(argmax),     CASE(to_csr),       CASE(to_dense),      CASE(retain),       CASE(to_row_sparse),
      CASE(push_rows),  CASE(init_a_key),   CASE(pull_all_rows), CASE(sort_parts),   CASE(step_adam),
      CASE(params),     CASE(npz),          CASE(raw_bytes),     CASE(safetensors),  CASE(record),
      CASE(sum_sparse), CASE(scale_sparse), CASE(add_mixed),     CASE(many_handles), CASE(copy_onto_itself_reversed)};
  int failures = 0;
  for (int i = 0; i < COUNT(cases); i++) {
    check_row = cases[i].name;
    /* In a process of its own, an abort names its case and hides no other. */
    if (fork() == 0) {
      set_up();
      raise_the_cap_until_it_fits(cases[i].call);
      _exit(0);
    }
    int status;
    wait(&status);
    if (status != 0) failures++, fprintf(stderr, "%s ended with status %d\n", check_row, status);
  }
  unlink(path);
  CHECK_EQ(failures, 0);
}
