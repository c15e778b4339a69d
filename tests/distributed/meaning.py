"""A rank that checks its store, bit for bit, against a local one that is given every rank's values."""

import os
import threading

import mxbridge as mx
import numpy as np
from distributed.rank import assert_alike, noise, pulled, run_checks, some_rows

TABLE = (50, 3)


class Pair:
    """Each method takes a function from a rank to its values."""

    def __init__(self, store):
        self.store, self.alone, self.values = store, mx.kv.create("local"), {}

    def init(self, values_of):
        for store, values in (self.store, values_of(self.store.rank)), (self.alone, values_of(0)):
            store.init(list(values), list(values.values()))
        self.values |= values
        self.check()

    def push(self, values_of):
        everyones = [values_of(rank) for rank in range(self.store.num_workers)]
        own = everyones[self.store.rank]
        self.store.push(list(own), list(own.values()))
        self.alone.push(list(own), [[values[key] for values in everyones] for key in own])
        self.check()

    def check(self):
        for key, value in self.values.items():
            assert_alike(self.store, self.alone, key, value)


def check_init_takes_rank_0s_value_and_a_push_sums_over_values_and_ranks(store):
    ranks, out = store.num_workers, np.zeros(3)
    store.broadcast("w", np.full(3, 7.0 + store.rank), out)
    assert out.tolist() == [7] * 3
    store.pushpull("w", [np.full(3, 10.0**store.rank), np.arange(3.0)], out)
    assert out.tolist() == [int("1" * ranks) + ranks * i for i in range(3)]


def check_every_dtype_and_size_is_summed_in_rank_order(store):
    dtypes = ["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]
    # Some ranks get no piece of the small ones. The long one takes several rounds.
    cases = [(shape, dtype) for dtype in dtypes for shape in [(), (0, 2), (5, 7), (70_001,)]]
    cases.append(((400_003,), "float32"))
    pair = Pair(store)
    pair.init(lambda rank: {key: noise([rank, key], *case) for key, case in enumerate(cases)})
    pair.push(lambda rank: {key: noise([rank, key, 1], *case) for key, case in enumerate(cases)})
    for key in range(4):
        pair.push(lambda rank, key=key: {key: noise([rank, 2], *cases[key])})


def check_ranks_may_differ_in_layout_and_in_the_order_of_keys(store):
    pair = Pair(store)
    pair.init(lambda rank: {key: noise(rank, (4, 4)) for key in "abc"})
    pair.push(lambda rank: {key: noise([rank, ord(key)], (4, 4)).T for key in ("abc", "cab", "bca")[rank]})


def check_the_store_keeps_what_was_pushed(store):
    value = mx.ones(100_000)
    store.init(0, value)
    store.push(0, value)
    value += 5
    assert (pulled(store, 0, value) == store.num_workers).all()


def check_rows_are_united_and_a_rank_may_push_none(store):
    pair = Pair(store)
    pair.init(lambda rank: {key: some_rows([rank, key], TABLE, (9 * key + 5 * rank) % 50) for key in range(3)})
    for counts in (20, 0, 35), (0, 50, 1), (0, 0, 0), (50, 50, 50):
        pair.push(lambda rank, counts=counts: {k: some_rows([rank, k], TABLE, counts[rank - k]) for k in (0, 1, 2)})


def check_one_dense_value_makes_the_sum_dense(store):
    pair = Pair(store)
    pair.init(lambda rank: {key: noise(rank, TABLE) for key in range(3)})
    pair.push(lambda rank: {k: noise(k, TABLE) if k == rank else some_rows(rank, TABLE, 8) for k in range(3)})


def check_a_csr_value_comes_from_rank_0(store):
    Pair(store).init(lambda rank: {0: some_rows(rank, TABLE, 3 + rank).tostype("default").tostype("csr")})


def check_optimizers_step_once_on_the_sum(store):
    pair = Pair(store)
    pair.init(lambda rank: {"dense": noise(rank, (20_000,)), "table": some_rows(rank, TABLE, 50)})
    for name, settings in ("sgd", {"momentum": 0.9}), ("adam", {}), ("adagrad", {}):
        for each in store, pair.alone:
            each.set_optimizer(name, learning_rate=0.1, **settings)
        for n in range(3):
            pair.push(lambda rank, n=n: {"table": some_rows([rank, n], TABLE, 9), "dense": noise([rank, n], 20_000)})


def check_the_updater_runs_once_and_may_call_the_store(store):
    seen = []

    def update(key, pushed, stored):
        seen.append((key, pushed.asnumpy().tolist()))
        store.barrier()
        stored += pushed

    store.init(3, mx.ones(1))
    store.set_updater(update)
    store.push(3, [mx.ones(1), mx.ones(1)])
    assert seen == [(3, [2 * store.num_workers])]
    assert pulled(store, 3, mx.ones(1)) == 1 + 2 * store.num_workers


def check_a_pull_is_not_collective(store):
    store.init(0, mx.ones(TABLE).tostype("row_sparse"))
    rows = mx.sparse.zeros("row_sparse", TABLE)
    for _ in range(store.rank):
        store.row_sparse_pull(0, rows, row_ids=[store.rank])
        assert rows.indices.asnumpy().tolist() == [store.rank]
        assert pulled(store, 0, rows).all()
    store.barrier()


def check_threads_may_share_a_store_or_each_have_one(store):
    stores, one, errors = [store, store, mx.kv.create("dist_device_sync")], mx.ones(9), []

    def push(store):
        try:
            for _ in range(10):
                store.push(0, one)
        except mx.MXNetError as error:
            errors.append(error)

    for each in stores[1:]:
        each.init(0, 0 * one)
        each.set_optimizer("sgd", learning_rate=-1)
    threads = [threading.Thread(target=push, args=(each,)) for each in stores]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert not errors
    assert [pulled(each, 0, one)[0] / store.num_workers for each in stores] == [20, 20, 10]


def check_freed_stores_give_their_communicators_back(store):
    # MPICH has room for about 2,000. More than two ranks would spend seconds on this.
    for _ in range(2100 if store.num_workers == 2 and "MPI_LOCALNRANKS" in os.environ else 5):
        assert mx.kv.create("dist_sync").rank == store.rank


if __name__ == "__main__":
    run_checks(globals())
