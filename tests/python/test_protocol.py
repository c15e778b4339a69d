"""The array API's interchange protocol on the host."""

import gc
import weakref

import mxbridge as mx
import numpy as np
import pytest
from mxbridge.errors import CopyRequiredError
from python.stand_ins import (
    IS_COPIED,
    READ_ONLY,
    V1,
    Pending,
    Producer,
    address_of,
    live_handles,
    name_of,
    peek,
)


def read_only_array():
    source = np.arange(4.0)
    source.flags.writeable = False
    return mx.from_dlpack(source)


@pytest.mark.parametrize("thing", [[1, 2], None, 3, b"bytes"])
def test_an_object_without_dlpack_is_an_attribute_error(thing):
    with pytest.raises(AttributeError, match="__dlpack__"):
        mx.from_dlpack(thing)


@pytest.mark.parametrize("max_version", [None, V1])
def test_a_capsule_can_be_used_once(max_version):
    capsule = np.arange(3).__dlpack__(max_version=max_version)
    name = name_of(capsule)
    assert mx.from_dlpack(capsule).tolist() == [0, 1, 2]
    assert name_of(capsule) == b"used_" + name
    with pytest.raises(ValueError, match="only once"):
        mx.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("fault", "words"), [({"device": (10, 0)}, "kDLROCM"), ({"major": 2}, "version 2"), ({"count": -1}, "-1")]
)
def test_a_failed_import_leaves_the_capsule_its_name_and_its_tensor(fault, words):
    producer = Producer(**fault)
    capsule = producer.capsule()
    with pytest.raises(mx.MXNetError, match=words):
        mx.from_dlpack(capsule)
    assert (name_of(capsule), producer.releases) == (b"dltensor_versioned", 0)


def test_a_producer_that_returns_no_capsule_is_a_type_error():
    class Confused:
        def __dlpack__(self, **_):
            return 5

    with pytest.raises(TypeError, match="not a capsule"):
        mx.from_dlpack(Confused())


def test_a_host_producer_is_asked_once_with_our_version_and_no_stream():
    producer = Producer()
    array = mx.from_dlpack(producer)
    assert producer.requests == [{"max_version": (1, 1)}]
    view = array[1:]
    del array
    assert producer.releases == 0
    del view
    assert producer.releases == 1


def test_a_producer_that_rejects_max_version_is_asked_again():
    class Old:
        def __dlpack__(self, stream=None):
            return np.arange(3).__dlpack__()

    assert mx.from_dlpack(Old()).tolist() == [0, 1, 2]


def test_a_producers_other_errors_pass_through():
    class Refusing(Producer):
        def __dlpack__(self, **request):
            self.requests.append(request)
            raise BufferError("no")

    producer = Refusing()
    with pytest.raises(BufferError, match="no"):
        mx.from_dlpack(producer)
    assert len(producer.requests) == 1


def test_a_producer_on_a_device_that_we_lack_is_asked_for_the_host():
    class OnRocm(Producer):
        def __dlpack_device__(self):
            return (10, 0)

    producer = OnRocm()
    assert mx.from_dlpack(producer, device=mx.cpu()).tolist() == [0, 1, 2, 3]
    assert producer.requests[0]["dl_device"] == (1, 0)


@pytest.mark.parametrize("stream", ["1", 1.0, True, (1,), np.int64(1)])
def test_a_stream_that_is_no_int_is_a_type_error(stream):
    with pytest.raises(TypeError, match="stream"):
        mx.ones(2).__dlpack__(stream=stream)


@pytest.mark.parametrize("stream", [0, 1, 2, 1 << 40, -2, 1 << 70])
def test_a_host_array_has_no_stream(stream):
    with pytest.raises(ValueError, match="stream"):
        mx.ones(2).__dlpack__(stream=stream)


def test_the_arguments_are_keywords_only():
    with pytest.raises(TypeError):
        mx.ones(2).__dlpack__(None)
    with pytest.raises(TypeError):
        mx.from_dlpack(x=np.ones(2))


@pytest.mark.parametrize(
    ("max_version", "name"),
    [
        (None, b"dltensor"),
        ((0, 8), b"dltensor"),
        (V1, b"dltensor_versioned"),
        ((2, 0), b"dltensor_versioned"),
    ],
)
def test_max_version_chooses_the_capsule(max_version, name):
    assert name_of(mx.ones(2).__dlpack__(max_version=max_version)) == name


