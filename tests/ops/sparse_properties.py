"""Seeded random calls on sparse arrays, each held against NumPy on the dense form, on any context."""

import itertools
from ctypes import c_int64
from functools import partial

import numpy as np
from kvstore.client import densified, new_array
from ops.cases import FLOATS, NUMERIC, assert_same, scrambled
from ops.client import CPU, DTYPES, c_array
from ops.elementwise_cases import BINARY

STYPES = ["default", "row_sparse", "csr"]
SPARSE = STYPES[1:]


def from_parts(library, stype, shape, data, aux, context=(CPU, 0)):
    """Sets the parts one by one, as MXNet's frontends do. Nothing sorts or checks them."""
    described = (c_array(c_int64, shape), len(shape), *context, 0, DTYPES.index(data.dtype), 0, None, None, None)
    array = new_array(library, "MXNDArrayCreateSparseEx64", STYPES.index(stype), *described)
    for number, part in enumerate([data, *(np.asarray(items, "int64") for items in aux)], -1):
        source = library.array(part)
        library.call("MXNDArraySyncCopyFromNDArray", array.handle, source.handle, number)
    return array


class Samples:
    """Makes random arrays. Their values are small whole numbers, so that most sums and products are exact."""

    def __init__(self, library, context):
        self.library, self.context, self.rng = library, context, np.random.default_rng(0)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, stypes):
        rank = 2 if "csr" in stypes else self.pick([1, 2, 2, 3])
        return tuple(self.pick([0, 1, 1, 2, 3, 3, 5, 5, 8, 8, 19, 19]) for _ in range(rank))

    def values(self, shape, dtype, specials=()):
        """Their signs are all alike in half of the arrays, so that an unstored zero is often the extreme."""
        signs = self.pick([[1], [-1], [1, -1], [1, -1, 0]]) if dtype.kind not in "ub" else self.pick([[1], [1, 0]])
        values = self.rng.integers(1, 6, shape) * self.rng.choice(signs, shape)
        if specials and dtype in FLOATS:
            values = np.where(self.rng.random(shape) < self.pick([0, 0.1, 1]), self.pick(specials), values)
        return values.astype(dtype)

    def array(self, stype, shape, dtype, specials=()):
        """An array, its dense form, and a mask of the elements that it stores."""
        values = self.values(shape, dtype, specials)
        if stype == "default":
            is_strided = self.context[0] == CPU and values.size and self.pick([False, True])
            array = self.library.borrow(scrambled(values)) if is_strided else self.library.array(values, self.context)
            return array, values, np.ones(shape, bool)
        stored = self.rng.random(shape if stype == "csr" else shape[0]) < self.pick([0, 0.05, 0.3, 0.7, 0.95, 1])
        values[~stored] = 0
        data, aux = self.csr_parts(values, stored) if stype == "csr" else (values[stored], np.nonzero(stored))
        mask = np.zeros(shape, bool)
        mask[stored] = True
        return from_parts(self.library, stype, shape, data, aux, self.context), values, mask

    def csr_parts(self, values, stored):
        """In half of the matrices the columns are shuffled, and some values are split over a repeated column."""
        (rows, columns), data = np.nonzero(stored), values[stored]
        if self.pick([False, True]):
            split = np.flatnonzero(self.rng.random(len(data)) < (0.3 if data.dtype != bool else 0))
            rows, columns = np.append(rows, rows[split]), np.append(columns, columns[split])
            if len(split):
                ones = np.ones(len(split), data.dtype)
                data[split] -= ones
                data = np.concatenate([data, ones])
            order = np.lexsort([self.rng.random(len(data)), rows])
            rows, columns, data = rows[order], columns[order], data[order]
        return data, [np.searchsorted(rows, np.arange(len(values) + 1)), columns]

    def output(self, expected):
        """None, or an array of any storage type that could hold the result, with other contents."""
        stype = self.pick([None, None, *STYPES[: 3 if expected.ndim == 2 else 2]])
        return self.array(stype, expected.shape, expected.dtype)[0] if stype and expected.ndim else None

    def check(self, name, inputs, expected, stype, /, out=None, roundings=0, **params):
        """`stype` is that of a new output."""
        about = f"{name} of {[(x.storage_type, x.shape, x.dtype.name) for x in inputs]} with {params}"
        result = self.library.invoke(name, *inputs, out=out, **params)
        assert out or (result.storage_type, result.context) == (stype, self.context), about
        assert_same(densified(result), expected, roundings, f"{about} into {result.storage_type}")


