"""Ctrl-C ends each wait for a file, and a signal handler may use the file that it interrupts."""

import io
import itertools
import os
import pickle
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
from files.samples import RECORDS, assert_raises, open_indexed, read_indexed, write_indexed, write_records
from mxbridge import recordio
from mxbridge.files import ArrayInfo, Writer
from mxbridge.recordio import MXIndexedRecordIO, MXRecordIO
from python.stand_ins import Pending, alarm

# A pipe holds less than this.
LARGE = np.zeros(1 << 20, "uint8")


def interrupt():
    raise KeyboardInterrupt


def soon(handler):
    return alarm(lambda *_: handler())


@pytest.fixture
def pipe():
    """Both ends of a pipe, and the path of each."""
    ends = os.pipe()
    yield *ends, *(f"/dev/fd/{end}" for end in ends)
    for end in ends:
        os.close(end)


WAITS = {
    "a record": lambda path: MXRecordIO(path, "r").read(),
    "room for a record": lambda path: MXRecordIO(path, "w").write(LARGE),
    "room for .params": lambda path: mx.save(path, LARGE),
    "room for .npz": lambda path: mx.save(path, LARGE, "npz"),
}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("has_other_end", [False, True])
def test_ctrl_c_ends_a_wait_for_a_pipe(wait, has_other_end):
    os.mkfifo("pipe")
    with open("pipe", "r+b", 0) if has_other_end else nullcontext(), pytest.raises(KeyboardInterrupt), soon(interrupt):
        WAITS[wait]("pipe")


def test_ctrl_c_ends_a_wait_for_an_array_and_the_writer_goes_on():
    array = mx.ones(2)
    pending = Pending(array)
    with Writer("a.npy", [ArrayInfo(None, "float32", (2,))]) as writer:
        for wait in (writer.write, pickle.dumps, lambda array: mx.save("b.npy", array)):
            with pytest.raises(KeyboardInterrupt), soon(interrupt):
                wait(array)
        pending.finish()
        writer.write(array)
    assert (os.listdir(), np.load("a.npy").tolist()) == (["a.npy"], [1, 1])


def test_ctrl_c_ends_a_long_save_and_leaves_no_file():
    with pytest.raises(KeyboardInterrupt), soon(interrupt):
        mx.save("a.params", [mx.ones((2, 2, 2, 2, 2, 2) * 3, dtype="uint8").T] * 20_000)
    assert os.listdir() == []


def test_ctrl_c_ends_a_wait_for_another_threads_read(pipe):
    _, writing, path, _ = pipe
    reader = MXRecordIO(path, "r")
    other = threading.Thread(target=reader.read)
    other.start()
    other.join(0.1)
    with pytest.raises(KeyboardInterrupt), soon(interrupt):
        reader.read()
    write_records([b"for the other thread"], f"/dev/fd/{writing}")
    other.join()


def test_an_interrupted_read_loses_no_part_of_its_record(pipe):
    _, writing, path, _ = pipe
    write_records([b"a whole record"])
    content, reader = Path("a.rec").read_bytes(), MXRecordIO(path, "r")
    os.write(writing, content[:12])
    with pytest.raises(KeyboardInterrupt), soon(interrupt):
        reader.read()
    os.write(writing, content[12:])
    assert reader.read() == b"a whole record"


def test_no_record_follows_one_that_was_interrupted(pipe):
    writer = MXRecordIO(pipe[3], "w")
    with pytest.raises(KeyboardInterrupt), soon(interrupt):
        writer.write(LARGE)
    assert_raises(OSError, "an earlier write stopped inside its record", writer.write, b"next")


