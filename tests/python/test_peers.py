"""Real libraries exchange arrays with the package: the same address and values, and one release."""

import gc
import os
import textwrap
import weakref

import array_api_strict
import jax
import jax.numpy as jnp
import ml_dtypes
import mxbridge as mx
import numpy as np
import pyarrow
import pytest
import tvm_ffi
from python.stand_ins import address_of, live_handles

NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
STANDARD = [*NUMBERS, "bool", "complex64", "complex128"]
NUMPY = [*STANDARD, "float16"]
SMALL_FLOATS = ["bfloat16", *(f"float8_{n}" for n in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"))]

# Each works on NumPy's arrays and on ours.
DENSE = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "scalar": lambda a: a[0, 0, 0, ...],
}
FORWARD = DENSE | {
    "stepped": lambda a: a[:, ::2, 1::2],
    "column": lambda a: a[:, 1, 2],
    "empty": lambda a: a[:, :0],
}
LAYOUTS = FORWARD | {"reversed": lambda a: a[::-1, :, ::-2]}

# Each peer's dtypes, its layouts, and its importer.
PEERS = {
    "numpy": (NUMPY, LAYOUTS, np.from_dlpack),
    "array_api_strict": (STANDARD, LAYOUTS, array_api_strict.from_dlpack),
    "tvm_ffi": ([*NUMBERS, "bool", "float16", *SMALL_FLOATS], LAYOUTS, tvm_ffi.from_dlpack),
    "jax": ([*NUMPY, *SMALL_FLOATS, "float8_e3m4", "float8_e4m3"], DENSE, jnp.from_dlpack),
    "torch": (NUMPY + SMALL_FLOATS, FORWARD, lambda x: pytest.importorskip("torch").from_dlpack(x)),
}


def cube(dtype):
    return (np.arange(24) % 7 * 3 + 1).reshape(2, 3, 4).astype(getattr(ml_dtypes, dtype, dtype))


def assert_same(array, expected):
    got = array.asnumpy()
    assert (got.dtype, got.shape, got.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(("peer", "layout"), [(peer, layout) for peer in PEERS for layout in PEERS[peer][1]])
def test_our_memory_goes_to_a_peer_and_comes_back(peer, layout):
    dtypes, layouts, take = PEERS[peer]
    for dtype in dtypes:
        ours, expected = layouts[layout](mx.array(cube(dtype))), layouts[layout](cube(dtype))
        with jax.enable_x64():
            theirs = take(ours)
        assert tuple(theirs.shape) == expected.shape and dtype in str(theirs.dtype)
        back = mx.from_dlpack(theirs)
        assert_same(back, expected)
        if expected.size:
            assert (address_of(back), back.strides) == (address_of(ours), ours.strides)


@pytest.mark.parametrize("layout", [*LAYOUTS, "fortran", "broadcast", "unaligned"])
@pytest.mark.parametrize("take", [mx.from_dlpack, mx.asarray, mx.from_numpy])
@pytest.mark.parametrize("give", [np.from_dlpack, np.asarray])
def test_numpys_memory_comes_to_us_and_goes_back(layout, take, give):
    arrange = {
        **LAYOUTS,
        "fortran": np.asfortranarray,
        "broadcast": lambda a: np.broadcast_to(a[0, 0], (5, 4)),
        "unaligned": lambda a: np.frombuffer(bytearray(b"\0" + a.tobytes()), a.dtype, offset=1),
    }[layout]
    for dtype in NUMPY + SMALL_FLOATS * (np.from_dlpack != give and mx.from_dlpack != take):
        source = arrange(cube(dtype))
        was_writable = source.flags.writeable
        ours = take(source)
        assert_same(ours, source)
        back = give(ours)
        assert back.dtype == source.dtype == ours.dtype
        if source.size:
            assert (back.ctypes.data, back.strides) == (source.ctypes.data, source.strides)
            assert back.flags.writeable == was_writable != ours.read_only


@pytest.mark.parametrize("layout", FORWARD)
def test_pytorchs_memory_comes_to_us(torch, layout):
    for dtype in NUMPY:
        expected = FORWARD[layout](cube(dtype))
        tensor = torch.from_numpy(expected)
        ours = mx.from_dlpack(tensor)
        assert_same(ours, expected)
        assert address_of(ours) == (tensor.data_ptr() if expected.size else None)


def test_writes_cross_in_both_directions(torch):
    tensor = torch.zeros(2, 3)
    ours = mx.from_dlpack(tensor.T)
    ours[2] += 5
    ours.wait_to_read()
    assert tensor.tolist() == [[0, 0, 5], [0, 0, 5]]
    torch.from_dlpack(ours[0]).fill_(1)
    assert ours.tolist() == [[1, 1], [0, 0], [5, 5]]


def test_what_pytorch_refuses_to_export_stays_refused(torch):
    for tensor in torch.ones(2, requires_grad=True), torch.tensor([1j]).conj(), torch.ones(2).to_sparse():
        with pytest.raises(BufferError, match="Can't export"):
            mx.from_dlpack(tensor)


def test_pytorchs_functions_take_a_full_reduction_as_a_number(torch):
    ours = mx.array([1, 3], dtype="float64")
    assert torch.eye(2)[ours.argmax(), :].tolist() == [0, 1] and (torch.ones(2) * ours.max()).dtype == torch.float32


def test_a_packed_dtype_passes_through_and_prints(torch):
    source = torch.arange(8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    ours = mx.from_dlpack(source)
    assert repr(ours) == "NDArray(shape=(8,), dtype=<code 17, 4 bits, 2 lanes>, ctx=cpu(0))"
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr()) == (source.dtype, source.data_ptr())


def test_jaxs_memory_comes_to_us():
    source = jnp.arange(6.0).reshape(2, 3)
    ours = mx.from_dlpack(source)
    assert address_of(ours) == source.unsafe_buffer_pointer() and ours.tolist() == source.tolist()


def test_jax_reads_a_read_only_array():
    ours = mx.asarray(np.frombuffer(np.float32([1, 2]).tobytes(), np.float32))
    assert jnp.from_dlpack(ours).tolist() == [1, 2]


def test_a_jax_that_sends_no_max_version_gets_a_copy_of_a_read_only_array():
    ours = mx.asarray(np.broadcast_to(np.float32(2), (2, 3)))

    class Unversioned:
        __dlpack_device__ = ours.__dlpack_device__

        def __dlpack__(self, stream=None, **ignored):
            return ours.__dlpack__(stream=stream)

    assert jnp.from_dlpack(Unversioned()).tolist() == [[2] * 3] * 2


@pytest.mark.parametrize("dtype", [*NUMBERS, "float16"])
def test_pyarrow_shares_in_both_directions(dtype):
    column = pyarrow.array(cube(dtype).ravel())[3:]
    ours = mx.from_dlpack(column)
    assert_same(ours, cube(dtype).ravel()[3:])
    assert address_of(ours) == column.buffers()[1].address + 3 * np.dtype(dtype).itemsize

    vector, cuboid = mx.array(cube(dtype).ravel()), mx.array(cube(dtype))
    assert pyarrow.Array.from_dlpack(vector).buffers()[1].address == address_of(vector)
    for layout in "contiguous", "transposed", "stepped":
        view = LAYOUTS[layout](cuboid)
        back = mx.from_dlpack(pyarrow.Tensor.from_dlpack(view))
        assert_same(back, LAYOUTS[layout](cube(dtype)))
        assert address_of(back) == address_of(view)


def test_pyarrows_memory_is_released_with_our_last_view():
    before = pyarrow.total_allocated_bytes()
    view = mx.from_dlpack(pyarrow.array(range(1000)))[5:]
    assert pyarrow.total_allocated_bytes() > before
    del view
    assert pyarrow.total_allocated_bytes() == before


@pytest.mark.parametrize("peer", PEERS)
def test_the_owner_lives_until_the_last_of_a_chain_is_gone(peer):
    source = np.from_dlpack(mx.arange(16))  # Aligned, so JAX shares it.
    owner, before = weakref.ref(source), live_handles()
    last = mx.from_dlpack(PEERS[peer][2](mx.from_dlpack(source)))[3:]
    del source
    gc.collect()
    assert owner() is not None and last[0].item() == 3
    del last
    gc.collect()
    assert owner() is None and live_handles() < before


WITH_MXNET = """
    import mxnet, numpy as np, mxbridge
    assert np.__version__ == "1.23.5"

    for dtype in "float32", "float64", "float16", "uint8", "int8", "int32", "int64":
        theirs = mxnet.nd.array([[1, 2], [3, 4]], dtype=dtype)
        ours = mxbridge.from_dlpack(theirs.to_dlpack_for_write())
        ours[0] += 10
        back = mxnet.nd.from_dlpack(ours.to_dlpack_for_write())
        assert theirs.asnumpy().tolist() == [[11, 12], [3, 4]] and ours.dtype == back.dtype == np.dtype(dtype)
        del theirs
        back[1] = 7
        back.wait_to_read()
        assert ours.tolist() == [[11, 12], [7, 7]]

    # MXNet writes and reads bool only in an encoding that DLPack has since replaced.
    flags = mxbridge.from_dlpack(mxnet.nd.array([1, 0], dtype="bool").to_dlpack_for_read())
    assert flags.dtype == bool and flags.tolist() == [True, False]
    try:
        mxnet.nd.from_dlpack(flags.to_dlpack_for_read())
    except mxnet.MXNetError:
        print("bool refused")

    # This NumPy knows no max_version, and its DLPack has neither bool nor read-only arrays.
    source = np.arange(6.0).reshape(2, 3).T
    assert np.from_dlpack(mxbridge.from_dlpack(source)).ctypes.data == source.ctypes.data
    assert np.asarray(mxbridge.asarray(source > 2)).tolist() == (source > 2).tolist()
    borrowed = mxbridge.from_numpy(source)
    np.asarray(borrowed)[0] = 9
    assert not source.flags.writeable and (borrowed + source)[0].tolist() == [18, 18]
    del borrowed
    assert source.flags.writeable and "dtype=float32" in repr(mxbridge.array([1]))
"""


@pytest.mark.parametrize("version", ["mxnet1", "mxnet2"])
def test_mxnet_itself_and_numpy_1_23_exchange_with_us_in_one_process(request, version):
    mxnet = request.getfixturevalue(version)
    path = f"{mxnet.root}{os.pathsep}{os.path.dirname(mx.__path__[0])}"
    assert mxnet.python("-c", textwrap.dedent(WITH_MXNET), env={"PYTHONPATH": path}) == "bool refused\n"