def wide(values):
    """The values in a type whose arithmetic is that of 64-bit accumulators."""
    return values.astype("f8" if values.dtype in FLOATS else "u8" if values.dtype == "u8" else "i8")


def mean(values, axis, keepdims):
    total, count = values.sum(axis, keepdims=keepdims), np.prod([values.shape[i] for i in axis], dtype=int)
    return total / count if values.dtype == "f8" else np.trunc(total / max(count, 1)).astype(values.dtype)


def norm(order, values, axis, keepdims):
    result = (abs(values.astype("f8")) ** order).sum(axis, keepdims=keepdims) ** (1 / order)
    return result if values.dtype == "f8" else result.astype("i8")


def check_reductions(library, context=(CPU, 0), trials=250):
    samples = Samples(library, context)
    for _ in range(trials):
        stype, dtype = samples.pick(SPARSE), samples.pick(DTYPES)
        shape, keepdims = samples.shape([stype]), samples.pick([False, True])
        array, values, _ = samples.array(stype, shape, dtype, [np.nan, np.inf, -np.inf])
        every = tuple(range(len(shape)))
        named = tuple(axis for axis in every if samples.pick([False, True]))
        exclude = samples.pick([False, True])
        axes = tuple(axis for axis in every if (axis in named) != exclude) if named else every
        over_axes = {"axis": named or None, "exclude": exclude}
        axis = samples.pick([None, *every, -1])
        calls = [("sum", np.sum, axes, over_axes), ("mean", mean, axes, over_axes)]
        for order in (1, 2):
            calls.append(("norm", partial(norm, order), named or every, {"axis": named or None, "ord": order}))
        if all(shape[i] for i in axes):
            calls += [("max", np.max, axes, over_axes), ("min", np.min, axes, over_axes)]
        if values.size if axis is None else shape[axis]:
            calls += [("argmax", np.argmax, axis, {"axis": axis}), ("argmin", np.argmin, axis, {"axis": axis})]
        for name, function, reduced, params in calls:
            with np.errstate(all="ignore"):
                expected = np.atleast_1d(function(wide(values), reduced, keepdims=keepdims))
                expected = (
                    expected
                    if "arg" in name and (dtype == np.bool or samples.pick([False, True]))
                    else expected.astype(dtype)
                )
            out = samples.output(expected)
            if expected.dtype != dtype and not out:
                out = library.array(np.ones_like(expected), context)
            rounded = name in ("mean", "norm")
            samples.check(name, [array], expected, "default", out, rounded, keepdims=keepdims, **params)


def mxnet_stype(name, lhs, rhs):
    """The storage type of MXNet's result, for inputs of one shape or a dense right input that is broadcast."""
    family, function = name.split("_")
    if family == "broadcast":
        return "csr" if function in ("mul", "div") and (lhs, rhs) == ("csr", "default") else "default"
    if function == "mul" and "default" in (lhs, rhs):
        return rhs if lhs == "default" else lhs
    return lhs if lhs == rhs and function != "div" else "default"


