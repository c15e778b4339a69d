"""The array class."""

from __future__ import annotations

import math
from ctypes import POINTER, c_bool, c_int, c_int64, c_size_t, c_void_p

from mxbridge import _dtypes, _interfaces, _native, operators
from mxbridge._arithmetic import arithmetic, as_number, comparison
from mxbridge._context import Context, or_current
from mxbridge._library import declare, integers
from mxbridge._loans import Loans
from mxbridge._native import adopt, invoke
from mxbridge.errors import CopyRequiredError, MXNetBufferError, MXNetTypeError, MXNetValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    import numpy as np
    from numpy.typing import DTypeLike

_OUT = POINTER(c_void_p)
_create = declare("MXNDArrayCreate64", POINTER(c_int64), c_int, c_int, c_int, c_int, c_int, _OUT)
_shallow_copy = declare("MXShallowCopyNDArray", c_void_p, _OUT)
_reshape = declare("MXNDArrayReshape64", c_void_p, c_int, POINTER(c_int64), c_bool, _OUT)
_transpose = declare("MXNDArrayTranspose", c_void_p, c_int, POINTER(c_int), _OUT)
_copy = declare("MXNDArrayCopy", c_void_p, c_int, c_int, c_int, _OUT)
_assign = declare("MXNDArrayAssign", c_void_p, c_void_p)
_copy_to_host = declare("MXNDArraySyncCopyToCPU", c_void_p, c_void_p, c_size_t)
_get_storage_type = declare("MXNDArrayGetStorageType", c_void_p, POINTER(c_int))

_STORAGE_TYPES = {-1: "undefined", 0: "default", 1: "row_sparse", 2: "csr"}


def new_array(function: Callable[..., None], *arguments: object) -> NDArray:
    """Calls a function whose last argument receives a new array."""
    handle = c_void_p()
    function(*arguments, handle)
    return adopt(handle.value or 0)


