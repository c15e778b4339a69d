"""Seeded random shapes and strides, around the lengths at which the kernels change their loops."""

import numpy as np
import pytest
from ops.cases import assert_same

EXTENTS = [1, 1, 2, 3, 11, 12, 16, 17, 65, 513]


def random_shape(rng):
    while np.prod(shape := rng.choice(EXTENTS, rng.integers(1, 5))) > 20_000:
        pass
    return tuple(shape.tolist())


def random_view(rng, shape, dtype):
    """Small integers, with the axes in any order and any of them stepped or reversed."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, -1, 2], len(shape))
    memory = rng.integers(-3, 4, (np.array(shape) * abs(steps))[order]).astype(dtype)
    return memory.transpose(order.argsort())[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_random_layouts_give_numpys_results(mx, dtype):
    rng = np.random.default_rng(3)
    for _ in range(60):
        shape = random_shape(rng)
        a, out = random_view(rng, shape, dtype), random_view(rng, shape, dtype)
        b = random_view(rng, [rng.choice([1, n]) for n in shape[rng.integers(len(shape)) :]], dtype)
        x, y, z = map(mx.borrow, (a, b, out))
        about = f"{shape}, strides {a.strides}"
        assert_same(mx.invoke("broadcast_sub", y, x, out=z).numpy(), b - a, about=about)
        assert_same(mx.invoke("broadcast_mul", z, y, out=z).numpy(), (b - a) * b, about=about)

        axes = tuple(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist())
        for name, axis in [("sum", axes), ("max", axes), ("argmin", axes[0]), ("argmax", None)]:
            expected = getattr(a, name)(axis, keepdims=True).astype(dtype)
            assert_same(mx.invoke(name, x, axis=axis, keepdims=True).numpy(), expected, about=f"{name} {about}")

        picks = random_view(rng, (3, 2), dtype)
        taken = mx.invoke("take", x, mx.borrow(picks), axis=axes[0], mode="wrap")
        assert_same(taken.numpy(), a.take(picks.astype("i8"), axes[0], mode="wrap"), about=about)
