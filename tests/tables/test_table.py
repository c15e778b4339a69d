"""`mxbridge.Table` in one process."""

import hashlib
import os
import sys
import threading

import mxbridge as mx
import numpy as np
import pytest
import scipy.stats
from programs import run
from tables.model import IDS, OPTIMIZERS, check_against_the_model, contents, new_table, train


@pytest.mark.parametrize("dim", [1, 11, 72])
@pytest.mark.parametrize(("optimizer", "settings"), OPTIMIZERS)
def test_training_matches_the_model(dim, optimizer, settings):
    check_against_the_model(dim, optimizer, settings)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rowwise_adagrad"])
def test_a_large_batch_on_several_threads_gives_what_its_parts_give_alone(optimizer):
    random = np.random.default_rng(0)
    whole = mx.Table(40, optimizer=optimizer)
    ids, gradient = random.integers(30_000, size=60_000), random.normal(size=(60_000, 40))
    whole.set_rows(ids[:9000], whole.lookup(ids[:9000]))
    whole.update(whole.forward(ids)[1], gradient)
    for part in (ids % 300 == remainder for remainder in (0, 7, 299)):
        parts = mx.Table(40, optimizer=optimizer)
        parts.update(parts.forward(ids[part])[1], gradient[part])
        assert np.array_equal(parts.lookup(ids[part]), whole.lookup(ids[part]))
    assert whole.num_rows == len(set(ids))


def test_a_first_value_depends_on_the_seed_and_the_id_alone_and_never_changes():
    rows = mx.Table(40, seed=5).lookup(IDS).asnumpy()
    assert np.array_equal(mx.Table(40, seed=5, optimizer="adam").lookup(IDS[::-1]).asnumpy()[::-1], rows)
    assert not (mx.Table(40, seed=6).lookup(IDS).asnumpy() == rows).any()
    # Checkpoints leave out the rows that were never changed.
    assert hashlib.sha256(rows).hexdigest()[:16] == "d8ad6fb1d34e44cf"


def test_first_values_are_independent_and_normal():
    rows = mx.Table(32, init_std=0.5).lookup(np.arange(20_000)).asnumpy()
    assert scipy.stats.kstest(rows.ravel(), "norm", (0, 0.5)).pvalue > 0.01
    neighbours = np.hstack([rows[:-1], rows[1:], mx.Table(32, seed=1).lookup(np.arange(19_999))])
    for columns in neighbours, neighbours**2:
        assert np.abs(np.corrcoef(columns.T) - np.eye(96)).max() < 5 / np.sqrt(len(columns))
    assert mx.Table(9, init_std=0).lookup([1, 2]).asnumpy().tobytes() == bytes(72)


def test_only_updates_and_set_rows_add_rows():
    table = mx.Table(2, padding_id=0)
    before, lookup = table.forward([0, 5, 5, 2**64 - 1])
    assert table.num_rows == 0 and before[0].tolist() == [0, 0]
    table.update(lookup, np.ones((4, 2)))
    assert table.state_dict()["ids"].tolist() == [-1, 5]
    table.set_rows([[9, 0, 9]], [[[1, 2], [3, 4], [5, 6]]])
    assert table.lookup([0, 9]).tolist() == [[3, 4], [5, 6]] and table.num_rows == 4
    assert table.lookup([[0, 9, 0]], pooling="mean").tolist() == [[5, 6]]


def test_a_look_up_may_be_applied_after_other_changes():
    table = mx.Table(1, init_std=0, learning_rate=1)
    (_, first), (_, second), empty = table.forward([1, 2]), table.forward([3, 2]), table.state_dict()
    table.update(second, [[10], [20]])
    table.update(first, [[1], [2]])
    assert table.lookup([1, 2, 3]).tolist() == [[-1], [-22], [-10]]
    _, third = table.forward([1, 3])
    table.load_state_dict(empty)
    table.set_rows([7, 8, 9], np.zeros((3, 1)))
    table.update(third, [[1], [2]])
    assert table.lookup([1, 3, 7, 8, 9]).tolist() == [[-1], [-2], [0], [0], [0]]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint32", "uint64"])
