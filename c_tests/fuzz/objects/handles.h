// Makes and frees objects of every kind, and gives each function handles that are stale or of another kind.
#ifndef MXBRIDGE_FUZZ_OBJECTS_HANDLES_H_
#define MXBRIDGE_FUZZ_OBJECTS_HANDLES_H_

#include <mxnet/c_predict_api.h>

#include "data_sets.h"
#include "network.h"
#include "profiler.h"

namespace handles {

enum Kind {
  kArray,
  kStore,
  kTable,
  kLookup,
  kSymbol,
  kExecutor,
  kCachedOp,
  kModel,
  kPredictor,
  kList,
  kIterator,
  kTask,
  kKinds
};

struct Object {
  void *handle;
  Kind kind;
};

struct State {
  std::vector<Object> live, freed;
  // The bytes of a file with the one weight.
  std::string weights;

  size_t count() const { return live.size(); }
};

constexpr int kCpu = MXDeviceType_Cpu;
const uint32_t kStarts[] = {0, 2}, kShape[] = {kWidth, kWidth};

inline void *create(State &state, Kind kind);

inline void *any(State &state, Kind kind) {
  for (const Object &object : state.live) {
    if (object.kind == kind && one_in(2)) return object.handle;
  }
  return create(state, kind);
}

// An object is made from live ones, which may then be freed before it.
inline void *create(State &state, Kind kind) {
  const Network network{1, false};
  const char *data = kVariables[0], *keys[] = {"data_csv", "data_shape", "batch_size"},
             *values[] = {"rows", "(1,)", "1"};
  const int64_t ids[kWidth] = {};
  void *made = nullptr, *arrays[2] = {};
  uint32_t length;
  if (kind == kLookup || kind == kExecutor || kind == kModel) arrays[0] = arrays[1] = any(state, kArray);
  switch (kind) {
    case kArray:
      made = new_array({kWidth, kWidth}, Floats(kWidth * kWidth).data());
      break;
    case kStore:
      OK(MXKVStoreCreate("local", &made));
      break;
    case kTable:
      OK(MXTableCreate(kWidth, false, 0, nullptr, nullptr, &made));
      break;
    case kLookup:
      OK(MXTableLookup(any(state, kTable), Temporary({kWidth}, ids, MXDType_Int64).handle, nullptr, nullptr,
                       MXPooling_None, arrays[0], &made));
      break;
    case kSymbol:
      made = network.new_symbol();
      break;
    case kExecutor:
      OK(MXExecutorBind(any(state, kSymbol), kCpu, 0, 2, arrays, nullptr, nullptr, 0, nullptr, &made));
      break;
    case kCachedOp:
      OK(MXCreateCachedOp(any(state, kSymbol), 0, nullptr, nullptr, &made));
      break;
    case kModel:
      OK(MXModelCreate(network.json().c_str(), 1, &kVariables[1], arrays, nullptr, &made));
      break;
    case kPredictor:
      OK(MXPredCreate(network.json().c_str(), state.weights.data(), state.weights.size(), kCpu, 0, 1, &data, kStarts,
                      kShape, &made));
      break;
    case kList:
      OK(MXNDListCreate(state.weights.data(), state.weights.size(), &made, &length));
      break;
    case kIterator:
      OK(MXDataIterCreateIter(iterator_creator("CSVIter"), 3, keys, values, &made));
      break;
    default:
      OK(MXProfileCreateTask(profiler::domain(), "task", &made));
  }
  state.live.push_back({made, kind});
  return made;
}

int (*const kFrees[kKinds])(void *) = {MXNDArrayFree, MXKVStoreFree,  MXTableFree,    MXTableLookupFree,
                                       MXSymbolFree,  MXExecutorFree, MXFreeCachedOp, MXModelFree,
                                       MXPredFree,    MXNDListFree,   MXDataIterFree, MXProfileDestroyHandle};

inline void create_any(State &state) { create(state, Kind(between(0, kKinds - 1))); }

inline void free_any(State &state) {
  if (state.live.empty()) return;
  const Object object = state.freed.emplace_back(take_any(state.live));
  OK(kFrees[object.kind](object.handle));
}

// The wrong handle, and room for every result. A refused call must give no handle.
struct Call {
  State &state;
  void *bad, *array = any(state, kArray), *out = nullptr, **list = nullptr, *inputs[2] = {array, bad};
  const char *text = "data", **texts = nullptr;
  uint32_t count = 0, *shape = nullptr;
  const uint32_t *extents = nullptr;
  const float *values = nullptr;
  uint64_t size = 0, *indices = nullptr;
  int number = 0;
  float buffer[kWidth * kWidth] = {};
  MXTableInfo info = {};

