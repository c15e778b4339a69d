"""Operators on sparse arrays give the dense array's answer, in MXNet's storage types."""

import itertools
from functools import partial

import mxbridge
import numpy as np
import pytest
import scipy.sparse
from kvstore.client import densified
from ops.cases import assert_same
from ops.client import CallFailed
from ops.sparse_properties import CHECKS, SPARSE, STYPES, from_parts
from python.stand_ins import Pending

MATRIX = np.array([[0, 1, 0], [0, 0, 0], [-2, 0, 3]], "f4")
INFINITE = np.full((3, 3), np.inf, "f4")


@pytest.mark.parametrize("check", CHECKS)
def test_random_calls_give_numpys_result(mx, check):
    check(mx)


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "argmin"])
def test_reductions_that_span_blocks_and_threads_give_numpys_result(stype, name):
    rng = np.random.default_rng(0)
    values = rng.integers(-3, 900, (1500, 600)).astype("f8") * (-1 if "max" in name else 1)
    values[rng.random(1500) < 0.3] = 0
    array = mxbridge.array(values).tostype(stype)
    for axis in (None, 0, 1):
        expected = np.atleast_1d(getattr(values, name)(axis))
        assert_same(getattr(array, name)(axis).asnumpy(), expected, roundings=1)


def test_an_empty_axis_of_a_sparse_array_has_no_element_to_choose():
    with pytest.raises(ValueError, match=r"axis 1 of shape \(5, 0\) is empty"):
        mxbridge.sparse.zeros("csr", (5, 0)).max(axis=1)


@pytest.mark.parametrize("name", ["elemwise_mul", "broadcast_mul", "elemwise_add", "broadcast_sub", "elemwise_div"])
def test_infinity_meets_an_unstored_zero_as_in_mxnet(mx, reference, name):
    for stype, order in itertools.product(SPARSE, (1, -1)):
        results = []
        for library in (mx, reference):
            result = library.invoke(name, *[library.array(MATRIX).tostype(stype), library.array(INFINITE)][::order])
            results.append((result.storage_type, str(densified(result))))
        assert results[0] == results[1], (stype, order)


def test_infinity_meets_an_unstored_zero_as_in_scipy():
    peer = scipy.sparse.csr_array(MATRIX)
    matrix, infinite = mxbridge.sparse.array(peer), mxbridge.array(INFINITE)
    for result in (matrix * infinite, infinite * matrix, matrix * infinite[0], matrix / mxbridge.zeros((3, 1))):
        assert_same(result.asnumpy(), (peer * INFINITE).toarray())


@pytest.mark.parametrize("stype", SPARSE)
def test_python_keeps_a_result_sparse_where_unstored_zeros_stay_zeros(stype):
    a, factors = mxbridge.array(MATRIX).tostype(stype), np.array([1, 2, 4], "f4")
    d, row = mxbridge.array(factors), mxbridge.array(factors[None]).tostype("csr")
    products = [a * d, d * a, a * factors, factors * a, a * row, mxbridge.multiply(d, a)]
    kept = [(product, MATRIX * factors) for product in products]
    kept += [(a / d, MATRIX / factors), (mxbridge.divide(a, d), MATRIX / factors), (mxbridge.add(a, a), 2 * MATRIX)]
    kept += [
        (a**2, MATRIX**2),
        (sum([a, a, a]), 3 * MATRIX),
        (abs(a).astype("i4") ** 0.5, abs(MATRIX.astype("f8")) ** 0.5),
    ]
    cube = np.ones((2, 1, 1), "f4")
    with np.errstate(divide="ignore"):
        dense = [(d / a, factors / MATRIX), (a + d, MATRIX + factors), (d - a, factors - MATRIX), (a**0, MATRIX**0)]
    dense += [(a + row, MATRIX + factors), (a * cube, MATRIX * cube), (2**a, 2**MATRIX)]
    for results, expected_stype in [(kept, stype), (dense, "default")]:
        for number, (result, expected) in enumerate(results):
            assert result.stype == expected_stype, number
            assert_same(result.asnumpy(), expected, roundings=1, about=str(number))
    assert (a + a.tostype("csr")).stype == (a.tostype("csr") * a).stype == "csr"


