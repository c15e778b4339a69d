"""The runs that wrote `data/<run>.params` and `data/<run>.states`, with a store's values and state after two steps."""

import mxbridge as mx
import numpy as np

SHAPE = (4, 2)
# Each key's dtype and storage type. A run with integer keys numbers them from -1.
KINDS = {
    "dense": ("float32", "default"),
    "a:double": ("float64", "default"),
    "rows é": ("float32", "row_sparse"),
    "half": ("float16", "default"),
    "brain": ("bfloat16", "default"),
}
# For each run, the optimizer, its settings and the keys. The settings leave the state exact, even in bfloat16.
RUNS = {
    "sgd": ("sgd", {"learning_rate": 0.5}, list(KINDS)),
    "momentum": ("sgd", {"learning_rate": 0.5, "momentum": 0.5}, list(range(-1, 4))),
    "adam": ("adam", {"learning_rate": 0.25, "beta1": 0.5, "beta2": 0.75, "epsilon": 2**-20}, list(KINDS)),
    "adagrad": ("adagrad", {"learning_rate": 0.25, "epsilon": 2**-20}, list(KINDS)),
}
# The rows that each step changes. Row 3 has no gradient before the save.
STEPS = [[0, 2], [2], [2, 3], [0]]


def in_each_kind(values):
    return [mx.array(values, dtype="float32").astype(dtype).tostype(stype) for dtype, stype in KINDS.values()]


def new_store(run, values=None):
    optimizer, settings, keys = RUNS[run]
    store = mx.kv.create()
    store.init(keys, values or in_each_kind(np.array([[5, 6], [0, 0], [7, 5], [6, 7]])))
    store.set_optimizer(optimizer, **settings)
    return store


def train(store, run, steps):
    for step in steps:
        gradient = np.zeros(SHAPE)
        gradient[STEPS[step]] = [step + 1, -2]
        store.push(RUNS[run][2], in_each_kind(gradient))


def pulled(store, run):
    outputs = in_each_kind(np.zeros(SHAPE))
    store.pull(RUNS[run][2], outputs, ignore_sparse=False)
    return outputs
