"""Real NumPy, PyTorch and JAX tensors pass through the C ABI with no copy."""

import ctypes
import gc
import importlib.util
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import ROOT

# The example's few lines of ctypes are the binding under test.
spec = importlib.util.spec_from_file_location("exchange", ROOT / "examples/exchange.py")
exchange = importlib.util.module_from_spec(spec)
spec.loader.exec_module(exchange)

MXNET_FLAGS = [
    *("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"),
    *("int16", "uint16", "uint32", "uint64", "bfloat16"),
]
NUMPY_DTYPES = [*MXNET_FLAGS[:-1], "complex64", "complex128"]
SMALL_FLOATS = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]
LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.swapaxes(0, 2),
    "stepped": lambda a: a[:, ::2, 1::2],
    "column": lambda a: a[:, 1, 2],
    "scalar": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}
NUMPY_LAYOUTS = LAYOUTS | {
    "reversed": lambda a: a[::-1, :, ::-2],
    "fortran": np.asfortranarray,
    "broadcast": lambda a: np.broadcast_to(a[0, 0], (5, 4)),
    "unaligned": lambda a: np.frombuffer(bytearray(b"\0" + a.tobytes()), a.dtype, offset=1),
}


@pytest.fixture
def take(library_path):
    """Imports a tensor. The test must leave no handle behind."""
    library = exchange.Library(library_path)
    gc.collect()
    before = library.live_handles()
    yield lambda tensor: exchange.Array(library, tensor)
    gc.collect()
    assert library.live_handles() == before


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def cube(dtype):
    return (np.arange(24) % 7 * 3).reshape(2, 3, 4).astype(dtype)


def copied_out(array, like):
    copy = np.empty(like.shape, like.dtype)
    array.call("MXNDArraySyncCopyToCPU", ctypes.c_void_p(copy.ctypes.data), ctypes.c_size_t(copy.size))
    return copy


def flag_of(array):
    flag = ctypes.c_int()
    array.call("MXNDArrayGetDType", ctypes.byref(flag))
    return flag.value


@pytest.mark.parametrize("layout", NUMPY_LAYOUTS)
def test_numpy_comes_back_as_the_same_memory(take, layout):
    for dtype in NUMPY_DTYPES:
        source = NUMPY_LAYOUTS[layout](cube(dtype))
        array = take(source)
        back = np.from_dlpack(array)
        np.testing.assert_array_equal(copied_out(array, source), source, strict=True)
        np.testing.assert_array_equal(back, source, strict=True)
        if source.size:
            assert (back.ctypes.data, back.strides) == (source.ctypes.data, source.strides)
            assert back.flags.writeable == source.flags.writeable


@pytest.mark.parametrize("layout", sorted(NUMPY_LAYOUTS.keys() - {"broadcast"}))
def test_a_write_through_the_library_reaches_numpy_and_nothing_beside_it(take, layout):
    ours, expected = cube("int16"), cube("int16")
    target, model = NUMPY_LAYOUTS[layout](ours), NUMPY_LAYOUTS[layout](expected)
    values = np.arange(100, 100 + target.size, dtype="int16")
    take(target).call("MXNDArraySyncCopyFromCPU", ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.size))
    model[...] = values.reshape(model.shape)
    np.testing.assert_array_equal(target, model)
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pytorch_comes_back_as_the_same_memory(take, torch, layout):
    for name in [*NUMPY_DTYPES, *SMALL_FLOATS]:
        source = LAYOUTS[layout](torch.from_numpy(cube("float32")).to(getattr(torch, name)))
        back = torch.from_dlpack(take(source))
        assert (back.dtype, back.shape) == (source.dtype, source.shape)
        if source.numel():
            assert (back.data_ptr(), back.stride()) == (source.data_ptr(), source.stride())


def test_pytorchs_packed_float4_passes_through(take, torch):
    source = torch.arange(8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    back = torch.from_dlpack(take(source))
    assert (back.dtype, back.shape, back.data_ptr()) == (source.dtype, source.shape, source.data_ptr())


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, *SMALL_FLOATS, "float8_e3m4", "float8_e4m3"])
def test_jax_comes_back_as_the_same_memory(take, dtype):
    with jax.enable_x64():
        source = jnp.array(cube(jnp.dtype(dtype)))
        array = take(source)
        back = jnp.from_dlpack(array)
    assert (back.dtype, back.shape) == (source.dtype, source.shape)
    assert back.unsafe_buffer_pointer() == source.unsafe_buffer_pointer()
    assert copied_out(array, source).tobytes() == np.asarray(source).tobytes()
    assert flag_of(array) == MXNET_FLAGS.index(dtype) if dtype in MXNET_FLAGS else flag_of(array) >= 64


def test_writes_cross_between_numpy_and_pytorch(take, torch):
    source = cube("float32")
    torch.from_dlpack(take(source[:, ::2])).fill_(-1)
    assert (source[:, ::2] == -1).all() and (source[:, 1] >= 0).all()
    tensor = torch.zeros(2, 3)
    np.from_dlpack(take(tensor.T))[2, 0] = 5
    assert tensor.tolist() == [[0, 0, 5], [0, 0, 0]]


def test_a_read_only_array_is_not_given_to_a_consumer_that_cannot_know(take):
    source = cube("float32")
    source.flags.writeable = False
    with pytest.raises(RuntimeError, match="MXNDArrayToDLPackVersioned"):
        take(source).__dlpack__()


@pytest.mark.parametrize("consumer", ["numpy", "torch", "jax.numpy"])
def test_the_owner_lives_until_the_last_consumer_is_gone(take, consumer):
    source = exchange.aligned_matrix(3, 4)
    owner = weakref.ref(source)
    result = pytest.importorskip(consumer).from_dlpack(take(source))
    del source
    gc.collect()
    assert owner() is not None and float(result[2, 3]) == 11
    del result
    gc.collect()
    assert owner() is None