def empty(shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array whose elements are not initialized. The default dtype is float32."""
    extents, ctx = integers(c_int64, _as_tuple(shape), "shape"), or_current(ctx)
    flag = _dtypes.resolve(dtype).flag
    return new_array(_create, extents, len(extents), ctx.device_typeid, ctx.device_id, 0, flag)


def copied(source: NDArray, ctx: Context, dtype: _dtypes.DType) -> NDArray:
    """A copy of a dense array. Unlike `empty`, it can reuse GPU memory that the current stream is still working on."""
    return new_array(_copy, source, ctx.device_typeid, ctx.device_id, dtype.flag)


def _as_tuple(value: Any) -> tuple[int, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,)


def _spread(arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """Lets a method take `(2, 3)` as well as `2, 3`."""
    return _as_tuple(arguments[0]) if len(arguments) == 1 else arguments


class NDArray(_native.Array):
    """An array on the host or on a GPU. Work on it may be queued, and whatever reads it waits."""

    __slots__ = ()
    __module__ = "mxbridge"
    # NumPy's operators then leave `numpy_array + ours` to us.
    __array_priority__ = 1000.0

    # C interop

    @staticmethod
    def from_handle(handle: int | c_void_p, *, take: bool = False) -> NDArray:
        """The array behind an `NDArrayHandle`. The caller still frees its handle, unless `take` is true."""
        number = (handle.value if isinstance(handle, c_void_p) else handle) or 0
        (number,) = integers(c_size_t, [number], "handle")
        return adopt(number) if take else new_array(_shallow_copy, number)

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
        number = c_int()
        _get_storage_type(self, number)
        return _STORAGE_TYPES[number.value]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise MXNetTypeError("a scalar array has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        opening = f"{type(self).__name__}("
        if self.stype == "undefined":
            return f"{opening}none)"
        try:
            values = self.asnumpy()
        except MXNetTypeError:
            return f"{opening}shape={self.shape}, dtype={_interfaces.name_of_dtype(self)}, ctx={self.context})"
        import numpy as np

        text = np.array2string(values, separator=", ", prefix=opening)
        if "..." in text or (values.size == 0 and values.ndim > 1):
            text += f", shape={self.shape}"
        return f"{opening}{text}, dtype={self._dtype.name}, ctx={self.context})"

    # Values

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Waits, and returns a copy. `numpy.asarray` and `numpy.from_dlpack` share host memory instead."""
        import numpy as np

        result = np.empty(self.shape, self._dtype.numpy())
        _copy_to_host(self._handle, result.ctypes.data, result.size)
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

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    # Copies

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copies into an array of the same shape, or into a new one on a context, and returns that array."""
        return copied(self, other, self._dtype) if isinstance(other, Context) else invoke("_copyto", self, out=other)

    def copy(self) -> NDArray:
        """A contiguous, writable copy on the same context."""
        return self.copyto(self.context)

    def __copy__(self) -> NDArray:
        return self.copy()

    def __deepcopy__(self, _memo: object) -> NDArray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        from mxbridge.files import _pickle

        return _pickle(self)

    def as_in_context(self, context: Context) -> NDArray:
        """This array if it is on `context`, or else a copy there."""
        return self if self.context == or_current(context) else self.copyto(context)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy in another dtype. With `copy=False`, this array if it has that dtype."""
        wanted = _dtypes.resolve(dtype)
        if wanted is self._dtype:
            return self.copy() if copy else self
        return invoke("Cast", self, dtype=wanted.name)

    def tostype(self, stype: str) -> NDArray:
        """A copy in the storage type "default", "row_sparse" or "csr"."""
        return invoke("cast_storage", self, stype=stype)

    # Views

    def reshape(self, *shape: int | Sequence[int], reverse: bool = False) -> NDArray:
        """A view in another shape, or a copy where the strides allow none.

        As in MXNet, 0 keeps an extent, -1 is inferred, -2 keeps all remaining axes, -3 merges two, and -4
        splits one into the two extents that follow. With `reverse` these are matched from the right.
        """
        extents = integers(c_int64, _spread(shape), "shape")
        try:
            return new_array(_reshape, self, len(extents), extents, reverse)
        except MXNetBufferError:
            return new_array(_reshape, self.copy(), len(extents), extents, reverse)

    def transpose(self, *axes: int | Sequence[int]) -> NDArray:
        """A view with the axes in the given order, or reversed."""
        order = integers(c_int, _spread(axes), "axes")
        return new_array(_transpose, self, len(order), order)

    @property
    def T(self) -> NDArray:
        """A view with the axes reversed."""
        return self.transpose()

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        """Broadcasts and casts `value`. Unless it is an NDArray, it has been read when this returns."""
        target = self[key]
        if isinstance(value, NDArray):
            _assign(target, value)
        elif (number := as_number(value)) is not None and target._dtype.has_operators:
            invoke("_set_value", src=number, out=target)
        else:
            from mxbridge._interchange import readable

            with Loans() as loans:
                _assign(target, loans.add(readable(value, target._dtype), value))

    # Interchange. `__dlpack__` and its relatives are in the base class.

    def to_dlpack_for_read(self) -> Any:
        """Waits for earlier writes, and returns an unversioned capsule. A read-only array is copied."""
        lent = self.copy() if self.read_only else self
        lent.wait_to_read()
        return lent.__dlpack__(stream=-1)

    def to_dlpack_for_write(self) -> Any:
        """Waits for earlier reads and writes, and returns an unversioned capsule."""
        if self.read_only:
            raise MXNetBufferError("the array is read-only, so it cannot be lent for writing")
        self.wait_to_write()
        return self.__dlpack__(stream=-1)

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

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Version 3. Reading it counts as an export, and orders the legacy default stream after our work."""
        return _interfaces.cuda_interface(self)

    # Arithmetic. Comparisons give 0 and 1 in the operands' dtype, as in MXNet.

    __add__, __radd__, __iadd__ = arithmetic("broadcast_add", "_plus_scalar", "_plus_scalar")
    __sub__, __rsub__, __isub__ = arithmetic("broadcast_sub", "_minus_scalar", "_rminus_scalar")
    __mul__, __rmul__, __imul__ = arithmetic("broadcast_mul", "_mul_scalar", "_mul_scalar")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("broadcast_div", "_div_scalar", "_rdiv_scalar")
    __mod__, __rmod__, __imod__ = arithmetic("broadcast_mod", "_mod_scalar", "_rmod_scalar")
    __pow__, __rpow__, __ipow__ = arithmetic("broadcast_power", "_power_scalar", "_rpower_scalar")

    __eq__ = comparison("equal")  # type: ignore[assignment]
    __ne__ = comparison("not_equal")  # type: ignore[assignment]
    __gt__ = comparison("greater")
    __ge__ = comparison("greater_equal")
    __lt__ = comparison("lesser")
    __le__ = comparison("lesser_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> NDArray:
        return invoke("negative", self)

    def __pos__(self) -> NDArray:
        return self.copy()

    __abs__ = abs = operators.abs
    sqrt = operators.sqrt
    square = operators.square
    clip = operators.clip

    sum = operators.sum
    mean = operators.mean
    max = operators.max
    min = operators.min
    norm = operators.norm
    argmax = operators.argmax
    argmin = operators.argmin

    flatten = operators.flatten
    expand_dims = operators.expand_dims
    squeeze = operators.squeeze
    broadcast_to = operators.broadcast_to
    take = operators.take
