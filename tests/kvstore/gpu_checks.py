"""Checks that need a driver, each run in a process of its own as `python -m kvstore.gpu_checks <name>`."""

import ctypes
import os
import sys
import tempfile
from types import SimpleNamespace

import mxbridge as mx
import numpy as np
from kvstore.defining import check_rows_pulled
from kvstore.growing import check_against_a_whole_key
from kvstore.half_precision import check_against_float32
from kvstore.random_programs import Program
from kvstore.random_training import Training
from ops.client import CPU, GPU, PINNED, Library


def gpu(number):
    return mx.gpu(number % mx.cuda.device_count())


def the_defining_test():
    groups = [[gpu(0)], [mx.cpu(0)], [gpu(i // 2) for i in range(4)], [mx.cpu(i) for i in range(4)]]
    for kind in ("local", "device"):
        for pushers in ([mx.cpu(0), mx.cpu(1)], [gpu(0), gpu(1)]):
            check_rows_pulled(kind, pushers, groups)
            check_rows_pulled(kind, pushers, groups, (800_000, 1))


def random_programs_on_mixed_devices_match_the_model():
    contexts = [(CPU, 0), (PINNED, 0), (GPU, 0), (GPU, gpu(1).device_id)]
    for seed in range(40):
        Program(Library(os.environ["MXBRIDGE_LIBRARY"]), seed, ["local", "device"][seed // 2 % 2], contexts).run()


def sums_round_as_on_the_host():
    rng = np.random.default_rng(0)
    for dtype in ("float32", "float64", "float16", "bfloat16", "int16", "uint64"):
        data, rows = mx.array(rng.random((60, 5)) * 99).astype(dtype), rng.integers(0, 9, 60)
        here, there = (mx.sparse.row_sparse_array((data, rows), (9, 5), ctx) for ctx in (mx.cpu(), gpu(1)))
        assert there.context == gpu(1) and here.asnumpy().tobytes() == there.asnumpy().tobytes()


def sparse_arrays_convert_on_a_device():
    dense = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], "float32")
    for stype, indices in [("csr", [1, 0, 2]), ("row_sparse", [0, 2])]:
        array = mx.array(dense, gpu(0)).tostype(stype)
        assert array.indices.context == gpu(0) and array.indices.tolist() == indices
        for copy in (array * 1, array.copyto(gpu(1)), array.copyto(mx.cpu()), array.astype("float16")):
            assert copy.stype == stype and np.array_equal(copy.asnumpy(), dense)


def optimizers_step_as_on_the_host():
    def train(optimizer, contexts):
        rng, store, out = np.random.default_rng(0), mx.kv.create("device"), mx.empty((9, 5))
        store.init(0, mx.array(rng.random((9, 5), "float32")).tostype("row_sparse"))
        store.set_optimizer(optimizer, wd=0.1)
        # The first step is on the host, so the state has to follow the key to its GPU.
        for places in ([mx.cpu()] * 2, contexts, contexts):
            parts = [(rng.random((4, 5), "float32"), rng.integers(0, 9, 4)) for _ in places]
            store.push(0, [mx.sparse.row_sparse_array(p, (9, 5), c) for p, c in zip(parts, places, strict=True)])
        store.pull(0, out)
        return out.asnumpy()

    for name in ("sgd", "adam", "adagrad"):
        np.testing.assert_allclose(train(name, [gpu(0), gpu(1)]), train(name, [mx.cpu()] * 2), rtol=1e-5)


def half_precision_keys_hold_what_float32_keys_would():
    for dtype in ("float16", "bfloat16"):
        for stype in ("default", "row_sparse"):
            # The first step is on the host, so the master has to follow the key to its GPU.
            check_against_float32(dtype, stype, (9, 5), [mx.cpu(), *[gpu(1)] * 9])


def random_training_runs_on_mixed_devices_match_the_model():
    for seed in range(25):
        Training(seed, [mx.cpu(), mx.cpu(), gpu(0), gpu(1)]).run()


def keys_that_lack_rows_grow_on_a_device():
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(4):
            check_against_a_whole_key(seed, ["float32", "float16"][seed // 2], [mx.cpu(), gpu(1)], f"{folder}/saved")


def two_imports_of_one_buffer_are_read_and_written_in_order():
    store, array = mx.kv.create("device"), mx.ones(1000, gpu(0))
    store.init([0, 1], [mx.zeros(1000, gpu(1)), mx.full(1000, 5, gpu(0))])
    store.push(0, mx.zeros(1000, gpu(1)))
    foreign = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    value, out = mx.asarray(foreign), mx.asarray(foreign)
    mx.waitall()
    # Key 0 is on the other GPU, whose stream reads the value while this one's writes the output.
    store.pushpull([0, 1], [value, mx.full(1000, 7, gpu(0))], [[], out])
    assert value.tolist() == [7] * 1000
    store.pull(0, out)
    assert out.tolist() == [1] * 1000


def a_device_store_spreads_its_keys_and_a_local_one_sums_on_the_host():
    def places(kind):
        store, seen, keys = mx.kv.create(kind), [], list(range(4))
        sizes = [300, 100, 100, 100]
        store.init(keys, [mx.zeros(size) for size in sizes])
        store.set_updater(lambda key, pushed, stored: seen.append((pushed.context, stored.context)))
        store.push(keys, [[mx.ones(size, gpu(i)) for i in range(2)] for size in sizes])
        assert all(pushed == stored for pushed, stored in seen)
        return [stored for _, stored in seen]

    assert places("device") == [gpu(0), gpu(1), gpu(1), gpu(1)]
    assert [place.device_type for place in places("local")] == ["cpu_pinned"] * 4


def a_device_store_makes_the_host_wait_only_for_row_ids_on_a_device():
    count = ctypes.CDLL("libcuda.so.1").cusimCount
    store, shape = mx.kv.create("device"), (50, 8)
    dense = [mx.ones(shape, gpu(i)) for i in range(2)]
    sparse = [value.tostype("row_sparse").retain([i, 7]) for i, value in enumerate(dense)]
    outputs = [mx.sparse.zeros("row_sparse", shape, gpu(i)) for i in range(2)]
    store.init([0, 1], [dense[0], sparse[0]])
    device_ids = mx.array([7, 1, 7], gpu(0))

    def waits(row_ids):
        before = count(b"host_waits")
        store.pushpull(0, dense)
        store.push(1, sparse)
        store.row_sparse_pull(1, outputs, row_ids=row_ids)
        return count(b"host_waits") - before

    assert waits([7, 1]) == 0 and waits(device_ids) in (1, 2)
    assert outputs[1].data.tolist() == [[1] * 8, [2] * 8] and dense[0].tolist() == [[4] * 8] * 50


# The GPU kit runs these on hardware.
ON_ANY_DRIVER = [
    the_defining_test,
    random_programs_on_mixed_devices_match_the_model,
    sums_round_as_on_the_host,
    sparse_arrays_convert_on_a_device,
    optimizers_step_as_on_the_host,
    half_precision_keys_hold_what_float32_keys_would,
    random_training_runs_on_mixed_devices_match_the_model,
    keys_that_lack_rows_grow_on_a_device,
    two_imports_of_one_buffer_are_read_and_written_in_order,
    a_device_store_spreads_its_keys_and_a_local_one_sums_on_the_host,
]
ON_THE_SIMULATOR = [*ON_ANY_DRIVER, a_device_store_makes_the_host_wait_only_for_row_ids_on_a_device]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
