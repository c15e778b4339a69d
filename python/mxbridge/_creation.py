"""New arrays. The default context is `current_context()`, and the default dtype float32, as in MXNet."""

from __future__ import annotations

from mxbridge import _dtypes
from mxbridge._arithmetic import as_number
from mxbridge._context import Context, or_current
from mxbridge._interchange import asarray
from mxbridge._native import invoke
from mxbridge._ndarray import NDArray, empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike


def array(source_array: object, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A copy of anything that `asarray` takes, or of a SciPy matrix. A source's dtype is kept by default."""
    if hasattr(source_array, "tocsr") or getattr(source_array, "stype", None) in ("row_sparse", "csr"):
        from mxbridge import sparse

        return sparse.array(source_array, ctx, dtype)
    return asarray(source_array, dtype=dtype, device=or_current(ctx), copy=True)


def full(
    shape: int | Sequence[int], val: complex, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """An array of one value."""
    resolved = _dtypes.resolve(dtype)
    shape, number = tuple(shape) if isinstance(shape, list) else shape, as_number(val)
    if resolved.has_operators and type(shape) in (int, tuple) and number is not None:
        # The usual case, in one call and not three.
        return invoke("_full", shape=shape, value=number, ctx=or_current(ctx), dtype=resolved.name)
    result = empty(shape, ctx, dtype)
    result[...] = val
    return result


def zeros(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array of zeros."""
    return full(shape, 0, ctx, dtype)


def ones(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array of ones."""
    return full(shape, 1, ctx, dtype)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    repeat: int = 1,
    *,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """Values from `start` up to, and not including, `stop`, each `repeat` times. `arange(n)` starts at 0."""
    ctx, name = or_current(ctx), _dtypes.resolve(dtype).name
    return invoke("_arange", start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=name)