def test_every_host_context_is_dlpacks_cpu_0():
    assert mx.ones(2, mx.cpu(3)).__dlpack_device__() == (1, 0)


def test_a_read_only_array_is_flagged_or_else_copied():
    array = read_only_array()
    assert peek(array.__dlpack__(max_version=V1)).flags == READ_ONLY
    copy = mx.from_dlpack(array.__dlpack__())
    assert copy.tolist() == [0, 1, 2, 3] and address_of(copy) != address_of(array)
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__(copy=False)


@pytest.mark.parametrize("stream", [None, -1])
def test_an_export_that_copies_is_flagged_and_finished(stream):
    array = mx.ones(2)
    pending = Pending(array).finish_soon()
    managed = peek(array.__dlpack__(max_version=V1, copy=True, stream=stream))
    assert managed.flags == IS_COPIED and managed.tensor.data != address_of(array)
    assert pending.is_finished


def test_forbidding_a_needed_copy_is_both_a_buffer_error_and_a_value_error():
    assert issubclass(CopyRequiredError, BufferError) and issubclass(CopyRequiredError, ValueError)
    with pytest.raises(CopyRequiredError):
        mx.ones(2).__dlpack__(dl_device=(2, 0), copy=False)
    with pytest.raises(CopyRequiredError):
        mx.from_dlpack(np.ones(2), device=mx.gpu(0), copy=False)


def test_an_unknown_dl_device_is_a_buffer_error():
    with pytest.raises(BufferError, match="dl_device"):
        mx.ones(2).__dlpack__(dl_device=(7, 0))


@pytest.mark.parametrize("copy", [None, False])
def test_naming_the_device_that_the_memory_is_on_shares_it(copy):
    source = np.ones(3)
    array = mx.from_dlpack(source, device=mx.cpu(), copy=copy)
    assert np.from_dlpack(array, device="cpu", copy=copy).ctypes.data == source.ctypes.data


def test_an_import_that_copies_has_read_its_source_when_it_returns():
    source = np.ones(1 << 21, "float32")
    copy = mx.from_dlpack(source, copy=True)
    source[::-1] = 5
    assert copy.max().item() == 1


def test_importing_our_own_array_shares_its_ordering_and_does_not_wait():
    array = mx.zeros(2)
    pending = Pending(array)
    again = mx.from_dlpack(array)
    assert address_of(again) == address_of(array)
    pending.finish_soon()
    again.wait_to_read()
    assert pending.is_finished


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("export", [np.from_dlpack, np.asarray, mx.to_dlpack_for_write])
def test_an_export_that_may_be_written_waits_for_reads_and_writes(export, reads):
    array = mx.zeros(2)
    pending = Pending(array, reads).finish_soon()
    export(array)
    assert pending.is_finished


def test_to_dlpack_for_read_waits_for_writes_only():
    array = mx.zeros(2)
    writer = Pending(array).finish_soon()
    assert name_of(mx.to_dlpack_for_read(array)) == b"dltensor" and writer.is_finished
    reader = Pending(array, reads=True)
    assert address_of(mx.from_dlpack(array.to_dlpack_for_read())) == address_of(array)
    reader.finish()


def test_a_read_only_array_is_exported_for_reading_only():
    assert mx.from_dlpack(read_only_array().to_dlpack_for_read()).tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="read-only"):
        read_only_array().to_dlpack_for_write()


def test_an_export_reports_failed_work_and_keeps_nothing():
    array = mx.zeros(2)
    before = live_handles()
    Pending(array).fail("out of ink")
    with pytest.raises(mx.MXNetError, match="out of ink"):
        np.from_dlpack(array)
    assert live_handles() == before


@pytest.mark.parametrize("holder", ["array", "capsule", "versioned capsule"])
def test_a_release_while_an_exception_is_in_flight_keeps_the_exception(holder):
    producer = Producer()  # Its deleter is Python code.

    def held():
        array = mx.from_dlpack(producer)
        return array if holder == "array" else array.__dlpack__(max_version=V1 if " " in holder else None)

    with pytest.raises(ZeroDivisionError):
        [held(), 1 / 0]  # The interpreter drops the first item as it unwinds.
    assert producer.releases == 1


def test_an_owner_that_queued_work_holds_last_is_released():
    source = np.zeros(4)
    owner = weakref.ref(source)
    pending = Pending(mx.from_dlpack(source))
    del source
    gc.collect()
    assert owner() is not None
    pending.finish()
    mx.waitall()
    assert owner() is None
