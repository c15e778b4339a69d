"""Holds the package to NumPy's values and dtypes, on any context. test_numpy_rules.py and gpu_checks.py run it."""

import itertools
import operator
from functools import lru_cache, partial

import mxbridge as mx
import numpy as np
from ops.cases import FLOATS
from ops.client import DTYPES
from ops.extremes import extremes

# bfloat16 is not NumPy's own, and has a check of its own below.
NUMPYS = [dtype for dtype in DTYPES if dtype.name != "bfloat16"]

OPERATORS = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
    *(operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift),
]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ifloordiv, operator.iand]
BINARY = ["maximum", "minimum", "hypot", "arctan2", "logical_and", "logical_or", "logical_xor"]
UNARY = [
    *("negative", "abs", "sign", "square", "sqrt", "floor", "ceil", "trunc", "rint", "round", "invert"),
    *("logical_not", "isnan", "isinf", "isfinite", "degrees", "radians", "cbrt", "exp", "expm1"),
    *("log", "log1p", "log2", "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
]
EXACT = {*(function.__name__ for function in OPERATORS + IN_PLACE), *BINARY[:2], *UNARY[:15]} - {"pow"}
NUMBERS = [
    *(True, 0, 2, -1, 200, 300, 2**40, 2**63, 2**70, -(2**70), 0.5, -2.5, 0.1, 1e300, float("nan")),
    *(np.bool(True), np.int8(-3), np.uint64(2**63), np.int64(-1), np.float16(2), np.float32(0.1), np.float64(0.1)),
]


def oddly(values, ctx):
    """A copy that is column-major, has gaps, and runs backwards on every axis."""
    memory = mx.zeros([2 * extent for extent in reversed(values.shape)], ctx, values.dtype)
    view = memory.T[(*[slice(None, None, -2)] * values.ndim, ...)]
    view[...] = values
    return view


@lru_cache(16)
def shared_copy(dtype, shape, data, ctx):
    """As `oddly`, for an input that is only read. On the simulated GPU, the copy takes longer than the check."""
    return oddly(np.frombuffer(data, dtype).reshape(shape), ctx)


def outcome(call):
    try:
        with np.errstate(all="ignore"):
            return call()
    except (TypeError, OverflowError, ValueError, IndexError) as error:
        return next(kind for kind in (TypeError, OverflowError, IndexError, ValueError) if isinstance(error, kind))


def compare(ours, theirs, about, is_exact=True, at_least_1d=False):
    """Both calls give the same array, or raise the same built-in."""
    expected, found = outcome(theirs), outcome(ours)
    if isinstance(expected, type) or isinstance(found, type):
        assert isinstance(found, type) and found is expected, f"{about}: {found} where NumPy has {expected}"
        return
    assert type(found) is mx.NDArray, about
    found, expected = found.asnumpy(), np.atleast_1d(expected) if at_least_1d else np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), f"{about}: {found!r} is not {expected!r}"
    if is_exact or expected.dtype not in FLOATS:
        np.testing.assert_array_equal(found, expected, err_msg=str(about))
    else:
        limits = np.finfo(expected.dtype)
        np.testing.assert_allclose(found, expected, 8 * limits.eps, limits.tiny, err_msg=str(about))


def same(ctx, functions, *arguments, about="", is_exact=True, at_least_1d=False, **keywords):
    """Compares one function, or ours and NumPy's of one name."""
    is_named = isinstance(functions, str)
    ours, theirs = (getattr(mx, functions), getattr(np, functions)) if is_named else (functions, functions)

    def call(function, convert):
        return lambda: function(*(convert(x) if type(x) is np.ndarray else x for x in arguments), **keywords)

    shown = [f"{x.dtype}{list(x.shape)}" if type(x) is np.ndarray else repr(x) for x in arguments]
    about = f"{about or getattr(functions, '__name__', functions)}({', '.join(shown)}, {keywords})"
    is_read_only = is_named or functions in OPERATORS

    def to_ours(x):
        return shared_copy(x.dtype, x.shape, x.tobytes(), ctx) if is_read_only else oddly(x, ctx)

    compare(call(ours, to_ours), call(theirs, np.copy), about, is_exact, at_least_1d)


def library_of(array):
    return np if type(array) is np.ndarray else mx


def is_exact(function):
    return getattr(function, "__name__", function) in EXACT


def every_pair_of_dtypes_gives_numpys_result(ctx):
    for left, right in itertools.product(NUMPYS, repeat=2):
        column, row = extremes(left)[:, None], extremes(right)
        for function in [*OPERATORS, *BINARY]:
            same(ctx, function, column, row, is_exact=is_exact(function))
        same(ctx, operator.pow, column, row[row >= 0], is_exact=False)
        for function in IN_PLACE:
            same(ctx, function, np.repeat(column, len(row), 1), row)
        same(ctx, "where", row, column, row)
        same(ctx, "where", column, row[::-1], row)
        same(ctx, "clip", column, row, row[::-1])
        same(
            ctx,
            lambda a, b: np.concatenate([a, b]) if type(a) is np.ndarray else mx.concat(a, b, dim=0),
            column[:, 0],
            row,
        )
        small = np.arange(6).reshape(2, 3)
        same(ctx, operator.matmul, (small * 20).astype(left), small.T.astype(right))


