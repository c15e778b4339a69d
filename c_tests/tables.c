/* Tests embedding tables through the C functions. */
#include "engine/pushing.h"
#include "scratch.h"

static NDArrayHandle made[16];
static int made_count;

static NDArrayHandle array_of(int dtype, const void *data, int64_t rows, int64_t columns) {
  NDArrayHandle *array = &made[made_count++];
  OK(MXNDArrayCreate64((int64_t[]){rows, columns}, columns ? 2 : 1, CPU, 0, 0, dtype, array));
  if (data) OK(MXNDArraySyncCopyFromCPU(*array, data, rows * (columns ? columns : 1)));
  return *array;
}

static void free_arrays(void) {
  while (made_count) OK(MXNDArrayFree(made[--made_count]));
}

static bool has(NDArrayHandle array, const float *expected, int count) {
  float found[8];
  OK(MXNDArraySyncCopyToCPU(array, found, count));
  return memcmp(found, expected, count * sizeof *found) == 0;
}

/* Its rows start as zeros, and a step adds the gradient. */
static TableHandle new_table(void) {
  TableHandle table;
  OK(MXTableCreate(2, false, 1, (const char *[]){"init_std"}, (const char *[]){"0"}, &table));
  OK(MXTableSetOptimizer(table, "sgd", 2, (const char *[]){"learning_rate", "momentum"},
                         (const char *[]){"-1", "0.5"}));
  return table;
}

TEST(a_table_trains_and_comes_back_from_a_file_and_from_arrays) {
  TableHandle table = new_table(), loaded = new_table(), imported = new_table();
  TableLookupHandle lookup;
  NDArrayHandle ids = array_of(MXDType_Int64, (int64_t[]){INT64_MIN, 7, 7}, 3, 0);
  NDArrayHandle offsets = array_of(MXDType_Int32, (int32_t[]){0, 2}, 2, 0), out = array_of(FLOAT32, NULL, 2, 2);
  NDArrayHandle gradient = array_of(FLOAT32, (float[]){2, 4, 10, 20}, 2, 2), parts[3];
  OK(MXTableLookup(table, ids, offsets, NULL, MXPooling_Mean, out, &lookup));
  CHECK(has(out, (float[]){0, 0, 0, 0}, 4));
  OK(MXTableUpdate(table, 1, &lookup, &gradient));

  const char *description;
  OK(MXTableSaveCheckpoint(table, "table"));
  OK(MXTableLoadCheckpoint(loaded, "table"));
  CHECK(unlink("table") == 0);
  OK(MXTableExport(table, &description, &parts[0], &parts[1], &parts[2]));
  OK(MXTableImport(imported, description, parts[0], parts[1], parts[2]));
  for (int i = 0; i < 3; i++) {
    TableHandle each = (TableHandle[]){table, loaded, imported}[i];
    MXTableInfo info;
    OK(MXTableLookup(each, ids, offsets, NULL, MXPooling_Sum, out, NULL));
    CHECK(has(out, (float[]){12, 24, 11, 22}, 4));
    OK(MXTableGetInfo(each, &info));
    CHECK(info.dim == 2 && info.num_rows == 2 && info.steps == 1 && info.rank == 0 && info.group_size == 1);
    OK(MXTableFree(each));
    OK(MXNDArrayFree(parts[i]));
  }
  OK(MXTableLookupFree(lookup));
  free_arrays();
}

TEST(a_refused_call_keeps_nothing) {
  TableHandle table = new_table(), none = NULL;
  TableLookupHandle lookup, freed, unset = NULL;
  NDArrayHandle ids = array_of(MXDType_Int64, (int64_t[]){1}, 1, 0), out = array_of(FLOAT32, NULL, 1, 2), part;
  const char *text;
  OK(MXTableLookup(table, ids, NULL, NULL, MXPooling_None, out, &freed));
  OK(MXTableLookupFree(freed));
  OK(MXTableLookup(table, ids, NULL, NULL, MXPooling_None, out, &lookup));
  FAILS(MXTableCreate(2, false, 1, NULL, NULL, &none), "keys is NULL");
  FAILS(MXTableCreate(2, false, 1, (const char *[]){"size"}, (const char *[]){"1"}, &none), "no setting \"size\"");
  FAILS(MXTableCreate(2, false, 0, NULL, NULL, NULL), "out is NULL");
  FAILS(MXTableLookup(table, NULL, NULL, NULL, MXPooling_None, out, &unset), "ids: ");
  FAILS(MXTableLookup(table, ids, NULL, NULL, 3, out, &unset), "pooling is 3");
  FAILS(MXTableLookup(lookup, ids, NULL, NULL, MXPooling_None, out, &unset), "an embedding table");
  FAILS(MXTableUpdate(table, 1, &freed, &out), "lookups[0]");
  FAILS(MXTableUpdate(table, 1, &lookup, NULL), "grads is NULL");
  FAILS(MXTableSetRows(table, ids, ids), "must hold floats");
  FAILS(MXTableSaveCheckpoint(table, NULL), "fname is NULL");
  FAILS(MXTableExport(table, &text, &part, &part, NULL), "state is NULL");
  FAILS(MXTableImport(table, "{", ids, out, out), "description is corrupt");
  FAILS(MXTableFailCall(table, MXErrorKind_Value, "as asked"), "as asked");
  OK(MXTableDescribe(table, &text));
  CHECK(!none && !unset && strstr(text, "\"steps\":0"));
  OK(MXTableFree(table));
  OK(MXTableLookupFree(lookup));
  free_arrays();
}

TEST(a_gradient_that_was_never_produced_updates_nothing_and_an_output_may_be_one) {
  TableHandle table = new_table();
  TableLookupHandle lookup;
  MXTableInfo info;
  NDArrayHandle ids = array_of(MXDType_Int64, (int64_t[]){1}, 1, 0), out = array_of(FLOAT32, NULL, 1, 2);
  NDArrayHandle failed = array_of(FLOAT32, NULL, 1, 2);
  OK(MXTableLookup(table, ids, NULL, NULL, MXPooling_None, out, &lookup));
  push_write(fail_now, "no values", failed);
  FAILS(MXTableUpdate(table, 1, &lookup, &failed), "no values");
  OK(MXTableGetInfo(table, &info));
  CHECK(info.steps == 0 && info.num_rows == 0);
  OK(MXTableLookup(table, ids, NULL, NULL, MXPooling_None, failed, NULL));
  CHECK(has(failed, (float[]){0, 0}, 2));
  OK(MXTableLookupFree(lookup));
  OK(MXTableFree(table));
  free_arrays();
}
