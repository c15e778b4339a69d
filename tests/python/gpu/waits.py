"""Ctrl-C ends waits for GPU work, and GPU calls that wait for an engine function."""

import signal
from ctypes import c_int64, c_void_p

import mxbridge as mx
import pytest
from python.gpu.peer import call, driver
from python.stand_ins import Pending, alarm

WAITS = {
    "wait_to_read": mx.NDArray.wait_to_read,
    "waitall": lambda _: mx.waitall(),
    "asnumpy": mx.NDArray.asnumpy,
    "copy to the host": lambda a: a.copyto(mx.cpu()),
    "sum": lambda a: a.sum(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_for_our_gpu_work(wait, peer):
    array = mx.ones(4, ctx=mx.gpu(0))
    array += 1
    mx.waitall()
    with peer.current():
        call("cusimStall", c_void_p(mx.cuda.current_stream(0)), c_int64(2000))
    array += 1
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        WAITS[wait](array)
    assert driver.cusimCount(b"queued") > 0
    assert array.tolist() == [3] * 4


@pytest.mark.parametrize("use", [lambda a: a + 1, lambda a: a.__dlpack__(stream=1)])
def test_ctrl_c_ends_a_gpu_calls_wait_for_an_engine_function(use):
    array = mx.ones(4, ctx=mx.gpu(0))
    pending = Pending(array)
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        use(array)
    pending.finish()


def test_a_gpu_result_that_a_function_did_not_fill_fails_until_it_is_overwritten():
    array = mx.empty(4, ctx=mx.gpu(0))
    Pending(array).fail("out of ink")
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match="out of ink"):
            array + 1
    array[:] = 5
    assert array.tolist() == [5] * 4
