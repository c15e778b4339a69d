/* One rank's loops, for a store and for bare MPI. It is linked to MPI, and counts what the store hands to it. */
#include <mpi.h>

#include "loop.h"

enum { MOST_KEYS = 200, COLUMNS = 64 };

static KVStoreHandle store;
static int key_count, keys[MOST_KEYS];
static long floats;
static NDArrayHandle values[MOST_KEYS], outputs[MOST_KEYS];
static float *value_data[MOST_KEYS], *output_data[MOST_KEYS];
static long bytes_sent;

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
  bytes_sent += count;
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Iallgather(const void *own, int count, MPI_Datatype type, void *all, int each, MPI_Datatype all_type,
                   MPI_Comm comm, MPI_Request *request) {
  bytes_sent += count;
  return PMPI_Iallgather(own, count, type, all, each, all_type, comm, request);
}

static NDArrayHandle ones(void *library, long rows, float **data) {
  USE(MXNDArrayCreate64);
  USE(MXNDArrayGetData);
  NDArrayHandle array;
  MUST(!MXNDArrayCreate64((int64_t[]){rows, COLUMNS}, 2, MXDeviceType_Cpu, 0, 0, MXDType_Float32, &array));
  MUST(!MXNDArrayGetData(array, (void **)data));
  for (long i = 0; i < rows * COLUMNS; i++) (*data)[i] = 1;
  return array;
}

/* Makes a store of `count` keys with `argument` floats each, in place of the last one. */
LOOP(prepare) {
  USE(MXKVStoreCreate);
  USE(MXKVStoreFree);
  USE(MXKVStoreInit);
  for (int i = 0; i < key_count; i++) free_array(library, values[i]), free_array(library, outputs[i]);
  key_count = count, floats = argument;
  for (int i = 0; i < key_count; i++) {
    keys[i] = i;
    values[i] = ones(library, floats / COLUMNS, &value_data[i]);
    outputs[i] = ones(library, floats / COLUMNS, &output_data[i]);
  }
  MUST(!MXKVStoreFree(store) && !MXKVStoreCreate("dist_sync", &store));
  MUST(!MXKVStoreInit(store, key_count, keys, values));
  return 0;
}

static double start_together(void) {
  output_data[key_count - 1][floats - 1] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  return now();
}

static double stop_and_check(double start) {
  double seconds = now() - start;
  MUST(output_data[key_count - 1][floats - 1] == 2);
  return seconds;
}

LOOP(push_and_pull) {
  USE(MXKVStorePush);
  USE(MXKVStorePull);
  USE(MXNDArrayWaitAll);
  double start = start_together();
  for (long i = 0; i < count; i++) {
    MUST(!MXKVStorePush(store, key_count, keys, values, 0));
    MUST(!MXKVStorePull(store, key_count, keys, outputs, 0) && !MXNDArrayWaitAll());
  }
  return stop_and_check(start);
}

LOOP(all_reduce) {
  (void)library;
  double start = start_together();
  for (long i = 0; i < count * key_count; i++) {
    int key = i % key_count;
    MPI_Allreduce(value_data[key], output_data[key], floats, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  return stop_and_check(start);
}

/* Returns the bytes sent to push the array whose handle is `argument` to key 0. */
LOOP(bytes_of_push) {
  USE(MXKVStorePush);
  (void)count;
  bytes_sent = 0;
  MUST(!MXKVStorePush(store, 1, keys, &(NDArrayHandle){(NDArrayHandle)argument}, 0));
  return bytes_sent;
}
