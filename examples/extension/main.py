"""Uses the extension in scan.cpp. CMakeLists.txt says how to build it."""

import ctypes

import mxbridge as mx
import scan


def use_the_extension() -> None:
    values = mx.ones(1 << 20)
    values *= 2  # This is queued, the scan is queued behind it, and the last write behind the scan.
    totals = scan.running_total(values)
    values[:] = 0
    print("the last total:", totals[-1].item())

    try:
        scan.running_total(mx.array([1.0, float("nan")])).wait_to_read()
    except mx.MXNetError as error:
        print("error:", error)


use_the_extension()
mx.waitall()
live = ctypes.c_uint64()
ctypes.CDLL("libmxbridge.so.0").MXGetLiveHandleCount(ctypes.byref(live))
print("live handles:", live.value)
