"""Programs on two GPUs of the simulated driver, which aborts at a race or a misuse."""

import ctypes
import itertools
from ctypes import byref, c_double, c_size_t, c_uint64, c_void_p

import numpy as np
from mapped import MAJOR, mx
from samples import raised, rows

nd, driver = mx.nd, ctypes.CDLL("libcuda.so.1")
assert mx.context.num_gpus() == 2


def succeed(function, *args):
    assert getattr(driver, function)(*args) == 0, function


def only_the_wanted_rows_are_pulled(kind, pushers, readers, shape=(40, 4)):
    store = mx.kv.create(kind)
    store.init(["a", "b"], [nd.sparse.zeros("row_sparse", shape) for _ in "ab"])
    store.push(["a", "b"], [[nd.ones(shape, ctx).tostype("row_sparse") for ctx in pushers] for _ in "ab"])
    ids = np.random.randint(0, shape[0], (len(readers), shape[0]))
    whole, each = nd.array(ids, readers[0]), range(len(readers))
    cases = [
        ("a", [nd.array(ids[i], readers[i]) for i in each], ids),
        ("b", whole[0], [ids[0] for _ in each]),
        ("a", [whole[i] for i in each], ids),
    ]
    for key, row_ids, wanted in cases:
        outs = [nd.sparse.zeros("row_sparse", shape, ctx) for ctx in readers]
        store.row_sparse_pull(key, out=outs, row_ids=row_ids)
        for i in each:
            expected = np.zeros(shape)
            expected[wanted[i]] = len(pushers)
            assert outs[i].context == readers[i] and np.array_equal(outs[i].asnumpy(), expected)


def trained(name, ctx):
    np.random.seed(1)
    options = {"adagrad": {}, "adam": {"wd": 0.1}, "sgd": {"wd": 0.1, "momentum": 0.9}}[name]
    store, out = mx.kv.create("device"), nd.empty((6, 3), ctx)
    store.init(0, rows(range(6), (6, 3), ctx))
    store.set_optimizer(mx.optimizer.create(name, learning_rate=0.1, clip_gradient=0.5, **options))
    before = nd.empty((6, 3))
    store.pull(0, out=before, ignore_sparse=False)
    for ids in [[0, 2], [2, 5]]:
        store.push(0, [rows(ids, (6, 3), ctx), rows(ids[:1], (6, 3), ctx)])
    store.pull(0, out=out, ignore_sparse=False)
    assert not np.allclose(out.asnumpy(), before.asnumpy())
    return out.asnumpy()


def a_consumer_reads_on_its_own_stream(own_stream):
    from mxnet.dlpack import DLManagedTensor

    for stream in [1, 2, own_stream.value, -1, None]:
        x = mx.np.array([1, 2, 3], device=mx.gpu(0)) * 2
        waits = driver.cusimCount(b"cuStreamWaitEvent")
        capsule = x.__dlpack__(stream=stream)
        # The frontend also waits on the host, so only this count shows that MXPushStreamDep did its part.
        assert stream != 2 or driver.cusimCount(b"cuStreamWaitEvent") > waits
        address = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")
        tensor, seen = DLManagedTensor.from_address(address).dl_tensor, (ctypes.c_float * 3)()
        reader = c_void_p(own_stream.value if stream in (-1, None) else stream)
        succeed("cuMemcpyDtoHAsync_v2", seen, c_uint64(tensor.data), c_size_t(12), reader)
        succeed("cuStreamSynchronize", reader)
        assert (tensor.ctx.device_type, tensor.ctx.device_id, list(seen)) == (2, 0, [2, 4, 6])


def an_import_follows_the_producers_work():
    from mxnet import dlpack

    memory, streams, released = c_uint64(), [], []
    succeed("cuMemAlloc_v2", byref(memory), c_size_t(16))
    tensor = dlpack.DLTensor(memory.value, (2, 0), 1, (2, 32, 1), (ctypes.c_int64 * 1)(4))
    managed = dlpack.DLManagedTensor(tensor, None, dlpack.DeleterFunc(released.append))

    class Producer:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream):
            streams.append(stream)
            succeed("cusimFill", c_void_p(stream), memory, c_size_t(4), c_double(7))
            return ctypes.pythonapi.PyCapsule_New(byref(managed), dlpack._c_str_dltensor, None)

    x = mx.np.from_dlpack(Producer())
    assert streams == [1] and x.device == mx.gpu(0) and x.asnumpy().tolist() == [7] * 4
    assert mx.np.from_dlpack(x).asnumpy().tolist() == [7] * 4 and not released
    del x
    nd.waitall()
    assert len(released) == 1
    succeed("cuMemFree_v2", memory)


def a_result_goes_out_on_a_side_stream_and_comes_back(stream):
    """The consumer changes the memory on its stream, and is then the producer of the same tensor."""
    x = mx.np.array([5, 5], device=mx.gpu(), dtype="float32") + 1
    capsule = x.__dlpack__(stream=stream.value)
    address = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")
    memory = c_uint64(mx.dlpack.DLManagedTensor.from_address(address).dl_tensor.data)
    succeed("cusimFill", stream, memory, c_size_t(1), c_double(60))

    class Consumer:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            event = c_void_p()
            succeed("cuEventCreate", byref(event), 2)
            succeed("cuEventRecord", event, stream)
            succeed("cuStreamWaitEvent", c_void_p(options["stream"]), event, 0)
            succeed("cuEventDestroy_v2", event)
            return capsule

    z = mx.np.from_dlpack(Consumer())
    z += 1
    assert z.device == mx.gpu(0) and (z == x).all() and x.tolist() == [61, 7]


def a_refusal_during_a_capture_has_its_detail(stream):
    library, graph, graph_capture = mx.base._LIB, c_void_p(), 2
    x = nd.ones(3, mx.gpu(0))
    assert library.MXSetCurrentStream64(0, stream) == 0
    succeed("cuStreamBeginCapture_v2", stream, 0)
    assert raised(lambda: x + 1) == "MXNetError" and library.MXGetLastErrorDetail() == graph_capture
    succeed("cuStreamEndCapture", stream, byref(graph))
    succeed("cuGraphDestroy", graph)
    assert library.MXSetCurrentStream64(0, c_void_p(1)) == 0


cpus, gpus = [mx.cpu(i) for i in range(4)], [mx.gpu(i // 2) for i in range(4)]
for case in itertools.product(["local", "device"], [cpus[:2], gpus[1:3]], [gpus[:1], cpus[:1], gpus, cpus]):
    only_the_wanted_rows_are_pulled(*case)
for optimizer in ["sgd", "adam", "adagrad"]:
    np.testing.assert_allclose(trained(optimizer, mx.gpu(1)), trained(optimizer, mx.cpu()), rtol=1e-5)

if MAJOR == 2:
    context, stream = c_void_p(), c_void_p()
    succeed("cuDevicePrimaryCtxRetain", byref(context), 0)
    succeed("cuCtxPushCurrent_v2", context)
    succeed("cuStreamCreate", byref(stream), 1)
    a_consumer_reads_on_its_own_stream(stream)
    an_import_follows_the_producers_work()
    a_result_goes_out_on_a_side_stream_and_comes_back(stream)
    a_refusal_during_a_capture_has_its_detail(stream)
    succeed("cuStreamDestroy_v2", stream)
    succeed("cuCtxPopCurrent_v2", byref(context))
    succeed("cuDevicePrimaryCtxRelease_v2", 0)
