"""What networks do on our library that cannot be compared with MXNet's. `mxbridge run -m pytest` runs this."""

import ctypes
import json
import multiprocessing
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from mapped import mx
from mxnet.gluon import nn
from networks import classifier, images, initialized, weights_of
from samples import noise

pytestmark = [
    pytest.mark.usefixtures("in_empty_directory"),
    pytest.mark.filterwarnings("error::DeprecationWarning:mxnet"),
]


def dense_layer(weight):
    """Three functions that multiply a row of ones by the weight: an executor, a cached operator and one operator."""
    ones, options = mx.nd.ones((1, 2, 1, 1)), {"kernel": (1, 1), "num_filter": 1, "no_bias": True}
    symbol = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), **options)
    executor, cached = symbol.bind(mx.cpu(), [ones, weight]), mx.nd.CachedOp(symbol)
    calls = (
        lambda: executor.forward()[0],
        lambda: cached(ones, weight),
        lambda: mx.nd.Convolution(ones, weight, **options),
    )
    return lambda: {call().asnumpy().item() for call in calls for _ in range(3)}


def test_a_write_that_the_library_does_not_make_is_seen():
    shared = np.ones((1, 2, 1, 1), "float32")
    run = dense_layer(mx.nd.from_dlpack(shared.__dlpack__()))
    assert run() == {2}
    shared[0, 0] = 5
    assert run() == {6}

    weight, address = mx.nd.ones((1, 2, 1, 1)), ctypes.POINTER(ctypes.c_float)()
    run = dense_layer(weight)
    assert run() == {2}
    mx.base.check_call(mx.base._LIB.MXNDArrayGetData(weight.handle, ctypes.byref(address)))
    for value in 3, 7:
        address[1] = value
        assert run() == {value + 1}


def test_every_kind_of_write_is_seen():
    whole, store = mx.nd.ones((2, 2, 1, 1)), mx.kv.create()
    weight = whole[1:]
    store.init(0, mx.nd.full(weight.shape, 4))
    for write, expected in [
        (lambda: whole.__imul__(3), 6),
        (lambda: weight.__setitem__(slice(None), np.full(weight.shape, 2)), 4),
        (lambda: store.pull(0, weight), 8),
        (lambda: mx.nd.sgd_update(weight, mx.nd.ones(weight.shape), 1, out=weight), 6),
        (lambda: mx.nd.zeros(weight.shape).copyto(weight), 0),
    ]:
        run = dense_layer(weight)
        run()
        write()
        assert run() == {expected}


def test_a_new_weight_at_an_old_ones_address_is_not_taken_for_it():
    for value in range(20):
        assert dense_layer(mx.nd.full((1, 2, 1, 1), value))() == {2 * value}


def test_training_fails_and_says_so():
    executor, block = classifier().simple_bind(mx.cpu(), data=(1, 3, 8, 8)), initialized(nn.Dense(2), images(1))
    with pytest.raises(mx.MXNetError, match=r"no training mode.*is_train=False"):
        executor.forward(is_train=True)
    for action in executor.backward, block(images(1)).backward, mx.autograd.record().__enter__:
        with pytest.raises(NotImplementedError, match="no autograd"):
            action()
    block.hybridize()
    with mx.autograd.train_mode():
        for layer in block, nn.Dropout(0.5), lambda x: mx.nd.LeakyReLU(x, act_type="rrelu"):
            with pytest.raises(NotImplementedError, match="no training mode"):
                layer(images(1))
        assert mx.nd.LeakyReLU(-mx.nd.ones(1), slope=0.5).asscalar() == -0.5


def test_shapes_and_dtypes_may_be_given_by_position():
    assert classifier().infer_shape((4, 1, 5, 6))[1] == [(4, 5)]
    assert classifier().infer_type(np.float16)[1] == [np.float16]


def test_a_misspelt_input_is_named():
    executor = classifier().simple_bind(mx.cpu(), data=(4, 3, 8, 8), unused_label=(4,))
    for action in executor.reshape, lambda **shapes: classifier().simple_bind(mx.cpu(), **shapes):
        with pytest.raises(Exception, match='no input "dta"'):
            action(dta=(1, 3, 8, 8))


def test_a_label_follows_the_batch():
    module = mx.mod.Module(classifier(), label_names=None)
    module.bind([("data", (1, 3, 8, 8))], for_training=False)
    module.set_params(*weights_of(classifier(), data=(1, 3, 8, 8)), allow_missing=True)
    module.forward(mx.io.DataBatch([images(4)]))
    assert module.get_outputs()[0].shape == (4, 5)


