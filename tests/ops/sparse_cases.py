"""Optimizer updates with sparse arrays, and slices of csr arrays, for any library and context."""

import numpy as np
from ops.cases import assert_same, sample
from ops.client import CPU
from ops.optimizer_cases import OPTIMIZERS, optimizer_step, with_float32_betas

ROWS = [1, 2, 7]

# The optimizer, the storage types of the weight and of its states, and whether to ask for a lazy update.
UPDATES = [
    (optimizer, *storage, lazy)
    for optimizer in OPTIMIZERS
    for storage in [("default", "default"), ("row_sparse", "row_sparse"), ("row_sparse", "default")]
    for lazy in (True, False)
    if "adagrad" not in optimizer[0] or (lazy and storage[0] == storage[1])
] + [(("ftrl_update", 2, {"lamda1": 0.1}), "row_sparse", "row_sparse", True)]
MXNET1_UPDATES = [
    (("_mxnet1_adam_update", 2, {"epsilon": 0.01}), "default", "default", True),
    (("_mxnet1_adagrad_update", 1, {"epsilon": 0.5}), "row_sparse", "row_sparse", True),
]


def check_update(library, optimizer, weight_type, state_type, lazy, context=(CPU, 0)):
    """Takes two steps from states that are zero, and so store nothing if they are sparse."""
    name, count, own = optimizer
    params = with_float32_betas(name, {"lr": 0.5, "rescale_grad": 0.5, "clip_gradient": 1, **own})
    asked = {}
    if "adagrad" not in name:
        params["wd"], asked = 0.1, {} if name == "ftrl_update" else {"lazy_update": lazy}
    expected = [sample(np.dtype("f4"), 9, 2, 3), *np.zeros((count, 9, 2, 3), "f4")]
    types = [weight_type] + [state_type] * count
    weight, *states = (library.array(x, context).tostype(at) for x, at in zip(expected, types, strict=True))
    for rows in (ROWS, [0, 1]):
        grad = np.zeros_like(expected[0])
        grad[rows] = sample(np.dtype("f4"), len(rows), 2, 3)
        sparse_grad = library.array(grad, context).tostype("row_sparse")
        library.invoke(name, weight, sparse_grad, *states, out=weight, **params, **asked)
        changed = rows if lazy and len(set(types)) == 1 else slice(None)
        after = optimizer_step(name, expected[0], grad, expected[1:], params)
        for before, new in zip(expected, after, strict=True):
            before[changed] = new[changed]
    for array, values, storage_type in zip([weight, *states], expected, types, strict=True):
        assert array.storage_type == storage_type
        assert_same(array.tostype("default").numpy(), values, roundings=2, about=name)


def check_csr_slices(library, context=(CPU, 0)):
    values = sample(np.dtype("f4"), 6, 7).clip(0)
    matrix = library.array(values, context).tostype("csr")
    for key in [np.s_[1:4,], np.s_[-2:,], np.s_[:, 2:5], np.s_[2:5, 6:], np.s_[:1, :1]]:
        part = library.invoke("slice", matrix, begin=[s.start for s in key], end=[s.stop for s in key])
        assert part.storage_type == "csr"
        assert_same(part.tostype("default").numpy(), values[key])
    assert_same(library.invoke("slice", matrix, begin=[None], end=[None], step=[-2]).numpy(), values[::-2])
