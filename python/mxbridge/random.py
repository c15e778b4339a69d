"""Random arrays."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Sequence
from ctypes import c_int
from typing import TYPE_CHECKING

from mxbridge import _c_api as c
from mxbridge import _dtypes
from mxbridge._context import Context, or_current
from mxbridge._native import invoke
from mxbridge._ndarray import NDArray

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["normal", "randint", "seed", "shuffle", "uniform"]


def seed(seed_state: int, ctx: Context | None = None) -> None:
    """Restarts the random numbers of every context, or of one. Until then, their seed comes from the system."""
    number = operator.index(seed_state)
    if not -(2**31) <= number < 2**31:
        # The library takes 32 bits, and every bit of a longer seed is to count.
        number = c_int(zlib.crc32(hex(number).encode())).value
    if ctx is None:
        c.MXRandomSeed(number)
    else:
        c.MXRandomSeedContext(number, or_current(ctx).device_typeid, ctx.device_id)


def uniform(
    low: float = 0,
    high: float = 1,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Uniformly distributed numbers from `low` up to, and not including, `high`."""
    return _draw("_random_uniform", shape, dtype, ctx, out, low=low, high=high)


def normal(
    loc: float = 0,
    scale: float = 1,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Normally distributed numbers, of mean `loc` and standard deviation `scale`."""
    return _draw("_random_normal", shape, dtype, ctx, out, loc=loc, scale=scale)


def randint(
    low: int,
    high: int | None = None,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Uniformly distributed integers from `low` up to, and not including, `high`, or from 0 up to `low`.

    The default dtype is that of `out`, or int64.
    """
    low, high = (0, low) if high is None else (low, high)
    dtype = "int64" if dtype is None and out is None else dtype
    return _draw("_random_randint", shape, dtype, ctx, out, low=operator.index(low), high=operator.index(high))


def shuffle(data: NDArray) -> None:
    """Puts the first axis in random order, in place."""
    invoke("_shuffle", data, out=data)


def _draw(
    name: str, shape: object, dtype: object, ctx: Context | None, out: NDArray | None, **parameters: float
) -> NDArray:
    dtype = None if dtype is None else _dtypes.resolve(dtype).name
    return invoke(name, shape=shape, dtype=dtype, ctx=or_current(ctx), out=out, **parameters)
