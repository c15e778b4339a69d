"""A job whose rank 0 gets a signal while it waits for the others. They come only once it has dealt with that.

The ranks tell each other through files in the folder that MARKS names, so that rank 0 makes no call into MPI meanwhile.
"""

import contextlib
import ctypes
import itertools
import os
import signal
import time
from pathlib import Path

import mxbridge as mx
from distributed.rank import fails, pulled, run_checks
from mxbridge._constants import MXErrorKind_Deadlock

TABLE = mx.ones((3, 2))
numbers = itertools.count()


def meet_outside_mpi(store):
    folder = Path(os.environ["MARKS"], str(next(numbers)))
    (folder / str(store.rank)).mkdir(parents=True)
    while len(list(folder.iterdir())) < store.num_workers:
        time.sleep(0.005)


@contextlib.contextmanager
def soon(handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    yield
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0, "the call did not wait"


def interrupted(store, own_call, their_call=None):
    if store.rank == 0:
        with soon(signal.default_int_handler), fails(KeyboardInterrupt, ""):
            own_call(store)
        meet_outside_mpi(store)
    else:
        meet_outside_mpi(store)
        with fails(mx.MXNetError, "rank 0 has left"):
            (their_call or own_call)(store)
    meet_outside_mpi(store)


def check_an_interrupted_call_fails_on_all_ranks_and_changes_nothing(_):
    rows = TABLE.tostype("row_sparse")
    for own_call, their_call in [
        (lambda store: store.push(0, 2 * TABLE), None),
        (lambda store: store.push([0, 1], [rows, rows]), None),
        (lambda store: store.push(0, TABLE), lambda store: store.push(0, rows)),
        (lambda store: store.push(0, rows), lambda store: store.push(1, rows)),
        (lambda store: store.init(2, rows), None),
        # Rank 0 did reach the barrier, so the others learn of the interrupt in their next call.
        (lambda store: store.barrier(), lambda store: (store.barrier(), store.barrier())),
    ]:
        store = mx.kv.create("dist_sync")
        store.init([0, 1], [TABLE, rows])
        interrupted(store, own_call, their_call)
        with fails(mx.MXNetError, "has left"):
            store.push(0, TABLE)
        assert all((pulled(store, key, TABLE) == 1).all() for key in (0, 1))


def check_a_signal_handler_may_save_and_pull_but_not_push_during_a_wait(store):
    def handler(*_):
        store.save_optimizer_states(Path(os.environ["MARKS"], "state.params"))
        assert (pulled(store, 0, TABLE) == 1).all()
        with fails(mx.MXNetError, "signal handler"):
            store.push(0, TABLE)
        meet_outside_mpi(store)

    store.init(0, TABLE)
    store.set_optimizer("sgd", learning_rate=1)
    if store.rank == 0:
        with soon(handler):
            store.push(0, TABLE)
    else:
        meet_outside_mpi(store)
        store.push(0, TABLE)
    assert (pulled(store, 0, TABLE) == 1 - store.num_workers).all()


def check_a_signal_handler_may_not_create_a_store_during_another_creation(store: mx.kv.KVStore) -> None:
    def handler(*_: object) -> None:
        with fails(mx.MXNetError, "signal handler"):
            mx.kv.create("dist_sync")
        # A deadlock has no exception class of its own.
        assert ctypes.CDLL(os.environ["MXBRIDGE_LIBRARY"]).MXGetLastErrorKind() == MXErrorKind_Deadlock
        meet_outside_mpi(store)

    if store.rank == 0:
        with soon(handler):
            created = mx.kv.create("dist_sync")
    else:
        meet_outside_mpi(store)
        created = mx.kv.create("dist_sync")
    created.barrier()


def check_the_creation_of_a_store_can_be_interrupted(store):
    interrupted(store, lambda _: mx.kv.create("dist_sync"))
    store.barrier()


if __name__ == "__main__":
    run_checks(globals())
