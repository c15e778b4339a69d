// A callback that knows only MXNet 2.0's engine.h works with our run context and completion objects.
#define MSHADOW_USE_CBLAS 0
#define MSHADOW_USE_CUDA 0
#define MSHADOW_USE_F16C 0
#define MSHADOW_USE_MKL 0
// Ours comes first, or engine.h would bring in the c_api.h that lies beside it.
#include <mxnet/c_api.h>
#include <mxnet/engine.h>

#include <thread>

// dmlc has macros of these names too.
#undef CHECK
#undef CHECK_EQ
#include "check.h"

namespace {

struct Job {
  const dmlc::Error *error;
  bool done = false;
};

void start(void *run_context, void *on_start, void *on_complete, void *param) {
  auto context = *static_cast<mxnet::RunContext *>(run_context);
  CHECK(context.get_ctx() == mxnet::Context::CPU(3));
  CHECK(!context.get_stream<mxnet::cpu>() && !context.aux_stream && !context.event_pool);
  (*static_cast<mxnet::Engine::CallbackOnStart *>(on_start))();

  auto complete = *static_cast<mxnet::Engine::CallbackOnComplete *>(on_complete);
  auto *job = static_cast<Job *>(param);
  std::thread([=] {
    usleep(10000);
    job->done = true;
    complete(job->error);
  }).detach();
}

int push_and_wait(const dmlc::Error *error) {
  const auto context = mxnet::Context::CPU(3);
  const auto property = mxnet::FnProperty::kCPUPrioritized;
  const uint32_t extent = 1;
  NDArrayHandle array;
  Job job{error};
  OK(MXNDArrayCreateEx(&extent, 1, context.dev_type, context.dev_id, 0, mshadow::kFloat32, &array));
  OK(MXEnginePushAsyncND(start, &job, nullptr, &context, nullptr, 0, &array, 1, &property));
  int status = MXNDArrayWaitToRead(array);
  CHECK(job.done);
  OK(MXNDArrayFree(array));
  return status;
}

}  // namespace

TEST(a_copy_of_on_complete_finishes_the_operation_from_another_thread) { OK(push_and_wait(nullptr)); }

TEST(a_dmlc_error_fails_the_operation) {
  const dmlc::Error error("lost the ring");
  FAILS(push_and_wait(&error), "fail");
}
