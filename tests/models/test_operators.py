"""Graphs that real MXNet builds give its results: at changing sizes, as ONNX files, and through its own package."""

import itertools
import pickle
import shutil

import mxbridge as mx
import numpy as np
import onnx
import onnxruntime
import pytest
from models.cases import FAMILIES, cases_of
from models.mutations import check_mutations
from mxbridge._graph_description import describe
from programs import ROOT

ALL = [
    pytest.param(family, number, case, id=f"{family}: {case.name}")
    for family in FAMILIES
    for number, case in enumerate(cases_of(family))
]


@pytest.fixture(scope="module")
def recorded(request, mxnet1, mxnet2, tmp_path_factory):
    """Returns a function that gives a case's prefix. MXNet records all chosen cases of a family in one process."""
    root = tmp_path_factory.mktemp("models")
    chosen = [item.callspec.params for item in request.session.items if "recorded" in item.fixturenames]

    def prefix_of(family, number, case):
        folder = root / f"{family}{case.version}"
        if not folder.exists():
            folder.mkdir()
            numbers = [params["number"] for params in chosen if params["family"] == family]
            # MXNet's own fusion gives wrong outputs on some graphs.
            environment = {"MXNET_SUBGRAPH_BACKEND": "NONE"}
            mxnet = mxnet1 if case.version == 1 else mxnet2
            mxnet.python("-m", "models.reference", family, folder, *numbers, env=environment, cwd=ROOT / "tests")
        return folder / str(number)

    yield prefix_of
    shutil.rmtree(root)


def assert_matches(ours, theirs, tolerance):
    ours = [np.asarray(array) for array in (ours if isinstance(ours, list) else [ours])]
    assert [(array.shape, array.dtype) for array in ours] == [(array.shape, array.dtype) for array in theirs]
    for found, wanted in zip(ours, theirs, strict=True):
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted)
            continue
        # An empty window's maximum is the lowest float, which must not widen the tolerance.
        largest = np.abs(wanted[np.abs(wanted) < np.finfo(wanted.dtype).max]).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * float(largest))


def check_inferred_weights(prefix, inputs):
    """With no weights at hand, their shapes and dtypes are inferred as MXNet inferred them."""
    shapes, dtypes = ({name: getattr(x, fact) for name, x in inputs.items()} for fact in ("shape", "dtype"))
    description = describe(f"{prefix}-symbol.json", None, shapes, dtypes)
    inferred = {item["name"]: (item["shape"], item["dtype"]) for item in description["inputs"] + description["weights"]}
    with mx.files.Reader(f"{prefix}-0000.params") as reader:
        stored = {info.name[4:]: (str(info.shape), info.dtype) for info in reader.infos}
    assert {name: inferred[name] for name in stored.keys() & inferred} == {
        name: stored[name] for name in stored.keys() & inferred
    }


def check_empty_inputs(model, inputs):
    """With any one extent at 0, alone or in all inputs, a run gives arrays or our own error, not a crash."""
    groups = [[name] for name in inputs] + [list(inputs)] * (len(inputs) > 1)
    for names, axis in itertools.product(groups, range(5)):
        cut = {name: inputs[name][(slice(None),) * axis + (slice(0),)] for name in names if inputs[name].ndim > axis}
        try:
            if cut:
                model(**inputs | cut)
        except mx.MXNetError as error:
            assert "a bug" not in str(error) and "ONNX Runtime" not in str(error), (names, axis)


@pytest.mark.parametrize(("family", "number", "case"), ALL)
def test_the_graph_gives_mxnets_results(family, number, case, recorded):
    prefix = recorded(family, number, case)
    record = pickle.loads(prefix.with_suffix(".pickle").read_bytes())
    assert not isinstance(record, str), f"MXNet failed:\n{record}"
    output_names, samples, _ = record
    # Gluon names a block's inputs itself.
    count = len(case.inputs)
    names = (
        list(case.inputs) if case.kind == "symbol" else ["data"] if count == 1 else [f"data{i}" for i in range(count)]
    )
    samples = [(dict(zip(names, inputs.values(), strict=True)), outputs) for inputs, outputs in samples]
    model = mx.Model.load(prefix)
    assert list(model.outputs) == output_names

    def used(by_name):
        return {name: by_name[name] for name in model.inputs}

    # The first run has fixed extents, and the later ones open extents.
    for inputs, outputs in [*samples, samples[0]]:
        assert_matches(model(**used(inputs)), outputs, case.tolerance)
    if prefix.with_name(f"{number}-0000.params").exists():
        check_inferred_weights(prefix, used(samples[0][0]))

    check_empty_inputs(model, used(samples[0][0]))
    check_mutations(prefix, used(samples[0][0]))

    path = prefix.with_suffix(".onnx")
    shapes = used({name: input.shape for name, input in zip(names, case.inputs.values(), strict=True)})
    dtypes = {name: array.dtype for name, array in used(samples[0][0]).items()}
    if case.needs_fixed:
        with pytest.raises(NotImplementedError, match=case.needs_fixed):
            model.save_onnx(path, shapes, dtypes)
        samples, shapes = samples[:1], {name: array.shape for name, array in used(samples[0][0]).items()}
    model.save_onnx(path, shapes, dtypes)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    assert tuple(input.name for input in session.get_inputs()) == model.inputs
    for inputs, outputs in samples:
        assert_matches(session.run(None, used(inputs)), outputs, case.tolerance)
    path.unlink()


@pytest.mark.parametrize(("family", "number", "case"), ALL)
def test_symbols_executors_and_single_operators_give_mxnets_results(family, number, case, recorded, mxnet1):
    prefix = recorded(family, number, case)
    if not prefix.with_suffix(".replayed").exists():
        mxnet1.on_mxbridge("-m", "models.replay", family, prefix.parent, cwd=ROOT / "tests")
    replayed = pickle.loads(prefix.with_suffix(".replayed").read_bytes())
    assert not isinstance(replayed, str), replayed
    _, ((_, outputs), *_), facts = pickle.loads(prefix.with_suffix(".pickle").read_bytes())
    if facts:
        assert replayed["facts"] == facts
    assert (replayed["shapes"], replayed["dtypes"]) == ([x.shape for x in outputs], [x.dtype for x in outputs])
    for way in replayed.keys() & {"executor", "operators"}:
        assert_matches(replayed[way], outputs, case.tolerance)
