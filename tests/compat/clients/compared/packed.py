"""`mx.np` and `mx.npx`, whose functions MXNet 2.0's frontend calls as packed functions."""

import operator
import re
from pathlib import Path

import numpy
from mapped import MAJOR, mx
from samples import DTYPES, raised

np, npx = mx.np, mx.npx
FLOATS = ["float32", "float64"]
_called = set()


def _on_mxnet2(program):
    """Runs a program with `mx.np`'s arrays, and notes which packed functions it calls."""

    def run():
        if MAJOR == 1:
            yield "MXNet 1.x has no packed functions"
            return
        function_class, call = mx._ffi.function.Function, mx._ffi.function.Function.__call__
        function_class.__call__ = lambda self, *args: (_called.add(self.__name__), call(self, *args))[1]
        try:
            with mx.np_shape(), mx.util.np_array():
                yield from program()
        finally:
            function_class.__call__ = call

    return run


def _counting(*shape, dtype="float32"):
    return np.array(numpy.arange(numpy.prod(shape)).reshape(shape) + 1, dtype=dtype)


def _noise(*shape, dtype="float32"):
    return np.array(numpy.random.uniform(-3, 3, shape), dtype=dtype)


@_on_mxnet2
def arithmetic_promotes_dtypes():
    arithmetic = [operator.add, operator.sub, operator.mul, operator.mod, operator.floordiv, operator.pow]
    comparisons = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
    for left in DTYPES:
        x = _counting(2, 1, dtype=left) + 1
        for function in [*arithmetic, *comparisons, np.logical_and, np.logical_or, np.logical_xor]:
            yield left, function.__name__, [function(x, _counting(3, dtype=right)) for right in DTYPES]
            yield left, function.__name__, function(x, 3), function(3, x), function(x, 2.5), function(7.5, x)
        for function in [operator.truediv, np.maximum, np.minimum]:
            yield left, function.__name__, function(x, x.T), function(x, 2), function(7.5, x), function(x, 2.5)
        yield left, x / _counting(3, dtype="float16"), (x > 2) + (x < 3), (x > 2) * 2, (x > 2) & True
    i = _counting(3, dtype="int32")
    for function in [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]:
        yield function.__name__, function(i, i.astype("int8")), function(i, 2), function(9, i)
    x, y = _noise(2, 3), _noise(3)
    yield (
        ~i,
        ~(i > 1),
        i**-1,
        x % 0,
        np.hypot(x, y),
        np.hypot(2, x),
        np.arctan2(x, y),
        np.arctan2(x, 2),
        np.arctan2(2, x),
    )
    yield x + (2**53 + 1), _counting(1, dtype="int64") + 2**52, x * float("inf")


@_on_mxnet2
def results_go_to_an_output():
    x, out = _counting(2, 3), np.zeros((2, 3))
    alias = x[1]
    x += 1
    x *= x
    yield alias, np.add(x, x, out=out) is out, out, np.exp(x / 50, out=out) is out, out, x.sum(0, out=out[0]), out


@_on_mxnet2
def functions_of_one_array():
    keeping = "negative abs sign square reciprocal floor ceil trunc around isnan isinf isfinite logical_not"
    widening = "sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan arctan sinh cosh tanh arcsinh arccosh rint"
    for name in f"{keeping} {widening} degrees radians rad2deg deg2rad".split():
        for dtype in ["float32", "int32", "uint8"]:
            yield name, dtype, getattr(np, name)(_counting(3, dtype=dtype))
    x = np.array([-1.5, -0.5, 0.25, 0.5, 2.5, numpy.nan, numpy.inf])
    for name in f"{keeping} fix rint arcsin arccos arctanh".split():
        yield name, getattr(np, name)(x)
    yield np.around(_noise(5), 1), npx.relu(x), npx.sigmoid(x), x.clip(-1, 1), x.clip(None, 0), np.clip(x, 0, None)


@_on_mxnet2
def reductions():
    for dtype in [*DTYPES, "bool"]:
        x = _counting(2, 1, 2, dtype=dtype)
        for name in ["sum", "prod", "mean", "max", "min", "amax", "amin", "any", "all"]:
            yield dtype, name, [getattr(np, name)(x, axis, keepdims=axis == 0) for axis in (None, 0, (0, 2))]
        yield dtype, x.argmax(), x.argmin(2), np.argmax(x, 0, keepdims=True), x.cumsum(), np.cumsum(x, 0, "float64")
    for dtype in FLOATS:
        x = _noise(3, 4, dtype=dtype)
        yield x.var(), x.std(1, ddof=1), np.sum(x, dtype="float64"), np.linalg.norm(x), np.linalg.norm(x, axis=1)
        yield x.sum(()), np.sort(x), np.sort(x, 0, descending=True), np.argsort(x), np.nonzero(x > 0)
        yield (
            np.sort(x, None),
            np.argsort(x, None),
            npx.topk(x, None, 3),
            np.linalg.norm(x, 1, 1),
            np.linalg.norm(x[0], 2),
        )
        yield npx.softmax(x), npx.log_softmax(x, 0, temperature=2), npx.topk(x, k=2), npx.topk(x, ret_typ="both")
        yield npx.softmax(x, length=np.array([1, 4, 2], dtype="int32"), use_length=True)


