"""Calls of every operator, each with the result that NumPy gives."""

import operator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from ops.client import DTYPES

NUMERIC = [dtype for dtype in DTYPES if dtype != np.bool]
FLOATS = [dtype for dtype in NUMERIC if dtype.kind not in "iu"]
RNG = np.random.default_rng(0)


@dataclass
class Case:
    name: str
    inputs: list
    expected: np.ndarray
    params: dict = field(default_factory=dict)
    # What the inputs after the second hold afterwards, where the operator updates them.
    states: list = field(default_factory=list)
    # Whether rounding may differ from NumPy's.
    rounded: bool = False

    def __str__(self):
        return f"{self.name}({', '.join(f'{x.dtype}{list(x.shape)}' for x in self.inputs)}, {self.params})"

    def check(self, result, inputs):
        for actual, expected in [(result, self.expected), *zip(inputs[2:], self.states, strict=False)]:
            assert_same(actual.numpy(), expected, self.rounded, str(self))


def assert_same(actual, expected, roundings=0, about=""):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), about
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(actual, expected, err_msg=about)
    else:
        error = roundings * {"float64": 1e-13, "float32": 1e-6, "float16": 2e-3, "bfloat16": 2e-2}[actual.dtype.name]
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), error, error, err_msg=about)


def sample(dtype, *shape, positive=False):
    """Small values that are never 0, so that every function is defined on them. Floats are quarters."""
    values = RNG.integers(1, 12, shape)
    if not positive and np.dtype(dtype).kind != "u":
        values = values * RNG.choice([-1, 1], shape)
    if dtype in FLOATS:
        values = values / 4
    return np.asarray(values > 0 if dtype == np.bool else values).astype(dtype)


def divide(a, b):
    return a / b if a.dtype in FLOATS else np.trunc(a / b)


# Each function of one array: NumPy's counterpart, the dtypes that it takes, and whether it needs positive values.
UNARY = {
    "negative": (np.negative, NUMERIC, False),
    "abs": (np.abs, NUMERIC, False),
    "sqrt": (np.sqrt, NUMERIC, True),
    "square": (np.square, NUMERIC, False),
    "log1p": (np.log1p, FLOATS, True),
}

# The functions whose results are exact, or correctly rounded. Any other may differ from NumPy's in its last digit.
EXACT = ("negative", "abs", "sqrt", "square")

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
}


def arithmetic(dtype):
    def case(name, inputs, expected, **params):
        return Case(name, inputs, np.asarray(expected).astype(dtype), params, rounded="power" in name)

    for name, function in BINARY.items():
        power = name == "power"
        for left, right in [((3, 7), (3, 7)), ((2, 1, 5), (4, 1)), ((40, 3), (3,)), ((2, 600), (2, 1))]:
            a, b = sample(dtype, *left, positive=power), sample(dtype, *right, positive=power)
            if power:
                b = (b % 4).astype(dtype)
            yield case(f"broadcast_{name}", [a, b], function(a, b))
        a, three = sample(dtype, 3, 7, positive=power), np.full((), 3, dtype)
        if name in ("add", "sub", "mul", "div"):
            yield case(f"elemwise_{name}", [a, a[::-1]], function(a, a[::-1]))
        name = {"add": "plus", "sub": "minus"}.get(name, name)
        yield case(f"_{name}_scalar", [a], function(a, three), scalar=3.0)
        if name in ("minus", "div", "mod", "power"):
            yield case(f"_r{name}_scalar", [a], function(three, a), scalar=3)
    for name, (function, dtypes, positive) in UNARY.items():
        if dtype in dtypes:
            a = sample(dtype, 5, 9, positive=positive)
            exact = function(a.astype("f8") if dtype in FLOATS or positive else a)
            yield Case(name, [a], exact.astype(dtype), rounded=name not in EXACT)
    a = sample(dtype, 5, 9)
    yield case("clip", [a], np.clip(a.astype("f8"), -1, 2), a_min=-1, a_max=2)
    for count in range(1, 7):
        terms = [sample(dtype, 4, 5) for _ in range(count)]
        yield case("add_n", terms, reduce(np.add, terms))
    if dtype not in FLOATS:
        yield Case("_mul_scalar", [a], a * 2.5, {"scalar": 2.5, "is_int": False})
    for b in (a, a + a):
        yield Case("_contrib_allclose", [a, b], np.array(b is a, "u1"))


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
        exact = np.atleast_1d(exact)
        expected = exact.astype(dtype) if dtype in FLOATS else exact.astype("i8").astype(dtype)
        return Case(name, [a], expected, params, rounded=True)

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
                if not isinstance(axis, tuple):
                    yield case("argmax", a, exact.argmax(**params), **params)
                    yield case("argmin", a, exact.argmin(**params), **params)
        yield case("sum", a, exact.sum((0, 2)), axis=1, exclude=True)
        yield case("sum", a, exact, axis=(0, 1, 2), exclude=True)
        yield case("sum", a, exact.sum(), axis=(), exclude=True)


