"""`mxbridge.kv`. What the C functions refuse is tested in c_tests/kvstore."""

import threading

import jax.numpy as jnp
import mxbridge as mx
import numpy as np
import pytest
from kvstore.defining import check_rows_pulled


def store_of(**values):
    store = mx.kv.create()
    store.init(list(values), list(values.values()))
    return store


def pulled(store, key, shape):
    out = np.empty(shape, "float32")
    store.pull(key, out)
    return out.tolist()


@pytest.mark.parametrize("kind", ["local", "device"])
@pytest.mark.parametrize("shape", [(40, 4), (800_000, 1)])
def test_only_the_requested_rows_are_pulled(kind, shape):
    cpus = [mx.cpu(i) for i in range(4)]
    check_rows_pulled(kind, cpus[:2], [cpus[:1], cpus], shape)


def test_keys_and_arrays_nest_as_in_mxnet():
    store, outs = mx.kv.create("device"), [mx.zeros(1) for _ in range(3)]
    assert (store.type, store.rank, store.num_workers) == ("device", 0, 1)
    store.broadcast([3, np.int64(5)], [mx.ones(1), mx.full(1, 2)], out=[outs[:2], outs[2]])
    assert [out.item() for out in outs] == [1, 1, 2]
    store.pushpull([5, 3], [outs[1:], outs[0]])
    assert [out.item() for out in outs] == [1, 3, 3]


@pytest.mark.parametrize(
    ("key", "value", "error", "words"),
    [
        ("b", mx.ones(1), KeyError, 'key "b" is unknown'),
        ("a\0b", mx.ones(1), ValueError, "cannot hold a NUL"),
        (["a", 1], [mx.ones(1)] * 2, TypeError, "all integers or all strings"),
        (1.0, mx.ones(1), TypeError, "all integers or all strings"),
        (2**32, mx.ones(1), ValueError, "must fit in 32 bits"),
        (["a", "a"], [mx.ones(1)], ValueError, "there are 2 keys"),
        ("a", [1.0], TypeError, "a number is not one"),
        ("a", [mx.ones(1), np.ones(1)], TypeError, 'value 1 for key "a" has dtype float64'),
    ],
)
def test_a_refused_push_names_its_fault(key, value, error, words):
    store = store_of(a=mx.full(1, 7))
    with pytest.raises(error, match=words):
        store.push(key, value)
    assert pulled(store, "a", 1) == [7]


def test_other_libraries_arrays_are_finished_with_on_return():
    torch, size = pytest.importorskip("torch"), 1 << 21
    store = store_of(a=jnp.zeros(size))
    values = [
        np.ones(2 * size, "float32")[::-2],
        torch.ones(size, requires_grad=True),
        np.ones(size, "float32"),
    ]
    store.push("a", [*values, jnp.ones(size)])
    values[2][-1] = 100
    out = torch.zeros(size, 2)
    store.pull("a", out[:, 1])
    assert out[-1].tolist() == [0, 4] and out.sum() == 4 * size
    with pytest.raises(BufferError, match="read-only"):
        store.pull("a", np.broadcast_to(np.float32(0), size))


def test_a_pytorch_gradient_is_pushed_as_it_is():
    torch = pytest.importorskip("torch")
    table = torch.nn.Embedding(9, 2, sparse=True)
    table(torch.tensor([7, 2, 7])).sum().backward()
    store, out = store_of(a=mx.sparse.zeros("row_sparse", (9, 2))), mx.sparse.zeros("row_sparse", (9, 2))
    store.push("a", table.weight.grad)
    store.row_sparse_pull("a", out, row_ids=torch.tensor([[7, 3], [2, 2]]))
    assert out.indices.tolist() == [2, 3, 7] and out.data.tolist() == [[1, 1], [0, 0], [2, 2]]
    with pytest.raises(TypeError, match="a sparse output must be mxbridge's"):
        store.row_sparse_pull("a", table.weight.grad, row_ids=[1])


def test_row_ids_may_be_lists_of_integers_too_large_for_float32():
    shape, far = (1 << 40, 1), (1 << 39) + 1
    store = store_of(a=mx.sparse.row_sparse_array(([[1], [2]], [3, far]), shape))
    outs = [mx.sparse.zeros("row_sparse", shape) for _ in range(3)]
    store.row_sparse_pull("a", outs, row_ids=[[far, 3], [far - 1], []])
    assert [out.data.tolist() for out in outs] == [[[1], [2]], [[0]], []]
    with pytest.raises(ValueError, match="2 arrays of row ids for 3 outputs"):
        store.row_sparse_pull("a", outs, row_ids=[[1], [2]])


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_an_updater_changes_the_stored_value_in_place(stype):
    store = store_of(a=mx.array([[1], [0], [0]]).tostype(stype))

    def descend(key, pushed, stored):
        assert (key, pushed.stype, stored.stype) == ("a", stype, stype)
        stored -= 0.5 * pushed

    store.set_updater(descend)
    store.push("a", [mx.array([[0], [0], [2]]).tostype(stype)] * 3)
    assert pulled(store, "a", (3, 1)) == [[1], [0], [-3]]
    store.set_updater(None)
    store.push("a", mx.ones((3, 1)))
    assert pulled(store, "a", (3, 1)) == [[1]] * 3


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_what_an_updater_raises_reaches_the_caller_and_stops_the_push(error):
    store = store_of(a=mx.zeros(1), b=mx.zeros(1), c=mx.zeros(1))

    def updater(key, pushed, stored):
        if key == "b":
            raise error
        with pytest.raises(error):
            store.push("b", pushed)
        stored += pushed

    store.set_updater(updater)
    with pytest.raises(error):
        store.push(["a", "b", "c"], [mx.ones(1)] * 3)
    store.push("a", mx.ones(1))
    assert [pulled(store, key, 1) for key in "abc"] == [[2], [0], [0]]


