"""mxbridge.Model."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import mxbridge as mx
import numpy as np
import onnx
import pytest
import scipy.sparse
from models.graphs import NETWORK, WEIGHTS, assert_close, graph, images, logits, probabilities, save
from programs import ROOT, run


@pytest.fixture
def model():
    return mx.Model.load(save(), 0)


def test_a_training_graph_runs_without_its_label_at_any_size(model):
    assert (model.inputs, model.outputs) == (("data",), ("softmax_output",))
    for shape in [(1, 3, 4, 4), (5, 3, 4, 4), (2, 3, 7, 1), (1, 3, 4, 4), (0, 3, 2, 2), (2, 3, 300, 300)]:
        result = model(images(*shape))
        assert isinstance(result, mx.NDArray)
        assert_close(result, probabilities(images(*shape)))


def test_inner_outputs_come_in_the_order_asked_for():
    model = mx.Model.load(save(), outputs=["softmax", "fc1_output", "data", "fc1_bias", "fc1"])
    data = images(2, 3, 4, 4)
    expected = [probabilities(data), logits(data), data, WEIGHTS["arg:fc1_bias"], logits(data)]
    for found, wanted in zip(model(data=data), expected, strict=True):
        assert_close(found, wanted)
    with pytest.raises(KeyError, match=r'no output "fc".*similar ones are "fc1_output"'):
        mx.Model.load("m", outputs="fc")


def test_a_cut_graph_needs_only_its_own_weights_and_operators():
    text = graph(("a", "relu", ["data"], {}), ("b", "Custom", ["a", "b_weight"], {"op_type": "mine"}))
    assert mx.Model(text, outputs="a")([-1, 2]).tolist() == [0, 2]


def test_any_librarys_array_in_any_layout_and_dtype_is_taken(model):
    torch = pytest.importorskip("torch")
    pixels = np.random.default_rng(0).integers(0, 4, (2, 5, 6, 3), "uint8").transpose(0, 3, 1, 2)
    floats = np.ascontiguousarray(pixels, "float32")
    unaligned = np.frombuffer(b"x" + floats.tobytes(), "float32", offset=1).reshape(floats.shape)
    others = [torch.from_numpy(floats), jnp.asarray(floats), mx.array(floats), floats.tolist(), unaligned]
    for data in [pixels, *(pixels.astype(dtype) for dtype in ("float64", "float16", "int64")), *others]:
        assert_close(model(data), probabilities(floats))


def test_integer_ids_stay_exact_and_integers_that_meet_fractions_become_floats():
    text = graph(
        ("id", "Cast", ["ids"], {"dtype": "int64"}),
        ("half", "_mul_scalar", ["n"], {"scalar": 0.5}),
        heads=["id", "half"],
    )
    ids, half = mx.Model(text)(np.array([2**40 + 1]), np.array([3]))
    assert (ids.tolist(), half.tolist()) == ([2**40 + 1], [1.5])


def test_a_float16_model_takes_float32():
    halves = {name: weight.astype("float16") for name, weight in WEIGHTS.items()}
    result = mx.Model(NETWORK, halves)(images(2, 3, 4, 4)).asnumpy()
    np.testing.assert_allclose(result, probabilities(images(2, 3, 4, 4)).astype("float16"), atol=3e-3, strict=True)


def test_sparse_weights_and_inputs_are_made_dense():
    text = graph(("fc", "FullyConnected", ["data", "fc_weight"], {"num_hidden": 2, "no_bias": True}))
    weight, data = np.array([[0, 0, 0], [1, 2, 3]], "float32"), scipy.sparse.csr_array(np.eye(3, dtype="float32"))
    assert_close(mx.Model(text, {"fc_weight": mx.array(weight).tostype("row_sparse")})(data), weight.T)


def test_another_librarys_input_is_free_to_change_on_return(model):
    data = images(8, 3, 512, 512)
    expected = probabilities(data)
    result = model(data)
    data[...] = 0
    assert_close(result, expected)


def test_a_run_follows_pending_writes_and_precedes_later_ones():
    model, data = mx.Model(graph(("a", "relu", ["data"], {}))), mx.zeros((2000, 2000))
    data += 1
    result = model(data)
    data += 5
    assert (result.asnumpy() == 1).all()


def test_the_weights_are_copied_at_load():
    weights = {name: weight.copy() for name, weight in WEIGHTS.items()}
    model = mx.Model(NETWORK, weights)
    weights["arg:fc1_bias"][...] = np.nan
    assert_close(model(images(1, 3, 2, 2)), probabilities(images(1, 3, 2, 2)))


def test_threads_share_a_model_while_its_sizes_change(model):
    def check(number):
        data = images(1 + number % 3, 3, 1 + number % 7, 1 + number % 11)
        assert_close(model(data), probabilities(data))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(400)))


RANKS = """
import os, sys, numpy as np, mxbridge as mx
threads = lambda: len(os.listdir("/proc/self/task"))
first, model = mx.Model(sys.argv[1]), mx.Model(sys.argv[1])
first(np.ones(1))
before = threads()
for rank in range(1, 9):
    for extent in (1, 2, 3):
        assert model(np.ones((extent,) * rank)).shape == (extent,) * rank
        print(threads() - before)
