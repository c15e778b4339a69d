"""Drives exchange_client.c."""

import ctypes
from ctypes import byref, c_int64, c_void_p, py_object
from pathlib import Path

import mxbridge as mx
from programs import run
from python.stand_ins import Producer, Tensor, Versioned, new_capsule, pointer_of

NAME = b"dlpack_exchange_api"


class Client:
    def __init__(self, tvm_ffi_dir, directory):
        source, built = Path(__file__).with_suffix(".c"), directory / "exchange_client.so"
        run(
            "cc",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
            f"-I{tvm_ffi_dir}/include",
            source,
            "-o",
            built,
        )
        self.c = ctypes.PyDLL(str(built))
        self.c.error_text.restype, self.c.offer.restype = ctypes.c_char_p, c_void_p
        self.ours = c_void_p(pointer_of(mx.NDArray.__dlpack_c_exchange_api__, NAME))

    def _new_object(self, function, argument):
        made = c_void_p()
        if function(self.ours, byref(argument), byref(made)):
            raise RuntimeError(self.c.error_text().decode())
        result = ctypes.cast(made, py_object).value
        ctypes.pythonapi.Py_DecRef(made)
        return result

    def allocate(self, shape, device=(1, 0), dtype=(2, 32, 1)):
        return self._new_object(
            self.c.allocate, Tensor(None, device, len(shape), *dtype, (c_int64 * len(shape))(*shape))
        )

    def to_object(self, managed):
        return self._new_object(self.c.to_object, managed)

    def from_object(self, array):
        managed = ctypes.POINTER(Versioned)()
        assert self.c.from_object(self.ours, py_object(array), byref(managed)) == 0
        return managed.contents

    def view(self, array):
        tensor = Tensor()
        assert self.c.view(self.ours, py_object(array), byref(tensor)) == 0
        return tensor

    def work_stream(self, device):
        stream = c_void_p(7)
        assert self.c.work_stream(self.ours, *device, byref(stream)) == 0
        return stream.value

    def producer(self, stream=None, **options):
        """A producer that offers a table."""

        class Fast(Producer):
            __dlpack_c_exchange_api__ = new_capsule(self.c.offer(None, None), NAME, None)

        producer = Fast(**options)
        self.c.offer(byref(producer.managed), c_void_p(stream))
        return producer
