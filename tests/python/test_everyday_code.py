"""Code that was written for NumPy's arrays gives the same answers on ours. tests/ops/numpy_checks.py has the rules."""

import collections
import copy
import math
import operator
import pickle
import random
import sys

import array_api_strict
import jax.numpy as jnp
import mxbridge as mx
import numpy as np
import pytest
from programs import ROOT, run


def test_a_classifier_prints_the_same_numbers_with_numpy_arrays_and_with_ours():
    printed = [run(sys.executable, ROOT / "examples/classify.py", library) for library in ("numpy", "mxbridge")]
    assert printed[0] == printed[1] and 0.5 < float(printed[0].split()[-1]) < 1


def test_half_precision_logits_name_the_right_token():
    logits = mx.zeros(50_257, dtype="float16")
    logits[[31_337, 2048]] = [2, 1]
    assert logits.argmax().item() == logits.topk().item() == logits.argsort()[-1].item() == 31_337
    with pytest.raises(ValueError, match="the index 31337 has no exact float16"):
        mx.invoke("argmax", logits)
    assert mx.invoke("argmax", logits[:30_000]).item() == 2048


@pytest.mark.parametrize(
    "make",
    [
        lambda **dtype: mx.array([[1, 123_456_789]], **dtype),
        lambda **dtype: mx.asarray((0.5, -(2**24) - 1), **dtype),
        lambda **dtype: mx.array(np.int64([2**24 + 1]).item(), **dtype),
        lambda **dtype: mx.array([np.int64(2**24 + 1)], **dtype),
        lambda **dtype: mx.full(2, 2**24 + 1, **dtype),
        lambda **dtype: mx.arange(2**24 - 1, 2**24 + 2, **dtype),
    ],
)
def test_integers_that_the_default_dtype_would_round_are_refused(make):
    with pytest.raises(ValueError, match=r"no exact -?\d+; pass dtype="):
        make()
    assert make(dtype="float32").tolist() != make(dtype="float64").tolist()


def test_integers_that_float32_holds_and_all_floats_are_taken():
    assert mx.array([2**24, -(2**70), 10**9, 123_456_789.0]).tolist() == [2**24, -(2**70), 10**9, 123_456_792]
    assert mx.arange(0, 2**30, 2**28).shape == (4,) and mx.full(1, 2**40).item() == 2**40


def test_a_number_that_an_integer_array_would_wrap_is_refused():
    a = mx.zeros(2, dtype="uint8")
    for key in (0, ..., a == 0, [0]):
        for value in (256, -1, float("nan")):
            with pytest.raises(OverflowError, match="outside uint8"):
                a[key] = value
    for call in (
        lambda: mx.full(2, 256, dtype="uint8"),
        lambda: mx.full_like(a, -1),
        lambda: mx.pad(a, 1, "constant", 256),
    ):
        with pytest.raises(OverflowError, match="outside uint8"):
            call()
    assert a.tolist() == [0, 0]


@pytest.mark.parametrize("size", [4, 100_000])
def test_an_index_out_of_bounds_raises_at_the_subscript_and_changes_nothing(size):
    a, indices = mx.zeros(size), np.arange(1, size + 1)
    for subscript in (lambda: a[indices], lambda: a.__setitem__(indices, 1), lambda: a[:, None][indices, 0]):
        with pytest.raises(IndexError, match=f"index {size} is out of bounds"):
            subscript()
    with pytest.raises(IndexError, match="the mask has shape"):
        a[mx.ones(size + 1) > 0]
    assert not a.any()


def test_a_negative_integer_power_of_a_large_array_fails_at_its_wait_and_changes_nothing():
    a = mx.full(100_000, 2, dtype="int32")
    with pytest.raises(ValueError, match="to the power -1"):
        a **= 1 - a
        a.wait_to_read()
    assert (a == 2).all()


def test_operands_and_indices_may_come_from_any_library(torch):
    a = mx.arange(3)
    for make in (list, tuple, np.array, torch.tensor, jnp.array, array_api_strict.asarray):
        theirs = make([2, 0, 1])
        assert (a * theirs).tolist() == mx.multiply(theirs, a).tolist() == [0, 0, 2], make
        assert (a @ theirs).item() == 2 and mx.concat(a, theirs, dim=0).shape == (6,)
        assert a.take(theirs).tolist() == a[theirs,].tolist() == [2, 0, 1]
        assert a[make([True, False, True]),].tolist() == [0, 2] and a[make([1]),].shape == (1,)
    assert ([1, 1, 1] - a).tolist() == [1, 0, -1] and (a == range(3)).all() and mx.add(1, 2.5).item() == 3.5