"""


def test_many_sizes_and_ranks_keep_few_sessions():
    """Each session has threads of its own. A new process has no others that start or end meanwhile."""
    relu = graph(("a", "relu", ["data"], {}))
    added = [int(line) for line in run(sys.executable, "-c", RANKS, relu).split()]
    assert added[-1] == 4 * added[0]


FORK = """
import os, numpy as np, mxbridge as mx
model, data = mx.Model.load("m"), np.ones((2, 3, 200, 200), "float32")
expected = model(data).tolist()
if not os.fork():
    status = model(data).tolist() != expected
    del model
    os._exit(status)
print(os.wait()[1], model(data).tolist() == expected)
"""


def test_a_forked_child_runs_and_frees_its_parents_model():
    save()
    assert run(sys.executable, "-c", FORK, timeout=60) == "0 True\n"


def test_the_last_epoch_is_the_default_and_paths_or_any_array_format_serve():
    save("a.b", epoch=9, weights={})
    save("a.b", epoch=10_000)
    mx.save("w.safetensors", {name[4:]: weight for name, weight in WEIGHTS.items()})
    data = images(1, 3, 2, 2)
    for model in [
        mx.Model.load("a.b"),
        mx.Model.load(Path("a.b-symbol.json"), 10_000),
        mx.Model("a.b-symbol.json", "w.safetensors"),
        mx.Model(Path("a.b-symbol.json"), WEIGHTS),
        mx.Model(NETWORK, "w.safetensors"),
    ]:
        assert_close(model(data), probabilities(data))
    with pytest.raises(FileNotFoundError, match=r"a\.b-0003\.params"):
        mx.Model.load("a.b", 3)


def test_inputs_may_be_reordered_and_may_include_a_weight():
    model = mx.Model.load(save(), inputs=["fc1_bias", "softmax_label"], outputs="fc1")
    assert model.inputs == ("fc1_bias", "data")
    data = images(1, 3, 2, 2)
    assert_close(model(WEIGHTS["arg:fc1_bias"] + 1, data=data), logits(data) + 1)


@pytest.mark.parametrize(
    ("count", "names", "words"),
    [(0, [], "a value for 'data'"), (2, [], "2 arrays"), (1, ["data"], "given twice"), (1, ["x"], "no input 'x'")],
)
def test_a_call_with_other_inputs_lists_the_models(model, count, names, words):
    with pytest.raises(TypeError, match=rf"{words}.*\['data'\]"):
        model(*[0] * count, **dict.fromkeys(names))


def test_a_wrong_shape_names_the_node_and_leaves_the_model_usable(model):
    with pytest.raises(
        ValueError, match=r'"conv" \(Convolution\): "conv_weight" has shape \(4, 3, 1, 1\), but \(4, 8,'
    ):
        model(images(1, 8, 8, 3))
    assert_close(model(images(1, 3, 2, 2)), probabilities(images(1, 3, 2, 2)))


def test_an_error_in_the_values_is_reported():
    model = mx.Model(graph(("last", "SequenceLast", ["data", "lengths"], {"use_sequence_length": True})))
    for length in (0, 4):
        with pytest.raises(ValueError, match="ONNX Runtime"):
            model(np.ones((3, 1, 2)), [length]).asnumpy()


def test_dropout_that_is_always_on_draws_anew():
    model = mx.Model(graph(("d", "Dropout", ["data"], {"p": 0.25, "mode": "always", "axes": (1,)})))
    first, second = (model(np.ones((4000, 2))).asnumpy() for _ in range(2))
    assert set(first.flat) == {0, np.float32(4 / 3)} and (first[:, 0] == first[:, 1]).all()
    assert 0.9 < first.mean() < 1.1 and (first != second).any()


NOISY = graph(
    ("uniform", "_random_uniform_like", ["data"], {}),
    ("normal", "_random_normal_like", ["data"], {}),
    ("dropped", "Dropout", ["data"], {"mode": "always"}),
    heads=["uniform", "normal", "dropped"],
)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_seed_repeats_a_models_noise_at_any_size(dtype):
    model = mx.Model(NOISY)

    def draws(seed):
        mx.random.seed(seed)
        return [array.tolist() for rows in (30, 40, 0, 40) for array in model(np.ones((rows, 2), dtype))]

    first = draws(1)
    assert first == draws(1)
    assert all(ours != theirs for ours, theirs in zip(first, draws(2), strict=True) if ours)
    assert all(earlier != later for earlier, later in zip(first[3:6], first[9:], strict=True))


def test_a_models_noise_is_that_of_the_operators_on_arrays():
    mx.random.seed(1)
    expected = [draw(shape=(3, 2)).tolist() for draw in (mx.random.uniform, mx.random.normal)]
    mx.random.seed(1)
    assert [array.tolist() for array in mx.Model(NOISY)(np.ones((3, 2)))[:2]] == expected


def test_an_exported_model_draws_its_own_noise():
    mx.Model(NOISY).save_onnx("m.onnx", {"data": ("N", 2)})
    saved = onnx.load("m.onnx").graph
    assert [each.name for each in saved.input] == ["data"]
    assert sum(node.op_type.startswith("Random") for node in saved.node) == 3


def test_a_model_is_not_pickled_and_shows_in_the_state(model):
    with pytest.raises(TypeError, match="load it in each process"):
        pickle.dumps(model)
    assert "model" in str(mx.dump_state())


def test_a_model_beyond_2_gib_is_saved_with_its_weights_beside_it():
    rows = 2**29 // 64 + 1
    table = np.broadcast_to(np.arange(64, dtype="float32"), (rows, 64))
    text = graph(("e", "Embedding", ["data", "e_weight"], {"input_dim": rows, "output_dim": 64}))
    mx.Model(text, {"e_weight": table}).save_onnx("big.onnx", {"data": ["N"]})
    onnx.checker.check_model("big.onnx")
    assert os.path.getsize("big.onnx") < 1000
    assert_close(np.memmap("big.onnx.data", "float32", "r", shape=(rows, 64))[-1], table[-1])
    os.remove("big.onnx.data")


CALL = """
import numpy as np, mxbridge as mx
model = mx.Model.load("m")
model.save_onnx("m.onnx", {"data": "1,3,2,2"})
try:
    model(np.ones((1, 3, 2, 2)))
