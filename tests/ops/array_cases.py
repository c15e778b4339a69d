"""Cases of the operators that make, rearrange, index, reduce and multiply arrays."""

import numpy as np
from ops.cases import FLOATS, RNG, Case, sample
from ops.client import DTYPES


def rounded_to(dtype, exact):
    """Exact results in a dtype, into which integers wrap."""
    return exact.astype(dtype) if dtype in FLOATS else exact.astype("i8").astype(dtype)


def creation(dtype):
    like, named = sample(dtype, 2, 3), {"dtype": dtype.name, "ctx": "cpu(0)"}
    yield Case("_zeros", [], np.zeros((2, 3), dtype), {"shape": (2, 3), **named})
    yield Case("_ones", [], np.ones(700, dtype), {"shape": 700, **named})
    yield Case("_full", [], np.full((2, 3), 7, dtype), {"shape": [2, 3], "value": 7.0, **named})
    yield Case("zeros_like", [like], np.zeros_like(like))
    yield Case("ones_like", [like], np.ones_like(like))
    if dtype != np.bool:
        steps = {"start": 20, "stop": 3, "step": -3, "repeat": 2}
        yield Case("_arange", [], np.arange(20, 3, -3).repeat(2).astype(dtype), {**steps, **named})
        yield Case("_arange", [], np.arange(5).astype(dtype), {"start": 5, "stop": None, **named})
        for endpoint in (True, False):
            spaced = {"start": 9, "stop": 1.5, "num": 4, "endpoint": endpoint}
            yield Case("_linspace", [], np.linspace(**spaced).astype(dtype), {**spaced, **named})
    for size in [{"N": 3}, {"N": 3, "M": 5, "k": 3}, {"N": 4, "M": 2, "k": -1}, {"N": 2, "k": -7}]:
        yield Case("_eye", [], np.eye(**size, dtype=dtype), {**size, **named})
    for other in DTYPES:
        a = sample(dtype, 3, 200, positive=other.kind == "u")
        yield Case("Cast", [a], a.astype(other), {"dtype": other.name})


def shapes(dtype):
    a, b, thin = sample(dtype, 2, 3, 4), sample(dtype, 2, 5, 4), sample(dtype, 1, 3, 1)
    yield Case("_copy", [a], a)
    yield Case("_copyto", [a], a)
    yield Case("Reshape", [a], a.reshape(2, 12), {"shape": (0, -1)})
    yield Case("Reshape", [a], a.reshape(6, 4), {"shape": (-1, 0), "reverse": True})
    yield Case("Reshape", [a], a.reshape(2, 6, 2), {"target_shape": (9, 0, 2), "keep_highest": True})
    yield Case("Flatten", [a], a.reshape(2, 12))
    yield Case("transpose", [a], a.T)
    yield Case("transpose", [a], a.transpose(1, 2, 0), {"axes": (1, 2, 0)})
    yield Case("expand_dims", [a], a[:, None], {"axis": 1})
    yield Case("expand_dims", [a], a[..., None], {"axis": -1})
    yield Case("squeeze", [thin], thin.reshape(3))
    yield Case("squeeze", [thin], thin[..., 0], {"axis": -1})
    yield Case("squeeze", [thin[:, :1]], thin[0, 0])
    yield Case("broadcast_to", [thin], np.broadcast_to(thin, (2, 3, 4)), {"shape": (2, 0, 4)})
    for axis in (0, 2, -1):
        yield Case("stack", [a, a[::-1], a], np.stack([a, a[::-1], a], axis), {"axis": axis})
    yield Case("Concat", [a, b, a], np.concatenate([a, b, a], 1))
    yield Case("Concat", [a, a[::-1]], np.concatenate([a, a[::-1]], -1), {"dim": -1, "num_args": 2})
    yield Case("Concat", [a, b], np.concatenate([a, b], None), {"dim": None})


def assigned(array, key, values):
    array = array.copy()
    array[key] = values
    return array


def indexing(dtype):
    a = sample(dtype, 4, 5, 6)
    for key in [np.s_[1:3,], np.s_[:, -2:, 1:99], np.s_[::-1, 3:0:-2, ::4]]:
        bounds = {"begin": tuple(s.start for s in key), "end": tuple(s.stop for s in key)}
        bounds["step"], values = tuple(s.step for s in key), sample(dtype, *a[key].shape)
        yield Case("slice", [a], a[key], bounds)
        yield Case("_slice_assign", [a, values], assigned(a, key, values), bounds)
        yield Case("_slice_assign_scalar", [a], assigned(a, key, 9), {"scalar": 9.0, **bounds})
    yield Case("slice_axis", [a], a[..., 1:], {"axis": -1, "begin": 1, "end": None})
    yield Case("slice_axis", [a], a[-2:-1], {"axis": 0, "begin": -2, "end": -1})
    yield Case("_contrib_boolean_mask", [a, np.float32([0, 2, 0, 1])], a[1::2])
    yield Case("_contrib_boolean_mask", [a[0, 0], np.float32([1, 0, 0, 2, 0, 1])], a[0, 0, [0, 3, 5]])
    for index_dtype in ("f4", "i4", "i8"):
        indices = np.array([[0, 3, 9], [-1, 2, 2]])
        for axis, mode in [(0, "clip"), (1, "wrap"), (-1, "clip"), (0, "raise")]:
            given = indices % 4 if mode == "raise" else indices
            params = {"axis": axis, "mode": mode}
            yield Case("take", [a, given.astype(index_dtype)], a.take(given, **params), params)
        for depth in (1, 2, 3):
            picks = np.array([[[0, 3], [1, 2]], [[4, 0], [2, 2]], [[5, 1], [0, 3]]])[:depth]
            key, given = tuple(picks), picks.astype(index_dtype)
            values = sample(dtype, *a[key].shape)
            yield Case("gather_nd", [a, given], a[key])
            yield Case("gather_nd", [a, -given], a[tuple(-picks)])
            yield Case("_scatter_set_nd", [a, values, given], assigned(a, key, values), {"shape": a.shape})


