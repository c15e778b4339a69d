"""The package's stream paths. The simulated driver aborts on a race, so a missing order cannot pass."""

import ctypes
import sys
import threading
from types import SimpleNamespace

import mxbridge as mx
import numpy as np
import pytest
from mxbridge.errors import CopyRequiredError
from python.gpu.peer import COUNT, Described, Peer, StrictProducer, call, current_device, driver, host_waits, made_by
from python.stand_ins import IS_COPIED, V1, Pending, Producer, address_of, peek

SEVENS, EIGHTS = [7] * COUNT, [8] * COUNT


def queued_sevens(peer):
    """An array whose write is still queued, on a stream that nothing else follows."""
    with mx.cuda.stream(peer.new_stream()):
        return mx.full(COUNT, 7, mx.gpu(peer.device))


def managed_sevens(peer):
    address = peer.allocate("cuMemAllocManaged", 1)
    peer.queue("cusimFill", address, 7, stream=1)
    return Producer(address, (13, 0))


def test_devices_are_counted_and_measured():
    free, total = mx.cuda.memory_info(1)
    assert mx.cuda.device_count() == 2 and 0 < free <= total == 1 << 30
    mx.cuda.empty_cache(mx.gpu(1))


def test_arrays_compute_print_and_move_between_contexts():
    a = mx.array(np.arange(6, dtype="int32").reshape(2, 3), mx.gpu(1))
    a[:, 0] = [7, 8]
    a[0] += np.int32([1, 1, 1])
    moved = (a.T * 2).as_in_context(mx.gpu(0)).copyto(mx.cpu_pinned())
    assert moved.tolist() == np.asarray(a.T * 2).tolist() == [[16, 16], [4, 8], [6, 10]]
    assert repr(a[1, ::-1]) == "NDArray([5, 4, 8], dtype=int32, ctx=gpu(1))"
    assert (a.__dlpack_device__(), moved.__dlpack_device__()) == ((2, 1), (1, 0))
    with pytest.raises(CopyRequiredError):
        np.asarray(a, copy=False)


@pytest.mark.parametrize("stream", [None, 1, 2, "the peer's"])
def test_an_export_orders_the_consumers_stream_and_the_host_does_not_wait(peer, stream):
    stream = peer.stream if isinstance(stream, str) else stream
    array, waits = queued_sevens(peer), host_waits()
    managed = peek(array.__dlpack__(stream=stream, max_version=V1))
    assert host_waits() == waits and tuple(managed.tensor.device) == (2, 0)
    assert peer.read(managed.tensor.data, stream or 1) == SEVENS


def test_stream_minus_1_orders_nothing(peer):
    array = queued_sevens(peer)
    address = peek(array.__dlpack__(stream=-1, max_version=V1)).tensor.data
    races = driver.cusimCount(b"races")
    driver.cusimSet(b"abort", ctypes.c_int64(0))
    try:
        peer.queue("cusimAdd", address, 1)
    except AssertionError:
        pass
    finally:
        driver.cusimSet(b"abort", ctypes.c_int64(1))
    assert driver.cusimCount(b"races") == races + 1


def test_stream_0_is_refused():
    with pytest.raises(ValueError, match="ambiguous"):
        mx.ones(1, mx.gpu()).__dlpack__(stream=0)


def test_an_export_waits_for_host_side_work_without_the_gil(peer):
    array = queued_sevens(peer)
    pending = Pending(array).finish_soon()
    array.__dlpack__(stream=peer.stream)
    assert pending.is_finished


def test_dl_device_copies_to_the_host_or_to_a_gpu(peer):
    assert np.from_dlpack(queued_sevens(peer), device="cpu").tolist() == SEVENS
    other = Peer(1)
    for array in queued_sevens(peer), mx.full(COUNT, 7):
        managed = peek(array.__dlpack__(dl_device=(2, 1), stream=other.stream, max_version=V1))
        assert (tuple(managed.tensor.device), managed.flags) == ((2, 1), IS_COPIED)
        assert other.read(managed.tensor.data) == SEVENS
    with pytest.raises(CopyRequiredError):
        queued_sevens(peer).__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize("ours", [1, 2, "new"])
