"""What the stock frontends do on our library and cannot do on their own."""

import sys
import textwrap

import pytest
from programs import run


def test_what_is_left_out_raises_an_error(stand_in):
    stand_in.python("refusals.py")


def test_the_profiler_gives_what_scripts_read_from_mxnets(stand_in, tmp_path):
    printed = stand_in.python("profiled.py", tmp_path / "ours.json")
    assert "[3, 3, None]" in printed and printed == stand_in.bundled_python("profiled.py", tmp_path / "theirs.json")


def test_mxnets_variable_profiles_the_whole_run(stand_in, tmp_path):
    use = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).MXNDArrayWaitAll()"
    run(sys.executable, "-c", use, stand_in.library, cwd=tmp_path, env={"MXNET_PROFILER_AUTOSTART": 1})
    assert "MXNDArrayWaitAll" in (tmp_path / "profile.json").read_text()


def test_a_missing_operator_is_named_once_for_a_client_that_ignores_the_status(stand_in):
    program = """
        import ctypes, os, sys
        os.dup2(1, 2)
        library, op = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
        for name in [b"CTCLoss", b"Custom", b"CTCLoss"]:
            library.NNGetOpHandle(name, ctypes.byref(op))
            library.MXImperativeInvoke(op, *[None] * 8)
    """
    printed = run(sys.executable, "-c", textwrap.dedent(program), stand_in.library).splitlines()
    assert printed == [f"mxbridge: there is no operator {name}, so each call fails" for name in ("CTCLoss", "Custom")]


def test_gpu_programs_run_on_the_simulated_driver(stand_in, simulated_driver):
    stand_in.python("gpu.py", env=simulated_driver)


def test_the_programs_notice_a_fall_back_to_the_bundled_library(stand_ins):
    with pytest.raises(AssertionError, match="is mapped"):
        stand_ins[1].python("mapped.py", env={"MXNET_LIBRARY_PATH": "/missing/libmxnet.so"})
