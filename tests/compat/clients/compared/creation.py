import copy

import numpy as np
from mapped import MAJOR, mx
from samples import DTYPES, counting, legacy_shapes, noise, raised

nd = mx.nd


def constants_and_ranges():
    for dtype in DTYPES:
        yield nd.zeros((2, 3), dtype=dtype), nd.ones(4, dtype=dtype), nd.full((1, 2, 2), 7, dtype=dtype)
        yield nd.arange(2, 20, 3, dtype=dtype), nd.arange(3, repeat=2, dtype=dtype)
        yield nd.zeros_like(counting(2, 2, dtype=dtype)), counting(3, dtype=dtype).ones_like()
    yield nd.arange(1, -1, -0.25), nd.empty((3, 5)).shape, nd.ones((2,), ctx=mx.cpu(3))
    yield nd.full((2, 2), 2.5, out=nd.zeros((2, 2)))


def from_python_values():
    yield nd.array([[1, 2], [3, 4]]), nd.array(np.arange(3, dtype="int64")), nd.array([0.1], dtype="float64")
    yield nd.array(np.arange(12.0).reshape(3, 4).T), nd.array(counting(2, 2, dtype="int32"))
    x = noise(2, 3)
    yield x.size, x.ndim, len(x), x.stype, repr(x), list(x), x[0, 1].asscalar(), bool(x[0, 0])


def dtypes_convert():
    source = nd.array([0, 1, 2.75, 100.5, 127])
    for first in DTYPES:
        yield [source.astype(first).astype(second) for second in DTYPES]
    yield nd.cast(source, "int32"), source.astype("float32", copy=False) is source
    yield nd.array([2**40 + 1, -(2**62)], dtype="int64"), nd.array([True, False], dtype="bool")


def copies_are_independent():
    x = counting(2, 3)
    copies = [x.copy(), x.copyto(mx.cpu(1)), x.as_in_context(mx.cpu(2)), copy.deepcopy(x), nd.identity(x)]
    copies.append(x.copyto(nd.zeros((2, 3), dtype="int32")))
    shared = x.detach()
    x[:] = -1
    yield copies, shared


def shapes_change():
    x = counting(2, 3, 4)
    for shape in [(-1,), (0, -1), (-3, 0), (-2,), (0, 0, -4, 2, -1), (4, 6)]:
        yield x.reshape(shape), nd.reshape(x, shape)
    yield x.reshape((-1, 0), reverse=True), x.T, x.transpose((1, 0, 2)), x.flatten(), nd.moveaxis(x, 0, 2)
    yield x.expand_dims(1), x.expand_dims(-1, inplace=True), counting(1, 3, 1).squeeze()
    yield counting(1, 3, 1).squeeze(axis=2), counting(1, 3).broadcast_to((2, 3))
    yield nd.stack(x, x + 1), nd.stack(x, x, x, axis=-1), nd.concat(x, x + 1), nd.concat(x, x, dim=0)
    yield nd.concatenate([x, x + 1]), nd.concatenate([x, x + 1], axis=1)
    x.reshape(6, 4)[1] = 0
    yield x


def numpy_shape_mode_has_scalars_and_empty_arrays():
    with mx.np_shape():
        yield nd.zeros(()), nd.ones((2, 0, 3)), nd.array(np.float32(3)), nd.full((), 2) + 1
        yield counting(3)[1], counting(2, 3).sum(), counting(2, 3)[1:1], counting(1).reshape(())
        yield nd.concat(nd.ones((0, 2)), nd.ones((1, 2)), dim=0), mx.is_np_shape()
    yield mx.is_np_shape()


def numpy_arrays_hold_data():
    with mx.np_shape():
        x = mx.np.array([[1, 2, 3], [4, 5, 6]])
        yield x.asnumpy(), x.shape, x[1].asnumpy(), x.as_nd_ndarray() + 1
        yield mx.np.array([1, 2], dtype="int64").asnumpy()
    if MAJOR == 2:
        with mx.util.np_shape(), mx.util.np_default_dtype():
            yield mx.np.array([1, 2]).asnumpy()


def random_numbers_follow_the_seed_and_the_distribution():
    def draw():
        mx.random.seed(5)
        return nd.random.uniform(2, 4, shape=100_000).asnumpy(), nd.random.normal(1, 3, shape=100_000).asnumpy()

    (uniform, normal), again = draw(), draw()
    yield np.array_equal((uniform, normal), again), uniform.dtype.name, uniform.min() >= 2, uniform.max() <= 4
    yield round(float(uniform.mean()), 1), round(float(normal.mean()), 1), round(float(normal.std()), 1)
    yield nd.random.randn(2, 3, dtype="float64").asnumpy().dtype.name, nd.random.uniform().shape


def mistakes_raise_the_same_types():
    x = counting(2, 3)
    for mode in [legacy_shapes, mx.np_shape]:
        with mode():
            yield raised(lambda: x.reshape(2, 2)), raised(lambda: x.reshape(4, 4))
    yield raised(lambda: x + counting(4))
    yield raised(lambda: x + x.astype("int32"))
    yield raised(lambda: x.sum(axis=2))
    yield raised(lambda: x[2])
    yield raised(lambda: x[[0, 5], [0, 0]])
    yield raised(lambda: nd.gather_nd(x, nd.full((1, 100_000), 2)))
    yield raised(lambda: nd.take(x, nd.array([7]), mode="raise"))
    yield raised(lambda: nd.clip(x, 0, 1, colour="red"))
    yield raised(lambda: x.copyto(nd.zeros(5)))


def the_import_finds_the_same_names():
    yield mx.__version__, list(mx.runtime.Features()), dir(mx.io.io), dir(nd), dir(nd._internal)
    if MAJOR == 2:
        yield dir(mx.gluon.data._internal)