def test_an_import_passes_our_stream_with_the_tensors_device_current(device, ours):
    peer = Peer(device)
    producer, ours = StrictProducer(peer), peer.new_stream() if ours == "new" else ours
    mx.ones(COUNT, mx.gpu(device)) + 1  # The first launch loads a module, which may wait.
    waits = host_waits()
    with mx.cuda.stream(ours, device):
        array = mx.from_dlpack(producer)
        result = array + 1
    assert host_waits() == waits and current_device() is None
    assert producer.requests == [{"stream": 1 if ours == 2 else ours, "max_version": (1, 1)}]
    assert (array.context, address_of(array), result.tolist()) == (mx.gpu(device), producer.address, EIGHTS)


def test_an_old_gpu_producer_still_gets_the_stream(peer):
    class Old(StrictProducer):
        def __dlpack__(self, stream=-1):
            return super().__dlpack__(stream=stream)

    assert mx.from_dlpack(Old(peer)).tolist() == SEVENS


def test_an_import_copies_to_the_device_that_is_asked_for(peer):
    for device in mx.cpu(), mx.gpu(1), mx.cpu_pinned():
        array = mx.from_dlpack(StrictProducer(peer), device=device)
        assert (array.context, array.tolist()) == (device, SEVENS)
    assert mx.from_dlpack(np.full(COUNT, 7), device=mx.gpu()).tolist() == SEVENS


def test_a_pinned_producer_gets_no_stream(peer):
    producer = Producer(peer.allocate("cuMemHostAlloc", 0), (3, 0))
    assert mx.from_dlpack(producer).context == mx.cpu_pinned()
    assert producer.requests == [{"max_version": (1, 1)}]


def test_a_pinned_export_waits_on_the_host_or_orders_a_stream(peer):
    pinned = queued_sevens(peer).copyto(mx.cpu_pinned())
    shared = np.from_dlpack(pinned, device="cpu", copy=False)
    assert shared.tolist() == SEVENS and shared.ctypes.data == address_of(pinned)
    pinned, waits = queued_sevens(peer).copyto(mx.cpu_pinned()), host_waits()
    managed = peek(pinned.__dlpack__(stream=peer.stream, dl_device=(3, 0), max_version=V1))
    assert host_waits() == waits and tuple(managed.tensor.device) == (3, 0)
    peer.queue("cusimAdd", managed.tensor.data, 1)


@pytest.mark.parametrize("device", [0, 1])
def test_managed_memory_is_ordered_on_the_way_in_and_waited_for_on_the_way_out(device):
    peer = Peer(device)
    producer = managed_sevens(peer)
    with mx.cuda.stream(peer.new_stream()):
        array = mx.from_dlpack(producer)
        array += 1
    assert (array.context, array.__dlpack_device__()) == (mx.gpu(device), (13, 0))
    assert tuple(peek(array.__dlpack__(max_version=V1)).tensor.device) == (13, 0)
    assert (ctypes.c_float * COUNT).from_address(address_of(array))[:] == EIGHTS


def test_managed_memory_is_relabelled_for_the_host_with_no_copy(peer):
    array = mx.from_dlpack(managed_sevens(peer))
    managed = peek(array.__dlpack__(dl_device=(1, 0), copy=False, max_version=V1))
    assert (tuple(managed.tensor.device), managed.tensor.data) == ((1, 0), address_of(array))
    assert mx.from_dlpack(array, device=mx.cpu(), copy=False).context == mx.cpu()
    assert np.asarray(array, copy=False).tolist() == SEVENS
    assert peek(array.__dlpack__(copy=True, max_version=V1)).tensor.data != address_of(array)


