import numpy as np
from mapped import mx
from samples import counting, noise, raised, rows

nd, sparse = mx.nd, mx.nd.sparse
STYPES = ["row_sparse", "csr"]


def _mostly_zeros():
    return nd.array([[0, 0, 0, 0], [1, 0, -2, 0], [0, 0, 0, 0], [0, 4, 0, 0], [5, 6, 7, 8]])


def creation():
    yield rows([1, 4], (6, 2)), rows([0], (2, 2, 3), mx.cpu(1))
    yield sparse.csr_matrix(([1, 2, 3], [1, 0, 2], [0, 1, 1, 3]), shape=(3, 4))
    yield sparse.csr_matrix(_mostly_zeros().asnumpy(), dtype="float64")
    yield sparse.row_sparse_array(_mostly_zeros()), sparse.row_sparse_array((3, 2), dtype="int32")
    for stype in STYPES:
        yield sparse.zeros(stype, (3, 2)), nd.zeros((2, 2), stype=stype, dtype="float16")
        yield sparse.array(_mostly_zeros().tostype(stype)), sparse.empty(stype, (4, 1)).shape


def conversion():
    for stype in STYPES:
        x = _mostly_zeros().tostype(stype)
        yield x, x.tostype("default"), x.tostype(stype), x.astype("int32"), x.copy(), x.copyto(mx.cpu(1))
        yield x.copyto(nd.ones((5, 4))), _mostly_zeros().copyto(sparse.zeros(stype, (5, 4)))
        yield nd.cast_storage(nd.zeros((2, 2)), stype), x.zeros_like(), repr(x), x.check_format()


def slices_and_assignment():
    x = _mostly_zeros().tostype("csr")
    yield x[1], x[1:4], x[-1], x[:], nd.slice(x, (1, 1), (5, 3))
    yield nd.take(x, nd.array([4, 1, 1, 9])), nd.take(x, nd.array([-1, 6]), mode="wrap")
    yield rows([0, 2, 5], (6, 2)).retain(nd.array([2, 3, 5]))
    for stype in STYPES:
        target = sparse.zeros(stype, (5, 4))
        for value in [_mostly_zeros(), (_mostly_zeros() * 2).tostype(stype), np.eye(5, 4)]:
            target[:] = value
            yield target
    target = rows([1], (3, 2))
    target[:] = 2
    yield target


def arithmetic_keeps_what_sparsity_it_can():
    for stype in STYPES:
        x, y = _mostly_zeros().tostype(stype), _mostly_zeros()[::-1].tostype(stype)
        # MXNet leaves the columns of a csr sum unsorted.
        yield stype, (x + y).stype, (x + y).asnumpy()
        yield stype, x * 2, x / 2, -x, abs(x), x.square(), x.clip(-1, 3)
        yield stype, x + 1, x + counting(5, 4), x == y
        yield stype, x > 0, x != 0, x < -1, x >= 0, x == 4, x <= 1
        yield stype, x.astype("int32") >= 1
        yield stype, x.sum(), x.sum(axis=0), x.mean(axis=1), x.norm()
    yield nd.add_n(rows([0, 2], (4, 2)), rows([2, 3], (4, 2)), rows([], (4, 2)))
    x = rows([1], (3, 2))
    x += rows([2], (3, 2))
    x *= 3
    yield x, rows([0, 1], (3, 2)) - rows([1, 2], (3, 2))


def products_have_the_same_values():
    # MXNet stores only the entries that both sparse factors have. We also keep the zeros from the others.
    for stype in STYPES:
        x, y = _mostly_zeros().tostype(stype), _mostly_zeros()[::-1].tostype(stype)
        for product in [x * y, x * noise(5, 4), x * noise(1, 4), x / (counting(5, 1) + 1)]:
            yield stype, product.stype, product.asnumpy()


def unsorted_columns_are_accepted():
    x = sparse.csr_matrix(([1, 2, 4], [2, 0, 1], [0, 3, 3]), shape=(2, 3))
    yield x, x.sum(axis=1), x.norm(), (x + x).asnumpy(), (x * counting(2, 3)).asnumpy(), raised(x.check_format)


def malformed_parts_fail_the_check():
    yield raised(lambda: sparse.csr_matrix(([1, 2], [0, 9], [0, 1, 2]), shape=(2, 3)).check_format())
    yield raised(lambda: sparse.row_sparse_array(([[1], [2]], [1, 0]), shape=(3, 1)).check_format())
