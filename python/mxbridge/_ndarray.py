"""The array class."""

from __future__ import annotations

import math
from ctypes import c_size_t, c_void_p

from mxbridge import (
    _constants,
    _dispatch,
    _dtypes,
    _functions,
    _indexing,
    _interchange,
    _interfaces,
    _native,
    _printing,
    operators,
)
from mxbridge._context import Context, or_current
from mxbridge._foreign_arguments import ForeignArguments
from mxbridge._library import integers
from mxbridge._native import NO_STREAM, as_number, empty, invoke
from mxbridge.errors import CopyRequiredError, MXNetBufferError, MXNetIndexError, MXNetTypeError, MXNetValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any, TypeVar

    import numpy as np
    from numpy.typing import DTypeLike

    _Class = TypeVar("_Class", bound=type)

# Stored pickles name `empty` in this module.
__all__ = ["STORAGE_FLAGS", "STORAGE_TYPES", "NDArray", "empty"]

STORAGE_TYPES = {
    _constants.MXStorageType_Undefined: "undefined",
    _constants.MXStorageType_Dense: "default",
    _constants.MXStorageType_RowSparse: "row_sparse",
    _constants.MXStorageType_Csr: "csr",
}
STORAGE_FLAGS = {name: flag for flag, name in STORAGE_TYPES.items()}


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    """Lets a method take `(2, 3)` as well as `2, 3`."""
    return arguments[0] if len(arguments) == 1 else arguments


def _in_place(name: str) -> Callable[[NDArray, Any], NDArray]:
    """An operator such as `+=`. For a scalar, Python falls back to `+`, so other names keep the old value."""
    native = getattr(_native.Array, name)

    # `__iadd__` must not be inherited in any case: CPython would also use the native method for sequence concatenation,
    # where its `NotImplemented` becomes the value of `a += "text"`.
    def method(self: NDArray, other: Any, /) -> Any:
        return NotImplemented if self._stands_for_scalar else native(self, other)

    return method


def _without_gc(declared: _Class) -> _Class:
    """The same class, with objects that the garbage collector ignores. They refer to no others."""
    lean = _native.new_array_class()
    for name, member in {**vars(declared), "__name__": declared.__name__}.items():
        setattr(lean, name, member)
    return lean  # type: ignore[return-value]


