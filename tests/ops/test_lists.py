"""Operators that have several outputs write all of them or none."""

import numpy as np
import pytest
from ops.client import CallFailed

VALUES = np.arange(12, dtype="f4").reshape(2, 6)


@pytest.mark.parametrize(
    ("name", "params", "cuts"),
    [
        ("split", {"num_outputs": 3}, 3),
        ("_split_v2", {"indices": (0, 1, 1, 4)}, [1, 1, 4]),
        ("_split_v2", {"indices": (), "sections": 4}, 4),
        ("_numpy_array_split", {"indices_or_sections": 8, "axis": 1}, 8),
    ],
)
def test_the_parts_of_a_split_are_numpys(mx, name, params, cuts):
    parts = mx.invoke(name, mx.array(VALUES), **params)
    assert [part.numpy().tolist() for part in parts] == [part.tolist() for part in np.array_split(VALUES, cuts, 1)]


def test_parts_may_replace_each_other_in_their_source(mx):
    array = mx.array(VALUES)
    mx.invoke("split", array, num_outputs=2, axis=0, out=[array.rows(1, 2), array.rows(0, 1)])
    assert array.numpy().tolist() == VALUES[::-1].tolist()


def test_an_unequal_split_is_refused(mx):
    with pytest.raises(CallFailed, match="extent 6 has no 4 equal parts"):
        mx.invoke("split", mx.array(VALUES), num_outputs=4)


@pytest.mark.parametrize(("name", "params"), [("split", {"num_outputs": 2}), ("topk", {"k": 3, "ret_typ": "both"})])
def test_a_wrong_last_output_leaves_the_first_as_it_was(mx, name, params):
    first, last = mx.array(np.zeros((2, 3), "f4")), mx.array(np.zeros((2, 4), "f4"))
    with pytest.raises(CallFailed, match="the output has shape"):
        mx.invoke(name, mx.array(VALUES), out=[first, last], **params)
    assert not first.numpy().any()


@pytest.mark.parametrize("k", [1, 5, 400, 5000])
def test_topk_of_a_long_line_gives_values_and_then_indices(mx, k):
    line = np.random.default_rng(k).integers(0, 900, 5000).astype("f4")
    values, indices = mx.invoke("topk", mx.array(line), k=k, ret_typ="both")
    expected = np.argsort(-line, stable=True)[:k]
    assert indices.numpy().tolist() == expected.tolist() and values.numpy().tolist() == line[expected].tolist()


def test_each_of_several_weights_has_its_own_settings(mx):
    arrays = [mx.array(np.float32([value])) for value in (1, 1, 2, 2)]
    settings = [mx.array(np.float32(values)) for values in ([0.5, 0.25], [0, 1])]
    new = mx.invoke("preloaded_multi_sgd_update", *arrays, *settings, num_weights=2)
    assert [weight.numpy().item() for weight in new] == [0.5, 1]


@pytest.mark.parametrize("factor", [0, np.inf, np.nan])
def test_adamw_changes_nothing_for_a_factor_that_marks_an_overflow(mx, factor):
    arrays = [mx.array(np.float32([value])) for value in (1, 2, 3, 4, factor)]
    assert mx.invoke("_adamw_update", *arrays, lr=1, eta=1).numpy() == 1
    assert [array.numpy().item() for array in arrays[:4]] == [1, 2, 3, 4]