def numbers_give_numpys_result(ctx):
    for dtype, number in itertools.product(NUMPYS, NUMBERS):
        values = extremes(dtype)
        # With bool, NumPy refuses an integer beyond int64 even as a bound, and squares to int8. We do neither.
        if dtype == np.bool and type(number) is int and (number == 2 or abs(number) >= 2**63):
            continue
        for function in [*OPERATORS, "maximum", "hypot"]:
            same(ctx, function, values, number, is_exact=is_exact(function))
            same(ctx, function, number, values, is_exact=is_exact(function))
        same(ctx, operator.iadd, values, number)
        same(ctx, "clip", values, 1, number)
        if type(number) is not int or 0 <= number < 128:
            same(ctx, "where", values, values, number)


def functions_of_one_array_give_numpys_result(ctx):
    for dtype, name in itertools.product(NUMPYS, UNARY):
        same(ctx, name, extremes(dtype), is_exact=is_exact(name))
    for function in (operator.neg, operator.invert, abs):
        same(ctx, function, np.int8([-3, 4]))
    for dtype, decimals in itertools.product(["f4", "f8", "i4", "u1"], [-2, -1, 1, 2]):
        same(ctx, "round", np.array([0.125, 2.675, 15, 25, 149, 250]).astype(dtype), decimals)


def reductions_give_numpys_result(ctx):
    rng = np.random.default_rng(0)
    for dtype in NUMPYS:
        # Sums of these are exact in any order, and overflow the narrow integers.
        values = (rng.integers(0, 2, (3, 4, 5)) * 64 + (dtype.kind != "b")).astype(dtype)
        for axis, keepdims in itertools.product([None, 0, -1, (0, 2), ()], [False, True]):
            settings = {"axis": axis, "keepdims": keepdims, "at_least_1d": True}
            for name in ("sum", "max", "min", "any", "all", *(("argmax", "argmin") * (type(axis) is not tuple))):
                same(ctx, name, values, **settings)
            for name in ("mean", "var", "std") if dtype != "f2" else ["mean"]:
                same(ctx, name, values, **settings, is_exact=False)
        same(ctx, "prod", values[:2, :2], 0)
        for axis in (None, 1):
            same(ctx, "cumsum", values[:2, :2], axis)
            same(ctx, "sort", np.stack([extremes(dtype)[::-1]] * 2), axis)
            ties = np.tile(extremes(dtype), (2, 30))
            ours, theirs = partial(mx.argsort, oddly(ties, ctx), axis), partial(np.argsort, ties, axis, stable=True)
            compare(ours, theirs, f"argsort {dtype}")
            same(ctx, "sort", ties, axis)
        for name in ("max", "min", "argmax", "argmin", "any", "all"):
            same(ctx, name, extremes(dtype), at_least_1d=True)
            same(ctx, name, values[:0], axis=0)
        for name, other in itertools.product(["sum", "prod", "cumsum"], ["i2", "f8", "?"]):
            same(ctx, name, (np.array([3.75, 0.5, 2])).astype(dtype), dtype=other, at_least_1d=True)
    same(ctx, "var", np.float32([1e6, 1e6 + 1, 1e6 + 2]), ddof=1, at_least_1d=True)
    same(ctx, "mean", np.full(3, 2**62), at_least_1d=True)


def products_give_numpys_result(ctx):
    def counting(*shape):
        return (np.arange(np.prod(shape, dtype=int)).reshape(shape) % 7 - 3).astype("f4")

    shapes = [(), (3,), (2, 3), (3, 2), (3, 3), (4, 2, 3), (4, 3, 2), (1, 3, 2), (2, 1, 3, 3), (0, 3), (3, 0), (0, 2)]
    for left, right in itertools.product(shapes, repeat=2):
        same(ctx, operator.matmul, counting(*left), counting(*right))
        same(ctx, "dot", counting(*left), counting(*right))
    same(ctx, operator.imatmul, counting(2, 3), counting(3, 3))
    for dtype in ("f4", "f8", "i4"):
        same(ctx, operator.matmul, counting(1030, 3).astype(dtype), counting(3, 600).astype(dtype))