def test_pytorch_takes_our_arrays_as_operands_and_updates_its_own_in_place(torch):
    weights = alias = torch.ones(3)
    weights -= mx.arange(3)[::-1]
    assert weights is alias and alias.tolist() == [-1, 0, 1]
    assert torch.cat([alias, mx.ones(1)]).tolist() == [-1, 0, 1, 1] and type(alias * mx.ones(3)) is torch.Tensor
    with pytest.raises(TypeError, match="may resize its output"):
        torch.neg(alias, out=mx.ones(3))


def test_numpys_functions_read_our_memory_and_give_numpys_results():
    values = np.arange(6, dtype="uint8").reshape(2, 3) * 50
    a = mx.array(values)
    for function in [
        *(np.sum, np.mean, np.argmax, np.median, np.unique, np.sqrt, np.add.reduce, np.linalg.norm, np.shape),
        lambda x: np.clip(x, 1, 60),
        lambda x: np.concatenate([x, x]),
        lambda x: np.concatenate(collections.deque([x, x])),
        lambda x: np.einsum("ij,kj", x, x),
        lambda x: np.add(x, 1, where=x > 60, out=np.zeros((2, 3))),
        lambda x: np.array([10, 20, 30])[x[0] > 0],
    ]:
        found, expected = function(a), function(values)
        assert repr(found) == repr(expected)
    assert np.shares_memory(np.ravel(a), np.asarray(a))


def test_numpy_writes_to_our_memory_and_returns_the_array_that_it_was_given():
    a, b = mx.zeros(3), mx.zeros(3)
    assert np.add([1, 2, 3], 0.5, out=a) is a and np.cumsum(a, out=b) is b and b.tolist() == [1.5, 4, 7.5]
    whole, rest = np.divmod(b, 2, out=(None, a))
    assert rest is a and whole.tolist() == [0, 2, 3] and a.tolist() == [1.5, 0, 1.5]
    np.add.at(a, [1, 1], 1)
    np.copyto(b, a)
    assert b.tolist() == [1.5, 2, 1.5]
    weights = alias = np.ones(3, "float32")
    weights -= b
    assert weights is alias and alias.tolist() == [-0.5, -1, -0.5]


def test_numpy_computes_with_the_dtypes_that_we_only_move():
    assert (np.array([1j]) * mx.array([2])).tolist() == np.square(mx.array(np.array([1 + 1j]))).tolist() == [2j]


