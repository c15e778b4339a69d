"""What a save does to whatever is at its path."""

import multiprocessing
import os
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mxbridge as mx
import pytest
from files.samples import MATRIX, assert_raises, assert_same, sparse, values, write_records
from mxbridge.commands import main
from mxbridge.files import ArrayInfo, Writer
from python.stand_ins import Pending

ROOT_ID, NOBODY_ID = 0, 65534
ACCESS_LIST = "system.posix_acl_access"

REPLACERS = {
    "save": lambda: mx.save("old.idx", MATRIX),
    "records": lambda: write_records([b"new"], "old.idx"),
    "index": lambda: main(["index", "-f", "a.rec", "old.idx"]),
}


def access(path):
    status = os.stat(path)
    return status.st_uid, status.st_gid, status.st_mode


def make_old(user, mode):
    """Only root can give a file away. Any other user keeps it, which still tests the mode."""
    Path("old.idx").write_bytes(b"old" * 1000)
    if os.geteuid() == ROOT_ID:
        os.chown("old.idx", user, user)
    os.chmod("old.idx", mode)
    return access("old.idx")


@pytest.mark.parametrize("replace", REPLACERS)
def test_a_replaced_file_keeps_its_owner_and_mode(replace):
    write_records([b"one"])
    before = make_old(NOBODY_ID, 0o750)
    REPLACERS[replace]()
    assert access("old.idx") == before
    assert b"old" not in Path("old.idx").read_bytes()


def test_a_user_who_saves_over_anothers_file_leaves_it_theirs():
    def save_as_nobody():
        if os.geteuid() == ROOT_ID:
            os.setuid(NOBODY_ID)
        mx.save("old.idx", MATRIX)

    # Unlike pytest's own, this directory can be reached by any user.
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.chmod(".", 0o1777)
        before = make_old(ROOT_ID, 0o666)
        mx.save("expected", MATRIX)
        child = multiprocessing.get_context("fork").Process(target=save_as_nobody)
        child.start()
        child.join()
        assert (child.exitcode, access("old.idx"), len(os.listdir())) == (0, before, 2)
        assert Path("old.idx").read_bytes() == Path("expected").read_bytes()


def test_a_replaced_file_keeps_its_access_control_list():
    """The mode shows the list's mask as the group's bits, so without the list the group would gain access."""
    make_old(ROOT_ID, 0o600)
    entries = [(1, 6, -1), (2, 6, NOBODY_ID), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    wanted = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("old.idx", ACCESS_LIST, wanted)
    except OSError:
        pytest.skip("the file system has no access control lists")
    mx.save("old.idx", MATRIX)
    assert os.getxattr("old.idx", ACCESS_LIST) == wanted


@pytest.mark.parametrize("make_file", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
@pytest.mark.parametrize("directory", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_a_descriptors_path_reaches_the_descriptor(make_file, directory):
    with make_file(dir=".", buffering=0) as file:
        path = f"{directory}/{file.fileno()}"
        file.write(bytes(1000))
        with pytest.raises(ZeroDivisionError), Writer(path, [ArrayInfo(None, "float32", (3, 3))]) as writer:
            writer.write(MATRIX)
            raise ZeroDivisionError
        assert os.pread(file.fileno(), 2000, 0) == bytes(1000)
        mx.save(path, {"a": MATRIX}, "npz")
        assert_same(mx.load_frombuffer(os.pread(file.fileno(), 2000, 0)), {"a": MATRIX})
        write_records([b"abcd"], path)
        assert os.pread(file.fileno(), 2000, 0) == b"\x0a\x23\xd7\xce\4\0\0\0abcd"
    assert os.listdir() == []


def test_a_descriptor_that_appends_keeps_what_its_file_has():
    mx.save("a.npy", MATRIX)
    with open("a.npy", "ab") as file:
        mx.save(f"/dev/fd/{file.fileno()}", MATRIX.T, "npy")
    assert_same(mx.load("a.npy"), [MATRIX, MATRIX.T])


@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_any_format_goes_through_a_named_pipe_and_a_socket(format):
    arrays = {"narrow": values("uint8"), "wide": values("int64", (300, 300))}
    os.mkfifo("pipe")
    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor() as pool, theirs, theirs.makefile("rb") as incoming:
        received = [pool.submit(Path("pipe").read_bytes), pool.submit(incoming.read)]
        with ours:
            for path in ("pipe", f"/dev/fd/{ours.fileno()}"):
                mx.save(path, arrays, format)
        assert_same([mx.load_frombuffer(content.result()) for content in received], [arrays] * 2)


@pytest.mark.parametrize("format", ["params", "npz"])
def test_one_failed_save_reports_the_failures_of_all_its_arrays_and_leaves_the_old_file(format):
    mx.save("a", MATRIX)
    arrays = {"first": mx.ones(2), "second": mx.ones(2), "csr": sparse("csr")}
    failing = [arrays["first"], arrays["second"], arrays["csr"].data]
    for number, array in enumerate(failing):
        Pending(array).fail(f"failure {number}")
    assert_raises(mx.MXNetError, 'a: array "first": .*failure 0', mx.save, "a", arrays, format)
    assert_same(mx.load("a"), [MATRIX])
    mx.save("a", arrays, format)
    assert_same(mx.load("a"), arrays)


def test_a_result_that_was_never_written_fails_every_save():
    mx.save("a", MATRIX)
    source = mx.ones(2)
    pending = Pending(source)
    result = source + 1
    pending.fail("out of ink")
    for _ in range(2):
        assert_raises(mx.MXNetError, "out of ink", mx.save, "a", [source, result])
    assert_same(mx.load("a"), [MATRIX])
