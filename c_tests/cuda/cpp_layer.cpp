// The C++ layer's streams and contexts.
#include "../cpp_layer/throws.h"
#include "peer.h"

TEST(stream_guards_nest_and_an_exception_restores_the_stream) {
  peer::In device(0);
  peer::Stream a, b;
  CUstream before = current_stream(0);
  THROWS(Key, "no_such", {
    StreamGuard outer(0, a);
    {
      StreamGuard inner(0, b);
      CHECK(current_stream(0) == b);
    }
    CHECK(current_stream(0) == a);
    Operator("no_such");
  });
  CHECK(current_stream(0) == before && before == CU_STREAM_LEGACY);
  THROWS(Value, "bad device id", StreamGuard guard(gpu_count(), a));
}

TEST(work_passes_from_a_guards_stream_through_a_lambda_to_a_consumer) {
  peer::In device(0);
  peer::Stream ours, theirs;
  Array source = Array::from_values<float>({peer::kSize}, Floats(peer::kSize, 1), gpu());
  Array target = Array::empty(source.shape(), MXDType_Float32, gpu());
  {
    StreamGuard guard(0, ours);
    Operator("_plus_scalar").into(source, source, {{"scalar", "2"}});
  }
  push(gpu(), source, target, [from = source.data<float>(), to = target.data<float>()](const auto &run) {
    peer::copy(stream_of(run), to, from);
  });
  hand_over(target, theirs);
  CHECK_EQ(peer::read(theirs, target.data()), 3);
}

TEST(a_context_guard_detaches_once_its_arrays_are_gone) {
  wait_all();
  peer::Context theirs(0);
  auto in_use = [] {
    void *context;
    OK(MXCUDAContextGet(0, &context));
    return context;
  };
  {
    ContextGuard first(0, theirs.handle);
    ContextGuard moved = std::move(first);
    Array array = Array::empty({1}, MXDType_Float32, gpu());
    first.detach();
    CHECK(in_use() == theirs.handle);
    THROWS(Value, "MXCUDAContextDetach", moved.detach());
  }
  CHECK(in_use() == peer::primary(0));

  THROWS(Value, "bad device id", ContextGuard guard(gpu_count(), theirs.handle));
  if (gpu_count() > 1) THROWS(Value, "on device 0, not 1", ContextGuard guard(1, theirs.handle));
  CHECK(in_use() == peer::primary(0));
}
