"""Cases of the elementwise operators."""

import operator
from functools import reduce

import numpy as np
import scipy.special
from ops.cases import FLOATS, NUMERIC, Case, sample


def divide(a, b):
    return a / b if a.dtype in FLOATS else np.trunc(a / b)


ANY, POSITIVE = sample, lambda *shape: sample(*shape, positive=True)
BELOW_ONE, ABOVE_ONE = (lambda *shape: sample(*shape) / 4), (lambda *shape: POSITIVE(*shape) + 1)

# Each function of one array: NumPy's counterpart, the dtypes that it takes, and what draws values that it takes.
UNARY = {
    "negative": (np.negative, NUMERIC, ANY),
    "abs": (np.abs, NUMERIC, ANY),
    "sign": (np.sign, NUMERIC, ANY),
    "square": (np.square, NUMERIC, ANY),
    "reciprocal": (lambda x: 1 / x, NUMERIC, ANY),
    "sqrt": (lambda x: np.sqrt(x.astype("f8")), NUMERIC, POSITIVE),
    "relu": (lambda x: np.maximum(x, 0), NUMERIC, ANY),
    "logical_not": (np.logical_not, NUMERIC, lambda *shape: sample(*shape) // 2),
    **{name: (getattr(np, name), NUMERIC, ANY) for name in ["floor", "ceil", "trunc"]},
    "fix": (np.trunc, NUMERIC, ANY),
    "rint": (lambda x: np.where(x % 1 == 0.5, np.floor(x), np.rint(x)), NUMERIC, ANY),
    "round": (lambda x: np.where(x % 1 == 0.5, x + np.sign(x) / 2, np.rint(x)), NUMERIC, ANY),
}
# The functions above have results that are exact, or correctly rounded. The others may differ in their last digits.
EXACT = set(UNARY)
UNARY |= {
    **{name: (getattr(np, name), FLOATS, ANY) for name in ["exp", "expm1", "cbrt", "degrees", "radians", "arctan"]},
    **{name: (getattr(np, name), FLOATS, ANY) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsinh"]},
    **{name: (getattr(np, name), FLOATS, POSITIVE) for name in ["log", "log1p", "log2", "log10"]},
    **{name: (getattr(np, name), FLOATS, BELOW_ONE) for name in ["arcsin", "arccos", "arctanh"]},
    "arccosh": (np.arccosh, FLOATS, ABOVE_ONE),
    "rsqrt": (lambda x: 1 / np.sqrt(x), FLOATS, POSITIVE),
    "rcbrt": (lambda x: 1 / np.cbrt(x), FLOATS, ANY),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), FLOATS, ANY),
    "softsign": (lambda x: x / (1 + abs(x)), FLOATS, ANY),
    "erf": (scipy.special.erf, FLOATS, ANY),
    "gamma": (scipy.special.gamma, FLOATS, POSITIVE),
    "gammaln": (scipy.special.gammaln, FLOATS, POSITIVE),
}

BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": divide,
    "mod": np.mod,
    "power": np.power,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "lesser": operator.lt,
    "lesser_equal": operator.le,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}


def arithmetic(dtype):
    def case(name, inputs, expected, **params):
        return Case(
            name, inputs, np.asarray(expected).astype(dtype), params, rounded="power" in name or "hypot" in name
        )

    for name, function in (BINARY | ({"hypot": np.hypot} if dtype in FLOATS else {})).items():
        power = name == "power"
        for left, right in [((3, 7), (3, 7)), ((2, 1, 5), (4, 1)), ((40, 3), (3,)), ((2, 600), (2, 1))]:
            a, b = sample(dtype, *left, positive=power), sample(dtype, *right, positive=power)
            if power:
                b = (b % 4).astype(dtype)
            if "logical" in name:
                a, b = (a // 2).astype(dtype), (b // 2).astype(dtype)
            yield case(f"broadcast_{name}", [a, b], function(a, b))
        a, three = sample(dtype, 3, 7, positive=power), np.full((), 3, dtype)
        b = (a[::-1] % 4).astype(dtype) if power else a[::-1]
        yield case(f"elemwise_{name}" if name in ("add", "sub", "mul", "div") else f"_{name}", [a, b], function(a, b))
        name = {"add": "plus", "sub": "minus"}.get(name, name)
        yield case(f"_{name}_scalar", [a], function(a, three), scalar=3.0)
        if name in ("minus", "div", "mod", "power"):
            yield case(f"_r{name}_scalar", [a], function(three, a), scalar=3)
    for name, (function, dtypes, draw) in UNARY.items():
        if dtype in dtypes:
            a = draw(dtype, 5, 9).astype(dtype)
            exact = function(a.astype("f8") if dtype in FLOATS else a)
            yield Case(name, [a], exact.astype(dtype), rounded=name not in EXACT)
    a = sample(dtype, 5, 9)
    yield case("clip", [a], np.clip(a.astype("f8"), -1, 2), a_min=-1, a_max=2)
    b, condition = sample(dtype, 5, 9), sample(np.dtype("f4"), 5, 9).clip(0)
    yield case("where", [condition, a, b], np.where(condition, a, b))
    yield case("where", [(a[:, 0] // 2).astype(dtype), a, b], np.where(a[:, :1] // 2, a, b))
    for count in range(1, 7):
        terms = [sample(dtype, 4, 5) for _ in range(count)]
        yield case("add_n", terms, reduce(np.add, terms))
    if dtype not in FLOATS:
        yield Case("_mul_scalar", [a], a * 2.5, {"scalar": 2.5, "is_int": False})
    for b in (a, a + a):
        yield Case("_contrib_allclose", [a, b], np.array(b is a, "u1"))
