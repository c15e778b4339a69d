// Drives random sequences of C calls, right and wrong, and holds every result against a model.
#include <utility>

#include "episodes.h"
#include "operator.h"
#include "world.h"

namespace {

const MXContext kCpu{MXDeviceType_Cpu, 0};

// A write succeeds exactly where the model allows it. Returns whether it did.
bool wrote(int status, const Model &target) {
  if (target.is_writable()) OK(status);
  if (!target.is_writable()) CHECK(status == -1 && MXGetLastErrorKind() == MXErrorKind_Buffer);
  return status == 0;
}

int invoke(const char *name, std::vector<NDArrayHandle> inputs, NDArrayHandle *output, const char *key = nullptr,
           const char *value = nullptr) {
  return run_operator(name, inputs.size(), inputs.data(), output, key, value);
}

Values sum(Values left, const Values &right) {
  std::transform(left.begin(), left.end(), right.begin(), left.begin(), std::plus<>());
  return left;
}

void create(World &world) { world.create(random_shape(), world.random_width()); }

void import(World &world) {
  const bool is_transient = one_in(2), is_versioned = one_in(2), is_spoiled = one_in(6);
  auto transient = std::make_unique<Offer>();
  Offer &offer = is_transient ? *transient : world.offers.emplace_back();
  Loan &loan = world.loans.emplace_back();
  Array array{nullptr, lend(loan, offer, world.random_width())};
  array.model.is_read_only = is_versioned && one_in(5);
  offer.versioned.flags = array.model.is_read_only;
  if (is_spoiled) spoil(is_versioned ? offer.versioned.dl_tensor : offer.plain.dl_tensor);
  const int status = is_versioned ? MXNDArrayFromDLPackVersioned(&offer.versioned, is_transient, &array.handle)
                                  : MXNDArrayFromDLPack(&offer.plain, is_transient, &array.handle);
  // A refused loan never falls due, so its deleter must never run.
  if (is_spoiled) {
    CHECK(status == -1 && array.handle == nullptr);
    return;
  }
  OK(status);
  array.model.buffer->is_due = &loan.is_due;
  loan.waits_for_all = one_in(4);
  if (!world.arrays.empty() && one_in(3)) {
    Array hostage = take_any(world.arrays);
    loan.hostage = hostage.handle;
    array.model.buffer->hostage = hostage.model.buffer;
  }
  world.arrays.push_back(array);
}

void free_array(World &world) {
  if (world.arrays.empty()) return;
  world.freed.push_back(take_any(world.arrays).handle);
  OK(MXNDArrayFree(world.freed.back()));
}

void export_array(World &world) {
  const Array array = world.any();
  Export lent{nullptr, one_in(2), array.model};
  const int status = (lent.is_versioned ? MXNDArrayToDLPackVersioned : MXNDArrayToDLPack)(array.handle, &lent.managed);
  CHECK_EQ(status, -(array.model.is_read_only && !lent.is_versioned));
  if (status == 0) world.exports.push_back(lent);
}

// Reads an export as its consumer would, whatever has become of its array.
void consume_export(World &world) {
  if (world.exports.empty()) return;
  world.settle();
  const Export &lent = world.exports[between(0, world.exports.size() - 1)];
  const DLTensor &tensor = lent.tensor();
  CHECK(Dims(tensor.shape, tensor.shape + tensor.ndim) == lent.model.shape);
  Values values;
  for_each_index(lent.model.shape, [&](const Dims &index) {
    const int64_t position = std::inner_product(index.begin(), index.end(), tensor.strides, 0L);
    memcpy(&values.emplace_back(), static_cast<char *>(tensor.data) + position * lent.model.width, lent.model.width);
  });
  CHECK(values == lent.model.read());
}

template <typename Managed>
void delete_through_a_copy(void *managed) {
  Managed copy = *static_cast<Managed *>(managed);
  memset(managed, 0xAB, sizeof copy);
  copy.deleter(&copy);
  copy.deleter(&copy);
}

void delete_export(World &world) {
  if (world.exports.empty()) return;
  Export lent = take_any(world.exports);
  lent.model = {};
  if (one_in(2)) {
    OK((lent.is_versioned ? MXNDArrayCallDLPackVersionedDeleter : MXNDArrayCallDLPackDeleter)(lent.managed));
  } else {
    (lent.is_versioned ? delete_through_a_copy<DLManagedTensorVersioned>
                       : delete_through_a_copy<DLManagedTensor>)(lent.managed);
  }
}

void take_back_export(World &world) {
  if (world.exports.empty()) return;
  const Export lent = take_any(world.exports);
  Array &array = world.arrays.emplace_back(Array{nullptr, lent.model});
  OK((lent.is_versioned ? MXNDArrayFromDLPackVersioned : MXNDArrayFromDLPack)(lent.managed, one_in(2), &array.handle));
}

void slice(World &world) {
  Array array = world.any();
  Dims shape = array.model.shape;
  const int64_t begin = between(-1, 3), end = between(0, 4);
  const int status = MXNDArraySlice64(array.handle, begin, end, &array.handle);
  CHECK_EQ(status, -(shape.empty() || begin < 0 || begin > end || end > shape[0]));
  if (status != 0) return;
  shape[0] = end - begin;
  world.arrays.push_back({array.handle, array.model.view(shape, [&](Dims index) { return index[0] += begin, index; })});
}

void step_through(World &world) {
  Array array = world.any();
  Dims shape = array.model.shape;
  const int64_t stride = between(1, 3), step = one_in(2) ? stride : -stride;
  const MXIndexItem item{MXIndexKind_Slice, step > 0 ? INT64_MIN : INT64_MAX, step > 0 ? INT64_MAX : INT64_MIN, step};
  CHECK_EQ(MXNDArrayIndex(array.handle, 1, &item, &array.handle), -int(shape.empty()));
  if (shape.empty()) return;
  const int64_t first = step > 0 ? 0 : shape[0] - 1;
  shape[0] = (shape[0] + stride - 1) / stride;
  auto source = [&](Dims index) { return index[0] = first + index[0] * step, index; };
  world.arrays.push_back({array.handle, array.model.view(shape, source)});
}

void transpose(World &world) {
  Array array = world.any();
  auto reversed = [](Dims dims) { return Dims(dims.rbegin(), dims.rend()); };
  OK(MXNDArrayTranspose(array.handle, 0, nullptr, &array.handle));
  world.arrays.push_back({array.handle, array.model.view(reversed(array.model.shape), reversed)});
}

void reshape(World &world) {
  Array array = world.any();
  const int64_t size = array.model.offsets.size();
  int64_t request[] = {-1, between(1, 4)};
  if (MXNDArrayReshape64(array.handle, 2, request, one_in(2), &array.handle) != 0) {
    CHECK(size % request[1] != 0 || (MXGetLastErrorKind() == MXErrorKind_Buffer && !array.model.is_contiguous()));
    return;
  }
  CHECK_EQ(size % request[1], 0);
  array.model.shape = {size / request[1], request[1]};
  world.arrays.push_back(array);
}

void inspect(World &world) {
  const Array array = world.any();
  int ndim, flag, is_read_only;
  const int64_t *shape;
  void *data;
  OK(MXNDArrayGetShape64(array.handle, &ndim, &shape));
  OK(MXNDArrayGetDType(array.handle, &flag));
  OK(MXNDArrayIsReadOnly(array.handle, &is_read_only));
  CHECK(Dims(shape, shape + ndim) == array.model.shape && flag == flag_of(array.model.width));
  CHECK_EQ(is_read_only, array.model.is_read_only);
  CHECK_EQ(MXNDArrayGetData(array.handle, &data), -!array.model.is_contiguous());
}

void copy_out(World &world) { world.check_values(world.any()); }

void copy_in(World &world) {
  const Array array = world.any();
  const Model source =
      Model::contiguous(array.model.shape, array.model.width, random_values(array.model.offsets.size()));
  const std::vector<uint8_t> bytes = packed(source);
  world.open_gates();
  FAILS(MXNDArraySyncCopyFromCPU(array.handle, bytes.data(), source.offsets.size() + 1), "elements");
  if (wrote(MXNDArraySyncCopyFromCPU(array.handle, bytes.data(), source.offsets.size()), array.model)) {
    array.model.write(source.read());
  }
}

void copy_between(World &world) {
  const Array source = world.any(), target = world.like(source.model);
  const bool waits = one_in(3);
  if (waits) world.open_gates();
  const int status = waits ? MXNDArraySyncCopyFromNDArray(target.handle, source.handle, -1)
                           : MXNDArrayAssign(target.handle, source.handle);
  if (wrote(status, target.model)) target.model.write(source.model.read());
}

void add(World &world) {
  const Array left = world.any(), right = world.like(left.model);
  const Values result = sum(left.model.read(), right.model.read());
  Array out = one_in(2) ? world.like(left.model) : Array{};
  if (out.handle) {
    if (wrote(invoke("broadcast_add", {left.handle, right.handle}, &out.handle), out.model)) out.model.write(result);
    return;
  }
  if (one_in(2)) OK(MXNDArrayCreateNone(&out.handle));
  OK(invoke("broadcast_add", {left.handle, right.handle}, &out.handle));
  world.arrays.push_back({out.handle, Model::contiguous(left.model.shape, left.model.width, result)});
}

// A brief call may decline, and must then have changed nothing. Gates stay closed, since it never waits.
void add_if_brief(World &world) {
  const Array array = world.any(), out = one_in(2) ? world.like(array.model) : Array{};
  const MXParameter scalar{"scalar", MXParameterKind_Integer, between(0, 9), 0, nullptr};
  const Values result = sum(array.model.read(), Values(array.model.offsets.size(), scalar.integer));
  OpHandle plus;
  NDArrayHandle written;
  OK(NNGetOpHandle("_plus_scalar", &plus));
  OK(MXImperativeInvokeIfBrief(plus, 1, &array.handle, out.handle, 1, &scalar, &written));
  if (written && out.handle) {
    CHECK(written == out.handle && out.model.is_writable());
    out.model.write(result);
  } else if (written) {
    world.arrays.push_back({written, Model::contiguous(array.model.shape, array.model.width, result)});
  }
}

void go_sparse_and_back(World &world) {
  const Array array = world.any();
  const char *format = array.model.shape.size() == 2 && one_in(2) ? "csr" : "row_sparse";
  NDArrayHandle sparse = nullptr, dense = nullptr;
  world.open_gates();
  CHECK_EQ(invoke("cast_storage", {array.handle}, &sparse, "stype", format), -int(array.model.shape.empty()));
  if (!sparse) return;
  OK(MXNDArraySyncCheckFormat(sparse, true));
  OK(invoke("cast_storage", {sparse}, &dense, "stype", "default"));
  OK(MXNDArrayFree(sparse));
  world.arrays.push_back({dense, Model::contiguous(array.model.shape, array.model.width, array.model.read())});
}

void close_a_gate(World &world) {
  Array array = world.any();
  const int writes = array.model.is_writable() && one_in(2);
  OK(MXEnginePushAsyncND(Gate::start, &world.gates.emplace_back(), nullptr, &kCpu, &array.handle, 1, &array.handle,
                         writes));
}

// The function adds one to an array's first byte, through an export that its parameter's deleter gives up.
void push_function(World &world) {
  Array array = world.any();
  if (array.model.offsets.empty()) return;
  auto function = [](void *, void *lent) {
    ++*static_cast<uint8_t *>(static_cast<DLManagedTensorVersioned *>(lent)->dl_tensor.data);
  };
  auto deleter = [](void *lent) { OK(MXNDArrayCallDLPackVersionedDeleter(lent)); };
  void *lent;
  OK(MXNDArrayToDLPackVersioned(array.handle, &lent));
  const int status =
      MXEnginePushSyncND(function, lent, deleter, &kCpu, nullptr, 0, &array.handle, 1, nullptr, between(-2, 2));
  if (wrote(status, array.model)) array.model.buffer->bytes[array.model.offsets[0]]++;
}

void fail_and_recover(World &world) {
  // No deleter is left to take the failure with a wait of its own.
  world.settle();
  Array array = world.create(random_shape(), world.usual_width);
  auto function = [](void *, void *) { OK(MXEngineFailSync("on purpose")); };
  OK(MXEnginePushSyncND(function, nullptr, nullptr, &kCpu, nullptr, 0, &array.handle, 1));
  FAILS(one_in(2) ? MXNDArrayWaitToRead(array.handle) : MXNDArrayWaitAll(), "on purpose");
  world.check_values(array);
}

void use_the_store(World &world) {
  const int key = between(0, 2), keys[] = {key, key};
  if (!world.stored.count(key)) {
    Array first = world.any();
    FAILS(MXKVStorePull(world.store, 1, keys, &first.handle, 0), "key");
    OK(MXKVStoreInit(world.store, 1, keys, &first.handle));
    world.stored[key] = Model::contiguous(first.model.shape, first.model.width, first.model.read());
  }
  const Model &value = world.stored[key];
  const Array one = world.like(value), other = world.like(value);
  NDArrayHandle handles[] = {one.handle, other.handle};
  if (one_in(2)) {
    OK(MXKVStorePush(world.store, 2, keys, handles, 0));
    value.write(sum(one.model.read(), other.model.read()));
  } else if (wrote(MXKVStorePull(world.store, 1, keys, handles, 0), one.model)) {
    one.model.write(value.read());
  }
}

void *wrong_handle(World &world) {
  void *variable;
  OK(MXNDArrayGetEngineVar(world.any().handle, &variable));
  const auto live = reinterpret_cast<uintptr_t>(world.any().handle);
  void *const handles[] = {
      world.freed.empty() ? variable : world.freed[between(0, world.freed.size() - 1)],
      variable,
      world.store,
      &world,
      reinterpret_cast<void *>(generator() >> between(2, 56) | 1),
      // A generation that the slot has not reached.
      reinterpret_cast<void *>(live | uintptr_t{1} << 59),
  };
  return handles[between(0, COUNT(handles) - 1)];
}

void pass_a_wrong_handle(World &world) {
  void *bad = wrong_handle(world), *good = world.any().handle, *out = nullptr;
  int number = 0;
  const int *shape;
  const std::function<int()> calls[] = {
      [&] { return MXNDArrayFree(bad); },
      [&] { return MXNDArrayGetShape(bad, &number, &shape); },
      [&] { return MXNDArrayGetData(bad, &out); },
      [&] { return MXNDArrayToDLPack(bad, &out); },
      [&] { return MXNDArrayAt(bad, 0, &out); },
      [&] { return MXShallowCopyNDArray(bad, &out); },
      [&] { return MXNDArrayWaitToWrite(bad); },
      [&] { return MXNDArraySyncCopyToCPU(bad, &number, 1); },
      [&] { return MXNDArrayAssign(good, bad); },
      [&] { return MXNDArrayGetAuxNDArray(bad, 0, &out); },
      [&] { return invoke("broadcast_add", {good, bad}, &out); },
      [&] { return invoke("broadcast_add", {good, good}, &bad); },
      [&] { return MXEnginePushSyncND([](void *, void *) { abort(); }, nullptr, nullptr, &kCpu, &bad, 1, nullptr, 0); },
      [&] { return number = 99, MXKVStoreInit(world.store, 1, &number, &bad); },
      [&] { return MXKVStoreBarrier(good); },
  };
  CHECK_EQ(calls[between(0, COUNT(calls) - 1)](), -1);
  CHECK(MXGetLastErrorKind() == MXErrorKind_Handle && out == nullptr);
}

void settle(World &world) { world.settle(); }

const Action<World> kActions[] = {
    ACTION(create, 3),
    ACTION(import, 10),
    ACTION(free_array, 24),
    ACTION(export_array, 5),
    ACTION(consume_export, 1),
    ACTION(delete_export, 3),
    ACTION(take_back_export, 2),
    ACTION(slice, 4),
    ACTION(step_through, 3),
    ACTION(transpose, 3),
    ACTION(reshape, 3),
    ACTION(inspect, 3),
    ACTION(copy_out, 3),
    ACTION(copy_in, 1),
    ACTION(copy_between, 4),
    ACTION(add, 6),
    ACTION(add_if_brief, 3),
    ACTION(close_a_gate, 6),
    ACTION(go_sparse_and_back, 1),
    ACTION(push_function, 4),
    ACTION(use_the_store, 4),
    ACTION(fail_and_recover, 0.5),
    ACTION(settle, 0.5),
    ACTION(pass_a_wrong_handle, 5),
};
constexpr int kSteps = 300;

void play() {
  World world;
  OK(MXKVStoreCreate("local", &world.store));
  take_steps(world, kActions, kSteps);
  for (const Array &array : world.arrays) world.check_values(array);
  while (!world.arrays.empty()) free_array(world);
  while (!world.exports.empty()) delete_export(world);
  OK(MXKVStoreFree(std::exchange(world.store, nullptr)));
  world.settle();
  CHECK(check_nothing_is_live());
}

}  // namespace

TEST(random_calls_agree_with_the_model) { play_episodes(play, kSteps); }
