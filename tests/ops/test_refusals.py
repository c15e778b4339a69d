"""A bad call gets an error that names its fault, and changes nothing."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p

import numpy as np
import pytest
from ops.client import CallFailed, c_array

F = np.ones((2, 3), "f4")
WHOLE = {"begin": (0,), "end": (2,)}

REFUSALS = [
    ("broadcast_sum", [], {}, 'no operator "broadcast_sum"; docs/reference/operators.md'),
    ("sum", [F], {"axes": 0}, 'sum: there is no parameter "axes"; it takes axis, keepdims, exclude'),
    ("abs", [F], {"data": 0}, "it takes none"),
    ("broadcast_add", [F], {}, r"num_inputs is 1, but it takes 2 \(lhs, rhs\)"),
    ("broadcast_add", [F, F.T], {}, r"shapes \(2, 3\) and \(3, 2\) cannot be broadcast"),
    ("broadcast_add", [F, F.astype("i4")], {}, "rhs has dtype int32, but lhs has float32"),
    ("broadcast_add", [F > 0, F > 0], {}, "lhs has dtype bool"),
    ("elemwise_add", [F, F[0]], {}, r"rhs has shape \(3,\), but lhs has \(2, 3\)"),
    ("_plus_scalar", [F], {"scalar": "one"}, 'scalar is "one", but it must be a number'),
    ("_zeros", [], {"shape": "(2, x)"}, "shape .* must be .*a tuple of which each item is an integer"),
    ("_zeros", [], {"shape": (2, -1)}, "negative extent"),
    ("_zeros", [], {"shape": (2**40, 2**40)}, "overflows"),
    ("_zeros", [], {"shape": 2**58}, "bytes"),
    ("_zeros", [], {"shape": (1,) * 65}, "0 to 64 axes"),
    ("_zeros", [], {"dtype": "float"}, "one of float32, float64"),
    ("_zeros", [], {"dtype": "complex64"}, "does not compute with"),
    ("_zeros", [], {"ctx": "tpu(0)"}, r"cpu\(i\), gpu\(i\)"),
    ("_full", [], {"shape": 2}, "value is required"),
    ("_set_value", [], {"src": 1}, "as the output"),
    ("_arange", [], {"start": 1, "step": 0}, "step cannot be 0"),
    ("_arange", [], {"start": 1, "repeat": 0}, "repeat is 0"),
    ("_arange", [], {"start": "nan"}, "no size"),
    ("_arange", [], {"start": 2**62, "repeat": 4}, "no size"),
    ("cast", [F], {"dtype": "complex64"}, "does not compute with"),
    ("uniform", [], {"dtype": "int32"}, "must be floating-point"),
    ("normal", [], {"scale": -1}, "scale is -1"),
    ("reshape", [F], {"shape": 5}, "from 6 to 5"),
    ("transpose", [F], {"axes": (0, 0)}, "each axis"),
    ("expand_dims", [F], {"axis": 3}, "from -3 to 2"),
    ("squeeze", [F], {"axis": 0}, "does not have extent 1"),
    ("broadcast_to", [F], {"shape": (4, 3)}, "cannot be broadcast"),
    ("stack", [], {}, "no inputs"),
    ("stack", [F, F.T], {}, r"input 1 has shape \(3, 2\)"),
    ("concat", [F, F.T], {"dim": 0}, "may differ only on axis 0"),
    ("concat", [F, F[0]], {"dim": 1}, "may differ only on axis 1"),
    ("concat", [F, F], {"num_args": 3}, "num_args is 3, but there are 2"),
    ("slice", [F], {"begin": (0, 0), "end": (1,)}, "have 2, 1 and 0 items"),
    ("slice", [F], {"begin": (0, 0, 0), "end": (1, 1, 1)}, "no axis 2"),
    ("slice", [F], {**WHOLE, "step": (0,)}, "cannot be 0"),
    ("_slice_assign", [F, F[0]], WHOLE, r"rhs has shape \(3,\), but what it replaces has shape \(2, 3\)"),
    ("take", [F, [0]], {"mode": "fill"}, "one of clip, raise, wrap"),
    ("take", [F, [2]], {"mode": "raise"}, "index 2 is out of bounds for axis 0 with size 2"),
    ("take", [F, [np.nan]], {}, "NaN"),
    ("take", [F[:0], [0]], {"mode": "wrap"}, "with size 0"),
    ("gather_nd", [F, [[0], [-4]]], {}, "index -4 is out of bounds for axis 1 with size 3"),
    ("gather_nd", [F, np.array([[2**64 - 1]], "u8")], {}, "out of bounds"),
    ("gather_nd", [F, [[0], [0], [0]]], {}, "from 1 to 2"),
    ("_scatter_set_nd", [F, F, [[0, 1]]], {"shape": 6}, r"shape is \(6,\)"),
    ("sum", [F], {"axis": 2}, "no axis 2"),
    ("sum", [F], {"axis": (1, -1)}, "twice"),
    ("sum", [F], {"keepdims": "yes"}, "True, False, 1 or 0"),
    ("max", [F[:0]], {}, "axis 0 .* is empty"),
    ("norm", [F], {"ord": 3}, "1 or 2"),
    ("argmax", [np.uint8(np.arange(300) == 299)], {}, "the index 299 has no exact uint8"),
    ("argmin", [np.float16(np.arange(3000) != 2049)], {}, "the index 2049 has no exact float16"),
    ("argmax_channel", [np.int8(np.arange(200) == 128)[None]], {}, "the index 128 has no exact int8"),
    ("argsort", [np.zeros(2050)], {"dtype": "float16"}, "the index 2049 has no exact float16"),
    ("topk", [np.arange(257.0)], {"dtype": "uint8"}, "the index 256 has no exact uint8"),
    ("topk", [F], {"k": 4}, "k is 4, but the axis has only 3"),
    ("topk", [F], {"ret_typ": "values"}, "one of both, indices, mask, value"),
    ("sort", [F], {"axis": 2}, "no axis 2"),
    ("exp", [F.astype("i4")], {}, "must be floating-point"),
    ("where", [F[0], F, F], {}, r"condition has shape \(3,\)"),
    ("where", [F, F, F.T], {}, r"y has shape \(3, 2\)"),
    ("softmax", [F], {"temperature": 0}, "temperature cannot be 0"),
    ("softmax", [F], {"use_length": True}, "go together"),
    ("softmax", [F, F[0]], {"use_length": True}, r"length has shape \(3,\), but it must have \(2,\)"),
    ("dot", [F, F], {}, "extents 3 and 2"),
    ("dot", [F, F.T.astype("f8")], {}, "rhs has dtype float64"),
    ("batch_dot", [F, F.T], {}, "3 or more axes"),
    ("batch_dot", [F[None], np.stack([F.T] * 2)], {}, r"lhs has \(1,\) matrices, but rhs has \(2,\)"),
    ("pick", [F, F[0]], {}, r"index has shape \(3,\), but it must have \(2,\) or \(2, 1\)"),
    ("pick", [F, [0, 3]], {"mode": "raise"}, "index 3 is out of bounds for axis 1"),
    ("one_hot", [F], {"depth": -1}, "depth is -1"),
    ("one_hot", [F], {"depth": 2**62}, "overflows"),
    ("fill_element_0index", [F, F[:, 0], [0, 3]], {}, "index 3 is out of bounds"),
    ("_npi_boolean_mask", [F, F[0]], {}, r"a mask of shape \(3,\) does not fit shape \(2, 3\) at axis 0"),
    ("_npi_boolean_mask_assign_scalar", [F, F], {"value": 1, "start_axis": 1}, "does not fit"),
    ("_npi_boolean_mask_assign_tensor", [F, F + 9, F[0]], {}, "cannot be broadcast"),
    ("tile", [F], {"reps": (2, -1)}, "reps holds -1"),
    ("tile", [F], {"reps": (2**62, 1)}, "overflows"),
    ("repeat", [F], {"repeats": (1, 2), "axis": 1}, "repeats has 2 counts"),
    ("flip", [F], {"axis": (0, -2)}, "twice"),
    ("pad", [F], {"mode": "edge", "pad_width": (1, 1)}, "two widths"),
    ("pad", [F[:0]], {"mode": "edge", "pad_width": (1, 0, 0, 0)}, "an empty axis"),
    ("split", [F], {"num_outputs": 2**40}, "1 to 1048576 parts"),
    ("reshape_like", [F, F[0]], {}, "from 6 to 3"),
    ("broadcast_like", [F, F.T], {}, "cannot be broadcast"),
    ("slice_like", [F, F.T], {}, "no slice like"),
    ("_linspace", [], {"start": 0, "stop": 1, "num": -1}, "negative extent"),
    ("_eye", [], {"N": 2**32}, "overflows"),
    ("random_randint", [], {"low": 3, "high": 3}, "must be below high"),
    ("random_randint", [], {"low": 0, "high": 2**31 + 1}, "int32 does not hold"),
    ("random_gamma", [], {"alpha": 0}, "above 0"),
    ("shuffle", [F[0, 0]], {}, "no axis to shuffle"),
    ("_contrib_getnnz", [F], {}, "must be csr"),
    ("mp_sgd_update", [F.astype("f2")] * 3, {"lr": 1}, "weight32 has dtype float16, but it must be float32"),
    ("ftml_update", [F] * 5, {"lr": 1, "t": 0}, "1 or more"),
    ("preloaded_multi_sgd_update", [F, F, F[0], F[0]], {}, "lrs has 3 elements, but it must have 1"),
    ("sgd_update", [F.astype("i4")] * 2, {"lr": 1}, "weight has dtype int32"),
    ("sgd_mom_update", [F, F, F[0]], {"lr": 1}, "mom has shape"),
    ("multi_sgd_update", [F, F], {"lrs": [1], "wds": [0], "num_weights": 2**40}, "num_weights is"),
    ("multi_sgd_update", [F, F], {"lrs": [], "wds": [], "num_weights": 0}, "number of weights is 0"),
    ("multi_sgd_update", [F, F, F], {"lrs": [1], "wds": [0]}, "3 inputs"),
    ("multi_sgd_update", [F, F], {"lrs": [1, 1], "wds": [0]}, "lrs has 2 items"),
]


@pytest.mark.parametrize(("name", "inputs", "params", "message"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_a_refused_call_names_its_fault_and_keeps_nothing(mx, name, inputs, params, message):
    inputs, out = [mx.array(values) for values in inputs], mx.none()
    before = mx.in_use()
    for given in (None, out):
        with pytest.raises(CallFailed, match=message):
            mx.invoke(name, *inputs, out=given, **params)
    assert out.dtype is None
    assert mx.in_use() == before


def test_an_unsuitable_output_is_refused_and_left_as_it_was(mx):
    for values, message in [
        (np.zeros(6, "f4"), r"output has shape \(6,\), but the result has \(2, 3\)"),
        (np.zeros((2, 3)), "output has dtype float64, but the result has float32"),
        (np.broadcast_to(np.zeros(3, "f4"), (2, 3)), "elements overlap"),
    ]:
        with pytest.raises(CallFailed, match=message):
            mx.invoke("abs", mx.array(F), out=mx.borrow(values))
        assert not values.any()
    with pytest.raises(CallFailed, match="num_outputs is 2, but the operator has 1"):
        mx.invoke("abs", mx.array(F), out=[mx.none(), mx.none()])


def test_a_none_array_and_complex_numbers_are_no_operands(mx):
    with pytest.raises(CallFailed, match="rhs: the array is none"):
        mx.invoke("broadcast_add", mx.array(F), mx.none())
    with pytest.raises(CallFailed, match="data has dtype complex64"):
        mx.invoke("abs", mx.borrow(F.astype("c8")))


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_bad_index_is_reported_once_and_nothing_is_scattered(mx, size):
    table, indices = mx.array(np.zeros(size)), np.arange(1, size + 1)[None]
    with pytest.raises(CallFailed, match=f"index {size} is out of bounds"):
        mx.invoke("_scatter_set_nd", table, mx.array(np.ones(size)), mx.array(indices), shape=size, out=table)
        table.wait()
    assert (mx.invoke("_plus_scalar", table, out=table).numpy() == 1).all()


def test_no_weight_is_updated_unless_all_can_be(mx):
    first, second, grad = mx.array(F), mx.array(F[0]), mx.array(F)
    settings = {"lrs": [1, 1], "wds": [0, 0], "num_weights": 2}
    with pytest.raises(CallFailed, match="input 3 has shape"):
        mx.invoke("multi_sgd_update", first, grad, second, grad, out=[first, second], **settings)
    with pytest.raises(CallFailed, match="mom shares memory"):
        mx.invoke("sgd_mom_update", grad, grad, first, out=first, lr=1)
    assert (first.numpy() == 1).all()


def test_bad_pointers_counts_and_handles_are_errors(mx):
    array, freed = mx.array(F), mx.array(F).handle
    texts = c_array(c_char_p, [b"scalar", b"scalar"]), c_array(c_char_p, [b"1", b"2"])
    for position, value, message in [
        (0, None, "NULL, but an operator"),
        (0, array.handle, "wrong kind"),
        (0, c_void_p(mx.operator("abs").value + (1 << 16)), "not a handle"),
        (1, -1, "inputs cannot have -1 items"),
        (2, None, "inputs is NULL"),
        (2, byref(freed), "input 0: .* already freed"),
        (3, None, "num_outputs is NULL"),
        (4, None, "outputs is NULL"),
        (5, 2, "scalar is given twice"),
        (6, None, "param_keys is NULL"),
        (7, c_array(c_char_p, [None]), "scalar is NULL"),
        (7, c_array(c_char_p, [b"\xff"]), "not UTF-8"),
    ]:
        outputs = POINTER(c_void_p)()
        arguments = [
            mx.operator("_plus_scalar"),
            1,
            byref(array.handle),
            byref(c_int()),
            ctypes.pointer(outputs),
        ]
        arguments += [1, *texts, None]
        arguments[position] = value
        with pytest.raises(CallFailed, match=message):
            mx.call("MXImperativeInvoke", *arguments)
        assert not outputs


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_bad_index_leaves_a_strided_output_as_it_was(mx, size):
    values = np.zeros(size)[::-1]
    out, indices = mx.borrow(values), mx.array(np.arange(1, size + 1))
    with pytest.raises(CallFailed, match="out of bounds"):
        mx.invoke("take", mx.array(np.ones(size)), indices, mode="raise", out=out).wait()
    assert not values.any()