  void *live(Kind kind) { return any(state, kind); }
};

struct Use {
  Kind kind;
  const char *text;
  int (*run)(Call &);
};

#define USE(kind, expression) {kind, #expression, [](Call &c) { return expression; }}

const Use kUses[] = {
    USE(kArray, MXTableSetRows(c.live(kTable), c.bad, c.array)),
    USE(kArray, MXTableUpdate(c.live(kTable), 1, &(c.inputs[0] = c.live(kLookup)), &c.bad)),
    USE(kArray, MXExecutorBind(c.live(kSymbol), kCpu, 0, 2, c.inputs, nullptr, nullptr, 0, nullptr, &c.out)),
    USE(kArray, MXInvokeCachedOp(c.live(kCachedOp), 2, c.inputs, kCpu, 0, &c.number, &c.list, nullptr)),
    USE(kArray, MXModelRun(c.live(kModel), 1, &c.bad, 1, &c.out)),
    USE(kArray, MXPredSetInputArray(c.live(kPredictor), "data", c.bad)),
    USE(kArray, MXProfileCreateCounter(c.bad, "counter", &c.out)),
    USE(kStore, MXKVStoreGetRank(c.bad, &c.number)),
    USE(kTable, MXTableGetInfo(c.bad, &c.info)),
    USE(kTable, MXTableDescribe(c.bad, &c.text)),
    USE(kTable, MXTableSetOptimizer(c.bad, "sgd", 0, nullptr, nullptr)),
    USE(kTable, MXTableLookup(c.bad, c.array, nullptr, nullptr, MXPooling_None, c.array, &c.out)),
    USE(kTable, MXTableUpdate(c.bad, 0, nullptr, nullptr)),
    USE(kTable, MXTableSaveCheckpoint(c.bad, "table")),
    USE(kTable, MXTableExport(c.bad, &c.text, &c.out, &c.out, &c.out)),
    USE(kLookup, MXTableUpdate(c.live(kTable), 1, &c.bad, &c.array)),
    USE(kSymbol, MXSymbolCompose(c.bad, "name", 0, nullptr, nullptr)),
    USE(kSymbol, MXSymbolCompose(c.live(kSymbol), "name", 1, nullptr, &c.bad)),
    USE(kSymbol, MXSymbolCreateGroup(1, &c.bad, &c.out)),
    USE(kSymbol, MXSymbolCopy(c.bad, &c.out)),
    USE(kSymbol, MXSymbolGetInternals(c.bad, &c.out)),
    USE(kSymbol, MXSymbolSaveToJSON(c.bad, &c.text)),
    USE(kSymbol, MXSymbolListArguments(c.bad, &c.count, &c.texts)),
    USE(kSymbol, NNSymbolListInputVariables(c.bad, 0, &c.count, &c.list)),
    USE(kSymbol, MXExecutorBind(c.bad, kCpu, 0, 1, &c.array, nullptr, nullptr, 0, nullptr, &c.out)),
    USE(kSymbol, MXCreateCachedOp(c.bad, 0, nullptr, nullptr, &c.out)),
    USE(kExecutor, MXExecutorForward(c.bad, 0)),
    USE(kExecutor, MXExecutorOutputs(c.bad, &c.count, &c.list)),
    USE(kExecutor, MXExecutorPrint(c.bad, &c.text)),
    USE(kCachedOp, MXInvokeCachedOp(c.bad, 1, &c.array, kCpu, 0, &c.number, &c.list, nullptr)),
    USE(kModel, MXModelRun(c.bad, 1, &c.array, 1, &c.out)),
    USE(kModel, MXModelGetInputName(c.bad, 0, &c.text)),
    USE(kModel, MXModelSaveONNX(c.bad, "model.onnx", 0, nullptr)),
    USE(kPredictor, MXPredReshape(1, &c.text, kStarts, kShape, c.bad, &c.out)),
    USE(kPredictor, MXPredSetInput(c.bad, "data", c.buffer, COUNT(c.buffer))),
    USE(kPredictor, MXPredForward(c.bad)),
    USE(kPredictor, MXPredGetOutputShape(c.bad, 0, &c.shape, &c.count)),
    USE(kPredictor, MXPredGetOutputArray(c.bad, 0, &c.out)),
    USE(kList, MXNDListGet(c.bad, 0, &c.text, &c.values, &c.extents, &c.count)),
    USE(kIterator, MXDataIterNext(c.bad, &c.number)),
    USE(kIterator, MXDataIterBeforeFirst(c.bad)),
    USE(kIterator, MXDataIterGetData(c.bad, &c.out)),
    USE(kIterator, MXDataIterGetIndex(c.bad, &c.indices, &c.size)),
    USE(kIterator, MXDataIterCreateIter(c.bad, 0, nullptr, nullptr, &c.out)),
    USE(kTask, MXProfileDurationStart(c.bad)),
    USE(kTask, MXProfileDurationStop(c.bad)),
    USE(kTask, MXProfileAdjustCounter(c.bad, 1)),
};

// A live object of another kind, or a freed one, whose slot may since have been given to a new object.
inline Object wrong_object(State &state, Kind kind) {
  for (int tries = 0; tries < 10 && !state.freed.empty(); tries++) {
    if (const Object &object = pick(state.freed); object.kind == kind) return object;
  }
  const Kind other = Kind((kind + between(1, kKinds - 1)) % kKinds);
  return {any(state, other), other};
}

inline void free_a_wrong_handle(State &state) {
  const Kind kind = Kind(between(0, kKinds - 1));
  const Object bad = wrong_object(state, kind);
  FAILS(kFrees[kind](bad.handle), bad.kind == kind ? "is stale" : "wrong kind");
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Handle);
}

inline void use_a_wrong_handle(State &state) {
  const Use &use = kUses[between(0, COUNT(kUses) - 1)];
  Call call{state, wrong_object(state, use.kind).handle};
  if (use.run(call) != -1 || MXGetLastErrorKind() != MXErrorKind_Handle || call.out || call.list) {
    FAIL("%s did not refuse the handle; the last error is: %s", use.text, MXGetLastError());
  }
  check_live_handles(state.count());
}

const Action<State> kActions[] = {
    ACTION(create_any, 2),
    ACTION(free_any, 8),
    ACTION(free_a_wrong_handle, 2),
    ACTION(use_a_wrong_handle, 8),
};
constexpr int kSteps = 200;

inline void play() {
  State state;
  const char *name = kVariables[1];
  NDArrayHandle weight = create(state, kArray);
  OK(MXNDArrayLegacySave("weights", 1, &weight, &name));
  state.weights = bytes_of_file("weights");
  OK(MXFileSaveBytes("rows", "1\n", 2));
  take_steps(state, kActions, kSteps);
  free_all(state, {free_any});
  CHECK(unlink("weights") == 0 && unlink("rows") == 0);
}

}  // namespace handles

#endif
