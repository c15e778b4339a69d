"""cpu_shared arrays across processes. c_tests/shared_memory.c has the rules for descriptors."""

import socket
import sys
from ctypes import c_int
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import mxbridge as mx
import pytest
from mxbridge import _c_api as c
from mxbridge._library import new_array
from programs import run

WORKERS = """
import multiprocessing, os, sys
import mxbridge as mx

def work(given, view, pipe):
    given += 2
    given.wait_to_read()
    view -= 1
    sent, plain = pipe.recv()
    sent[:] = 7
    plain[:] = 7
    mx.waitall()
    pipe.send(mx.full(2, 3, ctx=mx.cpu_shared()))
    pipe.recv()

def held():
    descriptors = [os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd")]
    return [line for line in [*descriptors, *open("/proc/self/maps")] if "memfd:mxbridge" in line]

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    given, sent, plain = mx.ones(2, ctx=mx.cpu_shared()), mx.ones(2, ctx=mx.cpu_shared()), mx.ones(2)
    ours, theirs = context.Pipe()
    child = context.Process(target=work, args=(given, given.reshape(1, 2), theirs))
    child.start()
    theirs.close()
    ours.send((sent, plain))
    returned = ours.recv()
    child.kill()
    child.join()
    print(given.tolist(), sent.tolist(), plain.tolist(), returned.tolist(), returned.context, bool(held()))
    del given, sent, returned
    mx.waitall()
    print(held())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_shares_memory_that_outlives_a_killed_maker_and_then_goes(method):
    Path("workers.py").write_text(WORKERS)
    assert run(sys.executable, "workers.py", method).splitlines() == [
        "[2.0, 2.0] [7.0, 7.0] [1.0, 1.0] [3.0, 3.0] cpu_shared(0) True",
        "[]",
    ]


NAMED = """
from multiprocessing.reduction import ForkingPickler
import mxbridge as mx
print(ForkingPickler.loads(ForkingPickler.dumps(mx.ones(2, mx.Context("cpu_shared")))).context)
"""


def test_an_array_on_a_context_that_was_made_by_name_is_shared_too():
    assert run(sys.executable, "-c", NAMED) == "cpu_shared(0)\n"


def test_a_view_at_an_offset_is_not_sent_as_a_silent_copy():
    with pytest.raises(BufferError, match="share the whole array"):
        ForkingPickler.dumps(mx.ones(4, ctx=mx.cpu_shared())[1:])


IN_MXNET = """
import array, socket, sys
import mxnet as mx, numpy as np
channel = socket.socket(fileno=int(sys.argv[1]))
mx.npx.reset_np()
(descriptor,) = array.array("i", channel.recvmsg(1, socket.CMSG_LEN(4))[1][0][2])
given = mx.nd.NDArray(mx.nd.ndarray._new_from_shared_mem(0, descriptor, (3,), np.float32))
given *= 2
made = (given + 1).as_in_context(mx.Context("cpu_shared", 0))
mx.nd.waitall()
descriptors = array.array("i", [made._to_shared_mem()[1]])
channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
del given, made
mx.nd.waitall()
"""


@pytest.mark.parametrize("peer", ["mxnet1", "mxnet2"])
def test_memory_is_shared_with_a_real_mxnet_process(peer, request):
    array, pid, descriptor = mx.array([1, 2, 3], ctx=mx.cpu_shared()), c_int(), c_int()
    c.MXNDArrayGetSharedMemHandle(array, pid, descriptor)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        socket.send_fds(ours, [b"."], [descriptor.value])
        request.getfixturevalue(peer).python("-c", IN_MXNET, theirs.fileno(), pass_fds=[theirs.fileno()])
        (received,) = socket.recv_fds(ours, 1, 1)[1]
    assert array.tolist() == [2, 4, 6]
    assert new_array(c.MXNDArrayCreateFromSharedMem, 0, received, (c_int * 1)(3), 1, 0).tolist() == [3, 5, 7]
