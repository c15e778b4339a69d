"""Small calls take a path of their own, and arrays' objects are made and freed by hand. Neither may show."""

import ctypes
import gc
import operator
import os
import sys
import weakref

import mxbridge as mx
import numpy as np
import pytest
from mxbridge import _native

DTYPES = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
FUNCTIONS = [operator.add, operator.mul, operator.truediv, operator.lt, operator.pow, operator.iadd]
# An array of this many rows is too long for a brief call.
MANY = 5000


def outcome(function, *operands):
    try:
        result = function(*operands)
    except mx.MXNetError as error:
        return type(error), str(error)
    return result.dtype, result.asnumpy()[0].tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_small_array_gets_the_result_or_error_of_a_large_one(function, dtype):
    def rows(count, dtype):
        return mx.array(np.tile(np.array([0, 1, 2, 100], dtype), (count, 1)), dtype=dtype)

    for other in DTYPES:
        small, large = (outcome(function, rows(count, dtype), rows(count, other)) for count in (1, MANY))
        assert small == large, other
    for number in [True, 2, -1, 300, 2**63, 2**70, 0.1, -0.0, 1e300, float("nan"), np.int8(3), np.float64(0.5)]:
        small, large = (outcome(function, rows(count, dtype), number) for count in (1, MANY))
        assert small == large, number


def test_a_small_new_array_follows_the_with_block():
    with mx.cpu(1):
        inside = [mx.zeros(2), mx.ones(2), mx.full(2, 3.0), mx.empty(2)]
    assert {array.context for array in inside} == {mx.cpu(1)} and mx.zeros(2).context == mx.cpu(0)
    assert (inside[0] + 1).context == mx.cpu(1)


def test_a_small_new_array_is_aligned_for_any_consumer():
    arrays = [mx.zeros(size, dtype="uint8") for size in range(1, 200)]
    assert {np.from_dlpack(array).ctypes.data % 64 for array in arrays} == {0}


def test_a_weak_reference_dies_with_its_array():
    array, deaths = mx.ones(2) + 1, []
    reference = weakref.ref(array, deaths.append)
    assert reference() is array
    del array
    assert reference() is None and deaths == [reference]


def test_arrays_give_back_their_references_to_their_class():
    array = mx.ones(2)
    gc.collect()
    before = sys.getrefcount(mx.NDArray)
    for _ in range(100):
        (array + 1)[:1]
    after = sys.getrefcount(mx.NDArray)
    assert after == before


def test_an_array_of_a_subclass_is_collected_from_a_cycle():
    class Tagged(mx.NDArray):
        pass

    source = np.ones(2)
    handle = ctypes.c_void_p()
    assert (
        ctypes.CDLL(os.environ["MXBRIDGE_LIBRARY"]).MXShallowCopyNDArray(mx.from_dlpack(source), ctypes.byref(handle))
        == 0
    )
    array = Tagged(handle.value)
    array.itself, is_borrowed = array, weakref.ref(source)
    del array, source
    assert is_borrowed() is not None
    gc.collect()
    assert is_borrowed() is None


def test_an_export_is_never_taken_for_the_one_before_it():
    array = mx.ones(2)

    def export(max_version, copy=None):
        return _native.describe_capsule(capsule := array.__dlpack__(max_version=max_version, copy=copy))[2], str(
            capsule
        )

    for _ in range(2):
        for version, copy, name in [((1, 0), None, '"dltensor_versioned"'), ((0, 8), None, '"dltensor"')]:
            is_copy, text = export(version, copy)
            assert not is_copy and name in text
        assert not export((1, 0))[0] and export((1, 0), True)[0]
    for wrong in [{"max_version": (1, 0), "other": None}, {"max_version": (1, "0")}, {"max_version": (1, 0, 0)}]:
        with pytest.raises((TypeError, ValueError)):
            array.__dlpack__(**wrong)
    with pytest.raises(TypeError):
        array.__dlpack__(None, max_version=(1, 0))
