"""A row-sparse key that starts with few rows, beside a twin that has all of them."""

import mxbridge as mx
import numpy as np

SHAPE = (90, 3)
OPTIMIZERS = [
    ("sgd", {"momentum": 0.9, "wd": 0.1}),
    ("adam", {"lazy_update": False, "wd": 0.1}),
    ("adamw", {"wd": 0.1}),
    ("adagrad", {}),
]


def some_rows(random, count, dtype, context=None):
    rows = random.permutation(SHAPE[0])[:count]
    return mx.sparse.row_sparse_array((random.normal(size=(count, SHAPE[1])), rows), SHAPE, context, dtype)


def with_all_rows(array):
    return mx.sparse.row_sparse_array((array.tostype("default"), range(SHAPE[0])), SHAPE, array.context)


def halve(key, pushed, stored):
    stored *= 0.5


def check_against_a_whole_key(seed, dtype, contexts, path):
    """Steps are mixed with all else that changes which rows a key or its state has."""
    random, (name, settings) = np.random.default_rng(seed), OPTIMIZERS[seed % len(OPTIMIZERS)]
    store, whole, first = mx.kv.create("device"), mx.kv.create("device"), some_rows(random, seed % 3 * 4, dtype)
    store.init(0, first), whole.init(0, with_all_rows(first))
    for event in random.choice(["step"] * 12 + ["updater", "replace", "states", "checkpoint", "dense"], 25):
        value = some_rows(random, random.integers(7), dtype, contexts[random.integers(len(contexts))])
        for each in store, whole:
            each.set_optimizer(name, **settings)
        if event == "states":
            store.save_optimizer_states(path), store.load_optimizer_states(path)
        elif event == "checkpoint":
            store.save_checkpoint(path)
            (store := mx.kv.create("device")).load_checkpoint(path)
        elif event in ("updater", "replace"):
            for each in store, whole:
                each.set_updater(halve if event == "updater" else None)
        store.push(0, value.tostype("default") if event == "dense" and seed % 2 else value)
        whole.push(0, value.tostype("default") if event == "dense" and seed % 2 else value)
        if event == "replace":
            whole.push(0, with_all_rows(value))
        found, expected, rows = mx.empty(SHAPE, dtype=dtype), mx.empty(SHAPE, dtype=dtype), value.copy()
        store.pull(0, found), whole.pull(0, expected)
        store.row_sparse_pull(0, rows, row_ids=list(range(0, SHAPE[0], 2)))
        # A resumed key takes its next steps on the host, whose roots may round otherwise.
        np.testing.assert_allclose(
            found, expected, rtol=0 if len(contexts) == 1 else 2e-3, atol=0 if len(contexts) == 1 else 1e-5
        )
        assert np.array_equal(rows.asnumpy()[::2], found.asnumpy()[::2])