def reductions(dtype):
    def case(name, a, exact, **params):
        return Case(name, [a], rounded_to(dtype, np.atleast_1d(exact)), params, rounded=True)

    for shape in [(3, 4, 5), (20, 2, 33)]:
        a = sample(dtype, *shape)
        exact = a.astype("f8")
        for axis in (None, 0, 1, -1, (0, 2), (1, 2), (2, 1, 0)):
            for keepdims in (False, True):
                params = {"axis": axis, "keepdims": keepdims}
                for name in ("sum", "mean", "max", "min"):
                    yield case(name, a, getattr(exact, name)(**params), **params)
                yield case("norm", a, np.sqrt((exact**2).sum(**params)), **params)
                yield case("norm", a, abs(exact).sum(**params), ord=1, **params)
                # A wide input has indices that only a wide dtype holds.
                if not isinstance(axis, tuple) and (axis is not None or dtype.itemsize > 2 or a.size < 128):
                    yield case("argmax", a, exact.argmax(**params), **params)
                    yield case("argmin", a, exact.argmin(**params), **params)
        yield case("sum", a, exact.sum((0, 2)), axis=1, exclude=True)
        yield case("sum", a, exact, axis=(0, 1, 2), exclude=True)
        yield case("sum", a, exact.sum(), axis=(), exclude=True)
        yield case("argmax_channel", a, exact.argmax(1))
        yield case("_square_sum", a, (exact**2).sum(1), axis=1)
    a = sample(dtype, 4, 3)
    holes = assigned(a, (range(3), range(3)), np.nan) if dtype in FLOATS else a
    for axis in (0, 1):
        yield case("prod", a, a.astype("f8").prod(axis), axis=axis)
        yield case("nansum", holes, np.nansum(holes.astype("f8"), axis), axis=axis)
        yield case("nanprod", holes, np.nanprod(holes.astype("f8"), axis), axis=axis)


def rearrangements(dtype):
    a, thin, other = sample(dtype, 2, 3, 4), sample(dtype, 1, 3, 1), sample(dtype, 4, 3, 2)
    yield Case("BlockGrad", [a], a)
    yield Case("SwapAxis", [a], a.swapaxes(0, 2), {"dim1": 0, "dim2": -1})
    yield Case("reshape_like", [a, other], a.reshape(4, 3, 2))
    ranges = {"lhs_begin": 1, "rhs_begin": 0, "rhs_end": -1}
    yield Case("reshape_like", [a, other], a.reshape(2, 4, 3), ranges)
    yield Case("broadcast_like", [thin, a], np.broadcast_to(thin, a.shape))
    yield Case("broadcast_like", [thin, a], np.broadcast_to(thin, (4, 3, 1)), {"lhs_axes": (0,), "rhs_axes": (-1,)})
    yield Case("broadcast_axis", [thin], np.broadcast_to(thin, (2, 3, 5)), {"axis": (0, 2), "size": (2, 5)})
    yield Case("slice_like", [a, thin], a[:1, :, :1])
    yield Case("slice_like", [a, other], a[..., :2], {"axes": (-1,)})
    yield Case("shape_array", [a], np.array(a.shape))
    yield Case("size_array", [a], np.array([a.size]))
    for reps in [(2,), (2, 1, 3), (2, 1, 1, 2)]:
        yield Case("tile", [a], np.tile(a, reps), {"reps": reps})
    for axis in (None, 0, -1):
        yield Case("repeat", [a], a.repeat(3, axis), {"repeats": 3, "axis": axis})
    yield Case("reverse", [a], a[:, ::-1], {"axis": 1})
    yield Case("reverse", [a], a[::-1, :, ::-1], {"axis": (0, 2)})
    images, widths = sample(dtype, 2, 1, 3, 4), ((0, 0), (0, 0), (2, 1), (0, 3))
    for mode, more in [("constant", {"constant_values": 1}), ("edge", {}), ("reflect", {})]:
        params = {"mode": mode, "pad_width": sum(widths, ()), "constant_value": 1}
        yield Case("Pad", [images], np.pad(images, widths, mode, **more), params)
    # test_lists.py has the calls with several outputs.
    yield Case("SliceChannel", [thin], thin[0], {"num_outputs": 1, "axis": 0, "squeeze_axis": True})
    yield Case("_split_v2", [a], a, {"indices": (0,)})

    picks = RNG.integers(-2, 7, (2, 4))
    for mode, within in [("clip", picks.clip(0, 2)), ("wrap", picks % 3)]:
        picked = np.take_along_axis(a, within[:, None], 1)
        yield Case("pick", [a, picks.astype("f4")], picked[:, 0], {"axis": 1, "mode": mode})
        yield Case("pick", [a, picks[:, None].astype("i4")], picked, {"axis": -2, "mode": mode, "keepdims": True})
    yield Case("pick", [a[0, 0], np.array([2])], a[0, 0, 2:3])
    hot = picks[..., None] == np.arange(5)
    yield Case("one_hot", [picks], hot.astype(dtype), {"depth": 5, "dtype": dtype.name})
    values = {"on_value": 0, "off_value": 3}
    yield Case("one_hot", [picks], (3 * ~hot).astype(dtype), {"depth": 5, "dtype": dtype.name, **values})
    matrix, columns = a[0], np.array([3, 0, 3])
    yield Case("_onehot_encode", [columns.astype("f4"), matrix], np.eye(4, dtype=dtype)[columns])
    replaced = assigned(matrix, (np.arange(3), columns), a[1, :, 0])
    yield Case("fill_element_0index", [matrix, a[1, :, 0], columns.astype("f4")], replaced)


