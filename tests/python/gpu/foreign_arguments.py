"""A foreign GPU tensor that is passed straight to a call is its owner's again once the call returns."""

import mxbridge as mx
import pytest
import tvm_ffi
from python.gpu.peer import COUNT, Described, StrictProducer, driver
from python.stand_ins import Producer

SEVENS = [7] * COUNT


class DeviceNDArray(Described):
    __module__ = "numba.cuda.cudadrv.devicearray"


@pytest.fixture(params=["table", "interface", "numba", "tvm-ffi", "unknown"])
def owner(request, peer, client):
    """A tensor with sevens queued on it, its address, its owner's stream, and whether we can learn that stream."""
    if request.param == "unknown":
        producer = StrictProducer(peer)
        yield producer, producer.address, peer.stream, False
        return
    address, stream = peer.allocate(), 1 if request.param == "numba" else peer.stream
    peer.queue("cusimFill", address, 7, stream)
    tensor = {
        "table": lambda: client.producer(stream, data=address, device=(2, 0)),
        "interface": lambda: Described(address, stream=stream),
        "numba": lambda: DeviceNDArray(address, stream=None),
        "tvm-ffi": lambda: tvm_ffi.from_dlpack(Producer(address, (2, 0)).capsule()),
    }[request.param]()
    with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", 0), stream if request.param == "tvm-ffi" else 0):
        yield tensor, address, stream, True


def through_a_store(tensor, *, pushes):
    store, out = mx.kv.create("device"), mx.zeros(COUNT, mx.gpu())
    store.init(0, out if pushes else tensor)
    if pushes:
        store.push(0, tensor)
    store.pull(0, out)
    return out


def assigned(tensor):
    out = mx.zeros(COUNT, mx.gpu())
    out[:] = tensor
    return out


READERS = {
    "init": lambda tensor: through_a_store(tensor, pushes=False),
    "push": lambda tensor: through_a_store(tensor, pushes=True),
    "assignment": assigned,
    "array": lambda tensor: mx.array(tensor, mx.gpu()),
    "cast": lambda tensor: mx.asarray(tensor, dtype="int32"),
    "another GPU": lambda tensor: mx.asarray(tensor, device=mx.gpu(1)),
    "pinned": lambda tensor: mx.asarray(tensor, device=mx.cpu_pinned()),
    "sparse parts": lambda tensor: mx.sparse.row_sparse_array((tensor, [0, 1, 2, 3]), (COUNT,), mx.gpu()),
    "summed sparse parts": lambda tensor: mx.sparse.row_sparse_array((tensor, [3, 2, 1, 0]), ctx=mx.gpu(), copy=False),
    "sparse from dense": lambda tensor: mx.sparse.row_sparse_array(tensor, ctx=mx.gpu()),
}


@pytest.mark.parametrize("reader", READERS)
def test_the_owner_may_overwrite_a_source(peer, owner, reader):
    tensor, address, stream, is_known = owner
    with mx.cuda.stream(peer.new_stream()):
        queued = driver.cusimCount(b"queued")
        result = READERS[reader](tensor)
        # Reading row ids from a GPU makes the host wait anyway.
        assert driver.cusimCount(b"queued") > queued or not is_known or "sparse" in reader, "the host waited"
    peer.queue("cusimFill", address, 0, stream)
    assert result.tolist() == SEVENS


def test_the_owner_may_read_what_was_pulled(peer, owner):
    tensor, address, stream, is_known = owner
    store = mx.kv.create("device")
    with mx.cuda.stream(peer.new_stream()):
        store.init(0, mx.full(COUNT, 3, mx.gpu()))
        queued = driver.cusimCount(b"queued")
        store.pull(0, tensor)
        assert (driver.cusimCount(b"queued") > queued) == is_known
    assert peer.read(address, stream) == [3] * COUNT


def test_a_read_only_import_is_handed_back_by_an_export_that_has_to_copy(peer):
    address = peer.allocate()
    peer.queue("cusimFill", address, 7)
    array = mx.asarray(Described(address, data=(address, True), stream=peer.stream))
    with mx.cuda.stream(peer.new_stream()):
        result = array.copy()
    array.__dlpack__(stream=peer.stream)
    peer.queue("cusimFill", address, 0)
    assert result.tolist() == SEVENS
