"""Ctrl-C, signal handlers and the interpreter's exit, while a store is at work."""

import contextlib
import ctypes
import signal
import sys
import threading
import weakref

import mxbridge as mx
import pytest
from programs import run
from python.stand_ins import alarm


def store_with(updater):
    store = mx.kv.create()
    store.init([0, 1], [mx.zeros(1)] * 2)
    store.set_updater(updater)
    return store


def values_of(store):
    outs = [mx.zeros(1), mx.zeros(1)]
    store.pull([0, 1], outs)
    return [out.item() for out in outs]


@contextlib.contextmanager
def busy_store():
    """Gives a store whose updater is stalled on another thread, and the event that lets it go on."""
    started, goes_on = threading.Event(), threading.Event()

    def add(key, pushed, stored):
        started.set()
        assert goes_on.wait(60)
        stored += pushed

    store = store_with(add)
    thread = threading.Thread(target=store.push, args=(0, mx.ones(1)))
    thread.start()
    started.wait()
    try:
        yield store, goes_on
    finally:
        goes_on.set()
        thread.join()


def test_ctrl_c_between_two_calls_of_an_updater_is_raised_by_the_push():
    # The callback of a weak reference is called from C when the sum is freed, and this one runs no Python code.
    press_ctrl_c = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyErr_SetInterrupt", ctypes.pythonapi))
    references = []
    store = store_with(lambda key, pushed, stored: references.append(weakref.ref(pushed, press_ctrl_c)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        store.push([0, 1], [mx.ones(1)] * 2)
    signal.signal(signal.SIGINT, before)
    assert len(references) == 1


@pytest.mark.parametrize("call", ["updater", "optimizer", "save"])
def test_ctrl_c_ends_a_wait_for_another_threads_updater_and_changes_nothing(call, tmp_path):
    with busy_store() as (store, _):
        if call != "updater":
            store.set_optimizer("sgd")
        with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
            store.save_optimizer_states(tmp_path / "state") if call == "save" else store.push(1, mx.ones(1))
    assert values_of(store) == [1, 0] and not list(tmp_path.iterdir())


def test_a_signal_handler_may_push_to_the_store_that_its_thread_waits_for():
    with busy_store() as (store, goes_on), alarm(lambda *_: (goes_on.set(), store.push(1, mx.full(1, 10)))):
        store.push(1, mx.ones(1))
    assert values_of(store) == [1, 11]


@pytest.mark.parametrize("work", ["time.sleep(0.001)", "sum(range(1000)) and None", "store.pull(0, pushed)"])
def test_the_interpreter_exits_while_a_daemon_thread_is_in_an_updater(work):
    program = f"""
import threading, time, mxbridge as mx
store, value, started = mx.kv.create(), mx.ones(4), threading.Event()
store.init(0, value)
def update(key, pushed, stored):
    started.set()
    while True:
        {work}
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)
store.set_updater(update)
threading.Thread(target=store.push, args=(0, value), daemon=True).start()
started.wait()
time.slow = Slow()  # The interpreter gives up the GIL as it exits, and so meets the thread.
print("done")
"""
    assert run(sys.executable, "-c", program, timeout=60) == "done\n"


def test_a_handlers_push_to_the_key_that_is_being_updated_is_refused_and_not_lost():
    def handler(*_):
        with pytest.raises(mx.MXNetError, match="in the updater of key 0"):
            store.push([1, 0], [mx.ones(1)] * 2)
        store.push(1, mx.ones(1))

    def add(key, pushed, stored):
        total = stored + pushed
        if key == 0 and not interrupted:
            interrupted.append(True)
            signal.raise_signal(signal.SIGUSR1)
        stored[:] = total

    store, interrupted = store_with(add), []
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        store.push(0, mx.ones(1))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert values_of(store) == [1, 1]
