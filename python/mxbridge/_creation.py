"""New arrays. The default context is `current_context()`, and the default dtype float32, as in MXNet."""

from __future__ import annotations

from mxbridge import _dtypes
from mxbridge._context import Context, or_current
from mxbridge._interchange import asarray
from mxbridge._native import full, invoke, ones, zeros
from mxbridge._ndarray import NDArray

TYPE_CHECKING = False
if TYPE_CHECKING:
    from numpy.typing import DTypeLike

# Stored pickles name `full`, `ones` and `zeros` in this module.
__all__ = ["arange", "array", "full", "ones", "zeros"]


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
    ctx, name = or_current(ctx), _dtypes.resolve(dtype).name
    return invoke("_arange", start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=name)
