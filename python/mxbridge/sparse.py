"""Row-sparse and CSR arrays, with MXNet's names.

A write gives a sparse array new parts. `data`, `indices` and `indptr` are views, which keep the old ones.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from ctypes import c_int64
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, cast

from mxbridge import _c_api as c
from mxbridge import _dtypes, _interchange, _native, _producers
from mxbridge._context import Context, or_current
from mxbridge._foreign_arguments import ForeignArguments
from mxbridge._library import handles, integers, new_array
from mxbridge._native import as_number, invoke
from mxbridge._ndarray import STORAGE_FLAGS, NDArray
from mxbridge.errors import MXNetIndexError, MXNetTypeError, MXNetValueError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "array",
    "asarray",
    "csr_matrix",
    "empty",
    "retain",
    "row_sparse_array",
    "zeros",
]


class BaseSparseNDArray(NDArray):
    """What both formats share. An operator that has no sparse form works on a dense copy."""

    __slots__ = ()
    # The number of leading axes that the indices cover. There are as many aux arrays, and `indices` is the last.
    _INDEXED_AXES: ClassVar[int]

    @property
    def data(self) -> NDArray:
        """A view of the stored values."""
        return new_array(c.MXNDArrayGetDataView, self)

    @property
    def indices(self) -> NDArray:
        """A view of the stored rows' numbers or, for CSR, of the stored elements' columns."""
        return new_array(c.MXNDArrayGetAuxView, self, self._INDEXED_AXES - 1)

    def check_format(self, full_check: bool = True) -> None:
        """Raises if the parts' lengths disagree or, with `full_check`, if an index is out of range or order."""
        c.MXNDArraySyncCheckFormat(self, full_check)

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Waits, and returns a dense copy."""
        return self.tostype("default").asnumpy()

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copies into an array of any storage type, or into a new one of this type on a context."""
        if isinstance(other, Context):
            other = zeros(self.stype, self.shape, other, self._dtype.name)
        return invoke("_copyto", self, out=other)

    def transpose(self, *axes: int | Sequence[int]) -> NDArray:
        remedy = "multiply with dot(..., transpose_a=True), or make it dense with tostype('default')"
        raise MXNetTypeError(f"a {self.stype} array has no transposed view; {remedy}")

    def __repr__(self) -> str:
        details = f"shape={self.shape}, stored={len(self.data)}, dtype={self._dtype.name}, ctx={self.context}"
        return f"{type(self).__name__}({details})"

    def __getitem__(self, key: Any) -> NDArray:
        if _is_everything(key):
            return self
        raise MXNetIndexError("a row_sparse array takes only [:]; use retain, or tostype('default')")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise MXNetIndexError(f"a {self.stype} array is assigned only as a whole, with [:]")
        if _is_sparse(value):
            with ForeignArguments() as foreign:
                foreign.add(asarray(value), value).copyto(self)
        elif as_number(value) == 0:
            invoke("zeros_like", self, out=self)
        else:
            dense = _native.empty(self.shape, self.context, self._dtype.name)
            dense[...] = value
            dense.copyto(self)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores only some of its rows. All others are zeros."""

    __slots__ = ()
    _INDEXED_AXES = 1

    def retain(self, indices: Any) -> RowSparseNDArray:
        """A copy that has only these rows."""
        return cast(RowSparseNDArray, retain(self, indices))


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse row format."""

    __slots__ = ()
    _INDEXED_AXES = 2

    @property
    def indptr(self) -> NDArray:
        """A view of where each row's elements start in `data` and `indices`, and of where the last end."""
        return new_array(c.MXNDArrayGetAuxView, self, 0)

    def asscipy(self) -> Any:
        """Waits, and returns a copy as a `scipy.sparse.csr_matrix`."""
        import scipy.sparse  # type: ignore[import-untyped]

        # SciPy's kernels trust the indices, and those of a copy are checked and sorted.
        matrix = cast(CSRNDArray, self.copy())
        parts = (matrix.data.asnumpy(), matrix.indices.asnumpy(), matrix.indptr.asnumpy())
        return scipy.sparse.csr_matrix(parts, shape=self.shape)

    def __getitem__(self, key: Any) -> NDArray:
        """A CSR copy of a range of rows. As in MXNet, one row is a matrix too."""
        if _is_everything(key):
            return self
        if isinstance(key, slice) and key.step in (None, 1):
            return invoke("slice", self, begin=(key.start,), end=(key.stop,))
        if not hasattr(key, "__index__") or getattr(key, "size", 1) != 1:
            raise MXNetIndexError("a csr array takes a row number, or a slice of rows with step 1")
        row, rows = operator.index(key), len(self)
        if not -rows <= row < rows:
            raise MXNetIndexError(f"index {row} is out of bounds for axis 0 of shape {self.shape}")
        return self[row % rows : row % rows + 1]