def test_a_handler_may_use_and_close_the_file_that_it_interrupts(pipe):
    def check(file, use):
        def handler():
            assert_raises(mx.MXNetError, "in use by a call that this one has interrupted", use)
            file.close()
            interrupt()

        with pytest.raises(KeyboardInterrupt), soon(handler):
            use()

    reader, writer = MXRecordIO(pipe[2], "r"), MXRecordIO(pipe[3], "w")
    check(reader, reader.read)
    check(writer, lambda: writer.write(LARGE))
    arrays = Writer(pipe[3], [ArrayInfo(None, "uint8", LARGE.shape)])
    check(arrays, lambda: arrays.write(LARGE))


def test_a_handler_may_write_the_array_whose_save_it_interrupts(pipe):
    def handler():
        array[...] = 1
        mx.waitall()
        interrupt()

    array = mx.array(LARGE)
    with pytest.raises(KeyboardInterrupt), soon(handler):
        mx.save(pipe[3], array)


def with_handler_at(step, handler, call):
    """Calls `handler` before one bytecode of the package's, as a signal would. Returns whether there were so many."""
    steps, package = itertools.count(), os.path.dirname(recordio.__file__)

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode" and frame.f_code.co_filename.startswith(package) and next(steps) == step:
            handler()
        return trace

    sys.settrace(trace)
    try:
        with suppress(mx.MXNetError):
            call()
    finally:
        sys.settrace(None)
    return next(steps) > step


@pytest.mark.parametrize("action", ["write_idx", "write", "close", "reset"])
def test_a_handler_that_uses_a_writer_between_any_two_bytecodes_leaves_a_right_index(action):
    def handler():
        with suppress(mx.MXNetError):
            getattr(writer, action)(*{"write_idx": [2, b"2" * 20], "write": [b"not listed"]}.get(action, []))

    for step in itertools.count():
        with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
            writer.write_idx(0, b"")
            if not with_handler_at(step, handler, lambda: writer.write_idx(1, b"1" * 10)):
                break
            if writer.is_open:
                writer.write_idx(3, b"3" * 30)
        assert read_indexed() == {key: b"%d" % key * 10 * key for key in writer.keys}, step
    assert step > 50


def test_ctrl_c_in_write_idx_lists_the_key_everywhere_or_nowhere():
    class Interrupted(io.FileIO):
        def write(self, line):
            super().write(line)
            interrupt()

    with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer, Interrupted("a.idx", "a") as interrupted:
        writer._index_writer.file = interrupted
        assert_raises(KeyboardInterrupt, None, writer.write_idx, 1, b"first try")
        writer._index_writer.file = writer.fidx
        writer.write_idx(1, b"second try")
    assert (writer.keys, read_indexed()) == ([1], {1: b"second try"})


@pytest.mark.parametrize("is_file_object", [False, True])
def test_a_handler_that_reads_between_any_two_bytecodes_takes_no_record_twice(is_file_object):
    def read():
        with suppress(mx.MXNetError):
            taken.append(reader.read())

    write_indexed(RECORDS)
    for step in itertools.count():
        reader, taken = (
            MXRecordIO(io.BytesIO(Path("a.rec").read_bytes()), "r") if is_file_object else open_indexed(),
            [],
        )
        if not with_handler_at(step, read, read):
            break
        assert sorted([*taken, *iter(reader.read, None)]) == sorted(RECORDS.values()), step
    assert step > 5


@pytest.mark.parametrize("early", [0, 12])
def test_ctrl_c_just_before_a_record_comes_does_not_lose_it(pipe, early):
    def interrupt_and_send():
        # The signal goes to this thread, so only the bytes wake the read.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR2)
        os.write(writing, content[early:])

    _, writing, path, _ = pipe
    write_records([b"first", b"second"])
    content, reader = Path("a.rec").read_bytes(), MXRecordIO(path, "r")
    os.write(writing, content[:early])
    sender = threading.Timer(0.22, interrupt_and_send)
    # A background job ignores SIGINT.
    previous = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    sender.start()
    try:
        assert_raises(KeyboardInterrupt, None, reader.read)
    finally:
        sender.join()
        signal.signal(signal.SIGUSR2, previous)
    assert (reader.tell(), reader.read()) == (0, b"first")
