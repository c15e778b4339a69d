import numpy as np
from mapped import mx
from samples import counting, noise

nd = mx.nd
S = np.s_

BASIC = [
    *(
        1,
        -1,
        np.int64(2),
        S[:],
        S[1:3],
        S[-2:],
        S[::2],
        S[::-1],
        S[3:0:-2],
        S[1, 2],
        S[1, 2, 3],
        S[-1, -2, -3],
    ),
    *(
        S[:, 1],
        S[:, :, -1],
        S[1:, ::2, 1:4],
        S[::-1, ::-2, ::3],
        S[..., 2],
        S[1, ...],
        S[None],
        S[:, None, 1],
    ),
    *(S[1:2, 0:5, :], S[0, 1:3], S[:100], S[..., None]),
]
ADVANCED = [
    *([2, 0], np.array([[1, 3], [0, 2]]), S[[0, 3], [1, 4]], S[[0, 1], [1, 2], [5, 0]], S[:, [4, 0]]),
    *(S[[1, 3], :, [0, 5]], S[1, [0, 2]], S[1:3, [0, 1], 2], S[..., [1]], S[[[0], [2]], [1, 3]]),
    *(S[None, [0, 2]], S[::-1, [1, 0], ::2]),
]


def _indices():
    return [*ADVANCED, nd.array([3, 1], dtype="int32"), (nd.array([0, 2]), S[:], nd.array([1, 4]))]


def basic_indexing():
    x = counting(4, 5, 6)
    for key in BASIC:
        yield str(key), x[key]
    yield counting(5)[2], counting(5)[1:4], counting(5)[::-1]


def advanced_indexing():
    x = counting(4, 5, 6)
    # MXNet reads at a negative index, but an assignment to one overruns its buffer.
    for key in [*_indices(), [-1, 0]]:
        yield str(key), x[key]


def assignment():
    for key in BASIC + _indices():
        x = counting(4, 5, 6)
        shape = x[key].shape
        values = [-1, 2.5, np.float32(3), noise(*shape), noise(*shape[-1:])]
        # The frontends cannot fit a NumPy array to a key with a new axis.
        has_new_axis = any(item is None for item in np.index_exp[key])
        for value in values if has_new_axis else [*values, noise(*shape).asnumpy()]:
            x[key] = value
            yield str(key), x


def only_contiguous_slices_are_views():
    for key in BASIC:
        x = counting(4, 5, 6)
        x[key][:] = -1
        yield str(key), x


def updates_in_place():
    x = counting(4, 5, dtype="int32")
    x[1] += 10
    x[:, 2] *= 2
    x[[0, 3]] -= 1
    x[2] = [5, 4, 3, 2, 1]
    x[0] = x[3]
    x[:] = x[::-1]
    yield x


def indexing_operators():
    x, picks = counting(4, 5), nd.array([[3, -1], [0, 9]])
    for mode in ["clip", "wrap"]:
        yield nd.take(x, picks, mode=mode), x.take(picks, axis=1, mode=mode)
    yield nd.slice(x, (1, None), (3, 4)), x.slice(begin=(None, 4), end=(None, 0), step=(2, -1))
    yield x.slice_axis(1, -3, None), nd.slice_axis(x, axis=0, begin=1, end=3)
    yield nd.gather_nd(x, nd.array([[0, 3], [1, 4]]))
    yield x.slice_assign_scalar(9, (0, 0), (2, 2), (None, None))
    yield x.slice_assign(noise(2, 5), (2,), (4,), (None,))