def zeros(
    stype: str, shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None
) -> BaseSparseNDArray:
    """A "row_sparse" or "csr" array that stores nothing. The default dtype is float32."""
    if stype not in ("row_sparse", "csr"):
        raise MXNetTypeError(f"stype is {stype!r}; use 'row_sparse' or 'csr'")
    extents, ctx = integers(c_int64, shape if isinstance(shape, Iterable) else [shape], "shape"), or_current(ctx)
    place, flag = (ctx.device_typeid, ctx.device_id), _dtypes.resolve(dtype).flag
    arguments = (STORAGE_FLAGS[stype], extents, len(extents), *place, 1, flag, 0, None, None, None)
    return cast(BaseSparseNDArray, new_array(c.MXNDArrayCreateSparseEx64, *arguments))


empty = zeros


def row_sparse_array(
    arg1: Any,
    shape: Sequence[int] | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    copy: bool = True,
) -> RowSparseNDArray:
    """A row-sparse array from `(data, indices)`, from any dense or sparse array, or from a shape.

    Indices may be in any order, and the values of those that repeat are summed. With `copy=False`, parts that
    need neither that nor another dtype or context are shared.
    """
    return cast(RowSparseNDArray, _build("row_sparse", arg1, shape, ctx, dtype, copy))


def csr_matrix(
    arg1: Any,
    shape: Sequence[int] | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    copy: bool = True,
) -> CSRNDArray:
    """As `row_sparse_array`, with `(data, indices, indptr)` or `(data, (rows, columns))` as the parts."""
    return cast(CSRNDArray, _build("csr", arg1, shape, ctx, dtype, copy))


def asarray(source: Any) -> BaseSparseNDArray:
    """One of our sparse arrays, or a SciPy or PyTorch one as ours, on its memory where that can be.

    A PyTorch COO tensor with one sparse axis, such as an embedding's gradient, becomes row-sparse. Any other
    matrix becomes CSR.
    """
    if isinstance(source, BaseSparseNDArray):
        return source
    if not _is_sparse(source):
        raise MXNetTypeError(f"a {type(source).__name__} is not sparse; use row_sparse_array or csr_matrix")
    if hasattr(source, "tocsr"):
        matrix = source.tocsr()
        return _assemble("csr", matrix.data, [matrix.indptr, matrix.indices], matrix.shape)
    tensor = source.detach()
    if tensor.is_sparse and tensor.sparse_dim() == 1:
        return _assemble("row_sparse", tensor._values(), [tensor._indices()[0]], tensor.shape)
    tensor = tensor.to_sparse_csr()
    return _assemble("csr", tensor.values(), [tensor.crow_indices(), tensor.col_indices()], tensor.shape)


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> BaseSparseNDArray:
    """A copy of anything that `asarray` takes."""
    with ForeignArguments() as foreign:
        return _copied(foreign.add(asarray(source_array), source_array), None, or_current(ctx), dtype)


def retain(data: RowSparseNDArray, indices: Any, *, out: NDArray | None = None) -> NDArray:
    """A copy of `data` that has only the rows that `indices` name, in any order."""
    return invoke("_sparse_retain", data, _index_array(indices), out=out)