def test_numpy_refuses_to_write_where_it_would_change_only_a_copy():
    sparse = mx.ones((2, 2)).tostype("csr")
    assert np.sum(sparse) == 4 and np.shape(mx.sparse.zeros("row_sparse", (2**50, 4))) == (2**50, 4)
    for write in (lambda: np.negative(sparse, out=sparse), lambda: np.add.at(sparse, 0, 1)):
        with pytest.raises(TypeError, match="cannot write to a csr array"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        np.fill_diagonal(sparse, 0)


def test_an_array_of_one_element_is_formatted_as_its_number():
    a = mx.array([1, 2, 4])
    mean = a.mean()
    assert f"{mean:.2f} {mean:.0%} {round(mean, 1)} {round(mean)} {mean} {a[2]}" == "2.33 233% 2.3 2 2.3333333 4.0"
    assert f"{a[:1]}" == str(a[:1])
    with pytest.raises(TypeError, match=r"for one number, but the array has shape \(2,\)"):
        format(mx.ones(2), ".2f")


def test_only_what_numpy_has_as_a_scalar_is_an_integer():
    indices = mx.array([1], dtype="int64")
    assert "ab"[indices[0]] == "ab"[indices.max()] == "b" and np.arange(3)[indices].shape == (1,)
    for array in (indices, mx.ones(()), indices.max(keepdims=True), indices[:, None].max(0), indices.max() * indices):
        with pytest.raises(TypeError, match="is no integer"):
            "ab"[array]


def test_a_reduction_over_all_axes_keeps_its_shape_and_serves_as_a_number():
    values = np.array([[1, 2], [4, 3]])
    a = mx.array(values)
    assert a.argmax().shape == a.sum((0, 1)).shape == (a.max() + 1).shape == (1,)
    for function in [
        lambda x: x - x[:, x.sum(axis=0).argmin()],
        lambda x: x[x[:, 0].argmax()][0],
        lambda x: x[[0, 1], abs(-x.argmax()) // 2],
        lambda x: x[: x.min((0, 1))],
        lambda x: values[:, x[1].argmin()],
        lambda x: np.zeros((x.max() + x[0, 0], 2)),
    ]:
        assert function(a).tolist() == function(values).tolist()
    a[a[:, 0].argmax()][0] = 9
    assert a.tolist() == [[1, 2], [9, 3]]


def test_an_element_is_a_value_so_swaps_and_shuffles_lose_none():
    a = mx.arange(6, dtype="int32")
    a[0], a[1] = a[1], a[0]
    assert a.tolist() == [1, 0, 2, 3, 4, 5]
    expected = a.asnumpy()
    for array in (a, expected):
        random.Random(0).shuffle(array)
        total = array[0]
        total += array[1]
        total *= 0.5
        array[2] += total
        array[3] **= 2
    assert a.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "number",
    [
        lambda a: a[1],
        lambda a: a[1] + a[2],
        lambda a: 0 + a[1, ...],
        lambda a: a[np.array(1)],
        lambda a: a.sum(),
        lambda a: -a.max(),
        lambda a: a @ a,
        lambda a: a.dot(a),
        lambda a: a.take(2),
    ],
)
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_an_augmented_assignment_to_a_scalar_leaves_its_other_names_alone(number, name):
    def history(a):
        totals = [number(a)]
        for step in a[2:4]:
            totals.append(getattr(operator, "i" + name)(totals[-1], step))
        return [total.item() for total in totals]

    assert history(mx.arange(5, dtype="int64")) == history(np.arange(5))


def test_an_array_with_no_axes_that_numpy_would_update_in_place_is_updated():
    theirs, total = np.zeros(()), mx.ones(3).sum()
    for array in mx.zeros(()), mx.zeros_like(mx.ones(())), mx.from_dlpack(theirs), (total - 3)[...].copy():
        alias = array
        alias += 2
        assert alias is array and array.item() == 2
    assert theirs == 2
    assert mx.add(total, 1, out=total) is total and total.item() == 4


@pytest.mark.parametrize(
    "derive",
    [
        lambda x: x.astype("int32"),
        lambda x: x.copy(),
        lambda x: +x,
        copy.deepcopy,
        lambda x: pickle.loads(pickle.dumps(x)),
    ],
)
def test_a_cast_or_a_copy_of_a_scalar_is_a_scalar(derive):
    a = mx.array([0, 1], dtype="int64")
    for scalar in a[1], a.argmax():
        first = second = derive(scalar)
        second += 1
        assert (first.item(), second.item()) == (1, 2) and mx.eye(2)[first].shape == (2,)
    array = alias = derive(a[1:])
    alias += 1
    assert array.tolist() == [2]


def test_a_list_takes_our_scalars_as_numbers():
    def results(a, m, array):
        pivot = m[:, 0].argmax()
        m[[0, pivot]] = m[[pivot, 0]]
        m[0] = [a.min(), a.max()]
        found = [m, a[:2] - [a.min(), a.max()], m[[m[0].argmax(), m[1].argmin()], (0, 1)]]
        return [x.tolist() for x in (*found, array([[a[0], a.max()], (1, a.mean())]))]

    a, m = np.array([3.0, 1, 8]), np.array([[1.0, 2], [5, 4]])
    assert results(mx.array(a), mx.array(m), mx.array) == results(a, m, np.array)


def test_numpys_functions_take_a_full_reduction_as_a_number():
    def results(a):
        counts, _ = np.histogram(a, bins=2, range=(a.min(), a.max()))
        found = counts, np.linspace(a.min(), a.max(), 3), np.exp2(a.max()), *np.unravel_index(a.argmax(), (2, 2))
        return [x.tolist() for x in found]

    a = np.array([3.0, 1, 9, 2])
    assert results(mx.array(a)) == results(a)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, mx.ones(2).sum()]
    with pytest.raises(ValueError, match="sequence"):
        mx.array(endless)


def test_an_integer_scalar_repeats_a_list():
    a, grown = mx.array([2, 1], dtype="int64"), [7]
    alias = grown
    grown *= a[0]
    assert ([0] * (a.max() + 1), a[0] * (None,), alias) == ([0, 0, 0], (None, None), [7, 7])
    assert ([3, 4] * a).tolist() == [6, 4] and (a.mean() * [2, 4]).tolist() == [3, 6]


def test_a_scalar_of_ours_that_a_dtype_cannot_hold_is_refused_as_a_number_is():
    ids, small = mx.array([2**24 + 1], dtype="int64"), mx.zeros(2, dtype="int8")
    for scalar in ids[0], ids.max():
        for make in (lambda x: mx.array([x])), (lambda x: mx.full(2, x)):
            with pytest.raises(ValueError, match="no exact 16777217"):
                make(scalar)
        for key in 0, slice(None), [0], small == 0:
            with pytest.raises(OverflowError, match="outside int8"):
                small[key] = scalar
    with pytest.raises(OverflowError, match=r"NaN is outside int8.*use a float dtype"):
        small[0] = ids[0] * np.nan
    small[1] = ids[0] / 2**22
    assert small.tolist() == [0, 4] and math.trunc(ids[0] / -2) == -(2**23)


