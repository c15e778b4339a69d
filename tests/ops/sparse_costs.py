"""Calls that fit under a memory cap only if they make no dense copy. test_sparse_costs.py runs each in a process."""

import re
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import mxbridge as mx
import numpy as np

HUGE = 1 << 44
# A dense array of this height and 64 columns has 256 MiB, and one of its columns has 4 MiB.
TALL = 1 << 20


@contextmanager
def room_for(mib):
    """Caps the address space at what is mapped now and this much more."""
    # The library's threads start here, so that their stacks are mapped before the cap.
    (mx.ones(TALL) + 1).sum().wait_to_read()
    mapped = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (mib << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
    yield
    mx.waitall()


def both_formats(height, width=64):
    """Row 3 begins with 1 and 2, and the last row with -4 and 0. All else is 0."""
    rows = np.zeros((2, width), "f4")
    rows[:, :2] = [[1, 2], [-4, 0]]
    table = mx.sparse.row_sparse_array((rows, [3, height - 1]), (height, width))
    return table, table.tostype("csr")


def stored(array):
    """The nonzero values of a sparse array, in order."""
    values = array.data.asnumpy()
    return values[values != 0].tolist()


def reductions():
    with room_for(100):
        for x in both_formats(HUGE):
            assert [x.sum().item(), x.max().item(), x.min().item(), x.norm(1).item()] == [-1, 2, -4, 7]
            assert x.mean().item() == -1 / (64 * HUGE)
            assert x.argmin(out=mx.empty(1, dtype="int64")).item() == 64 * (HUGE - 1)
            assert x.sum(axis=1, exclude=True).tolist()[:3] == [-3, 2, 0] and x.argmax(0).tolist()[:3] == [3, 3, 0]
            assert stored(x.sum(1, keepdims=True, out=mx.sparse.zeros(x.stype, (HUGE, 1)))) == [3, -4]
            assert mx.allclose(x, x).item() and not mx.allclose(x, -x).item()
        for x in both_formats(TALL):
            assert x.min(axis=1)[-1].item() == -4 and x.mean(axis=1)[3].item() == 3 / 64
        wide = mx.sparse.csr_matrix(([5.0, -1.0], [0, HUGE - 1], [0, 0, 2]), (2, HUGE))
        assert wide.max(axis=1).tolist() == [0, 5] and wide.argmax(axis=1).tolist() == [0, 0]


def products():
    factors = mx.arange(2, 66)
    whole = mx.asarray(np.broadcast_to(factors.asnumpy(), (HUGE, 64)))
    with room_for(100):
        for x in both_formats(HUGE):
            for product in (x * factors, factors * x, mx.multiply(x, factors), mx.invoke("elemwise_mul", whole, x)):
                assert product.stype == x.stype and stored(product) == [2, 6, -8]
            assert stored(x * factors / factors) == [1, 2, -4] and stored(x**2) == [1, 4, 16]
            x *= factors
            x /= mx.full(1, 2)
            x %= 7
            assert stored(x) == [1, 3, 3]
            x[:] = 0
            assert stored(x) == []


def large_dense_operands():
    weights, column = mx.ones((TALL, 64)), mx.full((TALL, 1), 2)
    with room_for(100):
        for x in both_formats(TALL):
            assert stored(x * weights * column) == [2, 4, -8]
            weights -= x
            weights += 2 * x
            assert weights[3, :3].tolist() == [2, 3, 1]
            weights -= x
        for x in both_formats(64, TALL):
            assert stored(x * weights.T) == [1, 2, -4]
        weights *= both_formats(TALL)[1]
        assert weights.sum().item() == -1


def sums_of_many_sparse_arrays():
    count = 4000
    terms = [mx.sparse.row_sparse_array((np.ones((1, 8), "f4"), [row << 20]), (HUGE, 8)) for row in range(count)]
    mixed = [term.tostype("csr") for term in terms[::2]] + terms[1::2]
    with room_for(100):
        assert mx.add_n(*terms).indices.size == count
        assert mx.add_n(*mixed, out=mx.sparse.zeros("csr", (HUGE, 8))).sum().item() == 8 * count
        assert sum(terms[:10]).indices.size == 10


def sums_of_sparse_and_dense_arrays():
    terms = [*both_formats(TALL // 8)] * 100
    terms.insert(50, mx.ones(terms[0].shape))
    with room_for(100):
        assert mx.add_n(*terms)[3, :3].tolist() == [201, 401, 1]


def selections():
    with room_for(100):
        for x in both_formats(HUGE):
            assert x.take(mx.array([HUGE - 1, 0, 3], dtype="int64")).asnumpy()[:, 0].tolist() == [-4, 0, 1]
            assert mx.slice(x, (5, 0), (0, 2), (-2, 1)).tolist() == [[0, 0], [1, 2], [0, 0]]
            assert x.tostype("row_sparse").indices.tolist() == [3, HUGE - 1]


CHECKS = [
    reductions,
    products,
    large_dense_operands,
    sums_of_many_sparse_arrays,
    sums_of_sparse_and_dense_arrays,
    selections,
]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