def check_arithmetic(library, context=(CPU, 0), trials=400):
    samples = Samples(library, context)
    pairs = [pair for pair in itertools.product(STYPES, STYPES) if pair != ("default", "default")]
    for _, function in itertools.product(range(trials), ["add", "sub", "mul", "div"]):
        stypes = samples.pick(pairs)
        name, dtype = f"{samples.pick(['elemwise', 'broadcast'])}_{function}", samples.pick(NUMERIC)
        shapes = [samples.shape(stypes)] * 2
        if name.startswith("broadcast"):
            side = samples.pick([0, 1])
            smaller = tuple(samples.pick([1, extent]) for extent in shapes[side])
            shapes[side] = smaller[samples.rng.integers(len(smaller)) if stypes[side] == "default" else 0 :]
        made = [samples.array(*pair, dtype, [np.inf, np.nan]) for pair in zip(stypes, shapes, strict=True)]
        (lhs, a, in_lhs), (rhs, b, in_rhs) = made
        with np.errstate(all="ignore"):
            expected = BINARY[function](a, b)
            expected = (expected if dtype in FLOATS else np.nan_to_num(expected, posinf=0, neginf=0)).astype(dtype)
        out = samples.pick([samples.output(expected), *(x for x in (lhs, rhs) if x.shape == expected.shape)])

        # These inputs are sparse, and are not repeated along the axes that their index covers.
        depths = [STYPES.index(stype) for stype in stypes]
        indexing = [i for i in (0, 1) if depths[i] and shapes[i][: depths[i]] == expected.shape[: depths[i]]]
        stype = mxnet_stype(name, *stypes) if indexing else "default"
        is_sparse = stype != "default" or (out and out.storage_type != "default")
        if len(indexing) == 2 and stypes[0] != stypes[1] and shapes[0] != shapes[1]:
            indexing = [stypes.index("csr")]
        if is_sparse and len(indexing) == 1 and (function == "mul" or (function, stypes[1]) == ("div", "default")):
            expected = np.where([in_lhs, in_rhs][indexing[0]], expected, 0).astype(dtype)
        samples.check(name, [lhs, rhs], expected, stype, out)


def check_sums(library, context=(CPU, 0), trials=250):
    samples = Samples(library, context)
    for _ in range(trials):
        choices = samples.pick([STYPES, STYPES[:2], SPARSE, *([stype] for stype in STYPES)])
        stypes = [samples.pick(choices) for _ in range(samples.pick([1, 2, 3, 4, 5, 40]))]
        shape, dtype = samples.shape(stypes), samples.pick(NUMERIC + FLOATS)
        # Half precision cannot add a small number to this one without rounding.
        terms, values, _ = zip(*(samples.array(stype, shape, dtype, [2048]) for stype in stypes), strict=True)
        with np.errstate(over="ignore"):
            expected = sum(map(wide, values)).astype(dtype)
        out = samples.pick([samples.output(expected), samples.pick(terms)])
        samples.check("add_n", terms, expected, stypes[0] if len(set(stypes)) == 1 else "default", out)


def check_selections(library, context=(CPU, 0), trials=150):
    samples = Samples(library, context)
    for _ in range(trials):
        stype, dtype = samples.pick(SPARSE), samples.pick(DTYPES)
        shape = samples.shape([stype])
        array, values, _ = samples.array(stype, shape, dtype, [np.nan])

        bounds = [None, None, -30, -2, 0, 1, 2, 6, 30]
        key = tuple(slice(samples.pick(bounds), samples.pick(bounds), samples.pick([1, 1, 2, -1, -3])) for _ in shape)
        key = key[: samples.pick([1, 2, 3])]
        params = {"begin": [s.start for s in key], "end": [s.stop for s in key], "step": [s.step for s in key]}
        kept = "csr" if stype == "csr" and set(params["step"]) == {1} else "default"
        samples.check("slice", [array], values[key], kept, samples.output(values[key]), **params)
        samples.check("slice_axis", [array], values[..., 1:4], "default", axis=-1, begin=1, end=4)

        if shape[0]:
            mode, indices = samples.pick(["clip", "wrap"]), samples.rng.integers(-9, 25, samples.pick([0, 6, (2, 3)]))
            expected = values.take(indices, 0, mode=mode)
            kept = "csr" if stype == "csr" and indices.ndim == 1 else "default"
            inputs = [array, library.array(indices, context)]
            samples.check("take", inputs, expected, kept, samples.output(expected), mode=mode)

        for target in SPARSE if len(shape) == 2 else [stype]:
            samples.check("cast_storage", [array], values, target, stype=target)
            other, others, _ = samples.array(target, shape, dtype)
            for pair, is_close in [(other, np.allclose(wide(values), wide(others))), (array.tostype(target), True)]:
                samples.check("_contrib_allclose", [array, pair], np.array(is_close, "u1"), "default")


CHECKS = [check_reductions, check_arithmetic, check_sums, check_selections]
