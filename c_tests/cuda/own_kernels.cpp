// Kernels that a caller launches on our current stream, as users of DLPack's C exchange table do.
#include "ours.h"

static void *zeroed(const Memory &memory) {
  fill(CU_STREAM_LEGACY, memory.data, 0);
  CU(cuCtxSynchronize());
  return memory.data;
}

TEST(the_kernel_follows_our_work_and_an_export_follows_the_kernel) {
  In device(0);
  Kernels kernels;
  Stream earlier, b, c;
  for (CUstream current : {b.handle, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    check_ordering("cuStreamWaitEvent", 2, [&] {
      Array array = Array::full(gpu(0), 0);
      void *data = array.data();
      kernels.delay(earlier);
      on(earlier, [&] { array.add(10); });
      On ours(current);
      {
        NoHostWait no_wait(earlier);
        CHECK(array.use() == current);
        kernels.add(current, data, 100);
        MX(MXPushStreamDep64(array, number(c)));
      }
      return read(c, data) == 110;
    });
  }
}

TEST(a_wait_on_any_thread_follows_the_kernel) {
  In device(0);
  Kernels kernels;
  Stream b, c;
  for (CUstream current : {b.handle, CU_STREAM_PER_THREAD}) {
    check_ordering("cuEventSynchronize", 1, [&] {
      Array array = Array::full(gpu(0), 0);
      void *data = array.data();
      On ours(current);
      array.use();
      // Neither says that the kernel has been launched.
      array.use();
      MX(MXNDArrayWaitAll());
      kernels.delay(current);
      fill(current, data, 7);
      std::thread([&] { OK(MXNDArrayWaitToRead(array)); }).join();
      return read(c, data) == 7;
    });
  }
}

TEST(the_stream_may_be_destroyed_once_another_is_current) {
  In device(0);
  Kernels kernels;
  check_ordering("cuStreamWaitEvent", 1, [&] {
    Array array = Array::full(gpu(0), 0);
    void *data = array.data();
    MX(MXNDArrayWaitAll());
    {
      Stream b;
      On ours(b);
      kernels.delay(b);
      fill(array.use(), data, 7);
    }
    return array.value() == 7;
  });
}

TEST(a_producers_deleter_runs_only_after_the_kernel) {
  In device(0);
  Kernels kernels;
  Stream b;
  Memory memory, found;
  Produced produced(zeroed(memory));
  produced.on_delete = [&] { overwrite(memory); };
  On ours(b);
  Array array(produced);
  kernels.delay(b);
  copy(array.use(), found.data, memory.data);
  array.free();
  CHECK_EQ(read(b, found.data), 0);
  MX(MXNDArrayWaitAll());
  CHECK(becomes_true([&] { return produced.deleted == 1; }, 10'000));
}

TEST(a_kernel_only_reads_a_read_only_array) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b, c;
  Memory memory, found;
  Produced produced(zeroed(memory));
  Array array(produced, MXImportFlag_ReadOnly, -1), result(gpu(0));
  on(b, [&] { copy(array.use(), found.data, memory.data); });
  int64_t waits = cusimCount("cuStreamWaitEvent");
  on(c, [&] { result.copy_from(array); });
  CHECK_EQ(cusimCount("cuStreamWaitEvent"), waits);
}

TEST(a_loop_of_kernels_on_one_stream_records_no_event) {
  SIMULATOR_ONLY();
  In device(0);
  Stream b;
  Array array = Array::full(gpu(0), 0);
  On ours(b);
  array.use();
  int64_t calls = cusimCount("calls");
  for (int i = 0; i < 100; i++) array.use();
  CHECK_EQ(cusimCount("calls"), calls);
}

TEST(an_array_on_the_host_has_no_current_stream) {
  int64_t stream = 0;
  for (MXContext context : {kCpu, kPinned})
    FAILS(MXNDArrayUseOnCurrentStream(Array(context), &stream), "no current stream");
  FAILS(MXNDArrayUseOnCurrentStream(Array(gpu(0)), nullptr), "stream is NULL");
}