def lines(dtype):
    """Lines of 300 elements are sorted by radix, and short ones by comparison. Both keep the order of ties."""
    distinct = RNG.permutation(60).reshape(3, 5, 4).astype(dtype)
    for a, axis in [(distinct, 1), (distinct, None), (sample(dtype, 9, 2), 0), (sample(dtype, 2, 300), 1)]:
        shape = a.shape
        exact, along = (a.astype("f8").ravel(), 0) if axis is None else (a.astype("f8"), axis)
        yield Case("_npi_cumsum", [a], rounded_to(dtype, exact.cumsum(along)), {"axis": axis}, rounded=True)
        for is_ascend in (True, False):
            order = np.argsort(exact if is_ascend else -exact, along, stable=True)
            params, values = {"axis": axis, "is_ascend": is_ascend}, np.take_along_axis(exact, order, along)
            yield Case("sort", [a], values.astype(dtype), params)
            yield Case("argsort", [a], order.astype("f4"), params)
            yield Case("argsort", [a], order.astype("i8"), {**params, "dtype": "int64"})
            first, mask = order.take(range(3), along), np.zeros_like(exact)
            np.put_along_axis(mask, first, 1, along)
            yield Case("topk", [a], first.astype("i4"), {**params, "k": 3, "dtype": "int32"})
            yield Case("topk", [a], values.take(range(3), along).astype(dtype), {**params, "k": 3, "ret_typ": "value"})
            yield Case("topk", [a], mask.reshape(shape).astype(dtype), {**params, "k": 3, "ret_typ": "mask"})
        if dtype in FLOATS and a is not distinct:
            for name, sign, finish in [("softmax", 1, np.array), ("log_softmax", 1, np.log), ("softmin", -1, np.array)]:
                for temperature in (None, 0.5):
                    powers = np.exp(sign * exact / (temperature or 1))
                    expected = finish(powers / powers.sum(axis, keepdims=True)).astype(dtype)
                    yield Case(name, [a], expected, {"axis": axis, "temperature": temperature}, rounded=True)
    if dtype in FLOATS:
        a, lengths = sample(dtype, 3, 4), np.int32([1, 4, 2])
        powers = np.exp(a.astype("f8")) * (np.arange(4) < lengths[:, None])
        expected = (powers / powers.sum(1, keepdims=True)).astype(dtype)
        yield Case("softmax", [a, lengths], expected, {"use_length": True}, rounded=True)


def products(dtype):
    def case(name, subscripts, shapes, **params):
        a, b = (sample(dtype, *shape) for shape in shapes)
        exact = np.atleast_1d(np.einsum(subscripts, a.astype("f8"), b.astype("f8")))
        return Case(name, [a, b], rounded_to(dtype, exact), params, rounded=True)

    yield case("dot", "k,k", [(7,), (7,)])
    yield case("dot", "ik,k", [(3, 7), (7,)])
    yield case("dot", "k,kj", [(7,), (7, 2)])
    yield case("dot", "ik,kj", [(130, 3), (3, 131)])
    yield case("dot", "ki,jk", [(5, 3), (4, 5)], transpose_a=True, transpose_b=True)
    yield case("dot", "abk,kcd", [(2, 3, 4), (4, 2, 3)])
    yield case("dot", "kab,cdk", [(4, 2, 3), (2, 3, 4)], transpose_a=True, transpose_b=True)
    yield case("batch_dot", "bik,bkj->bij", [(2, 3, 3), (2, 3, 3)])
    yield case("batch_dot", "abki,abjk->abij", [(2, 3, 4, 5), (2, 3, 2, 4)], transpose_a=True, transpose_b=True)