@_on_mxnet2
def products():
    for dtype in FLOATS:
        v, m, t = _noise(3, dtype=dtype), _noise(3, 3, dtype=dtype), _noise(2, 3, 3, dtype=dtype)
        yield [[np.dot(a, b), a @ b] for a in (v, m, t) for b in (v, m, t)], np.dot(v[0], m)
        yield npx.batch_dot(t, t, transpose_b=True)


@_on_mxnet2
def new_arrays():
    for is_numpys_default in (False, True):
        with mx.util.np_default_dtype(is_numpys_default):
            yield (
                np.zeros((2, 0)),
                np.ones(()),
                np.zeros(2, "int8"),
                np.full((2,), 7),
                np.full(2, 2.5),
                np.full(1, True),
            )
            yield np.arange(4), np.arange(1, 2, 0.25, "float64"), np.linspace(0, 1, 5), np.linspace(0, 9, 4, False)
            yield np.eye(2, 3, 1), np.eye(2, dtype="int32"), np.identity(2), _counting(2, dtype="int32").mean()
            drawn = [np.random.uniform(), np.random.normal(1, 2, (2, 3)), np.random.randint(5, size=4)]
            drawn.append(np.random.gamma(2.0, size=3))
            yield [(x.shape, str(x.dtype)) for x in drawn]
    x = _counting(2, 3, dtype="int32")
    yield np.zeros_like(x), np.ones_like(x, "float16"), np.full_like(x, 2.5), np.copy(x)
    np.random.shuffle(x)
    yield np.sort(x, 0)


@_on_mxnet2
def rearrangements():
    x, indices = _noise(2, 1, 4), np.array([[1, 3]], dtype="int64")
    yield x.reshape(-1, 2), x.T, x.transpose(1, 2, 0), x.squeeze(), np.squeeze(x[:1, :, :1]), np.expand_dims(x, -1)
    yield np.zeros((2, 0)).reshape(0, 5), np.broadcast_to(x, (3, 2, 0, 4)), npx.broadcast_like(x, np.ones((2, 5, 4)))
    yield np.concatenate([x, x], 1), np.concatenate([x, x], None), np.stack([x, x], -1), np.flip(x), np.flip(x, 2)
    yield np.split(x, 2), np.split(x, 1), np.split(x, [1, 3], 2), np.array_split(x, 3, 2), np.tile(x, (2, 1))
    yield x.repeat(2), np.repeat(x, [1, 2], 0), x.take(indices, 2), np.take(x, indices + 7, mode="wrap")
    for mode in ["constant", "edge", "reflect", "symmetric"]:
        yield mode, np.pad(x[:, 0], ((1, 0), (2, 3)), mode)
    yield npx.pick(x[:, 0], indices[0]), npx.one_hot(indices, 4), x[1, :, 1:], x[::-1]
    yield np.where(x > 0, x, -x), np.where(x > 0, x, 0), np.where(x > 0, 1.5, x), np.where(x > 0, 1, 2)


@_on_mxnet2
def masks_and_arrays_of_indices():
    x = _noise(3, 4, 2)
    for mask in (x > 0, x[:, :, 0] > 0, x[:, 0, 0] > -9, x > 9):
        filled, assigned = x.copy(), x.copy()
        filled[mask] = 7
        assigned[mask] = -x[mask]
        yield x[mask], filled, assigned
    x[x[:, :, 0] > 0] = np.array([5, 6])
    x[[0, 2], [1, 1]] = 0
    indices = np.array([2, -1], dtype="int64")
    yield x, x[[2, 0]], x[[0, 1], [3, 2]], x[indices, indices]


@_on_mxnet2
def mistakes_raise():
    x = _noise(2, 3)
    yield [bool(raised(action)) for action in (lambda: x + x.T, lambda: x.sum(2), lambda: np.split(x, 2, 1))]
    yield raised(lambda: x.take(np.array([6])))


def every_packed_function_that_we_serve_was_called():
    listed = Path(__file__).parents[4] / "compat/names/packed_calls.inc"
    served = set(re.findall(r'CALL\("_np[ix]\.(\w+)"', listed.read_text()))
    yield len(served) > 100
    assert MAJOR == 1 or served <= _called, served - _called
