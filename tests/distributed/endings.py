"""Ranks that start or end in the way that the first argument names."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import mxbridge as mx
from distributed.rank import fails, say


def creates():
    store = mx.kv.create("dist_sync")
    paths = {word for word in Path("/proc/self/maps").read_text().split() if "/libmpi." in word}
    say(f"rank {store.rank} of {store.num_workers} with {sorted(paths)}")
    return store


def is_killed():
    store = creates()
    if store.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    store.barrier()


def raises():
    if creates().rank == 1:
        raise RuntimeError("a bug in the program")
    time.sleep(1000)


def returns_early():
    store = creates()
    if store.rank != 1:
        with fails(mx.MXNetError, "rank 1 has left"):
            store.barrier()
        with fails(mx.MXNetError, "rank 1 has left"):
            mx.kv.create("dist_sync")


def is_late():
    store = creates()
    store.barrier()
    started, used = time.monotonic(), time.process_time()
    time.sleep(store.rank)
    store.barrier()
    assert time.monotonic() - started > 0.5, "the barrier did not wait"
    assert time.process_time() - used < 0.25, "the barrier kept a core busy"


def shows_its_sockets():
    """Prints the addresses of the launcher's sockets, and of every process down to this one."""
    store, process, inodes = creates(), Path("/proc/self"), set()
    while process.joinpath("comm").read_text() != "timeout\n":
        inodes |= {link.resolve().name for link in process.glob("fd/*")}
        process = Path("/proc", process.joinpath("stat").read_text().rsplit(")")[-1].split()[1])
    for table in Path("/proc/net").glob("[tu][cd]p*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in inodes:
                say(f"socket at {fields[1].split(':')[0]}")
    store.barrier()


def shares_mpi():
    from mpi4py import MPI

    store, world = creates(), MPI.COMM_WORLD
    assert (store.rank, store.num_workers) == (world.rank, world.size)
    # It would take the store's first message, if that came on this communicator.
    anything = world.irecv()
    value = mx.ones(100)
    store.init(0, value)
    store.pushpull(0, value)
    assert value.asnumpy().tolist() == [world.allreduce(1)] * 100
    world.send("mine", (world.rank + 1) % world.size)
    assert anything.wait() == "mine"
    return store


def starts_mpi_before_mpi4py():
    creates()
    return shares_mpi()


def finalizes_mpi():
    from mpi4py import MPI

    store = shares_mpi()
    MPI.Finalize()
    for call in store.barrier, creates:
        with fails(mx.MXNetError, "finalized"):
            call()
    store.pull(0, mx.ones(100))


def is_interrupted_in_its_first_store():
    """Without a thread of the library's in MPI, the others learn of it when rank 0 exits."""
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if world.rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with fails(KeyboardInterrupt, ""):
            mx.kv.create("dist_sync")
        world.send("late enough", 1)
    else:
        world.recv()
        with fails(mx.MXNetError, "rank 0 has left"):
            mx.kv.create("dist_sync")
        say("told")


def has_one_mpi_thread():
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    stores, refusals = [shares_mpi()], []

    def elsewhere():
        with fails(mx.MXNetError, "MPI_THREAD_SERIALIZED"):
            stores[0].barrier()
        stores.pop().pull(0, mx.ones(100))
        refusals.append(True)

    thread = threading.Thread(target=elsewhere)
    thread.start()
    thread.join()
    assert refusals
    creates().barrier()


if __name__ == "__main__":
    never_freed = globals()[sys.argv[1]]()
