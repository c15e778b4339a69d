"""Each of a frontend's optimizers trains as on its own library, and leaves the same states."""

import numpy as np
from mapped import MAJOR, mx
from samples import noise, rows

# These draw random numbers, or need what only a training loop has.
LEFT_OUT = {"sgld", "test", "ccsgd", "groupadagrad"}
VARIANTS = {
    "sgd": [{"momentum": 0.9}, {"momentum": 0.9, "aggregate_num": 4}][:MAJOR],
    "nag": [{"momentum": 0.9}],
    "lars": [{"momentum": 0.9}],
    "signum": [{"momentum": 0.0}, {"wd_lh": 0.1}],
    "rmsprop": [{"centered": True}, {"clip_weights": 2}],
    "lamb": [{"bias_correction": False, "upper_bound": 2}],
}


def _trained(name, options, dtype, gradient=noise, stype="default"):
    np.random.seed(0)
    updater = mx.optimizer.get_updater(mx.optimizer.create(name, learning_rate=0.1, rescale_grad=0.5, **options))
    weights = [noise(6, 3, dtype=dtype).tostype(stype) for _ in range(2)]
    for _ in range(3):
        updater([0, 1], [gradient(6, 3, dtype=dtype) for _ in weights], weights)
    return weights, updater.states


def every_optimizer():
    for name in sorted(set(mx.optimizer.Optimizer.opt_registry) - LEFT_OUT):
        for options in [{}, *VARIANTS.get(name, [])]:
            yield name, str(options), _trained(name, {"wd": 0.1, "clip_gradient": 1, **options}, "float32")


def half_precision_with_master_copies():
    for name in ["sgd", "nag", "adam", "rmsprop", *(["adamw", "adabelief"] if MAJOR == 2 else [])]:
        for options in [{}, *VARIANTS.get(name, [])]:
            # MXNet rounds a beta to float32, and we do not.
            betas = {"beta2": 0.875} if name.startswith("ada") else {}
            yield (
                name,
                str(options),
                _trained(name, {"wd": 0.1, "multi_precision": True, **betas, **options}, "float16"),
            )


def row_sparse_gradients():
    def gradient(*shape, dtype):
        return rows(sorted(np.random.choice(6, 2, replace=False)), shape)

    yield _trained("groupadagrad", {"clip_gradient": 1}, "float32", gradient)
    for name in ["sgd", "adam", "ftrl", "rmsprop", "signum", *(["lbsgd"] if MAJOR == 1 else [])]:
        for stype in ("default", "row_sparse"):
            yield name, stype, _trained(name, {"wd": 0.1}, "float32", gradient, stype)[0]
