"""DLPack's C fast path, offered and used."""

import mxbridge as mx
import numpy as np
import pytest
import tvm_ffi
import tvm_ffi.testing
from python.exchange_client import Client
from python.stand_ins import READ_ONLY, Pending, Producer, address_of


@pytest.fixture(scope="module")
def client(tvm_ffi_dir, tmp_path_factory):
    return Client(tvm_ffi_dir, tmp_path_factory.mktemp("exchange"))


def test_our_table_has_every_function(client):
    assert client.c.is_complete(client.ours)
    assert client.work_stream((1, 0)) is None


def test_a_consumer_allocates_our_arrays(client):
    made = client.allocate((2, 3), dtype=(0, 16, 1))
    assert (type(made), made.shape, made.dtype, made.context) == (mx.NDArray, (2, 3), "int16", mx.cpu())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shape": (1 << 55,)}, "MemoryError: "),
        ({"shape": (-1,)}, "-1"),
        ({"shape": (2,), "dtype": (2, 32, 4)}, "TypeError: .*lanes"),
        ({"shape": (2,), "device": (10, 0)}, "ValueError: .*device type 10"),
    ],
)
def test_a_failed_allocation_is_reported_through_the_callback(client, options, words):
    with pytest.raises(RuntimeError, match=words):
        client.allocate(**options)


def test_a_tensor_that_is_given_to_us_is_ours_even_if_we_refuse_it(client):
    good, bad = Producer(), Producer(device=(10, 0))
    assert client.to_object(good.managed).tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="kDLROCM"):
        client.to_object(bad.managed)
    assert good.releases == bad.releases == 1


def test_both_exports_wait_for_work_that_the_consumer_cannot_know_of(client):
    array = mx.zeros((2, 3)).T
    pending = Pending(array).finish_soon()
    tensor = client.view(array)
    assert pending.is_finished
    assert (tensor.data, tensor.shape[:2], tensor.strides[:2]) == (address_of(array), [3, 2], [1, 3])
    pending = Pending(array).finish_soon()
    managed = client.from_object(array)
    assert pending.is_finished and address_of(client.to_object(managed)) == address_of(array)


def test_a_read_only_array_is_exported_only_where_a_flag_can_say_so(client):
    array = mx.asarray(b"abc")
    managed = client.from_object(array)
    assert managed.flags == READ_ONLY and client.to_object(managed).read_only
    with pytest.raises(BufferError, match="read-only"):
        client.view(array)


def test_our_table_refuses_another_type(client):
    with pytest.raises(TypeError):
        client.view(np.ones(2))


def test_we_use_the_version_of_a_producers_table_that_we_know(client):
    producer = client.producer()
    assert mx.from_dlpack(producer).tolist() == [0, 1, 2, 3]
    assert (producer.requests, producer.releases) == ([], 1)


def test_a_tensor_from_a_table_is_released_if_we_refuse_it(client):
    producer = client.producer(count=-1)
    with pytest.raises(ValueError, match="-1"):
        mx.from_dlpack(producer)
    assert producer.releases == 1


def test_a_subclass_with_its_own_dlpack_is_not_bypassed(torch):
    class Doubled(torch.Tensor):
        def __dlpack__(self, **_):
            return (2 * self.numpy()).__dlpack__()

    assert mx.from_dlpack(torch.ones(2).as_subclass(Doubled)).tolist() == [2, 2]


def test_pytorch_is_imported_through_its_table(torch, monkeypatch):
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    assert mx.from_dlpack(torch.ones(2)).tolist() == [1, 1]


def test_tvm_ffi_takes_and_returns_our_arrays_through_the_table(monkeypatch):
    monkeypatch.setattr(mx.NDArray, "__dlpack__", None, raising=False)
    array = mx.arange(4)
    taken, echoed = tvm_ffi.from_dlpack(array), tvm_ffi.get_global_func("testing.echo")(array)
    monkeypatch.undo()
    assert taken.data_ptr() == address_of(array)
    assert type(echoed) is mx.NDArray and address_of(echoed) == address_of(array)
