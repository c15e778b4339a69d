// Sharing a context, and what an import checks of its pointer.
#include "ours.h"

static CUcontext our_context(int device) {
  void *context = nullptr;
  MX(MXCUDAContextGet(device, &context));
  return static_cast<CUcontext>(context);
}

static void check_refused(void *data, DLDevice device, const char *words) {
  Produced produced(data, device);
  NDArrayHandle array = nullptr;
  FAILS(MXNDArrayFromDLPack(&produced.managed, false, &array), words);
  CHECK_EQ(produced.deleted, 0);
}

// Makes one of everything that a context can hold.
static void use_every_resource(int id) {
  Array array = Array::full(gpu(id), 1), pinned({MXDeviceType_CpuPinned, id});
  array.add(1);
  MX(push(gpu(id), {}, {array}, [&](CUstream stream) { fill(stream, array.data(), 3); }));
  pinned.copy_from(array);
  Exported on_gpu(array), on_host(pinned);
  CHECK_EQ(pinned.value(), 3);
}

TEST(counting_gpus_and_asking_for_a_stream_make_no_context) {
  int count = 0;
  int64_t stream = 0;
  MX(MXGetGPUCount(&count));
  CHECK_EQ(count, device_count());
  MX(MXSetCurrentStream64(0, 1));
  MX(MXGetCurrentStream64(0, &stream));
  MX(MXStorageEmptyCache(MXDeviceType_Gpu, 0));
  CHECK(!simulated() || cusimCount("live_contexts") == 0);
}

TEST(every_call_leaves_the_callers_context_current) {
  int last = device_count() - 1;
  // First with no context at all, which is also when we first retain the primary ones.
  CHECK(current() == nullptr);
  use_every_resource(0);
  Context foreign(last);
  for (CUcontext context : {foreign.handle, primary(0)}) {
    In outer(context);
    use_every_resource(0);
    use_every_resource(last);
    MX(MXNDArrayWaitAll());
    MX(MXStorageEmptyCache(MXDeviceType_Gpu, last));
  }
  CHECK(current() == nullptr);
}

TEST(we_use_the_primary_context_and_give_it_out) {
  for (int id = 0; id < device_count(); id++) CHECK(our_context(id) == primary(id));
}

TEST(memory_of_another_context_is_refused_until_that_is_attached) {
  Context context(0);
  In inside(context.handle);
  Kernels kernels;
  Stream a, c;
  Memory memory;
  check_refused(memory.data, {kDLCUDA, 0}, "call MXCUDAContextAttach");
  FAILS(MXSetCurrentStream64(0, number(a)), "call MXCUDAContextAttach");

  MX(MXCUDAContextAttach(nullptr));
  CHECK(our_context(0) == context.handle);
  check_ordering("cuStreamWaitEvent", 1, [&] {
    Produced produced(memory.data);
    On ours(a);
    kernels.delay(a);
    fill(a, memory.data, 1);
    Array array(produced);
    array.add(10);
    MX(MXPushStreamDep64(array, number(c)));
    bool is_right = read(c, memory.data) == 11;
    MX(MXNDArrayWaitAll());
    fill(CU_STREAM_LEGACY, memory.data, 0);
    return is_right;
  });
  MX(MXCUDAContextDetach(0));
  CHECK(our_context(0) == primary(0));
}

TEST(detaching_releases_all_that_we_made_in_the_context) {
  int last = device_count() - 1;
  // The simulator fails the test if the context is destroyed with anything left in it.
  Context context(last);
  MX(MXCUDAContextAttach(context.handle));
  use_every_resource(last);
  MX(MXCUDAContextDetach(last));
  FAILS(MXCUDAContextDetach(last), "no context is attached");
}

TEST(a_context_cannot_change_while_arrays_or_exports_live_in_it) {
  Context first(0), second(0);
  for (MXContext context : {gpu(0), kPinned}) {
    Array in_primary(context);
    FAILS(MXCUDAContextAttach(first.handle), "while arrays live in it: 1 remain");
    in_primary.free();
    MX(MXCUDAContextAttach(first.handle));
    {
      Exported exported{Array(context)};
      FAILS(MXCUDAContextDetach(0), "while arrays live in it");
      FAILS(MXCUDAContextAttach(second.handle), "while arrays live in it");
      MX(MXCUDAContextAttach(first.handle));
    }
    MX(MXCUDAContextAttach(second.handle));
    MX(MXCUDAContextDetach(0));
  }
}

