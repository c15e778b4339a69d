"""Saving and loading a table in one process."""

import copy
import json
import pickle
import signal
import subprocess
import sys

import mxbridge as mx
import numpy as np
import pytest
import safetensors.numpy
from tables.model import IDS, OPTIMIZERS, PADDING, contents, new_table, train
from version_1.samples import DATA


def through_a_file(table, path):
    table.save_checkpoint(path)
    other = mx.Table(table.dim, padding_id=PADDING, seed=99, init_std=7, optimizer="adam")
    train(other, [50])
    other.load_checkpoint(path)
    return other


@pytest.mark.parametrize(("optimizer", "settings"), OPTIMIZERS)
@pytest.mark.parametrize("steps", [0, 4])
def test_a_resumed_run_has_the_bits_of_an_uninterrupted_one(optimizer, settings, steps, tmp_path):
    table = new_table(5, optimizer, settings)
    train(table, range(steps))
    copies = [through_a_file(table, tmp_path / "saved"), copy.deepcopy(table), pickle.loads(pickle.dumps(table))]
    for each in [table, *copies]:
        train(each, range(steps, 8))
    for each in copies:
        assert contents(each) == contents(table) and np.array_equal(each.lookup(IDS), table.lookup(IDS))


def test_a_table_of_many_pieces_is_a_plain_safetensors_file(tmp_path):
    table, ids = new_table(100, "adam", {}), np.arange(5000) * -(10**12)
    rows, lookup = table.forward(ids)
    table.update(lookup, rows)
    assert contents(through_a_file(table, tmp_path / "saved")) == contents(table)
    arrays = safetensors.numpy.load_file(tmp_path / "saved")
    assert np.array_equal(arrays["ids"], ids) and np.array_equal(arrays["weight"], table.lookup(ids))
    np.testing.assert_allclose(arrays["state"], np.hstack([0.1 * rows, 0.001 * rows**2]), rtol=1e-5)


def test_version_1_loads():
    table = mx.Table(2, padding_id=PADDING)
    table.load_checkpoint(DATA / "table.safetensors")
    twin = new_table(2, "adam", {"learning_rate": 0.5})
    twin.update(twin.forward([-5, 1 << 62])[1], [[1, 2], [3, 4]])
    assert contents(table) == contents(twin) and np.array_equal(table.lookup(IDS), twin.lookup(IDS))


def test_a_file_that_does_not_fit_is_named_and_changes_nothing(tmp_path):
    saved, path, table = mx.Table(2, optimizer="adagrad"), tmp_path / "saved", mx.Table(2, num_ids=100)
    saved.set_rows([1, 2], np.ones((2, 2)))
    table.set_rows([5], [[6, 7]])
    before, arrays = contents(table), saved.state_dict()
    description = json.loads(arrays.pop("description").tobytes())

    def refused(kind, words):
        with pytest.raises(kind, match=words):
            table.load_checkpoint(path)
        assert contents(table) == before

    refused(FileNotFoundError, "saved")
    for words, changed_arrays, changed_fields in [
        ("listed twice", {"ids": np.array([1, 1])}, {}),
        ("id 100 is out of range", {"ids": np.array([1, 100])}, {}),
        ('"ids" is an array of dtype int32', {"ids": np.array([1, 2], "int32")}, {}),
        (r'"state" is .* shape \(2, 1\)', {"state": np.zeros((2, 1), "float32")}, {}),
        ('no array "weight"', {"weight": None}, {}),
        ("rows have 3 elements", {}, {"dim": 3}),
        ("padding id is 4", {}, {"options": {"padding_id": "4"}}),
        ("version 2", {}, {"version": 2}),
        ("of a store, not of a table", {}, {"kind": "store"}),
        ("description is corrupt", {}, {"steps": -1}),
        ('no optimizer "lion"', {}, {"optimizer": {"name": "lion", "settings": {}}}),
    ]:
        kept = {name: array for name, array in (arrays | changed_arrays).items() if array is not None}
        safetensors.numpy.save_file(kept, path, {"mxbridge": json.dumps(description | changed_fields)})
        refused(mx.MXNetError, f"saved: .*{words}")
    safetensors.numpy.save_file(arrays, path)
    refused(ValueError, "no checkpoint of a table")
    saved.save_checkpoint(path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        refused(ValueError, "saved")
    path.write_bytes(whole)
    table.load_checkpoint(path)
    assert table.state_dict()["ids"].tolist() == [1, 2]
    with pytest.raises(IndexError):
        table.lookup([100])


@pytest.mark.parametrize("kind", ["table", "store"])
@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "disk_full"])
def test_a_save_that_ends_early_leaves_the_last_checkpoint_whole(kind, is_killed, tmp_path):
    # A write beyond the limit ends the process there and then, unless its signal is ignored.
    program = f"""
import resource, signal, numpy as np, mxbridge as mx
table, store, rows = mx.Table(64), mx.kv.create(), np.ones((20_000, 64), "float32")
{kind}.save_checkpoint("saved")
print(open("saved", "rb").read().hex(), flush=True)
table.set_rows(np.arange(len(rows)), rows), store.init(0, rows)
resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20)), resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if is_killed else "SIG_IGN"})
{kind}.save_checkpoint("saved")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == -signal.SIGXFSZ if is_killed else "cannot write: File too large" in done.stderr
    assert [path.read_bytes().hex() for path in tmp_path.iterdir()] == [done.stdout.strip()]
