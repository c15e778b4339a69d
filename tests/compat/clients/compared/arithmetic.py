import operator

import numpy as np
from mapped import mx
from samples import DTYPES, counting, noise

nd = mx.nd

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.mod]
COMPARISONS = [operator.eq, operator.ne, operator.gt, operator.ge, operator.lt, operator.le]


def arrays_broadcast():
    for dtype in DTYPES:
        left, right = counting(2, 1, 3, dtype=dtype) + 4, counting(4, 1, dtype=dtype) + 1
        for function in [*ARITHMETIC, *COMPARISONS]:
            yield dtype, function.__name__, function(left, right), function(left, left)
    left, right = noise(3, 4), noise(4)
    yield left % right, abs(left) ** right, nd.elemwise_mul(left, left), nd.add_n(left, left, -left)


def scalars_on_either_side():
    for dtype in DTYPES:
        x = counting(2, 3, dtype=dtype) + 1
        for function in [*ARITHMETIC, *COMPARISONS]:
            for scalar in [3, 2.5]:
                yield dtype, function.__name__, scalar, function(x, scalar), function(scalar + 6, x)
        yield dtype, x**2, 2**x
    x = noise(5)
    yield x % -2, -7 % x, abs(x) ** 0.5, x / 0


def operators_in_place():
    x = counting(2, 3)
    alias = x[1]
    for function in [operator.iadd, operator.imul, operator.isub, operator.itruediv, operator.imod]:
        yield function(x, 3), function(x, counting(3) + 1), alias
    yield nd.broadcast_add(x, x, out=x), alias


def functions_of_one_array():
    for dtype in ["float32", "float64", "float16", "int32"]:
        x = noise(2, 4, dtype=dtype)
        yield -x, abs(x), x.square(), x.clip(-1, 2), nd.negative(x)
    yield noise(6).sqrt(), counting(4, dtype="float64").sqrt()
    x = noise(4)
    yield nd.contrib.allclose(x, x + 1e-9).asnumpy(), nd.contrib.allclose(x, x + 1).asnumpy()


def reductions():
    for dtype in ["float32", "float64", "int32"]:
        x = noise(3, 4, 5, dtype=dtype)
        for name in ["sum", "mean", "max", "min"]:
            reduce = getattr(x, name)
            yield dtype, name, reduce(), reduce(1), reduce(axis=(0, 2), keepdims=True), reduce(axis=-1)
            yield dtype, name, reduce(axis=1, exclude=True), reduce(keepdims=True)
        yield dtype, x.argmax(1), x.argmin(axis=-1, keepdims=True)
    x = noise(3, 4)
    yield x.norm(), x.norm(ord=1, axis=0), x.norm(axis=1, keepdims=True), nd.norm(x, 2, (0, 1))
    yield nd.array([1, 3, 3, 0]).argmax(0), nd.array([1, np.inf, -2]).max()


def large_arrays():
    x, y = noise(300, 1000), noise(1000)
    yield (x * y + 1).clip(-2, 2), abs(x).sum(axis=0), x.T.max(axis=1), x.argmin(1)