def test_one_hot_refuses_a_value_that_its_dtype_would_wrap():
    for value in {"on_value": 300}, {"off_value": -1}:
        with pytest.raises(OverflowError, match="outside uint8"):
            mx.one_hot([0], 2, dtype="uint8", **value)
    assert mx.invoke("one_hot", mx.zeros(1), depth=2, on_value=300, dtype="uint8").tolist() == [[44, 0]]


def test_a_write_to_an_element_is_refused_and_an_ellipsis_gives_its_view():
    a = mx.zeros((2, 2), mx.cpu(1))
    for write in (lambda: a[0, 1].__setitem__(..., 1), lambda: mx.exp(a[0, 0], out=a[0][1])):
        with pytest.raises(BufferError, match="read-only"):
            write()
    assert not np.asarray(a[0, 1]).flags.writeable and a[0, 1].context == a.context
    view = a[0, 1, ...]
    view += 7
    assert a.tolist() == [[0, 7], [0, 0]]


def test_an_element_of_shared_memory_is_an_ordinary_host_array():
    element = mx.ones(2, mx.cpu_shared())[0]
    assert (element.item(), element.context) == (1, mx.cpu())


def test_our_arrays_serve_as_parameters():
    a, labels = mx.array([3, 4]), mx.array([2, 0, 1], dtype="int64")
    assert mx.sgd_update(a, a, lr=a[0], rescale_grad=5 / a.norm()).tolist() == [-6, -8]
    assert mx.one_hot(labels, labels.max() + 1).shape == (3, 3)
    assert mx.tile(a, [labels.max(), 1]).shape == (2, 2) and mx.zeros(labels[0]).shape == (2,)
    assert [len(part) for part in mx.split(labels, labels[2:])] == [1, 2]


def test_elements_have_no_hash_so_that_a_set_of_them_is_not_silently_wrong():
    labels = mx.array([2, 2])
    assert {labels: 1}[labels] == 1
    for mistake in (lambda: set(labels), lambda: labels.max() in {2}):
        with pytest.raises(TypeError, match=r"use item\(\)"):
            mistake()


def test_arrays_to_join_or_add_may_come_in_one_list():
    a = mx.ones((2, 3))
    assert mx.stack([a, a]).shape == mx.stack(a, a).shape == (2, 2, 3) and mx.add_n((a, a)).tolist() == (a + a).tolist()
    assert mx.concat([a, a], dim=0).shape == mx.concatenate([a, a]).shape == (4, 3)
    assert mx.concatenate([a, a], None).shape == (12,) and mx.concatenate(a).shape == a.T.ravel().shape == (6,)
    assert (a.itemsize, a.nbytes, a[:0].ravel().shape) == (4, 24, (0,))


def test_nan_is_not_close_to_nan_unless_asked():
    a = mx.array([np.nan])
    assert not mx.allclose(a, a) and mx.allclose(a, a, equal_nan=True) and mx.invoke("_contrib_allclose", a, a)


def test_the_top_zero_are_none():
    a = mx.ones((2, 3))
    assert [part.shape for part in a.topk(k=0, ret_typ="both")] == [(2, 0)] * 2
    assert not a.topk(k=0, ret_typ="mask").any() and mx.invoke("topk", a, k=0).shape == (2, 3)
    with pytest.raises(ValueError, match="k is -1"):
        a.topk(k=-1)


def test_every_bit_of_a_long_seed_counts():
    def draw(seed):
        mx.random.seed(seed)
        return tuple(mx.random.uniform(shape=4).tolist())

    seeds = [0, 2**31, 2**32, 2**63, 2**100, -(2**32)]
    assert len({draw(seed) for seed in seeds + seeds}) == len(seeds)


def test_a_sparse_array_says_what_to_do_in_place_of_a_view():
    csr = mx.ones((2, 2)).tostype("csr")
    with pytest.raises(TypeError, match="transpose_a=True"):
        csr.T @ csr
    with pytest.raises(IndexError, match="takes a row number"):
        csr[csr > 0]


@pytest.mark.parametrize("shape", [(2000,), (7, 8, 30), (3, 400), (6, 6, 6, 6)])
@pytest.mark.parametrize("edge", [1, 3])
def test_repr_shows_what_numpy_does(shape, edge):
    values = np.arange(np.prod(shape), dtype="float32").reshape(shape) / 8
    with np.printoptions(edgeitems=edge):
        assert repr(mx.array(values)).startswith(
            "NDArray(" + np.array2string(values, separator=", ", prefix="NDArray(")
        )


def test_repr_reads_only_what_it_shows():
    assert "shape=(1000000, 1000000)" in repr(mx.from_dlpack(np.broadcast_to(np.float32(1), (10**6, 10**6))))
