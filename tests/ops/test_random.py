import math

import numpy as np
import pytest
from ops.cases import FLOATS, scrambled

SIZE = 100_000


def draw(mx, name, seed=None, **params):
    if seed is not None:
        mx.call("MXRandomSeed", seed)
    return mx.invoke(name, **params).numpy()


def distance_from(cdf, values):
    """Kolmogorov's statistic, which chance takes above 1.95 once in a thousand times."""
    return abs(cdf(np.sort(values)) - np.arange(values.size) / values.size).max() * math.sqrt(values.size)


def test_uniform_numbers_are_uniform(mx):
    values = draw(mx, "uniform", 1, low=-2, high=6, shape=SIZE)
    assert values.dtype == np.float32
    assert distance_from(lambda x: (x + 2) / 8, values) < 1.95


def test_normal_numbers_are_normal(mx):
    values = draw(mx, "normal", 1, loc=3, scale=2, shape=SIZE, dtype="float64")
    assert distance_from(np.vectorize(lambda x: (1 + math.erf((x - 3) / 2 / math.sqrt(2))) / 2), values) < 1.95


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_neighbours_calls_and_seeds_are_unrelated(mx, name):
    first, second, reseeded = (draw(mx, name, seed, shape=SIZE) for seed in (1, None, 2))
    correlations = np.corrcoef([first, np.roll(first, 1), second, reseeded])
    assert abs(correlations - np.eye(4)).max() < 4 / math.sqrt(SIZE)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (-3, -2), (2**23 / 256, 2**23 / 256 + 256)])
def test_rounding_never_reaches_the_upper_bound(mx, dtype, low, high):
    values = draw(mx, "uniform", 0, low=low, high=high, shape=SIZE, dtype=dtype.name).astype("f8")
    assert low <= values.min() and values.max() < high


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_a_seed_gives_the_same_numbers_whatever_the_layout_and_threads(mx, name):
    expected = draw(mx, name, 7, shape=(301, 333))
    np.testing.assert_array_equal(draw(mx, name, 7, out=mx.borrow(scrambled(np.zeros_like(expected)))), expected)
    mx.call("MXSetNumOMPThreads", 1)
    mx.call("MXRandomSeedContext", 7, 1, 0)
    alone = draw(mx, name, shape=(301, 333))
    mx.call("MXSetNumOMPThreads", 64)
    np.testing.assert_array_equal(alone, expected)