def test_a_graph_with_an_operator_that_we_lack_is_cut_and_saved_whole():
    graph = json.loads(mx.sym.relu(mx.sym.sin(mx.sym.var("x"), name="sine"), name="last").tojson())
    graph["nodes"][2] |= {"op": "_foreach", "attrs": {"num_args": "2"}, "subgraphs": [{"nodes": []}]}
    symbol = mx.sym.load_json(json.dumps(graph))
    assert json.loads(symbol.tojson()) == graph
    for action in lambda: symbol.infer_shape(x=(1,)), lambda: symbol.eval(x=noise(1)), lambda: mx.nd.CachedOp(symbol):
        with pytest.raises(mx.MXNetError, match='lacks these operators: _foreach in "last"'):
            action()
    assert symbol.get_internals()["sine_output"].eval(x=mx.nd.zeros(1))[0].asscalar() == 0
    with pytest.raises(NotImplementedError, match="no operator CTCLoss"):
        mx.sym.CTCLoss(symbol)
    with pytest.raises(mx.MXNetError, match="cannot be in a graph"):
        mx.sym.shuffle(symbol)


def test_two_variables_of_one_name_keep_their_own_arrays():
    difference = mx.sym.var("x") - mx.sym.var("x")
    assert difference.bind(mx.cpu(), [mx.nd.array([5]), mx.nd.array([3])]).forward()[0].asscalar() == 2


def test_sparse_arrays_can_be_bound():
    rows, weight = mx.nd.array([[0, 2], [1, 0]]).tostype("csr"), mx.nd.ones((2, 1)).tostype("row_sparse")
    executor = mx.sym.dot(mx.sym.var("x", stype="csr"), mx.sym.var("weight")).bind(mx.cpu(), [rows, weight])
    assert executor.forward()[0].asnumpy().tolist() == [[2], [1]]
    (weight * 3).copyto(weight)
    assert executor.forward()[0].asnumpy().tolist() == [[6], [3]]


def test_a_failed_run_leaves_the_executor_usable():
    last = mx.sym.SequenceLast(mx.sym.var("x"), mx.sym.var("n"), use_sequence_length=True)
    executor = last.bind(mx.cpu(), [mx.nd.array([[1], [2]]), mx.nd.array([9])])
    with pytest.raises(mx.MXNetError):
        executor.forward()[0].wait_to_read()
    assert executor.forward(n=mx.nd.array([2]))[0].asscalar() == 2


def test_threads_share_a_block():
    block, x = initialized(nn.Conv2D(4, 3), images(1)), [images(batch) for batch in (1, 2, 3, 4) * 10]
    for is_hybridized in False, True:
        block.hybridize(is_hybridized)
        expected = [block(each).asnumpy() for each in x]
        with ThreadPoolExecutor(4) as pool:
            for found, wanted in zip(pool.map(block, x), expected, strict=True):
                np.testing.assert_allclose(found.asnumpy(), wanted, atol=1e-5)


def test_many_single_operators_start_no_threads():
    x = images(1, 32, 32)
    mx.nd.Pooling(x, kernel=(2, 2))
    before = len(list(Path("/proc/self/task").iterdir()))
    for side in range(3, 30):
        mx.nd.Pooling(x, kernel=(side, side))
    assert len(list(Path("/proc/self/task").iterdir())) <= before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_networks_and_makes_its_own_iterators():
    Path("rows.csv").write_text("1\n2\n")
    run, rows = (
        dense_layer(mx.nd.ones((1, 2, 1, 1))),
        lambda: mx.io.CSVIter(data_csv="rows.csv", data_shape=1, batch_size=1),
    )
    inherited = rows()
    assert run() == {2}

    def child():
        assert run() == {2} and len(list(rows())) == 2
        with pytest.raises(mx.MXNetError, match="forked process"):
            inherited.reset()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_seed_repeats_the_noise_of_operators_and_executors():
    ones = mx.nd.ones(100)
    executor = (mx.sym.var("x") + mx.sym.random.uniform(shape=100)).bind(mx.cpu(), [ones])
    for draw in (
        lambda: mx.nd.random.normal(ones, ones),
        lambda: mx.nd.Dropout(ones, mode="always"),
        lambda: executor.forward()[0],
    ):
        runs = []
        for seed in 1, 1, 2:
            mx.random.seed(seed)
            runs.append([draw().asnumpy().tolist() for _ in range(2)])
        assert runs[0] == runs[1] != runs[2] and runs[0][0] != runs[0][1]


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20


def test_buckets_do_not_each_copy_the_weights():
    def unrolled(length):
        words = mx.sym.var("data").slice_axis(axis=1, begin=0, end=length)
        words = mx.sym.Embedding(words, input_dim=20_000, output_dim=256, name="words")
        return mx.sym.FullyConnected(words, num_hidden=20_000, flatten=False, name="next"), ["data"], []

    module = mx.mod.BucketingModule(unrolled, default_bucket_key=12)
    module.bind([("data", (1, 12))], for_training=False)
    module.init_params()
    sizes = []
    for length in range(12, 0, -1):
        module.forward(mx.io.DataBatch([mx.nd.ones((1, 12))], bucket_key=length, provide_data=[("data", (1, 12))]))
        assert module.get_outputs()[0].asnumpy().shape == (1, length, 20_000)
        sizes.append(resident_mib())
    assert sizes[-1] - sizes[0] < 60
