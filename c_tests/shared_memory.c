/* cpu_shared arrays. tests/files passes them over sockets, and to and from MXNet. */
#define _DEFAULT_SOURCE
#include <fcntl.h>
#include <sys/wait.h>

#include "arrays.h"
#include "scratch.h"

static const int shape[] = {2, 3};
static int pid, id;

static NDArrayHandle shared_counting(void) {
  NDArrayHandle array;
  OK(MXNDArrayCreate64((int64_t[]){2, 3}, 2, MXDeviceType_CpuShared, 0, 0, FLOAT32, &array));
  OK(MXNDArraySyncCopyFromCPU(array, (float[]){0, 1, 2, 3, 4, 5}, 6));
  return array;
}

static int is_open(int descriptor) { return fcntl(descriptor, F_GETFD) >= 0; }

TEST(a_forked_child_writes_to_its_parents_array) {
  NDArrayHandle array = shared_counting(), attached;
  OK(MXNDArrayGetSharedMemHandle(array, &pid, &id));
  CHECK_EQ(pid, getpid());
  pid_t child = fork();
  if (child == 0) {
    OK(MXNDArrayCreateFromSharedMem(pid, id, shape, 2, FLOAT32, &attached));
    OK(MXNDArrayFree(array));
    ((float *)data_of(attached))[5] = 9;
    OK(MXNDArrayFree(attached));
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(holds(array, DIMS(0, 1, 2, 3, 4, 9)));
  OK(MXNDArrayFree(array));
}

TEST(each_descriptor_is_closed_once_by_its_owner) {
  int before = entries_in("/proc/self/fd"), type, device;
  NDArrayHandle array = shared_counting(), borrower, taker;
  OK(MXNDArrayGetSharedMemHandle(array, &pid, &id));
  int sent = dup(id);
  OK(MXNDArrayCreateFromSharedMem(pid, id, shape, 2, FLOAT32, &borrower));
  OK(MXNDArrayFree(borrower));
  CHECK(is_open(id));
  OK(MXNDArrayFree(array));
  CHECK(!is_open(id));
  OK(MXNDArrayCreateFromSharedMem(pid, sent, shape, 2, FLOAT32, &taker));
  OK(MXNDArrayGetContext(taker, &type, &device));
  CHECK(type == MXDeviceType_CpuShared && holds(taker, DIMS(0, 1, 2, 3, 4, 5)));
  OK(MXNDArrayFree(taker));
  CHECK_EQ(entries_in("/proc/self/fd"), before);
}

TEST(any_other_array_is_shared_as_a_copy) {
  for (int count = 0; count <= 2; count += 2) {
    NDArrayHandle array = counting(DIMS(count)), attached;
    OK(MXNDArrayGetSharedMemHandle(array, &pid, &id));
    OK(MXNDArrayFree(array));
    OK(MXNDArrayCreateFromSharedMem(pid, id, &count, 1, FLOAT32, &attached));
    CHECK(holds(attached, (Dims){count, {0, 1}}));
    OK(MXNDArrayFree(attached));
    CHECK(!is_open(id));
  }
}

TEST(nobody_can_shrink_the_memory_under_an_array) {
  NDArrayHandle array = shared_counting();
  OK(MXNDArrayGetSharedMemHandle(array, &pid, &id));
  CHECK(ftruncate(id, 0) == -1 && holds(array, DIMS(0, 1, 2, 3, 4, 5)));
  OK(MXNDArrayFree(array));
}

TEST(a_refused_descriptor_stays_the_callers) {
  NDArrayHandle array = shared_counting(), other;
  OK(MXNDArrayGetSharedMemHandle(array, &pid, &id));
  int sent = dup(id), file = open("file", O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, 4096) == 0);
  FAILS(MXNDArrayCreateFromSharedMem(pid, sent, (int[]){7}, 1, FLOAT32, &other), "need 28 bytes");
  FAILS(MXNDArrayCreateFromSharedMem(pid, sent, (int[]){-1}, 1, FLOAT32, &other), "negative extent");
  FAILS(MXNDArrayCreateFromSharedMem(pid, sent, shape, 2, FLOAT32, NULL), "out is NULL");
  FAILS(MXNDArrayCreateFromSharedMem(pid, file, shape, 2, FLOAT32, &other), "not an array's shared memory");
  FAILS(MXNDArrayCreateFromSharedMem(pid, -1, shape, 2, FLOAT32, &other), "not open");
  CHECK(close(sent) == 0 && close(file) == 0 && unlink("file") == 0);
  OK(MXNDArrayFree(array));
}

TEST(a_view_at_an_offset_and_a_size_beyond_the_machine_are_refused) {
  NDArrayHandle array = shared_counting(), other;
  FAILS(MXNDArrayCreate64((int64_t[]){1LL << 43}, 1, MXDeviceType_CpuShared, 0, 0, FLOAT32, &other), "out of memory");
  OK(MXNDArrayAt(array, 1, &other));
  FAILS(MXNDArrayGetSharedMemHandle(other, &pid, &id), "share the whole array");
  OK(MXNDArrayFree(other));
  OK(MXNDArrayFree(array));
}