def optimizer_step(name, weight, grad, states, params):
    """The new weight and states, in float64, for settings rounded to float32."""
    defaults = {
        "wd": 0,
        "rescale_grad": 1,
        "clip_gradient": np.inf,
        "momentum": 0,
        "beta1": 0.9,
        "beta2": 0.999,
    }
    defaults["epsilon"] = 1e-8 if "adam" in name else 1e-7
    p = {key: value if "beta" in key else float(np.float32(value)) for key, value in {**defaults, **params}.items()}
    weight, grad, *states = (array.astype("f8") for array in (weight, grad, *states))
    grad, decay, bound = grad * p["rescale_grad"], p["wd"] * weight, p["clip_gradient"]
    grad = np.clip(grad + decay, -bound, bound) if "mxnet1" in name else np.clip(grad, -bound, bound) + decay
    if name == "sgd_update":
        return [weight - p["lr"] * grad]
    if name == "sgd_mom_update":
        speed = p["momentum"] * states[0] - p["lr"] * grad
        return [weight + speed, speed]
    if "adam" in name:
        mean = p["beta1"] * states[0] + (1 - p["beta1"]) * grad
        variance = p["beta2"] * states[1] + (1 - p["beta2"]) * grad**2
        return [weight - p["lr"] * mean / (np.sqrt(variance) + p["epsilon"]), mean, variance]
    history = states[0] + grad**2
    root = np.sqrt(history + p["epsilon"]) if "mxnet1" in name else np.sqrt(history) + p["epsilon"]
    return [weight - p["lr"] * grad / root, history]


def with_float32_betas(name, params):
    """MXNet rounds Adam's betas to float32 and we do not, so both are compared on betas that float32 holds."""
    betas = {"beta1": 0.9, "beta2": 0.999} if name == "adam_update" else {}
    return params | {key: float(np.float32(params.get(key, default))) for key, default in betas.items()}


# Each optimizer, with its number of states and the settings of its own.
OPTIMIZERS = [
    ("sgd_update", 0, {}),
    ("sgd_mom_update", 1, {"momentum": 0.9}),
    ("adam_update", 2, {"beta1": 0.8, "epsilon": 0.01}),
    ("_sparse_adagrad_update", 1, {"epsilon": 0.01}),
]


def optimizers(dtype):
    for name, count, own in [*OPTIMIZERS, ("_mxnet1_adam_update", 2, {})] if dtype in FLOATS else []:
        for params in ({"lr": 0.1}, {"lr": 0.5, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 1, **own}):
            weight, grad = sample(dtype, 3, 200), sample(dtype, 3, 200)
            states = [sample(dtype, 3, 200, positive=True) for _ in range(count)]
            expected, *after = (x.astype(dtype) for x in optimizer_step(name, weight, grad, states, params))
            yield Case(name, [weight, grad, *states], expected, params, after, rounded=True)
            if "sgd" in name:
                listed = {key: value for key, value in params.items() if key not in ("lr", "wd")}
                listed.update(lrs=[params["lr"]], wds=[params.get("wd", 0)])
                yield Case(f"multi_{name}", [weight, grad, *states], expected, listed, after, rounded=True)


FAMILIES = {
    creation: DTYPES,
    shapes: DTYPES,
    indexing: DTYPES,
    arithmetic: NUMERIC,
    reductions: NUMERIC,
    optimizers: FLOATS,
}


def seeded(family, dtype):
    """Each group starts from one seed, so that a new case changes no other group's values."""
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
    return list(family(dtype))


CASES = {f"{family.__name__}-{dtype}": seeded(family, dtype) for family, dtypes in FAMILIES.items() for dtype in dtypes}


def scrambled(values):
    """A copy that is unaligned, column-major, stepped, and reversed on its first axis."""
    shape = [2 * extent for extent in reversed(values.shape)]
    memory = np.zeros(1 + values.itemsize * int(np.prod(shape)), "u1")
    view = memory[1:].view(values.dtype).reshape(shape).T
    view = view[(*(slice(None, None, 2 if axis else -2) for axis in range(values.ndim)), ...)]
    view[...] = values
    return view
