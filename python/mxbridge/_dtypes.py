"""The library's dtypes, and their counterparts in NumPy."""

from __future__ import annotations

from mxbridge import _library, _native  # noqa: F401  Importing `_library` binds the extension.
from mxbridge._constants import MXDType_Complex64
from mxbridge.errors import MXNetTypeError, MXNetValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np

# float32 holds every integer up to this magnitude.
FLOAT32_EXACT = 2**24


class DType:
    """A row of `MXListDTypes`."""

    __slots__ = ("_numpy", "bits", "code", "flag", "name")

    def __init__(self, name: str, flag: int, code: int, bits: int) -> None:
        self.name, self.flag, self.code, self.bits = name, flag, code, bits
        self._numpy: np.dtype[Any] | None = None

    @property
    def has_operators(self) -> bool:
        """Whether this is one of MXNet's dtypes. The others can only be viewed, copied and exchanged."""
        return self.flag < MXDType_Complex64

    def find_numpy(self) -> np.dtype[Any] | None:
        if self._numpy is None:
            import numpy as np

            try:
                is_built_in = self.name == "bool" or hasattr(np, self.name)  # NumPy 1.24 to 1.26 have no `np.bool`.
                self._numpy = np.dtype(self.name if is_built_in else getattr(__import__("ml_dtypes"), self.name))
            except (ImportError, AttributeError):
                return None
        return self._numpy

    def numpy(self) -> np.dtype[Any]:
        found = self.find_numpy()
        if found is None:
            raise MXNetTypeError(f"NumPy has no dtype {self.name}; the ml_dtypes package adds most such types")
        return found


BY_FLAG = {row[1]: DType(*row) for row in _native.list_dtypes()}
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
    # The result is cached because reading a NumPy dtype's name takes microseconds.
    _by_spelling[dtype] = BY_NAME[name]
    return BY_NAME[name]


def check_float32(*values: Any) -> None:
    """Refuses an integer that the default dtype would round, such as an id. Any other value passes."""
    for value in values:
        if isinstance(value, _native.Array):
            is_integer = value._is_scalar and value._has_integers
        else:
            is_integer = hasattr(value, "__index__") and not hasattr(value, "__len__")
        number = value.__index__() if is_integer else 0
        is_large = abs(number) > FLOAT32_EXACT
        # Without its trailing zeros, an exact one has at most 24 bits.
        if is_large and (abs(number) // (number & -number) > FLOAT32_EXACT or abs(number).bit_length() > 128):
            advice = 'pass dtype="int64" to keep it, or dtype="float32" to round it'
            raise MXNetValueError(f"float32, the default dtype, has no exact {number}; {advice}")


def describe(dtype: object) -> tuple[int, str, bool]:
    """The flag and name of a `dtype` argument, and whether operators take it, for the extension."""
    found = resolve(dtype)
    return found.flag, found.name, found.has_operators
