"""Waits, failures that they report, and signal handlers and finalizers that interrupt them."""

import ctypes
import gc
import pickle
import signal
import sys
import threading
from contextlib import contextmanager

import mxbridge as mx
import numpy as np
import pytest
from programs import ROOT
from python.stand_ins import Pending, alarm


def pull_rows(ids):
    store = mx.kv.create("local")
    store.init(0, mx.ones((4, 2)).tostype("row_sparse"))
    store.row_sparse_pull(0, mx.sparse.zeros("row_sparse", (4, 2)), row_ids=ids)


def push_to_an_updater(value):
    store = mx.kv.create("local")
    store.init(0, mx.zeros(2))
    store.set_updater(lambda *_: None)
    store.push(0, value)


WAITS = {
    "wait_to_read": mx.NDArray.wait_to_read,
    "wait_to_write": mx.NDArray.wait_to_write,
    "waitall": lambda _: mx.waitall(),
    "asnumpy": mx.NDArray.asnumpy,
    "__dlpack__": np.from_dlpack,
    "__dlpack__ with a copy": lambda a: a.__dlpack__(copy=True),
    "__array__": np.asarray,
    "repr": repr,
    "assignment": lambda a: a.__setitem__(..., [1, 2]),
    "tostype": lambda a: a.tostype("row_sparse"),
    "sparse parts": lambda a: mx.sparse.row_sparse_array((a[None], [1]), (3, 2)).asnumpy(),
    "pickle": pickle.dumps,
    "save": lambda a: mx.save("a.params", [a]),
    "row ids": pull_rows,
    "updater": push_to_an_updater,
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_lets_other_threads_run_and_ends_on_ctrl_c(wait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = mx.zeros(2)
    pending = Pending(array)
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        WAITS[wait](array)
    pending.finish_soon()
    WAITS[wait](array)
    assert pending.is_finished


def test_another_extensions_wait_is_not_interrupted(library_path):
    array, statuses = mx.zeros(2), []
    pending = Pending(array)
    wait = ctypes.CDLL(str(library_path)).MXNDArrayWaitToRead
    threading.Timer(0.6, pending.finish).start()
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        statuses.extend(map(wait, [array.handle]))
    assert statuses == [0]


@pytest.mark.parametrize("wait", ["wait_to_read", "wait_to_write", "waitall"])
def test_a_wait_is_not_overtaken_by_later_work(wait):
    array, later = mx.zeros(2), []
    first = Pending(array)

    def queue_more(*_):
        # This ends only after the wait has. It starts once the first has ended, a few checks for signals later.
        threading.Timer(0.2, first.finish).start()
        later.append(threading.Thread(target=lambda: later.append(Pending(array))))
        later[0].start()

    with alarm(queue_more):
        WAITS[wait](array)
    later[0].join()
    later[1].finish()


def test_a_signal_handler_may_use_the_array_that_is_waited_for():
    array = mx.zeros(2)
    pending = Pending(array)

    def overwrite(*_):
        pending.finish()
        array[...] = [3, 4]
        assert array.tolist() == [3, 4]

    with alarm(overwrite):
        assert array.tolist() == [3, 4]


def test_failed_work_is_reported_once():
    array = mx.zeros(2)
    Pending(array).fail("out of ink")
    with pytest.raises(mx.MXNetError, match="out of ink"):
        array.asnumpy()
    array.wait_to_read()


def test_a_failed_result_never_replaces_a_checkpoint(tmp_path):
    path, size = tmp_path / "a.params", 1 << 17
    mx.save(path, [mx.ones(size)])
    result = mx.take(mx.ones(size), mx.full(size, size, dtype="int64"), mode="raise")
    with pytest.raises(IndexError):
        mx.waitall()
    for _ in range(2):
        for use in (lambda: mx.save(path, [result]), lambda: (result * 2).sum().item(), lambda: np.from_dlpack(result)):
            with pytest.raises(IndexError, match="no values until"):
                use()
    assert mx.load(path)[0].sum().item() == size
    result[:] = 2
    assert result.sum().item() == 2 * size


@contextmanager
def between_all_bytecodes(intruder):
    """Calls `intruder` wherever a signal handler or a finalizer could run in the package."""

    def trace(frame, _event, _argument):
        if not frame.f_globals.get("__name__", "").startswith("mxbridge"):
            return None
        frame.f_trace_opcodes = True
        intruder()
        return trace

    previous = sys.gettrace()
    gc.collect()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def save_and_load(path, name, length):
    mx.save(path, {name: mx.ones(length)})
    return {key: value.tolist() for key, value in mx.load(path).items()}


def failure_of(axis):
    with pytest.raises(mx.MXNetError) as raised:
        mx.ones(2).transpose([axis])
    return str(raised.value)


CALLS_WITH_KEPT_RESULTS = {
    "pickle": lambda _, length: pickle.loads(pickle.dumps(mx.ones(length))).tolist(),
    "load": lambda folder, length: save_and_load(folder / f"{length}.params", "w" * length, length),
    "error": lambda _, length: failure_of(length),
}


@pytest.mark.parametrize("call", CALLS_WITH_KEPT_RESULTS)
def test_a_handler_does_not_replace_the_result_that_a_call_is_about_to_read(call, tmp_path):
    make = CALLS_WITH_KEPT_RESULTS[call]
    expected = make(tmp_path, 3)
    with between_all_bytecodes(lambda: make(tmp_path, 50)):
        found = make(tmp_path, 3)
    assert found == expected


def test_a_long_wait_inside_a_producers_method_checks_for_signals_safely(script):
    """The extension calls the method, and ctypes then releases the GIL without the extension knowing."""
    printed = script(f"""
        import sys, threading
        sys.path.insert(0, {str(ROOT / "tests")!r})
        import mxbridge as mx
        from python.stand_ins import Pending

        class Late:
            def __dlpack_device__(self):
                return 1, 0

            def __dlpack__(self, **request):
                array = mx.ones(2)
                threading.Timer(0.3, Pending(array).finish).start()
                return array.asnumpy().__dlpack__(**request)

        print(mx.from_dlpack(Late()).tolist())
    """)
    assert printed.strip() == "[1.0, 1.0]"
