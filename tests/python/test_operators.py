"""Each Python spelling reaches the right operator and arguments. tests/ops checks the operators."""

import inspect
import operator

import mxbridge as mx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops.numpy_checks import BINARY as BY_NUMPYS_NAME
from ops.numpy_checks import UNARY
from ops.optimizer_cases import optimizer_step

X = np.float32([[1, 4, 2], [6, 3, 5]])
Y = np.float32([2, 4, 1])

BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "power": operator.pow,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "lesser": operator.lt,
    "lesser_equal": operator.le,
}
BITWISE = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
}
POWERS = np.exp(X / 2)

# The arguments, of which NumPy arrays become ours, and the result.
CASES = {
    "zeros_like": ([X], {}, X * 0),
    "ones_like": ([X], {}, X**0),
    "cast": ([X / 2, np.int8], {}, X // 2),
    "reshape": ([X, (-1, 0, 1)], {"reverse": True}, X.reshape(3, 2, 1)),
    "transpose": ([X[None], (2, 0, 1)], {}, X[None].transpose(2, 0, 1)),
    "flatten": ([X[None]], {}, X.reshape(1, 6)),
    "expand_dims": ([X, 1], {}, X[:, None]),
    "squeeze": ([X[None, None], 1], {}, X[None]),
    "broadcast_to": ([Y[None], (2, 0)], {}, [Y, Y]),
    "stack": ([Y, -Y], {"axis": 1}, np.stack([Y, -Y], 1)),
    "concat": ([X, Y[None]], {"dim": 0}, [*X, Y]),
    "slice": ([X, (1, None), (None, None), (1, -2)], {}, X[1:, ::-2]),
    "take": ([X, np.int64([4])], {"axis": 1, "mode": "wrap"}, X[:, [1]]),
    "gather_nd": ([X, np.int64([[1, 0], [2, 1]])], {}, [5, 4]),
    "scatter_set_nd": ([Y, np.float32([9]), np.int64([[1]])], {}, [2, 9, 1]),
    **{
        name: ([x], {}, getattr(np, name)(x))
        for name in UNARY
        for x in [{"invert": X > 2, "arccosh": X}.get(name, X / 7)]
    },
    **{name: ([X, Y], {}, getattr(np, name)(X, Y)) for name in BY_NUMPYS_NAME},
    **{name: ([np.int32([6, 3]), 1], {}, function(np.int32([6, 3]), 1)) for name, function in BITWISE.items()},
    "reciprocal": ([X], {}, 1 / X),
    "rsqrt": ([X], {}, X**-0.5),
    "relu": ([X - 3], {}, (X - 3).clip(0)),
    "sigmoid": ([X], {}, 1 / (1 + np.exp(-X))),
    "erf": ([Y / 2], {}, [0.8427008, 0.9953223, 0.5204999]),
    "clip": ([X, None, Y], {}, X.clip(None, Y)),
    "where": ([X > 2, X, -1], {}, np.where(X > 2, X, -1)),
    "full_like": ([X, 7, np.int8], {}, np.full((2, 3), 7)),
    "swapaxes": ([X, 1, 0], {}, X.T),
    "tile": ([Y, (2, 1)], {}, [Y, Y]),
    "repeat": ([X, np.int64([0, 2]), 0], {}, X[[1, 1]]),
    "flip": ([X], {}, X[::-1, ::-1]),
    "pad": ([Y, (1, 2), "edge"], {}, [2, 2, 4, 1, 1, 1]),
    "pick": ([X, np.int64([-1, 0])], {}, [2, 6]),
    "one_hot": ([np.int64([0, -1]), 3], {"on_value": 5}, [[5, 0, 0], [0, 0, 5]]),
    "prod": ([X, 0], {}, X.prod(0)),
    "var": ([X, 1], {"ddof": 1}, X.var(1, ddof=1)),
    "std": ([X, 0], {}, X.std(0)),
    "any": ([X > 5, 1], {}, [False, True]),
    "all": ([X > 1], {}, [False]),
    "cumsum": ([X, 0], {}, X.cumsum(0)),
    "softmax": ([X, 0, 2], {}, POWERS / POWERS.sum(0)),
    "log_softmax": ([X / 2], {}, np.log(POWERS / POWERS.sum(1, keepdims=True))),
    "sort": ([X, None, False], {}, [6, 5, 4, 3, 2, 1]),
    "argsort": ([X], {}, X.argsort()),
    "topk": ([X, None, 2], {}, [3, 5]),
    "dot": ([X, X], {"transpose_b": True}, X @ X.T),
    "batch_dot": ([X[None], X[None], True], {}, [X.T @ X]),
    "matmul": ([X, Y], {}, X @ Y),
    "add_n": ([X, X, X], {}, 3 * X),
    "allclose": ([X, X + 0.5], {"atol": 0.6}, 1),
    "sum": ([X, 0], {"exclude": True}, X.sum(1)),
    "mean": ([X, (0, 1)], {"keepdims": True}, [[3.5]]),
    "max": ([X], {}, [6]),
    "min": ([X, -1], {}, [1, 3]),
    "norm": ([-X, 1, 0], {}, X.sum(0)),
    "argmax": ([X, 1], {}, [1, 0]),
    "argmin": ([X, 0, True], {}, [[0, 1, 0]]),
    "sgd_update": ([Y, Y, 0.5], {"wd": 1, "rescale_grad": 2, "clip_gradient": 4}, [-1, 0, -0.5]),
    "sgd_mom_update": ([Y, Y, Y, 0.25, 0.5], {}, 1.25 * Y),
    "adam_update": ([Y, Y, 0 * Y, 0 * Y, 1, 0.5, 0.75], {}, Y - 1),
    "adagrad_update": ([Y, Y, 3 * Y * Y, 1], {}, Y - 0.5),
    **{
        name: ([Y, -Y, *states], params, optimizer_step(name, Y, -Y, states, params)[0])
        for name, states, params in [
            *((f"{mp}nag_mom_update", [Y] * (1 + bool(mp)), {"lr": 1, "momentum": 0.5}) for mp in ("", "mp_")),
            *((f"{mp}lamb_update_phase1", [Y] * (2 + bool(mp)), {"t": 2, "wd": 0.5}) for mp in ("", "mp_")),
            ("mp_sgd_update", [Y], {"lr": 0.5}),
            ("mp_sgd_mom_update", [Y, Y], {"lr": 0.5, "momentum": 0.5}),
            ("signsgd_update", [], {"lr": 0.5}),
            ("signum_update", [-Y], {"lr": 0.5, "momentum": 0.75}),
            ("rmsprop_update", [Y], {"lr": 0.5, "rho": 0.5}),
            ("rmspropalex_update", [Y / 8, Y, Y], {"lr": 0.5}),
            ("ftrl_update", [Y, Y], {"lr": 0.5}),
            ("ftml_update", [Y, Y, Y], {"lr": 0.5, "t": 2}),
        ]
    },
    "lamb_update_phase2": ([Y, Y, Y[:1], Y[1:2], 1], {}, Y / 2),
    "mp_lamb_update_phase2": ([Y, Y, Y[:1], Y[1:2], 3 * Y, 1], {}, 2.5 * Y),
}


def close(ours, expected):
    assert type(ours) is mx.NDArray and ours.shape == np.shape(expected)
    assert_allclose(ours.asnumpy(), expected, rtol=1e-6, atol=1e-6)


def ours(value):
    return mx.array(value) if isinstance(value, np.ndarray) else value


def test_every_function_has_a_case_and_a_docstring():
    names = {*mx.operators.__all__, *mx._functions.__all__, *mx.updates.__all__}
    of_several = {f"multi_{mp}{rule}_update" for mp in ("", "mp_") for rule in ("sgd", "sgd_mom")}
    assert names == {*BINARY, *CASES, *of_several, "concatenate", "split", "nonzero"}
    assert names <= set(dir(mx)) and all(inspect.getdoc(getattr(mx, name)) for name in names)


@pytest.mark.parametrize("name", CASES)
def test_a_function_gives_its_result_or_writes_it_to_out(name):
    arguments, keywords, expected = CASES[name]
    result = getattr(mx, name)(*map(ours, arguments), **keywords)
    close(result, expected)
    out = mx.full(result.shape, 99, dtype=result.dtype)
    assert getattr(mx, name)(*map(ours, arguments), **keywords, out=out) is out
    close(out, expected)


@pytest.mark.parametrize("name", [name for name in CASES if hasattr(mx.NDArray, name) and name != "sort"])
def test_a_method_gives_what_its_function_does(name):
    (first, *rest), keywords, expected = CASES[name]
    close(getattr(ours(first), name)(*map(ours, rest), **keywords), expected)


@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_takes_arrays_and_numbers_on_either_side(name):
    function = BINARY[name]
    for left, right in (X, Y), (X, 4), (4, X), (X, 2.5), (np.float32(2.5), X), (X, np.int8(2)), (True, X):
        expected = function(left, right)
        close(function(ours(left), ours(right)), expected)
        close(getattr(mx, name)(ours(left), ours(right)), expected)
    close(function(ours(X), Y), function(X, Y))
    close(function(Y, ours(X)), function(Y, X))


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"])
@pytest.mark.parametrize("other", [3, Y])
def test_augmented_assignment_writes_through_a_view(name, other):
    array, function = mx.array(X), getattr(operator, name)
    view = array[:]
    assert function(view, ours(other)) is view
    close(array, function(X.copy(), other))


def test_a_number_keeps_its_bits_and_a_float_widens_integers():
    big = mx.zeros(1, dtype="int64") + (2**62 + 1)
    assert big.item() == 2**62 + 1 and (big * 0.5).dtype == "float64"
    assert (mx.ones(1) * float("inf")).item() == float("inf")
    with pytest.raises(TypeError, match="float64"):
        big *= 0.5


def test_other_operands_are_left_to_python():
    a = mx.ones(2)
    assert (a == None) is False and a in {a}  # noqa: E711
    close(-a, [-1, -1])
    close(abs(-a), [1, 1])
    with pytest.raises(TypeError, match="unsupported operand"):
        a + "1"


def test_a_modulus_and_an_in_place_operand_that_is_no_number_are_type_errors():
    a = mx.ones(2)
    for call in lambda: pow(a, 2, 3), lambda: operator.iadd(a, "1"), lambda: a < None:
        with pytest.raises(TypeError, match=r"unsupported operand|not supported"):
            call()


@pytest.mark.parametrize("count", [1, 2])
def test_an_update_of_several_weights_returns_a_list(count):
    weights, lrs = [mx.array(Y) for _ in range(count)], [0.5, 1][:count]
    new = mx.multi_sgd_update(*[a for w in weights for a in (w, w)], lrs=lrs, wds=[0] * count)
    data = [a for w in weights for a in (w, mx.array(Y), mx.array(Y))]
    mx.multi_sgd_mom_update(*data, lrs=lrs, wds=[0] * count, momentum=1, out=weights)
    for lr, plain, with_momentum in zip(lrs, new, weights, strict=True):
        close(plain, Y - lr * Y)
        close(with_momentum, 2 * Y - lr * Y)


def test_an_update_with_master_copies_rounds_them_into_the_weights():
    for update, states in [(mx.multi_mp_sgd_update, []), (mx.multi_mp_sgd_mom_update, [mx.zeros(1)])]:
        weight, master = mx.ones(1, dtype="f2"), mx.ones(1)
        for _ in range(64):
            update(weight, mx.full(1, 2**-14, dtype="f2"), *states, master, lrs=[1], wds=[0], out=[weight])
        assert weight.item() == master.item() == 1 - 2**-8


def test_a_step_refuses_a_state_that_it_could_only_copy():
    with pytest.raises(TypeError, match=r"input 2 is a numpy\.ndarray"):
        mx.sgd_mom_update(mx.ones(3), mx.ones(3), np.zeros(3, "f4"), lr=1)


def test_the_methods_that_numpy_has_in_place_or_as_views_are_so_here():
    a = mx.array(X)
    assert a.sort() is None and a.tolist() == np.sort(X).tolist()
    a.swapaxes(-1, 0)[0] = 0
    assert a[:, 0].tolist() == [0, 0] and 6 in a and 7 not in a
    close(divmod(7, mx.array(Y))[0], 7 // Y)
    close(divmod(mx.array(Y), 3)[1], Y % 3)


def test_one_part_of_a_split_is_still_a_list_and_topk_can_give_two_arrays():
    assert [part.tolist() for part in mx.split(mx.array(Y), 1)] == [Y.tolist()]
    assert [part.tolist() for part in mx.topk(Y, k=2, ret_typ="both")] == [[4, 2], [1, 0]]


def test_evenly_spaced_values_and_identities_are_numpys():
    for dtype in (None, "f8", "i2"):
        for arguments in [(-5, 3.3, 7), (0, 1, 1), (1, 0, 0), (0.1, 0.7, 4, False)]:
            expected = np.linspace(*arguments, dtype=dtype or "f4")
            assert mx.linspace(*arguments, dtype=dtype).tolist() == expected.tolist()
    for arguments in [(2,), (2, 0), (0,), (2, 3, 1), (3, None, -2)]:
        close(mx.eye(*arguments), np.eye(*arguments))


def test_random_integers_are_int64_and_a_shuffle_works_in_place():
    mx.random.seed(0)
    drawn = mx.random.randint(3, shape=100)
    assert drawn.dtype == "int64" and set(drawn.tolist()) == {0, 1, 2}
    a = mx.arange(100)
    mx.random.shuffle(a[::2])
    assert sorted(a.tolist()) == list(range(100)) != a.tolist() and a[1::2].tolist() == list(range(1, 100, 2))


def test_random_numbers_follow_their_seed_and_parameters():
    def draw(seed, ctx=None):
        mx.random.seed(seed, ctx)
        return mx.random.uniform(2, 3, (100,), "float64").tolist()

    assert draw(1) == draw(1) == draw(1, mx.cpu()) != draw(2) and 2 <= min(draw(1)) < max(draw(1)) < 3
    out = mx.empty(10_000, dtype="float64")
    values = mx.random.normal(5, 2, out=out).asnumpy()
    assert abs(values.mean() - 5) < 0.1 and abs(values.std() - 2) < 0.1
