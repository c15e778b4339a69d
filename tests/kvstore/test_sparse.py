"""`mxbridge.sparse`, and operators on sparse arrays."""

import copy
import sys

import mxbridge as mx
import numpy as np
import pytest
import scipy.sparse
from kvstore.client import densified, row_sparse, stored_rows
from ops.client import Library
from programs import run

STYPES = ["default", "row_sparse", "csr"]
DENSE = np.array([[0, 1.5, 0], [0, 0, 0], [-2, 0, 3], [0, 0, 0]], "float32")


def assert_holds(array, stype, expected):
    assert array.stype == stype
    np.testing.assert_array_equal(array.asnumpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (40, 7), (5, 1300), (1300, 2)])
def test_conversions_agree_with_scipy(shape, dtype):
    rng = np.random.default_rng(0)
    for density in (0, 0.002, 0.3, 1):
        dense = ((rng.random(shape) < density) * rng.integers(1, 9, shape)).astype(dtype)
        peer = scipy.sparse.csr_matrix(dense.astype("float32"))
        for stype in STYPES:
            source = mx.asarray(dense.T.copy()).T.tostype(stype)
            matrix, table = source.tostype("csr"), source.tostype("row_sparse")
            assert (matrix.indptr.tolist(), matrix.indices.tolist()) == (
                list(peer.indptr),
                list(peer.indices),
            )
            assert table.indices.tolist() == np.flatnonzero(dense.any(1)).tolist()
            assert_holds(matrix, "csr", dense)
            assert_holds(table, "row_sparse", dense)


def test_nan_is_stored_and_negative_zero_is_not():
    assert mx.array([-0.0, np.nan, 0]).tostype("row_sparse").indices.tolist() == [1]


@pytest.mark.parametrize("source", STYPES)
@pytest.mark.parametrize("target", STYPES)
def test_copyto_crosses_storage_types_dtypes_and_contexts(source, target):
    out = mx.ones(DENSE.shape, mx.cpu(1), "float64").tostype(target)
    mx.array(DENSE).tostype(source).copyto(out)
    assert_holds(out, target, DENSE.astype("float64"))
    with pytest.raises(ValueError, match=r"the output has shape \(4, 3\)"):
        mx.ones((3, 4)).tostype(source).copyto(out)


def test_a_sparse_array_is_copied_into_a_strided_one():
    out = mx.ones((3, 4))
    mx.array(DENSE).tostype("csr").copyto(out.T)
    assert_holds(out, "default", DENSE.T)


@pytest.mark.parametrize("stype", STYPES[1:])
def test_operators_that_keep_zeros_keep_the_format_and_others_give_dense_results(stype):
    a, b = mx.array(DENSE).tostype(stype), mx.array(DENSE[::-1]).tostype(stype)
    kept = [(a + b, DENSE + DENSE[::-1]), (a - b, DENSE - DENSE[::-1]), (a * a, DENSE**2), (2 * a, 2 * DENSE)]
    kept += [(abs(a), abs(DENSE)), (a.clip(-1, 1), DENSE.clip(-1, 1)), (mx.zeros_like(a), 0 * DENSE)]
    kept += [(a.astype("int32"), DENSE.astype("int32")), (copy.deepcopy(a), DENSE)]
    for result, expected in kept:
        assert_holds(result, stype, expected)
    for result, expected in [
        (a + 1, DENSE + 1),
        (a.clip(1, 2), DENSE.clip(1, 2)),
        (a.sum(axis=0), DENSE.sum(0)),
    ]:
        assert_holds(result, "default", expected)
    a += 1
    a *= b
    assert_holds(a, stype, (DENSE + 1) * DENSE[::-1])
    a[:] = DENSE[2]
    assert_holds(a, stype, np.tile(DENSE[2], (4, 1)))


def test_operators_on_a_huge_table_cost_what_its_rows_cost():
    shape = (1 << 45, 2)
    a = mx.sparse.row_sparse_array(([[1, 2], [3, 4]], [1 << 44, 5]), shape)
    a += (-a * 3).retain([5, 6])
    assert a.indices.tolist() == [5, 6, 1 << 44] and a.data.tolist() == [[-6, -8], [0, 0], [1, 2]]
    with pytest.raises(MemoryError):
        a.tostype("default")


def test_retain_and_cast_storage_list_the_rows_that_mxnet_lists(library_path, mxnet2):
    def results(library):
        table = row_sparse(library, (6, 2), "float32", [1, 4], np.array([[1, 2], [0, 0]], "float32"))
        ids, empty = library.array(np.array([0, 1, 4], "float32")), row_sparse(library, (6, 2), "float32")
        arrays = [library.invoke("_sparse_retain", source, ids) for source in (table, empty)]
        arrays += [library.invoke("cast_storage", x, stype="row_sparse") for x in (table, library.array(DENSE))]
        return [(stored_rows(array), densified(array).tolist()) for array in arrays]

    assert results(Library(library_path)) == results(Library(mxnet2.library))