def test_threads_share_a_store_and_each_gets_its_own_exceptions():
    store, caught = store_of(a=mx.zeros(1)), []

    def updater(_key, pushed, stored):
        if pushed.item() < 0:
            raise ValueError(threading.get_ident())
        stored[:] = stored.item() + pushed.item()

    def work():
        for _ in range(30):
            store.push("a", mx.ones(1))
            with pytest.raises(ValueError, match=str(threading.get_ident())) as raised:
                store.push("a", -mx.ones(1))
            caught.append(raised.type)

    store.set_updater(updater)
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert pulled(store, "a", 1) == [120] and len(caught) == 120


@pytest.mark.parametrize(
    "updater",
    [
        lambda key, pushed, stored: stored - pushed,
        lambda key, pushed, stored: stored.asnumpy() - 1,
        lambda key, pushed, stored: (None, stored[::-1]),
        lambda key, pushed, stored: stored[0].item() - 1,
        lambda key, pushed, stored: (yield),
    ],
)
def test_an_updaters_result_that_would_have_no_effect_is_an_error(updater):
    store = store_of(a=mx.array([1, 2]))
    store.set_updater(updater)
    with pytest.raises(TypeError, match=r"returned a \w+ for key 'a', which would have no effect"):
        store.push("a", mx.ones(2))
    assert pulled(store, "a", 2) == [1, 2]


@pytest.mark.parametrize(
    "updater",
    [
        lambda key, pushed, stored: mx.sgd_update(stored, pushed, lr=1, out=stored),
        lambda key, pushed, stored: np.from_dlpack(stored.__isub__(pushed)),
        lambda key, pushed, stored: (None, stored.__isub__(pushed)[:]),
    ],
)
def test_an_updater_may_return_the_stored_value_that_it_changed(updater):
    store = store_of(a=mx.array([1, 2]))
    store.set_updater(updater)
    store.push("a", mx.ones(2))
    assert pulled(store, "a", 2) == [0, 1]


@pytest.mark.parametrize("stype", ["row_sparse", "csr"])
def test_sparse_outputs_are_filled_unless_the_caller_asks_to_ignore_them(stype):
    store, value = mx.kv.create(), mx.array([[1, 0], [0, 0], [0, 2]])
    outs = [mx.sparse.zeros(stype, (3, 2)) for _ in range(4)]
    store.broadcast(0, value, outs[0])
    store.pushpull(0, [value, value], outs[1])
    store.pull(0, outs[2])
    store.pull(0, outs[3], ignore_sparse=True)
    assert [out.asnumpy().tolist() for out in outs] == [(value * factor).tolist() for factor in (1, 2, 2, 0)]


@pytest.mark.parametrize("mask", [np.array([False, True]), [False, True], [[False, True]], [np.True_], True])
def test_a_mask_is_not_taken_for_row_ids(mask):
    store, out = store_of(a=mx.ones((2, 1)).tostype("row_sparse")), mx.sparse.zeros("row_sparse", (2, 1))
    with pytest.raises(TypeError, match="not a mask"):
        store.row_sparse_pull("a", out, row_ids=mask)
    assert out.indices.size == 0


def test_all_values_are_read_before_outputs_are_written_in_order():
    a, b = np.ones(1 << 18, "float32"), np.full(1 << 18, 2, "float32")
    store = store_of(x=a, y=b)
    store.pushpull(["x", "y"], [a, [b, b, b]], out=[b, a])
    assert (a == 6).all() and (b == 1).all()
    store.pull(["y", "x"], [a, a[::-1]])
    assert (a == 1).all()


def test_a_dtype_that_cannot_be_summed_can_still_be_stored():
    value = np.array([1j, 2], "complex64")
    store, out = store_of(a=value), np.empty(2, "complex64")
    store.pushpull("a", 2 * value, out)
    assert out.tolist() == [2j, 4]
    with pytest.raises(TypeError, match="does not sum"):
        store.push("a", [value, value])


def test_large_sums_are_shared_among_threads_without_a_gap():
    rng, shape = np.random.default_rng(0), (30_011, 33)
    tables = [rng.integers(1, 9, shape).astype("float32") * (rng.random((shape[0], 1)) < 0.5) for _ in range(3)]
    for stype in ("default", "row_sparse"):
        store = store_of(a=mx.zeros(shape))
        store.push("a", [mx.array(table).tostype(stype) for table in tables])
        assert np.array_equal(pulled(store, "a", shape), sum(tables))
