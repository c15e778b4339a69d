"""Other libraries' host memory is never read late, written against their will, or misread."""

import ctypes
import shutil

import jax.numpy as jnp
import mxbridge as mx
import numpy as np
import pyarrow
import pytest
import scipy.sparse
from mxbridge.errors import CopyRequiredError
from python.stand_ins import IS_COPIED, Pending, Producer, address_of

# Far above the size at which work on our own memory is queued.
LARGE = 1 << 21


def borrowed():
    source = np.ones(LARGE, "float32")
    return mx.asarray(source), source


def read_only_view():
    source = np.ones(LARGE, "float32")
    return mx.from_dlpack(np.broadcast_to(source, LARGE)), source


def exported(export=np.from_dlpack):
    array = mx.ones(LARGE)
    return array, export(array)


@pytest.mark.parametrize("share", [borrowed, read_only_view, exported, lambda: exported(np.asarray)])
def test_a_buffer_may_be_refilled_once_an_operator_returns(share):
    array, buffer = share()
    for step in range(1, 6):
        doubled = array * 2
        buffer[::-1] = step + 1
        assert doubled.min().item() == doubled.max().item() == 2 * step


def test_a_second_import_sees_the_first_ones_writes():
    first, source = borrowed()
    for step in range(2, 8):
        first += mx.ones(LARGE)
        assert mx.asarray(source)[-1].item() == step


def test_a_large_operator_on_such_memory_raises_its_own_error_at_once():
    array, source = borrowed()
    source[-1] = 5
    with pytest.raises(IndexError, match="5"):
        mx.gather_nd(mx.ones(3), array.reshape(1, -1))


def test_work_behind_an_engine_function_is_still_queued():
    array, source = borrowed()
    pending = Pending(array)
    array += 1
    assert source[-1] == 1
    pending.finish()
    assert array[-1].item() == 2


class Wrapper:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("make", [lambda: jnp.ones(64), lambda: pyarrow.array([1.0] * 64)], ids=["jax", "pyarrow"])
@pytest.mark.parametrize("wrap", [lambda x: x, Wrapper], ids=["itself", "wrapped"])
@pytest.mark.parametrize("take", [mx.from_dlpack, mx.asarray])
def test_an_immutable_array_is_read_only_and_its_copy_is_not(make, wrap, take):
    source = make()
    array, copy = take(wrap(source)), take(wrap(source), copy=True)
    copy *= 0
    with pytest.raises(BufferError, match="read-only"):
        array *= 0
    assert np.asarray(source).sum() == 64 and copy.sum().item() == 0


def test_a_bare_capsule_of_jaxs_is_read_only_and_is_no_output():
    assert mx.from_dlpack(jnp.ones(4).__dlpack__()).read_only
    store = mx.kv.create()
    store.init(0, mx.zeros(4))
    with pytest.raises(BufferError, match="read-only"):
        store.pull(0, jnp.ones(4))


def test_other_capsules_with_no_flags_stay_writable(torch):
    class OldTorch:
        def __dlpack__(self, stream=None):
            return torch.ones(2).__dlpack__()

    for source in OldTorch(), torch.ones(2).__dlpack__(), np.ones(2).__dlpack__():
        assert not mx.from_dlpack(source).read_only


def pushed(tensor):
    store, out = mx.kv.create(), mx.zeros(2)
    store.init(0, out)
    store.push(0, tensor)
    store.pull(0, out)
    return out


def assigned(tensor):
    out = mx.zeros(2)
    out[:] = tensor
    return out


def saved(tensor, path):
    mx.save(path, tensor)
    return mx.load(path)[0]


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_negated_view_keeps_its_sign_or_is_refused(torch, tmp_path, is_wrapped):
    view = torch.tensor([1 + 2j, 3 - 4j]).conj().imag
    view = torch.utils.dlpack.ReadOnlyTensorWrapper(view) if is_wrapped else view
    for read in mx.array, mx.asarray, mx.from_dlpack, pushed, assigned, lambda view: saved(view, tmp_path / "a"):
        assert read(view).tolist() == [-2, 4]
    for take in mx.asarray, mx.from_dlpack:
        with pytest.raises(CopyRequiredError, match="resolve_neg"):
            take(view, copy=False)
    store = mx.kv.create()
    store.init(0, mx.zeros(2))
    with pytest.raises(CopyRequiredError, match="cannot be an output"):
        store.pull(0, view)


