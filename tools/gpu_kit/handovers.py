"""Hand-overs with PyTorch, CuPy and JAX, on side streams and under a graph capture.

A check first holds up a stream, so that a missing wait gives a wrong value. It then asks whether that stream is still
busy, which shows that the host did not wait.
"""

import ctypes
import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import checks
import mxbridge as mx
import numpy as np
from peers import BUSY_CYCLES, SIZE, CuPy, Peer, Torch

GPU = mx.gpu(0)


def values(array: mx.NDArray) -> set[float]:
    return set(array.tolist())


def ready(value: float) -> mx.NDArray:
    array = mx.full(SIZE, value, GPU)
    array.wait_to_read()
    return array


def refused(words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except mx.MXNetError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error said {words!r}")


# With a library whose arrays can be written. Each returns whether the host got ahead of the GPU.


def their_tensor_crosses_three_streams(peer: Peer, a: Any, b: Any, c: Any) -> bool:
    tensor = peer.full(0)
    mx.waitall()
    with peer.on(a), mx.cuda.stream(b):
        peer.stall()
        tensor += 1
        array = mx.from_dlpack(tensor)
        array *= 10
    with peer.on(c):
        found = peer.from_dlpack(array)
        found += 100
        is_ahead = peer.is_busy(a)
        assert peer.values(found) == {110}
    return is_ahead


def our_array_crosses_three_streams(peer: Peer, a: Any, b: Any, c: Any) -> bool:
    first = ready(0)
    with peer.on(a), mx.cuda.stream(a):
        peer.stall()
        first += 1
    with peer.on(b), mx.cuda.stream(c):
        tensor = peer.from_dlpack(first)
        tensor *= 10
        last = mx.from_dlpack(tensor)
        last += 100
    is_ahead = peer.is_busy(a)
    assert values(last) == {110}
    return is_ahead


def a_source_may_change_once_the_call_returns(peer: Peer, a: Any, b: Any, _: Any) -> bool:
    store, assigned, source, pulled = mx.kv.create("device"), ready(0), peer.full(1), peer.full(0)
    store.init("pushed", assigned)
    mx.waitall()
    with peer.on(b):
        peer.stall()
    with peer.on(a), mx.cuda.stream(b):
        copy = mx.from_dlpack(source, copy=True)
        source += 1
        assigned[:] = source
        source += 1
        store.push("pushed", source)
        source *= 0
        store.pull("pushed", pulled)
        is_ahead = peer.is_busy(b)
        assert peer.values(pulled) == {3}
    assert (values(copy), values(assigned)) == ({1}, {2})
    return is_ahead


def a_loop_of_exports_reuses_no_block_under_the_consumer(peer: Peer, a: Any, _: Any, __: Any) -> bool:
    total = peer.full(0)
    mx.waitall()
    with peer.on(a):
        peer.stall()
        # 384 MiB, which is more than the pool keeps waiting for pending GPU work.
        for step in range(12):
            total += peer.from_dlpack(mx.full(8 << 20, step, GPU)[:SIZE])
        is_ahead = peer.is_busy(a)
        assert peer.values(total) == {66}
    # With an older driver, the host has to wait for the GPU.
    return is_ahead or driver_version() < 12050


def ready_arrays_are_handed_over_in_a_capture(peer: Peer, *_: Any) -> bool:
    ours, theirs, imported = mx.full(SIZE, 1, GPU), peer.full(0), []

    def body() -> None:
        tensor = theirs
        tensor += peer.from_dlpack(ours)
        imported.append(mx.from_dlpack(tensor))
        again = peer.from_dlpack(imported[0])
        again *= 10
        refused("capturing a CUDA graph", lambda: mx.array(tensor, GPU))
        refused("capturing a CUDA graph", lambda: imported[0] + 1)

    peer.values(theirs)
    run = peer.capture(body)
    run()
    run()
    assert values(imported[0]) == {110}
    return True


def rows_are_pushed_to_the_store_and_pulled(peer: Peer, a: Any, b: Any, _: Any) -> bool:
    shape, rows = (1_000_000, SIZE // 4), [999_999, 7, 0, 7]
    store, out = mx.kv.create("device"), mx.sparse.zeros("row_sparse", shape, GPU)
    store.init(0, out)
    with peer.on(a), mx.cuda.stream(b):
        gradient = peer.full(1)
        peer.stall()
        gradient += 1
        store.push(0, mx.sparse.row_sparse_array((gradient.reshape(4, -1), rows), shape, GPU))
        gradient *= 0
        store.row_sparse_pull(0, out, row_ids=[7, 3, 999_999])
    assert out.indices.tolist() == [3, 7, 999_999] and [values(row) for row in out.data] == [{0}, {4}, {2}]
    return True


def twice(check: Callable[[Peer, Any, Any, Any], bool], make_peer: Callable[[], Peer]) -> None:
    """The first run loads kernels and fills pools, either of which may wait for the whole GPU."""
    peer = make_peer()
    streams = [peer.new_stream() for _ in range(3)]
    mx.cuda.load_kernels(GPU)
    peer.busy_cycles = 1
    check(peer, *streams)
    peer.busy_cycles = BUSY_CYCLES
    assert check(peer, *streams), "the host waited for the GPU"
    mx.waitall()


# With PyTorch alone


def a_pinned_tensor_is_pinned_and_may_be_refilled() -> None:
    peer = Torch()
    stream = peer.new_stream()
    for is_warm in (False, True):
        pinned = peer.torch.full((SIZE,), 3.0, pin_memory=True)
        with peer.on(stream), mx.cuda.stream(stream):
            peer.stall()
            array = mx.from_dlpack(pinned)
            copy = array.copyto(GPU)
        pinned *= 0
        assert peer.is_busy(stream) or not is_warm, "the host waited for the GPU"
        assert array.context == mx.cpu_pinned() and values(copy) == {3}


def a_missing_wait_would_show() -> None:
    """The control for the checks above: a held-up stream does give a wrong value to a consumer that does not wait."""
    peer, array, driver = Torch(), ready(0), ctypes.CDLL("libcuda.so.1")
    tensor, held_up, other = peer.from_dlpack(array), peer.new_stream(), peer.new_stream()
    mx.cuda.load_kernels(GPU)
    peer.values(tensor)
    with peer.on(held_up), mx.cuda.stream(held_up):
        peer.stall()
        array += 1
    # The simulated driver would abort on the race.
    set_simulator = getattr(driver, "cusimSet", lambda *_: None)
    set_simulator(b"abort", ctypes.c_int64(0))
    with peer.on(other):
        assert peer.values(tensor) == {0}
    set_simulator(b"abort", ctypes.c_int64(1))
    assert values(array) == {1}


def a_generic_stream_is_accepted() -> None:
    torch = Torch().torch
    stream = torch.cuda.Stream()
    generic = torch.Stream(stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type)
    with mx.cuda.stream(generic) as number:
        assert number == stream.cuda_stream


def a_negated_view_keeps_its_sign() -> None:
    peer = Torch()
    assert values(mx.array(peer.torch._neg_view(peer.full(2)), GPU)) == {-2}


def an_operator_on_a_capturing_stream_is_refused() -> None:
    peer, array = Torch(), ready(1)

    def body() -> None:
        with mx.cuda.stream(peer.torch.cuda.current_stream()):
            refused("capturing a CUDA graph", lambda: array + 1)
            tensor = peer.from_dlpack(array)
            tensor += 1

    peer.capture(body)()
    assert values(array) == {2}


# With JAX, which chooses its own streams. PyTorch holds ours up, and makes the capture.


def jax_numpy() -> Any:
    return importlib.import_module("jax").numpy


def a_jax_array_comes_in_read_only_on_a_side_stream() -> None:
    source = jax_numpy().full((SIZE,), 1.0)
    for _ in range(200):
        source = source + 1
    with mx.cuda.stream(Torch().new_stream()):
        array = mx.from_dlpack(source)
        assert (array.context, array.read_only, values(array * 2)) == (GPU, True, {402})
    refused("read-only", lambda: array.__iadd__(1))


def jax_follows_our_side_stream() -> None:
    peer, array = Torch(), ready(0)
    stream = peer.new_stream()
    with peer.on(stream), mx.cuda.stream(stream):
        peer.stall()
        array += 5
    assert set(np.asarray(jax_numpy().from_dlpack(array) + 1).tolist()) == {6}


def a_ready_jax_array_is_handed_over_in_a_capture() -> None:
    peer, source = Torch(), jax_numpy().full((SIZE,), 4.0).block_until_ready()
    total = peer.full(0)

    def body() -> None:
        with mx.cuda.stream(peer.torch.cuda.current_stream()):
            tensor = total
            tensor += peer.from_dlpack(mx.from_dlpack(source))

    peer.capture(body)()
    assert peer.values(total) == {4}


# With the driver alone


def driver_version() -> int:
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    return version.value


def arrays_work_in_an_attached_context() -> None:
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0 and driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    with mx.cuda.attach(context) as device:
        assert values(mx.from_dlpack((mx.ones(SIZE, device) + 1).__dlpack__(stream=1))) == {2}
    assert driver.cuCtxDestroy_v2(context) == 0 and values(ready(3)) == {3}


WITH_WRITABLE_ARRAYS = [
    their_tensor_crosses_three_streams,
    our_array_crosses_three_streams,
    a_source_may_change_once_the_call_returns,
    a_loop_of_exports_reuses_no_block_under_the_consumer,
    ready_arrays_are_handed_over_in_a_capture,
    rows_are_pushed_to_the_store_and_pulled,
]


def named(*functions: Callable[[], object]) -> dict[str, Callable[[], object]]:
    return {function.__name__: function for function in functions}


def with_peer(make_peer: Callable[[], Peer]) -> dict[str, Callable[[], object]]:
    return {check.__name__: partial(twice, check, make_peer) for check in WITH_WRITABLE_ARRAYS}


GROUPS = {
    "torch": with_peer(Torch)
    | named(
        a_pinned_tensor_is_pinned_and_may_be_refilled,
        a_missing_wait_would_show,
        a_generic_stream_is_accepted,
        a_negated_view_keeps_its_sign,
        an_operator_on_a_capturing_stream_is_refused,
    ),
    "cupy": with_peer(CuPy),
    "jax": named(
        a_jax_array_comes_in_read_only_on_a_side_stream,
        jax_follows_our_side_stream,
        a_ready_jax_array_is_handed_over_in_a_capture,
    ),
    "driver": named(arrays_work_in_an_attached_context),
}

if __name__ == "__main__":
    checks.main(GROUPS[sys.argv[1]], sys.argv[2:])
