"""Checks operators on gpu(0). test_gpu.py runs each function in a process that has the right driver."""

import contextlib
import ctypes
import os
import re
import sys

import numpy as np
from ops.cases import CASES, EXACT, FLOATS, NUMERIC, UNARY, assert_same, scrambled
from ops.client import CPU, DTYPES, GPU, PINNED, CallFailed, Library
from ops.extremes import extremes
from programs import ROOT

from ops import sparse_cases, sparse_properties

mx = Library(os.environ["MXBRIDGE_LIBRARY"])
DEVICE = (GPU, 0)


def cases(*dtypes):
    """Each case of these dtypes, or of all, with its parameters for the GPU."""
    for case in (case for group in CASES if group.endswith(dtypes or "") for case in CASES[group]):
        yield case, {**case.params, **({"ctx": "gpu(0)"} if "ctx" in case.params else {})}


def scrambled_on_device(values):
    view = scrambled(values)
    memory = mx.array(view.base, DEVICE)
    return mx.borrow(view, memory.address + view.ctypes.data - view.base.ctypes.data, memory)


def results_are_numpys():
    for case, params in cases():
        inputs = [mx.array(values, DEVICE) for values in case.inputs]
        result = mx.invoke(case.name, *inputs, **params)
        assert result.context == DEVICE, case
        case.check(result, inputs)


def arrays_may_be_strided_and_unaligned():
    for case, params in cases("-float16", "-float32", "-int64", "-bool"):
        inputs = [scrambled_on_device(values) for values in case.inputs]
        out = scrambled_on_device(np.ones_like(case.expected))
        case.check(mx.invoke(case.name, *inputs, out=out, **params), inputs)


def an_output_may_be_an_input():
    for case, params in cases("-float32"):
        for position, values in enumerate(case.inputs[: 2 if case.states else None]):
            if (values.shape, values.dtype) == (case.expected.shape, case.expected.dtype):
                inputs = [mx.array(values, DEVICE) for values in case.inputs]
                case.check(mx.invoke(case.name, *inputs, out=inputs[position], **params), inputs)


def same_as_on_the_host(name, *inputs, **params):
    device, host = (mx.invoke(name, *(mx.array(x, at) for x in inputs), **params) for at in (DEVICE, (CPU, 0)))
    is_rounded = "power" in name or name in UNARY.keys() - EXACT
    assert_same(device.numpy(), host.numpy(), is_rounded, f"{name} {inputs[0].dtype} {params}")


def extreme_values_give_the_hosts_results():
    for dtype in DTYPES:
        values = extremes(dtype)
        for other in DTYPES:
            same_as_on_the_host("cast", values, dtype=other.name)
        for name in ("add", "sub", "mul", "div", "mod", "power", "greater") if dtype in NUMERIC else ["equal"]:
            same_as_on_the_host(f"broadcast_{name}", values[:, None], values)
        for name in (name for name, (_, dtypes, _) in UNARY.items() if dtype in dtypes):
            same_as_on_the_host(name, values)
        # Here the result's dtype is not always the input's.
        for is_int in (True, False):
            same_as_on_the_host("_rminus_scalar", values, scalar=3, is_int=is_int)
    for dtype in (dtype for dtype in FLOATS if dtype.itemsize == 2):
        values = np.arange(2**16, dtype="u2").view(dtype)
        same_as_on_the_host("cast", values, dtype="float32")
        same_as_on_the_host("cast", values[:-1].astype("f4") / 2 + values[1:].astype("f4") / 2, dtype=dtype.name)


@contextlib.contextmanager
def refused(words):
    try:
        yield
    except CallFailed as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error said {words!r}")


def only_copyto_crosses_contexts():
    host, device = mx.array([1.5, 2.5]), mx.array(np.zeros(2, "i2"), DEVICE)
    assert mx.invoke("_copyto", host, out=device).numpy().tolist() == [1, 2]
    pinned = mx.invoke("_ones", shape=2, ctx="cpu_pinned(0)")
    assert pinned.context == (PINNED, 0) and mx.invoke("abs", pinned).context == (CPU, 0)
    assert mx.invoke("_copyto", device, out=pinned).numpy().tolist() == [1, 2]
    with refused("rhs is on gpu(0), but lhs is on cpu(0)"):
        mx.invoke("broadcast_add", host, mx.array([1.0], DEVICE))
    with refused("the output is on cpu(0), but the inputs are on gpu(0)"):
        mx.invoke("abs", mx.array([1.0, 2.0], DEVICE), out=host)
    with refused("index 2 is out of bounds"):
        mx.invoke("_scatter_set_nd", device, device, mx.array([[0, 2]], DEVICE), shape=2, out=device)
    assert device.numpy().tolist() == [1, 2]


def sparse_gradients_and_csr_slices_work():
    for case in sparse_cases.UPDATES + sparse_cases.MXNET1_UPDATES:
        sparse_cases.check_update(mx, *case, DEVICE)
    sparse_cases.check_csr_slices(mx, DEVICE)


def sparse_results_are_numpys():
    for check in sparse_properties.CHECKS:
        check(mx, DEVICE, trials=100)


def each_context_has_its_own_random_numbers():
    def draw(context):
        return mx.invoke("uniform", shape=8, ctx=context).numpy().tolist()

    mx.call("MXRandomSeed", 5)
    host, device = draw("cpu(0)"), draw("gpu(0)")
    mx.call("MXRandomSeedContext", 5, *DEVICE)
    assert draw("cpu(0)") != host == draw("gpu(0)") != device


def device_operators_never_make_the_host_wait():
    """Holds the docs' table to what the simulated driver counts."""
    count = ctypes.CDLL("libcuda.so.1").cusimCount
    on_host = re.findall(r"(?m)^\| `(\w+)` .* \| host \|", (ROOT / "docs/operators.md").read_text())
    for case, params in cases("-float32"):
        inputs = [mx.array(values, DEVICE) for values in case.inputs]
        # The first call may load a module or fill the pool.
        mx.invoke(case.name, *inputs, **params).wait()
        before = count(b"host_waits")
        mx.invoke(case.name, *inputs, **params)
        assert (count(b"host_waits") > before) == (case.name in on_host), case


# The GPU kit runs these on hardware.
ON_ANY_DRIVER = [
    results_are_numpys,
    arrays_may_be_strided_and_unaligned,
    an_output_may_be_an_input,
    extreme_values_give_the_hosts_results,
    only_copyto_crosses_contexts,
    sparse_gradients_and_csr_slices_work,
    sparse_results_are_numpys,
    each_context_has_its_own_random_numbers,
]
ON_THE_SIMULATOR = [*ON_ANY_DRIVER, device_operators_never_make_the_host_wait]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
