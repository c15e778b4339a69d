import numpy as np
import pytest
from ops.cases import assert_same, scrambled
from ops.client import CallFailed
from ops.sparse_cases import UPDATES, check_csr_slices, check_update


@pytest.mark.parametrize("library", ["mx", "reference"])
@pytest.mark.parametrize("case", UPDATES, ids=lambda case: "-".join(map(str, [case[0][0], *case[1:]])))
def test_a_row_sparse_gradient_updates_the_rows_that_mxnet_updates(request, library, case):
    if (case[0][0], *case[2:]) == ("adam_update", "row_sparse", False):
        # MXNet fails on this one, so only the formula vouches for it.
        library = "mx"
    check_update(request.getfixturevalue(library), *case)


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
