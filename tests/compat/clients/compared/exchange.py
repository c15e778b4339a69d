import gc
import weakref

import numpy as np
from mapped import MAJOR, mx
from samples import DTYPES, counting, raised

nd = mx.nd


class _Producer:
    """Wraps a capsule, because NumPy imports only from an object with `__dlpack__`."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, stream=None):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


def capsules_share_memory():
    for dtype in DTYPES:
        x = counting(2, 3, dtype=dtype)
        reader, writer = nd.from_dlpack(x.to_dlpack_for_read()), nd.from_dlpack(nd.to_dlpack_for_write(x[1]))
        writer += 1
        writer.wait_to_read()
        yield x, reader
        del x
        yield reader


def numpy_takes_and_gives_capsules():
    x = counting(2, 3)
    view = np.from_dlpack(_Producer(x.to_dlpack_for_read()))
    x += 1
    x.wait_to_read()
    yield view
    source = np.arange(4.0)
    borrowed = nd.from_dlpack(source.__dlpack__())
    source[0] = 9
    yield borrowed


def from_numpy_borrows_until_the_array_is_gone():
    for dtype in ["float32", "float64", "float16", "int32", "int64", "uint8"]:
        source = np.arange(6).reshape(2, 3).astype(dtype)
        copied, borrowed = nd.from_numpy(source.copy(), zero_copy=False), nd.from_numpy(source)
        borrowed[0] = copied[1]
        borrowed.wait_to_read()
        yield source, copied, source.flags.writeable
    yield nd.from_numpy(np.array([True, False]))
    alive = weakref.ref(source)
    del source
    yield alive() is None, borrowed.asnumpy()
    del borrowed
    nd.waitall()
    gc.collect()
    yield alive() is None


def a_capsule_is_used_once():
    capsule = counting(3).to_dlpack_for_read()
    yield nd.from_dlpack(capsule), raised(lambda: nd.from_dlpack(capsule))
    if MAJOR == 2:
        with mx.np_shape():
            x = mx.np.array([1, 2, 3])
            yield mx.np.from_dlpack(x).asnumpy(), mx.np.from_dlpack(np.arange(3)).asnumpy()
            yield raised(lambda: x.__dlpack__(stream=1))
