"""Threads, memory over time, and the interpreter's exit."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import mxbridge as mx
import numpy as np
import pytest
from programs import ROOT


def test_threads_share_arrays():
    total, source = mx.zeros(100_000), np.ones(100_000, "float32")

    def work(_):
        for _ in range(25):
            mx.add(total, mx.from_numpy(source), out=total)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    mx.waitall()
    assert total.min().item() == total.max().item() == 100 and source.flags.writeable


def test_a_million_round_trips_leave_memory_flat(script):
    growth = script("""
        import resource, sys, numpy as np, mxbridge as mx
        source = np.ones(16)

        def peak_after(trips):
            for _ in range(trips):
                np.from_dlpack(mx.from_dlpack(source))
            for _ in range(trips // 50):
                np.asarray(mx.from_numpy(source)[1:] + 1)
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        before, references = peak_after(10_000), sys.getrefcount(source)
        print(peak_after(1_000_000) - before)
        assert sys.getrefcount(source) == references
    """)
    assert int(growth) < 500_000  # Half a byte for each trip.


def run_to_exit(*parts, **options):
    source = "\n".join(["import numpy as np, mxbridge as mx", *map(textwrap.dedent, parts)])
    env = os.environ | {"PYTHONPATH": f"{os.path.dirname(mx.__path__[0])}{os.pathsep}{ROOT / 'tests'}"}
    return subprocess.Popen(
        [sys.executable, "-c", source], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


BUSY = """
    sources = [produce() for _ in range(3)]
    arrays = [mx.from_dlpack(sources[0]), mx.from_numpy(np.ones(1 << 20, "float32")), mx.ones(1 << 20)]
    capsules = [a.__dlpack__(max_version=v) for a in arrays for v in (None, (1, 0))]
    cycle = [np.from_dlpack(arrays[0]), np.asarray(arrays[1])]
    cycle.append(cycle)
    for _ in range(5):
        arrays[2] += mx.from_dlpack(produce())  # Only queued work holds these.
        arrays[2] += mx.from_numpy(np.ones(1 << 20, "float32"))
"""


@pytest.mark.parametrize(
    "producer",
    ["produce = lambda: np.ones(1 << 20, 'float32')", "import torch; produce = lambda: torch.ones(1 << 20)"],
)
def test_the_interpreter_exits_cleanly_with_arrays_capsules_and_queued_work(producer):
    if "torch" in producer:
        pytest.importorskip("torch")
    process = run_to_exit(producer, BUSY)
    assert (process.communicate(timeout=100)[0], process.returncode) == ("", 0)


def test_the_interpreter_exits_cleanly_while_daemon_threads_work_and_wait():
    process = run_to_exit("""
        import threading, time
        def work():
            while True:
                (mx.from_numpy(np.ones(100_000)) + 1).wait_to_read()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """)
    assert (process.communicate(timeout=100)[0], process.returncode) == ("", 0)


@pytest.mark.parametrize(
    "call",
    [
        "sparse + sparse",
        "dense + source",
        "mx.zeros(2)",
        "mx.zeros(2, dtype='complex64')",
        "mx.arange(2)",
        "mx.from_dlpack(source, copy=True)",
    ],
)
def test_the_interpreter_exits_cleanly_while_daemon_threads_run_python_code_that_the_extension_called(call):
    process = run_to_exit(f"""
        import sys, threading, time
        dense, source = mx.ones((2, 2)), np.ones((2, 2), "float32")
        sparse = dense.tostype("csr")
        def work():
            while True:
                {call}
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        sys.setswitchinterval(1e-5)
        for _ in range(8):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        sys.modules["slow_exit"] = SlowExit()
    """)
    assert (process.communicate(timeout=100)[0], process.returncode) == ("", 0)


def test_a_release_after_the_interpreter_has_finalized_touches_nothing():
    process = run_to_exit("""
        import ctypes
        from python.stand_ins import peek
        source = np.ones(4)
        managed = peek(mx.from_numpy(source).__dlpack__(max_version=(1, 0)))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(managed.capsule))
        ctypes.CDLL(None)["__cxa_atexit"](managed.deleter, ctypes.byref(managed), None)
    """)
    assert (process.communicate(timeout=100)[0], process.returncode) == ("", 0)


def test_a_failure_that_nothing_waited_for_is_printed_at_exit():
    process = run_to_exit("from python.stand_ins import Pending; Pending(mx.ones(1)).fail('out of ink')")
    assert "out of ink" in process.communicate(timeout=100)[0]


def test_ctrl_c_ends_an_exit_that_waits_for_stuck_work():
    process = run_to_exit("""
        import atexit, os, signal
        from python.stand_ins import Pending
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        Pending(mx.ones(1))
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0.1)
    """)
    assert "KeyboardInterrupt" in process.communicate(timeout=100)[0] and process.returncode == 0


def test_a_forked_child_computes(script):
    assert script("""
        import os, mxbridge as mx
        a = mx.ones(1 << 20) + 1
        a.wait_to_read()
        if os.fork() == 0:
            print((a + 1).max().item())
        else:
            assert os.wait()[1] == 0
    """) == ("3.0\n")
