"""Extreme values, extreme shapes and overlapping arrays."""

import numpy as np
import pytest
from ops.cases import FLOATS, assert_same, sample, scrambled
from ops.client import DTYPES
from ops.extremes import INTEGERS, extremes
from ops.optimizer_cases import optimizer_step

RNG = np.random.default_rng(1)


def result(mx, name, *inputs, **params):
    return mx.invoke(name, *map(mx.array, inputs), **params).numpy()


def wrapped(values, dtype):
    return np.array([int(value) % 2**64 for value in np.ravel(values)], "u8").astype(dtype).reshape(values.shape)


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_wrap_and_division_by_zero_gives_zero(mx, dtype):
    values = extremes(dtype)
    for name, exact in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "div": quotient,
        "mod": lambda a, b: a % b if b else 0,
        "power": lambda a, b: pow(a if b >= 0 else quotient(1, a), abs(b), 2**64),
    }.items():
        expected = np.array([[exact(int(a), int(b)) for b in values] for a in values], object)
        assert_same(result(mx, f"broadcast_{name}", values[:, None], values), wrapped(expected, dtype), about=name)
    assert_same(result(mx, "abs", values), abs(values))
    assert_same(result(mx, "negative", values), -values)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_follow_ieee_except_that_modulo_zero_is_zero(mx, dtype):
    values = extremes(dtype)
    column = values[:, None]
    with np.errstate(all="ignore"):
        assert_same(result(mx, "broadcast_div", column, values), column / values)
        assert_same(result(mx, "broadcast_not_equal", column, values), (column != values).astype(dtype))
        assert_same(result(mx, "broadcast_mod", column, values), np.where(values == 0, dtype.type(0), column % values))
        assert_same(result(mx, "clip", values, a_min=-1, a_max=2), np.clip(values.astype("f8"), -1, 2).astype(dtype))


def test_a_float_that_no_integer_holds_is_cast_to_a_stated_value(mx):
    values = np.array([np.nan, np.inf, -np.inf, 1e30, -1.9, 300.9])
    assert result(mx, "cast", values, dtype="int32").tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -1, 300]
    assert result(mx, "cast", values, dtype="int64").tolist() == [0, 2**63 - 1, -(2**63), 2**63 - 1, -1, 300]
    assert result(mx, "cast", values, dtype="uint8").tolist() == [0, 255, 0, 255, 255, 44]
    assert result(mx, "cast", np.array([np.nan, 0.5, -0.0]), dtype="bool").tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype.itemsize == 2], ids=str)
def test_every_16_bit_float_widens_exactly_and_ties_round_to_even(mx, dtype):
    values = np.arange(2**16, dtype="u2").view(dtype)
    with np.errstate(all="ignore"):
        wide = values.astype("f4")
        halfway = wide[:-1] / 2 + wide[1:] / 2
        assert_same(result(mx, "cast", values, dtype="float32"), wide)
        assert_same(result(mx, "cast", halfway, dtype=dtype.name), halfway.astype(dtype))


def test_a_64_bit_scalar_keeps_every_bit(mx):
    big = 2**62 + 1
    assert result(mx, "_plus_scalar", np.array([2]), scalar=big).tolist() == [big + 2]
    assert result(mx, "_full", shape=1, dtype="uint64", value=2**64 - 1).tolist() == [2**64 - 1]
    assert result(mx, "_arange", start=big, stop=big + 2, dtype="int64").tolist() == [big, big + 1]


def test_clip_bounds_beyond_an_integer_dtype_do_not_wrap(mx):
    assert result(mx, "clip", np.array([0, 200], "u1"), a_min=-1, a_max=300).tolist() == [0, 200]
    assert result(mx, "clip", np.array([-100, 100], "i1"), a_min="-inf", a_max=5).tolist() == [-100, 5]
    assert result(mx, "clip", np.array([5], "i8"), a_min=0, a_max=2**63).tolist() == [5]


def test_bool_with_a_scalar_gives_int64_and_compares_as_bool(mx):
    flags = np.array([True, False])
    assert_same(result(mx, "_mul_scalar", flags, scalar=3), np.array([3, 0]))
    assert_same(result(mx, "broadcast_equal", flags, flags[:1]), flags)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_set_value_fills_its_output(mx, dtype):
    assert_same(mx.invoke("_set_value", out=mx.array(np.zeros(5, dtype)), src=1.0).numpy(), np.ones(5, dtype))


def test_a_given_output_supplies_the_shape_dtype_and_context(mx):
    out = mx.array(np.zeros((2, 2), "i2"), (1, 3))
    assert_same(mx.invoke("_full", out=out, value=4).numpy(), np.full((2, 2), 4, "i2"))
    assert mx.invoke("abs", out).context == mx.invoke("_ones", ctx="cpu(3)").context == (1, 3)
    out = mx.array(np.zeros(3))
    assert mx.invoke("_arange", out=out, start=2, infer_range=True).numpy().tolist() == [2, 3, 4]


