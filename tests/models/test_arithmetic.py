"""What arithmetic in graphs does where MXNet would truncate or fail, and how it names its outputs."""

import json

import mxbridge as mx
import numpy as np
import pytest
from models.graphs import graph


@pytest.fixture
def model_of(tmp_path):
    """Returns a function that loads a graph of one operator, whose inputs are x0, x1 and so on."""

    def load(operator, input_count, attributes):
        inputs = [f"x{i}" for i in range(input_count)]
        (tmp_path / "one-symbol.json").write_text(graph(("y", operator, inputs, attributes)))
        return mx.Model.load(tmp_path / "one")

    return load


@pytest.mark.parametrize(
    ("operator", "attributes", "expected"),
    [
        ("_mul_scalar", {"scalar": 0.5}, [0.5, 2]),
        ("_mul_scalar", {"scalar": -1e18}, [-1e18, -4e18]),
        ("_greater_equal_scalar", {"scalar": 1.5}, [0, 1]),
        ("clip", {"a_min": 1.5, "a_max": 9}, [1.5, 4]),
        ("rsqrt", {}, [1, 0.5]),
    ],
)
def test_an_integer_input_becomes_a_float_where_mxnet_would_truncate(
    model_of, tmp_path, operator, attributes, expected
):
    model = model_of(operator, 1, attributes)
    np.testing.assert_array_equal(np.asarray(model(np.int32([1, 4]))), np.float32(expected), strict=True)
    with pytest.raises(TypeError, match="has dtype int32"):
        model.save_onnx(tmp_path / "one.onnx", {"x0": (2,)}, {"x0": "int32"})


@pytest.mark.parametrize(
    ("operator", "attributes", "shapes", "dtype", "message"),
    [
        ("elemwise_add", {}, [(2, 3), (1, 3)], "float32", r"but \(2, 3\) is needed"),
        ("elemwise_add", {}, [(2, 3)], "float32", "needs 2 inputs"),
        ("broadcast_add", {}, [(2, 3), (2,)], "float32", "do not broadcast"),
        ("where", {}, [(3,), (2, 3), (2, 3)], "float32", r"but \(2,\) is needed"),
        ("erf", {}, [(2,)], "float64", "lacks this function for dtype float64"),
        ("abs", {}, [(2,)], "uint64", "cannot compute with dtype uint64"),
        ("amp_multicast", {"num_outputs": 2}, [(2,)], "float32", "the number of inputs"),
        ("amp_multicast", {"num_outputs": 2**31 - 1}, [(2,)], "float32", "more than 1048576 outputs"),
        ("sum", {"axis": (1, -1)}, [(2, 3)], "float32", "named twice"),
        ("argmax", {"axis": 0}, [(2050,)], "float16", "cannot hold every index"),
        ("topk", {"k": 4}, [(2, 3)], "float32", "only 3 elements"),
        ("dot", {}, [(2, 3), (2, 3)], "float32", "which differ"),
        ("batch_dot", {}, [(1, 2, 3), (2, 3, 2)], "float32", "differ in their batch axes"),
        ("_npi_tensordot_int_axes", {"axes": 2**62}, [(2,), (2,)], "float32", "from 0 to the number of axes"),
        ("_npi_einsum", {"subscripts": "ij->ii"}, [(2, 3)], "float32", "an equation"),
        ("_npi_einsum", {"subscripts": "ii"}, [(2, 3)], "float32", "the extents 2 and 3"),
        ("_npi_norm", {"axis": (0, 1), "flag": 2}, [(2, 3)], "float32", "only Frobenius"),
    ],
)
def test_a_refusal_names_its_cause(model_of, tmp_path, operator, attributes, shapes, dtype, message):
    shapes = {f"x{i}": shape for i, shape in enumerate(shapes)}
    with pytest.raises(mx.MXNetError, match=message):
        model_of(operator, len(shapes), attributes).save_onnx(
            tmp_path / "one.onnx", shapes, dict.fromkeys(shapes, dtype)
        )


def test_outputs_have_mxnets_names(model_of, mxnet1, tmp_path):
    nodes = [
        *(("topk", 1, {"ret_typ": kind}) for kind in ("value", "indices", "mask", "both")),
        *((operator, 1, {}) for operator in ("sort", "argsort", "moments", "_npi_var", "_npi_std", "_npi_norm")),
        *(("amp_multicast", count, {"num_outputs": count}) for count in (1, 2)),
    ]
    ours = []
    for number, node in enumerate(nodes):
        ours += model_of(*node).outputs
        saved = json.loads((tmp_path / "one-symbol.json").read_text())
        (tmp_path / f"{number}.json").write_text(json.dumps({**saved, "arg_nodes": list(range(node[1]))}))
    script = (
        "import mxnet, pathlib;"
        f"names = [mxnet.sym.load(f'{{i}}.json').list_outputs()[0] for i in range({len(nodes)})];"
        "pathlib.Path('names').write_text(' '.join(names))"
    )
    mxnet1.python("-c", script, cwd=tmp_path)
    assert ours == (tmp_path / "names").read_text().split()
