"""MXNet's operators, with its names and defaults. `invoke` reaches every other name and alias.

Each returns a new array, or writes to `out` and returns that. Operands have one dtype and one context.
"""

from __future__ import annotations

from mxbridge import _dtypes
from mxbridge._arithmetic import as_number, invoker
from mxbridge._native import invoke

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike

    from mxbridge._ndarray import NDArray

    Axes = int | Sequence[int] | None
    Bounds = Sequence[int | None]

__all__ = [
    "abs",
    "add",
    "add_n",
    "allclose",
    "argmax",
    "argmin",
    "broadcast_to",
    "cast",
    "clip",
    "concat",
    "divide",
    "equal",
    "expand_dims",
    "flatten",
    "gather_nd",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "max",
    "mean",
    "min",
    "modulo",
    "multiply",
    "negative",
    "norm",
    "not_equal",
    "ones_like",
    "power",
    "reshape",
    "scatter_set_nd",
    "slice",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "subtract",
    "sum",
    "take",
    "transpose",
    "zeros_like",
]

# Shapes. These copy, whereas `NDArray.reshape`, `NDArray.transpose` and indexing give views.


def zeros_like(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """Zeros, in the input's shape and dtype."""
    return invoke("zeros_like", data, out=out)


def ones_like(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """Ones, in the input's shape and dtype."""
    return invoke("ones_like", data, out=out)


def cast(data: NDArray, dtype: DTypeLike, *, out: NDArray | None = None) -> NDArray:
    """A copy in another dtype."""
    return invoke("cast", data, dtype=_dtypes.resolve(dtype).name, out=out)


def reshape(data: NDArray, shape: int | Sequence[int], reverse: bool = False, *, out: NDArray | None = None) -> NDArray:
    """A copy in another shape, with the special extents of `NDArray.reshape`."""
    return invoke("reshape", data, shape=shape, reverse=reverse, out=out)


def transpose(data: NDArray, axes: Sequence[int] | None = None, *, out: NDArray | None = None) -> NDArray:
    """A copy with the axes in the given order, or reversed."""
    return invoke("transpose", data, axes=axes, out=out)


def flatten(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """A copy with all axes after the first merged into one."""
    return invoke("flatten", data, out=out)


def expand_dims(data: NDArray, axis: int, *, out: NDArray | None = None) -> NDArray:
    """A copy with a new axis of extent 1."""
    return invoke("expand_dims", data, axis=axis, out=out)


def squeeze(data: NDArray, axis: Axes = None, *, out: NDArray | None = None) -> NDArray:
    """A copy without the given axes of extent 1, or without all such axes."""
    return invoke("squeeze", data, axis=axis, out=out)


def broadcast_to(data: NDArray, shape: Sequence[int], *, out: NDArray | None = None) -> NDArray:
    """A copy repeated to fill a shape, in which 0 keeps the input's extent."""
    return invoke("broadcast_to", data, shape=shape, out=out)


def stack(*data: NDArray, axis: int = 0, out: NDArray | None = None) -> NDArray:
    """Joins arrays along a new axis."""
    return invoke("stack", *data, axis=axis, out=out)


def concat(*data: NDArray, dim: int = 1, out: NDArray | None = None) -> NDArray:
    """Joins arrays along an axis that they have. As in MXNet, the default is the second."""
    return invoke("concat", *data, dim=dim, out=out)


# Indexing


def slice(
    data: NDArray, begin: Bounds, end: Bounds, step: Bounds | None = None, *, out: NDArray | None = None
) -> NDArray:
    """A copy of `begin[i]:end[i]:step[i]` on each leading axis."""
    return invoke("slice", data, begin=begin, end=end, step=step, out=out)


def take(a: NDArray, indices: NDArray, axis: int = 0, mode: str = "clip", *, out: NDArray | None = None) -> NDArray:
    """Picks by indices on one axis. `mode` says what one out of bounds does: "clip", "wrap" or "raise"."""
    return invoke("take", a, indices, axis=axis, mode=mode, out=out)


def gather_nd(data: NDArray, indices: NDArray, *, out: NDArray | None = None) -> NDArray:
    """Picks by indices on the leading axes. Row `i` of `indices` holds each pick's index on axis `i`."""
    return invoke("gather_nd", data, indices, out=out)


def scatter_set_nd(lhs: NDArray, rhs: NDArray, indices: NDArray, *, out: NDArray | None = None) -> NDArray:
    """`lhs`, with what `gather_nd` would pick replaced by `rhs`. With `out=lhs` it works in place."""
    return invoke("_scatter_set_nd", lhs, rhs, indices, shape=lhs.shape, out=out)


# Arithmetic. Arrays broadcast, and either operand may be a number. A result is sparse where that of `+` or `*` is.


def _binary(name: str, on_scalar: str, reflected: str, lhs: object, rhs: object, out: NDArray | None) -> NDArray:
    run = invoker(lhs, rhs)
    if (number := as_number(rhs)) is not None:
        return run(f"_{on_scalar}_scalar", lhs, scalar=number, is_int=type(number) is int, out=out)
    if (number := as_number(lhs)) is not None:
        return run(f"_{reflected}_scalar", rhs, scalar=number, is_int=type(number) is int, out=out)
    return run(f"broadcast_{name}", lhs, rhs, out=out)


def add(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs + rhs`"""
    return _binary("add", "plus", "plus", lhs, rhs, out)


def subtract(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs - rhs`"""
    return _binary("sub", "minus", "rminus", lhs, rhs, out)


def multiply(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs * rhs`"""
    return _binary("mul", "mul", "mul", lhs, rhs, out)


def divide(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs / rhs`. Two integers give an integer."""
    return _binary("div", "div", "rdiv", lhs, rhs, out)


def modulo(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs % rhs`"""
    return _binary("mod", "mod", "rmod", lhs, rhs, out)


def power(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """`lhs ** rhs`"""
    return _binary("power", "power", "rpower", lhs, rhs, out)


def equal(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs == rhs`, and else 0."""
    return _binary("equal", "equal", "equal", lhs, rhs, out)


def not_equal(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs != rhs`, and else 0."""
    return _binary("not_equal", "not_equal", "not_equal", lhs, rhs, out)


def greater(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs > rhs`, and else 0."""
    return _binary("greater", "greater", "lesser", lhs, rhs, out)


def greater_equal(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs >= rhs`, and else 0."""
    return _binary("greater_equal", "greater_equal", "lesser_equal", lhs, rhs, out)


def lesser(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs < rhs`, and else 0."""
    return _binary("lesser", "lesser", "greater", lhs, rhs, out)


def lesser_equal(lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None) -> NDArray:
    """1 where `lhs <= rhs`, and else 0."""
    return _binary("lesser_equal", "lesser_equal", "greater_equal", lhs, rhs, out)


def negative(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """`-data`"""
    return invoke("negative", data, out=out)


def abs(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """The magnitude of each element."""
    return invoke("abs", data, out=out)


def sqrt(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """The square root of each element."""
    return invoke("sqrt", data, out=out)


def square(data: NDArray, *, out: NDArray | None = None) -> NDArray:
    """`data * data`"""
    return invoke("square", data, out=out)


def clip(data: NDArray, a_min: float, a_max: float, *, out: NDArray | None = None) -> NDArray:
    """Limits each element to a range."""
    return invoke("clip", data, a_min=a_min, a_max=a_max, out=out)


def add_n(*args: NDArray, out: NDArray | None = None) -> NDArray:
    """Adds arrays of one shape, from the first to the last. Half precision is added as float32 and rounded once."""
    return invoke("add_n", *args, out=out)


def allclose(
    a: NDArray,
    b: NDArray,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = True,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A uint8 scalar: 1 if each element of `a` is within `atol + rtol * abs(b)` of `b`."""
    return invoke("_contrib_allclose", a, b, rtol=rtol, atol=atol, equal_nan=equal_nan, out=out)


# Reductions. With no axis they reduce all, and as in MXNet the result has shape (1,).


def sum(
    data: NDArray,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """The sum over `axis`, or with `exclude` over the other axes."""
    return invoke("sum", data, axis=axis, keepdims=keepdims, exclude=exclude, out=out)


def mean(
    data: NDArray,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """The mean over `axis`, or with `exclude` over the other axes."""
    return invoke("mean", data, axis=axis, keepdims=keepdims, exclude=exclude, out=out)


def max(
    data: NDArray,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """The greatest element over `axis`, or with `exclude` over the other axes."""
    return invoke("max", data, axis=axis, keepdims=keepdims, exclude=exclude, out=out)


def min(
    data: NDArray,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """The least element over `axis`, or with `exclude` over the other axes."""
    return invoke("min", data, axis=axis, keepdims=keepdims, exclude=exclude, out=out)


def norm(
    data: NDArray, ord: int = 2, axis: Axes = None, keepdims: bool = False, *, out: NDArray | None = None
) -> NDArray:
    """The L1 or L2 norm."""
    return invoke("norm", data, ord=ord, axis=axis, keepdims=keepdims, out=out)


def argmax(data: NDArray, axis: int | None = None, keepdims: bool = False, *, out: NDArray | None = None) -> NDArray:
    """The index of the first greatest element."""
    return invoke("argmax", data, axis=axis, keepdims=keepdims, out=out)


def argmin(data: NDArray, axis: int | None = None, keepdims: bool = False, *, out: NDArray | None = None) -> NDArray:
    """The index of the first least element."""
    return invoke("argmin", data, axis=axis, keepdims=keepdims, out=out)
