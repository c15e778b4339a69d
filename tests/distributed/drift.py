"""A rank whose values would come to differ from the last rank's. They stay identical, or all ranks get an error."""

import tempfile
from pathlib import Path

import mxbridge as mx
from distributed.faults import is_last
from distributed.rank import fails, pulled, run_checks

ONE = mx.ones(1)


def value_of(store, key=0):
    return pulled(store, key, ONE).item()


def add(_key, pushed, stored):
    stored += pushed


def check_optimizers_and_their_settings_must_agree(store):
    store.init(0, 0 * ONE)
    for set_on_the_last, theirs in [
        (lambda: store.set_optimizer("sgd", learning_rate=2), r"sgd\(.*learning_rate=2.0"),
        (lambda: store.set_optimizer("sgd", lazy_update=False), r"sgd\(.*lazy_update=false"),
        (lambda: store.set_optimizer("adam"), "adam"),
        (lambda: store.set_updater(add), "an updater"),
        (lambda: store.set_updater(None), "no updater or optimizer"),
    ]:
        store.set_optimizer("sgd", learning_rate=1, lazy_update=True)
        if is_last(store):
            set_on_the_last()
        with fails(ValueError, rf"rank 0 pushes with sgd\(.*, but rank {store.num_workers - 1} pushes with {theirs}"):
            store.push(0, ONE)
    store.set_optimizer("sgd", learning_rate=1.0 if store.rank else 1)
    store.push(0, ONE)
    assert value_of(store) == -store.num_workers


def check_loaded_state_must_agree(store):
    def load(momentum):
        with tempfile.TemporaryDirectory() as folder:
            mx.save(Path(folder, "state.params"), {"0:momentum": momentum * ONE, "0:steps": ONE.astype("int64")})
            store.load_optimizer_states(Path(folder, "state.params"))

    store.init(0, 0 * ONE)
    store.set_optimizer("sgd", momentum=0.5)
    for total in (4, 8):
        if is_last(store):
            load(8)
        for _ in range(2):
            with fails(ValueError, "disagree.*newly loaded state"):
                store.push(0, 0 * ONE)
            load(8 + store.rank)
        load(8)
        store.push(0, 0 * ONE)
        assert value_of(store) == total


def check_an_updater_that_raises_on_one_rank_ends_the_store_on_all(store):
    def update(key, pushed, stored):
        if is_last(store):
            raise ZeroDivisionError("on purpose")
        stored += pushed

    store.init(0, ONE)
    store.set_updater(update)
    with fails(ZeroDivisionError if is_last(store) else mx.MXNetError, "on purpose"):
        store.push(0, ONE)
    store.set_updater(add)
    with fails(mx.MXNetError, "has left.*on purpose.*values now differ"):
        store.push(0, ONE)
    assert value_of(store) == (1 if is_last(store) else 1 + store.num_workers)


def check_an_updater_that_raises_and_leaves_the_ranks_alike_fails_only_its_push(store):
    def update(key, pushed, stored):
        if key == 1 and (raises_everywhere or is_last(store)):
            raise ZeroDivisionError("on purpose")
        stored += pushed * (key == 0)

    store.init([0, 1], [0 * ONE, ONE])
    store.set_updater(update)
    for raises_everywhere in (True, False):
        with fails(ZeroDivisionError if raises_everywhere or is_last(store) else mx.MXNetError, "on purpose"):
            store.push([0, 1], [ONE, ONE])
    store.push(0, ONE)
    assert value_of(store) == 3 * store.num_workers


def check_work_that_an_updater_queued_fails_on_one_rank(store):
    ones = mx.ones(1 << 17)
    ids = ones.astype("int64") * (ones.size if is_last(store) else 1)
    store.init(0, ones)
    store.set_updater(lambda key, pushed, stored: stored.__iadd__(mx.take(pushed, ids, mode="raise")))
    with fails(mx.MXNetError, "values now differ"):
        store.push(0, ones)


def check_an_updater_that_raises_before_a_call_that_the_others_make_in_theirs(store):
    def update(key, pushed, stored):
        stored += store.rank
        if is_last(store):
            raise ZeroDivisionError("on purpose")
        store.barrier()

    store.init(0, ONE)
    store.set_updater(update)
    with fails(ZeroDivisionError if is_last(store) else mx.MXNetError, "on purpose"):
        store.push(0, ONE)
    with fails(mx.MXNetError, "has left"):
        store.barrier()


def check_an_updater_that_raises_before_the_others_call_another_store(store):
    def update(key, pushed, stored):
        if is_last(store) and raises:
            raise ZeroDivisionError("on purpose")
        other.pushpull(0, pushed, stored)

    other, raises = mx.kv.create("dist_sync"), False
    for each in store, other:
        each.init(0, ONE)
    store.set_updater(update)
    store.push(0, ONE)
    assert value_of(store) == store.num_workers**2
    raises = True
    with fails(ZeroDivisionError if is_last(store) else mx.MXNetError, "on purpose"):
        store.push(0, ONE)
    other.barrier()


if __name__ == "__main__":
    run_checks(globals())
