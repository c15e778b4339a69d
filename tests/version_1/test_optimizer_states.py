"""Optimizer state that version 0.1.0 wrote. `training.py` has the runs."""

import ml_dtypes
import mxbridge as mx
import numpy as np
import pytest
from version_1.samples import DATA
from version_1.training import RUNS, new_store, pulled, train


def saved_state(store, path):
    """All but the master weights, which 0.1.0 lacked."""
    store.save_optimizer_states(path)
    return {name: array.asnumpy().tolist() for name, array in mx.load(path).items() if not name.endswith(":master")}


def rounding_of_saved_weights(run, dtype):
    """0.1.0 rounded half-precision weights at each step, and Adam's rate to float32. All else has today's bits."""
    if run in ("adam", "adagrad") and dtype.itemsize == 2:
        return float(ml_dtypes.finfo(dtype).eps)
    return 2**-24 if run == "adam" and dtype == "float64" else 0


@pytest.mark.parametrize("run", RUNS)
def test_a_resumed_run_goes_on_as_an_uninterrupted_one(run, tmp_path):
    uninterrupted, resumed = new_store(run), new_store(run, mx.load(DATA / f"{run}.params"))
    resumed.load_optimizer_states(DATA / f"{run}.states")
    train(uninterrupted, run, [0, 1, 2, 3])
    train(resumed, run, [2, 3])
    assert saved_state(resumed, tmp_path / "state") == saved_state(uninterrupted, tmp_path / "state")
    for found, expected in zip(pulled(resumed, run), pulled(uninterrupted, run), strict=True):
        assert found.dtype == expected.dtype
        found, expected, rtol = found.asnumpy(), expected.asnumpy(), rounding_of_saved_weights(run, found.dtype)
        np.testing.assert_allclose(found.astype("float64"), expected.astype("float64"), rtol=rtol)
