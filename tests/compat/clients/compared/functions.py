"""The operators that tests/ops cannot compare through C, and the frontends' own ways to call the others."""

import numpy as np
from mapped import MAJOR, mx
from samples import counting, noise

nd = mx.nd


def parts_borders_and_swaps():
    x = noise(2, 4, 3, 6)
    yield nd.split_v2(x, 3, axis=3), nd.split_v2(x, (1, 3), axis=1), nd.split_v2(x, 2, axis=0, squeeze_axis=True)
    # MXNet 2.0.0b1 has these only for symbols.
    if MAJOR == 1:
        yield x.split(2), x.split(3, axis=2, squeeze_axis=True), x.swapaxes(0, 3)
        for mode in ["constant", "edge", "reflect"]:
            yield x.pad(mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=7)
        matrix, columns = counting(3, 4), nd.array([3, 0, 1])
        yield nd.fill_element_0index(matrix, -columns, columns), nd.onehot_encode(columns, matrix)


def choices_and_orders():
    x, y = noise(3, 5), noise(5)
    yield nd.maximum(x, y), nd.minimum(0.5, x), nd.maximum(x, 1), nd.logical_xor(x > 0, y > 0), nd.where(x > 0, x, -x)
    yield x.topk(k=2, ret_typ="both"), x.topk(axis=0, ret_typ="mask"), x.argsort(), x.sort(axis=None, is_ascend=False)
    yield (
        x.softmax(),
        x.log_softmax(axis=0),
        x.pick(x.argmax_channel()),
        nd.one_hot(x.argmin(1), 5),
        nd.cumsum(x, axis=1),
    )
    yield nd.linspace(0, 3, 7), nd.linspace(0, 9, 4, False, dtype="int32"), nd.eye(2, 4, 1), x.tile(2), x.repeat(2, 0)
    yield nd.sign(nd.array([np.nan, -2])), nd.rint(nd.array([-1.5, 0.5, 1.5])), nd.array([1.0, -1]) % 0


def products_make_row_sparse_gradients():
    batch, table, error = (noise(4, 9) > 1.5).tostype("csr"), noise(9, 3), noise(4, 3)
    yield nd.dot(batch, table), nd.sparse.dot(batch, table.tostype("row_sparse")), nd.dot(error.T, batch)
    gradient = nd.dot(batch, error, transpose_a=True)
    yield gradient, nd._internal._square_sum(gradient, axis=1), nd.batch_dot(noise(2, 3, 4), noise(2, 4, 5))