def test_copyto_converts_to_its_outputs_dtype(mx):
    out = mx.array(np.zeros(2, "i1"))
    assert mx.invoke("_copyto", mx.array([1.5, -2.5]), out=out).numpy().tolist() == [1, -2]


def test_operators_that_only_move_elements_take_complex_numbers(mx):
    values = (np.arange(6) * (1 + 2j)).reshape(2, 3)
    for name, inputs, expected in [("transpose", [], values.T), ("take", [np.array([1, 0])], values[::-1])]:
        out = np.zeros(expected.shape, complex)
        mx.invoke(name, *map(mx.borrow, [values, *inputs]), out=mx.borrow(out)).wait()
        np.testing.assert_array_equal(out, expected)


def test_empty_arrays_and_scalars_are_valid(mx):
    empty, scalar = np.zeros((0, 3), "f4"), np.array(2, "f4")
    assert_same(result(mx, "broadcast_add", empty, scalar), empty)
    assert_same(result(mx, "broadcast_mul", scalar, scalar), np.array(4, "f4"))
    assert_same(result(mx, "_ones", shape=()), np.array(1, "f4"))
    assert_same(result(mx, "_arange", start=3, stop=0), empty.ravel())
    assert_same(result(mx, "sum", empty, axis=0), np.zeros(3, "f4"))
    assert_same(result(mx, "mean", empty, axis=0), np.full(3, np.nan, "f4"))
    assert_same(result(mx, "max", empty, axis=1), empty.ravel())
    assert_same(result(mx, "argmax", scalar), np.zeros(1, "f4"))
    assert_same(result(mx, "take", np.ones((2, 3), "f4"), empty.ravel()), empty)
    assert_same(result(mx, "take", empty, scalar, axis=1), empty.ravel())
    assert_same(result(mx, "concat", empty, np.ones((1, 3), "f4"), dim=0), np.ones((1, 3), "f4"))
    assert_same(result(mx, "sgd_update", empty, empty, lr=1), empty)
    assert mx.invoke("sum", mx.invoke("_zeros", shape=(0, 2**62), dtype="uint8"), axis=1).numpy().size == 0


def test_64_axes_work(mx):
    values = np.arange(8.0).reshape(2, *[1] * 30, 2, *[1] * 31, 2)
    assert_same(result(mx, "sum", values, axis=63), values.sum(63))
    assert_same(result(mx, "broadcast_sub", values, values[0]), values - values[0])


def test_nan_wins_a_reduction_and_the_first_of_equals_is_found(mx):
    values = np.zeros((3, 2000))
    values[0, [700, 1500]], values[1, [3, 1999]], values[2] = np.nan, 5, -np.inf
    for data, axis in [(values, 1), (values.T, 0), (np.tile(values, (9, 1)).T, 0)]:
        for name in ("max", "min", "argmax", "argmin"):
            assert_same(result(mx, name, data, axis=axis), getattr(data, name)(axis).astype("f8"), about=name)


def test_a_position_goes_into_a_given_output_of_any_dtype(mx):
    values = mx.array(np.arange(300) == 299)
    assert mx.invoke("argmax", values, out=mx.array([0])).numpy().tolist() == [299]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_log1p_keeps_tiny_values_and_is_nan_below_minus_one(mx, dtype):
    values = np.array([1e-20, -1e-20, -1, -2, np.nan, np.inf]).astype(dtype)
    expected = np.array([1e-20, -1e-20, -np.inf, np.nan, np.nan, np.inf]).astype(dtype)
    assert_same(result(mx, "log1p", values), expected)


def test_norm_gives_the_dtype_asked_for(mx):
    assert_same(result(mx, "norm", np.array([1, 1], "i1"), out_dtype="float64"), np.sqrt([2.0]))


def test_allclose_minds_tolerances_nan_and_infinity(mx):
    for a, b in [
        (1, 1.05),
        (1, 1.2),
        (0, 0.005),
        (np.nan, np.nan),
        (np.inf, np.inf),
        (1, np.inf),
        (np.inf, -np.inf),
    ]:
        for equal_nan in (False, True):
            params = {"rtol": 0.1, "atol": 0.01, "equal_nan": equal_nan}
            assert result(mx, "_contrib_allclose", [float(a)], [b], **params) == np.allclose(a, b, **params)


