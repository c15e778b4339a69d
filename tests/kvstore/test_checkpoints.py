"""A store's checkpoints and its plain all-reduce, in one process."""

import json
import sys

import mxbridge as mx
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from programs import run
from version_1.samples import DATA

DENSE = np.array([[0, 1.5], [0, 0], [-2, 3], [0, 0]], "float32")
TRAINED = {
    "dense": mx.array(DENSE),
    "a:value": mx.array(DENSE).astype("bfloat16"),
    "scalar": mx.array(np.array(2.0), dtype="float64"),
    "rows é": mx.array(DENSE).tostype("row_sparse"),
    "all rows": mx.array(DENSE + 9).tostype("row_sparse").astype("float16"),
}
KEPT = {"csr": mx.array(DENSE).tostype("csr"), "count": mx.array([7], dtype="int8"), "empty": mx.zeros((0, 2))}


def new_store():
    store = mx.kv.create()
    store.init([*TRAINED, *KEPT], [*TRAINED.values(), *KEPT.values()])
    store.set_optimizer("adam", learning_rate=0.25, wd=0.5)
    return store


def train(store, rows):
    for row in rows:
        one_row = mx.sparse.row_sparse_array(([[1, -2]], [row]), DENSE.shape)
        store.push(list(TRAINED), [one_row.astype(it.dtype) if it.shape else it for it in TRAINED.values()])


def values(store):
    outputs = [value.copy() for value in (TRAINED | KEPT).values()]
    store.pull([*TRAINED, *KEPT], outputs)
    return [output.astype("float64").asnumpy().tolist() for output in outputs]


@pytest.mark.parametrize("rows", [[], [3, 2]])
@pytest.mark.parametrize("make", [mx.kv.create, new_store], ids=["empty", "initialized"])
def test_one_call_resumes_a_run_with_the_same_bits(rows, make, tmp_path):
    store, resumed = new_store(), make()
    train(store, rows)
    store.save_checkpoint(tmp_path / "saved")
    resumed.load_checkpoint(tmp_path / "saved")
    assert values(resumed) == values(store)
    train(store, [1, 3]), train(resumed, [1, 3])
    assert values(resumed) == values(store)


def test_version_1_loads():
    store, twin = mx.kv.create(), new_store()
    store.load_checkpoint(DATA / "store.safetensors")
    train(twin, [3, 2, 1]), train(store, [1])
    assert values(store) == values(twin)


def test_a_store_keeps_its_updater_if_the_saved_one_had_no_optimizer(tmp_path):
    store, resumed, out = mx.kv.create(), mx.kv.create(), mx.zeros(1)
    store.init(-3, mx.ones(1))
    store.save_checkpoint(tmp_path / "saved")
    resumed.set_updater(lambda key, pushed, stored: stored.__iadd__(key * pushed))
    resumed.load_checkpoint(tmp_path / "saved")
    resumed.pushpull(-3, mx.ones(1), out)
    assert out.item() == -2


def test_a_checkpoint_that_does_not_fit_is_named_and_changes_nothing(tmp_path):
    saved, path = mx.kv.create(), tmp_path / "saved"
    saved.init("rows é", TRAINED["rows é"])
    saved.set_optimizer("adagrad")
    saved.push("rows é", TRAINED["rows é"])
    saved.save_checkpoint(path)
    store, other = new_store(), mx.kv.create()
    other.init("rows é", mx.zeros(3))
    with pytest.raises(KeyError, match='lacks the store\'s key "dense"'):
        store.load_checkpoint(path)
    assert values(store) == values(new_store())
    with pytest.raises(ValueError, match=r"saved as \(4, 2\) float32, but the store holds it as \(3,\)"):
        other.load_checkpoint(path)
    arrays = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "np") as file:
        description = json.loads(file.metadata()["mxbridge"])
    for words, changed_arrays, changed_fields in [
        ("listed twice", {"rows é:value_rows": np.array([2, 2])}, {}),
        ("row id 4 is out of range", {"rows é:value_rows": np.array([0, 4])}, {}),
        (r"history has shape \(1, 2\)", {"rows é:history": np.ones((1, 2), "float32")}, {}),
        ("history must have dtype float32", {"rows é:history": np.ones((2, 2))}, {}),
        ('no array "x:value"', {}, {"key": "x"}),
        ("NUL", {}, {"key": "\0"}),
        ("shape", {}, {"shape": [4, -2]}),
        ("no optimizer has", {}, {"state": {"steps": 1, "names": ["x"]}}),
        ("lacks rows", {}, {"storage_type": 0}),
    ]:
        changed = description | {"keys": [description["keys"][0] | changed_fields]}
        safetensors.numpy.save_file(arrays | changed_arrays, path, {"mxbridge": json.dumps(changed)})
        with pytest.raises(mx.MXNetError, match=f"saved: .*{words}"):
            mx.kv.create().load_checkpoint(path)


def test_a_save_makes_no_second_copy(tmp_path):
    program = """
import re, numpy as np, mxbridge as mx
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
store, shape = mx.kv.create(), (10**9, 256)
store.init(0, mx.sparse.zeros("row_sparse", shape))
store.set_optimizer("adagrad")
for step in range(30):
    store.push(0, mx.sparse.row_sparse_array((mx.ones((1000, 256)), np.arange(1000) * 30 + step), shape))
mx.waitall()
open("/proc/self/clear_refs", "w").write("5")
before = peak()
store.save_checkpoint("saved")
print(peak() - before)
"""
    assert int(run(sys.executable, "-c", program, cwd=tmp_path, env={"MXBRIDGE_HOST_POOL_MIB": 0})) < 5000
    assert (tmp_path / "saved").stat().st_size > 60_000_000


def test_an_all_reduce_in_one_process_copies_and_no_optimizer_sees_it():
    store, first, second = new_store(), np.ones(2), np.full(2, 2.0)
    store.allreduce([first, second])
    store.allreduce([first, second], [second, first])
    assert (first.tolist(), second.tolist()) == ([2, 2], [1, 1])
    for kind, words, value, out in [
        (ValueError, r"array 1: the value has shape \(2,\)", [first, first], [second, np.ones(3)]),
        (TypeError, "its output has float32", first, mx.ones(2)),
        (TypeError, "row_sparse", TRAINED["rows é"], None),
        (ValueError, "2 values for 1 outputs", [first, first], second),
    ]:
        with pytest.raises(kind, match=words):
            store.allreduce(value, out)
    assert second.tolist() == [1, 1]
