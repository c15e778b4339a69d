import collections
import itertools
import math
import sys

import numpy as np
import pytest
import scipy.stats
from ops.cases import FLOATS, assert_same, scrambled
from programs import run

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


@pytest.mark.parametrize("alpha", [0.5, 1, 3])
def test_gamma_numbers_have_that_distribution(mx, alpha):
    values = draw(mx, "random_gamma", 1, alpha=alpha, beta=2, shape=SIZE, dtype="float64")
    assert distance_from(scipy.stats.gamma(alpha, scale=2).cdf, values) < 1.95


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_the_like_forms_draw_what_the_others_do(mx, name):
    expected = draw(mx, name, 3, shape=(2, 5), dtype="float64")
    mx.call("MXRandomSeed", 3)
    assert_same(mx.invoke(f"_random_{name}_like", mx.array(expected)).numpy(), expected)


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(-3, 4, "int32"), (-128, 128, "int8"), (0, 2**64, "uint64"), (-(2**63), 2**62, "int64")]
)
def test_integers_are_uniform_over_their_whole_range(mx, low, high, dtype):
    values = draw(mx, "random_randint", 1, low=low, high=high, shape=SIZE, dtype=dtype)
    assert values.dtype == dtype and low <= int(values.min()) and int(values.max()) < high
    bins = min(high - low, 64)
    counts = np.bincount([(value - low) * bins // (high - low) for value in values.tolist()])
    assert len(counts) == bins and scipy.stats.chisquare(counts).pvalue > 0.001


def test_a_shuffle_moves_whole_rows_and_reaches_every_order_alike(mx):
    rows = np.arange(6).reshape(3, 2)
    array = mx.array(rows)
    mx.call("MXRandomSeed", 1)
    orders = collections.Counter(str(mx.invoke("shuffle", array).numpy().tolist()) for _ in range(1200))
    assert set(orders) == {str(list(order)) for order in itertools.permutations(rows.tolist())}
    assert scipy.stats.chisquare(list(orders.values())).pvalue > 0.001


FORKING = """
import os, sys, mxbridge as mx
def show(): print(mx.random.randint(2**62).item(), flush=True)
eval(sys.argv[1])
for _ in range(2):
    if os.fork() == 0:
        show()
        os.wait() if os.fork() else show()
        os._exit(0)
    os.wait()
show()
"""


@pytest.mark.parametrize("start", ["None", "mx.random.uniform()", "mx.random.seed(5)"])
def test_processes_and_forked_workers_differ_and_only_a_seed_repeats_them(start):
    first, second = (run(sys.executable, "-c", FORKING, start).split() for _ in range(2))
    assert len(set(first)) == 5
    assert first == second if "seed" in start else not set(first) & set(second)
