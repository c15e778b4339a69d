"""A rank whose calls fail, because the last rank gets its own wrong."""

import contextlib
import ctypes
import os
import resource
from functools import partial
from pathlib import Path

import mxbridge as mx
import numpy as np
from distributed.rank import fails, pulled, run_checks

ONES = mx.ones((2, 3))


def is_last(store):
    return store.rank == store.num_workers - 1


def refused(store, kind, pattern, right, wrong):
    """The call fails on all ranks, and the store is as it was and still works."""
    with fails(kind, pattern):
        (wrong if is_last(store) else right)()
    for key in "ab":
        assert (pulled(store, key, ONES) == store.num_workers).all()
    with fails(KeyError, "unknown"):
        store.pull("new", ONES)
    store.push(["a", "b"], [ONES, ONES])


def prepare(store):
    store.init(["a", "b"], [ONES * store.num_workers] * 2)
    return store.num_workers - 1


def check_inits_that_disagree(store):
    last = prepare(store)
    for keys, values, theirs in [
        (["other"], [ONES], 'key "other"'),
        (["new"], [ONES.T], r'key "new" with shape \(3, 2\)'),
        (["new"], [ONES.astype("int32")], "key .* dtype int32"),
        (["new"], [ONES.tostype("row_sparse")], "key .* row_sparse"),
        ([], [], "no further key"),
    ]:
        pattern = rf'rank 0 inits key "new" with shape \(2, 3\), dtype float32 .*, but rank {last} inits {theirs}'
        refused(store, ValueError, pattern, lambda: store.init("new", ONES), partial(store.init, keys, values))
    refused(store, KeyError, "already", lambda: store.init("new", ONES), lambda: store.init("a", ONES))


def check_pushes_that_disagree_or_are_bad(store):
    last, twos = prepare(store), 2 * ONES
    unsorted = ONES.tostype("row_sparse")
    unsorted.indices[:] = mx.array([1, 0], dtype="int64")
    for kind, pattern, wrong in [
        (ValueError, f'pushes key "b", but rank {last} pushes no further key', lambda: store.push("a", twos)),
        (ValueError, f'pushes key "a", but rank {last} pushes key "b"', lambda: store.push("b", twos)),
        (ValueError, f"rank 0 pushes, but rank {last} is at a barrier", store.barrier),
        (ValueError, f"rank 0 pushes, but rank {last} inits", lambda: store.init("new", ONES)),
        (ValueError, r"shape \(3, 2\)", lambda: store.push(["a", "b"], [twos, twos.T])),
        (TypeError, "dtype int8", lambda: store.push(["a", "b"], [twos, twos.astype("int8")])),
        (KeyError, 'key "c" is unknown', lambda: store.push(["a", "c"], [twos, twos])),
        (ValueError, 'value 1 for key "b"', lambda: store.push(["a", "b"], [twos, unsorted])),
        (ValueError, "output 0", lambda: store.pushpull(["a", "b"], [twos, twos], [twos.T, twos])),
    ]:
        refused(store, kind, pattern, lambda: store.push(["a", "b"], [twos, twos]), wrong)


def check_arguments_that_python_refuses(store):
    last = prepare(store)
    kind, pattern = (TypeError, "a number") if is_last(store) else (ValueError, f"on rank {last}")
    refused(store, kind, pattern, lambda: store.push("a", ONES), lambda: store.push("a", 5))
    refused(store, kind, pattern, lambda: store.init("new", ONES), lambda: store.init("new", 5))
    refused(store, kind, pattern, lambda: store.push("a", ONES), lambda: store.pushpull("a", ONES, 5))
    refused(store, kind, pattern, lambda: store.init("new", ONES), lambda: store.broadcast("new", ONES, 5))


def check_a_dtype_that_cannot_be_summed(store):
    value = np.full(2, 1j * (store.rank + 1))
    store.broadcast(0, value, value)
    assert value.tolist() == [1j, 1j]
    with fails(TypeError, "does not sum"):
        store.push(0, value)


@contextlib.contextmanager
def short_of_memory(store):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    if is_last(store):
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (256 << 20), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def check_no_memory_for_the_sum(store):
    prepare(store)
    untouched = np.zeros((1 << 20, 128), "float32")
    store.init("large", mx.sparse.zeros("row_sparse", untouched.shape))
    with short_of_memory(store):
        refused(store, MemoryError, "out of memory", *[lambda: store.push("large", untouched)] * 2)


def check_a_rank_that_cannot_apply_a_push_leaves(store):
    untouched = np.zeros((1 << 20, 80), "float32")
    store.init(0, untouched)
    row = mx.sparse.row_sparse_array((mx.ones((1, 80)), [0]), shape=untouched.shape)
    store.set_optimizer("sgd", lazy_update=False)
    if is_last(store):
        with short_of_memory(store), fails(MemoryError, "out of memory"):
            store.push(0, row)
    else:
        store.push(0, row)
    with fails(mx.MXNetError, "has left"):
        store.barrier()


def check_a_rank_that_frees_its_store(store):
    other = mx.kv.create("dist_sync")
    if is_last(store):
        del other
    else:
        for _ in range(2):
            with fails(mx.MXNetError, f"rank {store.num_workers - 1} has left"):
                other.init(0, ONES)
    store.barrier()


def check_a_forked_child_may_only_pull(store):
    prepare(store)
    if (child := os.fork()) == 0:
        with fails(mx.MXNetError, "fork"):
            store.push("a", ONES)
        with fails(mx.MXNetError, "fork"):
            mx.kv.create("dist_sync")
        # C's exit, so that the library's handlers run.
        ctypes.CDLL(None).exit(0 if pulled(store, "a", ONES).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
    store.barrier()


if __name__ == "__main__":
    run_checks(globals())
