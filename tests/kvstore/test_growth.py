"""A row-sparse key and its state hold only the rows that were touched."""

import threading

import mxbridge as mx
import numpy as np
import pytest
from kvstore.growing import OPTIMIZERS, check_against_a_whole_key

HUGE = (10**10, 64)


def ones_in(rows, shape=HUGE, dtype="float32"):
    return mx.sparse.row_sparse_array((np.ones((len(rows), shape[1])), rows), shape, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("seed", range(12))
def test_a_key_that_lacks_rows_trains_as_one_that_has_all(seed, dtype, tmp_path):
    check_against_a_whole_key(seed, dtype, [mx.cpu()], tmp_path / "saved")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_a_huge_key_costs_what_its_rows_cost(name, settings, dtype, tmp_path):
    store, out = mx.kv.create(), ones_in([], dtype=dtype)
    store.init(["table", "scalar"], [ones_in([77], dtype=dtype), np.ones((), "float32")])
    store.set_optimizer(name, **settings)
    for rows in [10**10 - 1], [5, 10**10 - 1], []:
        store.push(["table", "scalar"], [ones_in(rows, dtype=dtype), np.ones((), "float32")])
    store.pull("table", out)
    assert out.indices.tolist() == [5, 77, 10**10 - 1]
    store.save_optimizer_states(tmp_path / "states"), store.save_checkpoint(tmp_path / "all")
    store.load_optimizer_states(tmp_path / "states")
    assert all(path.stat().st_size < 10_000 for path in tmp_path.iterdir())


def test_a_state_file_with_all_rows_adds_only_those_that_have_state(tmp_path):
    store, history, out = mx.kv.create(), np.zeros((1000, 1), "float32"), ones_in([], (1000, 1))
    history[[3, 9]] = 3
    mx.save(tmp_path / "states", {"0:history": history, "0:steps": np.array([1])})
    store.init(0, out)
    store.set_optimizer("adagrad", learning_rate=1, epsilon=0)
    store.load_optimizer_states(tmp_path / "states")
    store.pushpull(0, ones_in([3, 4], (1000, 1)), out)
    assert (out.indices.tolist(), out.data.tolist()) == ([3, 4, 9], [[-0.5], [-1], [0]])


def test_a_pull_sees_all_of_a_step_or_none_while_rows_are_added():
    store, shape, steps = mx.kv.create(), (10**9, 1), 1500
    store.init(0, ones_in([], shape))
    store.set_optimizer("sgd", learning_rate=-1)
    pusher = threading.Thread(target=lambda: [store.push(0, ones_in([0, 1 + step], shape)) for step in range(steps)])
    pusher.start()
    out, ids = ones_in([], shape), mx.arange(100_000, dtype="int64")
    while pusher.is_alive():
        store.row_sparse_pull(0, out, row_ids=ids)
        counts = out.data.asnumpy()
        assert counts[:1].sum() == counts[1:].sum()