def test_the_cuda_array_interface_orders_and_names_the_legacy_stream(peer):
    array, waits = queued_sevens(peer).reshape(2, 2).T, host_waits()
    interface = array.__cuda_array_interface__
    assert host_waits() == waits
    described = {"shape": (2, 2), "strides": (4, 8), "typestr": "<f4", "data": (address_of(array), False)}
    assert interface == {**described, "version": 3, "stream": 1}
    assert peer.read(address_of(array), 1) == SEVENS
    assert mx.empty((0, 2), mx.gpu()).__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(mx.empty(1, mx.gpu(), "bfloat16"), "__cuda_array_interface__")


@pytest.mark.parametrize("device", [0, 1])
def test_asarray_takes_the_cuda_array_interface_and_follows_its_stream(device):
    peer = Peer(device)
    address = peer.allocate()
    peer.queue("cusimFill", address, 7)
    array = mx.asarray(Described(address + 12, strides=(-4,), stream=peer.stream))
    assert (array.context, array.strides, (array + 1).tolist()) == (mx.gpu(device), (-1,), EIGHTS)
    assert mx.asarray(Described(address, data=(address, True))).read_only
    assert mx.asarray(Described(0, shape=(0, 3))).shape == (0, 3)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stream": 0}, "stream 0"),
        ({"mask": object()}, "mask"),
        ({"strides": (3,)}, "whole"),
        ({"strides": (4, 4)}, "differ in length"),
        ({"typestr": "<U1"}, "no dtype"),
        ({"data": (4096, False)}, "MXCUDAPointerGetDevice"),
    ],
)
def test_an_interface_that_we_cannot_hold_is_refused(peer, fields, words):
    with pytest.raises(mx.MXNetError, match=words):
        mx.asarray(Described(peer.allocate(), **fields))


def test_a_producers_table_has_our_stream_follow_its_own(peer, client):
    address = peer.allocate()
    peer.queue("cusimFill", address, 7)
    producer = client.producer(peer.stream, data=address, device=(2, 0))
    with mx.cuda.stream(peer.new_stream()):
        assert (mx.from_dlpack(producer) + 1).tolist() == EIGHTS and not producer.requests


def test_our_table_orders_and_names_our_current_stream(peer, client):
    array, other = queued_sevens(peer), queued_sevens(peer)
    with mx.cuda.stream(peer.stream):
        assert client.work_stream((2, 0)) == peer.stream
        assert peer.read(client.view(array).data) == SEVENS
        managed = client.from_object(other)
        peer.queue("cusimAdd", managed.tensor.data, 1)
        back, made = client.to_object(managed), client.allocate((COUNT,), device=(2, 0))
    assert (back.tolist(), made.context) == (EIGHTS, mx.gpu())


@pytest.mark.parametrize("borrow", ["view", "from_object"])
def test_a_kernel_on_the_stream_that_our_table_named_comes_before_the_next_use(peer, client, borrow):
    def launch():
        array = mx.zeros(COUNT, mx.gpu())
        borrowed = getattr(client, borrow)(array)
        peer.queue("cusimFill", (borrowed if borrow == "view" else borrowed.tensor).data, 7, client.work_stream((2, 0)))
        if borrow != "view":
            borrowed.deleter(ctypes.addressof(borrowed))
        return array

    side = peer.new_stream()
    with mx.cuda.stream(peer.stream):
        assert peer.read(peek(launch().__dlpack__(stream=side, max_version=V1)).tensor.data, side) == SEVENS
        waited, kept = launch(), launch()
        waited.wait_to_read()
        assert peer.read(address_of(waited), side) == SEVENS
    assert kept.tolist() == SEVENS


