"""Writes docs/reference/mxnet-functions.md, from MXNet's wheels and the built stand-ins."""

import os
from pathlib import Path

from generate.compat_lists import WHEEL_LIBRARIES, symbols
from generate.output import NOTICE, ROOT, emit

PAGE = "docs/reference/mxnet-functions.md"
OPENING = f"""<!-- {NOTICE} -->

# MXNet's C functions

This table has every function that MXNet 1.9.1 or 2.0 exports, and its state on our [stand-in](../compatibility.md) for
that version. *Different* means different on purpose. A function that is *out of scope* fails with a message that names
it. An empty cell means that the version has no such function.

| Function | 1.9.1 | 2.0 | Note |
| --- | --- | --- | --- |
"""

# Each note, with the functions that differ from MXNet's in that way on purpose.
DIFFERENT = {
    "Takes any layout and more dtypes": "MXNDArrayFromDLPack MXNDArrayFromDLPackEx",
    "Sets the strides; bool is `kDLBool`; refuses sparse arrays": "MXNDArrayToDLPack",
    "Refuses an array that is not contiguous": "MXNDArrayGetData",
    "Refuses to drop elements": "MXNDArrayReshape MXNDArrayReshape64",
    "Refuses an extent that does not fit": "MXNDArrayGetShape MXNDArrayGetShapeEx",
    "Refuses a size that does not fit": "MXGetGPUMemoryInformation",
    "Refuses a stream that does not fit": "MXGetCurrentStream",
    "Waits on the host for a stream above 2": "MXPushStreamDep",
    "Loads files of either shape mode": "MXNDArrayLoad MXNDArrayLoadFromBuffer MXNDArrayLoadFromRawBytes",
    "Only our operators [on arrays](operators.md) and [in graphs](graph-operators.md)": "MXImperativeInvoke "
    "MXImperativeInvokeEx MXSymbolCreateAtomicSymbol NNSymbolCreateAtomicSymbol",
    "No training mode": "MXExecutorForward MXInvokeCachedOp MXInvokeCachedOpEx",
    "Dense arrays on one device": "MXExecutorSimpleBind MXExecutorSimpleBindEx MXExecutorSimpleBindEx64",
    "One device": "MXExecutorBindX MXExecutorBindEX",
    "A label may follow the batch": "MXExecutorReshape MXExecutorReshapeEx",
    "Another layout of the text": "MXSymbolPrint NNSymbolPrint MXExecutorPrint MXSymbolSaveToJSON MXSymbolSaveToFile",
    "[Two kinds](../compatibility.md#data-iterators)": "MXListDataIters MXDataIterGetIterInfo MXDataIterCreateIter",
    "Every epoch starts at the first sample": "MXDataIterBeforeFirst",
    "Can be on, and then stops networks": "MXAutogradSetIsTraining",
    "Describes only our operators' arguments": "MXSymbolGetAtomicSymbolInfo NNGetOpInfo",
    "Lists an operator that we lack once for each alias": "MXSymbolListAtomicSymbolCreators NNListUniqueOps",
    "[Our events](../debugging.md#the-profiler); no servers": "MXSetProfilerConfig MXSetProcessProfilerConfig "
    "MXSetProcessProfilerState MXProcessProfilePause MXDumpProcessProfile",
    "Always has statistics; counters have a section of their own": "MXAggregateProfileStatsPrint "
    "MXAggregateProfileStatsPrintEx",
    "[Float buffers; a missing weight is an error](../models.md#the-predict-api)": "MXPredCreate "
    "MXPredCreatePartialOut MXPredCreateEx MXPredSetInput MXPredGetOutput MXPredGetOutputType",
    "Any engine; each predictor has its own inputs": "MXPredCreateMultiThread MXPredReshape",
    "One step is the whole run": "MXPredPartialForward",
    "Shows each input once, under its own name": "MXPredSetMonitorCallback",
    "Other numbers for a seed": "MXRandomSeed MXRandomSeedContext",
    "No `nccl` type, and no parameter servers": "MXKVStoreCreate",
    "Checks shapes and dtypes; keeps a copy": "MXKVStorePush MXKVStorePushEx MXKVStorePushPull MXKVStorePushPullEx",
    "Refuses a row id out of range": "MXKVStorePullRowSparse MXKVStorePullRowSparseEx",
    "Takes `MXNDArrayGetEngineVar`'s variables": "MXEnginePushSync MXEnginePushAsync",
    "Kept, with no effect": "MXEngineSetBulkSize",
    "Only turns it off": "MXAutogradSetIsRecording MXNDArraySetIsDeferredCompute",
    "Always NULL": "MXNDArrayGetGrad",
    "Never flushes, and reports that": "MXSetFlushDenorms",
    "Accepted, with no effect": "MXCustomOpRegister MXSetProfilerScope MXAutogradMarkVariables",
    "An empty list": "MXListFunctions",
    "Names only; using one fails": "MXListDatasets "
    "MXDatasetGetDatasetInfo MXListBatchifyFunctions MXBatchifyFunctionGetFunctionInfo",
    "Only [some packed functions](../compatibility.md#mxnp) run": "MXNetFuncCall MXNetFuncListGlobalNames "
    "MXNetFuncGetGlobal",
    "Only for the arguments and results of packed functions": "MXNetObjectFree MXNetObjectGetTypeIndex "
    "MXNetObjectTypeKey2Index",
}
NOTES = {name: note for note, functions in DIFFERENT.items() for name in functions.split()}


def out_of_scope(stand_in: Path, library: Path) -> set[str]:
    """The stand-in's functions that always fail. compat/absent.c defines the weak symbols that libmxbridge lacks."""
    weak = {name for name, letter in symbols(stand_in).items() if letter == "W"}
    return weak - symbols(library).keys()


def column(version: int, library: Path) -> dict[str, str]:
    absent = out_of_scope(library.parent / f"mxbridge-compat/mxnet{version}/libmxnet.so", library)
    return {
        name: "out of scope" if name in absent else "different" if name in NOTES else "supported"
        for name in symbols(WHEEL_LIBRARIES[version])
    }


def main() -> None:
    library = Path(os.environ.get("MXBRIDGE_LIBRARY", ROOT / "target/release/libmxbridge.so"))
    old, new = column(1, library), column(2, library)
    assert NOTES.keys() == {name for each in (old, new) for name in each if each[name] == "different"}
    rows = [
        f"| `{name}` | {old.get(name, '')} | {new.get(name, '')} | {NOTES.get(name, '')} |\n"
        for name in old.keys() | new.keys()
    ]
    rows.sort(key=lambda row: ("out of scope" in row, row))
    emit({PAGE: OPENING + "".join(rows)})


if __name__ == "__main__":
    main()