except OSError as error:
    print(error)
"""


def test_without_onnx_runtime_a_model_converts_and_a_run_says_what_to_install():
    save()
    printed = run(sys.executable, "-c", CALL, env={"MXBRIDGE_ONNXRUNTIME_LIBRARY": "libm.so.6"})
    assert "has no OrtGetApiBase" in printed and "pip install onnxruntime" in printed
    onnx.checker.check_model("m.onnx")


@pytest.fixture
def provider(tmp_path):
    """The environment of a process on the simulated driver, whose ONNX Runtime has a CUDA provider."""
    driver, built = ROOT / "build/cuda-sim/libcuda.so.1", tmp_path / "provider.so"
    source = Path(__file__).with_name("cuda_provider.c")
    run("cc", "-shared", "-fPIC", "-I", ROOT / "c_tests/cuda/sim/include", source, driver, "-o", built)
    return {"MXBRIDGE_ONNXRUNTIME_LIBRARY": built, "LD_LIBRARY_PATH": driver.parent}


def test_an_old_onnx_runtime_is_refused(provider):
    save()
    printed = run(sys.executable, "-c", CALL, env=provider | {"PRETENDED_VERSION": "1.17.3"})
    assert "version 1.17.3, and 1.20 or later is needed" in printed


ON_GPU = """
import ctypes, numpy as np, mxbridge as mx
from models.graphs import graph
model = mx.Model(graph(("copy", "relu", ["data"], {})), ctx=mx.gpu(1))
driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
"""
ON_STREAMS = """
data = mx.ones((2, 3), ctx=mx.gpu(1)) + 1
first = model(data)
with mx.cuda._context_current(1):
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
with mx.cuda.stream(handle.value, 1):
    second = model(first.T)
