"""Both directions against real MXNet, which runs once for each."""

import pickle
import sys
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
from files.samples import MATRIX, assert_same, encoded, params_file, sparse, values
from mxbridge import recordio
from programs import run

MAGIC = b"\x0a\x23\xd7\xce"
RECORDS = [b"plain", b"", MAGIC, b"four" + MAGIC * 2 + b"x", b"x" + MAGIC, bytes(range(256)) * 300]
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
DENSE = {f"arg:{dtype}": values(dtype) for dtype in DTYPES} | {
    "gewicht/ü": values("float32", (5,)),
    "large": values("float32", (1500, 1000)),
}
SCALARS = {"scalar": values("float32", ()), "empty": values("float32", (0, 3))}
SPARSE = {
    f"{stype}{suffix}": (stype, dense)
    for stype in ("csr", "row_sparse")
    for suffix, dense in [("", MATRIX), ("_empty", np.zeros_like(MATRIX))]
}

PRELUDE = """
import pickle, mxnet as mx, numpy as np
from mxnet.base import _LIB, c_handle_array, c_str_array, check_call
IS_2 = mx.__version__.startswith("2")
mx.npx.reset_np()

def save_2(path, arrays, keys=None):
    check_call(_LIB.MXNDArraySave(path, len(arrays), c_handle_array(arrays), keys and c_str_array(keys)))
"""

WRITE = """
dense, records = dict(np.load("dense.in.npz")), pickle.load(open("records.in", "rb"))
arrays = {name: mx.nd.array(value, dtype=value.dtype) for name, value in dense.items()}
matrix = mx.nd.array(np.load("matrix.in.npy"))
for stype in ("csr", "row_sparse"):
    arrays[stype], arrays[stype + "_empty"] = matrix.tostype(stype), mx.nd.sparse.zeros(stype, matrix.shape)
mx.nd.save("named.params", arrays)
mx.nd.save("unnamed.params", [matrix, arrays["csr"]])
sums = [arrays["csr"] + arrays["csr"].copy(), arrays["csr"] - matrix.T.tostype("csr")]
assert all(x.stype == "csr" and x.indptr.asnumpy()[-1] < len(x.indices) for x in sums)
assert sums[0].indices.asnumpy()[:3].tolist() == [1, 2, 0]
mx.nd.save("sums.params", sums)
open("raw", "wb").write(arrays["row_sparse"].__getstate__()["handle"])
if IS_2:
    save_2(b"named.npz", list(arrays.values()), list(arrays))
    save_2(b"sums.npz", sums, ["a", "b"])
    save_2(b"dense.npy", [matrix])
    save_2(b"bfloat16.npy", [mx.nd.amp_cast(matrix, np.dtype([("bfloat16", "u2")]))])
with mx.np_shape():
    scalars = np.load("scalars.in.npz")
    mx.nd.save("scalars.params", {name: mx.nd.array(value) for name, value in scalars.items()})
writer = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "w")
for key, record in enumerate(records):
    writer.write_idx(10 - key, record)
writer.close()
open("packed", "wb").write(mx.recordio.pack((0, [1, 2.5], 7, 8), b"image"))
if IS_2:
    mx.npx.set_np()
net = mx.gluon.nn.Dense(4, in_units=3)
net.initialize()
net.save_parameters("net.params")
np.savez("net.expected.npz", weight=net.weight.data().asnumpy(), bias=net.bias.data().asnumpy())
"""

READ = """
def report(path):
    loaded = mx.nd.load(path)
    loaded = loaded if isinstance(loaded, dict) else {str(i): array for i, array in enumerate(loaded)}
    np.savez(path + ".seen.npz", **{f"{name} {x.stype}": x.asnumpy() for name, x in loaded.items()})
for path in ["named.params", "unnamed.params", "old.params"] + ["named.npz", "dense.npy", "lone.npz"] * IS_2:
    report(path)
with mx.np_shape():
    for path in ["scalars.params"] + ["scalars.npz"] * IS_2:
        report(path)
reader = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "r")
pickle.dump({key: reader.read_idx(key) for key in reader.keys}, open("records.seen", "wb"))
"""


def named():
    return DENSE | {name: sparse(*recipe) for name, recipe in SPARSE.items()}


def write_records(folder):
    with recordio.MXIndexedRecordIO(folder / "data.idx", folder / "data.rec", "w") as writer:
        for key, record in enumerate(RECORDS):
            writer.write_idx(10 - key, record)


def old_params():
    return params_file([encoded(MATRIX, generation, device=(2, 3)) for generation in (0, 1, 2)])


