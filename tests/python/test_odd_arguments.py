"""Integers at and beyond the ends of 64 bits, and shapes that are no tuple of `int`."""

import mxbridge as mx
import numpy as np
import pytest

WIDE = [-(2**63) - 1, -(2**63) - 1024, -(2**63) - 1025, 2**64, -(10**400), 10**400]


@pytest.mark.parametrize("count", [1, 20_000])
@pytest.mark.parametrize("number", WIDE, ids=range(len(WIDE)))
@pytest.mark.parametrize("dtype", ["int64", "uint64", "float32", "float64"])
def test_an_integer_of_more_than_64_bits_is_treated_as_numpy_treats_it(dtype, number, count):
    def assign(library, array):
        array[:] = number
        return array

    def result(case, library):
        edges = [0, np.inf] if "float" in dtype else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        try:
            return case(library, library.array(np.array(edges * count, dtype)))[:2].tolist()
        except OverflowError:
            return OverflowError

    cases = [
        lambda _, array: array == number,
        lambda _, array: array > number,
        lambda _, array: array + number,
        lambda library, array: library.maximum(array, number),
        lambda library, array: library.full(array.shape, number, dtype=dtype),
        lambda library, array: library.full_like(array, number),
        assign,
    ]
    assert [result(case, mx) for case in cases] == [result(case, np) for case in cases]


@pytest.mark.parametrize("create", [mx.zeros, mx.ones, mx.empty, lambda shape: mx.full(shape, 2), mx.ones(6).reshape])
def test_a_shape_is_integers_in_an_order(create):
    class Three:
        def __index__(self):
            return 3

    for shape in [(2, Three()), [np.int8(2), 3], np.array([2, 3]), range(2, 4)]:
        assert create(shape).shape == (2, 3)
    for shape in ["", {2, 3}, frozenset({6}), {6: 1}, 6.0, (6.0,), (None,)]:
        with pytest.raises(TypeError):
            create(shape)


@pytest.mark.parametrize("values", [[1, 2], np.ones(2), 1.5])
def test_the_class_points_to_the_functions_that_make_arrays(values):
    with pytest.raises(TypeError, match=r"mxbridge\.array"):
        mx.NDArray(values)


def test_a_range_has_all_its_values_at_the_ends_of_64_bits():
    for bounds in [(2**63 - 2, 2**63 + 1), (2**64 - 3, 2**64 - 1), (2**63 + 1, 2**63 - 2, -1)]:
        assert mx.arange(*bounds, dtype="uint64").tolist() == list(range(*bounds))
    assert mx.arange(0, 2**70, 2**68, dtype="float64").tolist() == list(range(0, 2**70, 2**68))
    for bounds in [(-(2**63) - 1, -(2**63) + 3), (2**64 - 2, 2**64), (2**70, 2**70 + 3)]:
        with pytest.raises(ValueError, match="more than 64 bits"):
            mx.arange(*bounds, dtype="float64")