def test_a_copy_for_a_consumer_is_made_on_its_stream(peer):
    array = queued_sevens(peer)
    array.wait_to_read()
    with mx.cuda.stream(busy := peer.new_stream()):
        with peer.current():
            call("cusimStall", ctypes.c_void_p(busy), ctypes.c_int64(1000))
        managed = peek(array.__dlpack__(stream=peer.stream, copy=True, max_version=V1))
        assert mx.cuda.current_stream() == busy
    assert peer.read(managed.tensor.data) == SEVENS and managed.flags == IS_COPIED
    with peer.current():
        assert driver.cuStreamQuery(ctypes.c_void_p(busy)) != 0, "the consumer waited for our stream"


def test_a_gpu_that_is_not_there_is_a_buffer_error():
    with pytest.raises(BufferError, match="bad device id"):
        mx.ones(1).__dlpack__(dl_device=(2, 2))
    with pytest.raises(BufferError, match="bad device id"):
        mx.from_dlpack(np.ones(1), device=mx.gpu(2))


def test_asking_for_the_device_is_no_export():
    mx.waitall()
    mx.cuda.empty_cache()
    before = driver.cusimCount(b"cuMemAlloc")
    assert {mx.empty(COUNT, mx.gpu()).__dlpack_device__() for _ in range(5)} == {(2, 0)}
    assert driver.cusimCount(b"cuMemAlloc") == before + 1


@pytest.mark.parametrize(
    "step",
    [
        lambda a: a.copy(),
        lambda a: a.T.reshape(-1),
        lambda a: mx.array(a, a.context, "float16"),
        lambda a: mx.full(list(a.shape), np.float32(2), a.context),
    ],
)
def test_temporaries_share_a_block_while_the_host_runs_ahead(step):
    array = mx.ones((64, 64), mx.gpu())
    step(array)
    before = driver.cusimCount(b"cuMemAlloc")
    for _ in range(20):
        step(array)
    assert driver.cusimCount(b"cuMemAlloc") == before


def test_a_pinned_producer_whose_capsule_says_cpu_is_pinned_and_may_be_refilled(peer):
    class Pinned(Producer):
        def __dlpack_device__(self):
            return (3, 0)

    address = peer.allocate("cuMemHostAlloc", 0)
    values, waits = (ctypes.c_float * COUNT).from_address(address), host_waits()
    values[:] = SEVENS
    array = mx.from_dlpack(Pinned(address))
    copy = array.copyto(mx.gpu())
    values[:] = EIGHTS
    assert (array.context, host_waits(), copy.tolist()) == (mx.cpu_pinned(), waits, SEVENS)


def test_an_interface_that_names_no_stream_follows_the_legacy_one(peer):
    address = peer.allocate()
    peer.queue("cusimFill", address, 7, stream=1)
    with mx.cuda.stream(peer.stream):
        assert mx.asarray(Described(address, stream=None)).tolist() == SEVENS


@pytest.mark.parametrize("is_current", [True, False])
def test_hand_overs_leave_a_capture_whole(peer, client, is_current):
    ours, address = queued_sevens(peer), peer.allocate()
    with peer.capturing(), mx.cuda.stream(peer.stream if is_current else 1):
        peer.queue("cusimAdd", peek(ours.__dlpack__(stream=peer.stream, max_version=V1)).tensor.data, 1)
        peer.queue("cusimFill", address, 7)
        by_table = client.producer(peer.stream, data=address, device=(2, 0))
        imports = [mx.from_dlpack(by_table), mx.asarray(Described(address, stream=peer.stream))]
        for array in imports:
            array.__dlpack__(stream=peer.stream)
        for call_that_reads in ours.__setitem__, mx.kv.create("device").init:
            with pytest.raises(NotImplementedError, match="capturing a CUDA graph"):
                call_that_reads(0, by_table)
        with pytest.raises(NotImplementedError, match="capturing a CUDA graph"):
            ours.__dlpack__(stream=peer.stream, copy=True)
    assert [array.tolist() for array in (ours, *imports)] == [EIGHTS, SEVENS, SEVENS]


