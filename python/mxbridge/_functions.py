"""The functions whose arguments take more forms than a generated wrapper gives them."""

from __future__ import annotations

from mxbridge import _dtypes, _native, operators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import DTypeLike

    from mxbridge._native import ArrayLike, Operand
    from mxbridge._ndarray import NDArray

__all__ = ["clip", "concatenate", "nonzero", "pad", "repeat", "topk", "where"]

_UNBOUNDED = 2**1024


def clip(
    data: ArrayLike, a_min: Operand | None = None, a_max: Operand | None = None, *, out: NDArray | None = None
) -> NDArray:
    """Limits each element to a range. A bound is a number, an array to broadcast, or None for no bound."""
    # An integer beyond every float stands for no bound, since it promotes no dtype and is cut to an integer's range.
    low, high = -_UNBOUNDED if a_min is None else a_min, _UNBOUNDED if a_max is None else a_max
    return _native.apply("_numpy_clip", data, low, high, out=out)


def where(condition: ArrayLike, x: Operand, y: Operand, *, out: NDArray | None = None) -> NDArray:
    """`x` where the condition is true, and `y` elsewhere. All three are broadcast together."""
    return _native.apply("_numpy_where", condition, x, y, out=out)


def concatenate(arrays: Sequence[ArrayLike], axis: int | None = 0, *, out: NDArray | None = None) -> NDArray:
    """Joins arrays along an axis that they have, or flattened. It is `concat` with NumPy's arguments."""
    return operators.concat(list(arrays), dim=axis, out=out)


def nonzero(data: ArrayLike) -> tuple[NDArray, ...]:
    """Waits, and returns a vector for each axis, with the int64 indices of the elements that are not 0."""
    return tuple(operators.transpose(_native.compute("_npx_nonzero", data)))


def repeat(
    data: ArrayLike, repeats: int | ArrayLike, axis: int | None = None, *, out: NDArray | None = None
) -> NDArray:
    """Repeats each element along an axis, or of the flattened input. `repeats` is one count, or one for each."""
    counts = repeats.tolist() if hasattr(repeats, "tolist") else repeats
    return _native.compute("_numpy_repeat", data, repeats=counts, axis=axis, out=out)


def pad(
    data: ArrayLike,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    constant_values: float = 0,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A copy with a border around it.

    pad_width: The width of every border, those before and after every axis, or such a pair for each axis.
    mode: What the border holds: "constant", "edge", "reflect" or "symmetric".
    constant_values: The value of a constant border.
    """
    import numpy as np

    widths = np.broadcast_to(pad_width, (np.ndim(data), 2)).tolist()
    return _native.compute("_numpy_pad", data, pad_width=widths, mode=mode, constant_value=constant_values, out=out)


def topk(
    data: ArrayLike,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | Sequence[NDArray] | None = None,
) -> Any:
    """The `k` greatest elements along an axis, or their indices, from the greatest on.

    axis: The axis to search. None flattens the input.
    ret_typ: "indices", "value", a "mask" that is 1 at them, or "both", which gives the list `[values, indices]`.
    is_ascend: Whether to find the least elements instead.
    dtype: The dtype of the indices. None is the output's, or int64.
    """
    name = None if dtype is None else _dtypes.resolve(dtype).name
    settings = {"axis": str(axis), "k": k, "ret_typ": ret_typ, "is_ascend": is_ascend, "dtype": name}
    return _native.compute("_numpy_topk", data, out=out, **settings)
