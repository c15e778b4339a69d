"""NumPy's advanced indexing: subscripts that hold masks or arrays of indices, and that give copies."""

from __future__ import annotations

from mxbridge import _interchange, _native
from mxbridge._native import as_number, invoke
from mxbridge.errors import MXNetError, MXNetIndexError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mxbridge._ndarray import NDArray


def select(array: NDArray, key: Any) -> NDArray:
    """`array[key]`. It waits, so that an index out of bounds raises here."""
    items = _items(array, key)
    if (mask := _only_mask(array, items)) is not None and array.size:
        # With the mask's axes merged, there is at most one index to find for each element.
        return invoke("_npi_boolean_mask", array.reshape(mask.size, *array.shape[mask.ndim :]), mask.ravel())
    selection = _Selection(array, items)
    if len(selection.axes) == 1:
        result = invoke("_numpy_take", selection.view, selection.indices[0], axis=selection.axes[0])
    else:
        coordinates = selection.coordinates()
        result = selection.in_numpy_order(invoke("gather_nd", selection.with_axes_first(), coordinates))
    result.wait_to_read()
    return result if result.shape else result[()]


def assign(array: NDArray, key: Any, value: Any) -> None:
    """`array[key] = value`. Where an index repeats, its last value counts."""
    items, dtype = _items(array, key), array._dtype
    if (mask := _only_mask(array, items)) is not None and dtype.has_operators and as_number(value) is not None:
        # This needs no indices, and so no wait.
        condition = mask[(..., *[None] * (array.ndim - mask.ndim))]
        _native.apply("_numpy_where", condition, _native.full((), value, array.context, dtype.name), array, out=array)
        return
    selection = _Selection(array, items)
    target, coordinates = selection.with_axes_first(), selection.coordinates()
    values = _native.empty((*coordinates.shape[1:], *target.shape[len(coordinates) :]), array.context, dtype.name)
    selection.in_numpy_order(values)[...] = value
    invoke("_scatter_set_nd", target, values, coordinates, shape=target.shape, out=target).wait_to_read()


def _items(array: NDArray, key: Any) -> list[Any]:
    """The key's items. All but slices, None and `...` become integer or bool arrays on the context of `array`."""
    items = key if isinstance(key, tuple) else (key,)
    return [item if item is None or item is ... or isinstance(item, slice) else _index(array, item) for item in items]


def _index(array: NDArray, item: Any) -> NDArray:
    advice = "use 64-bit integers, slices, None, ..., and lists or arrays of integers or bools"
    try:
        is_ours = isinstance(item, _native.Array)
        index: NDArray = item.as_in_context(array.context) if is_ours else _interchange.copy_operand(item, array)
    except (TypeError, ValueError) as error:
        if isinstance(error, MXNetError) and not isinstance(error, TypeError):
            raise
        raise MXNetIndexError(f"this {type(item).__name__} is no index: {advice}") from None
    if is_ours and item._is_scalar:
        index = index.reshape(())
    if isinstance(item, list | tuple | range) and not index.size:
        return index.astype("int64")
    if index._dtype.name != "bool" and not index._has_integers:
        cause = f"this {type(item).__name__} is no index, since its dtype is {index._dtype.name}"
        raise MXNetIndexError(f'{cause}: {advice}; cast it to "int64" for indices, or to "bool" for a mask')
    return index


def _is_array(item: Any) -> bool:
    return isinstance(item, _native.Array)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item._dtype.name == "bool"


def _only_mask(array: NDArray, items: list[Any]) -> NDArray | None:
    """The key's mask, if it has no other item and the mask fits the leading axes."""
    fits = len(items) == 1 and _is_mask(items[0]) and items[0].shape == array.shape[: items[0].ndim]
    return items[0] if fits else None


class _Selection:
    """A key, as the view that its slices give, and the indices on some axes of that view."""

    def __init__(self, array: NDArray, items: list[Any]) -> None:
        self.axes: list[int] = []
        self.indices: list[NDArray] = []
        named = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
        # `axis` counts in the view, which has new axes too.
        basic, axis, masks = [], 0, []
        for item in items:
            if not _is_array(item):
                basic.append(item)
                axis += array.ndim - named if item is ... else 1
                continue
            count = max(item.ndim, 1) if _is_mask(item) else 1
            # A mask with no axes adds one, of extent 1 if it is true and 0 otherwise.
            basic += [None] if _is_mask(item) and not item.ndim else [slice(None)] * count
            self.axes += range(axis, axis + count)
            masks.append((item, axis))
            axis += count
        self.view = array[tuple(basic)]
        for item, axis in masks:
            self.indices += self._true_indices(item, axis) if _is_mask(item) else [item]

        positions = [position for position, item in enumerate(items) if _is_array(item)]
        are_adjacent = positions[-1] - positions[0] + 1 == len(positions)
        # Where the indices' axes stand in the result.
        self._place = self.axes[0] if are_adjacent else 0

    def _true_indices(self, mask: NDArray, axis: int) -> list[NDArray]:
        if mask.shape != (covered := self.view.shape[axis : axis + mask.ndim]):
            raise MXNetIndexError(f"the mask has shape {mask.shape}, but the axes that it indexes have {covered}")
        return list(invoke("_npx_nonzero", mask).T)

    def with_axes_first(self) -> NDArray:
        return self.view.transpose([*self.axes, *(axis for axis in range(self.view.ndim) if axis not in self.axes)])

    def coordinates(self) -> NDArray:
        """The indices, broadcast together and stacked, as `gather_nd` takes them."""
        import numpy as np

        shapes = [index.shape for index in self.indices]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise MXNetIndexError(f"the arrays of indices have shapes {shapes}, which do not broadcast") from None
        coordinates = _native.empty((len(shapes), *shape), self.view.context, "int64")
        for row, index in enumerate(self.indices):
            coordinates[row] = index
        return coordinates

    def in_numpy_order(self, gathered: NDArray) -> NDArray:
        """A view in which the indices' axes stand where the indexed axes stood, if those were adjacent in the key."""
        rank, place = gathered.ndim - (self.view.ndim - len(self.axes)), self._place
        order = [*range(rank, rank + place), *range(rank), *range(rank + place, gathered.ndim)]
        return gathered.transpose(order) if place else gathered