@pytest.mark.parametrize("floats", ["float16", "float32", "float64"])
def test_arrays_have_any_dtype_and_layout(dtype, floats):
    table, twin, ids = mx.Table(3), mx.Table(3), np.arange(12).reshape(3, 4).T
    out, gradient = np.zeros((3, 4), floats).T, np.arange(12, dtype=floats).reshape(3, 4).T
    _, lookup = table.forward(ids.astype(dtype), pooling="sum", weights=gradient, out=out)
    expected, other = twin.forward(ids.tolist(), pooling="sum", weights=gradient.tolist())
    assert np.array_equal(out, expected.asnumpy().astype(floats))
    table.update(lookup, gradient)
    twin.update(other, gradient.tolist())
    assert contents(table) == contents(twin)


def test_unaligned_arrays_and_any_rank_of_ids():
    table, unaligned = mx.Table(2), np.frombuffer(bytearray(17), "float32", offset=1).reshape(2, 2)
    _, lookup = table.forward([4, 5], out=unaligned)
    assert np.array_equal(unaligned[1], table.lookup(5))
    table.update(lookup, unaligned)
    np.testing.assert_allclose(table.lookup([4, 5]), 0.9 * unaligned, rtol=1e-6)
    assert table.lookup(np.zeros((2, 0, 3), int)).shape == (2, 0, 3, 2) and table.lookup([]).shape == (0, 2)
    assert table.lookup(np.zeros((2, 0), int), pooling="mean").tolist() == [[0, 0], [0, 0]]


def test_settings_stay_unless_named_and_another_kind_of_state_starts_afresh():
    table = new_table(4, "adagrad", {"learning_rate": 0.5, "wd": 0.25})
    train(table, range(3))
    state = table.state_dict()["state"]
    table.set_optimizer("adagrad", learning_rate=0.125)
    assert (table.settings["learning_rate"], table.settings["wd"]) == (0.125, 0.25)
    assert state.any() and np.array_equal(table.state_dict()["state"], state)
    table.set_optimizer("adam")
    fresh = new_table(4, "adam", {})
    fresh.set_rows(*(table.state_dict()[name] for name in ("ids", "weight")))
    train(table, [3]), train(fresh, [3])
    assert np.array_equal(table.lookup(IDS), fresh.lookup(IDS)) and table.steps == 4


def test_bad_input_is_named_and_changes_nothing():
    table = mx.Table(2, num_ids=10, optimizer="adam")
    (_, good), (_, foreign), ones = table.forward([1, 2]), mx.Table(2).forward([1, 2]), np.ones((2, 2))
    table.update(good, ones)
    before, look = contents(table), table.lookup
    for kind, words, call in [
        (IndexError, "id 10 is out of range", lambda: look([1, 10])),
        (IndexError, "id -1 is out of range", lambda: table.set_rows([3, -1], ones)),
        (TypeError, "ids has dtype float64", lambda: look(np.ones(2))),
        (TypeError, "ids has dtype bool", lambda: look(np.ones(2, bool))),
        (TypeError, "must hold integers", lambda: look([1.5])),
        (TypeError, "equal length", lambda: look([[1], [2, 3]])),
        (ValueError, "64 bits", lambda: look([2**64])),
        (ValueError, "pooling is 'max'", lambda: look([[1]], pooling="max")),
        (ValueError, "offsets need pooling", lambda: look([1], [0])),
        (ValueError, "give offsets", lambda: look([1], pooling="sum")),
        (ValueError, "must have one axis", lambda: look([[1]], [0], pooling="sum")),
        (ValueError, "must start with 0", lambda: look([1, 2], [1], pooling="sum")),
        (ValueError, "must start with 0", lambda: look([1, 2], [], pooling="sum")),
        (ValueError, "item 1 is 2 and the next is 1", lambda: look([1, 2], [0, 2, 1], pooling="sum")),
        (ValueError, "last offset is 3", lambda: look([1, 2], [0, 3], pooling="sum")),
        (ValueError, "weights need pooling by sum", lambda: look([[1]], pooling="mean", weights=[[1]])),
        (ValueError, r"weights has shape \(2,\)", lambda: look([[1, 2]], pooling="sum", weights=[1, 2])),
        (ValueError, r"out has shape \(2, 2\)", lambda: look([1], out=ones)),
        (BufferError, "read-only", lambda: look([1, 2], out=np.frombuffer(bytes(32)).reshape(2, 2))),
        (ValueError, r"gradient 1 has shape \(1, 2\)", lambda: table.update([good, good], [ones, ones[:1]])),
        (TypeError, "must hold floats", lambda: table.update(good, ones.astype(int))),
        (ValueError, "look-up 1 is from another table", lambda: table.update([good, foreign], [ones, ones])),
        (ValueError, "as many gradients", lambda: table.update([good], [])),
        (TypeError, "second result", lambda: table.update([1, 2], ones)),
        (ValueError, r"rows has shape \(2, 2\)", lambda: table.set_rows([3], ones)),
        (KeyError, 'no optimizer "lion"', lambda: table.set_optimizer("lion")),
        (ValueError, 'no setting "lr"', lambda: table.set_optimizer("sgd", lr=1)),
        (ValueError, "lazy_update", lambda: table.set_optimizer("sgd", lazy_update=False)),
        (IndexError, "padding_id: id 3", lambda: mx.Table(2, num_ids=3, padding_id=3)),
        (ValueError, "seed is", lambda: mx.Table(2, seed=-1)),
        (ValueError, "init_std is -1", lambda: mx.Table(2, init_std=-1)),
    ]:
        with pytest.raises(kind, match=words):
            call()
        assert contents(table) == before


