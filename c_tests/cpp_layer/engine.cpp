// Tests the C++ layer's `push`, `push_async` and `Completion`.
#include <future>
#include <thread>

#include "throws.h"

TEST(a_move_only_lambda_runs_in_order_and_outlives_the_callers_arrays) {
  Array source = vector_of({2}), target = vector_of({0});
  push(cpu(), source, target, [from = source.share(), to = target.share(), k = std::make_unique<int>(3)] {
    *to.data<float>() = *from.data<const float>() * static_cast<float>(*k);
  });
  source = {};
  CHECK(holds(Operator("negative")(target), {-6}));
}

static int calls;
static void count_call() { calls++; }

TEST(a_function_that_fits_in_a_pointer_keeps_its_captures) {
  Array array = vector_of({0});
  int device = 0;
  push(cpu(5), {}, array, [&device](const MXRunContext &run) { device = run.ctx.dev_id; });
  push(cpu(), {}, array, [step = char{40}]() mutable { calls += ++step; });
  push(cpu(), {}, array, count_call);
  array.wait_to_read();
  CHECK(device == 5 && calls == 42);
}

TEST(an_exception_fails_the_next_wait_once) {
  Array array = vector_of({0});
  push(cpu(), {}, array, [] { throw std::out_of_range("too far"); }, {"walk"});
  THROWS(Operation, "\"walk\" failed: too far", array.wait_to_read());
  push(cpu(), {}, array, [] { throw 7; });
  THROWS(Operation, "no std::exception", wait_all());
  array.wait_to_read();
}

TEST(captures_are_destroyed_if_the_push_is_refused_or_skipped) {
  auto captured = std::make_shared<int>();
  THROWS(Handle, "NULL", push(cpu(), Array(), {}, [captured] {}));
  THROWS(Handle, "NULL", push_async(cpu(), Array(), {}, [captured](Completion &) {}));

  Array array = vector_of({0});
  push(cpu(), {}, array, [] { throw std::runtime_error("first"); });
  push(cpu(), {}, array, [captured] { *captured += 1; });
  push(cpu(), {}, array, [captured] { *captured += 2; }, {nullptr, 0, MXFnProperty_NoSkip});
  THROWS(Operation, "first", wait_all());
  CHECK(*captured == 2 && captured.use_count() == 1);
}

// Pushes an asynchronous write of the array, and returns the Completion that ends it.
static Completion begin_write(ArrayRef array) {
  std::promise<Completion> promise;
  std::future<Completion> future = promise.get_future();
  push_async(cpu(), {}, array, [promise = std::move(promise)](Completion &done, const MXRunContext &) mutable {
    promise.set_value(std::move(done));
  });
  return future.get();
}

TEST(a_completion_holds_its_arrays_until_another_thread_uses_it) {
  Array array = vector_of({1});
  Completion done = begin_write(array);
  Array doubled = Operator("add_n")({array, array});
  *array.data<float>() = 4;
  done.complete();
  CHECK(holds(doubled, {8}));
  THROWS(Value, "already used", done.complete());
}

TEST(a_completion_that_fails_or_is_dropped_fails_the_next_wait) {
  Array first = vector_of({1}), second = vector_of({1});
  Completion done = begin_write(first);
  done = begin_write(second);
  THROWS(Operation, "destroyed before it was completed", first.wait_to_read());
  done.fail("the peer left");
  THROWS(Operation, "the peer left", second.wait_to_read());

  push_async(cpu(), {}, first, [](Completion &) { throw std::runtime_error("no route"); });
  THROWS(Operation, "no route", first.wait_to_read());
}

TEST(no_pointer_in_a_completion_object_looks_like_an_address) {
  // Go's runtime aborts on a pointer below 4096, or in an unused part of its heap.
  auto inspect = [](void *, void *, void *on_complete, void *) {
    auto *callback = static_cast<MXEngineCallback *>(on_complete);
    for (void *field : {callback->engine, callback->param}) CHECK(reinterpret_cast<uintptr_t>(field) >> 56);
    OK(MXEngineComplete(callback));
  };
  Context context = cpu();
  OK(MXEnginePushAsyncND(inspect, nullptr, nullptr, &context, nullptr, 0, nullptr, 0, nullptr, 0, "", true));
}

TEST(a_timed_wait_tells_whether_the_work_is_over) {
  using namespace std::chrono_literals;
  Array array = vector_of({0});
  std::promise<Completion> started;
  push_async(cpu(), array, {}, [&](Completion &done) { started.set_value(std::move(done)); }, {"reader"});
  Completion done = started.get_future().get();
  CHECK(array.wait_to_read_for(0s) && !array.wait_to_write_for(100us) && !wait_all_for(-1h));
  CHECK(dump_state().find("\"name\":\"reader\"") != std::string::npos);
  auto later = std::async(std::launch::async, [&] { std::this_thread::sleep_for(20ms), done.complete(); });
  CHECK(array.wait_to_write_for(std::chrono::hours::max()) && wait_all_for(60.5s));
}

TEST(a_profiler_records_its_own_scope_only) {
  for (const char *name : {"first", "second"}) {
    Profiler profiler("");
    Range range(name);
    THROWS(Value, "already running", Profiler(""));
  }
  Range after("third");
  std::string table = Profiler::statistics();
  CHECK(table.find("second") != table.npos && table.find("first") == table.npos && table.find("third") == table.npos);
}