TEST(attaching_needs_a_context) { FAILS(MXCUDAContextAttach(nullptr), "no current CUDA context"); }

TEST(a_context_tells_its_device) {
  int last = device_count() - 1, id = -1;
  FAILS(MXCUDAContextGetDevice(nullptr, &id), "no current CUDA context");
  Context foreign(last);
  In inside(0);
  MX(MXCUDAContextGetDevice(foreign.handle, &id));
  CHECK_EQ(id, last);
  MX(MXCUDAContextGetDevice(nullptr, &id));
  CHECK_EQ(id, 0);
}

TEST(a_stream_tells_its_device_with_any_context_current_or_none) {
  int last = device_count() - 1, id = -1;
  In device(last);
  Stream stream;
  for (CUcontext context : {primary(0), CUcontext{}, primary(last)}) {
    CUcontext popped = nullptr;
    CU(cuCtxPopCurrent(&popped));
    if (context) CU(cuCtxPushCurrent(context));
    id = -1;
    MX(MXStreamGetDevice(number(stream), 0, &id));
    CHECK_EQ(id, last);
    if (!context) CU(cuCtxPushCurrent(popped));
  }
  for (int default_id : {0, last}) {
    MX(MXStreamGetDevice(2, default_id, &id));
    CHECK_EQ(id, default_id);
  }
  FAILS(MXStreamGetDevice(3, 0, &id), "stream is 3");
}

TEST(asking_for_a_streams_device_leaves_its_capture_whole) {
  int last = device_count() - 1, id = -1;
  In device(last);
  Stream stream;
  Memory memory;
  int64_t queries = simulated() ? cusimCount("cuStreamGetCtx") : 0;
  Graph graph(stream, [&] {
    fill(stream, memory.data, 1);
    MX(MXStreamGetDevice(number(stream), 0, &id));
  });
  CHECK_EQ(id, last);
  // The simulator lets this query pass, but NVIDIA's reference does not say that a capture survives it.
  if (simulated()) CHECK_EQ(cusimCount("cuStreamGetCtx"), queries);
}

TEST(a_pop_restores_the_context_from_before_its_push) {
  int last = device_count() - 1;
  Context foreign(0);
  In inside(foreign.handle);
  OK(MXCUDAContextPush(0));
  OK(MXCUDAContextPush(last));
  CHECK(current() == primary(last));
  // As cudaSetDevice does.
  CU(cuCtxSetCurrent(foreign.handle));
  OK(MXCUDAContextPop());
  CHECK(current() == primary(0));
  OK(MXCUDAContextPop());
  CHECK(current() == foreign.handle);
  FAILS(MXCUDAContextPop(), "MXCUDAContextPop: this thread has no MXCUDAContextPush to undo");
  CHECK(current() == foreign.handle);
}

TEST(a_pushed_context_cannot_be_detached_until_it_is_popped_or_its_thread_ends) {
  Context context(0);
  MX(MXCUDAContextAttach(context.handle));
  OK(MXCUDAContextPush(0));
  CHECK(current() == context.handle);
  FAILS(MXCUDAContextDetach(0), "unfinished calls");
  std::thread([] {
    FAILS(MXCUDAContextPop(), "no MXCUDAContextPush to undo");
    OK(MXCUDAContextPush(0));
  }).join();
  OK(MXCUDAContextPop());
  MX(MXCUDAContextDetach(0));
}

TEST(detaching_calls_the_deleters_that_waited_for_our_work) {
  Context context(0);
  In inside(context.handle);
  Memory memory;
  Produced produced(memory.data);
  Frozen frozen;
  MX(MXCUDAContextAttach(nullptr));
  Array(produced).add(1);
  MX(MXCUDAContextDetach(0));
  CHECK_EQ(produced.deleted, 1);
}