def test_a_row_has_at_most_2_to_the_20_elements_and_a_call_2_to_the_31_ids():
    assert mx.Table(1 << 20).lookup(1).shape == (1 << 20,)
    for dim in 0, (1 << 20) + 1:
        with pytest.raises(ValueError, match=f"dim is {dim}"):
            mx.Table(dim)
    for shape in (1, 2**31 + 1), (2**31 + 1, 0):
        with pytest.raises(ValueError, match=r"at most 2\^31"):
            mx.Table(1).lookup(np.broadcast_to(1, shape), pooling="sum", out=np.ones((1, 1)))


def test_threads_lose_no_update_and_a_forked_child_has_its_own_copy():
    table = mx.Table(3, init_std=0, learning_rate=-1)

    def count(own):
        for step in range(300):
            table.update(table.forward([0, own + step])[1], np.ones((2, 3)))

    threads = [threading.Thread(target=count, args=[1000 * (1 + number)]) for number in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    if (child := os.fork()) == 0:
        count(1)
        os._exit(table.lookup(0)[0].item() != 1200)
    assert os.waitpid(child, 0)[1] == 0
    assert table.lookup(0).tolist() == [900] * 3 and table.num_rows == 901


def test_memory_follows_the_rows_and_running_out_changes_nothing():
    program = """
import re, resource, numpy as np, mxbridge as mx
kib = lambda name: int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
table, before, gradient = mx.Table(64, optimizer="adagrad"), kib("VmHWM"), np.ones((5000, 64), "float32")
step = lambda number: table.update(table.forward((np.arange(5000) + 5000 * number) << 30)[1], gradient)
for number in range(40):
    step(number)
    assert number < 12 or (kib("VmHWM") - before) * 1024 < 1.5 * table.num_rows * 512, number
peak = kib("VmHWM")
table.save_checkpoint("/dev/null")
assert kib("VmHWM") - peak < 10 << 10
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, ((kib("VmSize") << 10) + (20 << 20), limits[1]))
try:
    while True:
        step(table.steps)
except MemoryError:
    resource.setrlimit(resource.RLIMIT_AS, limits)
assert table.num_rows == 5000 * table.steps
step(table.steps)
assert table.num_rows == 5000 * table.steps
"""
    run(sys.executable, "-c", program)


def test_importing_the_package_does_not_import_pytorch():
    run(
        sys.executable,
        "-c",
        "import sys, inspect, mxbridge; inspect.getmembers(mxbridge); sys.exit('torch' in sys.modules)",
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rowwise_adagrad"])
def test_a_row_whose_gradient_is_not_finite_is_skipped(optimizer):
    table, twin = (mx.Table(9, optimizer=optimizer, clip_gradient=5) for _ in range(2))
    gradient = np.ones((3, 9))
    gradient[0, 8], gradient[2, 0] = np.nan, -np.inf
    table.update(table.forward([1, 2, 3])[1], gradient)
    twin.update(twin.forward([2])[1], gradient[1:2])
    assert (
        np.array_equal(table.lookup([1, 2, 3]), twin.lookup([1, 2, 3])) and not table.state_dict()["state"][::2].any()
    )