def test_constructors_take_mxnets_forms():
    peer = scipy.sparse.csr_matrix(DENSE)
    coo = peer.tocoo()
    parts = [(peer.data, peer.indices, peer.indptr), (coo.data, (coo.row, coo.col))]
    for source in [*parts, peer, coo, DENSE, DENSE.tolist(), mx.array(DENSE).tostype("row_sparse")]:
        assert_holds(mx.sparse.csr_matrix(source, DENSE.shape), "csr", DENSE)
    for source in [(DENSE[[2, 0]], mx.array([2, 0])), DENSE[:3], peer[:3]]:
        assert_holds(mx.sparse.row_sparse_array(source), "row_sparse", DENSE[:3])
    assert_holds(mx.sparse.csr_matrix((2, 3), dtype="int8"), "csr", np.zeros((2, 3), "int8"))
    assert_holds(mx.array(scipy.sparse.csc_array(DENSE), dtype="float64"), "csr", DENSE.astype("float64"))
    assert (mx.sparse.array(peer).asscipy() != peer).nnz == 0
    assert repr(mx.sparse.array(peer)) == "CSRNDArray(shape=(4, 3), stored=3, dtype=float32, ctx=cpu(0))"
    with pytest.raises(ValueError, match=r"shape is \(4, 4\)"):
        mx.sparse.csr_matrix(DENSE, (4, 4))
    with pytest.raises(IndexError, match="row index 4 is out of range"):
        mx.sparse.row_sparse_array((DENSE[:1], [4]), DENSE.shape)


def test_parts_are_copied_unless_sharing_is_asked_for():
    peer, data = scipy.sparse.csr_matrix(DENSE), DENSE.copy()
    shared = [mx.sparse.asarray(peer), mx.sparse.row_sparse_array((data, np.arange(4)), copy=False)]
    copied = [mx.sparse.csr_matrix(peer), mx.sparse.row_sparse_array((data, np.arange(4)))]
    assert np.shares_memory(shared[0].indices, peer.indices) and np.shares_memory(shared[1].data, data)
    peer.data *= 2
    data *= 2
    assert [array.asnumpy()[2, 2] for array in shared + copied] == [6, 6, 3, 3]


def test_an_assigned_scipy_matrix_has_been_read_on_return():
    peer = scipy.sparse.csr_matrix(np.ones((1500, 1500), "float32"))
    matrix = mx.sparse.zeros("csr", peer.shape)
    matrix[:] = peer
    peer.data[::-1] = 0
    assert matrix.data.asnumpy().all()


@pytest.mark.parametrize("stype", STYPES)
def test_asarray_keeps_the_storage_type_when_it_casts(stype):
    result = mx.asarray(mx.array(DENSE).tostype(stype), dtype="float64", device=mx.cpu(1))
    assert_holds(result, stype, DENSE.astype("float64"))
    assert result.context == mx.cpu(1)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_pytorch_tensors_come_in_sorted_and_summed():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    gradient = torch.sparse_coo_tensor(torch.randint(50, (1, 200)), torch.rand(200, 3, 2), (50, 3, 2))
    ours, theirs = mx.sparse.asarray(gradient), gradient.coalesce()
    assert ours.indices.tolist() == theirs.indices()[0].tolist()
    np.testing.assert_allclose(ours.data.asnumpy(), theirs.values().numpy(), rtol=1e-6)
    assert torch.from_dlpack(mx.sparse.asarray(theirs).data).data_ptr() == theirs.values().data_ptr()
    for matrix in (torch.tensor(DENSE).to_sparse(), torch.tensor(DENSE).to_sparse_csr()):
        assert_holds(mx.sparse.asarray(matrix), "csr", DENSE)


def test_rows_of_a_csr_matrix_are_csr():
    matrix = mx.sparse.csr_matrix(DENSE)
    assert_holds(matrix[1:], "csr", DENSE[1:])
    assert_holds(matrix[-2], "csr", DENSE[2:3])
    for key in (4, slice(None, None, 2), (0, 0)):
        with pytest.raises(IndexError):
            matrix[key]


def test_a_sparse_array_is_not_a_dlpack_tensor():
    with pytest.raises(mx.MXNetError, match="row_sparse"):
        np.from_dlpack(mx.sparse.row_sparse_array(DENSE))


def test_a_push_of_a_dense_value_and_many_sparse_ones_makes_no_dense_copy_of_each():
    program = """
import numpy as np, mxbridge as mx
shape, store = (1 << 16, 16), mx.kv.create("local")
store.init(0, mx.zeros(shape))
rows = [mx.sparse.row_sparse_array((np.ones((1, 16), "float32"), [row]), shape) for row in range(200)]
store.push(0, [mx.ones(shape), *rows])
out = mx.zeros(shape)
store.pull(0, out)
print(out.sum().item(), next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
    total, peak_kib = map(float, run(sys.executable, "-c", program).split())
    assert total == (2**16 + 200) * 16 and peak_kib < 300 << 10


def test_a_mask_is_not_taken_for_the_rows_to_retain():
    with pytest.raises(TypeError, match="not a mask"):
        mx.ones((3, 2)).tostype("row_sparse").retain(np.array([False, False, True]))