data += 5
print(second.context, (second + 1).tolist(), model(np.ones((2, 3))).tolist(), handle.value)
"""


def test_a_gpu_model_runs_on_the_current_stream_in_order_with_other_work(provider, simulated_driver):
    lines = run(
        sys.executable, "-c", ON_GPU + ON_STREAMS, env=simulated_driver | provider, cwd=ROOT / "tests"
    ).splitlines()
    results, _, stream = lines.pop().rpartition(" ")
    assert results == f"gpu(1) {[[3.0] * 2] * 3} {[[1.0] * 3] * 2}"
    assert lines == ["session on device 1 and stream 1", f"session on device 1 and stream {stream}"]


BOUND_ON_GPU = """
import mxnet as mx
x, symbol = mx.nd.ones(3, mx.gpu(1)) + 1, mx.sym.Activation(mx.sym.var("x"), "relu")
executor = symbol.bind(mx.gpu(1), [x])
x += 1
results = [executor.forward()[0], mx.nd.CachedOp(symbol)(x), mx.nd.Activation(x, "relu")]
x += 5
print({(str(result.context), *result.asnumpy().tolist()) for result in results})
"""


def test_executors_and_operators_run_on_the_gpu_of_their_arrays(provider, simulated_driver, mxnet1):
    Path("bound.py").write_text(BOUND_ON_GPU)
    printed = mxnet1.on_mxbridge("bound.py", env=simulated_driver | provider).splitlines()
    assert printed == ["session on device 1 and stream 1"] * 3 + ["{('gpu(1)', 3.0, 3.0, 3.0)}"]


FAILING = """
try:
    model(np.ones(3))
except mx.MXNetError as error:
    print(error)
