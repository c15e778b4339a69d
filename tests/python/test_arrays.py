"""Creation, description, views, assignment, errors and handles."""

import copy
import ctypes
import os
import pickle
import random
import sys
import threading

import mxbridge as mx
import numpy as np
import pytest
from mxbridge import errors
from numpy.testing import assert_array_equal
from python.stand_ins import address_of


def same(ours, expected):
    assert_array_equal(ours.asnumpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", np.float16, np.dtype("int64"), bool, "complex128", "u1"])
@pytest.mark.parametrize("shape", [3, (2, 3), [1, 2], (), (0, 2), np.int64(2)])
def test_constants_match_numpys(shape, dtype):
    same(mx.zeros(shape, dtype=dtype), np.zeros(shape, dtype))
    same(mx.ones(shape, dtype=dtype), np.ones(shape, dtype))
    same(mx.full(shape, 7, dtype=dtype), np.full(shape, 7, dtype))


def test_arange_has_mxnets_arguments():
    same(mx.arange(4), np.arange(4, dtype="float32"))
    same(mx.arange(5, 0, -2, dtype="int8"), np.int8([5, 3, 1]))
    same(mx.arange(2, repeat=2), np.float32([0, 0, 1, 1]))


def test_an_array_describes_itself():
    a = mx.empty((2, 3, 4), mx.cpu(1), "int16")[:, ::-1]
    assert (a.shape, a.strides, a.ndim, a.size, len(a)) == ((2, 3, 4), (12, -4, 1), 3, 24, 2)
    assert (a.dtype, a.context, a.stype, a.read_only) == (np.int16, mx.cpu(1), "default", False)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (
            lambda: mx.arange(4).reshape(2, 2),
            "NDArray([[0., 1.],\n         [2., 3.]], dtype=float32, ctx=cpu(0))",
        ),
        (lambda: mx.full((), 3, dtype="int8"), "NDArray(3, dtype=int8, ctx=cpu(0))"),
        (lambda: mx.empty((0, 2)), "NDArray([], shape=(0, 2), dtype=float32, ctx=cpu(0))"),
        (
            lambda: mx.zeros(9999, dtype="uint8"),
            "NDArray([0, 0, 0, ..., 0, 0, 0], shape=(9999,), dtype=uint8, ctx=cpu(0))",
        ),
    ],
)
def test_repr_shows_values_dtype_and_context(make, text):
    assert repr(make()) == text


def test_a_context_is_a_value_and_the_default_within_its_block_and_thread():
    assert {mx.gpu(1), mx.Context("gpu", 1), mx.cpu_pinned()} == {mx.gpu(1), mx.Context(3)}
    seen = []
    with mx.cpu(2):
        made = [mx.ones(1), mx.array([1]), mx.arange(1), mx.random.uniform(), mx.asarray([1])]
        thread = threading.Thread(target=lambda: seen.append(mx.current_context()))
        thread.start()
        thread.join()
    assert {a.context for a in made} == {mx.cpu(2)} and seen == [mx.current_context()] == [mx.cpu(0)]


def test_copies_are_separate_and_other_calls_avoid_them():
    a = mx.arange(6).reshape(2, 3).T
    for made in a.copy(), copy.copy(a), copy.deepcopy(a), +a, a.astype("float32"), a.as_in_context(mx.cpu(1)):
        assert made.tolist() == a.tolist() and made.strides == (2, 1) and address_of(made) != address_of(a)
    assert a.as_in_context(mx.cpu()) is a and a.astype("float32", copy=False) is a
    target = mx.empty((3, 2), dtype="int8")
    assert a.copyto(target) is target and target.tolist() == a.tolist()


def test_reshape_and_transpose_are_views_where_they_can_be():
    a, expected = mx.arange(24).reshape((2, 3, 4)), np.arange(24, dtype="float32").reshape(2, 3, 4)
    views = [
        a.reshape(0, -1),
        a.reshape(-1, 0, reverse=True),
        a.T,
        a.transpose(1, -1, 0),
        a.transpose((0, 2, 1)),
    ]
    assert [view.shape for view in views] == [(2, 12), (6, 4), (4, 3, 2), (3, 4, 2), (2, 4, 3)]
    assert {address_of(view) for view in views} == {address_of(a)}
    same(a.T.reshape(-1), expected.T.reshape(-1))


def random_key(rng):
    def item():
        bound = lambda: rng.choice([None, rng.randint(-6, 6), 10**30, -(10**30)])  # noqa: E731
        step = rng.choice([None, 1, 2, -1, -3, 10**30, -(10**30)])
        return rng.choice([rng.randint(-4, 4), np.int8(1), None, ..., *[slice(bound(), bound(), step)] * 3])

    return rng.choice([item(), *[tuple(item() for _ in range(rng.randint(0, 4)))] * 3])


@pytest.mark.parametrize("shape", [(3, 4, 5), (4,), (), (2, 0, 3), (1, 1)])
def test_basic_indexing_and_assignment_match_numpys(shape):
    rng = random.Random(0)
    expected = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    ours = mx.array(expected)
    for step in range(500):
        key = random_key(rng)
        try:
            part = np.asarray(expected[key])
        except IndexError:
            with pytest.raises(IndexError):
                ours[key]
            continue
        same(ours[key], part)
        expected[key] = ours[key] = step if step % 2 else part + 1
        same(ours, expected)


@pytest.mark.parametrize("key", [[0.0], 1.0, "a", np.array([0.0, 1]), 10**30, (0, [[0], 1]), {0}])
def test_what_is_no_index_is_refused(key):
    with pytest.raises(IndexError, match="no index"):
        mx.ones((2, 2))[key]