def _is_sparse(value: Any) -> bool:
    if _producers.is_torch(value):
        return _producers.is_sparse_tensor(value)
    is_scipys = any(_producers.is_instance(value, "scipy.sparse", name) for name in ("sparray", "spmatrix"))
    return is_scipys or isinstance(value, BaseSparseNDArray)


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice) and key == slice(None))


def _index_array(indices: Any) -> NDArray:
    """Indices as an array. Plain numbers become int64, since the default float32 would round large indices."""
    return _interchange.asarray(indices, dtype="int64" if isinstance(indices, int | Sequence) else None)


def _build(
    stype: str, source: Any, shape: Any, ctx: Context | None, dtype: DTypeLike | None, copy: bool
) -> BaseSparseNDArray:
    with ForeignArguments() as foreign:
        if isinstance(source, tuple) and all(map(_is_integer, source)):
            built, copy = zeros(stype, source, ctx, dtype), False
        elif isinstance(source, tuple):
            data = foreign.add(_interchange.asarray(source[0], dtype=dtype, device=ctx), source[0])
            built = _assemble(stype, *_split(stype, data, source[1:], shape))
        else:
            given = foreign.add(
                asarray(source) if _is_sparse(source) else _interchange.asarray(source, dtype=dtype), source
            )
            built = given if isinstance(given, BaseSparseNDArray) else _copied(given, stype, ctx, dtype)
            copy = copy and built is given
        if shape is not None and tuple(shape) != built.shape:
            raise MXNetValueError(f"shape is {tuple(shape)}, but the source has {built.shape}")
        ctx = or_current(ctx) if copy or ctx is not None else built.context
        is_cast = dtype is not None and _dtypes.resolve(dtype) is not built._dtype
        if copy or is_cast or (built.stype, built.context) != (stype, ctx):
            return _copied(built, stype, ctx, dtype)
        return built


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral)


def _copied(source: NDArray, stype: str | None, ctx: Context | None, dtype: DTypeLike | None) -> BaseSparseNDArray:
    result = zeros(stype or source.stype, source.shape, ctx, source._dtype.name if dtype is None else dtype)
    source.copyto(result)
    return result


def _split(stype: str, data: NDArray, index: tuple[Any, ...], shape: Any) -> tuple[Any, list[Any], Any]:
    """A tuple of parts as values, aux arrays and a shape, which by default is the smallest that fits."""

    def extent(indices: Any) -> int:
        indices = _index_array(indices)
        if not indices.size:
            raise MXNetValueError("with no indices, the shape must be given")
        return int(indices.max()) + 1

    if stype == "row_sparse" and len(index) == 1:
        return data, [index[0]], (extent(index[0]), *data.shape[1:]) if shape is None else shape
    if stype == "csr" and len(index) == 2:
        indices, indptr = index
        return data, [indptr, indices], (len(indptr) - 1, extent(indices)) if shape is None else shape
    if stype == "csr" and len(index) == 1:
        import scipy.sparse

        rows, columns = (_index_array(indices).asnumpy() for indices in index[0])
        matrix = scipy.sparse.csr_matrix((data.asnumpy(), (rows, columns)), shape=shape)
        return matrix.data, [matrix.indptr, matrix.indices], matrix.shape
    forms = "(data, indices, indptr) or (data, (rows, columns))" if stype == "csr" else "(data, indices)"
    raise MXNetValueError(f"the tuple has {len(index) + 1} items, but it must be {forms}")


def _assemble(stype: str, data: Any, aux: list[Any], shape: Any) -> BaseSparseNDArray:
    values, parts = _interchange.asarray(data), []
    for indices in map(_index_array, aux):
        are_on_host = "gpu" not in (indices.context.device_type, values.context.device_type)
        parts.append(indices if are_on_host else indices.as_in_context(values.context))
    extents = integers(c_int64, shape, "shape")
    arguments = (STORAGE_FLAGS[stype], extents, len(extents), values, len(parts), handles(parts))
    # A sum of repeated rows is queued, and must end before the owner's next write.
    with ForeignArguments() as foreign:
        foreign.add(values, data)
        return cast(BaseSparseNDArray, new_array(c.MXNDArrayCreateSparseFromParts, *arguments))
