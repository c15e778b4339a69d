"""A rank that shares tables, checkpoints and plain sums with the others. The folder that FOLDER names is theirs."""

import os
import signal
import time
from functools import partial
from pathlib import Path

import mxbridge as mx
import numpy as np
from distributed.faults import is_last, short_of_memory
from distributed.rank import fails, noise, pulled, run_checks, some_rows
from tables.model import IDS, OPTIMIZERS, check_against_the_model, contents, new_table, train

FOLDER = Path(os.environ["FOLDER"])
ONES = np.ones((2, 3))


def check_ranks_train_as_one_process_on_the_joined_batch(store):
    for optimizer, settings in OPTIMIZERS:
        check_against_the_model(5, optimizer, settings, sharded=True)


def check_each_row_has_one_owner_and_the_shares_are_even(store):
    table, ids, counts = mx.Table(1, sharded=True), np.arange(12_000) * 12, np.zeros(store.num_workers)
    table.set_rows(ids, np.full((len(ids), 1), float(store.rank)))
    counts[table.rank] = table.num_rows
    store.allreduce(counts)
    assert counts.sum() == len(ids) and counts.max() < 1.1 * counts.min()
    assert (table.lookup(ids).asnumpy() == store.num_workers - 1).all()


def check_checkpoints_pass_between_numbers_of_ranks(store):
    shared, alone = (new_table(64, "adam", {}, sharded=is_sharded) for is_sharded in (True, False))
    ids = np.arange(9000) * 1001
    shared.update(shared.forward(ids[store.rank :: store.num_workers])[1], np.ones((9000 // store.num_workers, 64)))
    train(shared, range(3))
    shared.save_checkpoint(FOLDER / "shared")
    alone.load_checkpoint(FOLDER / "shared")
    assert contents(alone) == contents(shared) and alone.num_rows > len(ids)
    if store.rank == 0:
        alone.save_checkpoint(FOLDER / "alone")
    resumed, imported = (new_table(64, "sgd", {}, sharded=True) for _ in range(2))
    resumed.load_checkpoint(FOLDER / "alone")
    imported.load_state_dict(alone.state_dict())
    for table in shared, resumed, imported:
        train(table, range(3, 6))
    assert contents(resumed) == contents(shared) == contents(imported) and resumed.num_rows == shared.num_rows


def check_a_mean_over_ranks_is_one_over_those_that_there_are_now(store):
    table = mx.Table(1, sharded=True, mean_over_ranks=True)
    table.load_state_dict(mx.Table(1, init_std=0, learning_rate=-1).state_dict())
    table.update(table.forward([5])[1], [[store.rank]])
    assert abs(table.lookup(5).item() - (store.num_workers - 1) / 2) < 1e-6


def check_sums_have_the_bits_of_a_local_push(store):
    def values(rank):
        shapes = [(3, "float32"), ((300, 70), "float32"), ((2, 2), "float16"), (0, "int32"), (5, "float32")]
        return [noise([rank, number], *shape) for number, shape in enumerate(shapes)]

    local, own, transposed = mx.kv.create(), values(store.rank), mx.zeros((70, 300)).T
    store.set_optimizer("adam")
    store.allreduce(own[1], transposed)
    store.allreduce(own)
    for key, found in enumerate(own):
        local.init(key, found)
        local.push(key, [values(rank)[key] for rank in range(store.num_workers)])
        assert np.array_equal(pulled(local, key, found), found)
    assert np.array_equal(own[1], transposed)


def check_a_store_resumes(store):
    store.init(0, some_rows(0, (50, 2), 3))
    store.set_optimizer("adam")
    store.push(0, some_rows([1, store.rank], (50, 2), 5))
    if is_last(store):
        store.save_checkpoint(FOLDER / "store")
    store.barrier()
    (resumed := mx.kv.create("dist_sync")).load_checkpoint(FOLDER / "store")
    for each in store, resumed:
        each.push(0, some_rows([2, store.rank], (50, 2), 5))
    assert np.array_equal(*(pulled(each, 0, mx.zeros((50, 2))) for each in (store, resumed)))
    if store.num_workers > 1:
        store.save_checkpoint(later := FOLDER / f"later {store.rank}")
        with fails(ValueError, "rank 0 loads a checkpoint with checksum"):
            resumed.load_checkpoint(later if is_last(store) else FOLDER / "store")


def check_one_ranks_fault_fails_all_and_changes_nothing(store):
    last, table = store.num_workers - 1, mx.Table(3, num_ids=100, sharded=True)
    (_, first), (_, second) = table.forward([1, 2]), table.forward([3, 4])
    table.update(first, ONES)
    before = contents(table)

    def refused(kind, pattern, right, wrong):
        with fails(kind, pattern):
            (wrong if is_last(store) else right)()
        assert contents(table) == before

    def look():
        table.lookup([1])

    def update():
        table.update(first, ONES)

    def update_faster():
        table.set_optimizer("sgd", learning_rate=9)
        try:
            update()
        finally:
            table.set_optimizer("sgd", learning_rate=None)

    def load(name="absent"):
        table.load_checkpoint(FOLDER / name)

    def save():
        table.save_checkpoint(FOLDER / "absent/saved")

    refused(IndexError, "id 100 is out of range", look, lambda: table.lookup([100]))
    refused(TypeError, "ids must hold integers", look, lambda: table.lookup([0.5]))
    refused(ValueError, "gradient 0 has shape", update, lambda: table.update(first, ONES.T))
    refused(IndexError, "id -1", lambda: table.set_rows([7, 8], ONES), lambda: table.set_rows([-1, 8], ONES))
    refused(FileNotFoundError, "absent", load, load)
    refused(FileNotFoundError, "absent/saved", save, save)
    refused(ValueError, "dim is 0", lambda: mx.Table(3, sharded=True), lambda: mx.Table(0, sharded=True))
    for kind, words, wrong in (TypeError, "'float' object", {"dim": 3.0}), (ValueError, '"lr"', {"dim": 3, "lr": 1}):
        refused(kind, words, lambda: mx.Table(3, sharded=True), partial(mx.Table, sharded=True, **wrong))
    if not last:
        return
    refused(ValueError, f"rank 0 updates the table, but rank {last} makes a look-up", update, look)
    refused(ValueError, r"look-ups \[0\].*look-ups \[1\]", update, lambda: table.update(second, ONES))
    refused(ValueError, "learning_rate=0.1.*learning_rate=9", update, update_faster)
    refused(ValueError, "rank 0 makes a look-up, but .* gathers the whole table", look, table.state_dict)
    refused(ValueError, "seed=0.*seed=1", *[lambda: mx.Table(3, sharded=True, seed=int(is_last(store)))] * 2)
    table.save_checkpoint(FOLDER / "saved")
    refused(ValueError, "loads the table with .*saved, but .*other", lambda: load("saved"), lambda: load("other"))


def check_a_rank_that_runs_out_of_memory_fails_all(store):
    table = mx.Table(1 << 16, sharded=True, optimizer="adam")
    _, lookup = table.forward(np.arange(500 * store.num_workers * (store.rank == 0))[None], pooling="sum")
    with short_of_memory(store), fails(MemoryError, "out of memory"):
        table.update(lookup, np.ones((1, 1 << 16)))
    assert (table.num_rows, table.steps) == (0, 0)


def check_a_rank_that_frees_its_table_or_is_interrupted_has_left(store):
    if store.num_workers == 1:
        return
    freed, table = mx.Table(3, sharded=True), mx.Table(3, sharded=True)
    _, lookup = table.forward(IDS)
    mark = FOLDER / "interrupted"
    if is_last(store):
        del freed
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with fails(KeyboardInterrupt, ""):
            table.update(lookup, np.ones((len(IDS), 3)))
        mark.touch()
    else:
        while not mark.exists():
            time.sleep(0.02)
        for call in lambda: freed.lookup([1]), lambda: table.update(lookup, np.ones((len(IDS), 3))):
            with fails(mx.MXNetError, f"rank {store.num_workers - 1} has left"):
                call()
    assert table.num_rows == 0
    store.barrier()


def check_ranks_that_wait_in_different_objects_get_an_error(store):
    if store.num_workers in (1, 4):
        return
    table, other = mx.Table(3, sharded=True), mx.kv.create("dist_sync")
    with fails(mx.MXNetError, f"wait for each other.*rank 0 makes a look-up .*, but rank {store.num_workers - 1} sums"):
        store.allreduce(ONES) if is_last(store) else table.lookup([1])
    # A rank that is only late is no error.
    time.sleep(2.5 * is_last(store))
    other.barrier()


if __name__ == "__main__":
    run_checks({name: value for name, value in globals().items() if getattr(value, "__module__", "") == __name__})