@pytest.mark.parametrize("layout", [np.copy, scrambled])
def test_arrays_large_enough_for_threads_give_numpys_results(mx, layout):
    a, b = (RNG.integers(-999, 999, (601, 503)).astype("f4") for _ in range(2))
    x, y = mx.borrow(layout(a)), mx.borrow(layout(b))
    assert_same(mx.invoke("broadcast_sub", x, y).numpy(), a - b)
    assert_same(mx.invoke("_rminus_scalar", x, scalar=3).numpy(), 3 - a)
    assert_same(mx.invoke("cast", x, dtype="int16").numpy(), a.astype("i2"))
    assert_same(mx.invoke("_arange", start=a.size).numpy(), np.arange(a.size, dtype="f4"))
    for axis in (None, 0, 1):
        for name in ("sum", "min", "argmax"):
            expected = np.atleast_1d(getattr(a.astype("f8"), name)(axis)).astype("f4")
            assert_same(mx.invoke(name, x, axis=axis).numpy(), expected, about=f"{name} {axis}")
    picks = RNG.integers(0, 503, 700)
    for axis in (0, 1):
        assert_same(mx.invoke("take", x, mx.array(picks), axis=axis).numpy(), a.take(picks, axis))
    tall = a.reshape(-1, 1)[:300_000].reshape(-1, 3)
    assert_same(mx.invoke("sum", mx.borrow(layout(tall)), axis=1).numpy(), tall.sum(1))
    assert_same(mx.invoke("broadcast_add", mx.borrow(layout(tall)), mx.array(tall[0])).numpy(), tall + tall[0])
    assert mx.invoke("_contrib_allclose", x, mx.array(np.where(a == a[-1, -1], 1e4, a))).numpy() == 0


@pytest.mark.parametrize("offset", [0, 1])
def test_a_result_too_large_for_the_caches_is_complete_at_any_alignment(mx, offset):
    values = np.arange(2.0**22 + 3)
    out = np.zeros(values.size + 1)[offset:][: values.size]
    mx.invoke("negative", mx.borrow(values), out=mx.borrow(out)).wait()
    assert np.array_equal(out, -values)


@pytest.mark.parametrize("size", [10, 70_000])
def test_an_output_that_partly_overlaps_an_input_gets_the_result_for_the_old_values(mx, size):
    values = np.arange(size + 1, dtype="f4")
    low, high = values[:-1], values[1:]
    for name, count, expected in [("_copyto", 1, low), ("square", 1, low * low), ("add_n", 5, 5 * low)]:
        whole = mx.array(values)
        out = mx.invoke(name, *[whole.rows(0, size)] * count, out=whole.rows(1, size + 1))
        assert_same(out.numpy(), expected, about=name)
    whole, half = mx.array(values[:size]), size // 2
    mx.invoke("concat", whole.rows(half, size), whole.rows(0, half), dim=0, out=whole)
    assert_same(whole.numpy(), np.roll(low, half))
    whole = mx.array(values)
    mx.invoke("_slice_assign", whole, whole.rows(1, size + 1), begin=(0,), end=(size,), out=whole)
    assert_same(whole.numpy()[:-1], high)


def test_a_square_array_transposes_and_gathers_into_itself(mx):
    values = np.arange(25.0).reshape(5, 5)
    array = mx.array(values)
    assert_same(mx.invoke("transpose", array, out=array).numpy(), values.T)
    assert_same(mx.invoke("take", array, mx.array([4, 3, 2, 1, 0]), out=array).numpy(), values.T[::-1])


def test_of_equal_indices_the_last_is_scattered(mx):
    assert result(mx, "_scatter_set_nd", [0, 0], [5, 6], [[1, 1]], shape=2).tolist() == [0, 6]


def test_arrays_may_be_freed_while_an_operator_on_them_is_queued(mx):
    total = mx.invoke("_ones", shape=200_000)
    for _ in range(20):
        total = mx.invoke("broadcast_add", total, mx.invoke("_ones", shape=200_000))
    assert (total.numpy() == 21).all()


def test_several_weights_are_updated_each_with_its_own_settings(mx):
    groups = [[sample("f4", size).astype("f4") for _ in range(3)] for size in range(1, 7)]
    lrs, wds = [0.1 * size for size in range(6)], [0.01 * size for size in range(6)]
    inputs = [mx.array(values) for group in groups for values in group]
    weights = mx.invoke("multi_sgd_mom_update", *inputs, lrs=lrs, wds=wds, momentum=0.5, num_weights=6)
    for (weight, grad, speed), lr, wd, *found in zip(groups, lrs, wds, weights, inputs[2::3], strict=True):
        expected = optimizer_step("sgd_mom_update", weight, grad, [speed], {"lr": lr, "wd": wd, "momentum": 0.5})
        for array, values in zip(found, expected, strict=True):
            assert_same(array.numpy(), values.astype("f4"), roundings=1)


def test_a_mask_may_lie_on_inner_axes(mx):
    values = np.arange(48, dtype="i2").reshape(2, 3, 4, 2)
    mask = values[0, ..., 0] % 3 == 0
    data, ours, filled, assigned = mx.array(values), mx.array(mask), values.copy(), values.copy()
    filled[:, mask], assigned[:, mask] = 7, -values[:, mask]
    for name, inputs, params, expected in [
        ("_npi_boolean_mask", [data, mx.array(mask[0])], {"axis": 2}, values[:, :, mask[0]]),
        ("_npi_boolean_mask_assign_scalar", [data, ours], {"value": 7, "start_axis": 1}, filled),
        ("_npi_boolean_mask_assign_tensor", [data, ours, mx.array(-values[:, mask])], {"start_axis": 1}, assigned),
    ]:
        np.testing.assert_array_equal(mx.invoke(name, *inputs, **params).numpy(), expected, strict=True)
