"""The text of an array's `repr`."""

from __future__ import annotations

import itertools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np

    from mxbridge._ndarray import NDArray


def format_values(array: NDArray, prefix: str) -> str:
    """The values as NumPy prints them, and the shape if they do not show it. It reads only what it shows."""
    import numpy as np

    options = np.get_printoptions()
    is_summary = array.size > options["threshold"]
    values = _corners(array, options["edgeitems"]) if is_summary else array.asnumpy()
    text = np.array2string(values, separator=", ", prefix=prefix, threshold=0 if is_summary else None)
    return f"{text}, shape={array.shape}" if "..." in text or (values.size == 0 and values.ndim > 1) else text


def _corners(array: NDArray, edge: int) -> np.ndarray[Any, Any]:
    """The elements near both ends of each long axis, with one between them for NumPy to leave out."""
    import numpy as np

    ends = [slice(edge + 1), slice(-edge, None)] if edge else [slice(1)]
    parts = [ends if extent > 2 * edge + 1 else [slice(None)] for extent in array.shape]
    corners = np.empty([min(extent, 2 * edge + 1) for extent in array.shape], array._dtype.numpy())
    for key in itertools.product(*parts):
        corners[key] = array[key].asnumpy()
    return corners
