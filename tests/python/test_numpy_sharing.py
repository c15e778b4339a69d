"""`from_numpy`, `asarray`, `array` and `__array__`."""

import array
import mmap
import weakref

import mxbridge as mx
import numpy as np
import pytest
from mxbridge.errors import CopyRequiredError
from python.stand_ins import Pending, address_of


def test_from_numpy_keeps_its_source_read_only_until_the_last_array_view_export_and_operation_is_gone():
    source = np.zeros(4)
    ours = mx.from_numpy(source)
    ours += 1
    with pytest.raises(ValueError, match="read-only"):
        source[0] = 5
    holders = [ours, ours[1:], ours.__dlpack__(), np.from_dlpack(ours), np.asarray(ours)]
    pending = Pending(ours)
    del ours
    while holders:
        holders.pop(0)
        assert not source.flags.writeable
    pending.finish()
    mx.waitall()
    assert source.flags.writeable and source.tolist() == [1] * 4


def test_two_imports_of_one_array_both_write_and_both_keep_it_read_only():
    source = np.zeros(2)
    first, second = mx.from_numpy(source), mx.from_numpy(source)
    del first
    second[0] = 1
    assert not source.flags.writeable
    del second
    assert source.flags.writeable


def test_a_view_becomes_writable_again_while_its_base_is_read_only():
    base = np.zeros(4)
    view = base[1:]
    of_view, of_base = mx.from_numpy(view), mx.from_numpy(base)
    del of_view
    assert view.flags.writeable and not base.flags.writeable
    del of_base
    assert base.flags.writeable


def test_an_array_whose_flag_numpy_cannot_restore_becomes_writable_again_too(torch):
    source = torch.zeros(2).numpy()
    mx.from_numpy(source)
    assert source.flags.writeable


def test_a_read_only_source_gives_a_read_only_array_and_stays_so():
    source = np.zeros(2)
    source.flags.writeable = False
    ours = mx.from_numpy(source)
    with pytest.raises(BufferError, match="read-only"):
        ours[0] = 1
    del ours
    assert not source.flags.writeable


def odd_strides():
    records = np.zeros(3, [("value", "float32"), ("tag", "uint8")])
    records["value"] = 1, 2, 3
    return records["value"]


NEED_A_COPY = [odd_strides(), np.array([1, 2, 3], ">f4")]


@pytest.mark.parametrize("source", [*NEED_A_COPY, np.array(["a"]), np.array([None]), np.ma.zeros(2)])
def test_a_failed_from_numpy_leaves_the_flag_alone(source):
    with pytest.raises(mx.MXNetError):
        mx.from_numpy(source)
    assert source.flags.writeable


def test_from_numpy_takes_only_numpy():
    with pytest.raises(TypeError, match="asarray"):
        mx.from_numpy([1, 2])


@pytest.mark.parametrize("copy", [mx.array, lambda a: mx.from_numpy(a, False), lambda a: mx.asarray(a, copy=True)])
def test_a_copy_is_complete_and_holds_nothing_when_the_call_returns(copy):
    source = np.ones(1 << 21, "int32")
    ours, owner = copy(source), weakref.ref(source)
    source[::-1] = 5
    del source
    assert (ours.max().item(), ours.dtype, owner()) == (1, "int32", None)


@pytest.mark.parametrize("source", [*NEED_A_COPY, [1, 2, 3], range(1, 4)])
def test_asarray_copies_what_it_cannot_share_unless_forbidden(source):
    ours = mx.asarray(source)
    assert (ours.tolist(), ours.dtype) == ([1, 2, 3], "float32")
    with pytest.raises(CopyRequiredError):
        mx.asarray(source, copy=False)


def test_asarray_returns_our_own_array_unless_it_must_change():
    ours = mx.ones(2)
    assert mx.asarray(ours) is ours and mx.asarray(ours, dtype="float32", device=mx.cpu(), copy=False) is ours
    assert mx.asarray(ours, dtype="int8").dtype == "int8"
    assert address_of(mx.asarray(ours, copy=True)) != address_of(ours)
    with pytest.raises(CopyRequiredError, match="int8"):
        mx.asarray(ours, dtype="int8", copy=False)


@pytest.mark.parametrize(
    ("buffer", "dtype"),
    [
        (bytearray(4), "uint8"),
        (array.array("d", [0] * 4), "float64"),
        (memoryview(bytearray(32)).cast("i")[::2], "int32"),
        (mmap.mmap(-1, 4), "uint8"),
    ],
)
def test_asarray_shares_a_buffer(buffer, dtype):
    ours = mx.asarray(buffer, copy=False)
    ours[1] = 7
    ours.wait_to_read()
    assert (ours.dtype, memoryview(buffer).tolist()) == (dtype, [0, 7, 0, 0])


def test_a_shared_buffer_cannot_be_resized():
    buffer = bytearray(4)
    ours = mx.asarray(buffer)
    with pytest.raises(BufferError):
        buffer.extend(b"more")
    del ours
    buffer.extend(b"more")


def test_array_keeps_a_dtype_and_gives_float32_to_what_has_none():
    sources = [[1, 2], 3, np.arange(2), np.float64(1), mx.ones(1, dtype="int8")]
    assert [mx.array(s).dtype.name for s in sources] == ["float32", "float32", "int64", "float64", "int8"]
    assert mx.array([2**62 + 1], dtype="int64").item() == 2**62 + 1
    assert mx.array(np.arange(2), dtype=np.complex64).tolist() == [0j, 1 + 0j]
    assert mx.array([mx.ones(2), mx.zeros(2)]).tolist() == [[1, 1], [0, 0]]


def test_numpy_shares_or_copies_as_it_asks():
    ours = mx.arange(3)
    assert np.asarray(ours, "float32", copy=False).ctypes.data == address_of(ours)
    assert np.array(ours).ctypes.data != address_of(ours) != ours.asnumpy().ctypes.data
    assert np.asarray(ours, "int8").tolist() == [0, 1, 2] and np.square(ours).tolist() == [0, 1, 4]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(ours, "int8", copy=False)


def test_a_host_array_has_no_cuda_array_interface():
    assert not hasattr(mx.ones(1), "__cuda_array_interface__")


def test_without_ml_dtypes_bfloat16_still_computes(script):
    assert script("""
        import sys; sys.modules["ml_dtypes"] = None
        import mxbridge as mx
        a = mx.array([1.5, 2], dtype="bfloat16") * 2
        a[1] = [5]
        print(a.dtype, a[0].item(), a.astype("float32").tolist(), a)
    """) == ("bfloat16 3.0 [3.0, 5.0] NDArray(shape=(2,), dtype=bfloat16, ctx=cpu(0))\n")
