"""Checks operators on gpu(0). test_gpu.py runs each function in a process that has the right driver."""

import contextlib
import ctypes
import os
import re
import sys

import mxbridge
import numpy as np
from ops.all_cases import CASES
from ops.cases import FLOATS, NUMERIC, assert_same, scrambled
from ops.client import CPU, DTYPES, GPU, PINNED, CallFailed, Library
from ops.elementwise_cases import EXACT, UNARY
from ops.extremes import extremes
from programs import ROOT

from ops import numpy_checks, sparse_cases, sparse_properties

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
        for name in (
            ("add", "sub", "mul", "div", "mod", "power", "greater", "maximum") if dtype in NUMERIC else ["equal"]
        ):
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


def reductions_of_many_passes_give_the_hosts_results():
    """Small integers have exact sums in any order, and many ties."""
    rng = np.random.default_rng(0)
    for shape, axes in [((40_000,), [None]), ((3, 1100, 2), [1, (0, 2), None]), ((0, 3), [0, 1])]:
        for dtype in ("f4", "i2", "u8"):
            values = rng.integers(0, 9, shape).astype(dtype)
            if dtype == "f4" and shape[0] == 3:
                values[1, [700, 1000], 0] = np.nan
            for axis in axes:
                names = ["sum", "mean", "any", "all"] + ["max", "min"] * (values.size > 0)
                for name in names + ["argmax", "argmin"] * (values.size > 0 and not isinstance(axis, tuple)):
                    same_as_on_the_host(f"_numpy_{name}", values, axis=axis)
                    same_as_on_the_host(f"_numpy_{name}", values.T, axis=axis)
    for dtype in DTYPES:
        for name in ("max", "min", "argmax", "argmin"):
            same_as_on_the_host(f"_numpy_{name}", np.stack([extremes(dtype)] * 40), axis=0)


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
    on_host = re.findall(r"(?m)^\| `(\w+)` .* \| host \|", (ROOT / "docs/reference/operators.md").read_text())
    assert "dot" in on_host and "sum" not in on_host
    for case, params in cases("-float32"):
        inputs = [mx.array(values, DEVICE) for values in case.inputs]
        # The first call may load a module or fill the pool.
        mx.invoke(case.name, *inputs, **params).wait()
        before = count(b"host_waits")
        mx.invoke(case.name, *inputs, **params)
        assert (count(b"host_waits") > before) == (case.name in on_host), case


def on_the_device(check):
    def run():
        check(mxbridge.gpu(0))

    run.__name__ = check.__name__
    return run


# The GPU kit runs these on hardware.
ON_ANY_DRIVER = [
    results_are_numpys,
    arrays_may_be_strided_and_unaligned,
    an_output_may_be_an_input,
    extreme_values_give_the_hosts_results,
    reductions_of_many_passes_give_the_hosts_results,
    only_copyto_crosses_contexts,
    sparse_gradients_and_csr_slices_work,
    sparse_results_are_numpys,
    each_context_has_its_own_random_numbers,
]
BY_NUMPYS_RULES = [*map(on_the_device, numpy_checks.CHECKS)]
ON_THE_SIMULATOR = [*ON_ANY_DRIVER, *BY_NUMPYS_RULES, device_operators_never_make_the_host_wait]

if __name__ == "__main__":
    {check.__name__: check for check in ON_THE_SIMULATOR}[sys.argv[1]]()
