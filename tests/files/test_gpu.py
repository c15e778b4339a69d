"""Saving from a GPU and loading back, on the simulated driver."""

import sys

import mxbridge as mx
from files.samples import MATRIX, assert_same, sparse
from programs import run

SCRIPT = """
import pickle
import mxbridge as mx

matrix = mx.load("matrix.npy")[0].copyto(mx.gpu(1))
arrays = {"queued": (matrix + 1).T, "rows": matrix.tostype("row_sparse")}
arrays["pinned"] = matrix.copyto(mx.cpu_pinned())
mx.save("a.params", arrays)
loaded, unpickled = mx.load("a.params"), pickle.loads(pickle.dumps(arrays))
for copies in (loaded.values(), unpickled.values(), mx.files.Reader("a.params")):
    for copy, array in zip(copies, arrays.values(), strict=True):
        assert copy.tolist() == array.tolist()
        print(copy.context, end=" ")
"""


def test_arrays_go_back_to_their_gpu_and_to_the_host_where_there_is_none(simulated_driver):
    mx.save("matrix.npy", MATRIX)
    contexts = run(sys.executable, "-c", SCRIPT, env=simulated_driver)
    assert contexts.split() == ["gpu(1)", "gpu(1)", "cpu(0)"] * 2 + ["cpu(0)"] * 3
    assert_same(mx.load("a.params"), {"queued": (MATRIX + 1).T, "rows": sparse("row_sparse"), "pinned": MATRIX})