def rearrangements_give_numpys_result(ctx):
    for shape in [(2, 3, 4), (3, 0, 2), (1, 1, 1)]:
        values = np.arange(np.prod(shape), dtype="i2").reshape(shape)
        for reps in (2, (2, 0), (1, 2, 1, 3), ()):
            same(ctx, "tile", values, reps)
        for repeats, axis in [(2, None), (0, 1), (3, -1), ([2, 0, 1], 1), ([2], 0), ([1, 1], 2), (-1, 0)]:
            same(ctx, "repeat", values, repeats, axis)
        for axis in (None, 1, (0, -1), ()):
            same(ctx, "flip", values, axis)
        same(ctx, "swapaxes", values, 0, -1)
        for widths, mode in itertools.product([1, (0, 9), ((1, 2), (0, 0), (7, 1))], ["edge", "reflect", "symmetric"]):
            same(ctx, "pad", values, widths, mode)
        same(ctx, "pad", values, 2, constant_values=-7)
        for cuts, part in [(2, 1), (3, 0), ([1, 3], 2), ([-1, 1, 9], 1), ([], 0)]:
            same(ctx, lambda x, cuts, part: library_of(x).split(x, cuts, 2)[part], values, cuts, part)
        for indices, mode in itertools.product([[0, -1], [[1], [-3]], [4], [-5]], ["raise", "clip", "wrap"]):
            if values.size:
                same(ctx, "take", values, np.array(indices), axis=2, mode=mode)
        same(ctx, lambda x: library_of(x).nonzero(x % 3)[1], values)


def random_key(rng, shape):
    """A key that has at least one mask or array of indices. Some are out of bounds, or do not fit."""
    items, axis, count = [], 0, rng.integers(1, 4)
    while axis < len(shape) and rng.random() < 0.85:
        extent = shape[axis]
        indices = rng.integers(
            -extent - (rng.random() < 0.05), max(extent, 1), [(count,), (2, 1), (), (0,)][rng.integers(4)]
        )
        axes = shape[axis : axis + rng.integers(3)]
        item = [
            *(indices, indices.tolist(), indices.astype("i1"), rng.random(axes) < 0.6),
            *(int(rng.integers(-1, 1)), slice(None, None, -1), slice(1, None), None),
        ][rng.integers(8)]
        items.append(item)
        axis += 0 if item is None else item.ndim if getattr(item, "dtype", None) == np.bool else 1
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), ...)
    return tuple(items) if any(isinstance(item, np.ndarray | list) for item in items) else random_key(rng, shape)


def check_subscript(ctx, rng, values, key):
    expected = outcome(lambda: values[key])
    # NumPy does not check an index that selects nothing, and we do.
    if getattr(expected, "size", 1) == 0 and outcome(lambda: mx.array(values)[key]) is IndexError:
        return
    ours = tuple(oddly(x, ctx) if type(x) is np.ndarray and rng.random() < 0.5 else x for x in key)
    new = 7.5 if isinstance(expected, type) or rng.random() < 0.5 else -1 - np.asarray(expected)

    def get(x):
        return x[key if type(x) is np.ndarray else ours]

    def put(x):
        x[key if type(x) is np.ndarray else ours] = new
        return x

    same(ctx, get, values, about=f"get {key}")
    same(ctx, put, values, about=f"put {key}")


def subscripts_give_numpys_result(ctx):
    rng = np.random.default_rng(1)
    for _ in range(400):
        shape = tuple(rng.integers(1, 5, rng.integers(1, 5)).tolist())
        check_subscript(ctx, rng, np.arange(np.prod(shape), dtype="f4").reshape(shape), random_key(rng, shape))


def elements_and_totals_are_values(ctx):
    def results(a):
        a[0], a[3] = a[3], a[0]
        a[1] += a.mean()
        total, totals = 0, []
        for element in a:
            total += element
            totals.append(total)
        return a[[a.argmin(), a.argmax()]].tolist(), a.tolist(), [total.item() for total in totals]

    values = np.array([5, 1, 8, 2])
    assert results(mx.array(values, ctx)) == results(values)


def bfloat16_is_promoted_as_a_float_of_eight_digits(ctx):
    values = mx.array([1.5, -3], ctx, "bfloat16")
    for other, expected in {"?": "bfloat16", "u1": "bfloat16", "i2": "f4", "f2": "f4", "i4": "f8", "f8": "f8"}.items():
        result = values * mx.ones(2, ctx, other)
        assert (result.dtype, result.tolist()) == (np.dtype(expected), [1.5, -3]), other
    for result in (values * 2.5, values + 1, values.sum(), values.exp(), values @ values):
        assert result.dtype == values.dtype


CHECKS = [
    every_pair_of_dtypes_gives_numpys_result,
    numbers_give_numpys_result,
    functions_of_one_array_give_numpys_result,
    reductions_give_numpys_result,
    products_give_numpys_result,
    rearrangements_give_numpys_result,
    subscripts_give_numpys_result,
    elements_and_totals_are_values,
    bfloat16_is_promoted_as_a_float_of_eight_digits,
]