def test_autograd_learns_that_a_pull_changed_a_weight(torch):
    store, weight = mx.kv.create(), torch.nn.Parameter(torch.ones(2))
    store.init(0, mx.zeros(2))
    loss = (weight * weight).sum()
    with pytest.raises(KeyError):
        store.pull(1, weight)
    loss.backward(retain_graph=True)
    store.pull(0, weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        store.pull(0, unwatched := torch.ones(2))
    assert unwatched.tolist() == [0, 0]


def test_a_conjugate_view_is_copied_by_the_calls_that_copy(torch):
    view = torch.tensor([1 + 2j]).conj()
    assert mx.array(view).tolist() == mx.asarray(view).tolist() == mx.from_dlpack(view, copy=True).tolist() == [1 - 2j]


@pytest.mark.parametrize("take", [mx.from_dlpack, mx.asarray])
def test_pytorchs_read_only_wrapper_is_shared_and_read_only(torch, take):
    tensor = torch.ones(3)
    array = take(torch.utils.dlpack.ReadOnlyTensorWrapper(tensor), copy=False)
    assert array.read_only and address_of(array) == tensor.data_ptr()


def test_a_torch_stream_of_the_cpu_is_refused(torch):
    with pytest.raises(ValueError, match="not a CUDA stream"), mx.cuda.stream(torch.Stream("cpu")):
        pass


class OnlyCopies(Producer):
    def __init__(self, *, heeds_false=True):
        super().__init__()
        self.managed.flags, self.heeds_false = IS_COPIED, heeds_false

    def __dlpack__(self, **request):
        if self.heeds_false and request.get("copy") is False:
            raise BufferError("only a copy is possible")
        return super().__dlpack__(**request)


@pytest.mark.parametrize("take", [mx.from_dlpack, mx.asarray])
def test_copy_reaches_the_producer_whose_copy_is_not_copied_again(take):
    producer = OnlyCopies()
    assert address_of(take(producer, copy=True)) == ctypes.addressof(producer.values)
    assert producer.requests == [{"max_version": (1, 1), "copy": True}]
    for producer in OnlyCopies(), OnlyCopies(heeds_false=False):
        with pytest.raises(BufferError, match="copy"):
            take(producer, copy=False)


def test_a_producer_that_cannot_copy_is_copied_by_us():
    class NeverCopies(Producer):
        def __dlpack__(self, *, copy=None, **request):
            if copy:
                raise BufferError("no copies")
            return super().__dlpack__(**request)

    class Older(Producer):
        def __dlpack__(self, stream=None):
            return self.capsule()

    for producer in NeverCopies(), Older(), Producer():
        copy = mx.from_dlpack(producer, copy=True)
        assert copy.tolist() == [0, 1, 2, 3] and address_of(copy) != ctypes.addressof(producer.values)
        assert address_of(mx.from_dlpack(producer, copy=False)) == ctypes.addressof(producer.values)


@pytest.mark.parametrize(
    "source", [np.array([(1, 1.5), (2, 2.5)], "u1, f4")["f1"], np.array([1.5, 2.5], ">f8")], ids=["field", "swapped"]
)
def test_what_only_a_copy_can_give_is_taken_unless_that_is_forbidden(source):
    assert mx.from_dlpack(source).tolist() == mx.from_dlpack(source, copy=True).tolist() == [1.5, 2.5]
    with pytest.raises(CopyRequiredError):
        mx.from_dlpack(source, copy=False)


def test_asarray_falls_back_on_numpys_protocol_where_dlpack_is_refused():
    class Sharded:
        def __dlpack__(self, **_request):
            raise BufferError("sharded")

        def __array__(self, dtype=None, copy=None):
            return np.arange(2)

    assert mx.asarray(Sharded()).tolist() == [0, 1]
    with pytest.raises(BufferError, match="sharded"):
        mx.asarray(Sharded(), copy=False)


@pytest.mark.parametrize("source", [pyarrow.chunked_array([[1.0], [2.0]]), np.float32(3)], ids=["chunked", "scalar"])
def test_a_copy_that_numpys_protocol_makes_can_be_forbidden(source):
    assert mx.asarray(source).sum().item() == 3
    with pytest.raises(CopyRequiredError):
        mx.asarray(source, copy=False)


def test_memory_that_numpys_protocol_shares_is_not_taken_for_a_copy():
    class Column:
        values = np.ones(3)

        def __array__(self, dtype=None, copy=None):
            return self.values[:]

    assert address_of(mx.asarray(Column(), copy=False)) == Column.values.ctypes.data


def test_a_mask_or_a_sparse_format_is_never_dropped():
    with pytest.raises(TypeError, match="mask"):
        mx.from_dlpack(np.ma.array([1.0, 2.0], mask=[0, 1]))
    with pytest.raises(TypeError, match=r"sparse\.asarray"):
        mx.asarray(scipy.sparse.eye(2, format="csr"))


def test_what_cannot_be_exchanged_is_a_buffer_error():
    unknown_dtype, two_lanes = Producer(), Producer(count=2)
    two_lanes.managed.tensor.lanes = 2
    unknown_dtype.managed.tensor.code = 99
    for exchange in (
        lambda: mx.ones(2).__dlpack__(dl_device=(2, 63)),
        lambda: mx.ones(2).tostype("row_sparse").__dlpack__(),
        lambda: mx.ones(2).tostype("row_sparse").__dlpack__(copy=True),
        lambda: np.from_dlpack(mx.ones(2).tostype("row_sparse")),
        lambda: mx.from_dlpack(np.ones(2), device=mx.gpu(63)),
        lambda: mx.from_dlpack(np.array([None])),
        lambda: mx.from_dlpack(unknown_dtype),
        lambda: mx.from_dlpack(two_lanes, copy=True),
    ):
        with pytest.raises(BufferError):
            exchange()


@pytest.mark.parametrize("step", ["np.from_dlpack(mx.from_dlpack(array))", "np.asarray(mx.asarray(array))"])
def test_a_long_chain_of_round_trips_is_freed(script, step):
    source = f"""
        import threading, weakref, numpy as np, mxbridge as mx

        def chain():
            array = np.ones(3)
            first = weakref.ref(array)
            for _ in range(20_000):
                array = {step}
            del array
            print(first())

        threading.stack_size(512 << 10)
        threading.Thread(target=chain).start()
    """
    assert script(source) == "None\n"


def test_copies_of_the_library_refuse_each_others_handles(library_path, tmp_path):
    copies = [ctypes.CDLL(shutil.copy(library_path, tmp_path / f"libmxbridge-{i}.so")) for i in range(8)]
    arrays, operators = [[ctypes.c_void_p() for _ in range(40)] for _ in copies], [ctypes.c_void_p() for _ in copies]
    for copy, handles, operator in zip(copies, arrays, operators, strict=True):
        assert copy.NNGetOpHandle(b"abs", ctypes.byref(operator)) == 0
        assert not any(copy.MXNDArrayCreateNone(ctypes.byref(handle)) for handle in handles)
    assert len({operator.value for operator in operators}) == len(copies)
    for copy, own in zip(copies, arrays, strict=True):
        others = [handle for handles in arrays if handles is not own for handle in handles]
        assert all(copy.MXNDArrayFree(handle) == -1 for handle in [*others, mx.ones(1).handle])
        copy.MXGetLastError.restype = ctypes.c_char_p
        assert b"second copy of the library" in copy.MXGetLastError()
    assert not any(copy.MXNDArrayFree(handle) for copy, own in zip(copies, arrays, strict=True) for handle in own)
