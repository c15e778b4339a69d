"""Lets NumPy's and PyTorch's own functions take our arrays, as views of the same memory."""

from __future__ import annotations

from mxbridge import _interfaces, _native, operators
from mxbridge.errors import MXNetTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from mxbridge._ndarray import NDArray

# The ufuncs behind Python's operators, where our function has another name.
_RENAMED = {"true_divide": "divide", "remainder": "modulo", "less": "lesser", "less_equal": "lesser_equal"}
_OPERATORS = {
    *_RENAMED,
    *("add", "subtract", "multiply", "divide", "floor_divide", "power", "matmul"),
    *("equal", "not_equal", "greater", "greater_equal"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
}


def _replaced(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`value` with each of our arrays converted, also inside lists and tuples. It is `value` itself if it has none."""
    if isinstance(value, _native.Array):
        return convert(value)
    if not isinstance(value, list | tuple):
        return value
    items = [_replaced(item, convert) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return items if isinstance(value, list) else tuple(items)


def _is_shareable(array: NDArray) -> bool:
    return array.stype == "default" and _interfaces.is_host_accessible(array)


def _in_numpys_shape(array: NDArray) -> NDArray:
    """A full reduction loses its axis, which would spread to the result of `np.linspace(a.min(), a.max())`."""
    return array.reshape(()) if array._stands_for_scalar else array


def _numpy_input(array: NDArray) -> Any:
    array = _in_numpys_shape(array)
    if _is_shareable(array):
        return _interfaces.numpy_view(array)
    # A function that writes to its argument must fail, and not change a copy that is then dropped.
    copy = array.asnumpy()
    copy.flags.writeable = False
    return copy


def _numpy_output(array: NDArray) -> Any:
    if not _is_shareable(array):
        found = f"a {array.stype} array" if array.stype != "default" else f"an array on {array.context}"
        raise MXNetTypeError(f"NumPy cannot write to {found}; assign its result instead, as in out[:] = result")
    return _interfaces.numpy_view(array)


def _numpy_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {key: _replaced(value, _numpy_output if key == "out" else _numpy_input) for key, value in keywords.items()}


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    import numpy as np

    # NumPy turns `numpy_array + ours` into this call, which is to give one of ours, on its own context.
    is_reflected = type(inputs[0]) is np.ndarray or isinstance(inputs[0], np.generic)
    if is_reflected and method == "__call__" and not keywords and ufunc.__name__ in _OPERATORS:
        try:
            return getattr(operators, _RENAMED.get(ufunc.__name__, ufunc.__name__))(*inputs)
        except MXNetTypeError:
            pass  # NumPy may compute with the dtype, as it does with complex numbers.
    if method == "at":
        inputs = (_replaced(inputs[0], _numpy_output), *inputs[1:])
    results = getattr(ufunc, method)(*_replaced(inputs, _numpy_input), **_numpy_keywords(keywords))
    if "out" not in keywords:
        return results
    pairs = zip(keywords["out"], results if isinstance(results, tuple) else [results], strict=True)
    outputs = tuple(result if out is None else out for out, result in pairs)
    return outputs if isinstance(results, tuple) else outputs[0]


def call_function(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    import numpy as np

    undispatched = getattr(function, "_implementation", function)
    if function in (np.shape, np.ndim, np.size):
        return undispatched(*arguments, **keywords)
    views, named = _replaced(arguments, _numpy_input), _numpy_keywords(keywords)
    # Arrays in another kind of container are still there, and would lead back here. NumPy converts those itself.
    is_unchanged = views is arguments and all(named[key] is keywords[key] for key in named)
    result = (undispatched if is_unchanged else function)(*views, **named)
    return keywords["out"] if "out" in named and result is named["out"] else result


def call_torch(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Without this, `tensor += ours` would fall back to our `+`, and leave the tensor as it was."""
    import torch

    def as_input(array: NDArray) -> Any:
        # PyTorch has no negative strides, and ignores that memory is read-only.
        dense = _in_numpys_shape(array) if array.stype == "default" else array.tostype("default")
        return torch.from_dlpack(dense.copy() if dense.read_only or min(dense.strides, default=0) < 0 else dense)

    if _replaced(keywords.get("out"), as_input) is not keywords.get("out"):
        raise MXNetTypeError("PyTorch may resize its output, so it cannot be one of ours; pass torch.from_dlpack(out)")
    return function(
        *_replaced(arguments, as_input), **{key: _replaced(value, as_input) for key, value in keywords.items()}
    )