def test_a_program_may_exit_during_a_capture(script):
    source = f"""
        import ctypes, sys
        sys.path[:0], sys.stderr = {sys.path}, sys.stdout
        import mxbridge as mx
        from python.gpu.peer import Peer, call

        peer, array = Peer(), mx.ones(4, mx.gpu())
        blocks = peer.current(), mx.cuda.stream(peer.stream)
        for block in blocks:
            block.__enter__()
        call("cuStreamBeginCapture_v2", ctypes.c_void_p(peer.stream), 0)
    """
    assert script(source) == ""


def test_kernels_can_be_loaded_ahead():
    mx.cuda.load_kernels(1)
    loads = driver.cusimCount(b"cuModuleGetFunction")
    assert (mx.arange(4, ctx=mx.gpu(1))[::-1].copy().astype("int8") + 1).tolist() == [4, 3, 2, 1]
    assert driver.cusimCount(b"cuModuleGetFunction") == loads


def test_a_stream_comes_in_many_forms_and_finds_its_device():
    number = Peer(1).stream
    for form in (
        number,
        SimpleNamespace(cuda_stream=number, device_index=1),
        SimpleNamespace(native_handle=number, device_index=1),
        SimpleNamespace(ptr=number, device_id=1),
        SimpleNamespace(handle=ctypes.c_void_p(number)),
        SimpleNamespace(__cuda_stream__=lambda: (0, number)),
    ):
        with mx.cuda.stream(form) as current:
            assert (mx.cuda.current_stream(), mx.cuda.current_stream(1), current) == (1, number, number)
        assert mx.cuda.current_stream(1) == 1


def test_streams_nest_belong_to_a_thread_and_are_restored_after_an_error(peer):
    elsewhere = []
    with pytest.raises(ZeroDivisionError), mx.cuda.stream(peer.stream):
        with mx.cuda.stream(SimpleNamespace(ptr=0, device_id=-1)):
            assert mx.cuda.current_stream() == 1
        thread = threading.Thread(target=lambda: elsewhere.append(mx.cuda.current_stream()))
        thread.start()
        thread.join()
        assert mx.cuda.current_stream() == peer.stream
        raise ZeroDivisionError
    assert elsewhere == [mx.cuda.current_stream()] == [1]


@pytest.mark.parametrize(("wrong", "error"), [("1", TypeError), (None, TypeError), (-1, ValueError)])
def test_what_is_no_stream_is_refused(wrong, error):
    with pytest.raises(error, match="CUDA stream"), mx.cuda.stream(wrong):
        pass


@pytest.mark.parametrize("how", ["current", "address", "handle"])
def test_an_attached_context_can_be_destroyed_after_the_block(how):
    call("cuInit", 0)
    context = made_by("cuCtxCreate_v2", 0, 1)
    producer = StrictProducer(Peer(1, context))
    argument = {"current": None, "address": context, "handle": SimpleNamespace(handle=context)}[how]
    with mx.cuda.attach(argument) as device:
        with mx.cuda.attach(argument):
            cycle = [mx.from_dlpack(producer) + 1]
        assert (device, cycle[0].tolist()) == (mx.gpu(1), EIGHTS)
        cycle.append(cycle)
        del cycle
    assert producer.releases == 1
    call("cuMemFree_v2", ctypes.c_void_p(producer.address))
    call("cuStreamDestroy_v2", ctypes.c_void_p(producer.peer.stream))
    call("cuCtxDestroy_v2", ctypes.c_void_p(context))
    assert mx.ones(1, mx.gpu(1)).item() == 1


def test_attaching_needs_a_context_and_no_arrays_in_the_old_one():
    with pytest.raises(mx.MXNetError, match="current"), mx.cuda.attach():
        pass
    _array, context = mx.ones(1, mx.gpu(1)), made_by("cuCtxCreate_v2", 0, 1)
    with pytest.raises(mx.MXNetError, match="array"), mx.cuda.attach():
        pass
    call("cuCtxDestroy_v2", ctypes.c_void_p(context))
