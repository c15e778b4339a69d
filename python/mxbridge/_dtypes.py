"""The library's dtypes, and their counterparts in NumPy."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t

from mxbridge._library import declare
from mxbridge.errors import MXNetTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np


class _Info(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("flag", c_int), ("code", c_int), ("bits", c_int))


class DType:
    """A row of `MXListDTypes`."""

    __slots__ = ("_numpy", "bits", "code", "flag", "name")

    def __init__(self, info: _Info) -> None:
        self.name: str = info.name.decode()
        self.flag: int = info.flag
        self.code: int = info.code
        self.bits: int = info.bits
        self._numpy: np.dtype[Any] | None = None

    @property
    def has_operators(self) -> bool:
        """Whether MXNet has this type. The others are only moved."""
        return self.flag < 64

    def find_numpy(self) -> np.dtype[Any] | None:
        if self._numpy is None:
            import numpy as np

            try:
                is_built_in = hasattr(np, self.name) if self.name != "bool" else True
                self._numpy = np.dtype(self.name if is_built_in else getattr(__import__("ml_dtypes"), self.name))
            except (ImportError, AttributeError):
                return None
        return self._numpy

    def numpy(self) -> np.dtype[Any]:
        found = self.find_numpy()
        if found is None:
            raise MXNetTypeError(f"NumPy has no dtype {self.name}; the ml_dtypes package adds most such types")
        return found


def _list() -> list[DType]:
    rows, count = POINTER(_Info)(), c_size_t()
    declare("MXListDTypes", POINTER(POINTER(_Info)), POINTER(c_size_t))(rows, count)
    return [DType(row) for row in rows[: count.value]]


BY_FLAG = {dtype.flag: dtype for dtype in _list()}
BY_NAME = {dtype.name: dtype for dtype in BY_FLAG.values()}
_by_spelling: dict[object, DType] = {None: BY_NAME["float32"], **BY_NAME}  # type: ignore[dict-item]


def resolve(dtype: object) -> DType:
    """Takes a name, or anything that `numpy.dtype` does. None is float32, as in MXNet."""
    try:
        return _by_spelling[dtype]
    except (KeyError, TypeError):
        pass
    import numpy as np

    try:
        name = np.dtype(dtype).name  # type: ignore[call-overload]
    except TypeError:
        name = None
    if name not in BY_NAME:
        raise MXNetTypeError(f"mxbridge has no dtype {dtype!r}; use one of {', '.join(BY_NAME)}")
    # Reading a NumPy dtype's name takes microseconds.
    _by_spelling[dtype] = BY_NAME[name]
    return BY_NAME[name]
