"""What the generated wrappers of the operators do besides passing their arguments on."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mxbridge._ndarray import NDArray


def unpacked(arrays: tuple[Any, ...]) -> Any:
    """Lets a function take `[a, b]` as well as `a, b`."""
    return arrays[0] if len(arrays) == 1 and isinstance(arrays[0], list | tuple) else arrays


def reduced(result: NDArray, data: Any, axis: Any, out: NDArray | None) -> NDArray:
    """The result of a reduction that drops its axes. If it dropped all, it counts as a scalar despite its shape."""
    if out is None and result.shape == (1,) and (axis is None or _names_every_axis(axis, data)):
        result._stand_for_scalar()
    return result


def _names_every_axis(axis: Any, data: Any) -> bool:
    import numpy as np

    return np.size(axis) == np.ndim(data)
