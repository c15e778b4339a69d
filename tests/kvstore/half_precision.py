"""A float16 or bfloat16 key holds what a float32 key would, rounded once."""

import mxbridge as mx
import numpy as np

OPTIMIZERS = [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {}), ("adagrad", {"lazy_update": False})]


def noise(seed, shape, dtype, scale=1):
    return mx.array(scale * np.random.default_rng(seed).normal(size=shape)).astype(dtype)


def pulled(store, shape, dtype):
    out = mx.zeros(shape, dtype=dtype)
    store.pull(0, out)
    return out


def bits(array):
    return array.astype("float32").asnumpy().tobytes()


def check_against_float32(dtype, stype, shape, contexts):
    """Takes a step from each context, with gradients whose squares float16 cannot hold."""
    for name, settings in OPTIMIZERS:
        results, start = [], noise(0, shape, dtype)
        for key_dtype in (dtype, "float32"):
            store = mx.kv.create("device")
            store.init(0, start.astype(key_dtype).tostype(stype))
            store.set_optimizer(name, learning_rate=0.01, wd=0.1, **settings)
            for step, context in enumerate(contexts, 1):
                gradient = noise(step, shape, dtype, 1e-4).astype(key_dtype).tostype(stype)
                if stype == "row_sparse":
                    gradient = gradient.retain(np.arange(step % 3, shape[0], 2))
                store.push(0, gradient.copyto(context))
            results.append(pulled(store, shape, key_dtype).astype(dtype))
        assert bits(results[0]) == bits(results[1]) != bits(start), f"{name} {settings} {dtype} {stype}"
