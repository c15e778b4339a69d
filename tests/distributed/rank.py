"""What the programs that run as ranks share."""

import contextlib
import re
import sys

import mxbridge as mx
import numpy as np


def run_checks(namespace):
    """Calls each function `check_*`, or those that the arguments name, with a new store."""
    names = [f"check_{name}" for name in sys.argv[1:]] or [name for name in namespace if name.startswith("check_")]
    for name in names:
        namespace[name](mx.kv.create("dist_sync"))
    say(f"{len(names)} checks passed")


def say(text):
    """In one write, so that the ranks' lines do not mix."""
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


@contextlib.contextmanager
def fails(kind, pattern):
    """Importing pytest for this would double the time that a rank takes."""
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"no {pattern!r} in: {error}"
    else:
        raise AssertionError(f"nothing failed with {pattern!r}")


def noise(seed, shape, dtype="float32"):
    """Numbers of many sizes, whose sum depends on its order."""
    random = np.random.default_rng(seed)
    return mx.array(random.normal(size=shape) * 10 ** random.uniform(-1, 1.4, shape)).astype(dtype)


def some_rows(seed, shape, count):
    rows = np.sort(np.random.default_rng(seed).permutation(shape[0])[:count])
    return mx.sparse.row_sparse_array((noise(seed, (count, *shape[1:])), rows), shape=shape)


def pulled(store, key, like):
    out = mx.zeros(like.shape, dtype=like.dtype)
    store.pull(key, out)
    return out.astype("float64").asnumpy()


def assert_alike(store, other, key, like):
    found, expected = pulled(store, key, like), pulled(other, key, like)
    assert found.tobytes() == expected.tobytes(), f"key {key} on rank {store.rank}: {found} is not {expected}"