@pytest.fixture(scope="module", params=["mxnet1", "mxnet2"])
def peer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def theirs(peer, tmp_path_factory):
    """A folder of files that MXNet wrote."""
    folder = tmp_path_factory.mktemp("theirs")
    np.savez(folder / "dense.in.npz", **DENSE)
    np.savez(folder / "scalars.in.npz", **SCALARS)
    np.save(folder / "matrix.in.npy", MATRIX)
    (folder / "records.in").write_bytes(pickle.dumps(RECORDS, 4))
    peer.python("-c", PRELUDE + WRITE, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def ours(peer, tmp_path_factory):
    """A folder of files that we wrote, and of what MXNet saw in them."""
    folder = tmp_path_factory.mktemp("ours")
    for suffix in ("params", "npz"):
        mx.save(folder / f"named.{suffix}", named())
        mx.save(folder / f"scalars.{suffix}", SCALARS)
    mx.save(folder / "unnamed.params", [MATRIX.T, sparse("csr")])
    mx.save(folder / "dense.npy", MATRIX)
    mx.save(folder / "lone.npz", sparse("csr"))
    (folder / "old.params").write_bytes(old_params())
    write_records(folder)
    peer.python("-c", PRELUDE + READ, cwd=folder)
    return folder


def assert_seen(path, expected):
    expected = {f"{name} {getattr(array, 'stype', 'default')}": array for name, array in expected.items()}
    assert_same(dict(np.load(f"{path}.seen.npz")), expected)


only_2 = pytest.mark.parametrize("peer", ["mxnet2"], indirect=True)


def test_we_read_its_params(theirs):
    loaded = mx.load(theirs / "named.params")
    assert_same(loaded, named())
    assert list(loaded)[: len(DENSE)] == list(DENSE)
    assert_same(mx.load(theirs / "unnamed.params"), [MATRIX, sparse("csr")])
    assert_same(mx.load(theirs / "scalars.params"), SCALARS)


def test_its_csr_sums_load_despite_their_unsorted_columns_and_unused_room(theirs):
    expected = [sparse("csr", 2 * MATRIX), sparse("csr", MATRIX - MATRIX.T)]
    assert_same(mx.load(theirs / "sums.params"), expected)
    if (theirs / "sums.npz").exists():
        assert_same(mx.load(theirs / "sums.npz"), dict(zip("ab", expected, strict=True)))


def test_it_reads_our_params(ours):
    assert_seen(ours / "named.params", named())
    assert_seen(ours / "unnamed.params", {"0": MATRIX.T, "1": sparse("csr")})
    assert_seen(ours / "scalars.params", SCALARS)


def test_we_write_the_same_bytes(theirs):
    mx.save("unnamed.params", [MATRIX, sparse("csr")])
    write_records(Path())
    for name in ("unnamed.params", "data.rec", "data.idx"):
        assert Path(name).read_bytes() == (theirs / name).read_bytes(), name
    assert sparse("row_sparse").__reduce__()[1][0] == (theirs / "raw").read_bytes()
    assert recordio.pack((0, [1, 2.5], 7, 8), b"image") == (theirs / "packed").read_bytes()


def test_old_generations_from_a_gpu_load_as_it_loads_them(ours):
    assert_seen(ours / "old.params", dict.fromkeys("012", MATRIX))
    loaded = mx.load(ours / "old.params")
    assert_same(loaded, [MATRIX] * 3)
    assert loaded[0].context == (mx.gpu(3) if mx.cuda.device_count() > 3 else mx.cpu())


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_sparse_array_that_it_saved_while_still_computing_it_loads(stype):
    mx.save("a.params", sparse(stype))
    content = Path("a.params").read_bytes()
    # It then writes the count of stored values as it was before.
    assert_same(mx.load_frombuffer(content[:36] + bytes(8) + content[44:]), [sparse(stype)])


@only_2
def test_we_read_its_npy_and_npz(theirs):
    assert_same(mx.load(theirs / "named.npz"), named())
    assert_same(mx.load(theirs / "dense.npy"), [MATRIX])
    (halved,) = mx.load(theirs / "bfloat16.npy")
    assert_same(halved.astype("float32"), MATRIX)
    mx.save("bfloat16.npy", halved)
    assert Path("bfloat16.npy").read_bytes() == (theirs / "bfloat16.npy").read_bytes()


@only_2
def test_it_reads_our_npy_and_npz(ours):
    assert_seen(ours / "named.npz", named())
    assert_seen(ours / "dense.npy", {"0": MATRIX})
    assert_seen(ours / "lone.npz", {"": sparse("csr")})
    assert_seen(ours / "scalars.npz", SCALARS)


def test_records_cross_in_both_directions(theirs, ours):
    expected = {10 - key: record for key, record in enumerate(RECORDS)}
    reader = recordio.MXIndexedRecordIO(theirs / "data.idx", theirs / "data.rec", "r")
    assert {key: reader.read_idx(key) for key in reader.keys} == expected
    assert pickle.loads((ours / "records.seen").read_bytes()) == expected


def test_its_checkpoint_converts_to_safetensors_and_loads_in_pytorch(theirs):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    run(sys.executable, "-m", "mxbridge", "convert", theirs / "net.params", "net.safetensors")
    layer = torch.nn.Linear(3, 4)
    layer.load_state_dict(load_file("net.safetensors"))
    assert_same(layer.state_dict(), dict(np.load(theirs / "net.expected.npz")))