def test_assignment_broadcasts_casts_and_survives_overlap():
    ours, expected = mx.zeros((3, 4), dtype="int16"), np.zeros((3, 4), "int16")
    for a, make in (ours, mx.array), (expected, np.array):
        a[:] = make([1.9, 2, 3, 4])
        a[1:] += make([[10], [20]], dtype="int16")
        a[0] = [[[5, 6, 7, 8]]] if a is ours else [5, 6, 7, 8]
        a[:, 0] = np.float64(9)
        a[1:] = a[:-1]
        a[...] = a[::-1, ::-1]
    same(ours, expected)


def test_a_failed_assignment_changes_nothing():
    a = mx.ones((2, 3))
    for value in [1, 2], mx.zeros((2, 2, 3)), mx.zeros(3, dtype="complex64"), "text", 2j:
        with pytest.raises((ValueError, TypeError)):
            a[:] = value
    assert a.min().item() == 1


def test_one_element_converts_to_a_number_and_rows_iterate():
    a = mx.array([[2.5]])
    assert (a.item(), a.asscalar(), float(a), int(a), complex(a), bool(a)) == (2.5, 2.5, 2.5, 2, 2.5, True)
    assert [row.tolist() for row in mx.arange(4).reshape(2, 2)] == [[0, 1], [2, 3]]


def closed_handle():
    return mx.ones(1).handle


@pytest.mark.parametrize(
    ("call", "built_in", "words"),
    [
        (lambda: mx.ones(2)[2], IndexError, "index 2 is out of bounds"),
        (lambda: mx.ones(2)[0, 0], IndexError, "names 2 axes"),
        (lambda: mx.ones(2).transpose(1), IndexError, "no axis 1"),
        (lambda: mx.ones(2).reshape(3), ValueError, "3"),
        (lambda: mx.ones(2) + mx.ones(3), ValueError, "broadcast"),
        (lambda: bool(mx.ones(2)), ValueError, "not one value"),
        (lambda: mx.empty(-1), ValueError, "-1"),
        (lambda: mx.empty(2**64 + 1), ValueError, "64 bits"),
        (lambda: mx.ones((1, 1)).transpose(2**32, 1), ValueError, "32 bits"),
        (lambda: mx.gpu(2**32), ValueError, "device_id"),
        (lambda: mx.Context("tpu"), ValueError, "cpu_pinned"),
        (lambda: mx.NDArray.from_handle(closed_handle()), ValueError, "freed"),
        (lambda: mx.NDArray.from_handle(0, take=True), ValueError, "NULL"),
        (lambda: mx.invoke("sum", mx.ones(1), axis="0\0"), ValueError, "NUL"),
        (lambda: mx.empty(2**55), MemoryError, "bytes"),
        (lambda: mx.empty(1, dtype="U3"), TypeError, "no dtype"),
        (lambda: mx.empty(1, "cpu"), TypeError, "not a context"),
        (lambda: mx.invoke("sqrt", np.ones(2)), TypeError, "input 0 is a numpy.ndarray"),
        (lambda: mx.ones(2) & mx.ones(2, dtype="int8"), TypeError, "float32"),
        (lambda: mx.ones(2, dtype="uint8") + 256, OverflowError, "256 is outside uint8, which holds 0 to 255"),
        (lambda: iter(mx.ones(())), TypeError, "scalar"),
        (lambda: mx.invoke("Convolution"), ValueError, "^MXImperativeInvokeTyped: Convolution: "),
        (lambda: mx.invoke("CTCLoss"), KeyError, "^NNGetOpHandle: there is no operator"),
    ],
)
def test_an_error_is_ours_and_the_natural_built_in(call, built_in, words):
    with pytest.raises(built_in, match=words) as caught:
        call()
    assert isinstance(caught.value, errors.MXNetError)


def test_a_store_refuses_mixed_keys_even_if_the_string_key_has_no_arrays():
    with pytest.raises(TypeError, match="all integers or all strings"):
        mx.kv.create().init([1, "a"], [mx.ones(1), []])


def test_a_load_frees_its_arrays_if_python_runs_out_of_memory_while_wrapping_them(script):
    pytest.importorskip("_testcapi")
    printed = script(
        """
        import _testcapi, mxbridge as mx
        from python.stand_ins import live_handles
        mx.save("a", [mx.ones(1)] * 5000)
        mx.waitall()
        before = live_handles()
        _testcapi.set_nomemory(2500, 2501)
        try:
            mx.load("a")
        except MemoryError:
            print(live_handles() - before)
        """,
        env={"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert printed == "0\n"


def test_handles_cross_to_c_and_back(library_path):
    c = ctypes.CDLL(str(library_path))
    a, row = mx.arange(4).reshape(2, 2), ctypes.c_void_p()
    assert c.MXNDArrayAt(a.handle, 1, ctypes.byref(row)) == c.MXNDArrayWaitToRead(a) == 0
    assert mx.NDArray.from_handle(row).tolist() == [2, 3]
    assert mx.NDArray.from_handle(row.value, take=True).tolist() == [2, 3]
    assert c.MXNDArrayFree(row) == -1


def test_a_none_array_prints_and_can_be_an_output(library_path):
    handle = ctypes.c_void_p()
    assert ctypes.CDLL(str(library_path)).MXNDArrayCreateNone(ctypes.byref(handle)) == 0
    a = mx.NDArray.from_handle(handle, take=True)
    assert repr(a) == "NDArray(none)"
    assert mx.negative(mx.ones(2), out=a).tolist() == [-1, -1]


@pytest.mark.parametrize("name", ["_creation.zeros", "_creation.ones", "_creation.full", "_ndarray.empty"])
def test_a_stored_pickle_of_a_creation_function_loads(name):
    module, function = name.split(".")
    assert pickle.loads(f"cmxbridge.{module}\n{function}\n.".encode()) is getattr(mx, function)
