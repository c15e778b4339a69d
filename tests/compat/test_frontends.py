"""What the stock frontends do on our library and cannot do on their own."""

import pytest


def test_what_is_left_out_raises_an_error(stand_in):
    stand_in.python("refusals.py")


def test_gpu_programs_run_on_the_simulated_driver(stand_in, simulated_driver):
    stand_in.python("gpu.py", env=simulated_driver)


def test_the_programs_notice_a_fall_back_to_the_bundled_library(stand_ins):
    with pytest.raises(AssertionError, match="is mapped"):
        stand_ins[1].python("mapped.py", env={"MXNET_LIBRARY_PATH": "/missing/libmxnet.so"})
