"""Every test of the package must free what it makes."""

import gc
import sys
import textwrap

import mxbridge as mx
import pytest
from programs import run
from python.stand_ins import live_handles


@pytest.fixture(autouse=True)
def _leaves_no_handle():
    before = live_handles()
    yield
    mx.waitall()
    if live_handles() > before:
        gc.collect()
        assert live_handles() <= before


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def script(tmp_path):
    """Runs source in a new interpreter, and returns what it printed."""

    def run_script(source, **options):
        return run(sys.executable, "-c", textwrap.dedent(source), cwd=tmp_path, timeout=120, **options)

    return run_script
