"""The store's own optimizers, against those of MXNet's Python frontend."""

import json

import mxbridge as mx
import numpy as np
import pytest

SHARED = {"wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.4}
CASES = [
    (name, settings, stype)
    for stype in ("default", "row_sparse")
    for name, settings in [
        ("sgd", {"lazy_update": True}),
        ("sgd", {"lazy_update": True, "learning_rate": 0.3, "momentum": 0.8, **SHARED}),
        ("sgd", {"lazy_update": False, "momentum": 0.8, **SHARED}),
        ("adam", {"lazy_update": True}),
        ("adam", {"lazy_update": False, "learning_rate": 0.1, "beta1": 0.5, "epsilon": 0.01, **SHARED}),
        ("adagrad", {}),
        # MXNet refuses weight decay here.
        ("adagrad", {"learning_rate": 0.2, "epsilon": 0.1, **SHARED, "wd": 0}),
    ]
]

# It runs on both packages.
TRAINING = """
def train(nd, store, stype, steps):
    for step in steps:
        values = np.random.RandomState(step).randn(2, 12, 3).astype("float32")
        values[0, step % 3 :: 2] = values[1, 4:] = 0
        store.push("w", [nd.array(value).tostype(stype) for value in values])
    out = nd.zeros((12, 3))
    store.pull("w", out, ignore_sparse=False)
    return out.asnumpy()

def new_store(nd, kv, stype, weight=None):
    store = kv.create("local")
    weight = np.linspace(1, 2, 36, dtype="float32").reshape(12, 3) if weight is None else weight
    store.init("w", nd.array(weight).tostype(stype))
    return store
"""
ours = {"np": np}
exec(TRAINING, ours)


def new_store(name, settings, stype="row_sparse", weight=None):
    store = ours["new_store"](mx, mx.kv, stype, weight)
    store.set_optimizer(name, **settings)
    return store


def train(store, steps, stype="row_sparse"):
    return ours["train"](mx, store, stype, steps)


def test_steps_match_mxnets(mxnet2):
    program = f"""
import json, mxnet as mx, numpy as np
{TRAINING}
for name, settings, stype in {CASES}:
    store = new_store(mx.nd, mx.kv, stype)
    store.set_optimizer(mx.optimizer.create(name, **settings))
    print(json.dumps(train(mx.nd, store, stype, range(5)).tolist()))
"""
    theirs = mxnet2.python("-c", program).splitlines()
    for (name, settings, stype), line in zip(CASES, theirs, strict=True):
        weights = train(new_store(name, settings, stype), range(5), stype)
        np.testing.assert_allclose(weights, json.loads(line), rtol=1e-5, err_msg=f"{name} {settings} {stype}")


@pytest.mark.parametrize(("name", "settings"), [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {})])
def test_training_resumes_from_saved_states_with_the_same_bits(name, settings, tmp_path):
    store = new_store(name, settings)
    halfway = train(store, range(3))
    store.save_optimizer_states(tmp_path / "states")
    resumed = new_store(name, settings, weight=halfway)
    train(resumed, [9])
    resumed.set_updater(None)
    resumed.push("w", mx.array(halfway).tostype("row_sparse"))
    resumed.set_optimizer(name, **settings)
    resumed.load_optimizer_states(tmp_path / "states")
    assert np.array_equal(train(resumed, range(3, 6)), train(store, range(3, 6)))


def test_another_optimizer_starts_afresh():
    store = new_store("sgd", {"momentum": 0.9})
    halfway = train(store, range(3))
    store.set_optimizer("adagrad")
    assert np.array_equal(train(store, [3]), train(new_store("adagrad", {}, weight=halfway), [3]))


def test_settings_that_are_not_named_stay_and_none_gives_the_default():
    store, out = mx.kv.create(), np.zeros(1, "float32")
    store.init(0, out)

    def step(*optimizer, **settings):
        store.set_optimizer(*optimizer, **settings)
        before = out.item()
        store.pushpull(0, mx.full(1, 64), out)
        return before - out.item()

    assert step("sgd", learning_rate=1, rescale_grad=1 / 4, clip_gradient=8) == 8
    assert step("SGD", learning_rate=0.5) == 4
    with pytest.raises(ValueError, match="wd"):
        store.set_optimizer("sgd", learning_rate=7, wd=float("nan"))
    store.set_updater(None)
    assert step("sgd", clip_gradient=None) == 8
    assert step("sgd", momentum=0.5) == 8
    assert step("sgd", learning_rate=1) == 4 + 16
    store.set_optimizer("adam")
    assert step("sgd", learning_rate=1) == 64 and step("sgd") == 64


@pytest.mark.parametrize(("dtype", "error"), [("float32", 3e-7), ("float64", 1e-11)])
@pytest.mark.parametrize("beta2", [0.999, 0.99999])
def test_adams_first_step_is_the_learning_rate_whatever_its_betas(dtype, error, beta2):
    store, weight = mx.kv.create(), mx.zeros(1, dtype=dtype)
    store.init(0, weight)
    store.set_optimizer("adam", learning_rate=0.1, beta2=beta2, epsilon=0)
    store.pushpull(0, mx.ones(1, dtype=dtype), weight)
    assert weight.item() == pytest.approx(-0.1, rel=error, abs=0)
    mean, variance = mx.zeros(1, dtype=dtype), mx.zeros(1, dtype=dtype)
    mx.adam_update(weight, mx.ones(1, dtype=dtype), mean, variance, lr=0.1, beta2=beta2)
    assert variance.item() == pytest.approx(1 - beta2, rel=error, abs=0)


def test_states_that_do_not_fit_are_refused_and_change_nothing(tmp_path):
    path, (store, twin) = tmp_path / "states", (new_store("adagrad", {}) for _ in range(2))
    history, steps = mx.ones((12, 3)), mx.ones(1, dtype="int64")
    train(store, [0]), train(twin, [0])
    for arrays, words in [
        ({"w:mean": history, "w:steps": steps}, 'the file has no "w:history"'),
        ({"w:history": history, "w:steps": steps, "x:steps": steps}, 'the file has "x:steps"'),
        ({"w:history": history.T, "w:steps": steps}, r"has shape \(3, 12\), but the key holds \(12, 3\)"),
        ({"w:history": history, "w:steps": -steps}, "step count -1 is out of range"),
        ({"w:history": history, "w:steps": history}, "must be one number"),
    ]:
        with path.open("wb") as file:
            np.savez(file, **{name: array.asnumpy() for name, array in arrays.items()})
        with pytest.raises(mx.MXNetError, match=words):
            store.load_optimizer_states(path)
    with pytest.raises(FileNotFoundError):
        store.load_optimizer_states(tmp_path / "absent")
    with pytest.raises(ValueError, match="no optimizer"):
        mx.kv.create().save_optimizer_states(path)
    assert np.array_equal(train(store, [1]), train(twin, [1]))
