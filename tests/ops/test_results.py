"""Every operator gives NumPy's and MXNet's result, for each dtype, layout and kind of output."""

import numpy as np
import pytest
from ops.cases import CASES, UNARY, assert_same, scrambled, with_float32_betas


def test_every_dense_operator_has_cases(mx):
    covered = {case.name for cases in CASES.values() for case in cases}
    tested_elsewhere = {"_set_value", "_random_uniform", "_random_normal", "cast_storage", "_sparse_retain"}
    tested_elsewhere.add("_mxnet1_adagrad_update")
    assert set(mx.aliases()) - tested_elsewhere == covered


@pytest.mark.parametrize("group", CASES)
def test_a_fresh_output_holds_numpys_result(mx, group):
    for case in CASES[group]:
        inputs = [mx.array(values) for values in case.inputs]
        case.check(mx.invoke(case.name, *inputs, **case.params), inputs)
        for array, values in list(zip(inputs, case.inputs, strict=True))[: 2 if case.states else None]:
            assert array.numpy().tobytes() == values.tobytes(), f"{case} changed an input"


@pytest.mark.parametrize("group", CASES)
def test_inputs_and_outputs_may_be_strided_and_unaligned(mx, group):
    for case in CASES[group]:
        inputs = [mx.borrow(scrambled(values)) for values in case.inputs]
        out = mx.borrow(scrambled(np.ones_like(case.expected)))
        case.check(mx.invoke(case.name, *inputs, out=out, **case.params), inputs)


@pytest.mark.parametrize("group", [group for group in CASES if group.endswith(("-float32", "-int8"))])
def test_an_output_may_be_a_none_array_or_any_input(mx, group):
    for case in CASES[group]:
        like_result = [(x.shape, x.dtype) == (case.expected.shape, case.expected.dtype) for x in case.inputs]
        for position in [None, *np.flatnonzero(like_result[: 2 if case.states else None])]:
            inputs = [mx.array(values) for values in case.inputs]
            out = mx.none() if position is None else inputs[position]
            case.check(mx.invoke(case.name, *inputs, out=out, **case.params), inputs)


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_function_of_one_array_is_accurate_at_every_magnitude(mx, name, dtype):
    values = np.outer([1, -1], 1.3 * np.logspace(-18, 18, 73)).astype(dtype)
    with np.errstate(all="ignore"):
        expected = UNARY[name][0](values.astype("f8")).astype(dtype)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(mx.invoke(name, mx.array(values)).numpy(), expected, 4 * limits.eps, limits.tiny)


def mxnet_differs(case, dtype):
    """The calls that MXNet refuses, or answers wrongly."""
    reduces_integers = case.name in ("mean", "norm") and dtype.kind in "iu"
    return reduces_integers or case.name in ("_sparse_adagrad_update", "_mxnet1_adam_update")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64", "int8", "uint8"])
def test_mxnet_gives_the_same_results(mx, reference, dtype):
    cases = [case for group in CASES if group.endswith(f"-{dtype}") for case in CASES[group]]
    for case in (case for case in cases if not mxnet_differs(case, np.dtype(dtype))):
        results, params = [], with_float32_betas(case.name, case.params)
        for library in (mx, reference):
            inputs = [library.array(values) for values in case.inputs]
            out = inputs[0] if case.name.startswith(("_scatter", "multi_")) else None
            results.append(library.invoke(case.name, *inputs, out=out, **params).numpy())
        # MXNet rounds at each step of a norm, which NumPy's results above show that we do not.
        assert_same(*results, case.rounded * (10 if case.name == "norm" else 1), str(case))