"""


def test_a_gpu_model_never_falls_back_to_the_cpu(simulated_driver):
    printed = run(sys.executable, "-c", ON_GPU + FAILING, env=simulated_driver, cwd=ROOT / "tests")
    assert "needs ONNX Runtime's CUDA provider" in printed and "onnxruntime-gpu" in printed


def test_a_gpu_model_refuses_a_context_that_is_not_the_primary_one(provider):
    attach = "assert driver.cuCtxCreate_v2(ctypes.byref(handle), 0, 1) == 0\nkept = mx.cuda.attach(handle.value)\n"
    printed = run(sys.executable, "-c", f"{ON_GPU}{attach}kept.__enter__(){FAILING}", env=provider, cwd=ROOT / "tests")
    assert "needs the primary context of gpu(1)" in printed


def test_a_long_list_of_extents_and_an_empty_weight_reach_the_runtime():
    text = graph(
        ("all", "Concat", ["data", "w"], {"dim": 1}),
        ("s", "SliceChannel", ["all"], {"num_outputs": 200}),
        heads=[("s", 199)],
    )
    assert mx.Model(text, {"w": np.ones((1, 0), "float32")})(np.arange(200.0)[None]).tolist() == [[199]]


def test_gluons_numbered_inputs_are_taken_in_the_order_of_their_numbers():
    model = mx.Model(graph(("all", "Concat", ["mask", "data10", "data2", "data0"], {"dim": 0})))
    assert model.inputs == ("data0", "data2", "data10", "mask")
    assert model([0], [2], [10], [-1]).tolist() == [-1, 10, 2, 0]


@pytest.mark.parametrize(
    ("operator", "parameters", "expected"),
    [
        ("mean", {}, [1.5]),
        ("_div_scalar", {"scalar": 2}, [0.5, 1]),
        ("_rdiv_scalar", {"scalar": 1}, [1, 0.5]),
        ("reciprocal", {}, [1, 0.5]),
        ("_power_scalar", {"scalar": -1}, [1, 0.5]),
        ("norm", {}, [np.float32(5**0.5)]),
    ],
)
def test_an_integer_input_that_would_be_truncated_becomes_a_float(operator, parameters, expected):
    nodes = ("y", operator, ["x"], parameters), ("id", "Cast", ["ids"], {"dtype": "int64"})
    y, ids = mx.Model(graph(*nodes, heads=["y", "id"]))(np.array([1, 2]), np.array([2**40 + 1]))
    assert (y.tolist(), ids.tolist()) == (expected, [2**40 + 1])


@pytest.mark.parametrize("operator", ["sigmoid", "LogisticRegressionOutput"])
def test_a_small_probability_has_all_its_digits(operator):
    x = np.linspace(-80, 30, 1000, dtype="float32")
    found = mx.Model(graph(("p", operator, ["data"], {})))(x).asnumpy()
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-x.astype("float64"))), rtol=1e-6)


def test_a_product_of_small_probabilities_has_all_its_digits():
    x = np.linspace(-40, 30, 1000, dtype="float32")
    found = mx.Model(graph(("p", "sigmoid", ["data"], {}), ("both", "elemwise_mul", ["p", "p"], {})))(x).asnumpy()
    np.testing.assert_allclose(found, (1 + np.exp(-x.astype("float64"))) ** -2, rtol=1e-6)


@pytest.mark.parametrize("k", [1, 5, 200])
@pytest.mark.parametrize("ascends", [False, True])
def test_nan_is_ranked_above_the_numbers_and_leaves_their_order_alone(k, ascends):
    x = images(50, 300)
    x[x > 1.3] = np.nan
    model = mx.Model(graph(("top", "topk", ["data"], {"k": k, "is_ascend": ascends, "ret_typ": "value"})))
    np.testing.assert_array_equal(model(x).asnumpy(), np.sort(x)[:, :: 1 if ascends else -1][:, :k])


def test_an_empty_batch_gives_an_empty_result_and_a_state_after_no_steps_is_refused():
    parameters = {"mode": "lstm", "state_size": 2, "num_layers": 1, "state_outputs": True}
    text = graph(("r", "RNN", ["data", "r_parameters", "h", "c"], parameters), heads=["r", ("r", 2)])
    model = mx.Model(text, {"r_parameters": images(56)})

    def shapes(steps, batch):
        return [y.asnumpy().shape for y in model(images(steps, batch, 3), images(1, batch, 2), images(1, batch, 2))]

    for steps, batch in [(1, 1), (4, 2), (4, 0), (3, 3)]:
        assert shapes(steps, batch) == [(steps, batch, 2), (1, batch, 2)]
    with pytest.raises(ValueError, match=r'"data" has shape \(0, 2, 3\), so no elements'):
        shapes(0, 2)


def test_an_image_with_its_channels_last_is_told_the_usual_layout(model):
    with pytest.raises(ValueError, match=r'"data" has shape \(1, 8, 8, 3\), and most models take \(batch, channel,'):
        model(images(1, 8, 8, 3))
    with pytest.raises(TypeError, match="only arrays can be given to a model, and a dict is not one"):
        model({"data": 0})


@pytest.mark.parametrize("target", ["m-0000.params", "m-symbol.json"])
def test_saving_as_onnx_never_replaces_a_checkpoint(model, target):
    before = Path(target).read_bytes()
    with pytest.raises(ValueError, match="holds arrays or a graph"):
        model.save_onnx(target, {"data": (1, 3, 2, 2)})
    assert Path(target).read_bytes() == before


def test_weights_with_no_epoch_in_their_name_are_found():
    os.rename(f"{save()}-0000.params", "m.params")
    assert_close(mx.Model.load("m")(images(1, 3, 2, 2)), probabilities(images(1, 3, 2, 2)))


def test_an_empty_array_has_a_sum_and_a_shape():
    model = mx.Model(graph(("s", "sum", ["data"], {"axis": 1}), ("n", "shape_array", ["data"], {}), heads=["s", "n"]))
    for columns in (1, 2, 0, 3):
        assert [y.tolist() for y in model(np.ones((2, columns)))] == [[columns] * 2, [2, columns]]


def test_the_runtime_stores_no_telemetry(tmp_path, monkeypatch):
    # The runtime may be silent by itself in CI.
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):
        monkeypatch.delenv(name, raising=False)
    save()
    (home := tmp_path / "home").mkdir()
    run(sys.executable, "-c", CALL, env={"HOME": home, "XDG_CACHE_HOME": home})
    assert list(home.iterdir()) == []
