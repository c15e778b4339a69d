"""Replays what `models.reference` recorded, with MXNet's package on our library: `-m models.replay FAMILY FOLDER`.

Case 7 gives `7.replayed`, a pickle of what symbols, an executor and single operators make of its graph.
"""

import ctypes
import json
import pickle
import sys
import traceback
from pathlib import Path

import mxnet as mx
import numpy as np
from models.cases import cases_of
from models.reference import built_symbol, facts_of


def one_node_at_a_time(symbol, arrays):
    graph, values = json.loads(symbol.tojson()), []
    for node in graph["nodes"]:
        if node["op"] == "null":
            values.append([arrays[node["name"]]])
            continue
        handle, attributes = ctypes.c_void_p(), node.get("attrs", {})
        mx.base.check_call(mx.base._LIB.NNGetOpHandle(node["op"].encode(), ctypes.byref(handle)))
        inputs = [values[position][index] for position, index, _ in node["inputs"]]
        arguments = list(attributes), list(attributes.values()), None, False, True
        values.append(mx.nd._internal._imperative_invoke(handle.value, inputs, *arguments))
    return [values[position][index] for position, index, _ in graph["heads"]]


def replay(case, prefix):
    inputs = pickle.loads(Path(f"{prefix}.pickle").read_bytes())[1][0][0]
    symbol, results = mx.sym.load(f"{prefix}-symbol.json"), {}
    if case.kind != "symbol":
        inputs = {f"data{i}" if len(inputs) > 1 else "data": array for i, array in enumerate(inputs.values())}
    elif case.version == 1:
        results["facts"] = facts_of(built_symbol(case), inputs)
    arrays = {name: mx.nd.array(array, dtype=array.dtype) for name, array in inputs.items()}
    if Path(f"{prefix}-0000.params").exists():
        arrays |= {name[4:]: array for name, array in (mx.nd.load(f"{prefix}-0000.params") or {}).items()}
    arrays = {name: array for name, array in arrays.items() if name in symbol.list_inputs()}
    shapes, dtypes = ({name: getattr(x, fact) for name, x in arrays.items()} for fact in ("shape", "dtype"))
    results["shapes"], results["dtypes"] = symbol.infer_shape(**shapes)[1], symbol.infer_type(**dtypes)[1]

    executor = symbol.simple_bind(mx.cpu(), "null", dtypes, **shapes)
    bound = executor.arg_dict | executor.aux_dict
    for name, array in arrays.items():
        array.copyto(bound[name])
    results["executor"] = [output.asnumpy() for output in executor.forward()]
    # A node with no inputs may have an open shape, which only a graph can complete.
    if case.version == 1 and all(
        node["inputs"] or node["op"] == "null" for node in json.loads(symbol.tojson())["nodes"]
    ):
        results["operators"] = [output.asnumpy() for output in one_node_at_a_time(symbol, bound)]
    return results


def main(family, folder):
    # The package of 1.9.1 has no number for this dtype of 2.0's graphs.
    mx.nd.ndarray._DTYPE_MX_TO_NP[8] = np.int16
    for number, case in enumerate(cases_of(family)):
        if Path(folder, f"{number}.pickle").exists():
            try:
                with mx.np_shape(case.kind != "symbol" and case.version == 2):
                    result = replay(case, f"{folder}/{number}")
            except Exception:
                result = traceback.format_exc()
            Path(folder, f"{number}.replayed").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