TEST(a_stream_of_a_detached_context_stops_being_current) {
  Context context(0);
  In inside(context.handle);
  Stream stream;
  MX(MXCUDAContextAttach(nullptr));
  MX(MXSetCurrentStream64(0, number(stream)));
  MX(MXCUDAContextDetach(0));
  CHECK_EQ(Array::full(gpu(0), 2).value(), 2);
  int64_t now = 0;
  MX(MXGetCurrentStream64(0, &now));
  CHECK_EQ(now, 1);
}

TEST(an_array_outlives_the_context_of_another_gpu_that_read_it) {
  SKIP_UNLESS(device_count() > 1, "needs two GPUs");
  Array survivor = Array::full(gpu(0), 1);
  {
    Context context(1);
    MX(MXCUDAContextAttach(context.handle));
    Array(gpu(1)).copy_from(survivor);
    MX(MXCUDAContextDetach(1));
  }
  survivor.add(1);
  CHECK_EQ(survivor.value(), 2);
}

TEST(each_kind_of_memory_has_its_context_and_its_export_type) {
  int last = device_count() - 1;
  In device(last);
  const struct {
    const char *name;
    Kind kind;
    DLDevice imported, exported;
    int dev_type;
  } rows[] = {
      {"device", Kind::device, {kDLCUDA, last}, {kDLCUDA, last}, MXDeviceType_Gpu},
      {"no context", Kind::contextless, {kDLCUDA, last}, {kDLCUDA, last}, MXDeviceType_Gpu},
      {"managed", Kind::managed, {kDLCUDAManaged, 0}, {kDLCUDAManaged, 0}, MXDeviceType_Gpu},
      {"pinned", Kind::pinned, {kDLCUDAHost, 0}, {kDLCPU, 0}, MXDeviceType_CpuPinned},
  };
  for (const auto &row : rows) {
    check_row = row.name;
    Memory memory(row.kind);
    int type = 0, id = -1;
    MX(MXCUDAPointerGetDevice(memory.data + 5, &type, &id));
    CHECK(type == row.imported.device_type && id == last);

    Produced produced(memory.data, row.imported);
    fill(CU_STREAM_LEGACY, memory.data, 3);
    Array array(produced);
    MX(MXNDArrayGetContext(array, &type, &id));
    CHECK(type == row.dev_type && id == last);
    array.add(1);
    CHECK_EQ(array.value(), 4);
    Exported exported(array);
    DLDevice found = exported.managed->dl_tensor.device;
    CHECK(found.device_type == row.exported.device_type && found.device_id == row.exported.device_id);
    CHECK(exported.data() == memory.data);
  }
}

TEST(a_tensor_that_is_not_where_it_says_is_refused) {
  In device(0);
  Memory on_gpu, contextless(Kind::contextless), pinned(Kind::pinned);
  std::vector<float> pageable(kSize);
  check_refused(pageable.data(), {kDLCUDA, 0}, "is memory that CUDA does not know");
  check_refused(pageable.data(), {kDLCUDAHost, 0}, "is memory that CUDA does not know");
  check_refused(on_gpu.data, {kDLCUDAHost, 0}, "is device memory");
  check_refused(on_gpu.data, {kDLCUDAManaged, 0}, "is device memory");
  check_refused(pinned.data, {kDLCUDA, 0}, "is pinned memory");
  check_refused(on_gpu.data, {kDLCUDA, device_count()}, "bad device id");
  check_refused(on_gpu.data, {kDLCUDA, -1}, "bad device id -1");
  int type = 0, id = 0;
  FAILS(MXCUDAPointerGetDevice(pageable.data(), &type, &id), "is not device, pinned or managed memory");
  if (device_count() < 2) return;
  check_refused(on_gpu.data, {kDLCUDA, 1}, "said to be on gpu(1), but is on gpu(0)");
  check_refused(contextless.data, {kDLCUDA, 1}, "said to be on gpu(1), but is on gpu(0)");
}

TEST(an_empty_tensor_is_not_checked) {
  float anywhere = 0;
  Produced produced(&anywhere);
  produced.size = 0;
  Array array(produced), ours(gpu(0), 0), host(kCpu, 0);
  ours.copy_from(array);
  host.copy_from(ours);
  CHECK(Exported(ours).data() == nullptr);
  MX(MXPushStreamDep64(array, 1));
}
