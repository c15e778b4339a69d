"""What the stock frontends do on our library and cannot do on their own."""

import sys
import textwrap

import pytest
from programs import run


def test_what_is_left_out_raises_an_error(stand_in):
    stand_in.python("refusals.py")


def test_a_missing_operator_is_named_once_for_a_client_that_ignores_the_status(stand_in):
    program = """
        import ctypes, os, sys
        os.dup2(1, 2)
        library, op = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
        for name in [b"Pooling", b"Dropout", b"Pooling"]:
            library.NNGetOpHandle(name, ctypes.byref(op))
            library.MXImperativeInvoke(op, *[None] * 8)
    """
    printed = run(sys.executable, "-c", textwrap.dedent(program), stand_in.library).splitlines()
    assert printed == [f"mxbridge: there is no operator {name}, so each call fails" for name in ("Pooling", "Dropout")]


def test_gpu_programs_run_on_the_simulated_driver(stand_in, simulated_driver):
    stand_in.python("gpu.py", env=simulated_driver)


def test_the_programs_notice_a_fall_back_to_the_bundled_library(stand_ins):
    with pytest.raises(AssertionError, match="is mapped"):
        stand_ins[1].python("mapped.py", env={"MXNET_LIBRARY_PATH": "/missing/libmxnet.so"})