@pytest.mark.parametrize("stype", SPARSE)
def test_a_refused_operation_leaves_a_sparse_array_as_it_was(stype):
    a = mxbridge.array(MATRIX).tostype(stype)
    flags = a.astype("bool")
    for call, error, words in [
        (lambda: a.__imul__(mxbridge.ones(4)), ValueError, "cannot be broadcast"),
        (lambda: a * mxbridge.ones(4), ValueError, "cannot be broadcast"),
        (lambda: a.__imul__(mxbridge.ones((2, 3, 3))), ValueError, r"the output has shape \(3, 3\)"),
        (lambda: flags.__itruediv__(mxbridge.ones(3)), TypeError, "output has dtype bool"),
        (lambda: mxbridge.invoke("elemwise_mul", a, mxbridge.ones(3), out=a), ValueError, "they must be equal"),
        (lambda: mxbridge.add_n(a, a, a[:1] if stype == "csr" else a.sum(), out=a), ValueError, "input 2 has shape"),
        (lambda: mxbridge.add_n(flags, flags), TypeError, "bool, which has no arithmetic"),
        (lambda: flags - flags.tostype("default"), TypeError, "bool has no sign"),
        (lambda: a.sum(axis=2), IndexError, "has no axis 2"),
        (lambda: a.sum(axis=0, out=a), ValueError, r"the result has \(3,\)"),
        (lambda: a.take(mxbridge.array([0, 3, 1]), mode="raise", out=a), IndexError, "index 3 is out of bounds"),
    ]:
        with pytest.raises(error, match=words):
            call()
        assert_same(a.asnumpy(), MATRIX)


@pytest.mark.parametrize("stypes", [*([stype] * 4 for stype in STYPES), ["row_sparse", "default"] * 2])
@pytest.mark.parametrize(("dtype", "large"), [("float16", 2048), ("bfloat16", 256)])
def test_add_n_rounds_half_precision_once_as_the_store_does(stypes, dtype, large):
    dense = [mxbridge.full((1, 1), value, dtype=dtype) for value in (large, 1, 0, 1)]
    store, pulled = mxbridge.kv.create("local"), mxbridge.zeros((1, 1), dtype=dtype)
    store.init(0, dense[0])
    store.push(0, dense)
    store.pull(0, pulled)
    assert mxbridge.add_n(*map(mxbridge.NDArray.tostype, dense, stypes)).item() == pulled.item() == large + 2


def test_unsorted_columns_reach_scipy_and_files_sorted_and_summed(tmp_path):
    peer = scipy.sparse.csr_matrix(([1.0, 2, 4, 8], [0, 1, 2, 1], [0, 3, 4]), shape=(2, 3))
    matrix = mxbridge.sparse.asarray(peer)
    peer.indices[:3] = 2, 0, 2
    expected = peer.toarray()
    assert matrix.asscipy().has_canonical_format and np.array_equal(matrix.asscipy().toarray(), expected)
    for name in ("matrix.params", "matrix.npz"):
        mxbridge.save(tmp_path / name, {"matrix": matrix})
        assert_same(mxbridge.load(tmp_path / name)["matrix"].asnumpy(), expected)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 0, 2, 1], [1, 2, 4, 8])


def test_unsorted_rows_are_an_error_and_never_a_wrong_value(mx):
    table = from_parts(mx, "row_sparse", (3, 1), np.ones((2, 1), "f4"), [[2, 0]])
    with pytest.raises(CallFailed, match="row index 0 follows 2"):
        mx.invoke("sum", table)


def failing(shape):
    """An array whose producer is queued and will fail, and a function that lets it."""
    array = mxbridge.empty(shape)
    return array, partial(Pending(array).fail, "out of ink")


def assert_keeps_failing(array):
    for _ in range(3):
        with pytest.raises(mxbridge.MXNetError, match="out of ink"):
            array.asnumpy()


@pytest.mark.parametrize("stype", SPARSE)
def test_a_result_of_a_failed_dense_operand_keeps_failing_until_it_is_overwritten(stype):
    a, (dense, fail) = mxbridge.array(MATRIX).tostype(stype), failing((3, 3))
    results = [mxbridge.invoke("elemwise_mul", a, dense), a + dense, mxbridge.add_n(a, mxbridge.ones((3, 3)), dense, a)]
    old_values = results[0].data
    fail()
    for result in results:
        assert_keeps_failing(result)
        mxbridge.add(a, mxbridge.ones(3), out=result)
        assert_same(result.asnumpy(), MATRIX + 1)
    assert_keeps_failing(old_values)
    with pytest.raises(mxbridge.MXNetError, match="out of ink"):
        a *= dense
    assert_same(a.asnumpy(), MATRIX)
