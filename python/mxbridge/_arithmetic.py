"""Python's operators, as calls of MXNet's."""

from __future__ import annotations

from mxbridge._native import Array, invoke

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from mxbridge._ndarray import NDArray

    Method = Callable[[NDArray, Any], NDArray]
    Invoke = Callable[..., NDArray]


def as_number(value: object) -> int | float | None:
    """A Python or NumPy scalar as a number whose `str` the library reads, or else None."""
    if type(value) is int or type(value) is float:
        return value
    if hasattr(value, "__array_interface__") and getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else None


def invoker(lhs: object, rhs: object) -> Invoke:
    """The function that runs an operator on these operands. A sparse one has its own, which keeps results sparse."""
    return getattr(lhs, "_invoke", None) or getattr(rhs, "_invoke", invoke)


def _method(
    on_arrays: str, on_scalar: str, invoke: Invoke = invoke, *, reflected: bool = False, in_place: bool = False
) -> Method:
    def method(self: NDArray, other: Any) -> NDArray:
        out = self if in_place else None
        if not isinstance(other, Array):
            number = as_number(other)
            if number is not None:
                return invoke(on_scalar, self, scalar=number, is_int=type(number) is int, out=out)
            if not hasattr(other, "__array_interface__"):
                return NotImplemented  # type: ignore[no-any-return]
            from mxbridge._creation import array

            # A copy, since the caller may change its NumPy array while the operator is still queued.
            other = array(other, self.context)
        return invoke(on_arrays, other, self) if reflected else invoke(on_arrays, self, other, out=out)

    return method


def arithmetic(
    on_arrays: str, on_scalar: str, on_scalar_reflected: str, invoke: Invoke = invoke
) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place methods of one operator."""
    return (
        _method(on_arrays, on_scalar, invoke),
        _method(on_arrays, on_scalar_reflected, invoke, reflected=True),
        _method(on_arrays, on_scalar, in_place=True),
    )


def comparison(name: str) -> Method:
    return _method(f"broadcast_{name}", f"_{name}_scalar")
