"""Products that have a sparse factor give the dense answer, in MXNet's storage type, at the cost of what is stored."""

import itertools

import mxbridge
import numpy as np
import pytest
from ops.cases import assert_same

STYPES = ["default", "csr", "row_sparse"]


def thin(rng, shape, dtype="f4"):
    return (rng.integers(-3, 4, shape) * (rng.random(shape) < 0.4)).astype(dtype)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(STYPES, repeat=2)))
def test_dot_gives_numpys_values_and_mxnets_storage_type(mx, reference, left, right):
    rng = np.random.default_rng(0)
    for flip_a, flip_b, wanted in itertools.product([False, True], [False, True], [None, *STYPES]):
        a, b = thin(rng, (5, 7)), thin(rng, (7, 4))
        factors = [a.T if flip_a else a, b.T if flip_b else b]
        ours, theirs = (
            library.invoke(
                "dot",
                *(library.array(x).tostype(stype) for x, stype in zip(factors, (left, right), strict=True)),
                transpose_a=flip_a,
                transpose_b=flip_b,
                forward_stype=wanted,
            )
            for library in (mx, reference)
        )
        theirs.wait()
        assert ours.storage_type == theirs.storage_type, (flip_a, flip_b, wanted)
        assert_same(ours.tostype("default").numpy(), a @ b)


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "?"])
def test_the_package_multiplies_vectors_and_mixed_dtypes(dtype):
    rng = np.random.default_rng(1)
    a, vector, other = thin(rng, (6, 6), dtype), thin(rng, 6, "i1"), thin(rng, (6, 6), "i1")
    csr = mxbridge.array(a).tostype("csr")
    for factor in (vector, other, other[None]):
        assert_same((csr @ factor).asnumpy(), a @ factor)
        assert_same((factor @ csr).asnumpy(), factor @ a)
    assert (csr @ other[:, :0]).shape == (other[:0] @ csr).shape[::-1] == (6, 0)
    assert (other @ csr).stype == (csr @ other).stype == "default"
    assert_same(mxbridge.dot(csr, vector, transpose_a=True).asnumpy(), a.T @ vector)


def test_the_gradient_of_a_huge_table_costs_only_the_rows_that_a_batch_reaches():
    rows, width = [3, 7, 10**15], 10**15 + 1
    batch = mxbridge.sparse.csr_matrix(([1, 2, 3, 4], np.int64([3, 10**15, 3, 7]), [0, 2, 4]), (2, width))
    gradient = mxbridge.dot(batch, mxbridge.array([[1, 10], [100, 1000]]), transpose_a=True)
    assert (gradient.stype, gradient.shape, gradient.indices.tolist()) == ("row_sparse", (width, 2), rows)
    assert gradient.data.tolist() == [[301, 3010], [400, 4000], [2, 20]]
    assert (batch @ gradient).tolist() == [[305, 3050], [2503, 25030]]


def test_a_product_that_spans_threads_gives_numpys_result():
    rng = np.random.default_rng(2)
    a, b = thin(rng, (900, 900)), thin(rng, (900, 16))
    csr = mxbridge.array(a).tostype("csr")
    assert_same((csr @ b).asnumpy(), a @ b)
    assert_same(mxbridge.dot(csr, b, transpose_a=True).asnumpy(), a.T @ b)


def test_stored_elements_are_counted(mx):
    csr = mx.array(np.float32([[0, 1, 2], [0, 0, 0], [3, 0, 0]])).tostype("csr")
    assert [mx.invoke("_contrib_getnnz", csr, axis=axis).numpy().tolist() for axis in (None, 1)] == [[3], [2, 0, 1]]


@pytest.mark.parametrize(("left", "right"), list(itertools.product(STYPES, repeat=2)))
def test_a_product_is_on_the_context_of_its_factors(left, right):
    a = mxbridge.ones((2, 2), mxbridge.cpu(1))
    for is_transposed in (False, True):
        assert mxbridge.invoke("dot", a.tostype(left), b := a.tostype(right), transpose_a=is_transposed).ctx == b.ctx
