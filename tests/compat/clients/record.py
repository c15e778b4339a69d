"""Runs each public function of the programs in a folder, and pickles what it yields as plain data."""

import ctypes
import gc
import importlib
import os
import pickle
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
from mapped import mx


def plain(value):
    if isinstance(value, mx.nd.NDArray):
        fields = {"class": type(value).__name__, "place": str(value.context), "values": value.asnumpy()}
        fields.update(shape=value.shape, dtype=np.dtype(value.dtype).name)
        parts = {"default": [], "row_sparse": ["indices", "data"], "csr": ["indptr", "indices", "data"]}
        return {**fields, **{name: getattr(value, name).asnumpy() for name in parts[value.stype]}}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def line_of(program):
    """The line at which a generator stands, or the one that it delegates to."""
    return (program.gi_yieldfrom or program).gi_frame.f_lineno


def results(function):
    """Each value under the line that yielded it, or the traceback of an exception."""
    np.random.seed(0)
    try:
        program = function()
        return [(line_of(program), plain(value)) for value in program]
    except Exception:
        return traceback.format_exc(limit=-4)


# The frontend never frees the symbol that this gives it each time that it saves one.
never_freed, remove_casts = [], mx.base._LIB.MXSymbolRemoveAmpCast
mx.base._LIB.MXSymbolRemoveAmpCast = lambda *arguments: never_freed.append(1) or remove_casts(*arguments)


def live_handles():
    """What the programs left behind. MXNet's own library cannot tell."""
    count = ctypes.c_uint64()
    if not hasattr(mx.base._LIB, "MXGetLiveHandleCount"):
        return None
    gc.collect()
    mx.nd.waitall()
    mx.base.check_call(mx.base._LIB.MXGetLiveHandleCount(ctypes.byref(count)))
    return count.value - len(never_freed)


def main(folder, output):
    recorded = {}
    for path in sorted(Path(__file__).with_name(folder).glob("*.py")):
        module = importlib.import_module(f"{folder}.{path.stem}")
        for name, function in vars(module).items():
            if getattr(function, "__module__", None) == module.__name__ and not name.startswith("_"):
                with tempfile.TemporaryDirectory() as directory:
                    os.chdir(directory)
                    recorded[f"{path.stem}.{name}"] = results(function)
    recorded["live handles"] = live_handles()
    output.write_bytes(pickle.dumps(recorded))


main(sys.argv[1], Path(sys.argv[2]).resolve())
