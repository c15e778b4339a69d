"""The values at which arithmetic is most likely to go wrong."""

import ml_dtypes
import numpy as np
from ops.client import DTYPES

INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]


def extremes(dtype):
    if dtype == np.bool:
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([x for x in (low, low + 1, -7, -1, 0, 1, 2, 7, high - 1, high) if x >= low], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = np.array([0, float(limits.smallest_subnormal), 0.5, 3, 300, float(limits.max), np.inf])
    return np.array([*sizes, *-sizes, np.nan]).astype(dtype)