@_without_gc
class NDArray(_native.Array):
    """An array on the host or on a GPU. Work on it may be queued, and whatever reads it waits.

    Make one with `array`, `zeros`, `from_dlpack` or `from_handle`. As in MXNet, the class itself takes over a handle.
    """

    __slots__ = ()
    __module__ = "mxbridge"
    # This priority makes SciPy's and CuPy's arrays leave `theirs + ours` to our reflected operators.
    __array_priority__ = 1000.0

    # C interop

    @staticmethod
    def from_handle(handle: int | c_void_p, *, take: bool = False) -> NDArray:
        """The array behind an `NDArrayHandle`. The caller still frees its handle, unless `take` is true."""
        number = (handle.value if isinstance(handle, c_void_p) else handle) or 0
        (number,) = integers(c_size_t, [number], "handle")
        return _native.adopt(number) if take else _native.shallow_copy(number)

    @property
    def handle(self) -> c_void_p:
        """The `NDArrayHandle`. It is valid while this object lives, and must not be freed."""
        return c_void_p(self._handle)

    _as_parameter_ = handle

    # Description

    @property
    def _dtype(self) -> _dtypes.DType:
        flag = self._dtype_flag()
        if flag < 0:
            raise MXNetValueError("the array is none: it has no dtype until it is first an operator's output")
        return _dtypes.BY_FLAG[flag]

    @property
    def dtype(self) -> Any:
        """The NumPy dtype, or only the name where neither NumPy nor an installed ml_dtypes has the type."""
        dtype = self._dtype
        found = dtype.find_numpy()
        return dtype.name if found is None else found

    @property
    def context(self) -> Context:
        return Context(*self._context())

    ctx = device = context

    @property
    def stype(self) -> str:
        """The storage type: "default" for a dense array, "row_sparse" or "csr"."""
        return STORAGE_TYPES[self._storage_type()]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        _, bits, lanes = self._dlpack_dtype()
        return math.ceil(bits * lanes / 8)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements would take in a contiguous dense array."""
        _, bits, lanes = self._dlpack_dtype()
        return (self.size * bits * lanes + 7) // 8

    def __len__(self) -> int:
        if not self.shape:
            raise MXNetTypeError("a scalar array has no length")
        return self.shape[0]

    def _dtype_name(self) -> str:
        """The dtype's name, or DLPack's numbers for an imported dtype that has no name."""
        try:
            return self._dtype.name
        except MXNetTypeError:
            return "<code {}, {} bits, {} lanes>".format(*self._dlpack_dtype())

    def __repr__(self) -> str:
        opening = f"{type(self).__name__}("
        if self.stype == "undefined":
            return f"{opening}none)"
        try:
            values = _printing.format_values(self, opening)
        except MXNetTypeError:
            values = f"shape={self.shape}"
        return f"{opening}{values}, dtype={self._dtype_name()}, ctx={self.context})"

    def __format__(self, spec: str) -> str:
        """An array of one element is formatted as that number, as in `f"{loss:.3f}"`."""
        if not spec:
            is_number = self.stype == "default" and self._is_scalar
            return str(self.asnumpy().ravel()[0]) if is_number and self._dtype.find_numpy() else str(self)
        if self.size != 1:
            raise MXNetTypeError(f"the format {spec!r} is for one number, but the array has shape {self.shape}")
        return format(self.item(), spec)

    # Values

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Waits, and returns a copy. `numpy.asarray` and `numpy.from_dlpack` share host memory instead."""
        import numpy as np

        result = np.empty(self.shape, self._dtype.numpy())
        self._copy_to_numpy(result, result.size)
        return result

    def tolist(self) -> Any:
        return self.asnumpy().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise MXNetValueError(f"an array of shape {self.shape} is not one value")
        is_readable = self._dtype.find_numpy() is not None
        return (self if is_readable else self.astype("float32")).asnumpy().item()

    asscalar = item

    def _as_python(self) -> Any:
        """The number or list that an operator gets, where the array is given as a parameter."""
        return self.item() if self._is_scalar else self.tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __trunc__(self) -> int:
        return int(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __index__(self) -> int:
        # If any array of shape (1,) passed, NumPy would take an array of one index for an integer, and drop an axis.
        if not self._is_scalar or not self._has_integers:
            found = f"an array of shape {self.shape} and dtype {self._dtype.name}"
            raise MXNetTypeError(f"{found} is no integer; use int() or item() of an array of one element")
        return int(self)

    def __contains__(self, value: object) -> bool:
        return bool(operators.any(self == value))

    # Copies

    def _with_scalar_mark(self, copy: NDArray) -> NDArray:
        if self._stands_for_scalar:
            copy._stand_for_scalar()
        return copy

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copies into an array of the same shape, or into a new one on a context, and returns that array."""
        if isinstance(other, Context):
            return self._with_scalar_mark(self._copy(other.device_typeid, other.device_id, self._dtype.flag))
        return invoke("_copyto", self, out=other)

    def copy(self) -> NDArray:
        """A contiguous, writable copy on the same context."""
        return self.copyto(self.context)

    __copy__ = __pos__ = copy

    def __deepcopy__(self, _memo: object) -> NDArray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        from mxbridge import _pickling

        return _pickling.reduce(self)

    def as_in_context(self, context: Context) -> NDArray:
        """This array if it is on `context`, or else a copy there."""
        return self if self.context == or_current(context) else self.copyto(context)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy in another dtype. With `copy=False`, this array if it has that dtype."""
        wanted = _dtypes.resolve(dtype)
        if wanted is self._dtype:
            return self.copy() if copy else self
        return self._with_scalar_mark(invoke("Cast", self, dtype=wanted.name))

    def tostype(self, stype: str) -> NDArray:
        """A copy in the storage type "default", "row_sparse" or "csr"."""
        return invoke("cast_storage", self, stype=stype)

    # Views

    def reshape(self, *shape: int | Sequence[int], reverse: bool = False) -> NDArray:
        """A view in another shape, or a copy where the strides allow none.

        As in MXNet, 0 keeps an extent, -1 is inferred, -2 keeps all remaining axes, -3 merges two, and -4
        splits one into the two extents that follow. With `reverse` these are matched from the right.
        """
        extents = _unpacked(shape)
        extents = tuple(extents) if hasattr(extents, "__next__") else extents  # They may be read twice.
        try:
            return self._reshape(extents, reverse)
        except MXNetBufferError:
            return self.copy()._reshape(extents, reverse)

    def ravel(self) -> NDArray:
        """The elements as a vector: a view, or a copy where the strides allow none."""
        return self.reshape(-1)

    def transpose(self, *axes: int | Sequence[int]) -> NDArray:
        """A view with the axes in the given order, or reversed."""
        return self._transpose(_unpacked(axes))

    @property
    def T(self) -> NDArray:
        """A view with the axes reversed."""
        return self.transpose()

    def swapaxes(self, axis1: int, axis2: int) -> NDArray:
        """A view with two axes swapped."""
        axes = list(range(self.ndim))
        if not all(-self.ndim <= axis < self.ndim for axis in (axis1, axis2)):
            raise MXNetIndexError(f"shape {self.shape} does not have both of the axes {axis1} and {axis2}")
        axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
        return self.transpose(axes)

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        """Broadcasts and casts `value`. Unless it is an NDArray, it has been read when this returns."""
        # A cast would wrap a scalar that these integers cannot hold. As a number it is checked.
        is_scalar = isinstance(value, NDArray) and value._stands_for_scalar
        if is_scalar and self._has_integers and value._dtype is not self._dtype:
            value = value.item()
        target = self._view(key)
        if target is None:
            _indexing.assign(self, key, value)
        elif isinstance(value, NDArray):
            target._assign(value)
        elif (number := as_number(value)) is not None and target._dtype.has_operators:
            invoke("_numpy_set_value", src=number, out=target)
        else:
            with ForeignArguments() as foreign:
                target._assign(foreign.add(_interchange.as_copy_source(value, target._dtype), value))

    # Interchange. `__dlpack__` and the other DLPack methods are in the base class.

    def to_dlpack_for_read(self) -> Any:
        """Waits for earlier writes, and returns an unversioned capsule. A read-only array is copied."""
        exported = self.copy() if self.read_only else self
        exported.wait_to_read()
        return exported.__dlpack__(stream=NO_STREAM)

    def to_dlpack_for_write(self) -> Any:
        """Waits for earlier reads and writes, and returns an unversioned capsule."""
        if self.read_only:
            raise MXNetBufferError("the array is read-only, so it cannot be exported for writing")
        self.wait_to_write()
        return self.__dlpack__(stream=NO_STREAM)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Shares dense host memory, after waiting for it, and copies any other."""
        shares = not copy and self.stype == "default" and _interfaces.is_host_accessible(self)
        shares = shares and (dtype is None or self._dtype.numpy() == dtype)
        if shares:
            return _interfaces.numpy_view(self)
        if copy is False:
            raise CopyRequiredError("copy is False, but NumPy shares only a dense host array, in its own dtype")
        values = self.asnumpy()
        return values if dtype is None else values.astype(dtype, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        return _dispatch.call_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any, /) -> Any:
        return _dispatch.call_function(function, arguments, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _dispatch.call_torch(function, args, kwargs or {})

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Version 3. Reading it counts as an export, and orders the legacy default stream after our work."""
        return _interfaces.cuda_interface(self)

    # Operators. Python's own, such as `+` and `==`, are in the base class.

    def __hash__(self) -> int:
        # Otherwise `set(labels)` would keep every element, since each is a new object.
        if self.stype == "default" and self._is_scalar:
            raise MXNetTypeError("an array of one number has no hash; use item() or tolist()")
        return object.__hash__(self)

    __iadd__, __isub__, __imul__ = _in_place("__iadd__"), _in_place("__isub__"), _in_place("__imul__")
    __itruediv__, __ifloordiv__ = _in_place("__itruediv__"), _in_place("__ifloordiv__")
    __imod__, __ipow__ = _in_place("__imod__"), _in_place("__ipow__")
    __iand__, __ior__, __ixor__ = _in_place("__iand__"), _in_place("__ior__"), _in_place("__ixor__")
    __ilshift__, __irshift__ = _in_place("__ilshift__"), _in_place("__irshift__")

    def __divmod__(self, other: Any, /) -> tuple[NDArray, NDArray]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[NDArray, NDArray]:
        return operators.floor_divide(other, self), operators.modulo(other, self)

    def sort(self, axis: int = -1) -> None:
        """Sorts in place, as NumPy's method does. The function `sort` gives a copy."""
        operators.sort(self, axis, out=self)

    abs = operators.abs
    sign = operators.sign
    sqrt = operators.sqrt
    square = operators.square
    exp = operators.exp
    log = operators.log
    log1p = operators.log1p
    tanh = operators.tanh
    relu = operators.relu
    sigmoid = operators.sigmoid
    floor = operators.floor
    ceil = operators.ceil
    round = operators.round
    clip = _functions.clip

    sum = operators.sum
    mean = operators.mean
    prod = operators.prod
    var = operators.var
    std = operators.std
    max = operators.max
    min = operators.min
    any = operators.any
    all = operators.all
    norm = operators.norm
    argmax = operators.argmax
    argmin = operators.argmin

    cumsum = operators.cumsum
    softmax = operators.softmax
    log_softmax = operators.log_softmax
    argsort = operators.argsort
    topk = _functions.topk
    dot = operators.dot

    flatten = operators.flatten
    expand_dims = operators.expand_dims
    squeeze = operators.squeeze
    broadcast_to = operators.broadcast_to
    tile = operators.tile
    repeat = _functions.repeat
    flip = operators.flip
    take = operators.take
    pick = operators.pick
    one_hot = operators.one_hot
    nonzero = _functions.nonzero
