from ctypes import byref, c_int64

import numpy as np
import pytest
from kvstore.client import densified, new_array, row_sparse, stored_rows
from ops.cases import assert_same, scrambled
from ops.client import CallFailed, c_array
from ops.sparse_cases import MXNET1_UPDATES, UPDATES, check_csr_slices, check_update


@pytest.mark.parametrize("library", ["mx", "reference"])
@pytest.mark.parametrize("case", UPDATES, ids=lambda case: "-".join(map(str, [case[0][0], *case[1:]])))
def test_a_row_sparse_gradient_updates_the_rows_that_mxnet_updates(request, library, case):
    if (case[0][0], *case[2:]) == ("adam_update", "row_sparse", False):
        # MXNet fails on this one, so only the formula vouches for it.
        library = "mx"
    check_update(request.getfixturevalue(library), *case)


@pytest.mark.parametrize("case", MXNET1_UPDATES, ids=lambda case: case[0][0])
def test_the_rules_of_mxnet_1_follow_their_formulas(mx, case):
    check_update(mx, *case)


@pytest.mark.parametrize("library", ["mx", "reference"])
def test_a_block_of_a_csr_array_is_csr(request, library):
    check_csr_slices(request.getfixturevalue(library))


def test_an_empty_slice_of_a_csr_array_is_valid(mx):
    matrix = mx.array(np.eye(3)).tostype("csr")
    assert mx.invoke("slice", matrix, begin=(2, 0), end=(1, 3)).shape == (0, 3)
    assert mx.invoke("slice", matrix, begin=(0, 2), end=(3, 2)).shape == (3, 0)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("layout", [np.copy, scrambled])
@pytest.mark.parametrize("rows", [np.s_[:0], np.s_[:5], np.s_[1::2]], ids=["none", "first", "half"])
def test_a_lazy_update_takes_any_layout_and_number_of_rows(mx, dtype, layout, rows):
    weight, grad = layout(np.full((8000, 4, 9), 8, dtype)), np.zeros((8000, 4, 9), dtype)
    grad[rows] = 1 + np.arange(grad[rows].size).reshape(-1, 4, 9) % 7
    expected, array = np.where(grad == 0, weight, 4 - grad), mx.borrow(weight)
    mx.invoke("sgd_update", array, mx.array(grad).tostype("row_sparse"), out=array, lr=1, wd=0.5).wait()
    assert_same(weight, expected)


def test_a_row_sparse_weight_gains_the_rows_that_it_lacks(mx):
    weight, grad = (mx.array(x).tostype("row_sparse") for x in ([[1.0], [0], [0]], [[0], [2.0], [0]]))
    assert mx.invoke("sgd_update", weight, grad, lr=1).numpy().tolist() == [[1], [-2], [0]]
    mx.invoke("sgd_update", weight, grad, out=weight, lr=1)
    assert weight.tostype("default").numpy().tolist() == [[1], [-2], [0]]


def test_a_csr_state_is_refused(mx):
    dense = mx.array(np.eye(2))
    with pytest.raises(CallFailed, match="mom: it is csr"):
        mx.invoke("sgd_mom_update", dense, dense, dense.tostype("csr"), lr=1)


def test_a_lazy_update_takes_rows_of_no_elements(mx):
    weight, grad = mx.array(np.zeros((5, 0))), row_sparse(mx, (5, 0), "f8", [1, 3], np.zeros((2, 0)))
    assert mx.invoke("sgd_update", weight, grad, out=weight, lr=1).numpy().shape == (5, 0)


def test_a_refused_update_gives_a_row_sparse_weight_no_rows(mx):
    weight, good, unsorted = (row_sparse(mx, (4, 1), "f8", rows, [[1.0], [2]]) for rows in ([0, 1], [1, 2], [2, 1]))
    with pytest.raises(CallFailed, match="must ascend"):
        mx.invoke("sgd_update", weight, unsorted, out=weight, lr=1)
    with pytest.raises(CallFailed, match="mom has shape"):
        mx.invoke("sgd_mom_update", weight, good, mx.array([0.0]), out=weight, lr=1)
    assert stored_rows(weight) == [0, 1]


def test_a_row_sparse_weight_leaves_shared_values_that_cannot_be_written(mx):
    values, rows = mx.borrow(np.broadcast_to(5.0, (2, 1))), mx.array([0, 1])
    parts = (values.handle, 1, byref(rows.handle))
    weight = new_array(mx, "MXNDArrayCreateSparseFromParts", 1, c_array(c_int64, [2, 1]), 2, *parts)
    mx.invoke("sgd_update", weight, mx.array([[1.0], [2]]), out=weight, lr=1)
    assert densified(weight).tolist() == [[4], [3]]
    assert values.numpy().tolist() == [[5], [5]]


@pytest.mark.parametrize(
    ("dtype", "name", "scalar"),
    [
        ("u1", "_equal_scalar", 256),
        ("u1", "_lesser_scalar", -1),
        ("i1", "_greater_scalar", 200),
        ("i4", "_equal_scalar", 0.5),
        ("f2", "_equal_scalar", 1e-10),
        ("f4", "_greater_equal_scalar", 1e-60),
    ],
)
def test_a_comparison_with_a_number_that_the_dtype_changes_gives_the_dense_result(mx, dtype, name, scalar):
    dense = mx.array(np.array([[0], [1]], dtype))
    found = densified(mx.invoke(name, dense.tostype("csr"), scalar=scalar))
    assert_same(found, mx.invoke(name, dense, scalar=scalar).numpy())
