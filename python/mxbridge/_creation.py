"""New arrays. The default context is `current_context()`, and the default dtype float32, as in MXNet."""

from __future__ import annotations

from mxbridge import _dtypes
from mxbridge._context import Context, or_current
from mxbridge._interchange import asarray
from mxbridge._native import full, invoke, ones, zeros
from mxbridge._ndarray import NDArray

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from numpy.typing import DTypeLike

# Stored pickles name `full`, `ones` and `zeros` in this module.
__all__ = ["arange", "array", "eye", "full", "linspace", "ones", "zeros"]


def array(source_array: object, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A copy of anything that `asarray` takes, or of a SciPy matrix. A source's dtype is kept by default."""
    if hasattr(source_array, "tocsr") or getattr(source_array, "stype", None) in ("row_sparse", "csr"):
        from mxbridge import sparse

        return sparse.array(source_array, ctx, dtype)
    return asarray(source_array, dtype=dtype, device=or_current(ctx), copy=True)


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
    bounds: tuple[Any, ...] = (0, start, step) if stop is None else (start, stop, step)
    if dtype is None and step and all(hasattr(bound, "__index__") for bound in bounds):
        # If float32 holds the two values at each end, it holds all.
        values = range(*bounds)
        _dtypes.check_float32(*values[:2], *values[-2:])
    ctx, name = or_current(ctx), _dtypes.resolve(dtype).name
    return invoke("_arange", start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=name)


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    *,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """`num` evenly spaced values from `start` to `stop`, which is the last unless `endpoint` is false."""
    ctx, name = or_current(ctx), _dtypes.resolve(dtype).name
    return invoke(
        "_numpy_linspace", start=float(start), stop=float(stop), num=num, endpoint=endpoint, ctx=ctx, dtype=name
    )


def eye(
    N: int, M: int | None = None, k: int = 0, *, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """`N` rows and `M` columns, with ones on diagonal `k`, which counts up from the main one, and zeros elsewhere."""
    return invoke("_npi_eye", N=N, M=M, k=k, ctx=or_current(ctx), dtype=_dtypes.resolve(dtype).name)
