"""Keys of float16 and bfloat16, whose optimizer keeps float32 state and master weights."""

import mxbridge as mx
import numpy as np
import pytest
from kvstore.half_precision import OPTIMIZERS, bits, check_against_float32, noise, pulled
from version_1.samples import DATA

each_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def new_store(value, optimizer, **settings):
    store = mx.kv.create()
    store.init(0, value)
    store.set_optimizer(optimizer, **settings)
    return store


@each_dtype
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("shape", [(7,), (6, 700), (2100, 67)])
def test_a_key_holds_what_a_float32_key_would_rounded_once(dtype, stype, shape):
    check_against_float32(dtype, stype, shape, [mx.cpu()] * (3 if shape[0] > 99 else 12))


@each_dtype
@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_steps_too_small_for_the_dtype_add_up_across_optimizers(dtype, shape):
    one = mx.ones(shape, dtype=dtype)
    store = new_store(one, "sgd")
    for step in range(256):
        store.set_optimizer("sgd", learning_rate=2**-14, momentum=1e-30 * (step % 2))
        store.push(0, one)
    assert bits(pulled(store, shape, dtype)) == bits(one * (1 - 2**-6))


@each_dtype
@pytest.mark.parametrize("updater", [None, lambda key, pushed, stored: stored.__setitem__(..., pushed)])
def test_the_master_follows_a_value_that_is_set_by_other_means(dtype, updater):
    one = mx.ones(2, dtype=dtype)
    store = new_store(one, "sgd", learning_rate=0.25)
    store.push(0, one)
    store.set_updater(updater)
    store.push(0, mx.array([8, 0]).astype(dtype))
    store.set_optimizer("sgd")
    store.push(0, one)
    assert pulled(store, 2, dtype).astype("float32").tolist() == [7.75, -0.25]


@each_dtype
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_a_resumed_run_has_the_bits_of_an_uninterrupted_one(dtype, name, settings, tmp_path):
    def train(store, steps):
        for step in steps:
            store.push(0, noise(step, 300, dtype, 0.1))
        return pulled(store, 300, dtype)

    store = new_store(noise(99, 300, dtype), name, learning_rate=0.003, **settings)
    resumed = new_store(train(store, range(5)), name, learning_rate=0.003, **settings)
    store.save_optimizer_states(tmp_path / "state.params")
    resumed.load_optimizer_states(tmp_path / "state.params")
    assert bits(train(resumed, range(5, 10))) == bits(train(store, range(5, 10)))
    assert {str(array.dtype) for array in mx.load(tmp_path / "state.params").values()} == {"float32", "int64"}


def test_a_state_file_of_version_0_1_0_is_loaded(tmp_path):
    """That version wrote the file after two Adam steps with both betas 0.5, on gradients of [1, 2]."""
    dtypes = ["float16", "bfloat16", "float32"]
    store, ones = mx.kv.create(), [mx.ones(2, dtype=dtype) for dtype in dtypes]
    store.init(dtypes, ones)
    store.set_optimizer("adam", learning_rate=0.25, beta1=0.5, beta2=0.5)
    store.load_optimizer_states(DATA / "adam_by_dtype.states")
    store.pushpull(dtypes, [mx.array([1, 2]).astype(dtype) for dtype in dtypes], ones)
    store.save_optimizer_states(tmp_path / "state.params")
    state = mx.load(tmp_path / "state.params")
    for dtype, weight in zip(dtypes, ones, strict=True):
        np.testing.assert_allclose(weight.astype("float32").asnumpy(), 0.75, rtol=1e-6)
        found = [state[f"{dtype}:{name}"].tolist() for name in ("mean", "variance", "steps")]
        assert found == [[0.875, 1.75], [0.875, 3.5], [3]]
